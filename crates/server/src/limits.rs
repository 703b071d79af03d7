//! How much a client may send, and how slowly.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::StatusCode;
use tower_http::timeout::{DeadlineBody, TimeoutBody};

use crate::{ApiError, ApiResult};

pub const MIB: usize = 1 << 20;
/// Of a body, unless its route allows more.
pub const BODY_BYTES: usize = 10 * MIB;
/// Of the form that anyone may send.
pub const SIGN_IN_BYTES: usize = 16 << 10;
pub const URL_BYTES: usize = 32 << 10;
pub const HEAD_BYTES: usize = 128 << 10;
/// For a TLS handshake, a request's head, and any pause in sending a body or taking a reply.
pub const PATIENCE: Duration = Duration::from_secs(30);
pub const BODY_TIME: Duration = Duration::from_secs(10 * 60);
/// Under the usual limit of 1,024 open files, with room for the store's.
pub const CONNECTIONS: usize = 800;

pub fn apply(request: Request) -> ApiResult<Request> {
    if request.uri().path_and_query().is_some_and(|url| url.as_str().len() > URL_BYTES) {
        return Err(ApiError::new(
            StatusCode::URI_TOO_LONG,
            format!("The URL is over {URL_BYTES} bytes long"),
        )
        .detail("Split the query, or send it through /api/now/v1/batch"));
    }
    Ok(request.map(|body| match body.is_end_stream() {
        true => body,
        false => Body::new(DeadlineBody::new(BODY_TIME, TimeoutBody::new(PATIENCE, body))),
    }))
}
