//! Finds the header under a table's titles. A row is passed over only on evidence; otherwise the user is asked.

use crate::record::{Kind, Record};

/// How many rows that hold values are looked at.
pub const SAMPLE_ROWS: usize = 60;

/// The index of the header among the first `rows` that hold values, or `None` if it is in doubt.
pub fn find(rows: &[Record]) -> Option<usize> {
    let Some(shape) = Shape::of(rows) else { return (!starts_with_title(rows)?).then_some(0) };
    match rows.iter().position(|row| shape.is_filled_by(row)).unwrap_or(0) {
        0 => (!has_rival(rows)).then_some(0),
        index if is_one_column(rows, index) => Some(0),
        1 if is_incomplete_header(rows) => Some(0),
        index => are_titles_above(rows, index, &shape).then_some(index),
    }
}

/// With one column, nothing but its wording tells a title from a header.
fn starts_with_title(rows: &[Record]) -> Option<bool> {
    let first = rows.first()?;
    let gap = (1..rows.len().min(4)).any(|index| is_set_apart(rows, index) && index + 1 < rows.len());
    let is_remark = is_caption(first) && words(first) > 2 || first.value(0).starts_with("```");
    Some(is_remark || gap && words(first) > 1)
}

/// Whether a row further down would make a better header, as under `Exported,2024-04-02`, which is as wide
/// as a table of two columns.
fn has_rival(rows: &[Record]) -> bool {
    let stands_out = |index: &usize| is_set_apart(rows, *index) || has_contrast(&rows[*index..]);
    let Some(index) = (1..rows.len().min(5)).find(stands_out) else { return false };
    let (first, rival) = (&rows[0], &rows[index]);
    let is_weak = first.filled().any(|(_, name)| is_value(name) && !is_year(name))
        || is_prose(first) && !is_prose(rival) && words(first) > first.len()
        || width(first) < width(rival);
    is_weak && reads_as_names(&rows[index..])
}

/// A list of one column, in which the value at `index` is the first to hold a delimiter.
fn is_one_column(rows: &[Record], index: usize) -> bool {
    let (first, table) = (&rows[0], &rows[index..]);
    let is_table = reads_as_names(table) && (has_contrast(table) || table[0].len() > 3);
    if first.len() > 1 || is_table || is_set_apart(rows, index) {
        return false;
    }
    let wide_rows = table[1..].iter().filter(|row| width(row) > 1).count();
    let are_values = wide_rows * 2 < table.len() || index == 1 && !reads_as_names(table);
    wide_rows == 0 || are_values && words(first) < 3
}

/// A header with gaps, or one that is too short, which then fails the rows under it.
fn is_incomplete_header(rows: &[Record]) -> bool {
    let (first, below) = (&rows[0], &rows[1..]);
    let could_be_title = has_contrast(below) || is_prose(first) && !is_prose(&below[0]);
    let is_title = is_caption(first) || is_set_apart(rows, 1) || could_be_title && reads_as_names(below);
    width(first) > 1 && !is_title
}

fn are_titles_above(rows: &[Record], index: usize, shape: &Shape) -> bool {
    let (above, table) = rows.split_at(index);
    let (first, header) = (&above[0], &table[0]);
    let is_title = |row: &Record| width(row) == 1 || is_caption(row) || is_prose(row) && !is_prose(header);
    // What lies above may be data itself: a small table, or a list.
    let is_table = |pair: &[Record]| !pair.iter().any(is_title) && pair[1].line - pair[0].line == 1;
    let is_list = above.len() > 3 && above.iter().all(|row| words(row) < 3 && !is_caption(row));
    if is_list || above.windows(2).any(is_table) || !reads_as_names(table) {
        return false;
    }
    let (apart, contrast) = (is_set_apart(rows, index), has_contrast(table));
    if is_prose(header) {
        return contrast;
    }
    if !above.iter().all(is_title) {
        return contrast && (apart || above.iter().all(|row| shape.is_sparse(row)))
            || apart && is_title(first);
    }
    // With words only and no blank line, the narrower the table, the more the title must read like one.
    let is_worded_as_title = match words(first) {
        1 => width(header) > 2 && above.len() == 1 && first.len() == 1,
        2 => width(header) > 2 || first.len() > 1,
        _ => true,
    };
    contrast || apart || is_worded_as_title
}

/// How wide the rows of the table are.
struct Shape {
    width: usize,
    extent: usize,
}

impl Shape {
    /// `None` if no row has two values.
    fn of(rows: &[Record]) -> Option<Self> {
        let median = |measure: fn(&Record) -> usize| {
            let mut sizes: Vec<usize> = rows.iter().filter(|row| width(row) > 1).map(measure).collect();
            sizes.sort_unstable();
            sizes.get(sizes.len() / 2).copied()
        };
        Some(Self { width: median(width)?, extent: median(Record::extent)? })
    }

    fn is_sparse(&self, row: &Record) -> bool {
        width(row) * 2 <= self.width
    }

    fn is_filled_by(&self, row: &Record) -> bool {
        !self.is_sparse(row) && row.extent() >= self.extent && !is_caption(row)
    }
}

fn width(row: &Record) -> usize {
    row.filled().count()
}

/// A sentence that its commas have split: every piece but the first starts with a space.
pub fn is_prose(row: &Record) -> bool {
    width(row) > 1 && row.filled().skip(1).all(|(_, value)| value.starts_with(' '))
}

/// `Printed:` and its value, or a `# comment`.
fn is_caption(row: &Record) -> bool {
    let mut values = row.filled().map(|(_, value)| value.trim());
    let first = values.next().unwrap_or("");
    let others: Vec<&str> = values.collect();
    first.ends_with(':') && others.len() == 1 && !others[0].ends_with(':')
        || first.starts_with("# ") && others.is_empty()
}

fn words(row: &Record) -> usize {
    row.filled().map(|(_, value)| value.split_whitespace().count()).sum()
}

/// Whether a blank row lies above this one, in a file that is not double-spaced.
fn is_set_apart(rows: &[Record], index: usize) -> bool {
    let gap_above = |index: usize| match (rows.get(index - 1), rows.get(index)) {
        (Some(above), Some(row)) => {
            let breaks: u32 = above.values().map(|value| crate::text::line_breaks(value.as_bytes())).sum();
            row.line - above.line > breaks.saturating_add(1)
        }
        _ => false,
    };
    gap_above(index) && !gap_above(index + 1)
}

/// A number, date, time or email address, which nobody names a column.
pub fn is_value(text: &str) -> bool {
    let digits = text.chars().filter(char::is_ascii_digit).count();
    digits > 0 && !text.contains(char::is_alphabetic)
        || digits > 7
        || text.contains('@') && text.contains('.')
}

pub fn is_year(text: &str) -> bool {
    text.trim().parse().is_ok_and(|year: u16| (1900..2100).contains(&year))
}

/// Whether the first of `rows` could name the columns of the others: it holds nothing that they hold.
fn reads_as_names(rows: &[Record]) -> bool {
    let Some((header, body)) = rows.split_first() else { return false };
    let pattern = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
    header.filled().all(|(column, name)| {
        let mut below =
            body.iter().filter(|row| !row.values().eq(header.values())).map(|row| row.value(column));
        match is_year(name) {
            true => !below.any(is_year),
            false => !is_value(name) && !below.any(|value| pattern(value) == pattern(name)),
        }
    })
}

/// Whether the first of `rows` has a word over a column of numbers, dates or codes.
fn has_contrast(rows: &[Record]) -> bool {
    let Some((header, body)) = rows.split_first() else { return false };
    let is_coded = |text: &str| text.contains(|c: char| c.is_ascii_digit() || c == '@');
    header.filled().filter(|(_, name)| !is_coded(name) && name.contains(char::is_alphabetic)).any(
        |(column, name)| {
            let below = || body.iter().filter(|row| !row.value(column).trim().is_empty());
            let coded =
                below().filter(|row| row.kind(column) == Kind::Number || is_coded(row.value(column))).count();
            let is_placeholder =
                ["n/a", "na", "none", "null", "tbd", "unknown"].contains(&&*name.trim().to_lowercase());
            !is_placeholder && coded > 0 && coded * 3 >= below().count() * 2
        },
    )
}
