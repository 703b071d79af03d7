//! Values as an instance spells them, and in their canonical form.

use std::borrow::Cow;

use jiff::Timestamp;
use rowlift_model::{Batch, Cell, Column, Kind, read_time, time_text};
use serde_json::Value;

use super::Row;

/// The stored value of a field in any of its shapes.
pub(super) fn text(value: &Value) -> Option<&str> {
    value.get("value").unwrap_or(value).as_str()
}

pub(super) fn field<'a>(row: &'a Row, name: &str) -> &'a str {
    row.get(name).and_then(text).unwrap_or_default()
}

fn canonical(kind: Kind, wire: &str) -> Cow<'_, str> {
    let read = || match kind {
        Kind::Duration if wire.contains(':') => Some(read_time(wire)?.as_millisecond().to_string()),
        Kind::List if !wire.starts_with('[') => serde_json::to_string(&Vec::from_iter(wire.split(','))).ok(),
        _ => None,
    };
    read().map_or(Cow::Borrowed(wire), Cow::Owned)
}

/// Or why the instance could not hold it.
pub(super) fn wire<'a>(column: &Column, cell: Cell<'a>) -> Result<Cow<'a, str>, String> {
    let misfit = |why: &str| format!("`{}` {why}", column.name);
    match (column.kind, cell.as_str()) {
        (Kind::Duration, text) if !text.is_empty() => {
            let milliseconds = text.parse::<i64>().ok().filter(|length| *length >= 0 && length % 1000 == 0);
            let end = milliseconds.and_then(|length| Timestamp::from_millisecond(length).ok());
            end.map(|end| time_text(end).into()).ok_or_else(|| misfit("holds only whole seconds from 0 up"))
        }
        (Kind::List, text) if !text.is_empty() => {
            let items: Vec<String> = serde_json::from_str(text).unwrap_or_default();
            match items.iter().any(|item| item.contains(',')) {
                true => Err(misfit("cannot hold an item that has a comma")),
                false => Ok(items.join(",").into()),
            }
        }
        (_, text) => Ok(text.into()),
    }
}

/// Adds a record's cells. A field that access rules have left out is absent, not empty.
pub(super) fn push_record<'a>(batch: &mut Batch, row: &Row, columns: impl Iterator<Item = &'a Column>) {
    for column in columns {
        match row.get(&column.name).map(|value| text(value).unwrap_or_default()) {
            None => batch.push(Cell::Absent),
            Some("") => batch.push(Cell::Empty),
            Some(wire) => batch.push(Cell::Text(&canonical(column.kind, wire))),
        }
    }
}
