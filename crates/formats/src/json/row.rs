//! Turns one JSON value into a row.

use super::take;
use super::value::{self, Decoder, Parse};
use crate::limits;
use crate::nested::{Flattener, Place, ROOT};
use crate::options::Options;
use crate::record::Kind;
use crate::stage::{Stage, Step};
use crate::text::Text;

/// Stages one object that did not come from a JSON file.
pub fn stage_object(
    object: &str,
    line: u32,
    options: &Options,
    rows: &mut Flattener,
    stage: &mut Stage<'_>,
) -> Step {
    limits::ROW.check(object.len())?;
    stage_row(&mut Text::whole(object.to_owned(), line), object.starts_with('{'), options, rows, stage)
}

pub fn stage_row(
    text: &mut Text<'_>,
    is_object: bool,
    options: &Options,
    rows: &mut Flattener,
    stage: &mut Stage<'_>,
) -> Step {
    let line = text.line();
    let extra = take(text, |rest| {
        rows.start(line);
        let (mut decoder, mut whole) = (Decoder::default(), String::new());
        let length = if is_object && !options.single_column {
            flatten(rest, ROOT, 0, &mut decoder, options, rows, stage)?
        } else {
            let written = value::first(rest)?;
            match options.verbatim {
                true => whole.push_str(written),
                false => decoder.compact(written, 0, false, &mut whole)?,
            }
            written.len()
        };
        if decoder.broken_escape {
            rows.record.fail("a string holds a `\\` escape that stands for no character; correct it");
        }
        if options.single_column {
            rows.set_whole(&whole, stage)?;
        } else if !is_object {
            rows.record.fail("the item is not a JSON object, as the other rows are");
            return Ok((vec![whole], length));
        }
        Ok((Vec::new(), length))
    })?;
    rows.stage(extra, stage)
}

/// Gives the row the members of the object that `text` starts with. Gives the object's length.
fn flatten(
    text: &str,
    parent: Place,
    depth: usize,
    decoder: &mut Decoder,
    options: &Options,
    rows: &mut Flattener,
    stage: &mut Stage<'_>,
) -> Parse<usize> {
    let mut is_empty = true;
    let length = value::children(text, depth, |key, written| {
        is_empty = false;
        let place = rows.place(parent, key.unwrap_or(""), |key| key)?;
        if rows.revisits(place) {
            let reason = format!("the key `{}` appears twice in the record; remove one", rows.name(place));
            rows.record.fail(reason);
        }
        match written.as_bytes().first() {
            Some(b'{') if options.expand => {
                flatten(written, place, depth + 1, decoder, options, rows, stage)?;
            }
            Some(b'[') if options.discard_arrays => {}
            Some(b'{' | b'[') => {
                let start = rows.record.text.len();
                decoder.compact(written, depth + 1, options.discard_arrays, &mut rows.record.text)?;
                rows.set_range(place, Kind::Text, start..rows.record.text.len(), stage)?;
            }
            _ => {
                let (kind, value) = decoder.scalar(written);
                rows.set(place, kind, &value, stage)?;
            }
        }
        Ok(())
    })?;
    if is_empty && parent != ROOT {
        rows.set(parent, Kind::Text, "", stage)?;
    }
    Ok(length)
}
