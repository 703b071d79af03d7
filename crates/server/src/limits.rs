//! How much a client may send, and how slowly.

use std::time::Duration;

use axum::BoxError;
use axum::body::{Body, HttpBody};
use axum::extract::{DefaultBodyLimit, Request};
use axum::http::StatusCode;
use http_body_util::BodyExt;
use tower_http::timeout::{DeadlineBody, TimeoutBody, TimeoutError};

use crate::{ApiError, ApiResult};

const MIB: usize = 1 << 20;
/// Of a body, unless its route allows more.
pub const BODY_BYTES: usize = 10 * MIB;
pub const ATTACHMENT_BYTES: usize = 32 * MIB;
pub const POSTED_FILE_BYTES: usize = 1024 * MIB;
/// Of the form that anyone may send.
const SIGN_IN_BYTES: usize = 16 << 10;
pub const URL_BYTES: usize = 32 << 10;
pub const HEAD_BYTES: usize = 128 << 10;
/// For a TLS handshake, a request's head, and any pause in sending a body or taking a reply.
pub const PATIENCE: Duration = Duration::from_secs(30);
pub const BODY_TIME: Duration = Duration::from_secs(10 * 60);
/// Under the usual limit of 1,024 open files, with room for the store's.
pub const CONNECTIONS: usize = 800;

pub fn too_large(most: usize) -> ApiError {
    let most = if most < MIB { format!("{} KiB", most >> 10) } else { format!("{} MiB", most / MIB) };
    ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "The request is too large")
        .detail(format!("Send at most {most}"))
}

pub fn apply(route: &str, mut request: Request) -> ApiResult<Request> {
    if request.uri().path_and_query().is_some_and(|url| url.as_str().len() > URL_BYTES) {
        return Err(ApiError::new(
            StatusCode::URI_TOO_LONG,
            format!("The URL is over {URL_BYTES} bytes long"),
        )
        .detail("Split the query, or send it through /api/now/v1/batch"));
    }
    let most = match route {
        "/oauth_token.do" | "/console/sign-in" | "/console/setup" => SIGN_IN_BYTES,
        "/sys_import.do" | "/console/uploads" => POSTED_FILE_BYTES,
        _ if route.ends_with("/attachment/file") || route.ends_with("/attachment/upload") => ATTACHMENT_BYTES,
        _ => BODY_BYTES,
    };
    // A body that states its length is refused before any of it is read.
    if request.body().size_hint().lower() > most as u64 {
        return Err(too_large(most));
    }
    DefaultBodyLimit::max(most).apply(&mut request);
    Ok(request.map(|body| match body.is_end_stream() {
        true => body,
        false => timed(body),
    }))
}

fn timed(body: Body) -> Body {
    // Both timers fail with the same error, which names no limit.
    let saying = |words: fn() -> String| {
        move |error: BoxError| if error.is::<TimeoutError>() { words().into() } else { error }
    };
    let body = TimeoutBody::new(PATIENCE, body).map_err(saying(|| {
        let seconds = PATIENCE.as_secs();
        format!(
            "The body paused for over {seconds} s, which is the limit; check the connection and send it again"
        )
    }));
    Body::new(DeadlineBody::new(BODY_TIME, body).map_err(saying(|| {
        let minutes = BODY_TIME.as_secs() / 60;
        format!("The body took over {minutes} minutes, which is the limit; send less at a time")
    })))
}
