//! Finds the header under a table's titles. A row is passed over only on evidence; otherwise the user is asked.

use crate::record::{Kind, Record};

/// How many rows that hold values are looked at.
pub const SAMPLE_ROWS: usize = 60;

/// The index of the header among the first `rows` that hold values, or `None` if it is in doubt.
pub fn find(rows: &[Record]) -> Option<usize> {
    let first = rows.first()?;
    let Some(shape) = Shape::of(rows) else { return find_in_one_column(rows) };
    let index = rows.iter().position(|row| !shape.could_be_title(row)).unwrap_or(0);
    if index == 0 {
        // `Exported,2024-04-02` is as wide as a table of two columns.
        let next =
            (1..rows.len().min(5)).find(|next| is_set_apart(rows, *next) || has_contrast(&rows[*next..]));
        let rival = next.is_some_and(|next| reads_as_names(&rows[next..]));
        return (!rival || !first.filled().any(|(_, value)| is_value(value) && !is_year(value))).then_some(0);
    }
    let (above, table) = rows.split_at(index);
    let (header, body) = table.split_first()?;
    let (apart, contrast) = (is_set_apart(rows, index), has_contrast(table));
    let is_line = |row: &Record| row.filled().count() == 1 || is_prose(row) && !is_prose(header);
    let wide_rows = body.iter().filter(|row| row.filled().count() > 1).count();
    if first.len() == 1 && !apart && !contrast && wide_rows * 2 <= body.len() && header.len() < 4 {
        // A list of one column, of which a few values hold a delimiter.
        return (wide_rows == 0 || words(first) < 3).then_some(0);
    }
    let lone = index == 1 && !apart;
    if lone && first.filled().count() > 1 && !(contrast && reads_as_names(table)) {
        // A header with gaps, or one that is too short, which fails the rows under it.
        return (!is_line(first) || !reads_as_names(table) || words(first) < 3 && !shape.is_sparse(first))
            .then_some(0);
    }
    if !reads_as_names(table) {
        return (lone && first.len() == 1 && words(first) < 3 && first.value(0).len() < 20).then_some(0);
    }
    let is_title = |row: &Record| is_line(row) || is_caption(row);
    let is_table = |pair: &[Record]| !pair.iter().any(is_title) && pair[0].line + 1 == pair[1].line;
    // Under the names of a small table, or of one column, the rows above may be data.
    let is_list = above.len() > 3 && above.iter().all(|row| words(row) < 3);
    if above.windows(2).any(is_table) || is_list {
        return None;
    }
    let proven = if is_prose(header) {
        contrast
    } else if above.iter().all(is_title) {
        let wordy = words(first) > 1;
        let plain = header.filled().count() > 2 && (wordy || above.len() == 1) || wordy && first.len() > 1;
        contrast || apart || plain || words(first) > 2
    } else {
        contrast && (apart || above.iter().all(|row| shape.is_sparse(row))) || apart && is_title(first)
    };
    proven.then_some(index)
}

/// With one column, nothing but its wording tells a title from a header.
fn find_in_one_column(rows: &[Record]) -> Option<usize> {
    let gap = (1..rows.len().min(4)).any(|index| is_set_apart(rows, index) && index + 1 < rows.len());
    let title = gap && words(rows.first()?) > 1;
    (!title).then_some(0)
}

/// How wide the rows of the table are.
struct Shape {
    filled: usize,
    extent: usize,
    prose: bool,
}

impl Shape {
    fn of(rows: &[Record]) -> Option<Self> {
        let wide = || rows.iter().filter(|row| row.filled().count() > 1);
        let median = |measure: fn(&Record) -> usize| {
            let mut sizes: Vec<usize> = wide().map(measure).collect();
            sizes.sort_unstable();
            sizes.get(sizes.len() / 2).copied()
        };
        Some(Self {
            filled: median(|row| row.filled().count())?,
            extent: median(Record::extent)?,
            prose: wide().next_back().is_some_and(is_prose) && wide().filter(|row| is_prose(row)).count() > 1,
        })
    }

    fn is_sparse(&self, row: &Record) -> bool {
        row.filled().count() * 2 <= self.filled
    }

    fn could_be_title(&self, row: &Record) -> bool {
        self.is_sparse(row) || row.extent() < self.extent || is_caption(row) || is_prose(row) && !self.prose
    }
}

/// A sentence that its commas have split: every piece but the first starts with a space.
pub fn is_prose(row: &Record) -> bool {
    row.filled().count() > 1 && row.filled().skip(1).all(|(_, value)| value.starts_with(' '))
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
            let breaks: u32 = above.values().map(|value| crate::scan::line_breaks(value.as_bytes())).sum();
            row.line - above.line > 1 + breaks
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
