//! Canonical text to SQLite's values and back.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rowlift_model::{Batch, Cell, Kind};
use rusqlite::types::{Null, ValueRef};
use rusqlite::{Row, Statement};

use crate::statement::Param;

#[inline]
pub fn bind(statement: &mut Statement<'_>, number: usize, param: Param<'_>) -> rusqlite::Result<()> {
    let (kind, cell) = match param {
        Param::Value(kind, cell) => (kind, cell),
        Param::Integer(integer) => return statement.raw_bind_parameter(number, integer),
        Param::Blob(bytes) => return statement.raw_bind_parameter(number, bytes),
    };
    let Some(text) = cell.text() else { return statement.raw_bind_parameter(number, Null) };
    // SQLite's own reading of a float's text can be off in the last digit.
    let is_number =
        matches!(cell, Cell::Number(_)) || matches!(kind, Kind::Integer | Kind::Float | Kind::Duration);
    match (kind, text) {
        (Kind::Boolean, "true" | "false") => statement.raw_bind_parameter(number, text == "true"),
        (Kind::Binary, _) if let Ok(bytes) = BASE64_STANDARD.decode(text) => {
            statement.raw_bind_parameter(number, bytes)
        }
        _ if is_number && let Ok(integer) = text.parse::<i64>() => {
            statement.raw_bind_parameter(number, integer)
        }
        _ if is_number && let Some(float) = as_float(kind, text) => {
            statement.raw_bind_parameter(number, float)
        }
        _ => statement.raw_bind_parameter(number, text),
    }
}

/// The float that this text is, if that loses none of its digits.
pub fn as_float(kind: Kind, text: &str) -> Option<f64> {
    let float = text.parse::<f64>().ok().filter(|float| !float.is_nan())?;
    let is_exact =
        kind == Kind::Float || float.to_string() == rowlift_model::compare::value(Kind::Decimal, text);
    is_exact.then_some(float)
}

#[inline]
pub fn push_row(batch: &mut Batch, row: &Row<'_>, kinds: &[Kind]) -> rusqlite::Result<()> {
    for (column, &kind) in kinds.iter().enumerate() {
        match (row.get_ref(column)?, kind) {
            (ValueRef::Text(bytes), Kind::Binary) | (ValueRef::Blob(bytes), _) => {
                batch.push(Cell::Text(&BASE64_STANDARD.encode(bytes)))
            }
            (text @ ValueRef::Text(_), _) => batch.push(Cell::Text(text.as_str().map_err(|error| {
                rusqlite::Error::FromSqlConversionFailure(column, text.data_type(), error.into())
            })?)),
            (ValueRef::Null, _) => batch.push(Cell::Empty),
            (ValueRef::Integer(flag @ (0 | 1)), Kind::Boolean) => {
                batch.push(Cell::Text(if flag == 1 { "true" } else { "false" }))
            }
            (ValueRef::Integer(integer), _) => batch.push(Cell::Number(itoa::Buffer::new().format(integer))),
            (ValueRef::Real(float), _) => batch.push(Cell::Number(&float.to_string())),
        }
    }
    Ok(())
}
