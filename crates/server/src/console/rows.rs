//! A set's rows by outcome, each with its source values beside what changed.

use axum::extract::Path;
use maud::{Html, html};
use rowlift_model::names::{counted, grouped};
use rowlift_model::{Counts, MapReport};
use rowlift_runner::{Cursor, Fate, RecordChange, RowFilter, SetRow};

use super::charts::outcomes;
use super::fields::link;
use super::gate::Visit;
use super::parts::{
    Tone, brief, changes, empty, grid, heads, note, pager, prose, record_path, set_path, tabs,
};
use super::set::frame;
use super::{run, summary};
use crate::ApiResult;
use crate::runs::actions::visible_set;

const PAGE: usize = 50;

pub async fn show(visit: Visit, Path(number): Path<String>) -> ApiResult<Html> {
    let set = visible_set(&visit.app, &visit.account, &number).await?;
    visit.reading(move |visit, runner| {
        let fields = &visit.fields;
        let outcome = fields.filled("outcome");
        let count = |counts: Counts, name: Option<&str>| -> u64 {
            outcomes(counts).iter().filter(|it| name.is_none_or(|name| name == it.name)).map(|it| it.count).sum()
        };
        let named = set.maps.iter().find(|map| map.map == fields.get("map"));
        let map = named.or(set.maps.iter().find(|map| count(map.counts, outcome) > 0)).or(set.maps.first());
        let cursor = match fields.get("before").parse() {
            Ok(before) => Cursor::Before(before),
            Err(_) => Cursor::From(fields.get("from").parse().unwrap_or(0)),
        };
        let name = map.map(|map| map.map.as_str());
        let page = runner.row_page(&set, &RowFilter { map: name, outcome, cursor, size: PAGE })?;

        let path = |map: Option<&str>, outcome: Option<&str>, cursor: Option<Cursor>| {
            let (side, place) = match cursor {
                Some(Cursor::Before(place)) => ("before", place.to_string()),
                Some(Cursor::From(place)) => ("from", place.to_string()),
                None => ("", String::new()),
            };
            let query = [("map", map.unwrap_or_default()), ("outcome", outcome.unwrap_or_default()), (side, &place)];
            link(&(set_path(set.number) + "/rows"), &query)
        };
        let to = |cursor| path(name, outcome, Some(cursor));
        let links = [
            ("First", page.earlier.map(|_| path(name, outcome, None))),
            ("Previous", page.earlier.map(to)),
            ("Next", page.later.map(to)),
            ("Last", page.later.map(|_| to(Cursor::Before(u32::MAX)))),
        ];
        let tried = set.is_waiting().then(|| run::last_result(visit, &set.flow, set.number)).flatten();
        let tried = summary::tried_changes(tried.as_ref());
        let head = html! {
            th.number scope="col" { "Line" }
            @if map.is_some() { (heads(&["Outcome", "Details"])) }
            @for header in &set.layout.columns { th scope="col" { (brief(header)) } }
        };
        let body = html! {
            @for row in &page.rows {
                tr {
                    td.number.muted { @match row.line { Some(line) => (line), None => { "row " (row.number + 1) } } }
                    @if let Some(map) = map { (fates(visit, map, row, &tried, set.stands())) }
                    @for column in 0..set.layout.columns.len() {
                        td.faulty[row.faulty.contains(&column)] { (brief(row.cells.get(column).map_or("", String::as_str))) }
                    }
                }
            }
        };
        let content = html! {
            @if !set.staged && set.rows > 0 && !set.maps.is_empty() {
                (note(Tone::Quiet, html! { p { "The staged rows have been cleaned away. Only those that failed still have their values." } }))
            }
            @if set.maps.len() > 1 {
                (tabs("pills", "Maps", set.maps.iter().map(|it| (path(Some(&it.map), outcome, None), html! { (it.map) }, Some(&*it.map) == name))))
            }
            @if let Some(map) = map {
                @let kinds = outcomes(map.counts).into_iter().filter(|it| it.count > 0 || outcome == Some(it.name));
                (tabs("pills", "Outcomes", [(None, "All")].into_iter().chain(kinds.map(|it| (Some(it.name), it.label))).map(|(kind, label)| {
                    (path(name, kind, None), html! { (label) " " span.muted { (grouped(kind.map_or(set.rows, |_| count(map.counts, kind)))) } }, kind == outcome)
                })))
            }
            section.card {
                @if page.rows.is_empty() { (empty("sets", "No rows to show", html! { p { @if set.staged { "No row has this outcome." } @else { "The set's rows are no longer kept." } } })) }
                @else {
                    (grid("Rows", head, body))
                    footer { (pager(html! { (counted(page.rows.len() as u64, "row")) " on this page" }, &links)) }
                }
            }
        };
        Ok(frame(visit, &set, "/rows", content))
    })
    .await
}

/// The cells that say what became of a row. `tried` has some changes of a dry run, which leaves no journal.
fn fates(visit: &Visit, map: &MapReport, row: &SetRow, tried: &[RecordChange], stands: bool) -> Html {
    let has_pages = map.connection.is_none() && visit.links_to(&map.table);
    let outcome = |fate: &Fate| {
        let name = fate.outcome.name();
        let label = outcomes(map.counts).into_iter().find(|it| it.name == name).map_or("", |it| it.label);
        let record = fate.record.as_ref().filter(|_| has_pages && (stands || name != "inserted"));
        html! { div.outcome.(name) { @match record {
            Some(id) => a href=(record_path(&map.table, id)) title="Open the record" { (label) },
            None if name == "held" && stands && visit.reviews() => a href="/console/review" title="Review it" { (label) },
            None => (label),
        } } }
    };
    let details = |fate: &Fate| {
        let is_same = |it: &&RecordChange| it.table == map.table && Some(&it.id) == fate.record.as_ref();
        let tried = tried.iter().filter(|_| fate.outcome.name() == "updated").find(is_same);
        let changed = tried.map_or(&fate.changes, |change| &change.fields);
        html! {
            @if let Some(comment) = &fate.comment { div.muted { (prose(comment)) } }
            @if visit.sees_changes() && !changed.is_empty() { (changes(changed, true)) }
        }
    };
    html! {
        td { @for fate in &row.fates { (outcome(fate)) } @if row.more > 0 { small { "and " (grouped(row.more as u64)) " more" } } }
        td.wrap.details { @for reason in &row.reasons { div { (prose(reason)) } } @for fate in &row.fates { (details(fate)) } }
    }
}
