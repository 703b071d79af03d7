//! What every handler here needs to know of a request.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Method, StatusCode, header};
use rowlift_runner::Runner;

use super::params::Params;
use crate::{Account, ApiError, ApiResult, App};

#[derive(Clone)]
pub struct Call {
    pub app: App,
    pub account: Account,
    /// After any override. `HEAD` is `GET`.
    pub method: Method,
    /// The scheme and host by which the client reached the server.
    pub base: String,
    pub path: String,
    pub params: Params,
    pub headers: HeaderMap,
}

impl FromRequestParts<App> for Call {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> ApiResult<Self> {
        let account = Account::from_request_parts(parts, app).await?;
        let method = match (&parts.method, parts.headers.get("x-http-method-override")) {
            (&Method::POST, Some(name)) => Method::from_bytes(&name.as_bytes().to_ascii_uppercase())
                .map_err(|_| ApiError::bad_request("X-HTTP-Method-Override names no method"))?,
            (&Method::HEAD, _) => Method::GET,
            (method, _) => method.clone(),
        };
        let host = parts.headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let base = format!("{}://{}", app.scheme, host.as_ref().map_or("localhost", Authority::as_str));
        let mut params = Params::parse(parts.uri.query().unwrap_or(""))?;
        if let Some(key) = params.get("sysparm_tiny") {
            params = app.tables.tiny.expand(key)?.overlaid(params.without("sysparm_tiny"));
        }
        let (app, path, headers) = (app.clone(), parts.uri.path().to_owned(), parts.headers.clone());
        Ok(Self { app, account, method, base, path, params, headers })
    }
}

impl Call {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The version in the path, as `/v1`, or nothing.
    pub fn version(&self) -> &'static str {
        let is_named = |version: &&str| self.path.starts_with(&format!("/api/now{version}/"));
        ["/v1", "/v2"].into_iter().find(is_named).unwrap_or("")
    }

    pub fn wrong_method(&self) -> ApiError {
        ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "Method not Supported")
            .detail(format!("{} is not supported for this resource", self.method))
    }

    pub async fn reading<T: Send + 'static>(
        self,
        work: impl FnOnce(&Call, &Runner) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        let (app, account) = (self.app.clone(), self.account.clone());
        app.reading(&account, move |runner| work(&self, runner)).await
    }

    pub async fn writing<T: Send + 'static>(
        self,
        work: impl FnOnce(&Call, &Runner) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        let (app, account) = (self.app.clone(), self.account.clone());
        app.writing(&account, move |runner| work(&self, runner)).await
    }
}
