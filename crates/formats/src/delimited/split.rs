//! Splits delimited text into cells. CSV libraries let a stray quote swallow rows without a word, and
//! cannot tell on which line a row starts when line ends are mixed, so this is written here.

use std::ops::Range;

use crate::record::{Kind, Record};
use crate::{limits, scan};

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
    delimiter: String,
    first_byte: u8,
    /// Whether a space after a delimiter belongs to it.
    pub spaced: bool,
    /// The cells of this row that hold doubled quotes.
    escaped: Vec<(usize, Range<usize>)>,
}

impl Splitter {
    pub fn new(delimiter: char) -> Self {
        let delimiter = delimiter.to_string();
        Self { first_byte: delimiter.as_bytes()[0], delimiter, spaced: false, escaped: Vec::new() }
    }

    /// Fills a started `record` with the first row of `text`. `ended` says that no text follows.
    #[inline]
    pub fn split(&mut self, text: &str, ended: bool, record: &mut Record) -> Result<Row, Unsplit> {
        let bytes = text.as_bytes();
        let (mut at, mut inner_breaks) = (0, 0);
        self.escaped.clear();
        let end = loop {
            let quoted = match bytes.get(at) {
                Some(b'"' | b' ') => self.quoted(bytes, at, ended, record, &mut inner_breaks)?,
                _ => None,
            };
            let end = quoted.unwrap_or_else(|| {
                let end = self.cell_end(bytes, at);
                record.push_range(at..end);
                end
            });
            if bytes.get(end) != Some(&self.first_byte) {
                break end;
            }
            if record.len() > limits::COLUMNS {
                return Err(Unsplit::TooWide);
            }
            at = end + self.delimiter.len();
            if self.spaced && bytes.get(at) == Some(&b' ') {
                at += 1;
            }
        };
        let length = match bytes[end..] {
            [] | [b'\r'] if !ended => return Err(Unsplit::Short),
            [] => end,
            [b'\r', b'\n', ..] => end + 2,
            _ => end + 1,
        };
        record.text.push_str(&text[..end]);
        for (column, range) in self.escaped.drain(..) {
            let start = record.text.len();
            record.text.extend(text[range].split_inclusive("\"\"").map(|p| p.strip_suffix('"').unwrap_or(p)));
            record.set_range(column, Kind::Text, start..record.text.len());
        }
        Ok(Row { length, inner_breaks, terminated: length > end })
    }

    #[inline(always)]
    fn cell_end(&self, bytes: &[u8], mut at: usize) -> usize {
        loop {
            match scan::find(bytes, at, [self.first_byte, b'\r', b'\n']) {
                Some(end) if self.delimiter.len() > 1 && !self.ends_cell(&bytes[end..]) => at = end + 1,
                end => return end.unwrap_or(bytes.len()),
            }
        }
    }

    #[inline]
    fn ends_cell(&self, rest: &[u8]) -> bool {
        match rest.first() {
            None | Some(b'\r' | b'\n') => true,
            Some(byte) if self.delimiter.len() == 1 => *byte == self.first_byte,
            Some(_) => rest.starts_with(self.delimiter.as_bytes()),
        }
    }

    #[inline]
    fn after_spaces(&self, bytes: &[u8], at: usize) -> usize {
        at + bytes[at..].iter().take_while(|byte| **byte == b' ' && self.first_byte != b' ').count()
    }

    /// Adds the cell at `at` and gives its end, unless it is to be read as bare text.
    #[inline]
    fn quoted(
        &mut self,
        bytes: &[u8],
        at: usize,
        ended: bool,
        record: &mut Record,
        inner_breaks: &mut u32,
    ) -> Result<Option<usize>, Unsplit> {
        let open = self.after_spaces(bytes, at);
        if bytes.get(open) != Some(&b'"') {
            return Ok(None);
        }
        let (mut from, mut escaped, mut multiline) = (open + 1, false, false);
        let close = loop {
            let found = scan::find(bytes, from, [b'"', b'\r', b'\n']).ok_or(Unsplit::OpenQuote(open))?;
            from = found + 1;
            if bytes[found] != b'"' {
                multiline = true;
            } else if bytes.get(from) == Some(&b'"') {
                escaped = true;
                from += 1;
            } else {
                break found;
            }
        };
        let end = self.after_spaces(bytes, close + 1);
        if end == bytes.len() && !ended {
            return Err(Unsplit::Short);
        }
        if self.ends_cell(&bytes[end..]) {
            if escaped {
                self.escaped.push((record.len(), open + 1..close));
            }
            if multiline {
                *inner_breaks += scan::line_breaks(&bytes[open..close]);
            }
            record.push_range(open + 1..close);
            return Ok(Some(end));
        }
        if multiline {
            return Err(Unsplit::StrayQuote(open, close));
        }
        // `"Big" Bob` is bare text. `"24" screen"` was meant to be quoted, and where it ends is a guess.
        let bare = &bytes[open..self.cell_end(bytes, open)];
        if open + bare.len() <= close || bare.ends_with(b"\"") || bytes[close - 1] == b'\\' {
            record
                .fail("a quoted value goes on after its closing quote; write a quote inside a value as two");
        }
        Ok(None)
    }
}
