//! A window of decoded text that slides over a stream of bytes and knows its line.

use std::io::{self, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use rowlift_model::{Error, Result};

use crate::limits;

const CHUNK: usize = 128 << 10;

pub struct Text<'a> {
    input: Box<dyn Read + 'a>,
    decoder: Decoder,
    bytes: Vec<u8>,
    window: String,
    start: usize,
    line: u32,
    after_carriage_return: bool,
    ended: bool,
    /// Held back until the text before it has been read, so that problems come in file order.
    failure: Option<Error>,
}

impl<'a> Text<'a> {
    /// Decodes by the byte order mark, else by `encoding`, else as UTF-8.
    pub fn new(input: impl Read + 'a, encoding: Option<&'static Encoding>) -> Self {
        Self {
            input: Box::new(input),
            decoder: encoding.unwrap_or(UTF_8).new_decoder(),
            bytes: Vec::new(),
            window: String::new(),
            start: 0,
            line: 1,
            after_carriage_return: false,
            ended: false,
            failure: None,
        }
    }

    /// Text that is in memory already, and starts on `line`.
    pub fn whole(text: String, line: u32) -> Self {
        Self { window: text, line, ended: true, ..Self::new(io::empty(), None) }
    }

    pub fn encoding(&self) -> &'static str {
        self.decoder.encoding().name()
    }

    /// The text that has been decoded and not yet consumed.
    #[inline]
    pub fn rest(&self) -> &str {
        self.window.get(self.start..).unwrap_or("")
    }

    /// [`Self::rest`] from `offset` on, which may lie inside a character.
    #[inline]
    pub fn bytes_from(&self, offset: usize) -> &[u8] {
        self.window.as_bytes().get(self.start + offset..).unwrap_or(&[])
    }

    /// Whether [`Self::rest`] runs to the end of the file.
    #[inline]
    pub fn ended(&self) -> bool {
        self.ended
    }

    /// The line on which [`Self::rest`] starts.
    #[inline]
    pub fn line(&self) -> u32 {
        self.line
    }

    fn line_at(&self, offset: usize) -> u32 {
        let rest = self.rest().as_bytes();
        let passed = &rest[..offset.min(rest.len())];
        let counted_already = self.after_carriage_return && passed.first() == Some(&b'\n');
        self.line.saturating_add(line_breaks(passed) - u32::from(counted_already))
    }

    /// Names the line that lies `offset` bytes into [`Self::rest`].
    pub fn locate(&self, offset: usize, error: Error) -> Error {
        error.at(format_args!("line {}", self.line_at(offset)))
    }

    #[inline]
    pub fn consume(&mut self, length: usize) {
        self.consume_lines(length, self.line_at(length) - self.line);
    }

    /// For a reader that has counted the line breaks itself.
    #[inline]
    pub fn consume_lines(&mut self, length: usize, line_breaks: u32) {
        self.start += length;
        self.line = self.line.saturating_add(line_breaks);
        if length > 0 {
            self.after_carriage_return = self.window.as_bytes().get(self.start - 1) == Some(&b'\r');
        }
    }

    /// Widens the window for a row that runs past it.
    pub fn extend(&mut self) -> Result<()> {
        limits::ROW.check(self.rest().len()).map_err(|error| self.locate(0, error))?;
        self.extend_up_to(limits::ROW)
    }

    /// At least doubles the window, so that parsing a long row anew each time stays linear.
    pub fn extend_up_to(&mut self, limit: limits::Size) -> Result<()> {
        if let Some(failure) = &self.failure {
            return Err(self.locate(usize::MAX, failure.clone()));
        }
        self.window.drain(..std::mem::take(&mut self.start));
        let held = self.window.len();
        self.look_ahead((held * 2).min(limit.bytes as usize).max(held) + 1);
        Ok(())
    }

    /// Makes [`Self::rest`] at least `length` bytes long, if that much can be read.
    pub fn look_ahead(&mut self, length: usize) {
        while self.rest().len() < length && !self.ended && self.failure.is_none() {
            self.failure = self.decode_chunk().err();
        }
    }

    fn decode_chunk(&mut self) -> Result<()> {
        self.bytes.clear();
        self.bytes.reserve(CHUNK);
        let read = self.input.by_ref().take(CHUNK as u64).read_to_end(&mut self.bytes);
        let last = read.is_ok() && self.bytes.len() < CHUNK;
        let mut bytes = &self.bytes[..];
        loop {
            self.window.reserve(bytes.len() + 16);
            match self.decoder.decode_to_string_without_replacement(bytes, &mut self.window, last) {
                (DecoderResult::InputEmpty, _) => break,
                (DecoderResult::OutputFull, used) => bytes = &bytes[used..],
                (DecoderResult::Malformed(..), _) => {
                    return Err(Error::input(format!("the text is not valid {}", self.encoding())).help(
                        "set `encoding` to the one the file was saved in, such as `windows-1252`, or save it as UTF-8",
                    ));
                }
            }
        }
        self.ended = last;
        read.map(drop).map_err(unreadable)
    }
}

/// Counts CR, LF and CRLF as one each.
pub fn line_breaks(bytes: &[u8]) -> u32 {
    let ends_line = |at: &usize| bytes[*at] == b'\r' || *at == 0 || bytes[at - 1] != b'\r';
    memchr::memchr2_iter(b'\r', b'\n', bytes).filter(ends_line).count() as u32
}

/// Layers under a reader pass their own [`Error`] up inside an I/O error.
pub fn unreadable(error: io::Error) -> Error {
    error.downcast().unwrap_or_else(|error| Error::system(format!("cannot be read: {error}")))
}
