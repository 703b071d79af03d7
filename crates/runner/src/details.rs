//! What a set did, for people: its errors by reason, why rows were ignored, and a sample of its changes.

use std::collections::BTreeMap;
use std::path::Path;

use indexmap::IndexMap;
use rowlift_engine::staging::Staged;
use rowlift_engine::{Cause, Failure, Failures, Outcomes, repeats};
use rowlift_formats::FailedRowsWriter;
use rowlift_model::{Cell, Chunk, ChunkKind, ImportSet, Result, Rows, Scope, Store};
use rowlift_project::Flow;
use serde::Serialize;

use crate::changes::RecordChange;
use crate::commit::Databases;
use crate::runner::Runner;

const EXAMPLES: usize = 3;

#[derive(Debug, Default, Serialize)]
pub struct Details {
    /// The commonest first.
    pub failures: Vec<ErrorGroup>,
    /// Reasons, each with its count of rows.
    pub ignored_rows: IndexMap<String, u64>,
    pub changes: Vec<RecordChange>,
    /// Why `identity` held or linked rows.
    pub matches: Vec<crate::Explanation>,
    /// Whether these are of a trial on a remote system, whose own rules have not had their say.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub predicted: bool,
}

#[derive(Debug, Serialize)]
pub struct ErrorGroup {
    pub map: String,
    /// The source's column or columns; none if the row as a whole is at fault.
    pub column: Option<String>,
    pub reason: String,
    pub rows: u64,
    pub examples: Vec<Example>,
}

#[derive(Debug, Default, Serialize)]
pub struct Example {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    pub line: u32,
    pub value: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

impl Details {
    /// A script may give each row a reason of its own; beyond the first few, they are counted together.
    fn count_ignored(&mut self, outcomes: &Outcomes) {
        const REASONS: usize = 20;
        for (at, why) in outcomes
            .outcomes
            .iter()
            .enumerate()
            .filter_map(|(at, outcome)| Some((at, outcome.why_ignored()?)))
        {
            let has_room =
                |said: &&str| self.ignored_rows.len() < REASONS || self.ignored_rows.contains_key(*said);
            let why = outcomes.comment(at).filter(has_room).unwrap_or(why);
            match self.ignored_rows.get_mut(why) {
                Some(count) => *count += 1,
                None => _ = self.ignored_rows.insert(why.to_owned(), 1),
            }
        }
    }
}

fn columns(set: &ImportSet, cause: &Cause) -> Option<String> {
    let names: Vec<&str> =
        cause.columns.iter().filter_map(|&column| Some(set.layout.columns.get(column)?.as_str())).collect();
    cause.label.clone().or_else(|| (!names.is_empty()).then(|| names.join(", ")))
}

/// Why a row failed, in one line.
pub(crate) fn reason(set: &ImportSet, failure: &Failure, cause: &Cause) -> String {
    let column = columns(set, cause).map_or_default(|column| format!("{column}: "));
    let detail = failure.detail.as_ref().map_or_default(|detail| format!(" ({detail})"));
    format!("{column}{}{detail}", cause.reason)
}

fn extra(rows: &Rows, at: usize) -> &[String] {
    rows.faults.binary_search_by_key(&at, |fault| fault.row).map_or(&[], |fault| &rows.faults[fault].extra)
}

fn file(set: &ImportSet, row: u32) -> Option<&String> {
    set.layout
        .parts
        .iter()
        .rfind(|part| part.first_row <= row)
        .filter(|_| set.layout.parts.len() > 1)
        .map(|part| &part.name)
}

impl Runner {
    /// With up to `sample` changes.
    pub fn details(&self, set: &ImportSet, sample: usize) -> Result<Details> {
        self.details_in(set, sample, None)
    }

    /// Within a trial's transactions, where the new records can be read as the set wrote them.
    pub(crate) fn details_in(
        &self,
        set: &ImportSet,
        sample: usize,
        trial: Option<&Databases<'_>>,
    ) -> Result<Details> {
        let mut details = Details { failures: self.error_groups(set)?, ..Details::default() };
        details.predicted = trial.is_some_and(|trial| !trial.remotes().is_empty());
        if set.counts().ignored > 0 {
            for chunk in self.store.list(ChunkKind::Outcomes, Scope::Set(set.number))? {
                details.count_ignored(Outcomes::decode(&self.store.get(chunk.id)?)?.counted());
            }
        }
        if sample > 0 {
            details.changes = self.sample(set, sample, trial)?;
            details.matches = self.explain(set.number, None, sample)?;
        }
        Ok(details)
    }

    fn error_groups(&self, set: &ImportSet) -> Result<Vec<ErrorGroup>> {
        let mut groups = IndexMap::<(String, Cause), ErrorGroup>::new();
        // By row: the groups that have it as an example, and as which.
        let mut examples = BTreeMap::<u32, Vec<(usize, usize)>>::new();
        for Chunk { id, map, .. } in self.store.list(ChunkKind::Failures, Scope::Set(set.number))? {
            let failures = Failures::decode(&self.store.get(id)?)?;
            // A chunk has each cause once, so its address spares hashing its text for each of a million rows.
            let mut numbers = BTreeMap::<*const Cause, usize>::new();
            for (failure, cause) in failures.iter() {
                let number = *numbers.entry(cause).or_insert_with(|| {
                    let entry = groups.entry((map.clone(), cause.clone()));
                    let (number, column, reason) = (entry.index(), columns(set, cause), cause.reason.clone());
                    entry.or_insert(ErrorGroup {
                        map: map.clone(),
                        column,
                        reason,
                        rows: 0,
                        examples: Vec::new(),
                    });
                    number
                });
                let group = &mut groups[number];
                group.rows += 1;
                if group.examples.len() < EXAMPLES {
                    examples.entry(failure.row).or_default().push((number, group.examples.len()));
                    group.examples.push(Example {
                        file: file(set, failure.row).cloned(),
                        detail: failure.detail.as_deref().map(str::to_owned),
                        value: failure.value.as_deref().map(str::to_owned),
                        ..Example::default()
                    });
                }
            }
        }
        Staged::open(&self.store, set.number)?.pick(
            &examples.keys().copied().collect::<Vec<_>>(),
            |row, rows, at| {
                for &(number, example) in examples.get(&row).into_iter().flatten() {
                    let Some(((_, cause), group)) = groups.get_index_mut(number) else { continue };
                    let values = cause
                        .columns
                        .iter()
                        .map(|&column| rows.cells.get(at, column).as_str())
                        .chain(extra(rows, at).iter().map(String::as_str));
                    let values: Vec<&str> = values.collect();
                    let example = &mut group.examples[example];
                    example.line = rows.lines[at];
                    example.value =
                        example.value.take().or_else(|| (!values.is_empty()).then(|| values.join(", ")));
                }
                Ok(())
            },
        )?;
        let mut groups: Vec<ErrorGroup> = groups.into_values().collect();
        groups.sort_by_key(|group| std::cmp::Reverse(group.rows));
        Ok(groups)
    }

    /// Writes the failed rows as they were read, each with its reasons, to a file that can be imported again.
    pub fn write_failed(&self, set: &ImportSet, path: &Path, raw: bool) -> Result<u64> {
        let failures = Failures::read(&self.store, set.number)?;
        let mut all: Vec<_> = failures.values().flat_map(Failures::iter).collect();
        all.sort_by_key(|(failure, _)| failure.row);
        let mut by_row = all.chunk_by(|a, b| a.0.row == b.0.row).peekable();
        let failed = Failures::rows(failures.values());
        let maps = self.project.flow(&set.flow).map(Flow::named_maps).unwrap_or_default();
        let has_key = |name: &str| {
            maps.iter().any(|map| map.name() == name && (!map.coalesce.is_empty() || map.identity.is_some()))
        };
        let marks = repeats::marks(&self.store, set, &failed, has_key)?;
        let mut columns = set.layout.columns.clone();
        // The set may itself have come from such a file.
        let mut mark_at = columns.iter().position(|name| name == repeats::COLUMN);
        if mark_at.is_none() && !marks.is_empty() {
            mark_at = Some(columns.len());
            columns.push(repeats::COLUMN.into());
        }
        let mut writer = FailedRowsWriter::create(path, &columns, raw)?;
        let mut written = 0;
        Staged::open(&self.store, set.number)?.pick(&failed, |row, rows, at| {
            let reasons = by_row
                .next_if(|failures| failures[0].0.row == row)
                .unwrap_or_default()
                .iter()
                .map(|(failure, cause)| reason(set, failure, cause));
            let reasons = Vec::from_iter(reasons.collect::<indexmap::IndexSet<_>>()).join(" | ");
            let file = file(set, row).map_or_default(|file| format!("{file}, "));
            let mut cells: Vec<Cell<'_>> =
                (0..set.layout.columns.len()).map(|column| rows.cells.get(at, column)).collect();
            cells.resize(columns.len(), Cell::Empty);
            if let Some((mark_at, mark)) = mark_at.zip(marks.get(&row)) {
                cells[mark_at] = Cell::Text(mark);
            }
            written += 1;
            writer.write(&format!("{file}line {}: {reasons}", rows.lines[at]), &cells, extra(rows, at))
        })?;
        writer.finish().map(|()| written)
    }
}
