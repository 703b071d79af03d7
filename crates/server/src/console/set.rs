//! An import set: what all its pages have at the top, its log, and what can be done with it.

use axum::extract::Path;
use axum::response::Redirect;
use maud::{Html, html};
use rowlift_model::names::counted;
use rowlift_model::{ImportSet, State};
use rowlift_project::secrets::redact;
use rowlift_runner::Transform;

use super::fields::link;
use super::gate::Visit;
use super::layout::Section;
use super::parts::{Tone, badge, confirmed, duration, hidden, icon, note, post, prose, set_path, tabs, when};
use super::{partitions, run};
use crate::runs::actions::{self, visible_set};
use crate::{ApiResult, Role};

pub fn status(set: &ImportSet) -> Html {
    let (tone, text) = match set.state {
        State::Loading => (Tone::Info, "Loading"),
        State::Processing => (Tone::Info, "Processing"),
        State::Loaded if set.error.is_some() => (Tone::Bad, "Stopped"),
        State::Loaded if set.is_waiting() => (Tone::Info, "Not applied"),
        State::Loaded => (Tone::Good, "Loaded"),
        State::Processed if set.failed_rows > 0 => (Tone::Warn, "Rows failed"),
        State::Processed if set.counts().held > 0 => (Tone::Warn, "Rows held"),
        State::Processed => (Tone::Good, "Processed"),
        State::Partial if partitions::may_go_on(set) => (Tone::Info, "In partitions"),
        State::Partial => (Tone::Bad, "Partial"),
        State::Cancelled if set.error.is_some() => (Tone::Bad, "Failed"),
        State::Cancelled => (Tone::Quiet, "Cancelled"),
        State::Undone => (Tone::Quiet, "Undone"),
    };
    badge(tone, text)
}

/// `tab` is the end of the page's path.
pub fn frame(visit: &Visit, set: &ImportSet, tab: &str, content: Html) -> Html {
    let running = visit.run_of(&set.flow);
    let links = [("", "Summary"), ("/rows", "Rows"), ("/log", "Log")]
        .map(|(path, label)| (set_path(set.number) + path, html! { (label) }, path == tab));
    let content = html! {
        header.head {
            div {
                a.crumb href=(link("/console/sets", &[("flow", &set.flow)])) { "Import sets of " (set.flow) }
                h1 { (set.number) " " (status(set)) }
                p { @if !set.source.is_empty() { (redact(&set.source)) " · " } (counted(set.rows, "row")) " · " (duration(set.run_time)) " · " (set.created_by) ", " (when(&set.started_on)) }
            }
            @if running.is_none() { div.actions { (buttons(visit, set)) } }
        }
        @if let Some(run) = running { p.muted { "A run of " (set.flow) " is under way." } (run::progress(visit, &run)) }
        @else if matches!(set.state, State::Loading | State::Processing) {
            div #live { (note(Tone::Info, html! { p { "Another process is working on this set." } })) }
        } @else if partitions::may_go_on(set) {
            div #live { (note(Tone::Info, html! { p {
                strong { (partitions::progress(set).unwrap_or_default()) ". " }
                "Workers or another process may be at them. If its run has been cut short, resume the set or undo it."
            } })) }
        }
        @if let Some(error) = &set.error { (note(Tone::Bad, html! { p { (prose(&redact(error))) } })) }
        (tabs("tabs", "Parts of the set", links))
        (content)
    };
    visit.page(Section::Sets, &set.number.to_string(), content)
}

fn buttons(visit: &Visit, set: &ImportSet) -> Html {
    let act =
        |action: &str, inputs| post(&visit.session, &format!("{}/{action}", set_path(set.number)), inputs);
    let transforms = visit.has(Role::ImportTransformer);
    html! {
        @if set.is_waiting() {
            @if let Some(path) = visit.app.console.uploads.mapping_of(visit, set.number) { a.button href=(path) { "Change the mapping" } }
            @if transforms {
                (confirmed("cancel", html! { "Cancel" }, "Cancel this import?", html! { "Its rows are dropped. No table has been changed." },
                    act("cancel", html! { button.danger { "Cancel the import" } })))
                (act("transform", html! { (hidden("dry_run", "1")) button { "Dry run" @if !set.maps.is_empty() { " again" } } }))
                (act("transform", html! { button.primary { (icon("check")) "Apply" } }))
            }
        }
        @if transforms && set.state == State::Partial { (act("transform", html! { button.primary { "Resume" } })) }
        @if transforms && set.state == State::Processed && set.failed_rows > 0 {
            (act("transform", html! { (hidden("failed", "1")) button { "Retry the failed rows" } }))
        }
        @if visit.has(Role::ImportAdmin) && set.stands() && set.undoable {
            (confirmed("undo", html! { (icon("undo")) "Undo" }, "Undo this import?",
                html! { "Records that it added are removed, and those that it changed get their earlier values back. If any has been edited since, nothing is changed and you are shown which." },
                act("undo", html! { button.danger { "Undo the import" } })))
        }
    }
}

pub async fn log(visit: Visit, Path(number): Path<String>) -> ApiResult<Html> {
    let set = visible_set(&visit.app, &visit.account, &number).await?;
    let (transitions, set) = visit.reading(|_, runner| Ok((runner.transitions(&set)?, set))).await?;
    let notices: Vec<_> = [("Load", &set.load_notices), ("Transform", &set.notices)]
        .into_iter()
        .flat_map(|(step, notices)| notices.iter().map(move |notice| (step, redact(notice))))
        .collect();
    let content = html! {
        div.columns {
            section.card {
                header { h2 { "Lifecycle" } }
                ol.timeline { @for step in &transitions { li { strong { (prose(&step.state)) } small { (step.time) " UTC · " (step.user) } } } }
            }
            section.card {
                header { h2 { "Notices" } }
                @if notices.is_empty() { p.muted.inset { "There was nothing to remark on." } }
                ul.list { @for (step, notice) in &notices { li { (badge(Tone::Quiet, step)) span { (prose(notice)) } } } }
            }
        }
    };
    Ok(frame(&visit, &set, "/log", content))
}

pub async fn transform(visit: Visit, Path(number): Path<String>) -> ApiResult<Redirect> {
    let options =
        Transform { failed: visit.fields.has("failed"), ..run::options(visit.fields.has("dry_run")) };
    let run = actions::transform(&visit.app, &visit.account, &number, options).await?;
    let (next, set) = (run::watch(&run, options.dry_run), number.parse()?);
    if !options.dry_run {
        // An upload is kept until its rows are in, since a failure may call for another mapping.
        tokio::spawn(async move {
            run.ended().await;
            if run::results(&run.json(&visit.account)).iter().all(|result| result["error"].is_null()) {
                visit.app.console.uploads.forget(|upload| upload.is_staged_as(set));
            }
        });
    }
    Ok(next)
}

pub async fn cancel(visit: Visit, Path(number): Path<String>) -> ApiResult<Redirect> {
    visit.account.require(Role::ImportTransformer)?;
    let number = visible_set(&visit.app, &visit.account, &number).await?.number;
    visit.app.writing(&visit.account, move |runner| Ok(runner.discard(number)?)).await?;
    visit.app.console.uploads.forget(|upload| upload.is_staged_as(number));
    Ok(Redirect::to(&set_path(number)))
}

pub async fn undo(visit: Visit, Path(number): Path<String>) -> ApiResult<Redirect> {
    let run = actions::undo(&visit.app, &visit.account, &number, false).await?;
    Ok(Redirect::to(&run::path(&run)))
}
