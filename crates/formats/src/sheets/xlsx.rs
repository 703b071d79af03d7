//! XLSX sheets, streamed. Names are read without their namespaces, so Strict Open XML needs nothing more.

use rowlift_model::Result;

use super::package::{Package, is_true, parse_part, push_escaped_text, push_rich_text};
use super::{EachRow, Sheet, Workbook, damaged, values};
use crate::failed_rows::UNSAVED;
use crate::limits;
use crate::record::{Kind, Record};
use crate::stage::{Step, excerpt};
use crate::unpack::Archive;
use crate::xml::pull::Pull;

pub struct Xlsx {
    archive: Archive,
    package: Package,
}

impl Xlsx {
    pub fn open(mut archive: Archive) -> Result<Self> {
        Ok(Self { package: Package::open(&mut archive)?, archive })
    }
}

impl Workbook for Xlsx {
    fn sheets(&self) -> &[Sheet] {
        &self.package.sheets
    }

    fn read(&mut self, sheet: usize, each: EachRow<'_>) -> Step {
        let mut reader =
            RowReader { package: &self.package, record: Record::default(), stored: String::new() };
        parse_part(&mut self.archive, &self.package.sheet_parts[sheet], limits::UNPACKED, |mut pull| {
            // Reading on to the end lets the archive's checksum be checked.
            while pull.next_element()? {
                if pull.depth() == 3 && pull.name() == "row" {
                    let hidden = reader
                        .row(&mut pull)
                        .map_err(|e| e.at(format_args!("row {}", reader.record.line)))?;
                    each(&mut reader.record, hidden)?;
                }
            }
            Ok(())
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stored {
    Number,
    SharedString,
    Text,
    Boolean,
    Error,
    IsoDate,
}

struct RowReader<'a> {
    package: &'a Package,
    record: Record,
    stored: String,
}

impl RowReader<'_> {
    /// Fills the record, and says whether the row is hidden.
    fn row(&mut self, pull: &mut Pull<'_>) -> Result<bool> {
        let (previous, mut number, mut hidden) = (self.record.line, None, false);
        pull.attributes(|name, value| {
            match name {
                "r" => number = value.parse().ok(),
                "hidden" => hidden = is_true(Some(value)),
                _ => {}
            }
            Ok(())
        })?;
        self.record.start(number.unwrap_or(previous.saturating_add(1)));
        if self.record.line <= previous {
            return Err(damaged("its rows are out of order"));
        }
        let (depth, mut next_column) = (pull.depth(), 0);
        while pull.next_child(depth)? {
            if pull.name() == "c" {
                next_column = self.cell(pull, next_column)? + 1;
                limits::ROW.check(self.record.text.len())?;
            }
        }
        Ok(hidden)
    }

    /// Gives the cell's column, which is `column` unless it says otherwise.
    #[inline]
    fn cell(&mut self, pull: &mut Pull<'_>, mut column: usize) -> Result<usize> {
        let (mut stored_as, mut style) = (Stored::Number, 0);
        pull.attributes(|name, value| {
            match (name, value) {
                ("r", _) => column = column_of(value).unwrap_or(column),
                ("s", _) => style = value.parse().unwrap_or(0),
                ("t", "s") => stored_as = Stored::SharedString,
                ("t", "str" | "inlineStr") => stored_as = Stored::Text,
                ("t", "b") => stored_as = Stored::Boolean,
                ("t", "e") => stored_as = Stored::Error,
                ("t", "d") => stored_as = Stored::IsoDate,
                _ => {}
            }
            Ok(())
        })?;
        if column >= limits::COLUMNS {
            return Err(limits::too_many_columns());
        }
        let (out, depth) = (&mut self.record.text, pull.depth());
        let start = out.len();
        let (mut is_formula, mut has_result, mut is_inline) = (false, false, false);
        self.stored.clear();
        while pull.next_child(depth)? {
            has_result |= pull.name() != "f";
            match pull.name() {
                // Some writers save an inline string twice, once as a value.
                "v" if is_inline => {}
                "v" if stored_as == Stored::Text => push_escaped_text(pull, out)?,
                "v" => pull.read_text(&mut self.stored)?,
                "is" => {
                    is_inline = true;
                    out.truncate(start);
                    self.stored.clear();
                    push_rich_text(pull, out)?;
                }
                "f" => is_formula = true,
                _ => {}
            }
        }
        let (stored, package) = (self.stored.trim_ascii(), self.package);
        let unsaved = is_formula
            && match stored_as {
                Stored::Text => !has_result,
                _ => {
                    stored.is_empty()
                        || stored == "0" && stored_as == Stored::Number && package.wants_calculating
                }
            };
        let unreadable = || damaged(format!("column {} holds {}", column + 1, excerpt(stored)));
        let mut kind = Kind::Text;
        match stored_as {
            _ if unsaved => {
                out.push_str(UNSAVED);
                kind = Kind::Error;
            }
            _ if stored.is_empty() => {}
            Stored::SharedString => {
                out.push_str(
                    stored
                        .parse()
                        .ok()
                        .and_then(|index| package.strings.get(index))
                        .ok_or_else(unreadable)?,
                );
            }
            Stored::Number => {
                let style = package.styles.get(style).copied().unwrap_or_default();
                // Some writers put text in a cell without saying so.
                kind = values::push_stored(stored, style, package.epoch, out).unwrap_or_else(|| {
                    out.push_str(stored);
                    Kind::Text
                });
            }
            Stored::Boolean => out.push_str(if is_true(Some(stored)) { "true" } else { "false" }),
            Stored::IsoDate => values::push_iso(stored, out),
            Stored::Error | Stored::Text => {
                out.push_str(stored);
                kind = Kind::Error;
            }
        }
        let end = out.len();
        if end > start {
            if self.record.kind(column) != Kind::Absent {
                self.record
                    .fail(format!("the sheet holds two values for column {}; save it again", column + 1));
            }
            self.record.set_range(column, kind, start..end);
        }
        Ok(column)
    }
}

/// The column of a reference such as `AB12`, from 0.
#[inline]
fn column_of(reference: &str) -> Option<usize> {
    let letters = reference.bytes().take_while(u8::is_ascii_alphabetic).take(4);
    letters.fold(0_usize, |column, letter| column * 26 + usize::from(letter & 0x1f)).checked_sub(1)
}
