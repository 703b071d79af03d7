//! One object a record, on a line of its own or in an array.

use std::io::{self, Write};

use rowlift_model::{Cell, Column, Kind, Result};
use serde_json::value::RawValue;

use crate::write::{TableWriter, unwritable};

pub struct JsonWriter<W> {
    output: W,
    kinds: Vec<Kind>,
    /// Quoted, once the header has come.
    keys: Vec<String>,
    is_array: bool,
    has_records: bool,
}

impl<W: Write> JsonWriter<W> {
    pub fn new(output: W, columns: &[Column], is_array: bool) -> Self {
        let kinds = columns.iter().map(|column| column.kind).collect();
        Self { output, kinds, keys: Vec::new(), is_array, has_records: false }
    }

    fn record(&mut self, cells: &[Cell<'_>]) -> io::Result<()> {
        if self.is_array {
            self.output.write_all(if self.has_records { b",\n" } else { b"[\n" })?;
        }
        self.has_records = true;
        for (place, ((cell, key), &kind)) in cells.iter().zip(&self.keys).zip(&self.kinds).enumerate() {
            self.output.write_all(if place == 0 { b"{" } else { b"," })?;
            self.output.write_all(key.as_bytes())?;
            match cell.text() {
                // In valid JSON a line break is only space.
                Some(text) if is_literal(kind, text) => {
                    text.split(['\r', '\n']).try_for_each(|line| self.output.write_all(line.as_bytes()))?;
                }
                text => serde_json::to_writer(&mut self.output, &text)?,
            }
        }
        self.output.write_all(if self.is_array { b"}" } else { b"}\n" })
    }
}

/// Whether the text is JSON of its kind already. Whatever else another client has stored becomes a string.
fn is_literal(kind: Kind, text: &str) -> bool {
    let is_json = || serde_json::from_str::<&RawValue>(text).is_ok();
    match kind {
        Kind::Integer | Kind::Decimal | Kind::Float | Kind::Duration => {
            text.starts_with(|c: char| c == '-' || c.is_ascii_digit()) && is_json()
        }
        Kind::Boolean => matches!(text, "true" | "false"),
        Kind::List | Kind::Json => is_json(),
        _ => false,
    }
}

impl<W: Write> TableWriter for JsonWriter<W> {
    fn write(&mut self, cells: &[Cell<'_>]) -> Result<()> {
        if self.keys.is_empty() {
            self.keys =
                cells.iter().map(|name| format!("{}:", serde_json::Value::from(name.as_str()))).collect();
            return Ok(());
        }
        self.record(cells).map_err(unwritable)
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        if self.is_array {
            self.output.write_all(if self.has_records { b"\n]\n" } else { b"[]\n" }).map_err(unwritable)?;
        }
        self.output.flush().map_err(unwritable)
    }
}
