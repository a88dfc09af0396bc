//! Reading what psql and isolationtester print, as lines of text and tables.

/// A line outside any table, or a whole table.
#[derive(Debug, PartialEq)]
pub enum Item<'a> {
    Line(&'a str),
    Table(Table<'a>),
}

#[derive(Debug, PartialEq)]
pub struct Table<'a> {
    /// The names of the columns, without the padding that depends on the rows.
    pub header: Vec<&'a str>,
    /// A value with line breaks makes its row more than one line.
    pub rows: Vec<&'a [&'a str]>,
}

/// Each item, with the index of its first line.
pub fn items<'a>(lines: &'a [&'a str]) -> Vec<(usize, Item<'a>)> {
    let (mut items, mut at) = (Vec::new(), 0);
    while at < lines.len() {
        let (length, item) = table(&lines[at..]).unwrap_or((1, Item::Line(lines[at])));
        items.push((at, item));
        at += length;
    }
    items
}

/// The table that these lines begin with, and how many of them it takes.
fn table<'a>(lines: &'a [&'a str]) -> Option<(usize, Item<'a>)> {
    let [header, rule, rest @ ..] = lines else { return None };
    let is_rule = !rule.is_empty() && rule.chars().all(|c| c == '-' || c == '+');
    // A comment's line of dashes is no rule: a header is padded to the very width of its rule.
    if !is_rule || header.chars().count() != rule.len() || header.starts_with("--") {
        return None;
    }
    let body = &rest[..rest.iter().position(|line| line.is_empty() || is_footer(line))?];
    if !is_footer(rest[body.len()]) {
        return None;
    }
    let rows = body.split_inclusive(|line| !line.ends_with('+') && !line.contains("+|"));
    let header = header.split('|').map(str::trim).collect();
    Some((body.len() + 3, Item::Table(Table { header, rows: rows.collect() })))
}

fn is_footer(line: &str) -> bool {
    let count = line.strip_prefix('(').and_then(|line| line.strip_suffix(" rows)"));
    line == "(1 row)" || count.is_some_and(|count| count.parse::<u32>().is_ok())
}

/// The statement that was echoed just before these lines end, without its comments.
pub fn last_statement(lines: &[&str]) -> String {
    let code = lines.iter().rev().map(|line| line.split("--").next().unwrap_or("").trim_end());
    let mut code = code.skip_while(|line| !line.ends_with(';'));
    let last = code.next();
    let earlier = code.take_while(|line| !line.ends_with(';') && !is_footer(line));
    let mut statement: Vec<_> = last.into_iter().chain(earlier).collect();
    statement.reverse();
    statement.join("\n")
}
