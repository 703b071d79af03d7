//! XLSX of string cells in the text format, so that a spreadsheet converts nothing, even what is typed in.

use std::io::Write;

use rowlift_model::names::grouped;
use rowlift_model::{Cell, Error, Result};
use rust_xlsxwriter::{Format, Workbook};

use super::{TableWriter, unwritable};

const ROWS: usize = 1_048_576;
const COLUMNS: usize = 16_384;
const CELL_CHARACTERS: usize = 32_767;

pub struct XlsxWriter<W> {
    workbook: Workbook,
    output: W,
    text: Format,
    heading: Format,
    row: u32,
}

impl<W: Write + Send> XlsxWriter<W> {
    pub fn new(output: W, sheet_name: &str) -> Result<Self> {
        let mut workbook = Workbook::new();
        let sheet = workbook.add_worksheet_with_constant_memory().map_err(unwritable)?;
        sheet.set_name(sheet_name).and_then(|sheet| sheet.set_freeze_panes(1, 0)).map_err(unwritable)?;
        let text = Format::new().set_num_format("@");
        Ok(Self { workbook, output, heading: text.clone().set_bold(), text, row: 0 })
    }
}

fn cannot_hold(limit: usize, what: &str) -> Error {
    Error::usage(format!("XLSX cannot hold more than {} {what}", grouped(limit as u64)))
        .help("write a `.csv` file instead")
}

impl<W: Write + Send> TableWriter for XlsxWriter<W> {
    fn write(&mut self, cells: &[Cell<'_>]) -> Result<()> {
        if self.row as usize >= ROWS {
            return Err(cannot_hold(ROWS, "rows"));
        }
        if cells.len() > COLUMNS {
            return Err(cannot_hold(COLUMNS, "columns"));
        }
        let sheet = self.workbook.worksheet_from_index(0).map_err(unwritable)?;
        let format = if self.row == 0 { &self.heading } else { &self.text };
        for (column, value) in (0..).zip(cells.iter().map(|cell| cell.as_str())) {
            if value.len() > CELL_CHARACTERS && value.encode_utf16().count() > CELL_CHARACTERS {
                let place = format!("row {}, column {}", self.row + 1, column + 1);
                return Err(cannot_hold(CELL_CHARACTERS, "characters in a cell").at(place));
            }
            if self.row == 0 {
                sheet.set_column_format(column, &self.text).map_err(unwritable)?;
                sheet.set_column_width(column, value.len().clamp(16, 50) as u32).map_err(unwritable)?;
            }
            if !value.is_empty() {
                sheet.write_string_with_format(self.row, column, value, format).map_err(unwritable)?;
            }
        }
        self.row += 1;
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.workbook.save_to_writer(&mut self.output).map_err(unwritable)?;
        self.output.flush().map_err(unwritable)
    }
}
