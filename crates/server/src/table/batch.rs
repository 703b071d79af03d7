//! The Batch API: several requests in one, run in turn under the same account.

use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use axum::http::{Request, header};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};
use tower::ServiceExt;

use super::body::{self, unreadable};
use super::call::Call;
use super::shape::reply;
use crate::routes::API_ROOTS;
use crate::{ApiError, ApiResult};

/// Past either, no further item starts. One that has started is always answered, so none is run twice.
const TIME_LIMIT: Duration = Duration::from_secs(30);
const MOST_REPLY_BYTES: usize = 32 << 20;

#[derive(Deserialize)]
struct Batch {
    #[serde(default)]
    batch_request_id: Value,
    rest_requests: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    id: Value,
    method: String,
    url: String,
    #[serde(default)]
    headers: Vec<Header>,
    body: Option<String>,
    #[serde(default)]
    exclude_response_headers: bool,
}

#[derive(Deserialize)]
struct Header {
    name: String,
    value: String,
}

/// Ids go back as strings, however they came.
fn id_text(id: &Value) -> String {
    match id {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

pub async fn serve(call: Call, body: Body) -> ApiResult<Response> {
    let batch: Batch = body::json(&call, body).await?;
    let router: Router = crate::routes::api().with_state(call.app.clone());
    let (start, mut sent, mut serviced) = (Instant::now(), 0, Vec::new());
    for item in &batch.rest_requests {
        if start.elapsed() > TIME_LIMIT || sent > MOST_REPLY_BYTES || call.app.is_stopping() {
            break;
        }
        let began = Instant::now();
        let response = match item.request(&call) {
            Ok(request) => router.clone().oneshot(request).await.into_response(),
            Err(refusal) => refusal.into_response(),
        };
        let (head, body) = response.into_parts();
        let body = BASE64_STANDARD.encode(body::bytes(body, usize::MAX).await?);
        let headers = head.headers.iter().filter(|_| !item.exclude_response_headers).map(|(name, value)| {
            json!({ "name": title_case(name.as_str()), "value": String::from_utf8_lossy(value.as_bytes()) })
        });
        sent += body.len();
        serviced.push(json!({
            "id": id_text(&item.id),
            "status_code": head.status.as_u16(),
            "status_text": head.status.canonical_reason(),
            "headers": headers.collect::<Vec<_>>(),
            "body": body,
            "execution_time": began.elapsed().as_millis() as u64,
        }));
    }
    let unserviced: Vec<String> =
        batch.rest_requests[serviced.len()..].iter().map(|item| id_text(&item.id)).collect();
    reply(&json!({
        "batch_request_id": id_text(&batch.batch_request_id),
        "serviced_requests": serviced,
        "unserviced_requests": unserviced,
    }))
}

/// In JSON, clients look for a header by its usual spelling.
fn title_case(name: &str) -> String {
    let word =
        |word: &str| word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1)).collect();
    name.split('-').map(word).collect::<Vec<String>>().join("-")
}

impl Item {
    fn request(&self, call: &Call) -> ApiResult<Request<Body>> {
        let url = format!("/{}", self.url.trim_prefix('/').replace(' ', "%20"));
        let path = url.split(['?', '#']).next().unwrap_or(&url);
        let is_batch = API_ROOTS.iter().any(|root| path == format!("{root}/batch"));
        if !path.starts_with("/api/now/") || is_batch {
            return Err(ApiError::bad_request("Invalid URL in a batch")
                .detail("Give a path under /api/now/, other than that of the Batch API"));
        }
        let mut request = Request::builder().method(self.method.to_ascii_uppercase().as_str()).uri(&url);
        if let Some(host) = call.headers.get(header::HOST) {
            request = request.header(header::HOST, host);
        }
        for Header { name, value } in &self.headers {
            request = request.header(name, value);
        }
        let body = BASE64_STANDARD.decode(self.body.as_deref().unwrap_or("")).map_err(unreadable)?;
        request.extension(call.account.clone()).body(body.into()).map_err(unreadable)
    }
}
