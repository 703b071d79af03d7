//! Conditions on dates and times.

use std::sync::Arc;

use jiff::Span;
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use rowlift_model::{Error, Kind, Result, Table};

use super::Binder;
use super::condition::{Operand, misfit, mismatch, word};
use crate::bound::{Field, Filter, Test};
use crate::calendar::{LONGEST_MONTH, Measure, Unit};
use crate::key::{self, Class};
use crate::operator::{Comparison, Operator};
use crate::script::{self, Answer};
use crate::syntax::Value;

impl Binder<'_> {
    /// The operand on the field's own clock: UTC for a datetime, the caller's for a date or staged text.
    pub(super) fn moment(&self, field: &Field, operand: &Operand) -> Result<DateTime> {
        let zone = if field.is_utc() { &TimeZone::UTC } else { &self.caller.zone };
        match operand {
            Answer::Text(text) => key::moment(text.trim(), zone).ok_or_else(|| misfit(field, text)),
            Answer::Time(time) | Answer::End(time) => Some(zone.to_datetime(time.timestamp()))
                .filter(|time| time.year() > 0)
                .ok_or_else(out_of_range),
        }
    }

    pub(super) fn before_or_after(
        &self,
        field: Field,
        comparison: Comparison,
        operand: &Operand,
    ) -> Result<Filter> {
        use Comparison::{AtLeast, AtMost, Greater, Less};
        let time = self.moment(&field, operand)?;
        let test = match (field.kind(), comparison, operand) {
            // A date is its midnight, which no later time of that day can equal.
            (Kind::Date, _, _) => {
                let comparison = match comparison {
                    Less if time.time() != Time::MIN => AtMost,
                    AtLeast if time.time() != Time::MIN => Greater,
                    _ => comparison,
                };
                Test::Compare(comparison, time.date().to_string())
            }
            (_, AtMost | Greater, Answer::End(_)) if time.subsec_nanosecond() == 0 => Test::Compare(
                comparison,
                key::moment_text(time.saturating_add(Span::new().microseconds(999_999))),
            ),
            _ => Test::Compare(comparison, key::moment_text(time)),
        };
        Ok(Filter::Test(field, test))
    }

    pub(super) fn dated(
        &mut self,
        table: &Arc<Table>,
        field: Field,
        operator: Operator,
        values: &[Value],
    ) -> Result<Filter> {
        let field = as_date(operator, field)?;
        match (operator, values) {
            (Operator::On | Operator::NotOn, _) => {
                let (start, end) = match values {
                    [_label, start, end] => (self.operand(start)?, self.operand(end)?),
                    _ => self.labelled(values.first().map_or("", word))?,
                };
                self.range(&field, start, end, operator == Operator::NotOn)
            }
            (Operator::Relative, [code, unit, side, count]) => {
                let (comparison, unit) = (comparison(word(code))?, Unit::named(word(unit))?);
                let count =
                    whole(word(count))? * if is_first(word(side), ["ago", "ahead"])? { -1 } else { 1 };
                let then = unit.shift(&self.caller.clock(), count).ok_or_else(out_of_range)?;
                if comparison != Comparison::Equal {
                    return self.compare(&field, comparison, Answer::Time(then));
                }
                let (start, end) = unit.start(&then).zip(unit.end(&then)).ok_or_else(out_of_range)?;
                self.range(&field, Answer::Time(start), Answer::End(end), false)
            }
            (Operator::DatePart, [_label, call]) => Ok(Filter::Test(field, date_part(word(call))?)),
            (Operator::Field(comparison), [other, unit]) => {
                let earlier = as_date(operator, self.walk(table, word(other))?)?;
                let measure = Measure::Period(Unit::named(word(unit))?);
                Ok(Filter::Test(earlier, Test::Gap { measure, later: field, comparison, amount: 0 }))
            }
            (Operator::MoreThan | Operator::LessThan, [other, unit, side, count]) => {
                let other = as_date(operator, self.walk(table, word(other))?)?;
                let is_before = is_first(word(side), ["before", "after"])?;
                let (earlier, later) = if is_before { (field, other) } else { (other, field) };
                let (unit, count) = (Unit::named(word(unit))?, whole(word(count))?);
                let (measure, length) = match unit.is_monthly() {
                    true => (Measure::MonthClock, unit.length() * LONGEST_MONTH),
                    false => (Measure::Seconds, unit.length()),
                };
                let gap = |comparison, count: i64| {
                    let test =
                        Test::Gap { measure, later: later.clone(), comparison, amount: count * length };
                    Filter::Test(earlier.clone(), test)
                };
                Ok(match operator {
                    Operator::MoreThan => gap(Comparison::AtLeast, count + 1),
                    _ => Filter::all([gap(Comparison::AtLeast, 0), gap(Comparison::Less, count)]),
                })
            }
            _ => Err(mismatch(operator, &field)),
        }
    }

    /// The ends of `Today`, `Last 7 days` or `2024-03-01`.
    fn labelled(&self, label: &str) -> Result<(Operand, Operand)> {
        let zone = &self.caller.zone;
        let day = || {
            let time = zone.to_zoned_datetime(key::moment(label, zone)?).ok()?;
            Unit::Day.start(&time).zip(Unit::Day.end(&time))
        };
        let (start, end) = self.caller.period(label).or_else(day).ok_or_else(|| {
            Error::usage(format!("`{label}` is not a day or a period")).suggest(
                label,
                ["Today", "Yesterday", "This week", "Last month", "Last 7 days", "2024-03-01"],
            )
        })?;
        Ok((Answer::Time(start), Answer::End(end)))
    }
}

fn as_date(operator: Operator, field: Field) -> Result<Field> {
    match field.class == Class::Moment || field.is_staged() {
        true => Ok(field.compared_as(Class::Moment)),
        false => Err(mismatch(operator, &field).help("name a date or datetime field")),
    }
}

fn out_of_range() -> Error {
    Error::usage("the time is outside the years 1 to 9999").help("use a smaller number")
}

fn whole(text: &str) -> Result<i64> {
    let count = text.trim().parse::<i32>().map(i64::from);
    count.map_err(|_| Error::usage(format!("`{text}` is not a whole number")).help("write a count such as 3"))
}

fn is_first(word: &str, words: [&str; 2]) -> Result<bool> {
    let place = words.iter().position(|known| *known == word);
    place
        .map(|place| place == 0)
        .ok_or_else(|| Error::usage(format!("`{word}` is not a direction")).suggest(word, words))
}

fn comparison(code: &str) -> Result<Comparison> {
    Comparison::abbreviated(code).ok_or_else(|| {
        Error::usage(format!("`{code}` is not a comparison")).help("write `GT`, `GE`, `LT`, `LE` or `EE`")
    })
}

fn date_part(call: &str) -> Result<Test> {
    const DAYS: &[&str] = &["sun", "mon", "tue", "wed", "thu", "fri", "sat"];
    const MONTHS: &[&str] =
        &["", "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
    const PARTS: [(&str, Measure, &[&str]); 6] = [
        ("hour", Measure::Hour, &[]),
        ("dayofweek", Measure::Weekday, DAYS),
        ("week", Measure::Week, &[]),
        ("month", Measure::Month, MONTHS),
        ("quarter", Measure::Quarter, &[]),
        ("year", Measure::Year, &[]),
    ];
    let parsed = script::call(call);
    let Some(("datePart", &[part, value, code])) =
        parsed.as_ref().map(|(name, arguments)| (*name, &arguments[..]))
    else {
        return Err(Error::usage("`DATEPART` needs a call of `gs.datePart`")
            .help("write it as `DATEPARTMarch@javascript:gs.datePart('month','mar','EE')`"));
    };
    let (_, measure, names) = PARTS.into_iter().find(|(name, ..)| *name == part).ok_or_else(|| {
        Error::usage(format!("`{part}` is not a part of a date")).suggest(part, PARTS.map(|(name, ..)| name))
    })?;
    let named =
        value.get(..3).and_then(|start| names.iter().position(|name| name.eq_ignore_ascii_case(start)));
    Ok(Test::Part(measure, comparison(code)?, named.map_or_else(|| whole(value), |place| Ok(place as i64))?))
}
