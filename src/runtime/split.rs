//! Planning a split, one partitioned table at a time, as the planner adds the tree's children.

use std::cell::RefCell;
use std::rc::Rc;

use itertools::Itertools;

use super::recipe::{KeyColumn, Output, Partition, Recipe, Table};
use crate::pg::{Call, Expr, Oid, Planner, Prices, Rel, Restriction, SplitPlan, Timing, catalog};
use crate::prune::Hazard;
use crate::shards::{self, is_keyed_below};

/// Every table that is keyed on the arrays looks at every witness, which takes about a thirtieth of
/// the time that starting a scan does.
const MOST_KEYED_TABLES: usize = 24;

/// What the keys are to the query.
#[derive(Clone, Copy)]
pub enum Role {
    /// The array of `operand operator ANY (array)`. A partition tests its slice instead.
    List,
    /// All that this conjunct of this table, an OR, says. A partition probes for its slices
    /// instead.
    Batch(Restriction, Rel),
    /// Keys that the table is joined to by this clause. A partition may probe for its slices. There
    /// may well be `leeway` times as many as expected.
    Join { clause: Restriction, leeway: f64 },
}

/// Hands out the numbers of the `$n` parameters that a statement does not use.
#[derive(Default)]
pub struct Parameters {
    last: Option<i32>,
}

impl Parameters {
    fn next(&mut self, planner: Planner) -> i32 {
        let next = self.last.unwrap_or_else(|| planner.last_parameter()) + 1;
        *self.last.insert(next)
    }
}

/// What the tables of one tree have in common.
struct Split {
    top: Rel,
    timing: Timing,
    /// `operand operator array` over the top table's columns.
    columns: Vec<Call>,
    count: f64,
    recipe: Recipe,
    /// Added with the first partition that gets a share.
    plan: Option<SplitPlan>,
    /// Wherever the server can prune by the arrays' columns, the recipe places every key.
    is_complete: bool,
    /// A witness stands for its whole partition even beside other conditions on the key.
    is_exact: bool,
}

impl Split {
    /// New outputs, one for each array, of its type or of its elements'.
    fn add_outputs(&mut self, as_arrays: bool, parameters: &mut Parameters) -> (Output, Vec<Expr>) {
        let planner = self.top.planner;
        let plan = self.plan.get_or_insert_with(|| {
            let cost = self.count * Prices::current().operator;
            SplitPlan::add(
                planner,
                self.timing,
                self.columns.iter().map(|column| column.right),
                cost,
            )
        });
        let outputs = self.recipe.element_types.iter().map(|&element| {
            let data_type =
                catalog::data_type(element).array.filter(|_| as_arrays).unwrap_or(element);
            match self.timing {
                Timing::Startup => {
                    let id = parameters.next(planner);
                    (id as Output, Expr::parameter(id, data_type))
                }
                Timing::Execution => (plan.columns() as Output + 1, plan.add_column(data_type)),
            }
        });
        let (ids, outputs): (Vec<Output>, Vec<Expr>) = outputs.unzip();
        (ids[0], outputs)
    }
}

/// One child's part in a split.
pub struct Share {
    pub role: Role,
    /// `operand operator slice` over the child's columns.
    pub columns: Vec<Call>,
    /// The number of keys it can expect.
    pub count: f64,
    split: Rc<RefCell<Split>>,
    /// Its parent's place in the recipe, and its own among that table's partitions.
    place: (usize, usize),
    keyed_above: bool,
}

impl Share {
    /// Whether its slice exists at startup, and is at most an eighth of the keys. A probe descends
    /// once for each key, which is slower than the server's scan if they turn out to be dense; but
    /// then not by as much as the split has saved.
    pub fn can_be_probed(&self) -> bool {
        let split = self.split.borrow();
        split.timing == Timing::Startup && self.count * 8.0 <= split.count
    }
}

/// One partitioned table's part in a split.
pub struct Branch {
    pub role: Role,
    /// `operand operator array` over this table's columns.
    pub columns: Vec<Call>,
    count_per_child: f64,
    split: Rc<RefCell<Split>>,
    table: usize,
    /// This table, or one above it, is keyed on the arrays.
    keyed: bool,
}

impl Branch {
    /// Whether some table at or below `rel` is keyed on the operands.
    pub fn is_possible(rel: Rel, columns: &[Call]) -> bool {
        let Some(bounds) = rel.bounds() else { return false };
        let has_levels = || rel.live_partitions().any(|at| !bounds.leaves()[at as usize]);
        let used = || columns.iter().flat_map(|column| column.left.columns()).collect_vec();
        !key_of(rel, columns).is_empty() || (has_levels() && is_keyed_below(rel, &used()))
    }

    /// Starts a split of `count` keys at `rel`.
    pub fn start(
        rel: Rel,
        role: Role,
        timing: Timing,
        columns: Vec<Call>,
        count: f64,
    ) -> Option<Branch> {
        let element_types =
            columns.iter().map(|column| catalog::element_type(column.right.data_type()));
        let recipe = Recipe {
            can_raise: columns.iter().any(|column| Hazard::of(column.right, rel.planner).raises),
            element_types: element_types.collect::<Option<_>>()?,
            tables: Vec::new(),
        };
        let split = Split {
            top: rel,
            timing,
            columns: columns.clone(),
            count,
            recipe,
            plan: None,
            is_complete: true,
            is_exact: true,
        };
        Some(Branch::new(rel, role, columns, count, Rc::new(RefCell::new(split)), false))
    }

    /// Carries a split on below the partitioned child that has this share.
    pub fn below(rel: Rel, share: Share) -> Branch {
        let branch = Branch::new(
            rel,
            share.role,
            share.columns,
            share.count,
            share.split,
            share.keyed_above,
        );
        let (table, partition) = share.place;
        branch.split.borrow_mut().recipe.tables[table].partitions[partition].table =
            Some(branch.table);
        branch
    }

    fn new(
        rel: Rel,
        role: Role,
        columns: Vec<Call>,
        count: f64,
        split: Rc<RefCell<Split>>,
        keyed_above: bool,
    ) -> Branch {
        let key = key_of(rel, &columns);
        let is_keyed = !key.is_empty();
        let table = {
            let mut split = split.borrow_mut();
            let bounds = rel.bounds().expect("it has children");
            if is_keyed {
                // With fewer partitions to start, another condition's mistake would show.
                split.is_exact &=
                    bounds.prunes_whole_partitions() && shards::misjudged(rel).is_empty();
                // The server prunes a table with a DEFAULT partition by its own bound as well.
                split.is_complete &= !keyed_above || bounds.range_default().is_none();
            } else {
                split.is_complete &= !columns.iter().any(|it| shards::mentions_key(it.left, rel));
            }
            // A witness is one key, and other conditions may stop it in a table above.
            split.is_exact &= !(is_keyed && keyed_above);
            split.recipe.tables.push(Table { oid: rel.table(), key, partitions: Vec::new() });
            split.recipe.tables.len() - 1
        };
        let shared_among = if is_keyed { rel.live_partitions().count() } else { 1 };
        Branch {
            role,
            columns,
            count_per_child: count / shared_among as f64,
            split,
            table,
            keyed: is_keyed || keyed_above,
        }
    }

    /// Notes that only this many of the children have keys.
    pub fn share_among(&mut self, children: usize) {
        self.count_per_child = self.split.borrow().count / children.max(1) as f64;
    }

    /// Whether the server takes a test of a slice to cost the same as one of the whole array.
    pub fn keeps_cost(&self) -> bool {
        self.columns[0].right.array_elements().is_none()
    }

    pub fn timing(&self) -> Timing {
        self.split.borrow().timing
    }

    /// Gives the child that is being added slices of its own, unless there is no room for more.
    pub fn share(&self, child: Rel, parameters: &mut Parameters) -> Option<Share> {
        let mut split = self.split.borrow_mut();
        if split.plan.as_ref().is_some_and(|plan| plan.columns() >= SplitPlan::MOST_COLUMNS) {
            return None;
        }
        let (slices, arrays) = split.add_outputs(true, parameters);
        let partitions = &mut split.recipe.tables[self.table].partitions;
        partitions.push(Partition { oid: child.table(), slices, witness: None, table: None });
        let columns = self.columns.iter().zip(arrays);
        Some(Share {
            role: self.role,
            columns: columns
                .map(|(&column, right)| Call { left: child.inherit(column.left), right, ..column })
                .collect(),
            count: self.count_per_child,
            split: self.split.clone(),
            place: (self.table, partitions.len() - 1),
            keyed_above: self.keyed,
        })
    }

    /// Notes that a child gets no share, and so must be scanned whatever the keys are.
    pub fn pass_over(&self) {
        self.split.borrow_mut().is_complete = false;
    }

    /// Completes the split if it starts at this table. Returns a clause to prune by at startup: one
    /// that reaches just the partitions with keys, although it is not true of all their rows.
    ///
    /// `is_alone` says that nothing else which the server may prune by tests the same columns.
    pub fn finish(&self, is_alone: bool, parameters: &mut Parameters) -> Option<Expr> {
        let mut split = self.split.borrow_mut();
        (self.table == 0 && split.plan.is_some()).then_some(())?;

        let keyed =
            split.recipe.tables.iter().positions(|table| !table.key.is_empty()).collect_vec();
        let places = keyed.iter().flat_map(|&table| {
            (0..split.recipe.tables[table].partitions.len()).map(move |at| (table, at))
        });
        let places = places.collect_vec();
        // The server prunes by a list of parameters as it stands, with a step for each.
        let is_listed = !matches!(self.role, Role::Join { .. })
            && split.columns[0].right.array_elements().is_some();
        // `WHERE CURRENT OF` raises on a partition that the cursor has not started.
        let wanted = split.timing == Timing::Startup
            && !split.top.planner.is_for_cursor()
            && split.is_complete
            && (split.is_exact || is_alone)
            && keyed.len() <= MOST_KEYED_TABLES
            && places.len() > 1
            && !(is_listed && split.count <= places.len() as f64);

        let witnesses = places.into_iter().filter(|_| wanted).map(|(table, at)| {
            let (first, witness) = split.add_outputs(false, parameters);
            split.recipe.tables[table].partitions[at].witness = Some(first);
            witness
        });
        let witnesses = witnesses.collect_vec();
        for table in &mut split.recipe.tables {
            table.partitions.sort_unstable_by_key(|partition| partition.oid.to_u32());
        }
        split.plan.as_ref()?.set_recipe(&split.recipe);

        // The server would prune by any other column too, which the recipe did not.
        let keys = split.recipe.tables.iter().flat_map(|table| &table.key);
        let placed_by = keys.map(|column| column.array).unique().collect_vec();
        let tests = |witness: Vec<Expr>| {
            Expr::and(
                placed_by
                    .iter()
                    .map(|&at| Call { right: witness[at], ..self.columns[at] }.to_expr()),
            )
        };
        wanted.then(|| Expr::or(witnesses.into_iter().map(tests)))
    }
}

/// How the arrays give the partition key of `rel`: empty if they do not give all of it.
fn key_of(rel: Rel, columns: &[Call]) -> Vec<KeyColumn> {
    let keys = rel.bounds().into_iter().flat_map(|bounds| rel.partition_keys(bounds));
    let found = keys.map(|key| {
        columns.iter().enumerate().find_map(|(array, column)| {
            let is_key = key.expr.equals(column.left.unlabelled())
                && key.accepts_collation(column.collation);
            let function: Oid = is_key.then(|| key.locating_function(column.operator))??;
            Some(KeyColumn { array, function, collation: key.collation })
        })
    });
    found.collect::<Option<_>>().unwrap_or_default()
}
