//! A long batch in a form that is cheap to print and to parse.
//!
//! A list, or an OR on the key alone, becomes one array constant. An OR of pairs such as
//! `(k=1 AND v=7) OR (k=2 AND v=8)` becomes
//!
//! ```sql
//! k = ANY('{1,2}') AND array_positions('{1,2}', k) && array_positions('{7,8}', v)
//! ```
//!
//! The second conjunct alone is TRUE for the same rows as the OR. The first lets Citus find the
//! shards. A node with the library evaluates neither: it turns its own pairs back into an OR.

use itertools::Itertools;

use crate::pg::{Call, Entry, Expr, Planner, Query, Request, Shape, Value};
use crate::probe::batch;
use crate::prune::Hazard;
use crate::shards::{Comparison, distribution_key, is_equality};

/// A shorter batch is sent as it was written.
const LEAST_ARMS: usize = 16;

/// Packs the batches on the key of one distributed table.
pub fn pack(request: Request, level: Query, index: u32, entry: Entry) {
    let mut packer = None;
    for condition in level.join_tree().0 {
        let mut conjuncts = condition.conjuncts();
        let mut changed = false;
        for conjunct in &mut conjuncts {
            let Some(batch) = long_batch(*conjunct) else { continue };
            let packer = packer.get_or_insert_with(|| Packer::new(request, index, entry));
            if let Some(packed) = packer.as_ref().and_then(|packer| packer.pack(batch)) {
                (*conjunct, changed) = (packed, true);
            }
        }
        if changed {
            condition.set_conjuncts(conjuncts.into_iter().flat_map(Expr::terms));
        }
    }
}

/// A list or an OR, if it is long. The parser nests the OR of a tuple IN; here it is flat.
fn long_batch(conjunct: Expr) -> Option<Expr> {
    if let Shape::Any(call) = conjunct.shape() {
        return (call.right.array_elements()?.len() >= LEAST_ARMS).then_some(conjunct);
    }
    let arms = conjunct.flattened(|shape| matches!(shape, Shape::Or(_)));
    (arms.len() >= LEAST_ARMS).then(|| Expr::or(arms))
}

struct Packer {
    planner: Planner,
    index: u32,
    key: i16,
}

impl Packer {
    fn new(request: Request, index: u32, entry: Entry) -> Option<Packer> {
        let (key, _) = distribution_key(entry.table()?).ok()?;
        // A packed batch is cheaper, so it runs earlier and a volatile clause would see fewer rows.
        (!request.is_volatile()).then(|| Packer { planner: request.blank_planner(), index, key })
    }

    fn pack(&self, batch: Expr) -> Option<Expr> {
        // What cannot raise can be simplified ahead of the planner, and moved ahead of any guard.
        (!Hazard::of(batch, self.planner).raises).then_some(())?;
        // This also takes out the terms that all arms share, by which Citus may route.
        let terms = self.planner.simplify(batch)?.terms();
        let packed = terms.clone().map(|term| self.pack_term(term)).collect_vec();
        packed.iter().any(Option::is_some).then(|| {
            Expr::and(terms.zip(packed).flat_map(|(term, packed)| packed.unwrap_or(term).terms()))
        })
    }

    fn pack_term(&self, term: Expr) -> Option<Expr> {
        let lists = match term.shape() {
            Shape::Any(call) => vec![call],
            _ => batch::columns_of(term, LEAST_ARMS)?,
        };
        let column = |list: &Call| match list.right.shape() {
            Shape::Constant(Some(_)) => list.left.column_of(self.index),
            _ => None,
        };
        let columns: Vec<_> = lists.iter().map(column).collect::<Option<_>>()?;
        let at = columns.iter().position(|&column| column == self.key)?;
        match lists.len() {
            1 => Some(lists[0].to_unhashed_any()),
            2 => {
                let (keys, others) = (lists[at].for_positions()?, lists[1 - at].for_positions()?);
                Some(Expr::and([keys.to_unhashed_any(), Expr::share_a_position([keys, others])]))
            }
            _ => None,
        }
    }
}

/// A packed OR of pairs, as a task has it.
pub struct Pairs {
    /// The key's list comes first.
    lists: [Call; 2],
    values: [Vec<Value>; 2],
    table: u32,
}

impl Pairs {
    /// Anyone may write such a clause, so all that makes it equal to an OR is checked again.
    pub fn of(clause: Expr) -> Option<Pairs> {
        let lists = clause.lists_sharing_a_position()?;
        let (table, _) = lists[0].left.column()?;
        let values = |list: Call| {
            let Shape::Constant(Some(array)) = list.right.shape() else { return None };
            list.left.column_of(table).filter(|_| is_equality(list.operator))?;
            array.elements().collect::<Option<Vec<_>>>()
        };
        let values = [values(lists[0])?, values(lists[1])?];
        (values[0].len() == values[1].len()).then_some(Pairs { lists, values, table })
    }

    /// The range-table index of the table that has both columns.
    pub fn table(&self) -> u32 {
        self.table
    }

    pub fn len(&self) -> usize {
        self.values[0].len()
    }

    /// `key = ANY(keys)`, which has an element for each pair.
    pub fn keys(&self) -> Call {
        self.lists[0]
    }

    /// Whether `clause` is the list of keys that travels beside the pairs, and follows from them.
    pub fn imply(&self, clause: Expr) -> bool {
        let keys = self.keys();
        matches!(clause.shape(), Shape::Any(list)
            if (list.operator, list.collation) == (keys.operator, keys.collation)
                && list.left.equals(keys.left)
                && list.right.equals(keys.right))
    }

    /// The OR of the pairs at these positions.
    pub fn to_or(&self, positions: impl IntoIterator<Item = usize>) -> Expr {
        let test = |side: usize, at: usize| {
            Comparison::with(self.lists[side], self.values[side][at]).to_expr()
        };
        Expr::or(positions.into_iter().map(|at| Expr::and([test(0, at), test(1, at)])))
    }
}
