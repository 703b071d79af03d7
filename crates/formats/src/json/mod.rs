//! JSON and JSON Lines. `serde_json` parses each row, key and value. Over a stream it tells no position and
//! bounds no string, so the brackets and commas on the way down to the rows are stepped over here.

mod outside;
mod path;
mod row;
mod value;

use rowlift_model::names::listed;
use rowlift_model::{Error, FileFormat, Result};

pub use self::outside::outside_lists;
pub use self::path::Path;
pub use self::row::stage_object;
use self::value::{Decoder, Parse, Stop};
use crate::limits;
use crate::nested::Flattener;
use crate::options::Options;
use crate::stage::{Stage, Step};
use crate::text::Text;
use crate::unpack::AGAIN;

/// How much is looked at to tell one record, or the first of many, from a wrapper around a list.
const LOOKAHEAD: usize = 1 << 20;
/// Files that were joined end to end hold byte order marks.
const BLANKS: [char; 6] = [' ', '\t', '\r', '\n', '\u{feff}', '\x1a'];

pub fn read(mut text: Text<'_>, format: FileFormat, options: &Options, stage: &mut Stage<'_>) -> Step {
    text.look_ahead(LOOKAHEAD);
    let ahead = text.rest().trim_ascii_start();
    let first_value = value::first(ahead).ok().map(str::to_owned);
    let is_followed = |first: &String| ahead[first.len()..].trim_start_matches(BLANKS).starts_with('{');
    let in_lines = format == FileFormat::Jsonl || first_value.as_ref().is_some_and(is_followed);
    stage.fact("format", if in_lines { "JSON Lines" } else { "JSON" });
    stage.fact("encoding", text.encoding());
    let rows = Flattener::new(stage);
    let mut reader = Reader { text, options, stage, rows, has_objects: false, search: Search::default() };
    let path = options.row_path.as_deref().map(Path::new).transpose()?;
    if let Some(written) = &options.row_path {
        reader.stage.fact("row path", written);
    }
    if reader.at_end()? {
        if !in_lines {
            return Err(Error::input("it is empty, which is not valid JSON").help(AGAIN).into());
        }
        reader.stage.notice("the file is empty".into());
        return Ok(());
    }
    if path.is_none() && !in_lines && reader.peek()? == b'{' {
        reader.find_rows(first_value)?;
    } else {
        let path = path.map_or_else(|| Path::new(""), Ok)?;
        reader.follow(path, 0)?;
        while in_lines && !reader.at_end()? {
            reader.follow(path, 0)?;
        }
        reader.search.check_match(options).map_err(|error| reader.stage.lacking(error))?;
    }
    if !reader.at_end()? {
        let error = Error::input("there is more after the end of the JSON value");
        return Err(reader
            .text
            .locate(0, error.help("if each line is a record, set `format` to `jsonl`"))
            .into());
    }
    reader.rows.finish(reader.stage);
    Ok(())
}

/// What was met on the way to the rows.
#[derive(Default)]
struct Search {
    matched: bool,
    /// At the furthest point that the path reached: how much of it was left, its next key, and the keys there.
    furthest: Option<(usize, String, Vec<String>)>,
    lists: Vec<String>,
    empty_lists: Vec<String>,
    /// Whether values lie beside the lists, as in a record rather than a bare wrapper.
    has_values: bool,
}

const REMEMBERED: usize = 100;

impl Search {
    fn pass(&mut self, path: Path<'_>, key: &str) {
        if self.furthest.as_ref().is_none_or(|(remaining, ..)| path.remaining() < *remaining) {
            self.furthest = Some((path.remaining(), path.next_key().to_owned(), Vec::new()));
        }
        if let Some((remaining, _, keys)) = &mut self.furthest
            && *remaining == path.remaining()
            && keys.len() < REMEMBERED
            && keys.iter().all(|known| known != key)
        {
            keys.push(key[..key.floor_char_boundary(limits::NAME_BYTES)].to_owned());
        }
    }

    fn check_match(&self, options: &Options) -> Result<()> {
        let Some(written) = options.row_path.as_ref().filter(|_| !self.matched) else { return Ok(()) };
        let error = Error::input(format!("the `row_path` `{written}` matches nothing"));
        Err(match &self.furthest {
            Some((_, wanted, keys)) => error.suggest(wanted, keys.iter().map(String::as_str)),
            None => error.help("give the keys that lead to the list of records, as in `data.items`"),
        })
    }
}

struct Reader<'a, 't, 's> {
    text: Text<'t>,
    options: &'a Options,
    stage: &'a mut Stage<'s>,
    rows: Flattener,
    has_objects: bool,
    search: Search,
}

/// Runs `parse` on the window, anew on a wider one if need be, and consumes the length that it gives.
#[inline]
fn take<T>(text: &mut Text<'_>, mut parse: impl FnMut(&str) -> Parse<(T, usize)>) -> Result<T> {
    loop {
        match parse(text.rest()) {
            Ok((value, length)) => {
                text.consume(length);
                return Ok(value);
            }
            Err(Stop::Bad(offset, error)) => return Err(text.locate(offset, *error)),
            Err(Stop::Short) if text.ended() => {
                let error = Error::input("the JSON is not complete: the file ends in the middle of a value");
                return Err(text.locate(text.rest().trim_end().len(), error.help(AGAIN)));
            }
            Err(Stop::Short) => text.extend()?,
        }
    }
}

impl Reader<'_, '_, '_> {
    fn at_end(&mut self) -> Result<bool> {
        loop {
            let rest = self.text.rest();
            self.text.consume(rest.len() - rest.trim_start_matches(BLANKS).len());
            if self.text.ended() || !self.text.rest().is_empty() {
                return Ok(self.text.rest().is_empty());
            }
            self.text.extend()?;
        }
    }

    /// Moves to the next byte that is not white space.
    fn peek(&mut self) -> Result<u8> {
        take(&mut self.text, |rest| {
            let next = rest.trim_ascii_start();
            Ok((next.bytes().next().ok_or(Stop::Short)?, rest.len() - next.len()))
        })
    }

    /// Moves to `byte`, which must come next.
    fn expect(&mut self, byte: u8, what: &str) -> Result<()> {
        match self.peek()? == byte {
            true => Ok(()),
            false => Err(self.text.locate(0, value::invalid(&format!("expected {what}"), self.text.rest()))),
        }
    }

    fn key(&mut self) -> Result<String> {
        self.expect(b'"', "a key in double quotes")?;
        let key = take(&mut self.text, |rest| {
            value::first(rest).map(|key| (Decoder::default().string(key).into_owned(), key.len()))
        })?;
        self.expect(b':', "`:`")?;
        self.text.consume(1);
        Ok(key)
    }

    /// Calls `each` at every item of the array, or at every member's value of the object, that comes next.
    fn children(&mut self, depth: usize, mut each: impl FnMut(&mut Self, &str) -> Step) -> Step {
        if depth >= limits::NESTING {
            return Err(self.text.locate(0, limits::too_deep()).into());
        }
        let (close, separator) =
            if self.peek()? == b'{' { (b'}', "`,` or `}`") } else { (b']', "`,` or `]`") };
        self.text.consume(1);
        let mut first = true;
        while self.peek()? != close {
            if !std::mem::take(&mut first) {
                self.expect(b',', separator)?;
                self.text.consume(1);
            }
            let key = if close == b'}' { self.key()? } else { String::new() };
            each(self, &key)?;
        }
        self.text.consume(1);
        Ok(())
    }

    fn skip(&mut self, depth: usize) -> Step {
        match self.peek()? {
            b'{' | b'[' => self.children(depth, |reader, _| reader.skip(depth + 1)),
            _ => Ok(take(&mut self.text, |rest| Ok(((), value::first(rest)?.len())))?),
        }
    }

    fn follow(&mut self, path: Path<'_>, depth: usize) -> Step {
        self.search.matched |= path.is_end();
        match self.peek()? {
            b'[' => {
                let (inside, mut empty) = (path.in_items(), true);
                self.children(depth, |reader, _| {
                    empty = false;
                    reader.search.matched |= inside.is_end();
                    if inside.is_end() { reader.row() } else { reader.follow(inside, depth + 1) }
                })?;
                self.search.matched |= empty;
                Ok(())
            }
            // APIs write an empty list as `null`.
            b'n' if depth > 0 && path.in_items().is_end() => {
                self.search.matched = true;
                self.skip(depth)
            }
            _ if path.is_end() => self.row(),
            b'{' => self.children(depth, |reader, key| match path.under(key) {
                Some(inside) => reader.follow(inside, depth + 1),
                None => {
                    reader.search.pass(path, key);
                    reader.skip(depth + 1)
                }
            }),
            _ => self.skip(depth),
        }
    }

    /// Takes the rows from the only list of objects. With no list, the `whole` object is the row.
    fn find_rows(&mut self, whole: Option<String>) -> Step {
        let line = self.text.line();
        self.search_lists("", 0)?;
        let Search { lists, empty_lists, has_values, .. } = std::mem::take(&mut self.search);
        match (&lists[..], whole) {
            ([_, _, ..], _) => {
                let error = Error::input(format!("more than one list could be the rows: {}", listed(&lists)));
                return Err(error.help("set `row_path` (`--row-path`) to one of them").into());
            }
            ([only], _) if !empty_lists.is_empty() => self.stage.notice(format!(
                "the rows were taken from `{only}`, as {} held nothing; set `row_path` to be sure of it",
                listed(empty_lists)
            )),
            ([only], _) if has_values => self
                .stage
                .notice(format!("the rows were taken from `{only}`, leaving out the values beside it; if the file is one record, set `row_path` to `//`")),
            ([_], _) => {}
            ([], _) if !empty_lists.is_empty() => {
                let single =
                    if has_values { "; if the file is one record, set `row_path` to `//`" } else { "" };
                self.stage.notice(format!("there are no rows in {}{single}", listed(empty_lists)));
            }
            ([], Some(whole)) => {
                self.stage
                    .notice("there is no list of objects, so the whole file was read as one row".into());
                let rest = std::mem::replace(&mut self.text, Text::whole(whole, line));
                self.row()?;
                self.text = rest;
            }
            ([], None) => {
                let error = Error::input("there is no list of objects to take as the rows");
                return Err(error.help("set `row_path` to where they are, or to `//` for one row").into());
            }
        }
        Ok(())
    }

    fn search_lists(&mut self, path: &str, depth: usize) -> Step {
        match self.peek()? {
            b'{' => self.children(depth, |reader, key| {
                let key = &key[..key.floor_char_boundary(limits::NAME_BYTES)];
                reader.search_lists(
                    &if depth == 0 { key.to_owned() } else { format!("{path}.{key}") },
                    depth + 1,
                )
            }),
            b'[' => {
                let (mut items, mut is_rows) = (0_u64, false);
                self.children(depth, |reader, _| {
                    items += 1;
                    if items == 1 && reader.peek()? == b'{' && reader.search.lists.len() < REMEMBERED {
                        is_rows = reader.search.lists.is_empty();
                        reader.search.lists.push(path.to_owned());
                        reader.stage.fact("row path", path);
                    }
                    if is_rows { reader.row() } else { reader.skip(depth + 1) }
                })?;
                if items == 0 && self.search.empty_lists.len() < REMEMBERED {
                    self.search.empty_lists.push(path.to_owned());
                }
                Ok(())
            }
            _ => {
                self.search.has_values = true;
                self.skip(depth)
            }
        }
    }

    fn row(&mut self) -> Step {
        let is_object = self.peek()? == b'{';
        self.has_objects |= is_object;
        if !self.has_objects && !self.options.single_column {
            let line = self.text.line();
            self.skip(0)?;
            let error = Error::input("a row must be a JSON object, `{…}`")
                .help("set `row_path` to a list of objects, or set `single_column`");
            return Err(error.at(format_args!("line {line}")).into());
        }
        row::stage_row(&mut self.text, is_object, self.options, &mut self.rows, self.stage)
    }
}
