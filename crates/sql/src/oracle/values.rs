//! Oracle's values as text.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use oracledb::{DbType, JsonValue, OracleIntervalDS, OracleIntervalYM, OracleTimestamp, Row};
use rowlift_model::{Cell, Error, Kind, Result};

use crate::canonical::{push_date, push_time, seconds};
use crate::source::Outlet;

pub fn kind(of: &DbType) -> Kind {
    match of {
        _ if of == oracledb::DB_TYPE_NUMBER || of == oracledb::DB_TYPE_BINARY_INTEGER => Kind::Decimal,
        _ if of == oracledb::DB_TYPE_BINARY_FLOAT || of == oracledb::DB_TYPE_BINARY_DOUBLE => Kind::Float,
        _ if of == oracledb::DB_TYPE_BOOLEAN => Kind::Boolean,
        _ if of == oracledb::DB_TYPE_JSON => Kind::Json,
        // Its DATE has a time of day too.
        _ if of.is_date_type() => Kind::DateTime,
        _ if of.is_binary_type() || of == oracledb::DB_TYPE_BLOB => Kind::Binary,
        _ => Kind::Text,
    }
}

pub fn push_row(outlet: &mut Outlet<'_>, row: &Row) -> Result<()> {
    for (at, column) in row.columns().iter().enumerate() {
        let text = text(row, at, column.db_type()).map_err(|error| {
            Error::input(format!("cannot read `{}`: {error}", column.name()))
                .help("cast it to text in a `query`")
        })?;
        outlet.cells.push(match (kind(column.db_type()), text.as_deref()) {
            (Kind::Decimal | Kind::Float, Some(number)) => Cell::Number(number),
            (_, text) => text.into(),
        });
    }
    Ok(())
}

fn text(row: &Row, at: usize, of: &DbType) -> Result<Option<String>, oracledb::Error> {
    fn shown(value: Option<impl ToString>) -> Option<String> {
        value.map(|value| value.to_string())
    }
    Ok(match kind(of) {
        Kind::Float if of == oracledb::DB_TYPE_BINARY_FLOAT => shown(row.get::<Option<f32>>(at)?),
        Kind::Float => shown(row.get::<Option<f64>>(at)?),
        Kind::Boolean => shown(row.get::<Option<bool>>(at)?),
        Kind::DateTime => row.get::<Option<OracleTimestamp>>(at)?.map(moment),
        Kind::Binary => row.get::<Option<&[u8]>>(at)?.map(|bytes| BASE64_STANDARD.encode(bytes)),
        Kind::Json => row.get::<Option<JsonValue>>(at)?.as_ref().map(json),
        _ if of == oracledb::DB_TYPE_INTERVAL_DS => shown(row.get::<Option<OracleIntervalDS>>(at)?),
        _ if of == oracledb::DB_TYPE_INTERVAL_YM => shown(row.get::<Option<OracleIntervalYM>>(at)?),
        _ => row.get(at)?,
    })
}

fn moment(at: OracleTimestamp) -> String {
    let mut text = String::from(if at.year() < 0 { "-" } else { "" });
    push_date(&mut text, at.year().unsigned_abs().into(), at.month().into(), at.day().into());
    text.push(' ');
    push_time(&mut text, seconds(at.hour().into(), at.minute(), at.second()), at.nanoseconds());
    text.extend(at.is_utc().then_some('Z'));
    text
}

/// Written by hand, since `serde_json` would pass a number through a float.
fn json(value: &JsonValue) -> String {
    let string = |text: &str| serde_json::Value::from(text).to_string();
    match value {
        JsonValue::Null => "null".into(),
        JsonValue::Boolean(flag) => flag.to_string(),
        JsonValue::Number(number) => number.to_string(),
        JsonValue::BinaryFloat(float) => float.to_string(),
        JsonValue::BinaryDouble(float) => float.to_string(),
        JsonValue::String(text) => string(text),
        JsonValue::Timestamp(at) => string(&moment(*at)),
        JsonValue::IntervalDS(interval) => string(&interval.to_string()),
        JsonValue::IntervalYM(interval) => string(&interval.to_string()),
        JsonValue::Raw(bytes) | JsonValue::JsonId(bytes) => string(&BASE64_STANDARD.encode(bytes)),
        JsonValue::Vector(vector) => string(&format!("{vector:?}")),
        JsonValue::JsonArray(items) => format!("[{}]", items.iter().map(json).collect::<Vec<_>>().join(",")),
        JsonValue::JsonObject(members) => {
            let mut members: Vec<String> =
                members.iter().map(|(name, member)| format!("{}:{}", string(name), json(member))).collect();
            members.sort_unstable();
            format!("{{{}}}", members.join(","))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_keep_their_fraction_and_say_if_they_are_instants() {
        assert_eq!(moment(OracleTimestamp::new_date(2024, 3, 1)), "2024-03-01 00:00:00");
        let instant = OracleTimestamp::new_utc_timestamp(2024, 3, 1, 13, 45, 0, 123_456_789);
        assert_eq!(moment(instant), "2024-03-01 13:45:00.123456789Z");
    }

    #[test]
    fn json_keeps_every_digit() {
        let digits = "1234567890123456789012345678.0123456789";
        let items = vec![JsonValue::Number(digits.parse().unwrap()), JsonValue::String("a\"b".into())];
        let object = [("b".into(), JsonValue::Null), ("a".into(), JsonValue::JsonArray(items))].into();
        assert_eq!(json(&JsonValue::JsonObject(object)), format!(r#"{{"a":[{digits},"a\"b"],"b":null}}"#));
    }

    #[test]
    fn types_have_their_kinds() {
        use oracledb::*;
        let types =
            [DB_TYPE_NUMBER, DB_TYPE_DATE, DB_TYPE_TIMESTAMP_TZ, DB_TYPE_RAW, DB_TYPE_LONG_RAW, DB_TYPE_CLOB];
        assert_eq!(
            types.map(kind),
            [Kind::Decimal, Kind::DateTime, Kind::DateTime, Kind::Binary, Kind::Binary, Kind::Text]
        );
    }
}
