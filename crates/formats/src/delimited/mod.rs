//! CSV, TSV and other delimited text.

mod dialect;
mod split;

use rowlift_model::{Error, FileFormat, Result};

use self::split::{Row, Splitter, Unsplit};
use crate::options::{self, Options};
use crate::record::Record;
use crate::stage::{Stage, Step, Tally};
use crate::table::{Medium, Table};
use crate::text::{Text, line_breaks};
use crate::{failed_rows, limits};

pub fn read(mut text: Text<'_>, format: FileFormat, options: &Options, stage: &mut Stage<'_>) -> Step {
    // A flow's options describe its own files, not the failed rows that come back to it.
    let (given, header_row) = match text.rest().trim_start_matches('"').starts_with(failed_rows::REASON) {
        true => (None, Some(1)),
        false => (options.delimiter, options.header_row),
    };
    let announced = announced_delimiter(text.rest());
    skip_to_line(&mut text, header_row.unwrap_or(1).max(if announced.is_some() { 2 } else { 1 }))?;
    text.look_ahead(dialect::SAMPLE_BYTES);
    let usual = if format == FileFormat::Tsv { '\t' } else { ',' };
    let delimiter =
        given.or(announced).unwrap_or_else(|| dialect::detect(text.rest(), usual, header_row.is_some()));
    stage.fact("format", if delimiter == '\t' { "TSV" } else { "CSV" });
    stage.fact("encoding", text.encoding());
    let mut splitter = Splitter::new(delimiter);
    splitter.spaced = dialect::is_spaced(text.rest(), delimiter, header_row.is_some());
    stage.fact(
        "delimiter",
        options::delimiter_name(delimiter) + if splitter.spaced { " and space" } else { "" },
    );

    let mut table = Table::new(Medium::Text, header_row.map(|_| text.line().max(header_row.unwrap_or(1))));
    let mut record = Record::default();
    let (mut widths, mut doubtful_quotes) = (Widths::default(), Tally::default());
    while let Some(row) = next_row(&mut text, &mut splitter, &mut record)? {
        if row.inner_breaks > 0 && !table.holds_failed_rows() {
            match swallowed_rows(&text.rest()[..row.length], &record, delimiter, &mut splitter) {
                Swallowed::No => {}
                Swallowed::Perhaps => doubtful_quotes.add(record.line),
                Swallowed::Surely => record.fail(
                    "a quoted value holds lines that look like whole rows; remove the stray quote that opens it",
                ),
            }
        }
        widths.check(&record, row)?;
        text.consume_lines(row.length, row.inner_breaks + u32::from(row.terminated));
        table.row(&mut record, stage)?;
    }
    doubtful_quotes.report(
        "line",
        "a quoted value holds a line that could be a row; check its quotes",
        stage,
    );
    table.finish(stage)
}

/// Excel's `sep=;` line, which is padded once the file has been through a spreadsheet.
fn announced_delimiter(text: &str) -> Option<char> {
    let line = text.split(['\r', '\n']).next()?;
    let (start, rest) = line.trim_start_matches('"').split_at_checked(4)?;
    let (delimiter, padding) = rest.split_at_checked(rest.chars().next()?.len_utf8())?;
    let delimiter = options::delimiter(delimiter).ok()?;
    let alone = padding.chars().all(|c| c == delimiter || c == '"' || c == ' ');
    (start.eq_ignore_ascii_case("sep=") && alone).then_some(delimiter)
}

/// Lines above the header are not parsed, so a quote in a title does no harm.
fn skip_to_line(text: &mut Text<'_>, line: u32) -> Result<()> {
    while text.line() < line {
        let rest = text.rest().as_bytes();
        match memchr::memchr2(b'\r', b'\n', rest) {
            Some(end) if end + 1 < rest.len() || text.ended() => {
                text.consume(end + if rest[end..].starts_with(b"\r\n") { 2 } else { 1 });
            }
            _ if text.ended() => {
                text.consume(rest.len());
                break;
            }
            _ => text.extend()?,
        }
    }
    Ok(())
}

#[inline]
fn next_row(text: &mut Text<'_>, splitter: &mut Splitter, record: &mut Record) -> Result<Option<Row>> {
    const QUOTE_HELP: &str = "close or remove the quote; a quote inside a quoted value is written as two";
    loop {
        if text.ended() && text.rest().is_empty() {
            return Ok(None);
        }
        record.start(text.line());
        let (offset, error) = match splitter.split(text.rest(), text.ended(), record) {
            Ok(row) => return Ok(Some(row)),
            Err(Unsplit::OpenQuote(open)) if text.ended() => {
                (open, Error::input("the quote opened here is never closed").help(QUOTE_HELP))
            }
            Err(Unsplit::OpenQuote(open)) if limits::ROW.check(text.rest().len()).is_err() => {
                (open, limits::ROW.exceeded().at("the quote opened here is not closed").help(QUOTE_HELP))
            }
            Err(Unsplit::StrayQuote(open, close)) => {
                let lines = line_breaks(&text.rest().as_bytes()[..close]);
                let message = format!(
                    "the quote opened here is never closed: the next, on line {}, is in the middle of a value",
                    text.line().saturating_add(lines)
                );
                (open, Error::input(message).help(QUOTE_HELP))
            }
            Err(Unsplit::TooWide) => (0, limits::too_many_columns()),
            Err(Unsplit::Short | Unsplit::OpenQuote(_)) => {
                text.extend()?;
                continue;
            }
        };
        return Err(text.locate(offset, error));
    }
}

/// Delimited text has no end mark. The only sign of a cut is a last row that is short and has no line end,
/// in a file whose other rows are all alike.
#[derive(Default)]
struct Widths {
    usual: usize,
    alike: u64,
    uneven: bool,
    last_line: u32,
}

impl Widths {
    const CONVINCING: u64 = 3;

    #[inline]
    fn check(&mut self, record: &Record, row: Row) -> Result<()> {
        if record.len() == self.usual {
            self.alike += 1;
        } else if record.extent() == 0 {
            return Ok(());
        } else if self.alike < Self::CONVINCING {
            (self.usual, self.alike) = (record.len(), 1);
        } else if row.terminated
            || self.uneven
            || record.len() > self.usual
            || record.line > self.last_line + 1
        {
            self.uneven = true;
        } else if !crate::table::furniture::is_footer(record) {
            let (line, found, usual) = (record.line, record.len(), self.usual);
            return Err(Error::input(format!(
                "line {line}: the file seems cut off: it ends without a line break after {found} of {usual} values"
            ))
            .help("export or copy the file again; if it is whole, end its last line with a line break"));
        }
        self.last_line = record.line.saturating_add(row.inner_breaks).min(u32::MAX - 1);
        Ok(())
    }
}

enum Swallowed {
    No,
    Perhaps,
    Surely,
}

/// Two stray quotes make valid CSV of the rows between them. Each of its lines then has a whole row's
/// delimiters, which a real value of several lines seldom has, and then mostly with a space after each.
fn swallowed_rows(written: &str, record: &Record, delimiter: char, splitter: &mut Splitter) -> Swallowed {
    let lines = written.split(['\r', '\n']).filter(|line| !line.is_empty());
    let is_whole_row = |line: &str| {
        let bare = line.split(delimiter).count();
        let mut parsed = Record::default();
        bare == record.len()
            || splitter.split(line, true, &mut parsed).is_ok() && parsed.len() == record.len()
    };
    let mut multiline = record
        .values()
        .filter(|value| memchr::memchr2(b'\r', b'\n', value.as_bytes()).is_some())
        .filter(|value| value.contains(delimiter))
        .peekable();
    if multiline.peek().is_none() || !lines.clone().all(is_whole_row) {
        return Swallowed::No;
    }

    let is_prose = |value: &str| value.split(delimiter).skip(1).all(|piece| piece.starts_with(' '));
    match multiline.all(is_prose) {
        true => Swallowed::No,
        false if record.len() > 2 || lines.count() > 2 => Swallowed::Surely,
        false => Swallowed::Perhaps,
    }
}
