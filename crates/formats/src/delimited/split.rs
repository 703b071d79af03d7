//! Rows of delimited text, split by `csv-core`. The library accepts any text, and drops quotes that it
//! cannot place, so what it makes of each quote is checked against what was written.

use csv_core::{ReadFieldResult, ReadRecordResult, Reader, ReaderBuilder};

use crate::limits;
use crate::record::{Kind, Record};
use crate::text::line_breaks;

/// A row that was split.
#[derive(Debug, Clone, Copy)]
pub struct Row {
    /// In bytes, with its line end.
    pub length: usize,
    pub inner_breaks: u32,
    pub terminated: bool,
}

#[derive(Debug, Clone, Copy)]
pub enum Unsplit {
    /// The row may go on past the text.
    Short,
    /// The quote at this offset is still open where the text ends.
    OpenQuote(usize),
    /// The quote at the first offset runs over line ends to one in the middle of a value.
    StrayQuote(usize, usize),
    TooWide,
}

pub struct Splitter {
    /// Knows only the first byte of the delimiter.
    reader: Reader,
    delimiter: String,
    /// Whether a space after a delimiter belongs to it.
    pub spaced: bool,
    values: Vec<u8>,
    ends: Vec<usize>,
}

impl Splitter {
    pub fn new(delimiter: char) -> Self {
        let delimiter = delimiter.to_string();
        let reader = ReaderBuilder::new().delimiter(delimiter.as_bytes()[0]).build();
        Self { reader, delimiter, spaced: false, values: Vec::new(), ends: vec![0; limits::COLUMNS + 1] }
    }

    /// Fills a started `record` with the first row of `text`. `ended` says that no text follows.
    #[inline]
    pub fn split(&mut self, text: &str, ended: bool, record: &mut Record) -> Result<Row, Unsplit> {
        if self.values.len() <= text.len() {
            self.values = vec![0; text.len() + 1];
        }
        let (end, inner_breaks) = match self.regular_row(text, record) {
            Some(row) => row,
            None => {
                record.start(record.line);
                let end = self.cell_by_cell(text, ended, record)?;
                (end, line_breaks(&text.as_bytes()[..end]))
            }
        };
        let length = match text.as_bytes()[end..] {
            [] | [b'\r'] if !ended => return Err(Unsplit::Short),
            [] => end,
            [b'\r', b'\n', ..] => end + 2,
            _ => end + 1,
        };
        Ok(Row { length, inner_breaks, terminated: length > end })
    }

    /// Starts the library afresh, as if after `byte`. At the very start it would drop a byte order mark.
    #[inline]
    fn restart_after(&mut self, byte: u8) {
        self.reader.reset();
        self.reader.read_field(&[byte], &mut [0]);
    }

    /// Reads a whole row in one call, if it is as RFC 4180 has it. Gives its end and the line breaks in it.
    #[inline]
    fn regular_row(&mut self, text: &str, record: &mut Record) -> Option<(usize, u32)> {
        // The library passes over blank lines, which must be counted.
        if self.spaced || self.delimiter.len() > 1 || text.starts_with(['\r', '\n']) {
            return None;
        }
        self.restart_after(b'\n');
        let (ReadRecordResult::Record, read, size, width) =
            self.reader.read_record(text.as_bytes(), &mut self.values, &mut self.ends)
        else {
            return None;
        };
        record.fill(simdutf8::basic::from_utf8(&self.values[..size]).ok()?, &self.ends[..width]);
        let written = &text.as_bytes()[..read - 1];
        if memchr::memchr(b'"', written).is_none() {
            return Some((written.len(), 0));
        }
        let mut rest = written;
        for value in record.values() {
            rest = after_value(rest, value.as_bytes())?.get(1..).unwrap_or(&[]);
        }
        Some((written.len(), line_breaks(written)))
    }

    /// Reads any row, and gives its end.
    fn cell_by_cell(&mut self, text: &str, ended: bool, record: &mut Record) -> Result<usize, Unsplit> {
        let mut at = 0;
        loop {
            let end = self.cell(text, at, ended, record)?;
            if !text[end..].starts_with(&self.delimiter) {
                return Ok(end);
            }
            if record.len() > limits::COLUMNS {
                return Err(Unsplit::TooWide);
            }
            at = end + self.delimiter.len();
            at += usize::from(self.spaced && text[at..].starts_with(' '));
        }
    }

    /// Adds the cell that starts `at`, and gives its end.
    fn cell(&mut self, text: &str, at: usize, ended: bool, record: &mut Record) -> Result<usize, Unsplit> {
        let unpadded = if self.delimiter == " " { &text[at..] } else { text[at..].trim_start_matches(' ') };
        let open = text.len() - unpadded.len();
        let (length, size) = self.measure(unpadded.as_bytes()).ok_or(Unsplit::OpenQuote(open))?;
        if length == unpadded.len() && !ended {
            return Err(Unsplit::Short);
        }
        let (written, mut value) = (&unpadded[..length], &text[at..open + length]);
        if let Some((inside, after)) = at_closing_quote(written) {
            if after.bytes().all(|byte| byte == b' ') {
                value = str::from_utf8(&self.values[..size - after.len()]).unwrap_or(value);
            } else if inside.contains(['\r', '\n']) {
                return Err(Unsplit::StrayQuote(open, open + 1 + inside.len()));
            } else if inside.contains(&self.delimiter) || inside.ends_with('\\') || after.ends_with('"') {
                // `"Big" Bob` is bare text. `"24" screen"` was meant to be quoted, and where it ends is a guess.
                record.fail(
                    "a quoted value goes on after its closing quote; write a quote inside a value as two",
                );
            }
        }
        record.set(record.len(), Kind::Text, value);
        Ok(open + length)
    }

    /// The length of the first cell as written, and as read into `values`. `None` if its quote stays open.
    fn measure(&mut self, bytes: &[u8]) -> Option<(usize, usize)> {
        let first_byte = self.delimiter.as_bytes()[0];
        self.restart_after(first_byte);
        let (mut length, mut size) = (0, 0);
        while length < bytes.len() {
            let (result, read, added) = self.reader.read_field(&bytes[length..], &mut self.values[size..]);
            (length, size) = (length + read, size + added);
            // Other characters may start with the same byte as a delimiter outside ASCII.
            if let ReadFieldResult::Field { record_end } = result
                && (record_end || bytes[length - 1..].starts_with(self.delimiter.as_bytes()))
            {
                return Some((length - 1, size));
            }
        }
        // Only inside quotes does a delimiter not end the cell.
        let (result, ..) = self.reader.read_field(&[first_byte], &mut [0]);
        matches!(result, ReadFieldResult::Field { .. }).then_some((length, size))
    }
}

/// What follows `value` in `written`, if it is there bare, or exactly as a writer would quote it.
#[inline]
fn after_value<'a>(written: &'a [u8], value: &[u8]) -> Option<&'a [u8]> {
    let Some(mut rest) = written.strip_prefix(b"\"") else {
        return written.get(value.len()..).filter(|_| !value.trim_ascii_start().starts_with(b"\""));
    };
    for piece in value.split_inclusive(|byte| *byte == b'"') {
        rest = rest.strip_prefix(piece)?;
        if piece.ends_with(b"\"") {
            rest = rest.strip_prefix(b"\"")?;
        }
    }
    rest.strip_prefix(b"\"")
}

/// What a cell that starts with a quote has before and after the next one that is not doubled.
fn at_closing_quote(written: &str) -> Option<(&str, &str)> {
    let quoted = written.strip_prefix('"')?;
    let close = quoted.replace("\"\"", "  ").find('"')?;
    Some((&quoted[..close], &quoted[close + 1..]))
}
