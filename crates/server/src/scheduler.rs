//! Starts the flows whose time has come, and applies retention. The store decides what is due and who runs it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use rowlift_model::Result;
use rowlift_project::secrets::redact;
use rowlift_runner::Runner;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::sleep;

use crate::App;
use crate::app::SYSTEM_USER;
use crate::runs::{Action, Running};

const TICK: Duration = Duration::from_millis(500);
/// After the store has failed.
const RESPITE: Duration = Duration::from_secs(30);
const RETENTION_EVERY: Duration = Duration::from_secs(3600);

/// Ends when the server is told to stop. Runs that are under way then finish or roll back, as all others do.
pub(crate) async fn run(app: App) {
    tokio::select! {
        _ = async { tokio::join!(fire_due(&app), retain(&app)) } => {}
        () = app.stopped() => {}
    }
}

async fn fire_due(app: &App) {
    if app.project.config.flows.values().all(|flow| flow.schedule.is_none()) {
        return;
    }
    let mut firing = HashMap::<String, JoinHandle<()>>::new();
    loop {
        firing.retain(|_, task| !task.is_finished());
        let Ok(due) = app.blocking(|runner| Ok(runner.due_flows()?)).await else {
            tracing::error!("the scheduler cannot read its triggers");
            sleep(RESPITE).await;
            continue;
        };
        for flow in due {
            firing.entry(flow).or_insert_with_key(|flow| tokio::spawn(fire(app.clone(), flow.clone())));
        }
        sleep(TICK).await;
    }
}

async fn fire(app: App, flow: String) {
    // While a run that somebody started lasts, the flow stays due.
    let Ok(running) = Running::begin(&app, &flow, Action::Run, SYSTEM_USER) else { return };
    let work = move |runner: &Runner, running: &mut Running| {
        runner.fire(&flow, |flow, step| running.step(flow, step))?;
        // Or else it would start again at once. The cancelled runner can no longer wait to write.
        if running.run.is_cancelled() && !app.is_stopping() {
            app.runner()?.skip_due(&flow)?;
        }
        Ok(())
    };
    if !spawn_blocking(move || running.work(work)).await.unwrap_or(false) {
        sleep(RESPITE).await;
    }
}

async fn retain(app: &App) {
    loop {
        let app = app.clone();
        let logged = move || {
            if let (Err(error), false) = (clean(&app), app.is_stopping()) {
                tracing::error!(error = redact(&error.to_string()), "retention failed");
            }
        };
        _ = spawn_blocking(logged).await;
        sleep(RETENTION_EVERY).await;
    }
}

/// On a runner of its own, so that long work takes no request's place.
fn clean(app: &App) -> Result<()> {
    let (runner, start) = (app.runner()?, Instant::now());
    if let Some(cleaned) = runner.retain()?.filter(|cleaned| cleaned.unstaged + cleaned.undo_expired > 0) {
        let seconds = start.elapsed().as_secs_f64();
        tracing::info!(
            unstaged = cleaned.unstaged,
            undo_expired = cleaned.undo_expired,
            seconds,
            "retention"
        );
    }
    Ok(())
}
