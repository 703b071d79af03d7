//! One page of a set's rows, each with what became of it under one map.

use std::collections::{BTreeMap, HashMap};

use rowlift_engine::staging::Staged;
use rowlift_engine::{Action, Entry, Failures, Outcome, Outcomes};
use rowlift_model::{Chunk, ChunkKind, ImportSet, Result, Scope, Store, Target};

use crate::changes::{FieldChange, describe_change};
use crate::details::reason;
use crate::runner::Runner;

const ITEMS_SHOWN: usize = 10;

/// Where a page lies. An offset would mean counting all the matching rows before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cursor {
    /// It starts with the first match from this place on.
    From(u32),
    /// It ends with the last match before this place.
    Before(u32),
}

pub struct RowFilter<'a> {
    /// None for a set that has no outcomes yet.
    pub map: Option<&'a str>,
    /// As [`Outcome::name`] gives it. None for all rows.
    pub outcome: Option<&'a str>,
    pub cursor: Cursor,
    pub size: usize,
}

#[derive(Default)]
pub struct RowPage {
    pub rows: Vec<SetRow>,
    pub earlier: Option<Cursor>,
    pub later: Option<Cursor>,
}

#[derive(Default)]
pub struct SetRow {
    /// Its place in the set, from 0.
    pub number: u32,
    /// None once retention has dropped the row's values.
    pub line: Option<u32>,
    pub cells: Vec<String>,
    /// One or, under a map with `[*]`, one for each of its first items with the wanted outcome.
    pub fates: Vec<Fate>,
    /// Its further items with that outcome.
    pub more: usize,
    pub reasons: Vec<String>,
    /// The columns that the reasons are about.
    pub faulty: Vec<usize>,
}

pub struct Fate {
    pub outcome: Outcome,
    /// The id of its record.
    pub record: Option<String>,
    /// What a script said, or why it was ignored.
    pub comment: Option<String>,
    pub changes: Vec<FieldChange>,
}

impl Runner {
    pub fn row_page(&self, set: &ImportSet, filter: &RowFilter<'_>) -> Result<RowPage> {
        let chunks = |kind| -> Result<Vec<Chunk>> {
            let all = self.store.list(kind, Scope::Set(set.number))?;
            Ok(all.into_iter().filter(|chunk| Some(chunk.map.as_str()) == filter.map).collect())
        };
        let mut outcomes = chunks(ChunkKind::Outcomes)?;
        outcomes.sort_by_key(|chunk| chunk.first_row);
        let find = |cursor, most| match filter.map {
            Some(_) => self.matching(&outcomes, filter.outcome, cursor, most),
            None => Ok(in_order(if set.staged { set.rows as u32 } else { 0 }, cursor, most)),
        };
        let mut rows = find(filter.cursor, filter.size)?;
        rows.sort_by_key(|row| row.number);
        let Some((first, last)) =
            rows.first().zip(rows.last()).map(|(first, last)| (first.number, last.number))
        else {
            return Ok(RowPage::default());
        };
        let if_any = |cursor| find(cursor, 1).map(|found| (!found.is_empty()).then_some(cursor));
        let (earlier, later) = (if_any(Cursor::Before(first))?, if_any(Cursor::From(last + 1))?);

        let mut rows: BTreeMap<u32, SetRow> = rows.into_iter().map(|row| (row.number, row)).collect();
        let numbers: Vec<u32> = rows.keys().copied().collect();
        Staged::open(&self.store, set.number)?.pick(&numbers, |number, staged, at| {
            if let Some(row) = rows.get_mut(&number) {
                row.line = Some(staged.lines[at]);
                row.cells = staged.cells.row(at).map(|cell| cell.as_str().to_owned()).collect();
            }
            Ok(())
        })?;
        self.add_reasons(set, &chunks(ChunkKind::Failures)?, &mut rows)?;
        self.add_changes(set, chunks(ChunkKind::History)?, &mut rows)?;
        Ok(RowPage { rows: rows.into_values().collect(), earlier, later })
    }

    /// Up to `most` rows with this outcome, the nearest to the cursor first.
    fn matching(
        &self,
        chunks: &[Chunk],
        wanted: Option<&str>,
        cursor: Cursor,
        most: usize,
    ) -> Result<Vec<SetRow>> {
        let mut found = Vec::new();
        let mut chunks: Vec<&Chunk> = chunks.iter().collect();
        if let Cursor::Before(_) = cursor {
            chunks.reverse();
        }
        for chunk in chunks {
            let (start, end) = (chunk.first_row, chunk.first_row + chunk.rows);
            let numbers: Vec<u32> = match cursor {
                Cursor::From(from) => (from.max(start)..end).collect(),
                Cursor::Before(before) => (start..before.min(end)).rev().collect(),
            };
            if numbers.is_empty() {
                continue;
            }
            let outcomes = Outcomes::decode(&self.store.get(chunk.id)?)?;
            let rows = numbers.into_iter().filter_map(|number| with_fates(&outcomes, start, number, wanted));
            found.extend(rows.take(most - found.len()));
            if found.len() == most {
                break;
            }
        }
        Ok(found)
    }

    /// The chunks are in the order of their rows, but do not say which they hold, so they are bisected.
    fn add_reasons(&self, set: &ImportSet, chunks: &[Chunk], rows: &mut BTreeMap<u32, SetRow>) -> Result<()> {
        let mut failed = rows
            .values()
            .filter(|row| row.fates.iter().any(|fate| fate.outcome == Outcome::Error))
            .map(|row| row.number);
        let Some(first) = failed.next() else { return Ok(()) };
        let last = failed.next_back().unwrap_or(first);
        let read = |chunk: &Chunk| Failures::decode(&self.store.get(chunk.id)?);
        let last_row = |failures: &Failures| failures.iter().last().map(|(failure, _)| failure.row);
        // A remote system's refusals come in chunks of their own, after the others.
        let is_sorted = chunks.iter().all(|chunk| chunk.connection.is_empty());
        // A chunk that cannot be read ends the search there, and its error follows.
        let start = chunks
            .partition_point(|chunk| is_sorted && read(chunk).is_ok_and(|it| last_row(&it) < Some(first)));
        for chunk in &chunks[start..] {
            let failures = read(chunk)?;
            for (failure, cause) in failures.iter() {
                if let Some(row) = rows.get_mut(&failure.row).filter(|row| row.reasons.len() < ITEMS_SHOWN) {
                    row.reasons.push(reason(set, failure, cause));
                    row.faulty.extend(&cause.columns);
                }
            }
            if is_sorted && last_row(&failures) > Some(last) {
                break;
            }
        }
        Ok(())
    }

    fn add_changes(
        &self,
        set: &ImportSet,
        chunks: Vec<Chunk>,
        rows: &mut BTreeMap<u32, SetRow>,
    ) -> Result<()> {
        let row = rows.keys().next().map_or(0, |&row| u64::from(row));
        let updated =
            rows.values_mut().flat_map(|row| &mut row.fates).filter(|fate| fate.outcome == Outcome::Updated);
        let mut open: HashMap<String, &mut Fate> =
            updated.filter_map(|fate| Some((fate.record.clone()?, fate))).collect();
        // Records are written in about the order of their rows, so the search spreads from the likeliest chunk.
        let likeliest = row * chunks.len() as u64 / set.rows.max(1);
        let mut chunks: Vec<(u64, Chunk)> = (0..).zip(chunks).collect();
        chunks.sort_by_key(|(at, _)| at.abs_diff(likeliest));
        for (_, chunk) in &chunks {
            if !open.keys().any(|id| (&chunk.low..=&chunk.high).contains(&id)) {
                continue;
            }
            let (heading, ids) = Entry::read_ids(&self.store, chunk)?;
            let places = (0..ids.len()).filter(|_| heading.action == Action::Updated);
            let found: Vec<_> =
                places.filter_map(|at| Some((at, open.remove(ids.get(at, 0).as_str())?))).collect();
            if found.is_empty() {
                continue;
            }
            let entry = Entry::read(&self.store, chunk)?;
            let database = chunk.connection.is_empty().then_some(&self.store as &dyn Target);
            for (at, fate) in found {
                fate.changes = describe_change(database, chunk, &entry, at, false)?.fields;
            }
        }
        Ok(())
    }
}

/// None unless the row, or one of its items, has the wanted outcome.
fn with_fates(chunk: &Outcomes, first_row: u32, number: u32, wanted: Option<&str>) -> Option<SetRow> {
    let at = (number - first_row) as usize;
    let (of, places) = match &chunk.items {
        Some(items) if wanted.is_some() || chunk.outcomes.get(at) != Some(&Outcome::NoItems) => {
            let place = |row: u32| items.rows.partition_point(|&of_item| of_item < row);
            (&items.outcomes, place(number)..place(number + 1))
        }
        _ => (chunk, at..at + 1),
    };
    let mut matching = places.filter_map(|at| {
        of.outcomes.get(at).filter(|it| wanted.is_none_or(|wanted| it.name() == wanted)).map(|&it| (at, it))
    });
    let fate = |(at, outcome): (usize, Outcome)| Fate {
        outcome,
        record: of.records.get(at, 0).text().map(str::to_owned),
        comment: of.comment(at).map(str::to_owned),
        changes: Vec::new(),
    };
    let fates: Vec<Fate> = matching.by_ref().take(ITEMS_SHOWN).map(fate).collect();
    (wanted.is_none() || !fates.is_empty()).then(|| SetRow {
        number,
        fates,
        more: matching.count(),
        ..SetRow::default()
    })
}

/// The rows of a set that has no outcomes.
fn in_order(rows: u32, cursor: Cursor, most: usize) -> Vec<SetRow> {
    let row = |number| SetRow { number, ..SetRow::default() };
    match cursor {
        Cursor::From(from) => (from..rows).take(most).map(row).collect(),
        Cursor::Before(before) => (0..before.min(rows)).rev().take(most).map(row).collect(),
    }
}
