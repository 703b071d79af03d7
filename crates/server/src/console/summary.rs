//! What a set did, or in a dry run would do: counts, errors by reason, and values before and after.

use axum::extract::Path;
use maud::{Html, html};
use rowlift_model::names::{counted, grouped};
use rowlift_model::{ImportSet, Origin, State};
use rowlift_project::secrets::redact;
use rowlift_runner::{Details, ErrorGroup, Explanation, RecordChange};
use serde_json::Value;

use super::charts::{self, outcomes};
use super::fields::link;
use super::gate::Visit;
use super::parts::{
    Tone, brief, changes, empty, grid, heads, icon, note, prose, record_path, set_path, table_path, value,
};
use super::set::frame;
use super::{partitions, review, run, upload};
use crate::runs::actions::visible_set;
use crate::{ApiResult, Role};

const REASONS_SHOWN: usize = 20;
const CHANGES_SHOWN: usize = 10;
/// A sample means going through the whole journal. Past this, the page of rows is the quick way to the changes.
const SAMPLED_UP_TO: u64 = 200_000;

/// The values of the set's last dry run, which are gone once the server has restarted.
pub fn tried_changes(result: Option<&Value>) -> Vec<RecordChange> {
    result.and_then(|result| serde_json::from_value(result["changes"].clone()).ok()).unwrap_or_default()
}

pub async fn show(visit: Visit, Path(number): Path<String>) -> ApiResult<Html> {
    let set = visible_set(&visit.app, &visit.account, &number).await?;
    let read = visit.reading(move |visit, runner| {
        let is_sampled = set.has_run() && visit.sees_changes() && set.records_written() <= SAMPLED_UP_TO;
        let mut details = runner.details(&set, if is_sampled { CHANGES_SHOWN } else { 0 })?;
        if !is_sampled && visit.sees_changes() {
            details.matches = runner.explain(set.number, None, CHANGES_SHOWN)?;
        }
        Ok((details, runner.mapping_yaml(&set)?, set))
    });
    let (mut details, yaml, set) = read.await?;
    let result = run::last_result(&visit, &set.flow, set.number);
    if set.is_waiting() {
        details.changes = tried_changes(result.as_ref());
    }
    let content = html! {
        @if set.origin == Origin::Upload && set.is_waiting() { (upload::steps(3)) }
        (verdict(&visit, &set, result.as_ref()))
        @if !set.maps.is_empty() {
            div #tiles data-live { (tiles(&set)) }
            @if !details.failures.is_empty() { (failures(&visit, &set, &details.failures)) }
            (changed(&visit, &set, &details.changes))
            @if !details.matches.is_empty() { (matches(&visit, &set, &details.matches)) }
            div #maps data-live { (by_map(&visit, &set, &details)) }
        }
        div #partitions data-live { (partitions::card(&set, html! { h2 { "Partitions" } })) }
        @if let Some(yaml) = yaml {
            details.card.padded {
                summary { "This mapping as YAML" }
                p.muted { "Once applied, the mapping is suggested for the next file. To run it as a flow, add this to " code { "rowlift.yaml" } "." }
                pre #yaml { (yaml) }
                button type="button" data-copy="yaml" hidden { (icon("copy")) span { "Copy" } }
            }
        }
    };
    Ok(frame(&visit, &set, "", content))
}

/// Where the set stands, in a sentence.
fn verdict(visit: &Visit, set: &ImportSet, result: Option<&Value>) -> Html {
    let rows = html! { a href={ (set_path(set.number)) "/rows" } { "See the rows" } };
    let card = |glyph, title, said| html! { section.card { (empty(glyph, title, said)) } };
    let notices = html! { @for notice in set.load_notices.iter().chain(&set.notices) { p.remark { (prose(&redact(notice))) } } };
    match set.state {
        State::Loaded if set.targets.is_empty() => card(
            "sets",
            "The rows are staged",
            html! { p { "This flow has no maps, so it writes no table. " (rows) } },
        ),
        State::Loaded if set.maps.is_empty() => card(
            "sets",
            "The rows are staged, and nothing has been written",
            html! { p {
                @if visit.has(Role::ImportTransformer) { "A dry run shows what applying them would change. " }
                @else { "Somebody with the role Import transformer can now apply them. " }
                (rows)
            } },
        ),
        State::Loaded if set.error.is_some() => note(
            Tone::Info,
            html! { p { strong { "Nothing has been written. " } "The counts are those of the last trial." } (notices) },
        ),
        State::Loaded => note(
            Tone::Info,
            html! { p { strong { "This is a dry run: nothing has been written. " } @if result.is_some_and(|it| it["predicted"] == true) { "The counts are predicted, since a remote system's own rules have not had their say." } @else { "Applying it does what you see here, unless the tables have changed since." } } (notices) },
        ),
        State::Processed if set.failed_rows > 0 => note(
            Tone::Warn,
            html! {
                p { strong { "Imported, but " (counted(set.failed_rows, "row")) " failed. " } "Download them, correct them and import that file." } (notices)
            },
        ),
        State::Processed if set.counts().held > 0 => note(
            Tone::Warn,
            html! {
                p { strong { "Imported, but " (counted(set.counts().held, "row")) " had to be held for review." } } (notices)
            },
        ),
        State::Processed => note(
            Tone::Good,
            html! { p { strong { "Imported. " } @if set.records_written() == 0 { "There was nothing to change." } @else { "No row failed." } } (notices) },
        ),
        State::Partial if partitions::may_go_on(set) => html! {},
        State::Partial => {
            note(Tone::Warn, html! { p { "This set is written only in part. Resume it, or undo it." } })
        }
        State::Undone => note(
            Tone::Quiet,
            html! { p {
                strong { "This import has been undone. " }
                @if let Some((removed, restored)) = result.and_then(|it| it["removed"].as_u64().zip(it["restored"].as_u64())) {
                    (counted(removed, "record")) " removed, " (grouped(restored)) " restored. "
                }
                "Below is what it had done."
            } },
        ),
        State::Cancelled => card(
            "sets",
            "Nothing was written",
            html! { p { "The set was cancelled, and its rows were dropped." } },
        ),
        State::Loading | State::Processing => html! {},
    }
}

fn tiles(set: &ImportSet) -> Html {
    let counts = set.counts();
    let rows = set_path(set.number) + "/rows";
    html! {
        section.card {
            div.tiles {
                @for outcome in outcomes(counts).iter().filter(|it| it.count > 0 || !matches!(it.name, "held" | "ignored")) {
                    a.tile.(outcome.name).zero[outcome.count == 0] href=(link(&rows, &[("outcome", outcome.name)])) { span.key { (outcome.label) } strong { (grouped(outcome.count)) } }
                }
                @if counts.retired > 0 { div.tile.ignored { span.key { "Retired" } strong { (grouped(counts.retired)) } } }
            }
            div.inset.flush { (charts::shares(counts)) }
        }
    }
}

fn failures(visit: &Visit, set: &ImportSet, groups: &[ErrorGroup]) -> Html {
    let download = |format| link(&(set_path(set.number) + "/failed"), &[("format", format)]);
    let body = html! {
        @for group in groups.iter().take(REASONS_SHOWN) {
            tr {
                td.number { strong { (counted(group.rows, "row")) } }
                td { @if let Some(column) = &group.column { (brief(column)) } @else { span.muted { "Whole row" } } @if set.maps.len() > 1 { small { (group.map) } } }
                td.wrap { (prose(&group.reason)) }
                td.wrap { @for example in &group.examples { div {
                    span.muted { @if let Some(file) = &example.file { (file) ", " } "line " (example.line) " " }
                    @if let Some(text) = &example.value { mark { (value(Some(text))) } }
                    @if let Some(detail) = &example.detail { " " span.muted { (brief(detail)) } }
                } } }
            }
        }
    };
    html! {
        section.card.folds {
            header {
                h2 { "Why rows " @if set.has_run() { "failed" } @else { "would fail" } }
                div.actions { a.button href=(download("xlsx")) { (icon("download")) "Failed rows (XLSX)" } a.button href=(download("csv")) { "CSV" } }
            }
            (grid("Errors by reason", html! { th.number scope="col" { "Failed" } (heads(&["Column", "Reason", "For example"])) }, body))
            @if groups.len() > REASONS_SHOWN { footer.muted { "And " (counted((groups.len() - REASONS_SHOWN) as u64, "rarer reason")) "." } }
            @if let Some(path) = visit.app.console.uploads.mapping_of(visit, set.number).filter(|_| set.is_waiting() && set.request.is_some()) {
                footer.muted { p { "Formats, the rule for case and what becomes of values that are not found are set in " a href=(path) { "the mapping" } "." } }
            }
        }
    }
}

fn changed(visit: &Visit, set: &ImportSet, sample: &[RecordChange]) -> Html {
    if sample.is_empty() {
        let is_lost =
            set.is_waiting() && set.error.is_none() && set.records_written() > 0 && visit.sees_changes();
        return html! { @if is_lost { p.muted { "Run the dry run again to see values before and after." } } };
    }
    // The journal keeps no values of a record that was inserted.
    let has_values = sample.iter().any(|change| !change.fields.is_empty());
    let body = html! {
        @for change in sample {
            @let (action, label) = (change.action.name(), brief(change.label.as_ref().unwrap_or(&change.id)));
            @let is_there = action != "deleted" && (set.stands() || !change.action.makes_record());
            tr {
                td.number.muted { @if let Some(line) = change.line { span.unit { "Line " } (line) } }
                td { span.outcome.(if change.action.makes_record() { "inserted" } else { "updated" }) { (prose(action)) } }
                td { @if is_there && visit.links_to(&change.table) { a href=(record_path(&change.table, &change.id)) { (label) } } @else { (label) } small { (change.table) } }
                td.wrap.wide { @if !change.fields.is_empty() { (changes(&change.fields, matches!(action, "updated" | "retired"))) } }
            }
        }
    };
    html! {
        section.card.folds {
            header {
                h2 { @if set.has_run() { "What changed" } @else { "What would change" } }
                @if set.records_written() > sample.len() as u64 { span.muted { (sample.len()) " of " (counted(set.records_written(), "record")) } }
            }
            (grid("Changes", html! { th.number scope="col" { "Line" } (heads(&["Change", "Record"])) @if has_values { (heads(&["Values"])) } @else { td {} } }, body))
        }
    }
}

fn matches(visit: &Visit, set: &ImportSet, explained: &[Explanation]) -> Html {
    html! {
        section.card {
            header {
                div { h2 { "How rows were matched" } small { "The first of them, the held ones first" } }
                @if set.stands() && set.counts().held > 0 { a.button href=(link("/console/review", &[("flow", &set.flow)])) { "Review the held rows" } }
            }
            @for it in explained {
                details.match { summary { (brief(&it.key)) " " span.muted { "line " (it.line) ": " (it.why) } } (review::evidence(visit, &set.flow, it, None)) }
            }
        }
    }
}

fn by_map(visit: &Visit, set: &ImportSet, details: &Details) -> Html {
    let head = html! {
        (heads(&["Map"]))
        @for outcome in outcomes(set.counts()) { th.number scope="col" { (outcome.label) } }
        th.number scope="col" { "Retired" }
    };
    let body = html! {
        @for map in &set.maps {
            tr {
                td {
                    @if map.connection.is_none() && visit.links_to(&map.table) { a href=(table_path(&map.table)) { (map.map) } } @else { (map.map) }
                    @if let Some(connection) = &map.connection { small { "in " (connection) } }
                    @for (table, &count) in &map.created { small { (grouped(count)) " created in " (table) } }
                }
                @for count in outcomes(map.counts).map(|it| it.count).into_iter().chain([map.counts.retired]) { td.number.muted[count == 0] { (grouped(count)) } }
            }
        }
    };
    html! {
        section.card {
            header { h2 { "Counts by map" } }
            (grid("Counts by map", head, body))
            @if !details.ignored_rows.is_empty() {
                footer.muted { @for (why, &rows) in &details.ignored_rows { p { (prose(&format!("{} ignored: {why}", counted(rows, "row")))) } } }
            }
        }
    }
}
