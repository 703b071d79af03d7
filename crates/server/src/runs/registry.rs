//! The runs that this server has under way, and the latest that have ended.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::http::StatusCode;
use jiff::Timestamp;
use rowlift_model::{Error, ErrorKind, Mint, Result, Watch, time_text};
use rowlift_project::secrets::redact;
use rowlift_runner::{Report, Runner, Step};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::app::locked;
use crate::{Account, ApiError, ApiResult, App};

const ENDED_KEPT: usize = 200;

#[derive(Default)]
pub struct Runs(Mutex<VecDeque<Arc<Run>>>);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Run,
    Transform,
    Undo,
}

/// An ended run has the worst of its steps.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Succeeded,
    RowsFailed,
    Failed,
    Cancelled,
}

impl Outcome {
    fn name(self) -> &'static str {
        match self {
            Outcome::Succeeded => "succeeded",
            Outcome::RowsFailed => "rows_failed",
            Outcome::Failed => "failed",
            Outcome::Cancelled => "cancelled",
        }
    }
}

/// One flow of a chain.
struct Done {
    flow: String,
    outcome: Outcome,
    result: Map<String, Value>,
}

pub struct Run {
    pub id: String,
    /// The first of its chain.
    pub flow: String,
    pub action: Action,
    user: String,
    watch: Arc<Watch>,
    started_on: Timestamp,
    steps: Mutex<Vec<Done>>,
    ended_on: tokio::sync::watch::Sender<Option<Timestamp>>,
}

impl Runs {
    /// The newest first.
    pub fn all(&self) -> Vec<Arc<Run>> {
        locked(&self.0).iter().cloned().collect()
    }

    /// Ends once none is under way.
    pub async fn ended(&self) {
        while let Some(run) = self.all().into_iter().find(|run| run.is_running()) {
            run.ended().await;
        }
    }
}

/// The right to work on a flow. The run ends when this is dropped, even by a panic.
pub struct Running {
    pub run: Arc<Run>,
    app: App,
    step_began: Instant,
}

impl Running {
    /// Other processes are kept out by the runner, which waits for them.
    pub fn begin(app: &App, flow: &str, action: Action, user: &str) -> ApiResult<Self> {
        let mut runs = locked(&app.runs.0);
        if app.is_stopping() {
            return Err(Error::new(ErrorKind::Cancelled, "the server is stopping").into());
        }
        if let Some(other) = runs.iter().find(|run| run.flow == flow && run.is_running()) {
            return Err(ApiError::new(StatusCode::CONFLICT, format!("The flow `{flow}` is running already"))
                .detail(format!("Wait for /api/rowlift/runs/{}, or cancel it", other.id)));
        }
        let mut ended = 0;
        runs.retain(|run| {
            ended += usize::from(!run.is_running());
            run.is_running() || ended < ENDED_KEPT
        });
        let run = Arc::new(Run {
            id: Mint::default().sys_id(),
            flow: flow.into(),
            action,
            user: user.into(),
            watch: Arc::default(),
            started_on: Timestamp::now(),
            steps: Mutex::default(),
            ended_on: tokio::sync::watch::Sender::new(None),
        });
        runs.push_front(run.clone());
        app.metrics.running.inc();
        Ok(Self { run, app: app.clone(), step_began: Instant::now() })
    }

    /// It blocks, so call it off the async threads.
    pub fn work(mut self, work: impl FnOnce(&Runner, &mut Self) -> Result<()>) -> bool {
        let done = self.app.runner_with(self.run.watch.clone()).and_then(|mut runner| {
            runner.user.clone_from(&self.run.user);
            work(&runner, &mut self)
        });
        if let Err(error) = &done {
            self.record(&self.run.flow.clone(), Map::new(), Some(error), 0);
        }
        done.is_ok()
    }

    pub fn step(&mut self, flow: &str, step: Step<'_>) {
        match step {
            Step::Ran(Ok(report)) => self.report(report),
            Step::Ran(Err(error)) => self.record(flow, Map::new(), Some(error), 0),
            Step::Disabled(why) => tracing::info!(flow, why, "a flow was not run"),
            Step::NotRun { after } => tracing::warn!(flow, after, "a chained flow was not run"),
        }
    }

    pub fn report(&mut self, report: &Report) {
        let Report { set, dry_run, error, .. } = report;
        let notices: Vec<String> = set.load_notices.iter().chain(&set.notices).map(|it| redact(it)).collect();
        notices
            .iter()
            .for_each(|notice| tracing::info!(flow = set.flow, set = %set.number, notice, "notice"));
        if error.is_none() && !dry_run {
            self.app.metrics.count_rows(&set.flow, set.counts());
            self.app.metrics.note_success(&set.flow);
        }
        let mut result = report.json();
        result.insert("notices".into(), notices.into());
        self.record(&set.flow, result, error.as_ref(), set.counts().errors);
    }

    pub fn record(
        &mut self,
        flow: &str,
        mut result: Map<String, Value>,
        error: Option<&Error>,
        failed_rows: u64,
    ) {
        let outcome = match error {
            // A load that is cancelled reports only a text.
            Some(_) if self.run.is_cancelled() => Outcome::Cancelled,
            Some(_) => Outcome::Failed,
            None if failed_rows > 0 => Outcome::RowsFailed,
            None => Outcome::Succeeded,
        };
        let (time, error) = (self.step_began.elapsed(), error.map(|error| redact(&error.to_string())));
        self.app.metrics.count_run(flow, outcome.name(), time);
        let Run { id: run, user, action, .. } = &*self.run;
        let (set, rows) =
            (result.get("set").and_then(Value::as_str), result.get("rows").and_then(Value::as_u64));
        let (seconds, state) = (time.as_secs_f64(), outcome.name());
        let action = format!("{action:?}").to_lowercase();
        match &error {
            Some(error) => {
                tracing::error!(run, action, flow, set, user, state, seconds, error, "a run failed")
            }
            None => tracing::info!(
                run,
                action,
                flow,
                set,
                user,
                state,
                seconds,
                rows,
                failed_rows,
                "a run finished"
            ),
        }
        result.insert("flow".into(), flow.into());
        result.extend(error.map(|error| ("error".into(), error.into())));
        locked(&self.run.steps).push(Done { flow: flow.into(), outcome, result });
        self.step_began = Instant::now();
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.record(&self.run.flow.clone(), Map::new(), Some(&Error::system("the server failed")), 0);
        }
        // A schedule that another server took was no run of this one's.
        if locked(&self.run.steps).is_empty() {
            locked(&self.app.runs.0).retain(|run| !Arc::ptr_eq(run, &self.run));
        }
        self.app.metrics.running.dec();
        self.run.ended_on.send_replace(Some(Timestamp::now()));
    }
}

impl Run {
    pub fn is_running(&self) -> bool {
        self.ended_on.borrow().is_none()
    }

    pub async fn ended(&self) {
        _ = self.ended_on.subscribe().wait_for(Option::is_some).await;
    }

    pub fn cancel(&self) {
        self.watch.cancelled.store(true, SeqCst);
    }

    pub fn is_cancelled(&self) -> bool {
        self.watch.cancelled.load(SeqCst)
    }

    /// As much of it as the account may see.
    pub fn json(&self, account: &Account) -> Value {
        let ended_on = *self.ended_on.borrow();
        let steps = locked(&self.steps);
        let worst = steps.iter().map(|step| step.outcome).max().unwrap_or(Outcome::Succeeded);
        let visible = steps.iter().filter(|step| account.may_load(&step.flow).is_ok());
        let results: Vec<_> = visible.map(|step| account.visible_part(step.result.clone())).collect();
        let (phase, done, total) = self.watch.progress();
        let mut progress = json!({ "phase": format!("{phase:?}").to_lowercase(), "done": done, "total": (total > 0).then_some(total) });
        self.watch.hindrance().into_iter().for_each(|hindrance| progress["waiting"] = hindrance.into());

        json!({
            "id": self.id,
            "flow": self.flow,
            "action": self.action,
            "user": self.user,
            "state": if ended_on.is_some() { worst.name() } else { "running" },
            "started_on": time_text(self.started_on),
            "ended_on": ended_on.map(time_text),
            "progress": ended_on.is_none().then_some(progress),
            "results": results,
        })
    }
}
