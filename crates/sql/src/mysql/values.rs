//! Canonical text to MySQL's values and back.

use std::fmt::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use mysql_async::consts::ColumnType::{self, *};
use mysql_async::{Row, Value};
use rowlift_model::{Batch, Cell, Kind};

use crate::canonical::{push_date, push_time, seconds};
use crate::statement::Param;

/// Numbers go as numbers: against text, MySQL may compare a long integer as a float.
pub fn bound(param: &Param<'_>) -> Value {
    let (kind, text) = match *param {
        Param::Integer(integer) => return Value::Int(integer),
        Param::Blob(bytes) => return bytes.into(),
        Param::Value(kind, Cell::Text(text) | Cell::Number(text)) => (kind, text),
        Param::Value(..) => return Value::NULL,
    };
    match (kind, text) {
        (Kind::Boolean, "true" | "false") => Value::Int((text == "true").into()),
        (Kind::Integer | Kind::Boolean, _) if let Ok(integer) = text.parse() => Value::Int(integer),
        (Kind::Integer, _) if let Ok(integer) = text.parse() => Value::UInt(integer),
        (Kind::Float, _) if let Ok(float) = text.parse() => Value::Double(float),
        (Kind::Binary, _) if let Ok(bytes) = BASE64_STANDARD.decode(text) => Value::Bytes(bytes),
        _ => text.into(),
    }
}

/// What a column of a result holds.
pub fn kind(column: &mysql_async::Column) -> Kind {
    const BINARY: u16 = 63;
    match column.column_type() {
        MYSQL_TYPE_TINY | MYSQL_TYPE_SHORT | MYSQL_TYPE_INT24 | MYSQL_TYPE_LONG | MYSQL_TYPE_LONGLONG
        | MYSQL_TYPE_YEAR | MYSQL_TYPE_BIT => Kind::Integer,
        MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => Kind::Decimal,
        MYSQL_TYPE_FLOAT | MYSQL_TYPE_DOUBLE => Kind::Float,
        MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE => Kind::Date,
        MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP => Kind::DateTime,
        MYSQL_TYPE_TIME => Kind::Time,
        MYSQL_TYPE_JSON => Kind::Json,
        _ if column.character_set() == BINARY => Kind::Binary,
        _ => Kind::Text,
    }
}

#[derive(Default)]
pub struct Decoder {
    /// Whether an instant ends in `Z`, as it must where no column's type goes with it.
    pub marks_instants: bool,
    text: String,
}

impl Decoder {
    pub fn push_row(&mut self, batch: &mut Batch, row: &Row, kinds: &[Kind]) {
        for (at, (column, &kind)) in row.columns_ref().iter().zip(kinds).enumerate() {
            batch.push(self.cell(row.as_ref(at).unwrap_or(&Value::NULL), column.column_type(), kind));
        }
    }

    #[inline]
    fn cell<'a>(&'a mut self, value: &'a Value, sent_as: ColumnType, kind: Kind) -> Cell<'a> {
        let text = &mut self.text;
        text.clear();
        match *value {
            Value::NULL => return Cell::Empty,
            Value::Int(number) => return integer(text, number.into(), kind),
            Value::UInt(number) => return integer(text, number.into(), kind),
            Value::Bytes(ref bits) if sent_as == MYSQL_TYPE_BIT => {
                return integer(
                    text,
                    bits.iter().take(8).fold(0, |sum, &byte| sum << 8 | i128::from(byte)),
                    kind,
                );
            }
            Value::Float(float) => return number(text, float),
            Value::Double(float) => return number(text, float),
            Value::Bytes(ref bytes) => match (kind, str::from_utf8(bytes)) {
                (Kind::Binary, _) | (_, Err(_)) => BASE64_STANDARD.encode_string(bytes, text),
                (Kind::Decimal | Kind::Integer, Ok(digits)) => return Cell::Number(digits),
                (_, Ok(text)) => return Cell::Text(text),
            },
            Value::Date(year, month, day, hours, minutes, whole, microseconds) => {
                push_date(text, year.into(), month.into(), day.into());
                if !matches!(sent_as, MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE) {
                    text.push(' ');
                    push_time(text, seconds(hours.into(), minutes, whole), microseconds.saturating_mul(1000));
                    text.extend(
                        (self.marks_instants && sent_as == MYSQL_TYPE_TIMESTAMP && year > 0).then_some('Z'),
                    );
                }
            }
            Value::Time(is_negative, days, hours, minutes, whole, microseconds) => {
                text.extend(is_negative.then_some('-'));
                let hours = days.saturating_mul(24).saturating_add(hours.into());
                push_time(text, seconds(hours, minutes, whole), microseconds.saturating_mul(1000));
            }
        }
        Cell::Text(text)
    }
}

/// A TINYINT(1) may hold more than 0 and 1.
fn integer(text: &mut String, integer: i128, kind: Kind) -> Cell<'_> {
    match (kind, integer) {
        (Kind::Boolean, 0) => Cell::Text("false"),
        (Kind::Boolean, 1) => Cell::Text("true"),
        _ => number(text, integer),
    }
}

fn number(text: &mut String, number: impl std::fmt::Display) -> Cell<'_> {
    _ = write!(text, "{number}");
    Cell::Number(text)
}
