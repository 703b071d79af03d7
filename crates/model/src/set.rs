//! An import set's record.

use std::fmt;
use std::str::FromStr;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::{Error, Fetched, Layout};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SetNumber(pub i64);

impl fmt::Display for SetNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ISET{:07}", self.0)
    }
}

impl FromStr for SetNumber {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let upper = text.trim().to_ascii_uppercase();
        let number = upper.trim_prefix("ISET").parse::<u32>();
        number.map(|number| Self(number.into())).map_err(|_| {
            Error::usage(format!("`{text}` is not an import set's number"))
                .help("write it as ISET0000001 or 1; `rowlift sets` lists them")
        })
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    #[default]
    Loading,
    Loaded,
    Processing,
    Processed,
    /// Written to some of its databases or partitions, but not all.
    Partial,
    Cancelled,
    Undone,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// How much of its flow's source a set holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    /// All of it, so what the set lacks is absent.
    #[default]
    Complete,
    /// A file given in the source's place.
    File,
    Increment,
    /// The first rows only.
    Test,
    /// Rows that callers of the API sent.
    Push,
    /// A file that a caller of the API sent.
    Upload,
    /// All that the source would show, which is not all that it has.
    Visible,
    /// All of a connection that --swap put in the source's place.
    Swapped,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub inserted: u64,
    pub updated: u64,
    pub unchanged: u64,
    pub ignored: u64,
    pub held: u64,
    pub errors: u64,
    /// Records, not rows: those that `absent` deleted or changed.
    pub retired: u64,
}

impl std::ops::Add for Counts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            inserted: self.inserted + other.inserted,
            updated: self.updated + other.updated,
            unchanged: self.unchanged + other.unchanged,
            ignored: self.ignored + other.ignored,
            held: self.held + other.held,
            errors: self.errors + other.errors,
            retired: self.retired + other.retired,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MapReport {
    pub map: String,
    pub table: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub connection: Option<String>,
    #[serde(flatten)]
    pub counts: Counts,
    /// The referenced records and choices that it made, by table.
    pub created: IndexMap<String, u64>,
}

/// A commit in another database, which the store has journaled but not seen finish.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Doubt {
    pub connection: String,
    /// The chunks of this transform have greater ids.
    pub after_chunk: i64,
    /// The reports that stand if the commit did not happen.
    pub earlier: Vec<MapReport>,
    /// How the database can tell whether it happened, if it can.
    pub receipt: Option<String>,
    /// Each table without a key, with the number of records that the commit leaves in it.
    pub counts: Vec<(String, u64)>,
    /// Whether it is the commit of an undo.
    pub is_undo: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ImportSet {
    pub number: SetNumber,
    pub sys_id: String,
    pub state: State,
    /// The flow's name; for `import`, the table's.
    pub flow: String,
    pub name: String,
    pub description: Option<String>,
    pub active: bool,
    pub delete_after_processing: bool,
    /// The `sys_id` of the flow's source; none for `import`.
    pub data_source: Option<String>,
    /// The `sys_id` of the schedule that started it.
    pub schedule: Option<String>,
    /// The table of each of its maps.
    pub targets: Vec<String>,
    pub origin: Origin,
    /// The file or query that was read.
    pub source: String,
    pub layout: Layout,
    /// The remote files that are still to be removed or renamed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fetched: Vec<Fetched>,
    pub rows: u64,
    /// Rows that failed under any map.
    pub failed_rows: u64,
    /// Milliseconds spent loading and transforming.
    pub run_time: u64,
    pub started_on: String,
    pub completed_on: Option<String>,
    pub created_by: String,
    /// The outcomes of the last transform. While the set is `loaded`, those of a trial that was rolled back.
    pub maps: Vec<MapReport>,
    pub load_notices: Vec<String>,
    /// Of the last transform.
    pub notices: Vec<String>,
    /// Why the load or the last transform did not finish.
    pub error: Option<String>,
    /// Whether all rows are still staged.
    pub staged: bool,
    /// Whether its undo data is still kept.
    pub undoable: bool,
    /// What `import` was asked to do, as JSON, since no project file says it.
    pub request: Option<String>,
    /// Where the flow's next increment starts once this set stands.
    pub watermark: Option<String>,
    /// What the watermark is remembered under.
    pub watermark_name: String,
    /// By connection: the database that it led to when the set was loaded.
    pub places: IndexMap<String, String>,
    pub has_moved_watermark: bool,
    /// The one that undo restores.
    pub earlier_watermark: Option<String>,
    /// The connections in which it has been undone; empty text for the store.
    pub undone: Vec<String>,
    /// Of the staged rows, by which a rerun of the same input is known.
    pub digest: String,
    pub doubts: Vec<Doubt>,
    /// The connections to remote systems whose outbox is not empty yet. Once it is undone there, that of the undo.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unsent: Vec<String>,
    /// Whether a crash cut its commits short, and no run has reported it since.
    pub was_interrupted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub review: Option<crate::Review>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partitioning: Option<crate::Partitioning>,
    /// The id of the cluster's order that it was loaded for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order: Option<String>,
}

impl ImportSet {
    pub fn counts(&self) -> Counts {
        self.maps.iter().map(|map| map.counts).fold(Counts::default(), |sum, map| sum + map)
    }

    /// Its columns in `sys_import_set`, as canonical text. A trial that was rolled back counts for nothing.
    pub fn columns(&self) -> Vec<(&'static str, Option<String>)> {
        let has_run = self.has_run();
        let counts = if has_run { self.counts() } else { Counts::default() };
        let tables: indexmap::IndexSet<&str> = self.targets.iter().map(String::as_str).collect();
        let text = |value: &dyn ToString| Some(value.to_string());
        vec![
            ("number", text(&self.number)),
            ("state", text(&self.state)),
            ("table_name", text(&self.flow)),
            ("name", text(&self.name)),
            ("description", self.description.clone()),
            ("active", text(&self.active)),
            ("delete_after_processing", text(&self.delete_after_processing)),
            ("data_source", self.data_source.clone()),
            ("schedule_id", self.schedule.clone()),
            ("row_count", text(&self.rows)),
            ("run_time", text(&self.run_time)),
            ("started_on", text(&self.started_on)),
            ("completed_on", self.completed_on.clone()),
            (
                "source_table",
                Some(tables.into_iter().collect::<Vec<_>>().join(",")).filter(|tables| !tables.is_empty()),
            ),
            ("total_rows_processed", text(&if has_run && !self.maps.is_empty() { self.rows } else { 0 })),
            ("total_rows_ignored", text(&(counts.ignored + counts.errors))),
            ("total_rows_inserted", text(&counts.inserted)),
            ("total_rows_updated", text(&counts.updated)),
        ]
    }

    /// Whether its writes are in its targets.
    pub fn stands(&self) -> bool {
        matches!(self.state, State::Processed | State::Partial)
    }

    /// Whether its counts tell of writes that were made, rather than of a dry run.
    pub fn has_run(&self) -> bool {
        self.stands() || self.state == State::Undone
    }

    /// Whether it is loaded, and has maps that are yet to write it.
    pub fn is_waiting(&self) -> bool {
        self.state == State::Loaded && !self.targets.is_empty()
    }

    /// The records that its maps write, with those that they create to refer to.
    pub fn records_written(&self) -> u64 {
        let counts = self.counts();
        let created: u64 = self.maps.iter().flat_map(|map| map.created.values()).sum();
        counts.inserted + counts.updated + counts.retired + created
    }
}
