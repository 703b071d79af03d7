//! Reads a request's body, and a record's fields from it.

use axum::body::{Body, Bytes};
use axum::extract::multipart::MultipartError;
use axum::http::StatusCode;
use indexmap::IndexMap;
use rowlift_model::Cell;
use rowlift_runner::Fields;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use super::call::Call;
use crate::limits::{BODY_BYTES, too_large};
use crate::{ApiError, ApiResult};

pub fn unreadable(reason: impl ToString) -> ApiError {
    ApiError::bad_request("Exception while reading request").detail(reason.to_string())
}

/// For a form of at most so many bytes. A client that stalls or hangs up is no failure of the server's.
pub fn unreadable_form(error: &MultipartError, most: usize) -> ApiError {
    if error.status() == StatusCode::PAYLOAD_TOO_LARGE {
        return too_large(most);
    }
    // The parser says of any broken body only that it could not read it.
    let mut cause: &dyn std::error::Error = error;
    while let Some(inner) = cause.source() {
        cause = inner;
    }
    unreadable(cause)
}

pub async fn bytes(body: Body, most: usize) -> ApiResult<Bytes> {
    axum::body::to_bytes(body, most).await.map_err(|error| match error.into_inner() {
        error if error.is::<http_body_util::LengthLimitError>() => too_large(most),
        error => unreadable(error),
    })
}

/// No body is an empty object.
pub async fn json<T: DeserializeOwned>(call: &Call, body: Body) -> ApiResult<T> {
    let bytes = bytes(body, BODY_BYTES).await?;
    let is_json =
        |kind: &str| kind.split(';').next().unwrap_or(kind).trim().to_ascii_lowercase().ends_with("json");
    if !bytes.is_empty() && !call.header("content-type").is_none_or(is_json) {
        return Err(ApiError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "Invalid content-type")
            .detail("Send JSON, as application/json"));
    }
    let text = str::from_utf8(if bytes.is_empty() { b"{}" } else { &bytes }).map_err(unreadable)?;
    serde_json::from_str(text).or_else(|error| single_quoted(text).ok_or_else(|| unreadable(error)))
}

/// ServiceNow's samples quote with `'`. Only flat objects are read so, and no number that could lose digits.
fn single_quoted<T: DeserializeOwned>(text: &str) -> Option<T> {
    #[derive(serde::Deserialize, serde::Serialize)]
    #[serde(untagged)]
    enum Plain {
        Text(String),
        Truth(bool),
        Whole(i64),
    }
    /// The parser recurses into brackets, so their number bounds its stack.
    const MOST_BRACKETS: usize = 64;
    (text.matches(['[', '{']).count() <= MOST_BRACKETS).then_some(())?;
    let object: IndexMap<String, Option<Plain>> = json5::from_str(text).ok()?;
    serde_json::from_str(&serde_json::to_string(&object).ok()?).ok()
}

/// A JSON object whose numbers keep their digits.
pub type Object = IndexMap<String, Box<RawValue>>;

/// The text of a JSON value, as a source's cell would hold it; none for `null`.
pub fn text(raw: &RawValue) -> ApiResult<Option<String>> {
    let json = raw.get();
    if json.starts_with('"') || json == "null" {
        return serde_json::from_str(json).map_err(unreadable);
    }
    // A reference as it was read, sent back.
    let object = json.starts_with('{').then(|| serde_json::from_str::<Value>(json).ok()).flatten();
    let is_link =
        |object: &&Value| object["link"].as_str().is_some_and(|link| link.contains("/api/now/table/"));
    Ok(Some(
        object.as_ref().filter(is_link).and_then(|object| object["value"].as_str()).unwrap_or(json).into(),
    ))
}

impl Call {
    /// Gives `write` the fields of a record, as this account may state them.
    pub fn with_fields<T>(
        &self,
        record: &Object,
        write: impl FnOnce(Fields<'_>) -> ApiResult<T>,
    ) -> ApiResult<T> {
        let texts = record.values().map(|raw| text(raw)).collect::<ApiResult<Vec<_>>>()?;
        let values = record.iter().zip(&texts).map(|((name, raw), text)| {
            let is_number = raw.get().starts_with(|first: char| first == '-' || first.is_ascii_digit());
            (name.as_str(), if is_number { Cell::Number(raw.get()) } else { Cell::from(text.as_deref()) })
        });
        write(Fields {
            values: &values.collect::<Vec<_>>(),
            is_local: self.params.flag("sysparm_input_display_value")?,
            readable: &|table| self.account.may_read(table).is_ok(),
        })
    }
}
