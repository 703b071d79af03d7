//! What happens around every page: the content security policy, the guard against other sites, and the session.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Html, html};
use rowlift_project::secrets::redact;
use rowlift_runner::Runner;

use super::fields::{Fields, link};
use super::layout::{self, Section};
use super::parts::{empty, prose};
use super::sessions::{Proof, Session, is_same_secret};
use crate::access::refuse_other_sites;
use crate::{Account, ApiError, ApiResult, App, Role};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// A request of somebody who is signed in.
#[derive(Clone)]
pub struct Visit {
    pub app: App,
    pub account: Account,
    pub session: Arc<Session>,
    pub fields: Fields,
}

impl Visit {
    pub fn has(&self, role: Role) -> bool {
        self.account.require(role).is_ok()
    }

    /// Before and after values quote records of any table that a flow reaches.
    pub fn sees_changes(&self) -> bool {
        self.account.require_unlimited(Role::ImportSetLoader).is_ok()
    }

    pub async fn reading<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Visit, &Runner) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        let visit = self.clone();
        self.app.reading(&self.account, move |runner| work(&visit, runner)).await
    }
}

impl<S: Sync> FromRequestParts<S> for Visit {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> ApiResult<Self> {
        parts.extensions.remove().ok_or_else(ApiError::unauthenticated)
    }
}

pub async fn guard(request: Request, next: Next) -> Response {
    let response = match is_read(request.method()) || refuse_other_sites(request.headers()).is_ok() {
        true => next.run(request).await,
        false => ApiError::forbidden("A page of another site may not post to the console.").into_response(),
    };
    let mut response = explained(response, layout::bare);
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    response
}

pub async fn signed_in(State(app): State<App>, request: Request, next: Next) -> ApiResult<Response> {
    let users = app.access.directory.users(&app).await?;
    let signed_in = app.console.sessions.find(request.headers()).and_then(|session| {
        let user = match &session.proof {
            Proof::Provider(user) => Some(user.clone()),
            Proof::Password(hash) => {
                users.named(&session.name).filter(|it| it.password.as_ref() == Some(hash))
            }
        };
        Some((user?, session))
    });
    let Some((user, session)) = signed_in else {
        let wanted = request.uri().path_and_query().filter(|_| is_read(request.method()));
        let wanted = wanted.map(|wanted| wanted.as_str()).filter(|&wanted| wanted != super::HOME);
        return Ok(
            Redirect::to(&link("/console/sign-in", &[("next", wanted.unwrap_or_default())])).into_response()
        );
    };
    let (fields, mut request) = Fields::take(request).await?;
    let account = Account { user, project: app.project.clone(), declared: users.declared.clone() };
    let is_allowed = if is_read(request.method()) { Ok(()) } else { check_token(&session, &fields) };
    let visit = Visit { app, account: account.clone(), session, fields };
    request.extensions_mut().insert(visit.clone());
    request.extensions_mut().insert(account.clone());
    let response = match is_allowed {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    let mut response = explained(response, |title, body| visit.page(Section::None, title, body));
    // For the log.
    response.extensions_mut().insert(account);
    Ok(response)
}

pub fn check_token(session: &Session, fields: &Fields) -> ApiResult<()> {
    is_same_secret(&session.token, fields.get("token")).then_some(()).ok_or_else(|| {
        ApiError::forbidden("This form is not from your session. Go back, reload the page and try again.")
    })
}

fn is_read(method: &Method) -> bool {
    matches!(*method, Method::GET | Method::HEAD)
}

/// Turns a refusal or failure into a page.
fn explained(mut response: Response, page: impl FnOnce(&str, Html) -> Html) -> Response {
    let status = response.status();
    let is_page = response
        .headers()
        .get(header::CONTENT_TYPE)
        .is_some_and(|it| it.as_bytes().starts_with(b"text/html"));
    if is_page || !(status.is_client_error() || status.is_server_error()) {
        return response;
    }
    let error = response.extensions_mut().remove::<ApiError>();
    let ApiError { message, detail, .. } =
        error.unwrap_or_else(|| ApiError::new(status, status.canonical_reason().unwrap_or_default()));
    let (title, lines) = match status {
        StatusCode::NOT_FOUND if message == ApiError::not_found().message => (
            "There is nothing here",
            vec!["It may have been removed, or your account may not see it.".into()],
        ),
        StatusCode::FORBIDDEN => ("That is not allowed", vec![detail.unwrap_or(message)]),
        // Its detail is for callers of the API.
        StatusCode::CONFLICT
            if detail.as_ref().is_some_and(|detail| detail.contains("/api/rowlift/runs/")) =>
        {
            ("Another run is under way", vec![message, "Go back and try again once it has ended.".into()])
        }
        _ => ("That did not work", [message].into_iter().chain(detail).collect()),
    };
    let body = html! {
        @for line in &lines { p { (prose(&redact(line))) } }
        div.actions { button type="button" data-back hidden { "Go back" } a.button href=(super::HOME) { "Go to the start" } }
    };
    (status, page(title, empty("alert", title, body))).into_response()
}
