//! Plans one whole join: shortlists orders, then has the server build them and choose.

use hashbrown::HashMap;
use itertools::Itertools;

use super::chunk::Chunk;
use super::outcome::Reason;
use super::search::{self, Budget, Join, Set};
use super::survey::Survey;
use crate::pg::{self, Planner, Rel};
use crate::settings;

/// Declines only while the planner's state is as it found it.
pub fn reorder(planner: Planner, join: &Chunk) -> Result<Rel, Reason> {
    let inputs = join.inputs();
    let survey = Survey::new(planner, &inputs);
    let shortlist = search::shortlist(
        &survey.graph(),
        &join.numbered(&mut 0),
        &survey.shortcuts(),
        Budget(settings::join_reorder_budget()),
        pg::check_for_interrupts,
    );
    let shortlist = shortlist.ok_or(Reason::BudgetExceeded)?;

    planner.forget_joins_between(&inputs);
    Ok(build(planner, &inputs, &shortlist).unwrap_or_else(|| {
        // The server knows rules that the model does not, and may refuse every order listed.
        pgrx::debug1!("join reordering fell back on the stock search");
        planner.forget_joins_between(&inputs);
        join.plan_as_stock(planner)
    }))
}

/// Builds the joins level by level, as the stock search does.
fn build(planner: Planner, inputs: &[Rel], shortlist: &[Join]) -> Option<Rel> {
    planner.begin_search(inputs);
    let mut finished: HashMap<Set, Rel> =
        inputs.iter().enumerate().map(|(number, &rel)| (Set::of(number), rel)).collect();
    for level in shortlist.chunk_by(|a, b| a.inputs().len() == b.inputs().len()) {
        let make = |join: &Join| {
            pg::check_for_interrupts();
            Some((join.inputs(), finished.get(&join.1)?.join(*finished.get(&join.0)?)?))
        };
        let made = level.iter().filter_map(make).unique().collect_vec();
        finished.extend(made.into_iter().filter_map(|(set, rel)| Some((set, rel.finish_join()?))));
    }
    finished.remove(&(0..inputs.len()).collect::<Set>())
}
