//! `tinyurl`: a short key that stands for the parameters of a long URL.

use std::sync::Mutex;

use aws_lc_rs::digest::{SHA256, digest};
use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use indexmap::IndexMap;
use serde::Deserialize;

use super::body;
use super::call::Call;
use super::params::Params;
use super::shape::{encoded, result};
use crate::app::locked;
use crate::{ApiError, ApiResult};

/// Room for the longest query, with its escapes.
const LONGEST_URL: usize = 300_000;
/// A client uses a key at once, so only the latest are kept.
const MOST_KEYS: usize = 200;

#[derive(Default)]
pub struct Queries(Mutex<IndexMap<String, String>>);

impl Queries {
    pub fn expand(&self, key: &str) -> ApiResult<Params> {
        let query = locked(&self.0).get(key).cloned();
        Params::parse(&query.ok_or_else(|| {
            ApiError::bad_request("Unknown sysparm_tiny").detail("Ask /api/now/tinyurl for a key again")
        })?)
    }
}

#[derive(Deserialize)]
struct Long {
    url: String,
}

/// The URL is only text here: nothing fetches it, and a read by its key is checked like any other.
pub async fn shorten(call: Call, body: Body) -> ApiResult<Response> {
    let Long { url } = body::json(&call, body).await?;
    if url.len() > LONGEST_URL {
        return Err(ApiError::bad_request(format!("The URL has more than {LONGEST_URL} bytes")));
    }
    let (path, query) = url.split_once('?').unwrap_or((&url, ""));
    let key = BASE64_URL_SAFE_NO_PAD.encode(&digest(&SHA256, query.as_bytes()).as_ref()[..24]);
    let mut known = locked(&call.app.tables.tiny.0);
    known.shift_insert(0, key.clone(), query.into());
    known.truncate(MOST_KEYS);
    let table = encoded(path.rsplit('/').next().unwrap_or(path));
    Ok((StatusCode::CREATED, result(format!("{table}_list.do?sysparm_tiny={key}"))?).into_response())
}
