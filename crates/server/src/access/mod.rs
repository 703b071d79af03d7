//! The gate: finds out who sent a request.

mod passwords;
mod users;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, header};
use axum::middleware::Next;
use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine};
use rowlift_model::Result;
use rowlift_runner::User;

use self::passwords::Passwords;
use self::users::Directory;
use crate::{Account, ApiError, ApiResult, App};

pub struct Access {
    directory: Directory,
    passwords: Passwords,
}

impl Access {
    pub fn new() -> Result<Self> {
        Ok(Self { directory: Directory::default(), passwords: Passwords::new()? })
    }
}

pub async fn gate(State(app): State<App>, mut request: Request, next: Next) -> ApiResult<Response> {
    let user = identify(&app, request.headers()).await?.ok_or_else(ApiError::unauthenticated)?;
    request.extensions_mut().insert(Account { user, project: app.project.clone() });
    Ok(next.run(request).await)
}

async fn identify(app: &App, headers: &HeaderMap) -> ApiResult<Option<Arc<User>>> {
    let Some((name, password)) = basic(headers) else { return Ok(None) };
    let user = app.access.directory.users(app).await?.named(&name);
    app.access.passwords.check(user, password).await
}

fn authorization<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a str> {
    let (given, value) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then_some(value.trim())
}

fn basic(headers: &HeaderMap) -> Option<(String, String)> {
    let bytes = BASE64_STANDARD.decode(authorization(headers, "Basic")?).ok()?;
    // Python's requests sends Latin-1.
    let text = String::from_utf8(bytes)
        .unwrap_or_else(|not| not.as_bytes().iter().copied().map(char::from).collect());
    text.split_once(':').map(|(name, password)| (name.into(), password.into()))
}
