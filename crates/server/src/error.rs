//! A refusal or failure, in ServiceNow's error body.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use rowlift_model::{Error, ErrorKind};
use rowlift_project::secrets::redact;
use serde_json::{Value, json};

pub type ApiResult<T> = Result<T, ApiError>;

#[derive(Debug, Clone)]
pub struct ApiError {
    pub status: StatusCode,
    pub message: String,
    pub detail: Option<String>,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), detail: None }
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn unauthenticated() -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "User is not authenticated")
            .detail("Required to provide Auth information")
    }

    pub fn forbidden(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, "User Not Authorized").detail(detail)
    }

    pub fn not_found() -> Self {
        Self::new(StatusCode::NOT_FOUND, "No Record found")
            .detail("Record doesn't exist or ACL restricts the record retrieval")
    }

    pub fn no_such_route() -> Self {
        Self::bad_request("Requested URI does not represent any resource")
    }

    pub fn detail(self, detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()), ..self }
    }

    pub fn body(&self) -> Value {
        let (message, detail) = (redact(&self.message), self.detail.as_deref().map(redact));
        json!({ "error": { "message": message, "detail": detail }, "status": "failure" })
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let status = match error.kind {
            ErrorKind::Usage | ErrorKind::Input => StatusCode::BAD_REQUEST,
            ErrorKind::Stopped => StatusCode::CONFLICT,
            ErrorKind::Refused => StatusCode::FORBIDDEN,
            ErrorKind::Busy | ErrorKind::Cancelled => StatusCode::SERVICE_UNAVAILABLE,
            ErrorKind::System => {
                // It may name the server's files and hosts, which are for the operator alone.
                tracing::error!(error = redact(&error.to_string()), "a request failed");
                return Self::new(StatusCode::INTERNAL_SERVER_ERROR, "The server failed")
                    .detail("Its log has the reason");
            }
        };
        Self { status, message: error.message, detail: error.help }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(self.body())).into_response();
        // The console shows it as a page.
        response.extensions_mut().insert(self.clone());
        let (name, value) = match self.status {
            StatusCode::UNAUTHORIZED => {
                (header::WWW_AUTHENTICATE, "Basic realm=\"Rowlift\", charset=\"UTF-8\"")
            }
            StatusCode::SERVICE_UNAVAILABLE => (header::RETRY_AFTER, "5"),
            StatusCode::TOO_MANY_REQUESTS => (header::RETRY_AFTER, "60"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}
