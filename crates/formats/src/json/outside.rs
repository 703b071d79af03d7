//! The values of a JSON object that are not within a list, such as those around the rows of a page.

use std::ops::ControlFlow;

use rowlift_model::{FileSource, Result};

use super::value::{self, Decoder};
use super::{Reader, Search, take};
use crate::limits;
use crate::nested::Flattener;
use crate::options::Options;
use crate::stage::{Halt, Stage, Step};
use crate::text::Text;

/// How much of a list stands for it.
const LIST_START: usize = 2000;

type Each<'a> = &'a mut dyn FnMut(&str, &str);

/// Calls `each` with every dotted path and its value. Gives whether the text ends with the object.
pub fn outside_lists(text: Text<'_>, each: Each<'_>) -> Result<bool> {
    let options = &Options::new(&FileSource { path: "-".into(), ..FileSource::default() })?;
    let mut no_rows = |_| Ok(ControlFlow::Continue(()));
    let stage = &mut Stage::new(1, &mut no_rows);
    let rows = Flattener::new(stage);
    let mut reader = Reader { text, options, stage, rows, has_objects: false, search: Search::default() };
    Halt::flow(reader.outside("", 0, each)).and_then(|_| reader.at_end())
}

impl Reader<'_, '_, '_> {
    fn outside(&mut self, path: &str, depth: usize, each: Each<'_>) -> Step {
        match self.peek()? {
            _ if path.len() > limits::NAME_BYTES => self.skip(depth),
            b'{' => self.children(depth, |reader, key| {
                let path = if depth == 0 { key.to_owned() } else { format!("{path}.{key}") };
                reader.outside(&path, depth + 1, each)
            }),
            b'[' => {
                if self.text.rest().len() < LIST_START && !self.text.ended() {
                    self.text.extend()?;
                }
                let start = &self.text.rest()[..self.text.rest().floor_char_boundary(LIST_START)];
                let is_empty = start[1..].trim_ascii_start().starts_with(']');
                each(path, if is_empty { "" } else { value::first(start).unwrap_or(start) });
                self.children(depth, |reader, _| reader.leap(depth + 1))
            }
            _ => Ok(take(&mut self.text, |rest| {
                let written = value::first(rest)?;
                each(path, &Decoder::default().scalar(written).1);
                Ok(((), written.len()))
            })?),
        }
    }

    /// Skips a value, in one step if the window holds all of it.
    fn leap(&mut self, depth: usize) -> Step {
        self.peek()?;
        let Ok(length) = value::first(self.text.rest()).map(str::len) else { return self.skip(depth) };
        self.text.consume(length);
        Ok(())
    }
}
