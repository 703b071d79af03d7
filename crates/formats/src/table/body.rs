//! The rows under a header: which column each value belongs to, and which rows cannot be trusted.

use std::collections::{HashMap, HashSet};

use rowlift_model::names::{distinct_headers, listed};
use rowlift_model::{Cell, Error, Result};

use super::header::is_value;
use super::{Medium, furniture};
use crate::record::{Kind, Record, is_blank};
use crate::stage::{Stage, Step, Tally};
use crate::{failed_rows, limits};

const FOOTER_ROWS: usize = 8;

pub struct Body {
    medium: Medium,
    header: Record,
    /// A name for each place in a row that may hold a value.
    names: Vec<String>,
    /// For each of the set's columns, its place in this table's rows.
    places: Vec<Option<usize>>,
    /// Whether each column's place is its own index, so that a row can be copied whole.
    is_in_order: bool,
    /// Unnamed places at the table's edges. They are padding, and become columns only if a value turns up.
    margins: Vec<usize>,
    named_width: usize,
    /// Whether a row that equals the header can only be a repeat of it, not data.
    has_several_names: bool,
    pub holds_failed_rows: bool,
    /// Rows that are footers unless an ordinary row follows.
    footers: Vec<Record>,
    repeated_headers: Tally,
    subtotals: Tally,
    /// Whether the table starts with numbers or dates. A row of only words after a blank one then looks like a header.
    has_figures: bool,
    other_headers: Tally,
    error_values: Tally,
    /// Lines at the end, so far, that hold one value after a blank row.
    afterword: Option<Tally>,
    last_line: u32,
}

impl Body {
    pub fn new(medium: Medium, mut header: Record, sample: &[Record], stage: &mut Stage<'_>) -> Result<Self> {
        if let Some(reason) = &header.fault {
            return Err(Error::input(reason));
        }
        let (holds_failed_rows, named_width) = (failed_rows::is_header(&header), header.extent());
        if holds_failed_rows && medium == Medium::Text {
            failed_rows::unguard(&mut header);
        }
        let mut extents: Vec<usize> = sample.iter().map(Record::extent).collect();
        extents.sort_unstable();
        let width = match medium {
            _ if holds_failed_rows => named_width,
            Medium::Text => header.len(),
            // A sheet does not say where its header ends, so what most rows fill is part of the table.
            Medium::Sheet => named_width.max(extents.get(extents.len() / 2).copied().unwrap_or(0)),
        };
        if width > limits::COLUMNS {
            return Err(limits::too_many_columns());
        }
        let skipped = usize::from(holds_failed_rows);
        let mut names = vec![String::new(); skipped];
        names.extend(distinct_headers((skipped..width).map(|place| header.value(place))));
        let first_named = header.filled().next().map_or(0, |(place, _)| place);
        let (used, margins): (Vec<usize>, Vec<usize>) = (skipped..width).partition(|place| {
            (first_named..named_width).contains(place)
                || sample.iter().any(|row| !is_blank(row.value(*place)))
        });
        let places = unite(&used, &names, stage)?;
        Ok(Self {
            medium,
            last_line: header.line,
            has_several_names: header.filled().count() > 1
                && header.filled().any(|(_, name)| !is_value(name)),
            is_in_order: (0..).zip(&places).all(|(column, place)| *place == Some(column)),
            header,
            names,
            places,
            margins,
            named_width,
            holds_failed_rows,
            footers: Vec::new(),
            repeated_headers: Tally::default(),
            subtotals: Tally::default(),
            has_figures: sample.first().is_some_and(|row| row.values().any(is_value)),
            other_headers: Tally::default(),
            error_values: Tally::default(),
            afterword: None,
        })
    }

    #[inline]
    pub fn row(&mut self, record: &mut Record, stage: &mut Stage<'_>) -> Step {
        if self.holds_failed_rows {
            failed_rows::restore(record, &self.names, self.medium);
            return self.stage(record, stage);
        }

        if self.has_several_names {
            if self.repeats_header(record) {
                self.repeated_headers.add(record.line);
                return Ok(());
            }
            if self.footers.len() < FOOTER_ROWS && furniture::is_footer(record) {
                self.footers.push(record.clone());
                return Ok(());
            }
            let apart = self.afterword.is_some() || record.line.saturating_sub(self.last_line) > 1;
            if (apart || !self.footers.is_empty()) && record.filled().count() == 1 {
                if (1..FOOTER_ROWS).contains(&self.footers.len()) {
                    self.footers.push(record.clone());
                    return Ok(());
                }
                self.afterword.get_or_insert_default().add(record.line);
            } else {
                if apart && self.has_figures && !record.values().any(is_value) {
                    self.other_headers.add(record.line);
                }
                self.afterword = None;
            }
        }
        for row in self.footers.iter().filter(|row| furniture::is_footer(row)) {
            self.subtotals.add(row.line);
        }
        self.release_footers(stage)?;
        self.stage(record, stage)
    }

    #[inline]
    fn release_footers(&mut self, stage: &mut Stage<'_>) -> Step {
        if self.footers.is_empty() {
            return Ok(());
        }
        std::mem::take(&mut self.footers).iter_mut().try_for_each(|row| self.stage(row, stage))
    }

    /// Files that were joined end to end repeat their header, with its byte order mark.
    #[inline]
    fn repeats_header(&self, record: &Record) -> bool {
        let same = |place: usize| {
            let (value, name) = (record.value(place), self.header.value(place).trim());
            value.strip_prefix('\u{feff}').map_or(value, |marked| marked.trim_matches('"')).trim() == name
        };
        (0..self.named_width).all(same) && record.extent() == self.named_width
    }

    #[inline]
    fn stage(&mut self, record: &mut Record, stage: &mut Stage<'_>) -> Step {
        self.last_line = record.line;
        let extra = if record.len() > self.names.len() { self.check_width(record) } else { Vec::new() };
        if self.medium == Medium::Sheet || self.holds_failed_rows {
            self.check_error_values(record);
        }
        while let Some(index) = self.margins.iter().position(|place| !is_blank(record.value(*place))) {
            let place = self.margins.remove(index);
            let column = stage.column(&self.names[place])?;
            self.places.resize(stage.columns().len(), None);
            self.places[column] = Some(place);
            self.is_in_order = false;
        }
        match record.packed_lengths().filter(|_| self.is_in_order && record.len() == self.places.len()) {
            Some(lengths) => stage.push_packed(record.line, &record.text, lengths)?,
            None => stage.push(record.line, |column| match self.places.get(column) {
                Some(Some(place)) => {
                    record.cell(*place, if self.holds_failed_rows { Cell::Absent } else { Cell::Empty })
                }
                _ => Cell::Absent,
            })?,
        }
        if let Some(reason) = record.fault.take() {
            stage.fail(reason, extra);
        }
        Ok(())
    }

    /// Fails a row that runs past the header, and gives the values that have no column.
    fn check_width(&self, record: &mut Record) -> Vec<String> {
        let extent = record.extent();
        // Where every line ends in a delimiter, a value that was pushed along lands in the padding.
        if extent > self.named_width {
            let skipped = usize::from(self.holds_failed_rows);
            let remedy = match self.medium {
                Medium::Text => "put quotes around a value that holds the delimiter",
                Medium::Sheet => "give the column a header, or move the value",
            };
            let (values, names) = (extent - skipped, self.named_width - skipped);
            record.fail(format!("the row has {values} values but the header has {names}; {remedy}"));
        }
        (self.names.len()..extent).map(|place| record.value(place).to_owned()).collect()
    }

    #[inline]
    fn check_error_values(&mut self, record: &mut Record) {
        let Some(place) = (0..record.len()).find(|place| record.kind(*place) == Kind::Error) else { return };
        let name = self.names.get(place).map_or("", String::as_str);
        self.error_values.add(record.line);
        // This reason replaces any other, as a file of failed rows knows an error from text by it.
        record.fault = Some(failed_rows::error_value_reason(name, record.value(place)));
    }

    pub fn finish(mut self, stage: &mut Stage<'_>) -> Step {
        let unit = self.medium.unit();
        let mut footers = Tally::default();
        for row in &mut self.footers {
            footers.add(row.line);
            row.fault =
                Some("the row looks like a total or footer, not a record; remove it from the file".into());
        }
        self.release_footers(stage)?;
        let tallies = [
            (&self.repeated_headers, "skipped a repeat of the header"),
            (&self.error_values, "a cell holds an error such as #N/A, or a formula with no saved result"),
            (
                &self.afterword.unwrap_or_default(),
                "a lone value under the table was read as a row, but may be a note",
            ),
            (
                &self.subtotals,
                "a row inside the table was read as a record, but looks like a total or footer",
            ),
            (&self.other_headers, "a row was read as a record, but may be the header of another table"),
            (&footers, "a total or footer fails, so that it is not imported as a record"),
        ];
        for (tally, what) in tallies {
            tally.report(unit, what, stage);
        }
        Ok(())
    }
}

/// Gives each of the `used` places a column of the set, sharing those of earlier files.
fn unite(used: &[usize], names: &[String], stage: &mut Stage<'_>) -> Result<Vec<Option<usize>>> {
    // Other punctuation stays: `Cost (€)` is not `Cost ($)`.
    let folded = |name: &str| name.to_lowercase().replace([' ', '_', '-'], "");
    let (own, earlier): (HashSet<&String>, _) = (names.iter().collect(), stage.columns().to_vec());
    let known: HashSet<&String> = earlier.iter().collect();
    let mut respelled: HashMap<String, &String> =
        earlier.iter().filter(|name| !own.contains(name)).map(|name| (folded(name), name)).collect();
    let mut places = vec![None; earlier.len()];
    for &place in used {
        let name = &names[place];
        let alike = if known.contains(name) { None } else { respelled.remove(&folded(name)) };
        let column = stage.column(alike.unwrap_or(name))?;
        places.resize(stage.columns().len(), None);
        places[column] = Some(place);
    }
    let lacking: Vec<&String> =
        earlier.iter().zip(&places).filter(|(_, p)| p.is_none()).map(|(n, _)| n).collect();
    if !lacking.is_empty() {
        stage.notice(format!("it lacks {}, which an earlier file has", listed(lacking)));
    }
    if !earlier.is_empty() && places.len() > earlier.len() {
        stage.notice(format!(
            "it has {}, which earlier files lack",
            listed(&stage.columns()[earlier.len()..])
        ));
    }
    Ok(places)
}
