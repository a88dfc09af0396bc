//! Markdown tables, printed a row at a time.

use std::fmt::{self, Display};

use crate::timing::Time;

#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
}

/// Pruning may never cost more than this.
pub const NO_LOSS: Target = Target::AtLeast(0.95);

const MISSED: &str = " **missed**";

impl Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.capped { ">" } else { "" }, rounded(self.ms))
    }
}

/// About three significant digits.
pub fn rounded(number: f64) -> String {
    let decimals = (2.0 - number.log10().floor()).clamp(0.0, 3.0) as usize;
    format!("{number:.decimals$}")
}

/// Two cells: a ratio, and its target with whether that was met.
pub fn judged(ratio: f64, target: Target) -> String {
    let (sign, limit, met) = match target {
        Target::AtLeast(limit) => ('≥', limit, ratio >= limit),
        Target::AtMost(limit) => ('≤', limit, ratio <= limit),
    };
    format!("{}× | {sign} {limit}×{}", rounded(ratio), if met { "" } else { MISSED })
}

/// As [`judged`], for `a / b`. A capped time makes that only a bound.
pub fn ratio(a: Time, b: Time, target: Target) -> String {
    let cells = judged(a.ms / b.ms, target);
    match (a.capped, b.capped, target) {
        (true, true, _) => "unknown | both capped".into(),
        (true, false, Target::AtLeast(_)) => format!(">{}", cells.replace(MISSED, " (undecided)")),
        (true, false, Target::AtMost(limit)) => format!("capped | ≤ {limit}×{MISSED}"),
        (false, true, _) => format!("<{cells}"),
        (false, false, _) => cells,
    }
}

/// A table under a heading. One that gets no rows prints nothing.
pub struct Report {
    head: Option<String>,
}

impl Report {
    /// `columns` and rows are cells joined by ` | `.
    pub fn new(title: &str, columns: &str) -> Self {
        let rule = "--:|".repeat(columns.matches('|').count());
        Self { head: Some(format!("\n### {title}\n\n| {columns} |\n|---|{rule}")) }
    }

    pub fn row(&mut self, cells: impl Display) {
        if let Some(head) = self.head.take() {
            println!("{head}");
        }
        println!("| {cells} |");
    }
}
