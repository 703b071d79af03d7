//! What the API and the console may start and stop, each with the role that it takes.

use std::sync::Arc;

use axum::http::StatusCode;
use rowlift_model::{ErrorKind, ImportSet, Result, SetNumber};
use rowlift_runner::summary::{undo_json, undo_refusal};
use rowlift_runner::{Load, Runner, Transform};

use super::{Action, Run, Running};
use crate::{Account, ApiError, ApiResult, App, Role};

/// The work goes on if the caller hangs up.
pub fn launch(
    app: &App,
    account: &Account,
    (flow, action): (&str, Action),
    work: impl FnOnce(&Runner, &mut Running) -> Result<()> + Send + 'static,
) -> ApiResult<Arc<Run>> {
    let running = Running::begin(app, flow, action, account.name())?;
    let run = running.run.clone();
    tokio::task::spawn_blocking(move || running.work(work));
    Ok(run)
}

pub fn visible_run(app: &App, account: &Account, id: &str) -> ApiResult<Arc<Run>> {
    account.require(Role::ImportSetLoader)?;
    let run = app.runs.all().into_iter().find(|run| run.id == id).ok_or_else(ApiError::not_found)?;
    account.may_load(&run.flow).map_err(|_| ApiError::not_found()).map(|()| run)
}

pub async fn visible_set(app: &App, account: &Account, number: &str) -> ApiResult<ImportSet> {
    account.require(Role::ImportSetLoader)?;
    let number: SetNumber = number.parse()?;
    let set = app.blocking(move |runner| {
        runner.set(number).map_err(|error| match error.kind {
            ErrorKind::Usage => ApiError::not_found(),
            _ => error.into(),
        })
    });
    Some(set.await?).filter(|set| account.may_see(set)).ok_or_else(ApiError::not_found)
}

pub fn run(
    app: &App,
    account: &Account,
    flow: &str,
    transform: Transform,
    full: bool,
) -> ApiResult<Arc<Run>> {
    account.may_run(flow)?;
    let config = app.project.config.flows.get(flow).ok_or_else(ApiError::not_found)?;
    if config.is_passive() {
        let detail = config.takes_pushes().then(|| format!("Post its rows to /api/now/import/u_{flow}"));
        return Err(ApiError {
            detail,
            ..ApiError::bad_request(format!("The flow `{flow}` has no source to read"))
        });
    }
    launch(app, account, (flow, Action::Run), move |runner, running| {
        let first = running.run.flow.clone();
        let load_of = |flow: &str| Load { full: full && flow == first, ..Load::default() };
        match transform.dry_run {
            true => running.report(&runner.run(&first, &load_of(&first), transform)?),
            false => {
                runner.run_chain(&first, &load_of, &|work| work(), |flow, step| running.step(flow, step))
            }
        }
        Ok(())
    })
}

pub async fn transform(
    app: &App,
    account: &Account,
    number: &str,
    options: Transform,
) -> ApiResult<Arc<Run>> {
    account.require(Role::ImportTransformer)?;
    let ImportSet { number, flow, .. } = visible_set(app, account, number).await?;
    launch(app, account, (&flow, Action::Transform), move |runner, running| {
        running.report(&runner.transform(number, options)?);
        Ok(())
    })
}

pub async fn undo(app: &App, account: &Account, number: &str, dry_run: bool) -> ApiResult<Arc<Run>> {
    account.require(Role::ImportAdmin)?;
    let ImportSet { number, flow, .. } = visible_set(app, account, number).await?;
    launch(app, account, (&flow, Action::Undo), move |runner, running| {
        let (set, undone) = runner.undo(number, dry_run)?;
        let conflict = undo_refusal(&set, &undone);
        running.record(&set.flow, undo_json(&set, &undone, dry_run), conflict.as_ref(), 0);
        Ok(())
    })
}

pub fn cancel(app: &App, account: &Account, id: &str) -> ApiResult<Arc<Run>> {
    account.require(Role::ImportTransformer)?;
    let run = visible_run(app, account, id)?;
    if run.action == Action::Undo {
        account.require(Role::ImportAdmin)?;
    }
    if !run.is_running() {
        return Err(ApiError::new(StatusCode::CONFLICT, "The run has ended").detail("Undo its set instead"));
    }
    run.cancel();
    tracing::info!(run = run.id, flow = run.flow, user = account.name(), "a run is being cancelled");
    Ok(run)
}
