//! Rowlift's own endpoints: start, watch, cancel and undo. A request names flows and sets, and nothing else.

pub(crate) mod actions;
mod registry;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{Path, RawQuery, State};
use axum::http::{StatusCode, header};
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::{Stream, stream};
use rowlift_runner::Transform;
use rowlift_runner::summary::{record_json, with_details};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::actions::{visible_run, visible_set};
pub(crate) use self::registry::{Action, Run, Running, Runs};
use crate::table::body::unreadable;
use crate::{Account, ApiError, ApiResult, App, Role};

const EVENT_EVERY: Duration = Duration::from_millis(500);
const CHANGES_SHOWN: usize = 10;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/api/rowlift/flows", get(flows))
        .route("/api/rowlift/flows/{flow}/run", post(start))
        .route("/api/rowlift/runs", get(runs))
        .route("/api/rowlift/runs/{id}", get(one))
        .route("/api/rowlift/runs/{id}/events", get(events))
        .route("/api/rowlift/runs/{id}/cancel", post(cancel))
        .route("/api/rowlift/sets/{set}", get(show))
        .route("/api/rowlift/sets/{set}/transform", post(transform))
        .route("/api/rowlift/sets/{set}/undo", post(undo))
}

fn result(result: impl Into<Value>) -> Json<Value> {
    Json(json!({ "result": result.into() }))
}

/// A misspelt or misplaced `dry_run` must never start a real run.
fn options<T: DeserializeOwned>(RawQuery(query): RawQuery, body: &[u8]) -> ApiResult<T> {
    if query.is_some_and(|query| !query.is_empty()) {
        return Err(ApiError::bad_request("This endpoint takes no parameters in its URL")
            .detail("Send them as a JSON object"));
    }
    serde_json::from_slice(if body.is_empty() { b"{}" } else { body }).map_err(unreadable)
}

async fn started(run: Arc<Run>, account: &Account, wait: bool) -> ApiResult<Response> {
    if wait {
        run.ended().await;
    }
    let location = [(header::LOCATION, format!("/api/rowlift/runs/{}", run.id))];
    let status = if wait { StatusCode::OK } else { StatusCode::ACCEPTED };
    Ok((status, location, result(run.json(account))).into_response())
}

async fn flows(State(app): State<App>, account: Account) -> ApiResult<Json<Value>> {
    account.require(Role::ImportSetLoader)?;
    let runs = app.runs.all();
    let visible = app.project.config.flows.iter().filter(|(name, _)| account.may_load(name).is_ok());
    let described = visible.map(|(name, flow)| {
        json!({
            "flow": name,
            "description": flow.description,
            "source": flow.source.as_ref().map(|source| source.kind()),
            "tables": flow.maps.iter().map(|map| &map.table).collect::<Vec<_>>(),
            "running": runs.iter().find(|run| run.flow == *name && run.is_running()).map(|run| &run.id),
        })
    });
    Ok(result(described.collect::<Vec<_>>()))
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Start {
    wait: bool,
    dry_run: bool,
    full: bool,
}

async fn start(
    State(app): State<App>,
    account: Account,
    Path(flow): Path<String>,
    query: RawQuery,
    body: Bytes,
) -> ApiResult<Response> {
    account.may_run(&flow)?;
    let Start { wait, dry_run, full } = options(query, &body)?;
    let transform = Transform { dry_run, ..Transform::default() };
    started(actions::run(&app, &account, &flow, transform, full)?, &account, wait).await
}

async fn runs(State(app): State<App>, account: Account) -> ApiResult<Json<Value>> {
    account.require(Role::ImportSetLoader)?;
    let visible = app.runs.all().into_iter().filter(|run| account.may_load(&run.flow).is_ok());
    Ok(result(visible.map(|run| run.json(&account)).collect::<Vec<_>>()))
}

async fn one(State(app): State<App>, account: Account, Path(id): Path<String>) -> ApiResult<Json<Value>> {
    Ok(result(visible_run(&app, &account, &id)?.json(&account)))
}

async fn events(
    State(app): State<App>,
    account: Account,
    Path(id): Path<String>,
) -> ApiResult<Sse<impl Stream<Item = Result<Event, Infallible>>>> {
    let run = visible_run(&app, &account, &id)?;
    Ok(Sse::new(stream::unfold(Some((run, account, Duration::ZERO)), |state| async move {
        let (run, account, pause) = state?;
        _ = tokio::time::timeout(pause, run.ended()).await;
        let shown = run.json(&account);
        let goes_on = shown["ended_on"].is_null();
        let event = Event::default().event(if goes_on { "progress" } else { "end" }).data(shown.to_string());
        Some((Ok(event), goes_on.then_some((run, account, EVENT_EVERY))))
    })))
}

async fn cancel(State(app): State<App>, account: Account, Path(id): Path<String>) -> ApiResult<Response> {
    let run = actions::cancel(&app, &account, &id)?;
    Ok((StatusCode::ACCEPTED, result(run.json(&account))).into_response())
}

async fn show(
    State(app): State<App>,
    account: Account,
    Path(number): Path<String>,
) -> ApiResult<Json<Value>> {
    let set = visible_set(&app, &account, &number).await?;
    let shown = app
        .blocking(move |runner| Ok(with_details(record_json(&set), &runner.details(&set, CHANGES_SHOWN)?)));
    Ok(result(account.visible_part(shown.await?)))
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Again {
    wait: bool,
    dry_run: bool,
    failed: bool,
}

async fn transform(
    State(app): State<App>,
    account: Account,
    Path(number): Path<String>,
    query: RawQuery,
    body: Bytes,
) -> ApiResult<Response> {
    account.require(Role::ImportTransformer)?;
    let Again { wait, dry_run, failed } = options(query, &body)?;
    let transform = Transform { dry_run, failed, ..Transform::default() };
    started(actions::transform(&app, &account, &number, transform).await?, &account, wait).await
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Undo {
    wait: bool,
    dry_run: bool,
}

async fn undo(
    State(app): State<App>,
    account: Account,
    Path(number): Path<String>,
    query: RawQuery,
    body: Bytes,
) -> ApiResult<Response> {
    account.require(Role::ImportAdmin)?;
    let Undo { wait, dry_run } = options(query, &body)?;
    started(actions::undo(&app, &account, &number, dry_run).await?, &account, wait).await
}
