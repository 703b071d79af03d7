//! JSON values in a window of text, parsed by `serde_json` and kept as written, so that numbers keep their
//! digits and a repeated key is seen.

use std::borrow::Cow;
use std::fmt;

use rowlift_model::Error;
use serde::Deserialize;
use serde::de::{self, Deserializer as _, MapAccess, SeqAccess, Visitor};
use serde_json::Deserializer;
use serde_json::value::RawValue;

use crate::limits;
use crate::record::Kind;
use crate::stage::excerpt;

pub enum Stop {
    /// The window ends before the value does.
    Short,
    /// A problem at this offset.
    Bad(usize, Box<Error>),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Stop::Bad(0, Box::new(error))
    }
}

pub type Parse<T> = Result<T, Stop>;

#[cold]
pub fn invalid(what: &str, rest: &str) -> Error {
    let found = excerpt(rest[..rest.floor_char_boundary(24)].lines().next().unwrap_or(""));
    Error::input(format!("this is not valid JSON: {what}, at {found}"))
        .help("correct the file, or set `format` if it is not JSON")
}

#[cold]
fn stop(error: &serde_json::Error, text: &str) -> Stop {
    // The library counts lines from the start of the window, and by LF alone.
    let lines_above: usize =
        text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
    let read = lines_above + error.column();
    // It calls a number that is cut after its sign, point or `e` invalid.
    if error.is_eof() || read >= text.len() && text.ends_with(['-', '+', '.', 'e', 'E']) {
        return Stop::Short;
    }
    let (offset, message) = (text.floor_char_boundary(read.saturating_sub(1)), error.to_string());
    let what = message.rsplit_once(" at line ").map_or(&*message, |(what, _)| what);
    Stop::Bad(offset, Box::new(invalid(&what.replace("expected value", "expected a value"), &text[offset..])))
}

/// The value that `text` starts with, as written.
pub fn first(text: &str) -> Parse<&str> {
    let value: &RawValue =
        Deserialize::deserialize(&mut Deserializer::from_str(text)).map_err(|error| stop(&error, text))?;
    // More digits may follow.
    let is_open = value.get().len() == text.len() && text.ends_with(|c: char| c.is_ascii_digit());
    if is_open { Err(Stop::Short) } else { Ok(value.get()) }
}

/// Calls `each` with every key and value of the object that `text` starts with, or every item of the array,
/// each value as written. Gives the length of the whole.
#[inline]
pub fn children<'t>(
    text: &'t str,
    depth: usize,
    each: impl FnMut(Option<&str>, &'t str) -> Parse<()>,
) -> Parse<usize> {
    if depth >= limits::NESTING {
        return Err(limits::too_deep().into());
    }
    let mut visitor = Children { each, last: &text[..1], stop: None };
    if let Err(error) = Deserializer::from_str(text).deserialize_any(&mut visitor) {
        return Err(visitor.stop.unwrap_or_else(|| stop(&error, text)));
    }
    // The library does not say where it stopped, which is at the bracket after the last value.
    let end = visitor.last.as_ptr().addr() - text.as_ptr().addr() + visitor.last.len();
    Ok(text.len() - text[end..].trim_ascii_start().len() + 1)
}

#[derive(Deserialize)]
#[serde(transparent)]
struct Key<'t>(#[serde(borrow)] Cow<'t, str>);

struct Children<'t, F> {
    each: F,
    last: &'t str,
    stop: Option<Stop>,
}

impl<'t, F: FnMut(Option<&str>, &'t str) -> Parse<()>> Children<'t, F> {
    #[inline]
    fn child<E: de::Error>(&mut self, key: Option<&str>, value: &'t RawValue) -> Result<(), E> {
        self.last = value.get();
        (self.each)(key, self.last).map_err(|stop| {
            self.stop = Some(stop);
            E::custom("stopped")
        })
    }
}

impl<'t, F: FnMut(Option<&str>, &'t str) -> Parse<()>> Visitor<'t> for &mut Children<'t, F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or array")
    }

    #[inline]
    fn visit_map<A: MapAccess<'t>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some((Key(key), value)) = members.next_entry()? {
            self.child(Some(&key), value)?;
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'t>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element()? {
            self.child(None, item)?;
        }
        Ok(())
    }
}

/// Turns values as written into cells.
#[derive(Default)]
pub struct Decoder {
    /// Whether a string held an escape that is no character, such as half a surrogate pair.
    pub broken_escape: bool,
}

impl Decoder {
    #[inline]
    pub fn string<'t>(&mut self, written: &'t str) -> Cow<'t, str> {
        let inside = written.get(1..written.len().saturating_sub(1)).unwrap_or("");
        if memchr::memchr(b'\\', inside.as_bytes()).is_none() {
            return inside.into();
        }
        serde_json::from_str(written).map(Cow::Owned).unwrap_or_else(|_| {
            self.broken_escape = true;
            inside.into()
        })
    }

    /// A string, number, `true`, `false`, or `null`, which is empty.
    #[inline]
    pub fn scalar<'t>(&mut self, written: &'t str) -> (Kind, Cow<'t, str>) {
        match written.as_bytes().first() {
            Some(b'"') => (Kind::Text, self.string(written)),
            Some(b'n') => (Kind::Text, "".into()),
            Some(b't' | b'f') => (Kind::Text, written.into()),
            _ => (Kind::Number, written.into()),
        }
    }

    /// Appends a value without its white space. With `discard_arrays`, members that are arrays go.
    pub fn compact(
        &mut self,
        written: &str,
        depth: usize,
        discard_arrays: bool,
        out: &mut String,
    ) -> Parse<()> {
        if !written.starts_with(['{', '[']) {
            match self.scalar(written).1 {
                Cow::Owned(text) => push_quoted(&text, out),
                Cow::Borrowed(_) => out.push_str(written),
            }
            return Ok(());
        }
        out.push_str(&written[..1]);
        let inside = out.len();
        children(written, depth, |key, value| {
            if discard_arrays && value.starts_with('[') {
                return Ok(());
            }
            if out.len() > inside {
                out.push(',');
            }
            if let Some(key) = key {
                push_quoted(key, out);
                out.push(':');
            }
            self.compact(value, depth + 1, discard_arrays, out)
        })?;
        out.push_str(&written[written.len() - 1..]);
        Ok(())
    }
}

fn push_quoted(text: &str, out: &mut String) {
    out.push_str(&serde_json::to_string(text).unwrap_or_default());
}
