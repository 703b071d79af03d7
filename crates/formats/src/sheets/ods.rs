//! OpenDocument spreadsheets, streamed.

use std::collections::HashSet;

use jiff::SignedDuration;
use memchr::memmem::Finder;
use rowlift_model::{Error, Result};

use super::package::{parse_part, scan};
use super::values::{self, Epoch, Style};
use super::{EachRow, Sheet, Workbook, damaged};
use crate::failed_rows::UNSAVED;
use crate::limits;
use crate::record::{Kind, Record};
use crate::stage::Step;
use crate::unpack::{Archive, not_a_table};
use crate::xml::pull::{Pull, Token, local};

const CONTENT: &str = "content.xml";
/// Rows in LibreOffice's largest sheets. A few bytes can claim any number of repeats.
const LAST_ROW: u32 = 1 << 24;

pub struct Ods {
    archive: Archive,
    sheets: Vec<Sheet>,
}

impl Ods {
    pub fn open(mut archive: Archive) -> Result<Self> {
        if is_encrypted(&mut archive)? {
            return Err(Error::input("the workbook is protected by a password").help("save it without one"));
        }
        let sheets = parse_part(&mut archive, CONTENT, limits::UNPACKED, list_sheets)
            .map_err(|error| error.at(CONTENT))?;
        Ok(Self { archive, sheets })
    }
}

fn is_encrypted(archive: &mut Archive) -> Result<bool> {
    const MANIFEST: &str = "META-INF/manifest.xml";
    let mut encrypted = false;
    if archive.index_for_name(MANIFEST).is_some() {
        scan(archive, MANIFEST, limits::WORKBOOK_PART, |pull| {
            encrypted |= pull.name() == "encryption-data";
            Ok(())
        })?;
    }
    Ok(encrypted)
}

/// All sheets lie in one part, with no index. Searching it for their tags is much quicker than parsing it.
fn list_sheets(mut pull: Pull<'_>) -> Result<Vec<Sheet>> {
    let (mut hidden_styles, mut style) = (HashSet::new(), None);
    loop {
        if !pull.next_element()?
            || pull.depth() == 3 && ["text", "presentation", "drawing"].contains(&pull.name())
        {
            return Err(not_a_table("a document, not a workbook"));
        }
        match pull.name() {
            "style" => style = pull.attribute("name")?,
            "table-properties" if pull.attribute("display")?.as_deref() == Some("false") => {
                hidden_styles.extend(style.take());
            }
            "table" => break,
            _ => {}
        }
    }
    let sheet = |pull: &Pull<'_>| -> Result<Option<Sheet>> {
        let hidden = pull.attribute("style-name")?.is_some_and(|style| hidden_styles.contains(&style));
        Ok(pull.attribute("name")?.map(|name| Sheet { name, hidden }))
    };
    let (mut sheets, tag) = (Vec::from_iter(sheet(&pull)?), format!("<{} ", pull.full_name()));
    let (mut text, finder) = (pull.into_text(), Finder::new(&tag));
    loop {
        if let Some(at) = finder.find(text.rest().as_bytes()) {
            text.consume(at);
            let mut pull = Pull::new(text);
            pull.next_element()?;
            sheets.extend(sheet(&pull)?);
            text = pull.into_text();
        } else if text.ended() {
            return Ok(sheets);
        } else {
            text.consume(text.rest().floor_char_boundary(text.rest().len().saturating_sub(tag.len())));
            text.extend()?;
        }
    }
}

impl Workbook for Ods {
    fn sheets(&self) -> &[Sheet] {
        &self.sheets
    }

    fn read(&mut self, sheet: usize, each: EachRow<'_>) -> Step {
        parse_part(&mut self.archive, CONTENT, limits::UNPACKED, |pull| {
            rows(pull, &self.sheets[sheet].name, each)
        })
    }
}

fn rows(mut pull: Pull<'_>, sheet: &str, each: EachRow<'_>) -> Step {
    while pull.name() != "table" || pull.attribute("name")?.as_deref() != Some(sheet) {
        if !pull.next_element()? {
            return Err(damaged("a sheet is missing").into());
        }
    }
    let (depth, mut record, mut number) = (pull.depth(), Record::default(), 1_u32);
    // Rows may lie inside groups, at any depth.
    while pull.depth() >= depth {
        if pull.next()? != Token::Open || pull.name() != "table-row" {
            continue;
        }
        record.start(number);
        let located = |error: Error| error.at(format_args!("row {number}"));
        let (repeats, hidden) = row(&mut pull, &mut record).map_err(located)?;
        let next = number.saturating_add(repeats);
        if record.extent() > 0 {
            if next > LAST_ROW + 1 {
                return Err(located(damaged("a row is repeated past the end of the sheet")).into());
            }
            for line in number..next - 1 {
                let mut copy = record.clone();
                copy.line = line;
                each(&mut copy, hidden)?;
            }
            record.line = next - 1;
            each(&mut record, hidden)?;
        }
        number = next;
    }
    Ok(())
}

/// Fills `record`. Gives how many rows it stands for, and whether they are hidden.
fn row(pull: &mut Pull<'_>, record: &mut Record) -> Result<(u32, bool)> {
    let repeats = pull.attribute("number-rows-repeated")?.and_then(|count| count.parse().ok()).unwrap_or(1);
    let hidden = pull.attribute("visibility")?.is_some_and(|visibility| visibility != "visible");
    let (depth, mut column, mut size) = (pull.depth(), 0_usize, 0);
    while pull.next_child(depth)? {
        let start = record.text.len();
        let (kind, width) = cell(pull, &mut record.text)?;
        let next = column.saturating_add(width);
        if record.text.len() > start {
            if next > limits::COLUMNS {
                return Err(limits::too_many_columns());
            }
            size += (record.text.len() - start) * width;
            limits::ROW.check(size)?;
            (column..next).for_each(|column| record.set_range(column, kind, start..record.text.len()));
        }
        column = next;
    }
    Ok((repeats.max(1), hidden))
}

/// Appends a cell's value. Gives its kind, and how many columns it stands for.
fn cell(pull: &mut Pull<'_>, out: &mut String) -> Result<(Kind, usize)> {
    let (start, mut width, mut kind) = (out.len(), 1, Kind::Text);
    let (mut is_error, mut is_formula, mut is_typed) = (false, false, false);
    pull.attributes(|name, value| {
        match local(name) {
            "value-type" => (is_typed, is_error) = (true, is_error || value == "error"),
            "formula" => is_formula = true,
            "number-columns-repeated" => width = value.parse().unwrap_or(1).max(1),
            _ if out.len() > start => {}
            "value" => {
                kind = values::push_stored(value, Style::Number, Epoch::Of1900, out).unwrap_or(Kind::Text)
            }
            "date-value" => values::push_iso(value, out),
            "time-value" => match value.parse::<SignedDuration>() {
                Ok(duration) => values::push_clock((duration.as_secs_f64() * 1e3).round() as i64, out),
                Err(_) => out.push_str(value),
            },
            "boolean-value" | "string-value" => pull.push_attribute(value, out)?,
            _ => {}
        }
        Ok(())
    })?;
    if is_error {
        out.truncate(start);
    }
    let (depth, has_value, mut paragraphs) = (pull.depth(), out.len() > start, 0);
    while pull.next_child(depth)? {
        if !has_value && pull.name() == "p" {
            out.push_str(if paragraphs > 0 { "\n" } else { "" });
            paragraphs += 1;
            paragraph(pull, out)?;
        }
    }
    if is_formula && !is_typed && paragraphs == 0 {
        out.push_str(UNSAVED);
        is_error = true;
    }
    Ok((if is_error { Kind::Error } else { kind }, width))
}

fn paragraph(pull: &mut Pull<'_>, out: &mut String) -> Result<()> {
    let depth = pull.depth();
    while pull.depth() >= depth {
        match pull.next()? {
            token @ (Token::Text | Token::CData) => pull.push_text(token, out)?,
            Token::Open => match pull.name() {
                "s" => {
                    let count = pull.attribute("c")?.and_then(|count| count.parse().ok()).unwrap_or(1);
                    limits::ROW.check(count)?;
                    out.extend(std::iter::repeat_n(' ', count));
                }
                "tab" => out.push('\t'),
                "line-break" => out.push('\n'),
                _ => {}
            },
            Token::Close | Token::End => {}
        }
        limits::ROW.check(out.len())?;
    }
    Ok(())
}
