//! Rows under a header, from delimited text or a sheet.

mod body;
pub mod furniture;
pub mod header;

use rowlift_model::names::counted;
use rowlift_model::{Error, Result};

use self::body::Body;
use crate::failed_rows;
use crate::record::{Record, is_blank};
use crate::stage::{Stage, Step, excerpt};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Medium {
    Text,
    Sheet,
}

impl Medium {
    fn unit(self) -> &'static str {
        if self == Medium::Text { "line" } else { "row" }
    }
}

/// Holds the first rows back until the header is known, then passes each row on.
pub struct Table {
    medium: Medium,
    header_row: Option<u32>,
    sample: Vec<Record>,
    sample_bytes: usize,
    body: Option<Body>,
}

impl Table {
    pub fn new(medium: Medium, header_row: Option<u32>) -> Self {
        Self { medium, header_row, sample: Vec::new(), sample_bytes: 0, body: None }
    }

    pub fn holds_failed_rows(&self) -> bool {
        self.body
            .as_ref()
            .map_or(self.sample.first().is_some_and(failed_rows::is_header), |body| body.holds_failed_rows)
    }

    #[inline]
    pub fn row(&mut self, record: &mut Record, stage: &mut Stage<'_>) -> Step {
        if record.values().all(is_blank) {
            return Ok(());
        }
        if let Some(body) = &mut self.body {
            return body.row(record, stage);
        }
        if self.sample.is_empty() && failed_rows::is_header(record) {
            self.header_row = Some(record.line);
        }
        if self.header_row.is_none_or(|header_row| record.line >= header_row) {
            self.sample_bytes += record.text.len();
            self.sample.push(record.clone());
        }
        if self.sample.len() >= header::SAMPLE_ROWS || self.sample_bytes > 4 << 20 && self.sample.len() > 1 {
            self.body = Some(self.begin(stage)?);
        }
        Ok(())
    }

    pub fn finish(mut self, stage: &mut Stage<'_>) -> Step {
        match self.body.take() {
            Some(body) => body.finish(stage),
            None => self.begin(stage)?.finish(stage),
        }
    }

    fn begin(&mut self, stage: &mut Stage<'_>) -> Step<Body> {
        let (unit, index) = (self.medium.unit(), self.header_index()?);
        let mut sample = std::mem::take(&mut self.sample);
        let mut rows = sample.split_off(index + 1);
        let header = sample.pop().unwrap_or_default();
        let line = header.line;
        stage.fact("header row", line);
        if let Some(title) = sample.first() {
            stage.notice(format!(
                "took {unit} {line} as the header and skipped {} above it, starting {}; set `header_row` if that is wrong",
                counted(index as u64, &format!("title {unit}")),
                outline(title),
            ));
        }
        let is_rule =
            |row: &Record| furniture::is_rule(row) && row.filled().count() == header.filled().count();
        if rows.first().is_some_and(is_rule) && !failed_rows::is_header(&header) {
            stage.notice(format!("{unit} {}: skipped the dashes under the header", rows.remove(0).line));
        }
        if header.len() == 1 && header.value(0).matches([',', ';', '\t', '|', '^', '~']).count() > 1 {
            stage.notice(format!(
                "there is one column, {}; if it should be several, check `delimiter` and the quotes",
                outline(&header)
            ));
        }
        if furniture::starts_with_units(&rows) {
            stage.notice(format!(
                "{unit} {}: it was read as a row, but looks like units; if so, remove it",
                rows[0].line
            ));
        }
        let value = header.filled().find(|(_, name)| header::is_value(name) && !header::is_year(name));
        if let (None, Some((_, value))) = (self.header_row, value) {
            stage.notice(format!(
                "{unit} {line} was taken as the header, but {} looks like a value; if it is data, add a header above it",
                excerpt(value)
            ));
        }
        let mut body =
            Body::new(self.medium, header, &rows, stage).map_err(|e| e.at(format!("{unit} {line}")))?;
        rows.iter_mut().try_for_each(|row| body.row(row, stage))?;
        Ok(body)
    }

    fn header_index(&self) -> Result<usize> {
        let unit = self.medium.unit();
        match (self.header_row, self.sample.first()) {
            (None, None) => Err(Error::input("it is empty, without even a header")),
            (Some(row), None) => Err(Error::input(format!("there is nothing on or after {unit} {row}"))
                .help("set `header_row` to where the column names are, counting from 1")),
            (Some(row), Some(first)) if first.line != row => Err(Error::input(format!(
                "{unit} {row}, the `header_row`, is blank"
            ))
            .help(format!("the next with values is {unit} {}: {}", first.line, outline(first)))),
            (Some(_), Some(_)) => Ok(0),
            (None, Some(_)) => header::find(&self.sample).ok_or_else(|| {
                let rows =
                    self.sample.iter().take(5).map(|row| format!("{unit} {} is {}", row.line, outline(row)));
                Error::input(format!(
                    "cannot tell which {unit} is the header: {}",
                    rows.collect::<Vec<_>>().join("; ")
                ))
                .help(format!("set `header_row` (`--header-row`) to the {unit} with the column names"))
            }),
        }
    }
}

fn outline(row: &Record) -> String {
    excerpt(&row.filled().map(|(_, value)| value.trim()).take(8).collect::<Vec<_>>().join(", "))
}
