//! Starts the flows whose time has come, and applies retention. The store decides what is due and who runs it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use rowlift_model::Result;
use rowlift_project::secrets::redact;
use rowlift_runner::{Runner, Step};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::sleep;

use crate::App;

const TICK: Duration = Duration::from_millis(500);
/// After the store has failed.
const RESPITE: Duration = Duration::from_secs(30);
const RETENTION_EVERY: Duration = Duration::from_secs(3600);

/// Ends when the server is told to stop. Runs that are under way are then cancelled with all other work.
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
    if !attempt(&app, "a schedule", move |runner| runner.fire(&flow, log)).await {
        sleep(RESPITE).await;
    }
}

async fn retain(app: &App) {
    let clean = |runner: &Runner| {
        let start = Instant::now();
        if let Some(cleaned) = runner.retain()?.filter(|cleaned| cleaned.unstaged + cleaned.undo_expired > 0)
        {
            let seconds = start.elapsed().as_secs_f64();
            tracing::info!(
                unstaged = cleaned.unstaged,
                undo_expired = cleaned.undo_expired,
                seconds,
                "retention"
            );
        }
        Ok(())
    };
    loop {
        attempt(app, "retention", clean).await;
        sleep(RETENTION_EVERY).await;
    }
}

/// On a runner of its own, so that long work takes no request's place. False if it failed.
async fn attempt(
    app: &App,
    what: &'static str,
    work: impl FnOnce(&Runner) -> Result<()> + Send + 'static,
) -> bool {
    let app = app.clone();
    let logged = move || {
        let done = app.runner().and_then(|runner| work(&runner));
        if let (Err(error), false) = (&done, app.is_stopping()) {
            tracing::error!(error = redact(&error.to_string()), "{what} failed");
        }
        done.is_ok()
    };
    spawn_blocking(logged).await.unwrap_or(false)
}

fn log(flow: &str, step: Step<'_>) {
    let report = match step {
        Step::Ran(Ok(report)) => report,
        Step::Ran(Err(error)) => {
            return tracing::error!(flow, error = redact(&error.to_string()), "a scheduled run failed");
        }
        Step::NotRun { after } => return tracing::warn!(flow, after, "a chained flow was not run"),
    };
    let (set, rows, failed_rows) = (report.set.number.to_string(), report.set.rows, report.set.failed_rows);
    for notice in &report.set.notices {
        tracing::info!(flow, set, notice, "notice");
    }
    match &report.error {
        Some(error) => {
            tracing::error!(flow, set, error = redact(&error.to_string()), "a scheduled run failed")
        }
        None => tracing::info!(flow, set, rows, failed_rows, "a scheduled run finished"),
    }
}
