//! Runs a bound query on batches in memory.

use std::collections::{HashMap, HashSet};

use jiff::tz::TimeZone;
use rowlift_model::{Batch, Cell, Found, Kind, Result, Table, compare};

use crate::bound::{Field, Filter, Place, Related, Test};
use crate::calendar::{self, Measure};
use crate::key::{self, Class};
use crate::operator::Comparison;

/// Sends every record of a table, with all its columns. It is called only for dot-walks and subqueries.
pub type Records<'a> = &'a dyn Fn(&Table, Found<'_>) -> Result<()>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Match,
    Mismatch,
    /// The answer hangs on a cell that is not the number or date that it is compared as.
    Unreadable {
        column: usize,
        class: Class,
    },
}

/// A filter that is ready for rows, with all that it needs of other tables in memory.
pub struct Evaluator {
    check: Check,
}

/// Reads one field off a row.
pub(crate) struct Getter {
    field: Field,
    /// Its column in the row; for a dot-walk, that of the first reference.
    column: usize,
    /// For a dot-walk, the value that each first reference leads to.
    ends: Option<HashMap<String, String>>,
    zone: TimeZone,
    is_staged: bool,
}

enum Check {
    All(Vec<Check>),
    Any(Vec<Check>),
    Filled(Getter, bool),
    Key(Getter, KeyTest),
    Against(Getter, Comparison, Getter),
    Part(Getter, Measure, Comparison, i64),
    Gap(Getter, Getter, Measure, Comparison, i64),
    Counted(Getter, HashMap<String, u64>, Comparison, u64),
}

enum KeyTest {
    Compare(Comparison, String),
    Among(HashSet<String>, bool),
    Contains(Place, String, bool),
}

impl Getter {
    pub fn new(field: &Field, zone: &TimeZone, records: Records<'_>) -> Result<Self> {
        let route = field.route();
        let mut ends: Option<HashMap<String, String>> = None;
        for (hop, &wanted) in field.hops.iter().zip(&route[1..]).rev() {
            let mut nearer = HashMap::new();
            records(&hop.table, &mut |batch| {
                for row in 0..batch.len() {
                    let value = batch.get(row, wanted).text();
                    let value = ends.as_ref().map_or(value, |ends| ends.get(value?).map(String::as_str));
                    nearer.extend(
                        batch.get(row, hop.to).text().zip(value).map(|(id, value)| (id.into(), value.into())),
                    );
                }
                Ok(())
            })?;
            ends = Some(nearer);
        }
        Ok(Self {
            field: field.clone(),
            column: route[0],
            ends,
            zone: zone.clone(),
            is_staged: field.is_staged(),
        })
    }

    /// As it is stored.
    pub fn cell<'a>(&'a self, batch: &'a Batch, row: usize) -> Cell<'a> {
        let cell = batch.get(row, self.column);
        self.ends
            .as_ref()
            .map_or(cell, |ends| cell.text().and_then(|id| ends.get(id)).map(String::as_str).into())
    }

    /// None if it is empty.
    pub fn value<'a>(&'a self, batch: &'a Batch, row: usize) -> Option<&'a str> {
        let text = self.cell(batch, row).text()?;
        let text = if self.is_staged { compare::trimmed(text) } else { text };
        (!(text.is_empty() || text == "[]" && self.field.kind() == Kind::List)).then_some(text)
    }

    fn own_zone(&self) -> &TimeZone {
        static UTC: TimeZone = TimeZone::UTC;
        if self.is_staged { &self.zone } else { &UTC }
    }

    /// Without a value, the verdict on any test of it.
    fn read<'a, T>(
        &'a self,
        batch: &'a Batch,
        row: usize,
        read: impl FnOnce(&'a str) -> Option<T>,
    ) -> Result<T, Verdict> {
        let text = self.value(batch, row).ok_or(Verdict::Mismatch)?;
        read(text).ok_or(Verdict::Unreadable { column: self.column, class: self.field.class })
    }

    pub fn key<'a>(
        &'a self,
        batch: &'a Batch,
        row: usize,
        scratch: &'a mut String,
    ) -> Result<&'a str, Verdict> {
        self.read(batch, row, |text| self.field.class.key(text, self.own_zone(), scratch))
    }

    pub fn owned_key(&self, batch: &Batch, row: usize) -> Option<String> {
        self.key(batch, row, &mut String::new()).ok().map(str::to_owned)
    }

    fn measure(&self, batch: &Batch, row: usize, measure: Measure) -> Result<i64, Verdict> {
        let time = self.read(batch, row, |text| key::moment(text, self.own_zone()))?;
        let moves = measure.is_local() && self.field.is_utc();
        Ok(measure.of(if moves { calendar::local(time, &self.zone) } else { time }))
    }
}

impl Evaluator {
    pub fn new(filter: &Filter, zone: &TimeZone, records: Records<'_>) -> Result<Self> {
        Ok(Self { check: Check::new(filter, zone, records)? })
    }

    /// The batch has the columns of the table that the filter was bound to.
    pub fn judge(&self, batch: &Batch, row: usize, scratch: &mut String) -> Verdict {
        self.check.judge(batch, row, scratch)
    }

    /// The rows that match.
    pub fn matches<'a>(&'a self, batch: &'a Batch) -> impl Iterator<Item = usize> + 'a {
        let mut scratch = String::new();
        (0..batch.len()).filter(move |&row| self.judge(batch, row, &mut scratch) == Verdict::Match)
    }
}

impl Check {
    fn new(filter: &Filter, zone: &TimeZone, records: Records<'_>) -> Result<Self> {
        let each =
            |filters: &[Filter]| filters.iter().map(|it| Self::new(it, zone, records)).collect::<Result<_>>();
        let getter = |field| Getter::new(field, zone, records);
        let (field, test) = match filter {
            Filter::All(filters) => return each(filters).map(Self::All),
            Filter::Any(filters) => return each(filters).map(Self::Any),
            Filter::Related(related) => {
                let counts = counts(related, zone, records)?;
                return Ok(Self::Counted(
                    getter(&related.ours)?,
                    counts,
                    related.comparison,
                    related.count.into(),
                ));
            }
            Filter::Test(field, test) => (field, test),
        };
        let key = |value: &String| field.class.owned_key(value, zone).unwrap_or_default();
        let field = getter(field)?;
        Ok(match test {
            Test::Empty => Self::Filled(field, false),
            Test::Filled => Self::Filled(field, true),
            Test::Compare(comparison, value) => Self::Key(field, KeyTest::Compare(*comparison, key(value))),
            Test::Among { values, negated } => {
                Self::Key(field, KeyTest::Among(values.iter().map(key).collect(), *negated))
            }
            Test::Contains { place, text, negated } => {
                Self::Key(field, KeyTest::Contains(*place, key(text), *negated))
            }
            Test::Against(comparison, other) => Self::Against(field, *comparison, getter(other)?),
            Test::Part(measure, comparison, amount) => Self::Part(field, *measure, *comparison, *amount),
            Test::Gap { measure, later, comparison, amount } => {
                Self::Gap(field, getter(later)?, *measure, *comparison, *amount)
            }
        })
    }

    fn judge(&self, batch: &Batch, row: usize, scratch: &mut String) -> Verdict {
        match self.holds(batch, row, scratch) {
            Ok(true) => Verdict::Match,
            Ok(false) => Verdict::Mismatch,
            Err(verdict) => verdict,
        }
    }

    fn holds(&self, batch: &Batch, row: usize, scratch: &mut String) -> Result<bool, Verdict> {
        Ok(match self {
            Self::All(checks) | Self::Any(checks) => {
                let is_all = matches!(self, Self::All(_));
                // An unreadable cell does not matter where another condition decides.
                let mut undecided = Ok(is_all);
                for check in checks {
                    match check.judge(batch, row, scratch) {
                        unreadable @ Verdict::Unreadable { .. } => undecided = undecided.and(Err(unreadable)),
                        verdict if (verdict == Verdict::Match) != is_all => return Ok(!is_all),
                        _ => {}
                    }
                }
                undecided?
            }
            Self::Filled(field, wanted) => field.value(batch, row).is_some() == *wanted,
            Self::Key(field, test) => test.holds(field.key(batch, row, scratch)?),
            Self::Against(field, comparison, other) => comparison
                .holds(field.key(batch, row, scratch)?.cmp(other.key(batch, row, &mut String::new())?)),
            Self::Part(field, measure, comparison, amount) => {
                comparison.holds(field.measure(batch, row, *measure)?.cmp(amount))
            }
            Self::Gap(field, later, measure, comparison, amount) => {
                let gap = later.measure(batch, row, *measure)? - field.measure(batch, row, *measure)?;
                comparison.holds(gap.cmp(amount))
            }
            Self::Counted(field, counts, comparison, wanted) => {
                let count = field.key(batch, row, scratch).ok().and_then(|key| counts.get(key));
                comparison.holds(count.unwrap_or(&0).cmp(wanted))
            }
        })
    }
}

impl KeyTest {
    fn holds(&self, key: &str) -> bool {
        match self {
            Self::Compare(comparison, value) => comparison.holds(key.cmp(value)),
            Self::Among(values, negated) => values.contains(key) != *negated,
            Self::Contains(place, text, negated) => place.finds(text, key) != *negated,
        }
    }
}

/// How many matching records hold each key.
fn counts(related: &Related, zone: &TimeZone, records: Records<'_>) -> Result<HashMap<String, u64>> {
    let (inner, theirs) =
        (Evaluator::new(&related.filter, zone, records)?, Getter::new(&related.theirs, zone, records)?);
    let mut counts = HashMap::new();
    records(&related.theirs.table, &mut |batch| {
        for key in inner.matches(&batch).filter_map(|row| theirs.owned_key(&batch, row)) {
            *counts.entry(key).or_default() += 1;
        }
        Ok(())
    })?;
    Ok(counts)
}
