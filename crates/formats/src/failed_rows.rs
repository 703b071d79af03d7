//! The file of failed rows, written so that it can be corrected and imported again with no value altered.

use std::path::Path;

use rowlift_model::{Cell, Error, FileFormat, Result};
use serde::{Deserialize, Serialize};

use crate::record::{Kind, Record};
use crate::table::Medium;
use crate::write::{self, CsvWriter, TableWriter, XlsxWriter};

/// The first header, by which readers know the file.
pub const REASON: &str = "rowlift_error";
pub const SHEET: &str = "Rowlift failed rows";
/// Stands in for a formula with no saved result.
pub const UNSAVED: &str = "#UNSAVED!";
const ERROR_VALUES: [&str; 10] =
    ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", UNSAVED];
const HOLDS_ERROR: &str = "holds the spreadsheet error";
const HOLDS_UNSAVED: &str = "holds a formula with no saved result";
const NOTE_MARK: &str = " | kept as: ";

/// What text cannot say about a row's cells. It follows the reason, so it stays with its row through
/// sorting and saving.
#[derive(Default, Serialize, Deserialize)]
struct Note {
    /// Columns whose `.` is a decimal point, however the flow spells numbers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    number: Vec<String>,
    /// Columns of which the source said nothing, so that their blank cells clear nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    absent: Vec<String>,
    /// Columns whose `#N/A` or the like was ordinary text in the source, and no spreadsheet's error.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    text: Vec<String>,
}

/// Why a row fails whose column `name` holds an error `value`.
pub fn error_value_reason(name: &str, value: &str) -> String {
    match value {
        UNSAVED => format!("`{name}` {HOLDS_UNSAVED}; open the file in a spreadsheet and save it"),
        _ => format!("`{name}` {HOLDS_ERROR} {value}; correct or clear the cell"),
    }
}

pub struct FailedRowsWriter {
    table: Box<dyn TableWriter + Send>,
    columns: Vec<String>,
    name: String,
    raw_csv: bool,
}

impl FailedRowsWriter {
    /// Writes XLSX or CSV, by the extension. With `raw`, CSV cells that a spreadsheet would run get no guard.
    /// The file appears at [`Self::finish`].
    pub fn create(path: &Path, columns: &[String], raw: bool) -> Result<Self> {
        let name = path.display().to_string();
        let is_csv = match crate::unpack::format_by_name(&name) {
            Some(FileFormat::Csv) => true,
            Some(FileFormat::Xlsx) if name.ends_with(['x', 'X']) => false,
            _ => {
                return Err(Error::usage(format!("{name}: failed rows are written as XLSX or CSV"))
                    .help("end the file's name in `.xlsx` or `.csv`"));
            }
        };
        let file = write::Pending::create(path).map_err(|error| error.at(&name))?;
        let table: Box<dyn TableWriter + Send> = match is_csv {
            true => Box::new(file.holding(|file| CsvWriter::for_spreadsheets(file, raw))?),
            false => Box::new(file.holding(|file| XlsxWriter::new(file, SHEET))?),
        };
        let mut writer = Self { table, columns: columns.to_vec(), name, raw_csv: raw && is_csv };
        writer.write_row(REASON, columns.iter().map(String::as_str))?;
        Ok(writer)
    }

    /// `extra` goes beyond the last header, so that a ragged row fails again until it is corrected.
    pub fn write(&mut self, reason: &str, cells: &[Cell<'_>], extra: &[String]) -> Result<()> {
        let cell = |column: usize| cells.get(column).copied().unwrap_or(Cell::Absent);
        let mut note = Note::default();
        // A staged cell does not say that it was an error, but its row's reason always does.
        let had_error = reason.contains(HOLDS_ERROR) || reason.contains(HOLDS_UNSAVED);
        for (column, name) in self.columns.iter().enumerate() {
            match cell(column) {
                Cell::Number(number) if number.contains(['.', 'e', 'E']) => note.number.push(name.clone()),
                Cell::Text(text) if !had_error && ERROR_VALUES.contains(&text) => {
                    note.text.push(name.clone())
                }
                Cell::Absent => note.absent.push(name.clone()),
                _ => {}
            }
        }
        let mut reason = reason.to_owned();
        if !note.number.is_empty() || !note.absent.is_empty() || !note.text.is_empty() {
            reason = reason + NOTE_MARK + &serde_json::to_string(&note).unwrap_or_default();
        }
        let values = (0..self.columns.len()).map(|column| cell(column).as_str());
        self.write_row(&reason, values.chain(extra.iter().map(String::as_str)))
    }

    fn write_row<'a>(&mut self, first: &'a str, values: impl Iterator<Item = &'a str>) -> Result<()> {
        // Readers cannot tell a raw file, so even there a value that looks guarded needs a guard.
        let keep = |value: &'a str| match self.raw_csv && write::unguarded(value).is_some() {
            true => write::guarded(value),
            false => value.into(),
        };
        let values: Vec<_> = std::iter::once(first).chain(values).map(keep).collect();
        let cells: Vec<Cell<'_>> = values.iter().map(|value| Cell::Text(value)).collect();
        self.table.write(&cells).map_err(|error| error.at(&self.name))
    }

    pub fn finish(self) -> Result<()> {
        self.table.finish().map_err(|error| error.at(&self.name))
    }
}

pub fn is_header(row: &Record) -> bool {
    row.value(0) == REASON
}

/// Takes the guards off a row of CSV.
pub fn unguard(record: &mut Record) {
    for place in 0..record.len() {
        if let Some(value) = write::unguarded(record.value(place)).map(str::to_owned) {
            record.set(place, Kind::Text, &value);
        }
    }
}

/// Makes a row what it was before it was written, but for the user's corrections.
pub fn restore(record: &mut Record, names: &[String], medium: Medium) {
    if medium == Medium::Text {
        unguard(record);
    }
    let note = record.value(0).rsplit_once(NOTE_MARK).and_then(|(_, note)| serde_json::from_str(note).ok());
    let note: Note = note.unwrap_or_default();
    for (place, name) in names.iter().enumerate().skip(1) {
        let value = record.value(place).to_owned();
        let kind = match record.kind(place) {
            _ if value.is_empty() && note.absent.contains(name) => Kind::Absent,
            _ if ERROR_VALUES.contains(&&*value) && !note.text.contains(name) => Kind::Error,
            _ if note.number.contains(name) && write::is_plain_number(&value) => Kind::Number,
            Kind::Absent => Kind::Text,
            kind => kind,
        };
        record.set(place, kind, &value);
    }
}
