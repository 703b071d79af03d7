//! Reads JSON tokens from a window of text, without copying, and with numbers as they were written.

use std::borrow::Cow;

use rowlift_model::Error;

use crate::record::Kind;
use crate::stage::excerpt;
use crate::{limits, scan};

pub enum Stop {
    /// The window ends before the value does.
    Short,
    /// A problem at the cursor.
    Bad(Box<Error>),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Stop::Bad(Box::new(error))
    }
}

pub type Parse<T> = Result<T, Stop>;

pub struct Cursor<'t> {
    text: &'t str,
    pub at: usize,
    /// Whether a string held an escape that is no character, such as half a surrogate pair.
    pub broken_escape: bool,
}

impl<'t> Cursor<'t> {
    pub fn new(text: &'t str) -> Self {
        Self { text, at: 0, broken_escape: false }
    }

    /// The next byte that is not white space.
    #[inline(always)]
    pub fn peek(&mut self) -> Parse<u8> {
        loop {
            match *self.text.as_bytes().get(self.at).ok_or(Stop::Short)? {
                b' ' | b'\n' | b'\r' | b'\t' => self.at += 1,
                byte => return Ok(byte),
            }
        }
    }

    #[cold]
    fn expected(&self, what: &str) -> Stop {
        let rest = self.text.get(self.at..).and_then(|rest| rest.lines().next()).unwrap_or("");
        let found = excerpt(&rest[..rest.floor_char_boundary(24)]);
        Error::input(format!("this is not valid JSON: expected {what}, found {found}"))
            .help("correct the file, or set `format` if it is not JSON")
            .into()
    }

    /// Moves into an object or array, if `first`, or past a comma. False once it has closed.
    #[inline(always)]
    pub fn has_next(&mut self, first: bool, close: u8) -> Parse<bool> {
        self.at += usize::from(first);
        match self.peek()? {
            byte if byte == close => {
                self.at += 1;
                Ok(false)
            }
            _ if first => Ok(true),
            b',' => {
                self.at += 1;
                Ok(true)
            }
            _ => Err(self.expected(&format!("`,` or `{}`", char::from(close)))),
        }
    }

    /// A key and its colon.
    #[inline(always)]
    pub fn key(&mut self) -> Parse<Cow<'t, str>> {
        if self.peek()? != b'"' {
            return Err(self.expected("a key in double quotes"));
        }
        let key = self.string()?;
        if self.peek()? != b':' {
            return Err(self.expected("`:`"));
        }
        self.at += 1;
        Ok(key)
    }

    #[inline(always)]
    fn string(&mut self) -> Parse<Cow<'t, str>> {
        let (bytes, start) = (self.text.as_bytes(), self.at);
        let mut from = start + 1;
        loop {
            let found = scan::find(bytes, from, [b'"', b'\\', b'\n']).ok_or(Stop::Short)?;
            match bytes[found] {
                b'\\' => from = found + 2,
                b'\n' => return Err(self.expected("a string that is closed on its line")),
                _ => {
                    self.at = found + 1;
                    let plain = from == start + 1;
                    return Ok(if plain { self.text[from..found].into() } else { self.unescaped(start) });
                }
            }
        }
    }

    fn unescaped(&mut self, start: usize) -> Cow<'t, str> {
        serde_json::from_str(&self.text[start..self.at]).map(Cow::Owned).unwrap_or_else(|_| {
            self.broken_escape = true;
            self.text[start + 1..self.at - 1].into()
        })
    }

    /// A string, number, `true`, `false`, or `null`, which is empty.
    #[inline(always)]
    pub fn scalar(&mut self) -> Parse<(Kind, Cow<'t, str>)> {
        if self.peek()? == b'"' {
            return Ok((Kind::Text, self.string()?));
        }
        let rest = &self.text[self.at..];
        let length =
            rest.bytes().position(|b| !b.is_ascii_alphanumeric() && !matches!(b, b'.' | b'-' | b'+'));
        let word = &rest[..length.ok_or(Stop::Short)?];
        let value = match word {
            "null" => (Kind::Text, ""),
            "true" | "false" => (Kind::Text, word),
            _ if is_number(word.as_bytes()) => (Kind::Number, word),
            _ => return Err(self.expected("a value")),
        };
        self.at += word.len();
        Ok((value.0, value.1.into()))
    }

    /// Appends the next value without its white space. With `discard_arrays`, members that are arrays go.
    pub fn compact(&mut self, depth: usize, discard_arrays: bool, out: &mut String) -> Parse<()> {
        let quote =
            |text: &str, out: &mut String| out.push_str(&serde_json::to_string(text).unwrap_or_default());
        let (open, start) = (self.peek()?, self.at);
        let close = match open {
            b'{' | b'[' if depth >= limits::NESTING => return Err(limits::too_deep().into()),
            b'{' => b'}',
            b'[' => b']',
            _ => {
                match self.scalar()? {
                    (_, Cow::Owned(text)) => quote(&text, out),
                    _ => out.push_str(&self.text[start..self.at]),
                }
                return Ok(());
            }
        };
        out.push(char::from(open));
        let (inside, mut first) = (out.len(), true);
        while self.has_next(std::mem::take(&mut first), close)? {
            let member = out.len();
            if member > inside {
                out.push(',');
            }
            if open == b'{' {
                quote(&self.key()?, out);
                out.push(':');
            }
            let discarded = discard_arrays && self.peek()? == b'[';
            self.compact(depth + 1, discard_arrays, out)?;
            if discarded {
                out.truncate(member);
            }
        }
        out.push(char::from(close));
        Ok(())
    }
}

fn is_number(mut word: &[u8]) -> bool {
    fn digits(word: &mut &[u8]) -> bool {
        let count = word.iter().take_while(|byte| byte.is_ascii_digit()).count();
        *word = &word[count..];
        count > 0
    }
    word = word.strip_prefix(b"-").unwrap_or(word);
    let mut valid = digits(&mut word);
    if let [b'.', fraction @ ..] = word {
        word = fraction;
        valid &= digits(&mut word);
    }
    if let [b'e' | b'E', b'+' | b'-', exponent @ ..] | [b'e' | b'E', exponent @ ..] = word {
        word = exponent;
        valid &= digits(&mut word);
    }
    valid && word.is_empty()
}
