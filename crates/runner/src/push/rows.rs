//! The rows of one call, read as a JSON file's would be.

use std::ops::ControlFlow;

use rowlift_model::names::grouped;
use rowlift_model::{Error, FileFormat, FileSource, Result, Rows};

const BATCH_SIZE: usize = 1000;
/// More would keep other callers waiting; a file post has no such limit.
const MOST_ROWS: usize = 100_000;

pub struct Push {
    /// Whom its records are stamped with.
    pub(super) caller: String,
    pub(super) columns: Vec<String>,
    pub(super) batches: Vec<Rows>,
    /// Whether it is one row, whose results the caller is told.
    pub(super) is_single: bool,
}

impl Push {
    /// From one JSON object.
    pub fn single(caller: &str, json: Vec<u8>) -> Result<Self> {
        let not_one = || {
            Error::input("the body must be one JSON object")
                .help("send several rows as {\"records\": [...]} to insertMultiple")
        };
        if !json.trim_ascii_start().starts_with(b"{") {
            return Err(not_one());
        }
        let options = FileSource { format: Some(FileFormat::Jsonl), ..FileSource::default() };
        let push = Self { is_single: true, ..Self::read(caller, json, &options)? };
        if push.batches.is_empty() {
            return Err(Error::input("the row has no values").help("send a JSON object of its columns"));
        }
        if push.batches.iter().map(|batch| batch.lines.len()).eq([1]) { Ok(push) } else { Err(not_one()) }
    }

    /// From `{"records": [...]}`. A row's line is its number from 1.
    pub fn multiple(caller: &str, json: Vec<u8>) -> Result<Self> {
        let (format, row_path) = (Some(FileFormat::Json), Some("records".into()));
        Self::read(caller, json, &FileSource { format, row_path, ..FileSource::default() })
    }

    fn read(caller: &str, json: Vec<u8>, options: &FileSource) -> Result<Self> {
        let (mut batches, mut count) = (Vec::new(), 0);
        let options = FileSource { path: "-".into(), ..options.clone() };
        let mut source =
            rowlift_formats::open_stream(&options, "the body", Box::new(std::io::Cursor::new(json)))?;
        let reading = source.read(BATCH_SIZE, &mut |mut rows| {
            for line in &mut rows.lines {
                count += 1;
                *line = count;
            }
            if count as usize > MOST_ROWS {
                let limit = grouped(MOST_ROWS as u64);
                return Err(Error::input(format!("the body has more than the limit of {limit} rows"))
                    .help("send them in parts, or as a file"));
            }
            batches.push(rows);
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(Self { caller: caller.to_owned(), columns: reading.layout.columns, batches, is_single: false })
    }

    /// The memory that its cells take.
    pub fn bytes(&self) -> usize {
        self.batches.iter().map(|batch| batch.cells.bytes()).sum()
    }
}
