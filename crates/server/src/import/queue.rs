//! Gathers the pushes that arrive while a commit is under way, to make the next one.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use rowlift_model::{Error, ErrorKind, ImportSet};
use rowlift_runner::{Push, Receipt};
use tokio::sync::oneshot;

use crate::app::locked;
use crate::{Account, ApiError, ApiResult, App};

const GROUP_PUSHES: usize = 256;
const GROUP_BYTES: usize = 8 << 20;
/// What may wait for one flow.
const WAITING_PUSHES: usize = 10_000;
const WAITING_BYTES: usize = 256 << 20;
const WAITING_NEWS: usize = 1000;

struct Waiting {
    push: Push,
    arrived: Instant,
    answer: oneshot::Sender<ApiResult<Receipt>>,
}

#[derive(Default)]
struct Line {
    pushes: VecDeque<Waiting>,
    bytes: usize,
}

/// By flow. A flow has an entry exactly while a task is working through it.
#[derive(Default)]
pub(crate) struct Queues {
    lines: Mutex<HashMap<String, Line>>,
    /// The sets that webhooks are yet to be told of.
    news: Mutex<HashMap<String, VecDeque<Arc<ImportSet>>>>,
}

impl Queues {
    /// None once the line is empty, and then it is closed.
    fn next_group(&self, flow: &str) -> Option<Vec<Waiting>> {
        let mut lines = locked(&self.lines);
        let line = lines.get_mut(flow)?;
        let (mut group, mut bytes) = (Vec::new(), 0);
        while group.len() < GROUP_PUSHES && bytes < GROUP_BYTES {
            let Some(waiting) = line.pushes.pop_front() else { break };
            bytes += waiting.push.bytes();
            group.push(waiting);
        }
        line.bytes -= bytes;
        if group.is_empty() { lines.remove(flow).and(None) } else { Some(group) }
    }

    /// Answers the pushes that have waited so long. Gives the time that the next has left, if there is one.
    fn refuse_overdue(&self, flow: &str, patience: Duration, refusal: &ApiError) -> Option<Duration> {
        let mut lines = locked(&self.lines);
        let line = lines.get_mut(flow)?;
        while let Some(overdue) = line.pushes.pop_front_if(|it| it.arrived.elapsed() >= patience) {
            line.bytes -= overdue.push.bytes();
            _ = overdue.answer.send(Err(refusal.clone()));
        }
        line.pushes.front().map(|next| patience.saturating_sub(next.arrived.elapsed()))
    }

    fn next_news(&self, flow: &str) -> Option<Arc<ImportSet>> {
        let mut news = locked(&self.news);
        news.get_mut(flow)?.pop_front().or_else(|| news.remove(flow).and(None))
    }
}

/// Ends once the rows are durable. They are written even if the caller hangs up meanwhile.
pub async fn submit(app: &App, account: &Account, flow: &str, push: Push) -> ApiResult<Receipt> {
    let (answer, answered) = oneshot::channel();
    {
        let mut lines = locked(&app.pushes.lines);
        let line = lines.entry(flow.to_owned()).or_insert_with(|| {
            tokio::spawn(commit_groups(app.clone(), account.clone(), flow.to_owned()));
            Line::default()
        });
        if line.pushes.len() >= WAITING_PUSHES || line.bytes >= WAITING_BYTES {
            return Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "Too many pushes are waiting")
                .detail("Nothing was written; send it again later"));
        }
        line.bytes += push.bytes();
        line.pushes.push_back(Waiting { push, arrived: Instant::now(), answer });
    }
    answered.await.unwrap_or_else(|_| Err(Error::system("the push was not answered").into()))
}

/// `account` only earns a writer's place; each push is stamped with its own caller.
async fn commit_groups(app: App, account: Account, flow: String) {
    while let Some(group) = app.pushes.next_group(&flow) {
        let (pushes, senders): (Vec<_>, Vec<_>) = group.into_iter().map(|it| (it.push, it.answer)).unzip();
        let (name, (keep, kept)) = (flow.clone(), oneshot::channel());
        let ended = app
            .writing(&account, move |runner| {
                let answers = runner.push(&name, &pushes);
                let is_sound =
                    !answers.iter().any(|it| it.as_ref().is_err_and(|error| error.kind == ErrorKind::System));
                _ = keep.send(answers);
                // The pool drops a runner that has failed, since its connection may be broken.
                if is_sound {
                    Ok(())
                } else {
                    Err(ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "The server failed"))
                }
            })
            .await;
        let answers: Vec<ApiResult<Receipt>> = match (kept.await, ended) {
            (Ok(answers), _) => {
                let sets = answers.iter().flatten().filter(|it| it.row == 0 && it.set.stands());
                sets.for_each(|it| app.metrics.count_rows(&flow, it.set.counts()));
                spread_news(&app, &flow, answers.iter().flatten());
                answers.into_iter().map(|it| it.map_err(Into::into)).collect()
            }
            (_, Err(error)) => senders.iter().map(|_| Err(error.clone())).collect(),
            (_, Ok(())) => Vec::new(),
        };
        let mut errors = answers.iter().filter_map(|it| it.as_ref().err());
        let busy = errors.find(|error| error.status == StatusCode::SERVICE_UNAVAILABLE).cloned();
        senders.into_iter().zip(answers).for_each(|(sender, it)| _ = sender.send(it));
        if let Some(refusal) = busy {
            outwait_writer(&app, &account, &flow, &refusal).await;
        }
    }
}

/// Ends once the store is free or the line is empty. A group would wait for `busy_timeout` afresh and cannot be
/// called back, so the pushes stay in line meanwhile, where each is refused when its own time is up.
async fn outwait_writer(app: &App, account: &Account, flow: &str, refusal: &ApiError) {
    let patience = app.project.config.busy_timeout.0;
    while let Some(left) = app.pushes.refuse_overdue(flow, patience, refusal) {
        let refusing = async {
            let mut next = Some(left);
            while let Some(left) = next {
                tokio::time::sleep(left).await;
                next = app.pushes.refuse_overdue(flow, patience, refusal);
            }
        };
        let is_held = app.writing(account, |runner| Ok(runner.is_store_held()?));
        tokio::select! {
            () = refusing => return,
            is_held = is_held => if !is_held.unwrap_or(false) { return },
        }
    }
}

/// A slow webhook must hold up neither a reply nor the next commit.
fn spread_news<'a>(app: &App, flow: &str, receipts: impl Iterator<Item = &'a Receipt>) {
    let Ok(config) = app.project.flow(flow) else { return };
    // The first row of a set speaks for it.
    for Receipt { set, .. } in receipts.filter(|receipt| receipt.row == 0) {
        if !config.webhooks.iter().any(|webhook| webhook.wants(set.error.is_some() || set.failed_rows > 0)) {
            continue;
        }
        let mut news = locked(&app.pushes.news);
        let waiting = news.entry(flow.to_owned()).or_insert_with(|| {
            let (app, flow) = (app.clone(), flow.to_owned());
            tokio::task::spawn_blocking(move || announce(&app, &flow));
            VecDeque::new()
        });
        match waiting.len() < WAITING_NEWS {
            true => waiting.push_back(set.clone()),
            false => {
                tracing::warn!(flow, set = %set.number, "a webhook was not told: too many calls are waiting")
            }
        }
    }
}

fn announce(app: &App, flow: &str) {
    let (runner, mut is_given_up) = (app.runner(), false);
    while let Some(set) = app.pushes.next_news(flow) {
        let troubles = match &runner {
            Ok(runner) if !is_given_up => runner.announce(flow, Some(&set), set.error.as_deref()),
            _ => vec!["a webhook was not told: the server is stopping, or its store has failed".into()],
        };
        // Or else a webhook that never answers would hold up the exit once for each set.
        is_given_up |= app.is_stopping() && !troubles.is_empty();
        troubles.iter().for_each(|trouble| tracing::warn!(flow, set = %set.number, "{trouble}"));
    }
}
