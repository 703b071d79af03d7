//! Tells a report's furniture from its rows: totals, closing lines, rules and units.

use super::header::is_value;
use crate::record::Record;

const TOTALS: [&str; 9] =
    ["total", "totals", "grand total", "subtotal", "sum", "summe", "gesamt", "totaal", "totale"];
const OPENINGS: [&str; 9] = [
    "end of report",
    "end of file",
    "generated ",
    "exported ",
    "printed ",
    "report generated",
    "total:",
    "total ",
    "source:",
];

#[inline]
pub fn is_footer(row: &Record) -> bool {
    let mut values = row.filled().map(|(_, value)| value.trim());
    let Some(first) = values.next() else { return false };
    // Nearly every row is told apart here, before anything is allocated.
    let mut others = values.peekable();
    if others.peek().is_some() {
        let label = first.trim_end_matches(':');
        return TOTALS.iter().any(|total| total.eq_ignore_ascii_case(label))
            && others.all(|value| value.contains(|c: char| c.is_ascii_digit()));
    }
    let line = first.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase();
    let mut words = line.split_whitespace();
    let counts_rows = match (words.next(), words.next()) {
        (Some("page"), Some(number)) => is_value(number),
        (Some(number), Some(noun)) => {
            is_value(number) && (noun.starts_with("row") || noun.starts_with("record"))
        }
        _ => false,
    };
    line.is_empty() && first.len() > 2 && first.is_ascii()
        || counts_rows
        || TOTALS.contains(&&*line)
        || OPENINGS.iter().any(|opening| line.starts_with(opening))
}

/// The dashes that database consoles print under a header.
pub fn is_rule(row: &Record) -> bool {
    let is_dashes = |value: &str| value.trim().chars().all(|c| c == '-' || c == '=');
    row.filled().all(|(_, value)| is_dashes(value)) && row.filled().any(|(_, value)| value.trim().len() > 2)
}

/// Whether `rows` hold numbers or dates in `column`, and nothing else.
fn holds_figures(rows: &[Record], column: usize) -> bool {
    let mut values = rows.iter().map(|row| row.value(column)).filter(|value| !value.is_empty()).peekable();
    values.peek().is_some() && values.all(is_value)
}

/// Whether the first of `rows` holds only words or signs, each over a column of figures.
pub fn starts_with_units(rows: &[Record]) -> bool {
    let [first, body @ ..] = rows else { return false };
    first.filled().all(|(column, unit)| !is_value(unit) && holds_figures(body, column))
}
