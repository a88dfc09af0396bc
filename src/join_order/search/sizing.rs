//! Keeps rounding from inflating the server's row estimates.
//!
//! The server sizes a join from the first pair of halves that it is given, each rounded to at least
//! one whole row. So 0.01 rows that then fan out 100 times count as 100 rows, and as 1 if the
//! fan-out comes first. We apply filters as early as possible, and would often get larger estimates
//! than the stock search gets for the same tables. Where that would happen, the server is first
//! shown the tables joined in written order, as the stock search would show them.

use hashbrown::HashMap;

use super::Set;
use super::model::{Model, Part};
use super::tree::{Join, Tree};

/// Smaller differences are not worth the extra joins.
const TOLERANCE: f64 = 1.04;

/// The joins that are to size the tree's own, at most about `room` of them.
pub fn sizing_joins(model: &Model, tree: &Tree, room: usize) -> Vec<Join> {
    let mut sized: HashMap<Set, Part> = model.leaves.iter().map(|it| (it.inputs, *it)).collect();
    let mut joins = Vec::new();
    for join in &tree.joins {
        let Some(mut own) = rounded(model, &sized[&join.0], &sized[&join.1]) else { break };
        if own.rows > 1.0 && joins.len() < room {
            let steps = in_written_order(model, own.inputs, &sized).unwrap_or_default();
            if let Some(&last) = steps.last().filter(|last| own.rows > last.rows * TOLERANCE) {
                own = last;
                joins.extend(steps.iter().map(Part::last_join));
                sized.extend(steps.into_iter().map(|step| (step.inputs, step)));
            }
        }
        sized.entry(own.inputs).or_insert(own);
    }
    joins
}

fn rounded(model: &Model, a: &Part, b: &Part) -> Option<Part> {
    model.join(a, b).map(|mut part| {
        part.rows = part.rows.round().max(1.0);
        part
    })
}

/// The joins not yet sized on the way to `inputs`, when each step takes the first input that fits.
fn in_written_order(model: &Model, inputs: Set, sized: &HashMap<Set, Part>) -> Option<Vec<Part>> {
    let mut part = model.leaves[inputs.iter().next()?];
    let mut steps = Vec::new();
    while part.inputs != inputs {
        let rest = (inputs - part.inputs).iter().map(|input| &model.leaves[input]);
        let next = rest
            .filter(|leaf| part.adjoins(leaf.inputs))
            .find_map(|leaf| rounded(model, &part, leaf))?;
        part = sized.get(&next.inputs).copied().unwrap_or_else(|| {
            steps.push(next);
            next
        });
    }
    Some(steps)
}
