//! What happens around every request: limits, headers, the log line and the metrics.

use std::io;
use std::net::SocketAddr;
use std::time::Instant;

use axum::extract::{ConnectInfo, MatchedPath, Request, State};
use axum::http::{HeaderValue, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};

use crate::{Account, ApiError, App, limits};

/// Replies hold imported text and uploaded files, which a browser must neither run nor keep.
const HEADERS: [(header::HeaderName, &str); 3] = [
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'; sandbox"),
    (header::CACHE_CONTROL, "no-store"),
];

/// JSON lines on standard error, from a thread of their own: a log that nobody reads loses lines
/// rather than stopping the server. Dropping the guard writes what is left.
pub fn start_log(level: LevelFilter) -> WorkerGuard {
    let (writer, guard) = NonBlockingBuilder::default().buffered_lines_limit(16_384).finish(io::stderr());
    let format = tracing_subscriber::fmt().json().flatten_event(true).with_target(false);
    _ = format.with_max_level(level).with_writer(writer).try_init();
    guard
}

pub async fn observe(
    State(app): State<App>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Response {
    let (start, method, uri) = (Instant::now(), request.method().clone(), request.uri().clone());
    let route = request.extensions().get::<MatchedPath>().cloned();
    let route = route.as_ref().map_or("other", MatchedPath::as_str);
    let mut response = match limits::apply(route, request) {
        Ok(request) => next.run(request).await,
        Err(error) => error.into_response(),
    };
    let account = response.extensions_mut().remove::<Account>();
    let mut response = with_error_body(response).await;
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    let (status, time) = (response.status().as_u16(), start.elapsed());
    app.metrics.count_request(&method, route, status, time);
    // The query is left out, since it holds people's data.
    tracing::info!(
        method = method.as_str(),
        path = uri.path().get(..200).unwrap_or(uri.path()),
        status,
        ms = time.as_micros() as f64 / 1000.0,
        user = account.as_ref().map(Account::name),
        peer = %peer.ip(),
        "request"
    );
    response
}

/// The framework refuses in plain text, but clients parse every error as JSON.
async fn with_error_body(response: Response) -> Response {
    let is_plain = |kind: &HeaderValue| kind.as_bytes().starts_with(b"text/plain");
    if !response.status().is_client_error()
        || !response.headers().get(header::CONTENT_TYPE).is_none_or(is_plain)
    {
        return response;
    }
    let (head, body) = response.into_parts();
    let text = axum::body::to_bytes(body, 4096).await.unwrap_or_default();
    let error = ApiError::new(head.status, head.status.canonical_reason().unwrap_or_default());
    let mut response = error.detail(String::from_utf8_lossy(&text)).into_response();
    response
        .headers_mut()
        .extend(head.headers.get(header::ALLOW).map(|allow| (header::ALLOW, allow.clone())));
    response
}
