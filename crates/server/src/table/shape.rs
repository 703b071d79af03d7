//! Records in ServiceNow's JSON, in which every value is a string.

use std::borrow::Cow;

use axum::http::{HeaderValue, header};
use axum::response::{IntoResponse, Response};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rowlift_model::{Error, Kind, time_text};
use rowlift_query::Field;
use serde::{Serialize, Serializer};

use super::params::Display;
use super::read::Records;
use crate::ApiResult;

pub fn encoded(text: &str) -> impl std::fmt::Display {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');
    utf8_percent_encode(text, RESERVED)
}

pub fn record_url(base: &str, table: &str, id: &str) -> String {
    format!("{base}/api/now/table/{}/{}", encoded(table), encoded(id))
}

pub fn reply(body: &impl Serialize) -> ApiResult<Response> {
    let bytes = serde_json::to_vec(body).map_err(|error| Error::system(error.to_string()))?;
    Ok(([(header::CONTENT_TYPE, HeaderValue::from_static("application/json;charset=UTF-8"))], bytes)
        .into_response())
}

pub fn result(result: impl Serialize) -> ApiResult<Response> {
    #[derive(Serialize)]
    struct Envelope<T> {
        result: T,
    }
    reply(&Envelope { result })
}

/// A stored value as ServiceNow spells it, where that loses nothing. Either form can be written back.
pub fn wire<'a>(field: &Field, text: &'a str) -> Cow<'a, str> {
    const YEAR: i64 = 365 * 86_400_000;
    let spelled = match field.kind() {
        Kind::Duration => text
            .parse()
            .ok()
            .filter(|milliseconds| (0..YEAR).contains(milliseconds) && milliseconds % 1000 == 0)
            .and_then(|milliseconds| jiff::Timestamp::from_millisecond(milliseconds).ok())
            .map(time_text),
        Kind::List => serde_json::from_str::<Vec<String>>(text)
            .ok()
            .filter(|items| !items.iter().any(|item| item.contains([',', '[', '"'])))
            .map(|items| items.join(",")),
        _ => None,
    };
    spelled.map_or(Cow::Borrowed(text), Cow::Owned)
}

impl Records {
    /// Each field of a record, with its stored value and its display value, if that was read.
    pub fn values(&self, record: usize) -> impl Iterator<Item = (&Field, Cow<'_, str>, &str)> {
        let step = if self.display == Display::Stored { 1 } else { 2 };
        self.fields.iter().enumerate().step_by(step).map(move |(at, field)| {
            let cell = |at| self.cells.get(record, at).as_str();
            (field, wire(field, cell(at)), cell(at + step - 1))
        })
    }

    /// References are linked under `base`, if there is one.
    pub fn shaped<'a>(&'a self, base: Option<&'a str>) -> impl Iterator<Item = Record<'a>> {
        (0..self.cells.len()).map(move |record| Record { records: self, record, base })
    }
}

pub struct Record<'a> {
    records: &'a Records,
    record: usize,
    base: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Shape<'a> {
    Plain(Cow<'a, str>),
    Parts {
        #[serde(skip_serializing_if = "Option::is_none")]
        display_value: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        link: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        value: Option<Cow<'a, str>>,
    },
}

impl Serialize for Record<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.records.values(self.record).map(|(field, value, shown)| {
            let to = field
                .definition()
                .reference
                .as_ref()
                .filter(|_| field.kind() != Kind::List && !value.is_empty());
            let link = self.base.zip(to).map(|(base, to)| record_url(base, &to.table, &value));
            let shape = match (self.records.display, link) {
                (Display::Stored, None) => Shape::Plain(value),
                (Display::Shown, None) => Shape::Plain(shown.into()),
                (display, link) => Shape::Parts {
                    display_value: (display != Display::Stored).then_some(shown),
                    link,
                    value: (display != Display::Shown).then_some(value),
                },
            };
            (&field.name, shape)
        }))
    }
}
