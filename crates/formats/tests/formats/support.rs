use std::io::{Cursor, Write};
use std::ops::ControlFlow;
use std::path::Path;

use rowlift_model::{Cell, Error, FileSource, Reading, Result, Source};
use serde_json::{Value, json};

/// All that a source gave.
#[derive(Debug, PartialEq)]
pub struct Staged {
    /// Each cell as `~` if absent, `#` and its digits if a number, or else its text.
    pub rows: Vec<Vec<String>>,
    pub lines: Vec<u32>,
    /// The line, reason and extra values of each.
    pub faults: Vec<(u32, String, Vec<String>)>,
    pub reading: Reading,
}

pub fn shown(cell: Cell<'_>) -> String {
    match cell {
        Cell::Absent => "~".into(),
        Cell::Number(number) => format!("#{number}"),
        Cell::Text("") => panic!("an empty text must be `Cell::Empty`"),
        Cell::Empty | Cell::Text(_) => cell.as_str().into(),
    }
}

pub fn options(path: &str, mut others: Value) -> FileSource {
    others["path"] = path.into();
    serde_json::from_value(others).unwrap()
}

pub fn drain(source: &mut dyn Source, batch_size: usize) -> Result<Staged> {
    let mut batches = Vec::new();
    let reading = source.read(batch_size, &mut |rows| {
        assert!(rows.cells.width() >= 1 && (1..=batch_size).contains(&rows.lines.len()));
        assert_eq!(rows.cells.len(), rows.lines.len());
        batches.push(rows);
        Ok(ControlFlow::Continue(()))
    })?;
    let width = reading.layout.columns.len();
    let mut staged = Staged { rows: Vec::new(), lines: Vec::new(), faults: Vec::new(), reading };
    for batch in batches {
        let row = |row| (0..width).map(|column| shown(batch.cells.get(row, column))).collect();
        staged.rows.extend((0..batch.lines.len()).map(row));
        staged.faults.extend(batch.faults.into_iter().map(|f| (batch.lines[f.row], f.reason, f.extra)));
        staged.lines.extend(batch.lines);
    }
    Ok(staged)
}

pub fn read_once(name: &str, bytes: impl AsRef<[u8]>, others: Value, batch_size: usize) -> Result<Staged> {
    let stream = Box::new(Cursor::new(bytes.as_ref().to_vec()));
    drain(&mut *rowlift_formats::open_stream(&options(name, others), name, stream)?, batch_size)
}

/// Reads at two batch sizes, which must agree.
pub fn try_read(name: &str, bytes: impl AsRef<[u8]>, others: Value) -> Result<Staged> {
    let staged = read_once(name, &bytes, others.clone(), 1000);
    assert_eq!(staged, read_once(name, &bytes, others, 1));
    staged
}

#[track_caller]
pub fn read_with(name: &str, bytes: impl AsRef<[u8]>, others: Value) -> Staged {
    try_read(name, bytes, others).unwrap()
}

#[track_caller]
pub fn read(name: &str, bytes: impl AsRef<[u8]>) -> Staged {
    read_with(name, bytes, json!({}))
}

pub fn read_in(folder: &Path, path: &str, others: Value) -> Result<Staged> {
    drain(&mut *rowlift_formats::open(&options(path, others), folder)?, 2)
}

#[track_caller]
pub fn assert_says(error: &Error, words: &[&str]) {
    assert!(words.iter().all(|word| error.to_string().contains(word)), "{words:?} are not all in: {error}");
}

#[track_caller]
pub fn refused_with(name: &str, bytes: impl AsRef<[u8]>, others: Value, words: &[&str]) {
    assert_says(&read_once(name, bytes, others, 1000).unwrap_err(), words);
}

#[track_caller]
pub fn refused(name: &str, bytes: impl AsRef<[u8]>, words: &[&str]) {
    refused_with(name, bytes, json!({}), words);
}

impl Staged {
    /// The header and the rows, with `|` between cells.
    pub fn table(&self) -> Vec<String> {
        std::iter::once(&self.reading.layout.columns).chain(&self.rows).map(|row| row.join("|")).collect()
    }

    /// The table, which no row has failed in.
    #[track_caller]
    pub fn is(&self, table: &[&str]) -> &Self {
        assert_eq!(self.table(), table);
        self.fails(&[])
    }

    #[track_caller]
    pub fn fails(&self, expected: &[(u32, &str)]) -> &Self {
        let alike =
            self.faults.iter().zip(expected).all(|(got, (line, why))| got.0 == *line && got.1.contains(why));
        assert!(alike && self.faults.len() == expected.len(), "{:?} are not {expected:?}", self.faults);
        self
    }

    #[track_caller]
    pub fn notes(&self, words: &str) -> &Self {
        let notices = &self.reading.notices;
        assert!(notices.iter().any(|notice| notice.contains(words)), "`{words}` is not in {notices:?}");
        self
    }

    pub fn fact(&self, name: &str) -> &str {
        &self.reading.facts.iter().find(|(known, _)| *known == name).unwrap().1
    }
}

pub fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}
