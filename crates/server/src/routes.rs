//! The one list of routes.

use axum::routing::get;
use axum::{Json, Router, middleware};
use serde_json::{Value, json};

use crate::{Account, ApiError, App, access};

/// All that needs an [`Account`].
pub(crate) fn api() -> Router<App> {
    Router::new()
        .route("/api/rowlift/me", get(me))
        .merge(crate::table::routes())
        .merge(crate::import::routes())
        .fallback(unknown)
}

pub(crate) fn router(app: &App) -> Router {
    api()
        .layer(middleware::from_fn_with_state(app.clone(), access::gate))
        .route("/healthz", get(health))
        .with_state(app.clone())
}

async fn health() -> Json<Value> {
    Json(json!({ "status": "ok" }))
}

async fn me(Account { user, .. }: Account) -> Json<Value> {
    Json(
        json!({ "result": { "user": user.name, "role": user.role, "tables": user.tables, "flows": user.flows } }),
    )
}

async fn unknown() -> ApiError {
    ApiError::bad_request("Requested URI does not represent any resource")
}
