//! Gives SQLite the comparisons that it lacks. Only queries call these: no index or view depends on them.

use std::borrow::Cow;
use std::cmp::Ordering;

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};
use rowlift_query::Sum;
use rusqlite::functions::{Aggregate, Context, FunctionFlags};
use rusqlite::types::{Value, ValueRef};
use rusqlite::{Connection, Result};

use super::keys;

/// A zone as `rowlift_seconds` takes it: its name, or its offset in seconds.
pub fn zone_name(zone: &TimeZone) -> String {
    zone.iana_name().map_or_else(|| zone.to_offset(Timestamp::UNIX_EPOCH).seconds().to_string(), Into::into)
}

fn zone(name: &str) -> Option<TimeZone> {
    match name.parse() {
        Ok(seconds) => Offset::from_seconds(seconds).ok().map(TimeZone::fixed),
        Err(_) => TimeZone::get(name).ok(),
    }
}

/// None if it is empty.
pub(super) fn text(value: ValueRef<'_>) -> Option<Cow<'_, str>> {
    match value {
        ValueRef::Text([]) | ValueRef::Null | ValueRef::Blob(_) => None,
        ValueRef::Text(bytes) => {
            // The strict check is much the faster.
            Some(str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed))
        }
        ValueRef::Integer(integer) => Some(integer.to_string().into()),
        ValueRef::Real(float) => Some(float.to_string().into()),
    }
}

pub fn register(connection: &Connection) -> Result<()> {
    let flags =
        FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC | FunctionFlags::SQLITE_DIRECTONLY;
    keys::register(connection, flags)?;
    connection.create_scalar_function("rowlift_seconds", 2, flags, |call| {
        let time = text(call.get_raw(0)).zip(text(call.get_raw(1)).and_then(|name| zone(&name)));
        Ok(time.and_then(|(time, zone)| rowlift_query::local_seconds(&time, &zone)))
    })?;
    connection.create_aggregate_function("rowlift_sum", 1, flags, Summing)?;
    connection.create_aggregate_function("rowlift_min", 2, flags, Extreme(Ordering::Less))?;
    connection.create_aggregate_function("rowlift_max", 2, flags, Extreme(Ordering::Greater))
}

struct Summing;

impl Aggregate<Sum, Option<String>> for Summing {
    fn init(&self, _: &mut Context<'_>) -> Result<Sum> {
        Ok(Sum::default())
    }

    fn step(&self, call: &mut Context<'_>, sum: &mut Sum) -> Result<()> {
        text(call.get_raw(0)).into_iter().for_each(|number| sum.add(&number));
        Ok(())
    }

    fn finalize(&self, _: &mut Context<'_>, sum: Option<Sum>) -> Result<Option<String>> {
        Ok(sum.and_then(|sum| sum.total()))
    }
}

/// Takes a key and a value, and gives the value whose key lies furthest in this direction.
struct Extreme(Ordering);

/// The key and the text by which the value was ranked, and the value.
type Best = Option<(String, String, Value)>;

impl Aggregate<Best, Option<Value>> for Extreme {
    fn init(&self, _: &mut Context<'_>) -> Result<Best> {
        Ok(None)
    }

    fn step(&self, call: &mut Context<'_>, best: &mut Best) -> Result<()> {
        if let Some((key, value)) = text(call.get_raw(0)).zip(text(call.get_raw(1)))
            && best.as_ref().is_none_or(|best| (&*key, &*value).cmp(&(&best.0, &best.1)) == self.0)
        {
            *best = Some((key.into_owned(), value.into_owned(), call.get(1)?));
        }
        Ok(())
    }

    fn finalize(&self, _: &mut Context<'_>, best: Option<Best>) -> Result<Option<Value>> {
        Ok(best.flatten().map(|(_, _, value)| value))
    }
}
