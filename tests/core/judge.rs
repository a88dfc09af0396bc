//! Which differences between two outputs of one test are allowed: plan text, and the order of rows
//! that the statement did not order.

use itertools::{EitherOrBoth, Itertools};

use crate::output::{Item, Table, items, last_statement};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Allowed {
    PlanText,
    RowOrder,
}

/// The differences, if all are allowed. Otherwise it describes the first that is not.
pub fn compare(stock: &str, ours: &str) -> Result<Vec<Allowed>, String> {
    let (stock, ours) = (stock.lines().collect_vec(), ours.lines().collect_vec());
    let judge = |pair| match pair {
        EitherOrBoth::Both((_, left), (_, right)) if left == right => None,
        EitherOrBoth::Both((_, left), (at, right)) => {
            let statement = last_statement(&ours[..at]);
            let allowed = match (&left, &right) {
                (Item::Table(left), Item::Table(right)) => allow(&statement, left, right),
                _ => None,
            };
            let line = at + 1;
            Some(allowed.ok_or_else(|| format!("line {line}: {statement}\n{left:?}\n{right:?}")))
        }
        _ => Some(Err("one output ends before the other".into())),
    };
    items(&stock).into_iter().zip_longest(items(&ours)).filter_map(judge).collect()
}

fn allow(statement: &str, stock: &Table, ours: &Table) -> Option<Allowed> {
    if stock.header != ours.header {
        None
    } else if is_plan(stock) && is_plan(ours) {
        Some(Allowed::PlanText)
    } else {
        let same_rows = stock.rows.iter().sorted().eq(ours.rows.iter().sorted());
        (same_rows && !is_ordered(statement)).then_some(Allowed::RowOrder)
    }
}

/// The suites show some plans through functions, whose names begin with `explain`.
fn is_plan(table: &Table) -> bool {
    matches!(table.header[..], [name] if name == "QUERY PLAN" || name.starts_with("explain"))
}

/// Whether it has an ORDER BY outside all parentheses. The order of a prepared statement or of a
/// cursor cannot be seen from here, so those count as ordered.
fn is_ordered(statement: &str) -> bool {
    let mut depth = 0;
    let outermost = statement.chars().filter(|&c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth == 0
    });
    let outermost = outermost.collect::<String>().to_lowercase();
    let mut words = outermost.split_whitespace();
    words.clone().any(|word| word == "execute" || word == "fetch") || words.contains(&"order")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn output(statement: &str, column: &str, rows: &[&str]) -> String {
        let (rule, count) = ("-".repeat(column.len() + 2), rows.len());
        format!("--\n{statement};\n {column} \n{rule}\n{}\n({count} rows)\n\n", rows.join("\n"))
    }

    #[test]
    fn a_plan_may_change_its_text_and_its_length() {
        let plan = |rows| output("EXPLAIN TABLE t", "QUERY PLAN", rows);
        let verdict = compare(&plan(&["Append", "Scan"]), &plan(&["Result"]));
        assert_eq!(verdict, Ok(vec![Allowed::PlanText]));
    }

    #[test]
    fn rows_may_change_places_unless_they_are_ordered() {
        let swap = |sql| compare(&output(sql, "k", &["1", "2"]), &output(sql, "k", &["2", "1"]));
        assert_eq!(swap("TABLE t"), Ok(vec![Allowed::RowOrder]));
        assert_eq!(swap("SELECT rank() OVER (ORDER BY k) FROM t"), Ok(vec![Allowed::RowOrder]));
        assert!(swap("TABLE t\nORDER BY k -- why;\n").is_err());
        assert!(swap("EXECUTE sorted").is_err());
    }

    #[test]
    fn no_row_or_message_may_come_or_go() {
        let rows = |rows| output("TABLE t", "k", rows);
        let stock = rows(&["1", "1", "2"]);
        assert_eq!(compare(&stock, &stock), Ok(vec![]));
        assert!(compare(&stock, &rows(&["1", "2"])).is_err());
        assert!(compare(&stock, &rows(&["1", "2", "2"])).is_err());
        assert!(compare(&stock, &format!("{stock}WARNING:  leak\n")).is_err());
        assert!(compare(&stock, "--\nTABLE t;\nERROR:  oops\n").is_err());
    }
}
