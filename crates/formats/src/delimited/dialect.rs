//! Suggests a delimiter from the start of a file.

use std::cmp::Reverse;
use std::ops::Range;

use super::split::Splitter;
use crate::record::Record;
use crate::table::header::{self, SAMPLE_ROWS};

pub const SAMPLE_BYTES: usize = 256 << 10;
/// In order of preference when nothing else decides: values hold commas more often than the others.
const CANDIDATES: [char; 4] = ['\t', ';', '|', ','];

/// The start of a file as one delimiter reads it.
struct Trial {
    delimiter: char,
    rows: Vec<Record>,
}

/// Consecutive lines that one delimiter splits.
#[derive(Default, Clone)]
struct Run {
    lines: Range<u32>,
    weight: usize,
    widths: Vec<usize>,
}

/// `usual` is the delimiter that the file's name implies. With `header_is_first`, `sample` starts at the header.
pub fn detect(sample: &str, usual: char, header_is_first: bool) -> char {
    let trials = CANDIDATES.map(|delimiter| Trial::new(sample, delimiter));
    let splits_first = |trial: &Trial| trial.rows.first().is_some_and(is_split);
    if usual == '\t' && trials[0].rows.iter().any(is_split) {
        return usual;
    }
    let runs: Vec<(&Trial, Run)> = trials
        .iter()
        .filter(|trial| splits_first(trial) || !(header_is_first || usual == '\t'))
        .map(|trial| (trial, trial.longest_run(&trials)))
        .filter(|(_, run)| run.weight > 0)
        .collect();
    let Some((_, body)) = runs.iter().max_by_key(|(_, run)| (run.weight, run.lines.end)) else {
        return usual;
    };
    // Decimal commas split every row but the header, so of those that split the body, the earliest is right.
    let middle = body.lines.start.midpoint(body.lines.end - 1);
    let best = runs.iter().filter(|(_, run)| run.lines.contains(&middle)).min_by_key(|(_, run)| {
        let width = run.widths.first().copied();
        let uniform = run.widths.iter().filter(|other| Some(**other) == width).count();
        (run.lines.start, Reverse((uniform, run.weight, width)))
    });
    match best {
        Some((trial, _)) if header_is_first || !trial.has_one_column() => trial.delimiter,
        _ => usual,
    }
}

/// Whether the writer put a space after each delimiter, in the header and under it. It is then no part of a value.
pub fn is_spaced(sample: &str, delimiter: char, header_is_first: bool) -> bool {
    let rows = Trial::new(sample, delimiter).rows;
    let table = if header_is_first { Some(0) } else { header::find(&rows) }.map(|index| &rows[index..]);
    let Some([header, body @ ..]) = table else { return false };
    let later_values = || body.iter().flat_map(|row| row.filled().filter(|(column, _)| *column > 0));
    // A quoted value shows no space, so those that needed quotes say nothing.
    let bare_values = || later_values().filter(|(_, value)| !value.contains([delimiter, '"', '\r', '\n']));
    let spaced = bare_values().filter(|(_, value)| value.starts_with(' ')).count();
    delimiter != ' ' && header::is_prose(header) && spaced > 0 && spaced * 2 >= bare_values().count()
}

fn is_split(row: &Record) -> bool {
    row.len() > 1 && row.fault.is_none()
}

impl Trial {
    fn new(mut sample: &str, delimiter: char) -> Self {
        let (mut splitter, mut rows, mut line) = (Splitter::new(delimiter), Vec::new(), 1);
        let mut record = Record::default();
        while !sample.is_empty() && rows.len() < SAMPLE_ROWS {
            record.start(line);
            let Ok(row) = splitter.split(sample, true, &mut record) else { break };
            if record.extent() > 0 {
                rows.push(record.clone());
            }
            sample = &sample[row.length..];
            line += row.inner_breaks + 1;
        }
        Self { delimiter, rows }
    }

    fn splits(&self, line: u32) -> bool {
        self.rows.iter().any(|row| row.line == line && is_split(row))
    }

    /// A line that only a rival splits ends a run. One that none splits, such as a short row, does not.
    fn longest_run(&self, rivals: &[Trial]) -> Run {
        let (mut best, mut run) = (Run::default(), Run::default());
        for row in &self.rows {
            if is_split(row) {
                let start = if run.weight == 0 { row.line } else { run.lines.start };
                run.lines = start..row.line + 1;
                run.weight += if header::is_prose(row) { 1 } else { 4 };
                run.widths.push(row.len());
                if run.weight >= best.weight {
                    best = run.clone();
                }
            } else if rivals.iter().any(|rival| rival.splits(row.line)) {
                run = Run::default();
            }
        }
        best
    }

    fn has_one_column(&self) -> bool {
        header::find(&self.rows)
            .and_then(|index| self.rows.get(index))
            .is_some_and(|header| header.len() == 1)
    }
}
