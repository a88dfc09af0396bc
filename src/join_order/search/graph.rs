//! A join as plain data: its inputs, what links them, and which orders are ruled out.

use super::Set;

#[derive(Clone, Debug, Default)]
pub struct Graph {
    /// In written order.
    pub inputs: Vec<Input>,
    pub conditions: Vec<Condition>,
    pub keys: Vec<SharedKey>,
    pub specials: Vec<Special>,
    pub prices: Prices,
}

#[derive(Clone, Debug, Default)]
pub struct Input {
    pub rows: f64,
    /// Its rows before its own filter.
    pub size: f64,
    /// Of reading it once.
    pub cost: f64,
    /// The inputs that it refers to laterally. It is read again for each of their rows.
    pub needs: Set,
    pub lookups: Vec<Lookup>,
}

/// A way to fetch only the rows that match one row of other inputs, such as an index scan.
#[derive(Clone, Copy, Debug)]
pub struct Lookup {
    pub needs: Set,
    pub rows: f64,
    pub cost: f64,
}

/// A filter that applies as soon as all of its inputs are joined.
#[derive(Clone, Copy, Debug)]
pub struct Condition {
    pub inputs: Set,
    pub selectivity: f64,
}

/// Columns that are all equal. Any two of their inputs can be joined on it, and however many of
/// them meet in a join, it filters once.
#[derive(Clone, Debug)]
pub struct SharedKey {
    inputs: Set,
    /// Each input with its number of distinct values, fewest first.
    distinct: Vec<(usize, f64)>,
}

impl SharedKey {
    pub fn new(mut distinct: Vec<(usize, f64)>) -> Self {
        distinct.sort_by(|a, b| a.1.total_cmp(&b.1));
        Self { inputs: distinct.iter().map(|column| column.0).collect(), distinct }
    }

    pub fn selectivity(&self, a: Set, b: Set) -> f64 {
        if !(self.inputs.meets(a) && self.inputs.meets(b)) {
            return 1.0;
        }
        let values =
            |side: Set| self.distinct.iter().find(|it| side.has(it.0)).map_or(1.0, |it| it.1);
        1.0 / values(a).max(values(b))
    }
}

/// A join that is not an inner join. `right` is joined up first, and then to all of `left` at once.
#[derive(Clone, Copy, Debug)]
pub struct Special {
    pub kind: Kind,
    pub left: Set,
    pub right: Set,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Inner,
    Left,
    /// If `reversible`, the right side can have its duplicates removed and then drive the join.
    Semi {
        reversible: bool,
    },
    Anti,
}

impl Kind {
    /// The rows that a row of the left side yields when it has so many matches on average.
    pub fn fan_out(self, matches: f64) -> f64 {
        /// Estimates never show that every row has a match.
        const FEWEST_UNMATCHED: f64 = 0.005;
        match self {
            Kind::Inner => matches,
            Kind::Left => matches.max(1.0),
            Kind::Semi { .. } => matches.min(1.0),
            Kind::Anti => (1.0 - matches).max(FEWEST_UNMATCHED),
        }
    }

    /// Whether rows of the right side can be used to look up the left side.
    pub fn is_reversible(self) -> bool {
        matches!(self, Kind::Inner | Kind::Semi { reversible: true })
    }
}

/// The costs of handling one row and of evaluating one operator.
#[derive(Clone, Copy, Debug, Default)]
pub struct Prices {
    pub row: f64,
    pub operator: f64,
}

impl Graph {
    pub fn all(&self) -> Set {
        (0..self.inputs.len()).collect()
    }

    /// Of everything that first applies when `a` is joined to `b`.
    pub fn selectivity(&self, a: Set, b: Set) -> f64 {
        let is_new = |inputs: Set| inputs.within(a | b) && inputs.meets(a) && inputs.meets(b);
        let conditions = self.conditions.iter().filter(|condition| is_new(condition.inputs));
        let keys = self.keys.iter().map(|key| key.selectivity(a, b));
        conditions.map(|condition| condition.selectivity).chain(keys).product()
    }

    /// For each input, those that it is worth joining to. Inputs that nothing links are neighbours
    /// only where a cross product cannot be avoided.
    pub fn neighbours(&self) -> Vec<Set> {
        let mut neighbours = vec![Set::EMPTY; self.inputs.len()];
        let groups = (self.conditions.iter().map(|condition| condition.inputs))
            .chain(self.keys.iter().map(|key| key.inputs));
        for group in groups {
            link(&mut neighbours, group, group);
        }
        for (number, input) in self.inputs.iter().enumerate() {
            link(&mut neighbours, Set::of(number), input.needs);
        }
        for special in &self.specials {
            connect(&mut neighbours, special.right);
            connect(&mut neighbours, special.left | special.right);
        }
        connect(&mut neighbours, self.all());
        neighbours
    }
}

fn link(neighbours: &mut [Set], a: Set, b: Set) {
    a.iter().for_each(|input| neighbours[input] |= b);
    b.iter().for_each(|input| neighbours[input] |= a);
}

/// Links the parts of `set` that cannot reach each other without leaving it.
fn connect(neighbours: &mut [Set], set: Set) {
    let mut rest = set;
    while let Some(start) = rest.iter().next() {
        let (mut part, mut edge) = (Set::EMPTY, Set::of(start));
        while !edge.is_empty() {
            part |= edge;
            edge = (edge.iter().fold(edge, |edge, input| edge | neighbours[input]) & rest) - part;
        }
        rest = rest - part;
        link(neighbours, part, rest);
    }
}
