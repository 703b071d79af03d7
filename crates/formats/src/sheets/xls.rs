//! Excel 97-2003 workbooks, which are read whole.

use std::fs::File;
use std::io::BufReader;
use std::panic::{AssertUnwindSafe, catch_unwind};

use calamine::{Data, Reader, SheetType, SheetVisible, XlsError};
use rowlift_model::{Error, Result};

use super::values::{self, Epoch, Style};
use super::{EachRow, Sheet, Workbook, damaged};
use crate::limits;
use crate::record::{Kind, Record};
use crate::stage::Step;
use crate::text::unreadable;

pub struct Xls {
    book: calamine::Xls<BufReader<File>>,
    sheets: Vec<Sheet>,
}

impl Xls {
    pub fn open(file: File) -> Result<Self> {
        limits::XLS.check(file.metadata().map_err(unreadable)?.len() as usize)?;
        // The library indexes by what the file claims, so damage can make it panic.
        let opened = catch_unwind(AssertUnwindSafe(|| calamine::Xls::new(BufReader::new(file))));
        let book =
            opened.map_err(|_| damaged("its records do not add up"))?.map_err(|error| match error {
                XlsError::Password | XlsError::Cfb(_) => Error::input(format!(
                    "the workbook is protected by a password, incomplete or no workbook: {error}"
                ))
                .help("open it in a spreadsheet and save it as XLSX, without a password"),
                _ => damaged(error),
            })?;
        let worksheets = book.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
        let sheets = worksheets
            .map(|sheet| Sheet { name: sheet.name.clone(), hidden: sheet.visible != SheetVisible::Visible })
            .collect();
        Ok(Self { book, sheets })
    }
}

impl Workbook for Xls {
    fn sheets(&self) -> &[Sheet] {
        &self.sheets
    }

    fn read(&mut self, sheet: usize, each: EachRow<'_>) -> Step {
        let range = self.book.worksheet_range(&self.sheets[sheet].name).map_err(damaged)?;
        let epoch = if self.book.has_1904_epoch() { Epoch::Of1904 } else { Epoch::Of1900 };
        let (top, left) = range.start().unwrap_or((0, 0));
        let mut record = Record::default();
        for (row, cells) in (top + 1..).zip(range.rows()) {
            record.start(row);
            for (column, cell) in (left as usize..).zip(cells).filter(|(_, cell)| **cell != Data::Empty) {
                let start = record.text.len();
                let kind = push_cell(cell, epoch, &mut record.text);
                record.set_range(column, kind, start..record.text.len());
            }
            each(&mut record, false)?;
        }
        Ok(())
    }
}

fn push_cell(cell: &Data, epoch: Epoch, out: &mut String) -> Kind {
    let (value, style) = match cell {
        Data::Int(value) => (*value as f64, Style::Number),
        Data::Float(value) => (*value, Style::Number),
        Data::DateTime(moment) if moment.is_duration() => {
            (moment.as_f64(), Style::Duration { fraction: false })
        }
        Data::DateTime(moment) => (moment.as_f64(), Style::Moment { has_date: true, fraction: false }),
        _ => {
            out.push_str(&cell.to_string());
            return if matches!(cell, Data::Error(_)) { Kind::Error } else { Kind::Text };
        }
    };
    values::push_value(value, style, epoch, out)
}
