//! Parameters. They go as text of no stated type, which the server reads as whatever the statement needs.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::BytesMut;
use rowlift_model::{Cell, Kind};
use tokio_postgres::types::{Format, IsNull, ToSql, Type, to_sql_checked};

use crate::statement::{Param, Statement};

#[derive(Debug)]
pub enum Bound<'a> {
    Text(Option<Cow<'a, str>>),
    Bytes(&'a [u8]),
}

pub fn of<'a>(statement: &Statement<'a>) -> Vec<Bound<'a>> {
    let bound = |param: &Param<'a>| match *param {
        Param::Value(kind, cell) => Bound::Text(cell.text().map(|text| literal(kind, text))),
        Param::Integer(integer) => Bound::Text(Some(integer.to_string().into())),
        Param::Blob(bytes) => Bound::Bytes(bytes),
    };
    statement.params.iter().map(bound).collect()
}

/// Canonical text as the server reads it.
fn literal(kind: Kind, text: &str) -> Cow<'_, str> {
    match kind {
        // A column with no zone ignores the offset.
        Kind::DateTime if let Some(clock) = text.strip_suffix(" BC") => format!("{clock}+00 BC").into(),
        Kind::DateTime if text.ends_with(|c: char| c.is_ascii_digit()) => format!("{text}+00").into(),
        Kind::Binary if let Ok(bytes) = BASE64_STANDARD.decode(text) => {
            format!("\\x{}", const_hex::encode(bytes)).into()
        }
        _ => text.into(),
    }
}

/// An array of these cells. A NUL in one makes the server refuse it.
pub fn array<'a>(kind: Kind, cells: impl Iterator<Item = Cell<'a>>) -> Bound<'static> {
    let mut array = String::from("{");
    for cell in cells {
        match cell.text().map(|text| literal(kind, text)) {
            None => array.push_str("NULL,"),
            Some(text) if text.bytes().any(|byte| matches!(byte, b'"' | b'\\')) => {
                array.extend(["\"", &text.replace('\\', "\\\\").replace('"', "\\\""), "\","]);
            }
            Some(text) => array.extend(["\"", &text, "\","]),
        }
    }
    array.truncate(array.trim_end_matches(',').len());
    Bound::Text(Some((array + "}").into()))
}

impl ToSql for Bound<'_> {
    fn to_sql(
        &self,
        _: &Type,
        out: &mut BytesMut,
    ) -> Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        match self {
            Bound::Text(None) => return Ok(IsNull::Yes),
            Bound::Text(Some(text)) => out.extend_from_slice(text.as_bytes()),
            Bound::Bytes(bytes) => out.extend_from_slice(bytes),
        }
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        if matches!(self, Bound::Bytes(_)) { Format::Binary } else { Format::Text }
    }

    to_sql_checked!();
}
