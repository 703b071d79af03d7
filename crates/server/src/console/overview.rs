//! The first page: what needs attention, each flow, and charts of the latest runs.

use axum::response::{IntoResponse, Redirect, Response};
use jiff::Timestamp;
use maud::{Html, html};
use rowlift_model::names::{counted, grouped};
use rowlift_model::{ImportSet, State};
use rowlift_project::Flow;
use rowlift_project::secrets::redact;
use rowlift_runner::{Runner, SetFilter, upload_options};

use super::fields::{link, segment};
use super::gate::Visit;
use super::layout::Section;
use super::parts::{
    Tone, badge, empty, grid, heads, hidden, icon, note, post, prose, relative, set_path, when,
};
use super::set::status;
use super::{charts, partitions, run};
use crate::{ApiResult, Role};

const WAITING_SHOWN: usize = 8;
/// Among so many are found those that a limited account may see.
const WAITING_READ: usize = 200;

/// A flow, or a table that files have been imported into without one.
struct Feed<'a> {
    name: &'a str,
    flow: Option<&'a Flow>,
    /// The newest first.
    sets: Vec<ImportSet>,
    next_run: Option<Timestamp>,
}

struct Concern {
    tone: Tone,
    title: String,
    detail: Html,
    path: String,
}

pub async fn show(visit: Visit) -> ApiResult<Response> {
    if !visit.has(Role::ImportSetLoader) {
        return Ok(Redirect::to("/console/tables").into_response());
    }
    let content = visit.reading(content).await?;
    Ok(visit.page(Section::Overview, "Overview", content).into_response())
}

fn feeds<'a>(visit: &'a Visit, runner: &Runner) -> ApiResult<Vec<Feed<'a>>> {
    let (flows, next_runs) = (&visit.app.project.config.flows, runner.next_runs()?);
    let tables = visit.account.declared.iter().filter(|table| !flows.contains_key(*table));
    let mut feeds = Vec::new();
    for name in flows.keys().chain(tables).filter(|name| visit.account.may_load(name).is_ok()) {
        let mut sets = runner.find_sets(SetFilter {
            flow: Some(name),
            limit: Some(charts::RUNS),
            ..SetFilter::default()
        })?;
        sets.retain(|set| visit.account.may_see(set));
        let next_run = next_runs.iter().find(|(flow, _)| flow == name).map(|(_, time)| *time);
        // A table may have a flow's name, and an import into it must not pass for a run of that flow.
        let (imports, runs) = sets.into_iter().partition(|set| set.request.is_some());
        feeds.extend(flows.get(name).map(|flow| Feed { name, flow: Some(flow), sets: runs, next_run }));
        feeds.push(Feed { name, flow: None, sets: imports, next_run: None });
    }
    feeds.retain(|feed| feed.flow.is_some() || !feed.sets.is_empty());
    Ok(feeds)
}

fn content(visit: &Visit, runner: &Runner) -> ApiResult<Html> {
    let mut waiting = runner.waiting_sets(WAITING_READ)?;
    let is_in_hand = |set: &ImportSet| partitions::may_go_on(set) && visit.run_of(&set.flow).is_some();
    waiting.retain(|set| visit.account.may_see(set) && !is_in_hand(set));
    let feeds = feeds(visit, runner)?;
    let mut concerns: Vec<Concern> = feeds.iter().filter_map(|feed| trouble(visit, feed)).collect();
    waiting.retain(|set| concerns.iter().all(|concern| concern.path != set_path(set.number)));
    concerns.extend(waiting.iter().take(WAITING_SHOWN).map(left_waiting));
    concerns.extend((waiting.len() > WAITING_SHOWN).then(|| Concern {
        tone: Tone::Info,
        title: "More sets are waiting".into(),
        detail: html! { "Only the newest are listed here." },
        path: link("/console/sets", &[("state", "loaded")]),
    }));
    for feed in feeds.iter().filter(|feed| feed.flow.is_some() && visit.reviews()) {
        let held = runner.held_count(Some(feed.name))?;
        concerns.extend((held > 0).then(|| Concern {
            tone: Tone::Warn,
            title: format!("{} of {} to review", counted(held, "held row"), feed.name),
            detail: html! { "They are not written until somebody says which record they are about." },
            path: link("/console/review", &[("flow", feed.name)]),
        }));
    }
    concerns.sort_by_key(|concern| concern.tone);
    let mut latest: Vec<&ImportSet> = feeds.iter().flat_map(|feed| &feed.sets).collect();
    latest.sort_by_key(|set| std::cmp::Reverse(set.number));
    let import = html! { a.button.primary href="/console/import" { (icon("upload")) "Import a file" } };
    Ok(html! {
        header.head { div { h1 { "Overview" } } div.actions { (import) } }
        @if !concerns.is_empty() {
            section.card {
                header { h2 { "Needs attention" } }
                ul.concerns { @for concern in &concerns { li { a.(concern.tone.class()) href=(concern.path) {
                    (concern.tone.icon()) span { strong { (concern.title) } small { (concern.detail) } } (icon("next"))
                } } } }
            }
        } @else if !latest.is_empty() { (note(Tone::Good, html! { p { "Nothing needs attention." } })) }
        section.card.folds.flows {
            @if feeds.is_empty() {
                (empty("upload", "Nothing has been imported yet", html! { p { "Drop in a spreadsheet, and see what it would change before anything is written." } (import) }))
            } @else {
                header { h2 { "Flows" } }
                (grid("Flows", html! { (heads(&["Flow", "Last run", "Rows", "Trend", "Next run"])) td {} }, html! { @for feed in &feeds { (row(visit, feed)) } }))
            }
        }
        (charts::runs(latest))
    })
}

/// What is wrong with the feed's latest run, if anything.
fn trouble(visit: &Visit, feed: &Feed<'_>) -> Option<Concern> {
    let last = feed.sets.iter().find(|set| set.has_run() || set.error.is_some() || set.targets.is_empty());
    let failed = |error: &str, path| {
        let detail = prose(redact(error).lines().next().unwrap_or_default());
        Concern { tone: Tone::Bad, title: format!("The last run of {} failed", feed.name), detail, path }
    };
    // A run that fails before it reads leaves no set.
    let is_namesake = feed.flow.is_none() && visit.app.project.config.flows.contains_key(feed.name);
    if let Some(run) = visit.app.runs.all().into_iter().find(|run| run.flow == feed.name && !is_namesake) {
        let shown = run.json(&visit.account);
        let is_latest = last.is_none_or(|set| set.started_on.as_str() <= run::text(&shown, "started_on"));
        if let (true, "failed", [only]) = (is_latest, run::text(&shown, "state"), run::results(&shown))
            && only["set"].is_null()
        {
            return Some(failed(run::text(only, "error"), run::path(&run)));
        }
    }
    let set = last?;
    let path = set_path(set.number);
    match &set.error {
        Some(error) if !set.has_run() => Some(failed(error, path)),
        _ => (set.state == State::Processed && set.failed_rows * 10 > set.rows).then(|| Concern {
            tone: Tone::Warn,
            title: format!("{}% of the rows of {} failed", set.failed_rows * 100 / set.rows.max(1), feed.name),
            detail: html! { (grouped(set.failed_rows)) " of " (counted(set.rows, "row")) " in " (set.number) ", " (when(&set.started_on)) },
            path,
        }),
    }
}

fn left_waiting(set: &ImportSet) -> Concern {
    let (tone, said) = match partitions::progress(set).filter(|_| partitions::may_go_on(set)) {
        Some(progress) => (Tone::Warn, format!("has {progress}")),
        None if set.state == State::Partial => (Tone::Bad, "is written only in part".into()),
        None => (Tone::Info, "is loaded, but not applied".into()),
    };
    let detail = html! { (counted(set.rows, "row")) " for " (set.flow) " · " (set.created_by) ", " (when(&set.started_on)) };
    Concern { tone, title: format!("{} {said}", set.number), detail, path: set_path(set.number) }
}

fn row(visit: &Visit, feed: &Feed<'_>) -> Html {
    let running = visit.run_of(feed.name);
    let last = feed.sets.iter().find(|set| set.state != State::Cancelled || set.error.is_some());
    let source = feed.flow.and_then(|flow| flow.source.as_ref());
    let is_enabled = feed.flow.is_none() || visit.app.project.check_enabled(feed.name).is_ok();
    let start = format!("/console/flows/{}/run", segment(feed.name));
    let upload = match feed.flow {
        Some(_) => {
            upload_options(&visit.app.project, feed.name).is_ok().then(|| format!("flow:{}", feed.name))
        }
        None => {
            visit.account.require_unlimited(Role::ImportAdmin).is_ok().then(|| format!("table:{}", feed.name))
        }
    };
    html! {
        tr {
            td { a.strong href=(link("/console/sets", &[("flow", feed.name)])) { (feed.name) } small { (source.map_or("uploads", |source| source.kind())) } }
            td { @match (&running, last) {
                (Some(run), _) => a href=(run::path(run)) { (badge(Tone::Info, "Running")) },
                (None, Some(set)) => { a href=(set_path(set.number)) { (status(set)) } small { (when(&set.started_on)) } },
                (None, None) => span.muted { "Never run" },
            } }
            td { @if let Some(set) = last.filter(|set| set.rows > 0) { (grouped(set.rows)) @if set.has_run() { (charts::shares(set.counts())) } } }
            td { (charts::trend(&feed.sets)) }
            td { @match (feed.next_run, feed.flow.and_then(|flow| flow.after.as_ref())) {
                _ if !is_enabled => span.muted { "Disabled" },
                (Some(time), _) if time <= Timestamp::now() => "Due now",
                (Some(time), _) => (relative(time)),
                (None, Some(after)) => { "After " (after.flow) },
                (None, None) if feed.flow.is_none_or(Flow::is_passive) => span.muted { "As rows arrive" },
                (None, None) => span.muted { "Not scheduled" },
            } }
            td { div.actions.end hidden[!is_enabled] {
                @if let Some(to) = upload { a.button href=(link("/console/import", &[("to", &to)])) aria-label={ "Upload a file for " (feed.name) } { "Upload" } }
                @if feed.flow.is_some_and(|flow| !flow.is_passive()) && running.is_none() && visit.has(Role::ImportTransformer) {
                    (post(&visit.session, &start, html! { (hidden("dry_run", "1")) button aria-label={ "Dry run of " (feed.name) } { "Dry run" } }))
                    (post(&visit.session, &start, html! { button aria-label={ "Run " (feed.name) } { "Run" } }))
                }
            } }
        }
    }
}
