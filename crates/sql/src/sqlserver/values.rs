//! SQL Server's values as text.

use std::fmt::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rowlift_model::{Cell, Kind};
use tiberius::time::{DateTime2, Time};
use tiberius::{ColumnData, ColumnType, Row};

use crate::canonical::{date_after_2000, push_date, push_time};
use crate::source::Outlet;

/// The days from each of its two epochs to 2000-01-01.
const SINCE_1900: i64 = 36_524;
const SINCE_YEAR_1: i64 = 730_119;
/// The client hands `money` over as a float, which has all four places only below this.
const EXACT_MONEY: f64 = 2e11;

pub fn kind(of: ColumnType) -> Kind {
    use ColumnType::*;
    match of {
        Int1 | Int2 | Int4 | Int8 | Intn => Kind::Integer,
        Decimaln | Numericn | Money | Money4 => Kind::Decimal,
        Float4 | Float8 | Floatn => Kind::Float,
        Daten => Kind::Date,
        Datetime | Datetime2 | Datetime4 | Datetimen | DatetimeOffsetn => Kind::DateTime,
        BigBinary | BigVarBin => Kind::Binary,
        _ => Kind::Other,
    }
}

pub fn push_row(outlet: &mut Outlet<'_>, row: &Row) {
    let mut text = String::new();
    for (at, (column, value)) in row.cells().enumerate() {
        match cell(&mut text, column.column_type(), value) {
            Some(cell) => outlet.cells.push(cell),
            None => outlet.push_fault(
                at,
                "holds a value that cannot be read exactly; cast it to decimal or text in a `query`",
            ),
        }
    }
}

fn cell<'a>(text: &'a mut String, of: ColumnType, value: &'a ColumnData<'_>) -> Option<Cell<'a>> {
    text.clear();
    let number = |text: &'a mut String, number: &dyn std::fmt::Display| {
        write!(text, "{number}").ok()?;
        Some(Cell::Number(text))
    };
    match value {
        ColumnData::U8(Some(integer)) => return number(text, integer),
        ColumnData::I16(Some(integer)) => return number(text, integer),
        ColumnData::I32(Some(integer)) => return number(text, integer),
        ColumnData::I64(Some(integer)) => return number(text, integer),
        ColumnData::F32(Some(float)) => return number(text, float),
        ColumnData::F64(Some(money)) if kind(of) == Kind::Decimal => {
            return number(text, &format_args!("{money:.4}")).filter(|_| money.abs() < EXACT_MONEY);
        }
        ColumnData::F64(Some(float)) => return number(text, float),
        ColumnData::Numeric(Some(whole)) if whole.scale() == 0 => return number(text, &whole.value()),
        ColumnData::Numeric(Some(decimal)) => return number(text, decimal),
        ColumnData::Bit(Some(flag)) => return Some(Cell::Text(if *flag { "true" } else { "false" })),
        ColumnData::String(Some(string)) => return Some(Cell::Text(string)),
        ColumnData::Xml(Some(xml)) => write!(text, "{xml}").ok()?,
        ColumnData::Guid(Some(id)) => write!(text, "{id:X}").ok()?,
        ColumnData::Binary(Some(bytes)) => BASE64_STANDARD.encode_string(bytes, text),
        ColumnData::Date(Some(day)) => date(text, i64::from(day.days()) - SINCE_YEAR_1)?,
        ColumnData::Time(Some(time)) => clock(text, nanoseconds(*time)?),
        // It counts 300ths of a second, and prints them to the nearest millisecond.
        ColumnData::DateTime(Some(at)) => {
            let milliseconds = (i64::from(at.seconds_fragments()) * 10 + 1) / 3;
            moment(text, i64::from(at.days()) - SINCE_1900, milliseconds * 1_000_000)?;
        }
        ColumnData::SmallDateTime(Some(at)) => {
            moment(
                text,
                i64::from(at.days()) - SINCE_1900,
                i64::from(at.seconds_fragments()) * 60 * BILLION,
            )?;
        }
        ColumnData::DateTime2(Some(at)) => shifted(text, *at, 0)?,
        // It is sent in UTC, with the offset beside it.
        ColumnData::DateTimeOffset(Some(at)) => {
            let minutes = i64::from(at.offset());
            shifted(text, at.datetime2(), minutes)?;
            write!(
                text,
                "{}{:02}:{:02}",
                if minutes < 0 { '-' } else { '+' },
                minutes.abs() / 60,
                minutes.abs() % 60
            )
            .ok()?;
        }
        _ => return Some(Cell::Empty),
    }
    Some(Cell::Text(text))
}

const BILLION: i64 = 1_000_000_000;

fn nanoseconds(time: Time) -> Option<i64> {
    i64::try_from(time.increments()).ok()?.checked_mul(10_i64.pow(9_u32.checked_sub(time.scale().into())?))
}

fn date(text: &mut String, days: i64) -> Option<()> {
    let (year, month, day) = date_after_2000(days)?;
    push_date(text, year.try_into().ok()?, month, day);
    Some(())
}

fn clock(text: &mut String, nanoseconds: i64) {
    push_time(text, (nanoseconds / BILLION) as u32, (nanoseconds % BILLION) as u32);
}

fn moment(text: &mut String, days: i64, nanoseconds: i64) -> Option<()> {
    const DAY: i64 = 86_400 * BILLION;
    date(text, days + nanoseconds.div_euclid(DAY))?;
    text.push(' ');
    clock(text, nanoseconds.rem_euclid(DAY));
    Some(())
}

fn shifted(text: &mut String, at: DateTime2, minutes: i64) -> Option<()> {
    moment(
        text,
        i64::from(at.date().days()) - SINCE_YEAR_1,
        nanoseconds(at.time())?.checked_add(minutes * 60 * BILLION)?,
    )
}

#[cfg(test)]
mod tests {
    use tiberius::numeric::Numeric;
    use tiberius::time::{Date, DateTime, DateTimeOffset, SmallDateTime};

    use super::*;

    #[test]
    fn values_read_as_the_server_prints_them() {
        use ColumnData as Sent;
        let late = DateTime2::new(Date::new(738_945), Time::new(846_001_234_567, 7));
        let id = "6F9619FF-8B86-D011-B42D-00C04FC964FF";
        let decimal = |value, scale| Sent::Numeric(Some(Numeric::new_with_scale(value, scale)));
        for (value, expected) in [
            (decimal(10_i128.pow(38) - 1, 10), Cell::Number("9999999999999999999999999999.9999999999")),
            (decimal(-5, 2), Cell::Number("-0.05")),
            (decimal(7, 0), Cell::Number("7")),
            (Sent::F32(Some(0.1)), Cell::Number("0.1")),
            (Sent::Guid(id.parse().ok()), Cell::Text(id)),
            (Sent::Binary(Some(vec![0, 255].into())), Cell::Text("AP8=")),
            (Sent::String(Some("".into())), Cell::Text("")),
            (Sent::String(None), Cell::Empty),
            (Sent::Date(Some(Date::new(0))), Cell::Text("0001-01-01")),
            (Sent::DateTime(Some(DateTime::new(-53_690, 2))), Cell::Text("1753-01-01 00:00:00.007")),
            (Sent::SmallDateTime(Some(SmallDateTime::new(0, 61))), Cell::Text("1900-01-01 01:01:00")),
            (Sent::DateTime2(Some(late)), Cell::Text("2024-03-01 23:30:00.1234567")),
            (
                Sent::DateTimeOffset(Some(DateTimeOffset::new(late, 330))),
                Cell::Text("2024-03-02 05:00:00.1234567+05:30"),
            ),
        ] {
            assert_eq!(cell(&mut String::new(), ColumnType::Null, &value), Some(expected));
        }
    }

    #[test]
    fn money_is_exact_or_fails_its_row() {
        let money = |amount| {
            cell(&mut String::new(), ColumnType::Money, &ColumnData::F64(Some(amount)))
                .map(|cell| cell.as_str().to_owned())
        };
        assert_eq!(money(1_999_999_999_999_999.0 / 1e4).unwrap(), "199999999999.9999");
        assert_eq!(money(9e14), None);
    }
}
