//! The list of import sets, of all flows or of one.

use maud::{Html, html};
use rowlift_model::names::grouped;
use rowlift_model::{ImportSet, State};
use rowlift_project::secrets::redact;
use rowlift_runner::{Runner, SetFilter};

use super::charts;
use super::fields::link;
use super::gate::Visit;
use super::layout::Section;
use super::parts::{brief, duration, empty, grid, heads, pager, set_path, tabs, when};
use super::set::status;
use crate::{ApiResult, Role};

const PAGE: usize = 50;
const FILTERS: [(&str, &str, &[State]); 4] = [
    ("", "All", &[]),
    ("loaded", "Not applied", &[State::Loaded, State::Partial]),
    ("cancelled", "Failed or cancelled", &[State::Cancelled]),
    ("undone", "Undone", &[State::Undone]),
];

/// One more than a page, if there are more.
fn find(visit: &Visit, runner: &Runner) -> ApiResult<Vec<ImportSet>> {
    let (fields, user) = (&visit.fields, &visit.account.user);
    let states =
        FILTERS.iter().find(|filter| filter.0 == fields.get("state")).map_or(&[][..], |filter| filter.2);
    let before = fields.filled("before").map(str::parse).transpose()?;
    let filter = SetFilter {
        states,
        with_maps: states.contains(&State::Loaded),
        before,
        limit: Some(PAGE + 1),
        ..SetFilter::default()
    };
    let flows = match fields.filled("flow") {
        Some(flow) => visit.account.may_load(flow).map(|()| vec![Some(flow)])?,
        None if user.is_limited() => user.flows.iter().map(|flow| Some(flow.as_str())).collect(),
        None => vec![None],
    };
    let mut sets = Vec::new();
    for flow in flows {
        sets.extend(runner.find_sets(SetFilter { flow, ..filter })?);
    }
    sets.sort_by_key(|set| std::cmp::Reverse(set.number));
    sets.truncate(PAGE + 1);
    Ok(sets)
}

pub async fn show(visit: Visit) -> ApiResult<Html> {
    visit.account.require(Role::ImportSetLoader)?;
    let mut sets = visit.reading(find).await?;
    let older = (sets.len() > PAGE).then(|| sets[PAGE - 1].number.to_string());
    sets.truncate(PAGE);
    sets.retain(|set| visit.account.may_see(set));
    let (flow, state) = (visit.fields.get("flow"), visit.fields.get("state"));
    let path = |state: &str, before: &str| {
        link("/console/sets", &[("flow", flow), ("state", state), ("before", before)])
    };
    let links = [
        ("Newest", visit.fields.has("before").then(|| path(state, ""))),
        ("Older", older.map(|before| path(state, &before))),
    ];
    let head = html! {
        (heads(&["Set", "State", "Flow"])) th.number scope="col" { "Rows" } (heads(&["Outcomes", "Started"])) th.number scope="col" { "Took" }
    };
    let body = html! {
        @for set in &sets {
            tr {
                td { a.strong href=(set_path(set.number)) { (set.number) } small { (brief(&redact(&set.source))) } }
                td { (status(set)) }
                td { a href=(link("/console/sets", &[("flow", &set.flow)])) { (set.flow) } }
                td.number { (grouped(set.rows)) span.unit { @if set.rows == 1 { " row" } @else { " rows" } } }
                td { @if set.has_run() { small { (charts::in_words(set.counts())) } (charts::shares(set.counts())) } }
                td { (when(&set.started_on)) small { (set.created_by) } }
                td.number { (duration(set.run_time)) }
            }
        }
    };
    let title = if flow.is_empty() { "Import sets" } else { flow };
    let content = html! {
        header.head { div {
            @if !flow.is_empty() { a.crumb href="/console/sets" { "Import sets" } }
            h1 { (title) }
            p { (visit.app.project.config.flows.get(flow).and_then(|flow| flow.description.as_deref()).unwrap_or("Each run and upload is kept as a set, with what became of every row.")) }
        } }
        @if !flow.is_empty() && state.is_empty() && !visit.fields.has("before") { (charts::runs(&sets)) }
        (tabs("pills", "States", FILTERS.map(|(name, label, _)| (path(name, ""), html! { (label) }, name == state))))
        section.card.folds.sets {
            @if sets.is_empty() && links.iter().all(|link| link.1.is_none()) {
                (empty("sets", "No import sets here", html! { p { "Run a flow or " a href="/console/import" { "import a file" } " to make one." } }))
            } @else {
                (grid("Import sets", head, body))
                footer { (pager(html! { "The newest first" }, &links)) }
            }
        }
    };
    Ok(visit.page(Section::Sets, title, content))
}
