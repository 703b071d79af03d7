//! An instance's table as a source.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use jiff::Timestamp;
use rowlift_model::names::{counted, listed};
use rowlift_model::since::{Bound, Since};
use rowlift_model::{
    Batch, Cell, Column, Error, Kind, Layout, Reading, Result, Rows, SYS_ID, Sink, Source, time_text,
};
use rowlift_query::Query;
use serde_json::Value;

use super::Row;
use super::config::{Api, Display, PAGE_SIZE, PARALLEL, ServiceNowSource};
use super::documents::{Document, documents};
use super::instance::{Instance, Trouble};
use super::jsonv2::VARIABLES;
use super::pages::{Gaps, Listing, id_of};
use super::terms::{Examiner, field_name};
use super::values::field;

const ORIGINAL: &str = "original";
const DISPLAYED: &str = "dv_";

pub type NamedSink<'a> = &'a mut dyn FnMut(&IndexSet<String>, Rows) -> Result<ControlFlow<()>>;

pub struct Reader {
    pub(super) instance: Instance,
    pub(super) config: ServiceNowSource,
    folder: PathBuf,
    pub(super) query: Query,
    /// Empty for all.
    fields: Vec<String>,
    /// The field of `since`, where its increment starts, and what follows its stamps.
    pub(super) since: Option<String>,
    pub(super) start: Option<Bound>,
    stamps: Option<Since>,
    /// Whether a query that finds nothing gives a row with only its document.
    pub shows_misses: bool,
}

/// The rows on their way to the sink.
struct Outlet<'a> {
    columns: IndexSet<String>,
    sink: NamedSink<'a>,
    batch_size: usize,
    rows: u32,
    is_full: bool,
    without_id: u64,
    gaps: Gaps,
}

/// A field's value, as it is stored or as it is displayed. JSONv2 gives a display value under a key of its own.
fn cell<'a>(row: &'a Row, column: &str, display: Display) -> Option<Cow<'a, str>> {
    let shown = |name: &str| {
        row.get(&format!("{DISPLAYED}{name}"))
            .or_else(|| row.get(name).map(|it| it.get("display_value").unwrap_or(it)))
    };
    let value = match (display, column.strip_prefix(DISPLAYED)) {
        (Display::True, _) => shown(column),
        (Display::All, Some(name)) => shown(name),
        _ => row.get(column).map(|value| value.get("value").unwrap_or(value)),
    };
    Some(match value? {
        Value::String(text) => text.into(),
        Value::Null => "".into(),
        other => other.to_string().into(),
    })
}

impl Reader {
    /// Sends nothing yet. Without a `watermark`, it reads everything.
    pub fn new(
        mut instance: Instance,
        config: &ServiceNowSource,
        folder: &Path,
        watermark: Option<&str>,
    ) -> Result<Self> {
        config.check().into_iter().try_for_each(|(_, error)| Err(error))?;
        instance.config.retries = config.retries.or(instance.config.retries);
        instance.config.retry_interval = config.retry_interval.or(instance.config.retry_interval);
        let fields: IndexSet<String> =
            config.fields.iter().map(|name| field_name(name)).collect::<Result<_>>()?;
        if let Some(walk) = fields.iter().find(|name| config.api == Api::Jsonv2 && name.contains('.')) {
            return Err(Error::usage(format!("JSONv2 cannot follow `{walk}`")).help("use the Table API"));
        }
        let fields = if config.keys { vec![SYS_ID.into()] } else { Vec::from_iter(fields) };
        let since = config.since.as_deref().map(field_name).transpose()?;
        let follow = |name| Since::new(name, config.look_back.as_deref(), watermark, Timestamp::now());
        let stamps = since.as_deref().map(follow).transpose()?;
        let (start, query) = (stamps.as_ref().and_then(Since::start), config.parsed_query()?);
        let (config, folder) = (config.clone(), folder.into());
        Ok(Self { instance, config, folder, query, fields, since, start, stamps, shows_misses: false })
    }

    fn has_variables(&self) -> bool {
        self.config.variables.unwrap_or(self.config.api == Api::Jsonv2 && self.fields.is_empty())
    }

    fn passes_through(&self) -> bool {
        self.config.documents.is_some() && self.config.pass_through != Some(false)
    }

    /// The columns that some fields are staged in.
    fn columns_of<'a>(&self, fields: impl Iterator<Item = &'a String>) -> Vec<String> {
        let is_twice =
            |name: &str| self.config.display == Display::All && name != VARIABLES && !self.config.keys;
        let both = |name: &String| [Some(name.clone()), is_twice(name).then(|| format!("{DISPLAYED}{name}"))];
        fields.filter(|name| !name.starts_with(DISPLAYED)).flat_map(both).flatten().collect()
    }

    /// The columns that it adds to the fields, which hold JSON.
    pub fn json_columns(&self) -> Vec<&'static str> {
        [self.has_variables().then_some(VARIABLES), self.passes_through().then_some(ORIGINAL)]
            .into_iter()
            .flatten()
            .collect()
    }

    /// The columns of a table that can hold what is read, typed as the dictionary has them, if it may be read.
    pub fn mirrored_columns(&self) -> Result<(Vec<Column>, bool)> {
        let table = &self.config.table;
        let explain = |trouble| self.instance.explain(table, trouble, [SYS_ID]);
        let typed = self.instance.dictionary(table).map_err(explain)?;
        let names = match &typed {
            _ if !self.fields.is_empty() => self.fields.clone(),
            Some(typed) => typed.names(&typed.every_column()),
            None => Vec::from_iter(
                self.examiner(table).shown(Vec::new(), 50).map_err(explain)?.unwrap_or_default(),
            ),
        };
        let names: IndexSet<String> =
            [SYS_ID.to_owned()].into_iter().chain(self.columns_of(names.iter())).collect();
        let column = |name: &String| {
            let kind = typed.as_ref().and_then(|typed| Some(typed.columns[typed.position(name)?].kind));
            // What these refer to or choose from stays behind, and a choice's list does not bind the instance.
            Column::new(
                name,
                kind.filter(|kind| !matches!(kind, Kind::Reference | Kind::Choice | Kind::List))
                    .unwrap_or_default(),
            )
        };
        Ok((names.iter().map(column).collect(), typed.is_some()))
    }

    fn examiner<'a>(&'a self, table: &'a str) -> Examiner<'a> {
        Examiner { instance: &self.instance, table, api: self.config.api }
    }

    fn listing<'a>(&'a self, table: &'a str, query: Query) -> Listing<'a> {
        let needed = [SYS_ID.to_owned()].into_iter().chain(self.since.clone());
        let fields: IndexSet<String> =
            self.fields.iter().cloned().chain(needed.filter(|_| !self.fields.is_empty())).collect();
        Listing {
            is_displayed: self.config.display != Display::False && !self.config.keys,
            page_size: self.config.page_size.unwrap_or(PAGE_SIZE).into(),
            parallel: self.config.parallel.unwrap_or(PARALLEL),
            ..Listing::new(&self.instance, table, query, Vec::from_iter(fields))
        }
    }

    /// How many records match, those that access rules hide included.
    pub fn count(&self) -> Result<u64> {
        let table = &self.config.table;
        self.examiner(table).examine(&self.query, &[])?;
        let page = Listing::new(&self.instance, table, self.query.clone(), vec![SYS_ID.into()]).first(1);
        let total = page.map_err(|trouble| self.explain(table, trouble))?.total;
        total.ok_or_else(|| Error::system("the instance gave no count"))
    }

    pub(super) fn explain(&self, table: &str, trouble: Trouble) -> Error {
        let mut query = self.query.clone();
        let names = query.names_mut().into_iter().map(|name| name.clone()).chain(self.config.since.clone());
        self.instance.explain(table, trouble, names.collect::<IndexSet<_>>())
    }

    /// Reads the matches of one query. `stamps` takes the `since` field of each.
    fn read_query(
        &self,
        (table, query): (&str, Query),
        document: Option<&Document>,
        outlet: &mut Outlet<'_>,
        mut stamps: impl FnMut(&Row) -> Result<()>,
    ) -> Result<()> {
        let (listing, before) = (self.listing(table, query), u64::from(outlet.rows) + outlet.without_id);
        let mut take = |mut rows: Vec<Row>| {
            let sent = rows.len();
            rows.retain(|row| id_of(row).is_some());
            if rows.len() < sent && !self.config.skip_without_sys_id {
                return Err(Error::input(format!("a record of `{table}` came without its `sys_id`")).help(
                    "let the account read that field, or set `skip_without_sys_id` (--skip-without-sys-id)",
                ));
            }
            outlet.without_id += (sent - rows.len()) as u64;
            if self.has_variables() && self.config.api == Api::Table {
                add_variables(&listing, &mut rows)?;
            }
            rows.iter().try_for_each(&mut stamps)?;
            self.send(&rows, document, outlet)
        };
        let gaps = match self.config.api {
            Api::Table => listing.each(&mut take),
            Api::Jsonv2 => {
                let only_keys = listing.fields == [SYS_ID] && !self.has_variables();
                listing.each_by_jsonv2(only_keys, self.has_variables(), &mut take)
            }
        };
        let gaps = gaps.map_err(|trouble| self.explain(table, trouble))?;
        outlet.gaps.add(gaps);
        if u64::from(outlet.rows) + outlet.without_id > before || self.start.is_some() {
            return Ok(());
        }
        if !self.config.allow_empty {
            let hidden = if gaps.hidden > 0 { " that the account may see" } else { "" };
            return Err(Error::input(format!("no record of `{table}`{hidden} matches"))
                .help("if that may be, set `allow_empty` (--allow-empty)"));
        }
        if self.shows_misses && self.passes_through() {
            self.send(&[Row::new()], document, outlet).map(drop)
        } else {
            Ok(())
        }
    }

    /// An instance orders a record's keys as it likes, and not the same way each time.
    fn add_columns<'a>(&self, names: impl Iterator<Item = &'a String>, outlet: &mut Outlet<'_>) {
        if self.fields.is_empty() {
            let new: IndexSet<&String> = names.filter(|&name| !outlet.columns.contains(name)).collect();
            let sorted = new.sorted_by(|a, b| (*a != SYS_ID, a).cmp(&(*b != SYS_ID, b)));
            outlet.columns.extend(self.columns_of(sorted));
        }
    }

    fn send(
        &self,
        rows: &[Row],
        document: Option<&Document>,
        outlet: &mut Outlet<'_>,
    ) -> Result<ControlFlow<()>> {
        self.add_columns(rows.iter().flat_map(Row::keys), outlet);
        let original = document.filter(|_| self.passes_through()).map(|document| document.json.get());
        let mut rows = rows.iter().peekable();
        while rows.peek().is_some() && !outlet.is_full {
            let mut batch = Rows { cells: Batch::new(outlet.columns.len()), ..Rows::default() };
            while let Some(row) =
                rows.next_if(|_| batch.lines.len() < outlet.batch_size && batch.cells.bytes() < Batch::FULL)
            {
                for column in &outlet.columns {
                    let value = original
                        .filter(|_| column == ORIGINAL)
                        .map(Cow::Borrowed)
                        .or_else(|| cell(row, column, self.config.display));
                    batch.cells.push(
                        value.as_deref().map_or(Cell::Absent, |text| {
                            Cell::from(Some(text).filter(|text| !text.is_empty()))
                        }),
                    );
                }
                outlet.rows = outlet.rows.saturating_add(1);
                batch.lines.push(outlet.rows);
            }
            outlet.is_full = (outlet.sink)(&outlet.columns, batch)?.is_break();
        }
        Ok(if outlet.is_full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    }

    /// Like [`Source::read`], and each batch comes with its columns, which later ones may add to.
    pub fn read_named(&mut self, batch_size: usize, sink: NamedSink<'_>) -> Result<Reading> {
        let extra = self.json_columns().into_iter().map(str::to_owned);
        let mirrored =
            Vec::from_iter((self.config.mirror && !self.fields.is_empty()).then(|| SYS_ID.to_owned()));
        let columns = self.columns_of(mirrored.iter().chain(&self.fields)).into_iter().chain(extra).collect();
        let mut outlet = Outlet {
            columns,
            sink,
            batch_size,
            rows: 0,
            is_full: false,
            without_id: 0,
            gaps: Gaps::default(),
        };
        let mut reading = Reading::default();
        let unreadable = match self.config.documents.clone() {
            Some(path) => self.read_documents(&path, &mut outlet)?,
            None => self.read_table(&mut outlet, &mut reading)?,
        };
        let Outlet { gaps, without_id, .. } = outlet;
        let notices = [
            (
                !unreadable.is_empty(),
                format!(
                    "the account may not read {}; such values are absent, not empty",
                    listed(&unreadable)
                ),
            ),
            (
                gaps.hidden > 0,
                format!("access rules hide {} from the account", counted(gaps.hidden, "matching record")),
            ),
            (gaps.is_uncounted, "the instance gave no count, so it may have hidden records".into()),
            (
                gaps.has_shifted,
                "the table changed while its pages were counted off, so a record may have been missed".into(),
            ),
            (without_id > 0, format!("skipped {} without `sys_id`", counted(without_id, "record"))),
        ];
        reading.notices.extend(notices.into_iter().filter(|(holds, _)| *holds).map(|(_, notice)| notice));
        reading.has_hidden_rows = gaps.hidden + without_id > 0
            || gaps.is_uncounted
            || gaps.has_shifted
            || self.config.documents.is_some();
        // The next increment must find what this one missed.
        reading.watermark = reading.watermark.filter(|_| !gaps.has_shifted);
        reading.layout = Layout { columns: Vec::from_iter(outlet.columns), ..Layout::default() };
        Ok(reading)
    }

    /// Returns the fields that may not be read.
    fn read_table(&mut self, outlet: &mut Outlet<'_>, reading: &mut Reading) -> Result<Vec<String>> {
        let (table, start) = (self.config.table.clone(), Timestamp::now());
        let stamped = self.since.iter().fold(self.query.clone(), |query, name| query.order_by(name));
        let unreadable = self.examiner(&table).examine(&stamped, &self.fields)?;
        let query = self.increment()?;
        let mut since = self.stamps.take();
        self.read_query((&table, query), None, outlet, |row| {
            let Some((name, since)) = self.since.as_ref().zip(since.as_mut()) else { return Ok(()) };
            let stamp = field(row, name);
            if !stamp.contains(':') {
                return since.see(Cell::Text(stamp));
            }
            // Records come by id, so one that is changed during the read may have been passed already.
            let start = time_text(self.instance.on_its_clock(start).min(start));
            since.see(Cell::Text(&format!("{}Z", stamp.min(&start))))
        })?;
        if let Some(since) = since {
            (reading.watermark, reading.notices) = since.finish()?;
        }
        Ok(unreadable)
    }

    fn read_documents(&self, path: &str, outlet: &mut Outlet<'_>) -> Result<Vec<String>> {
        let mut unreadable = HashMap::<String, Vec<String>>::new();
        for document in documents(path, &self.folder)? {
            let document = document?;
            let mut read = || {
                let (table, query) = (document.table(&self.config.table)?, document.query(&self.query)?);
                if unreadable.contains_key(&table) {
                    self.examiner(&table).examine_values(&query)?;
                } else {
                    unreadable.insert(table.clone(), self.examiner(&table).examine(&query, &self.fields)?);
                    // The first documents may find nothing, and must still have every column.
                    if self.shows_misses && self.fields.is_empty() {
                        let shown = self
                            .examiner(&table)
                            .shown(Vec::new(), 20)
                            .map_err(|trouble| self.explain(&table, trouble))?;
                        self.add_columns(shown.iter().flatten(), outlet);
                    }
                }
                self.read_query((&table, query), Some(&document), outlet, |_| Ok(()))
            };
            read().map_err(|error| document.locate(error))?;
            if outlet.is_full {
                break;
            }
        }
        Ok(Vec::from_iter(unreadable.into_values().flatten().collect::<std::collections::BTreeSet<_>>()))
    }
}

/// Only JSONv2 gives the variables of a record with their hierarchy.
fn add_variables(listing: &Listing<'_>, rows: &mut [Row]) -> Result<()> {
    let ids: Vec<String> = rows.iter().filter_map(id_of).map(str::to_owned).collect();
    let mut variables: HashMap<String, Value> = HashMap::new();
    for mut record in listing.records_of(&ids, true)? {
        variables.extend(id_of(&record).map(str::to_owned).zip(record.swap_remove(VARIABLES)));
    }
    for (row, id) in rows.iter_mut().zip(&ids) {
        row.extend(variables.remove(id).map(|variables| (VARIABLES.to_owned(), variables)));
    }
    Ok(())
}

impl Source for Reader {
    fn read(&mut self, batch_size: usize, sink: Sink<'_>) -> Result<Reading> {
        self.read_named(batch_size, &mut |_, rows| sink(rows))
    }
}
