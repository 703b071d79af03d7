//! Workbooks: choosing a sheet, and reading it as a table.

mod ods;
mod package;
mod values;
mod xls;
mod xlsx;

use std::fs::File;

use rowlift_model::names::{listed, simplified};
use rowlift_model::{Error, Result};

use crate::failed_rows;
use crate::options::Options;
use crate::record::{Kind, Record};
use crate::stage::{Halt, Stage, Step, Tally};
use crate::table::header::SAMPLE_ROWS;
use crate::table::{Medium, Table};
use crate::unpack::{Archive, not_a_table};

struct Sheet {
    name: String,
    hidden: bool,
}

/// Takes a row, and whether it is hidden. Its line is its number in the sheet.
type EachRow<'a> = &'a mut dyn FnMut(&mut Record, bool) -> Step;

trait Workbook {
    fn sheets(&self) -> &[Sheet];
    fn read(&mut self, sheet: usize, each: EachRow<'_>) -> Step;
}

pub fn is_document(archive: &Archive) -> bool {
    let has = |name| archive.index_for_name(name).is_some();
    has("[Content_Types].xml") || has("xl/workbook.xml") || has("mimetype")
}

pub fn read_zipped(archive: Archive, options: &Options, stage: &mut Stage<'_>) -> Step {
    if archive.index_for_name("mimetype").is_some() {
        read(&mut ods::Ods::open(archive)?, "ODS", options, stage)
    } else if archive.index_for_name("xl/workbook.bin").is_some() {
        Err(not_a_table("a binary workbook (XLSB)").into())
    } else {
        read(&mut xlsx::Xlsx::open(archive)?, "XLSX", options, stage)
    }
}

pub fn read_xls(file: File, options: &Options, stage: &mut Stage<'_>) -> Step {
    read(&mut xls::Xls::open(file)?, "XLS", options, stage)
}

fn read(workbook: &mut dyn Workbook, format: &str, options: &Options, stage: &mut Stage<'_>) -> Step {
    stage.fact("format", format);
    let names: Vec<String> = workbook.sheets().iter().map(|sheet| sheet.name.clone()).collect();
    // A flow's `sheet` describes its own files, not the failed rows that come back to it.
    let wanted =
        options.sheet.as_deref().filter(|_| names.first().is_none_or(|name| name != failed_rows::SHEET));
    let index = match wanted {
        Some(wanted) => sheet_named(wanted, &names)?,
        None => first_table(workbook, &names)?,
    };
    let name = &names[index];
    stage.fact("sheet", name);
    let others: Vec<&str> = names.iter().filter(|other| *other != name).map(String::as_str).collect();
    if !others.is_empty() {
        stage.fact("other sheets", others.join(", "));
        if wanted.is_none() {
            stage.notice(format!("read the sheet `{name}` only; set `sheet` to read {}", listed(others)));
        }
    }
    let mut table = Table::new(Medium::Sheet, options.header_row);
    let (mut hidden_rows, mut long_numbers) = (Tally::default(), Tally::default());
    let step = workbook.read(index, &mut |record, hidden| {
        if hidden && record.extent() > 0 {
            hidden_rows.add(record.line);
        }
        if (0..record.len())
            .any(|column| record.kind(column) == Kind::Number && is_long(record.value(column)))
        {
            long_numbers.add(record.line);
        }
        table.row(record, stage)
    });
    let step = step.and_then(|()| table.finish(stage));
    hidden_rows.report("row", "a hidden or filtered row was read like the others", stage);
    long_numbers.report("row", "a number has more than the 15 digits that a spreadsheet keeps", stage);
    step.map_err(|halt| halt.map(|error| error.at(format_args!("sheet `{name}`"))))
}

/// The first visible sheet that holds anything, unless it looks like a cover for a later one.
fn first_table(workbook: &mut dyn Workbook, names: &[String]) -> Result<usize> {
    const COVERS: [&str; 8] =
        ["readme", "notes", "cover", "instructions", "info", "about", "contents", "legend"];
    let (hidden, visible): (Vec<usize>, Vec<usize>) =
        (0..names.len()).partition(|index| workbook.sheets()[*index].hidden);
    if let ([only], []) = (&visible[..], &hidden[..]) {
        return Ok(*only);
    }
    let is_named_as_cover = |index: usize| COVERS.contains(&&*simplified(&names[index]));
    let mut cover = None;
    for index in visible {
        let name = &names[index];
        let width =
            width_at_top(workbook, index).map_err(|error| error.at(format_args!("sheet `{name}`")))?;
        match cover {
            _ if width == 0 => {}
            None if width == 1 || is_named_as_cover(index) => cover = Some(index),
            None => return Ok(index),
            Some(cover) if !is_named_as_cover(index) && (width > 1 || is_named_as_cover(cover)) => {
                let message = format!(
                    "the first sheet, `{}`, looks like notes, and `{name}` like a table",
                    names[cover]
                );
                return Err(Error::input(message)
                    .help(format!("set `sheet` (`--sheet`) to one of {}", listed(names))));
            }
            Some(_) => {}
        }
    }
    cover.ok_or_else(|| {
        let error = Error::input("every visible sheet is empty");
        match hidden.is_empty() {
            true => error,
            false => error.help(format!(
                "set `sheet` to read the hidden {}",
                listed(hidden.iter().map(|i| &names[*i]))
            )),
        }
    })
}

/// The most values that one of a sheet's first rows holds.
fn width_at_top(workbook: &mut dyn Workbook, sheet: usize) -> Result<usize> {
    let (mut width, mut rows) = (0, 0);
    let step = workbook.read(sheet, &mut |record, _| {
        width = width.max(record.filled().count());
        rows += usize::from(width > 0);
        if rows < SAMPLE_ROWS { Ok(()) } else { Err(Halt::Enough) }
    });
    Halt::flow(step).map(|_| width)
}

#[inline]
fn is_long(number: &str) -> bool {
    number.len() > 15
        && number.bytes().take_while(|byte| *byte != b'.').filter(u8::is_ascii_digit).count() > 15
}

/// By name, then by name without case, then by number.
fn sheet_named(wanted: &str, names: &[String]) -> Result<usize> {
    let loose = |name: &str| name.trim().to_lowercase();
    let numbered = || wanted.parse::<usize>().ok()?.checked_sub(1).filter(|index| *index < names.len());
    let exact = names.iter().position(|name| name == wanted);
    exact.or_else(|| names.iter().position(|name| loose(name) == loose(wanted))).or_else(numbered).ok_or_else(
        || {
            Error::input(format!("there is no sheet `{wanted}`; the workbook has {}", listed(names)))
                .help("set `sheet` to one of these names, or to a number from 1")
        },
    )
}

fn damaged(what: impl std::fmt::Display) -> Error {
    Error::input(format!("the workbook is damaged: {what}"))
        .help("open it in a spreadsheet and save it again")
}
