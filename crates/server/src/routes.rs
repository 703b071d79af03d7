//! The one list of routes.

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use serde_json::{Value, json};

use crate::{Account, ApiError, ApiResult, App, access, metrics, observe, openapi, runs};

/// What ServiceNow's APIs are served under.
pub(crate) const API_ROOTS: [&str; 3] = ["/api/now", "/api/now/v1", "/api/now/v2"];

/// All that needs an [`Account`].
pub(crate) fn api() -> Router<App> {
    Router::new()
        .route("/api/rowlift/me", get(me))
        .route("/metrics", get(metrics::show))
        .route("/openapi.json", get(async || Json(openapi::document())))
        .merge(runs::routes())
        .merge(crate::table::routes())
        .merge(crate::import::routes())
        .fallback(async || ApiError::no_such_route())
}

/// All that does not.
pub(crate) fn open() -> Router<App> {
    Router::new().route("/healthz", get(health)).route("/oauth_token.do", post(access::grant))
}

pub(crate) fn router(app: &App) -> Router {
    api()
        .layer(middleware::from_fn_with_state(app.clone(), access::gate))
        .merge(open())
        .merge(crate::console::router(app))
        .layer(middleware::from_fn_with_state(app.clone(), observe::observe))
        .with_state(app.clone())
}

async fn health(State(app): State<App>) -> ApiResult<Json<Value>> {
    if !access::can_read_users(&app).await {
        return Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "The store cannot be read"));
    }
    Ok(Json(json!({ "status": "ok" })))
}

async fn me(Account { user, .. }: Account) -> Json<Value> {
    Json(
        json!({ "result": { "user": user.name, "role": user.role, "tables": user.tables, "flows": user.flows } }),
    )
}
