//! Finds a target's records by many keys at once, or by one scan if that is cheaper.

use std::collections::HashSet;
use std::ops::ControlFlow;

use indexmap::IndexSet;
use rowlift_model::{Among, Batch, Column, Error, Found, Kind, Probe, SYS_ID, Search, compare};
use rowlift_query::{Comparison, Condition, Operator, Query};
use unicode_normalization::UnicodeNormalization;

use super::Row;
use super::batch::READS_IN_A_BATCH;
use super::config::{PAGE_SIZE, PARALLEL};
use super::instance::{Instance, Trouble};
use super::pages::{Listing, Page, id_of};
use super::values::{field, push_record, wire};
use crate::http::encode;

/// The bytes of one list of values, which keeps a URL near 2 KB.
const LIST_BYTES: usize = 1800;
/// What a request and a query cost, each in the records that could be read meanwhile.
const REQUEST_COST: u64 = 200;
const QUERY_COST: u64 = 50;

/// The queries that find what some probes ask for.
#[derive(Default)]
struct Lookups<'a> {
    queries: Vec<Query>,
    values: u64,
    /// The columns whose stored keys may have spaces around them, which no list of values finds.
    padded: IndexSet<&'a str>,
}

impl<'a> Lookups<'a> {
    /// None if only a scan can find them. A key of several columns is sought by the one that tells most apart.
    fn add(&mut self, columns: &'a [Column], probe: &Probe, is_exact: bool) -> Option<()> {
        let distinct = |(part, &column): (usize, &usize)| {
            let values =
                (0..probe.values.len()).map(|row| wire(&columns[column], probe.values.get(row, part)));
            (&columns[column], values.flatten().map(String::from).collect::<IndexSet<String>>())
        };
        let parts = probe.columns.iter().enumerate().map(distinct);
        let Some((column, mut values)) = parts.max_by_key(|(_, values)| values.len()) else {
            return Some(());
        };
        let name = column.name.as_str();
        if column.kind == Kind::List {
            return None;
        }
        if values.shift_remove("") {
            self.queries.push(Query::default().and(Condition::empty(name)));
        }
        if !is_exact
            && name != SYS_ID
            && matches!(column.kind, Kind::Text | Kind::Choice)
            && !values.is_empty()
        {
            let forms = |value: &String| [value.nfc().collect::<String>(), value.nfd().collect()];
            values
                .extend(values.iter().filter(|value| !value.is_ascii()).flat_map(forms).collect::<Vec<_>>());
            self.padded.insert(name);
        }
        self.values += values.len() as u64;
        let mut values = values.iter().peekable();
        while values.peek().is_some() {
            let (mut list, mut bytes) = (Vec::new(), 0);
            while let Some(value) = values.next_if(|_| bytes < LIST_BYTES) {
                // A comma turns the list into conditions, each of which repeats the name.
                bytes += encode(value).len() + 3 + if value.contains(',') { LIST_BYTES / 4 } else { 0 };
                list.push(value);
            }
            let query = Query::default().and(Condition::new(name, Operator::In, list));
            // Such as `NULL`, or a text that starts with `javascript:`.
            query.encode().ok()?;
            self.queries.push(query);
        }
        Some(())
    }

    fn beat_a_scan(&self, records: u64) -> bool {
        let queries = (self.queries.len() + self.padded.len()) as u64;
        let requests = self.queries.len().div_ceil(READS_IN_A_BATCH) + self.padded.len();
        let scan = records + REQUEST_COST * records.div_ceil(PAGE_SIZE as u64).max(1);
        self.queries.is_empty()
            || self.values + QUERY_COST * queries + REQUEST_COST * (requests as u64) < scan
    }
}

struct Finder<'a, 'f> {
    search: &'a Search<'a>,
    listing: Listing<'a>,
    found: Found<'f>,
    /// The ids sent so far, where two queries may find one record.
    seen: Option<HashSet<String>>,
    unseen: Unseen,
}

/// What access rules kept from a search.
#[derive(Default)]
pub(super) struct Unseen {
    pub records: u64,
    /// Whether a record that showed lacked a field.
    pub fields: bool,
}

impl Finder<'_, '_> {
    fn send(&mut self, rows: &[Row]) -> Result<ControlFlow<()>, Error> {
        let columns = self.search.columns.iter().map(|&column| &self.search.table.columns[column]);
        let mut records = Batch::new(columns.len());
        for row in rows {
            let Some(id) = id_of(row) else {
                self.unseen.records += 1;
                continue;
            };
            if self.seen.as_mut().is_none_or(|seen| seen.insert(id.to_owned())) {
                self.unseen.fields |= columns.clone().any(|column| !row.contains_key(&column.name));
                push_record(&mut records, row, columns.clone());
            }
        }
        self.listing.instance.watch.advance(0)?;
        (self.found)(records).map(ControlFlow::Continue)
    }

    /// It stops at the first page that `is_sound` denies.
    fn read(&mut self, query: Query, is_sound: impl Fn(&[Row]) -> bool) -> Result<(), Trouble> {
        let listing =
            Listing::new(self.listing.instance, self.listing.table, query, self.listing.fields.clone());
        let gaps = listing.each(&mut |rows| {
            Ok(if self.send(&rows)?.is_continue() && is_sound(&rows) {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            })
        })?;
        // A record that slipped past would be inserted again.
        if gaps.has_shifted {
            let error = Error::system(
                "it changed while its pages were counted off, so a record may have been missed",
            );
            return Err(error.help("run again, or let the account compare `sys_id` with `>`").into());
        }
        self.unseen.records += gaps.hidden;
        Ok(())
    }

    fn look_up(&mut self, lookups: &Lookups<'_>) -> Result<(), Trouble> {
        self.seen = Some(HashSet::new());
        for queries in lookups.queries.chunks(READS_IN_A_BATCH * PARALLEL) {
            let calls: Result<Vec<_>, _> =
                queries.iter().map(|query| self.listing.call(query, PAGE_SIZE, 0)).collect();
            for (query, called) in queries.iter().zip(self.listing.instance.calls(&calls?)) {
                match called.and_then(|answer| Page::of(answer, "result")) {
                    Ok(Page { rows, total: Some(total) }) if total <= PAGE_SIZE as u64 => {
                        self.unseen.records += total.saturating_sub(rows.len() as u64);
                        _ = self.send(&rows)?;
                    }
                    Ok(_) | Err(Trouble::Cut(_)) => self.read(query.clone(), |_| true)?,
                    Err(trouble) => return Err(trouble),
                }
            }
        }
        let hidden = self.unseen.records;
        for &name in &lookups.padded {
            // Whatever starts with a space sorts before `!`.
            let padded = [
                Condition::compares(name, Comparison::Less, "!"),
                Condition::new(name, Operator::EndsWith, [" "]),
            ];
            let query = Query::default().and(Condition::filled(name)).and_any(padded);
            // An instance that trims the space away would send the whole table.
            let is_padded = |row: &Row| compare::trimmed(field(row, name)) != field(row, name);
            match self.read(query, |rows| rows.iter().any(is_padded)) {
                Err(trouble) if !trouble.is_denial() => return Err(trouble),
                _ => self.unseen.records = hidden,
            }
        }
        Ok(())
    }
}

/// The engine compares each record that comes back with what it asked for, so a term that the instance dropped
/// costs time and changes no result. `records` is about how many the table has.
pub(super) fn find(
    instance: &Instance,
    search: &Search<'_>,
    records: u64,
    found: Found<'_>,
) -> Result<Unseen, Error> {
    let table = search.table;
    let (probes, is_exact) = match search.among {
        Among::All => (None, false),
        Among::Keys(probes) => (Some(probes), false),
        Among::Exact(probe) => (Some(std::slice::from_ref(probe)), true),
    };
    let fields: IndexSet<String> = table.names(search.columns).into_iter().collect();
    // To name all would make for long URLs, and asks for no less.
    let fields = if fields.len() == table.columns.len() && fields.len() > 20 {
        Vec::new()
    } else {
        Vec::from_iter(fields)
    };
    let listing = Listing::new(instance, &table.name, Query::default(), fields);
    let mut finder = Finder { search, listing, found, seen: None, unseen: Unseen::default() };
    let mut lookups = Lookups::default();
    let can_look_up = probes.is_some_and(|probes| {
        probes.iter().all(|probe| lookups.add(&table.columns, probe, is_exact).is_some())
    });
    let read = match probes {
        _ if can_look_up && lookups.beat_a_scan(records) => finder.look_up(&lookups),
        Some([Probe { columns, .. }]) if is_exact && columns.len() == 1 && columns[0] != 0 => {
            let filled = Condition::filled(&table.columns[columns[0]].name);
            finder.read(Query::default().and(filled), |_| true)
        }
        _ => finder.read(Query::default(), |_| true),
    };
    let sought = probes.into_iter().flatten().flat_map(|probe| table.names(&probe.columns));
    read.map(|()| finder.unseen).map_err(|trouble| instance.explain(&table.name, trouble, sought))
}
