//! The third step of an import: which column goes where, and the key. Confirming it stages the file for a dry run.

use std::sync::Arc;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use maud::{Html, html};
use rowlift_model::{MapConfig, Rows, SYS_ID};
use rowlift_project::{check_column_name, check_table_name};
use rowlift_runner::{Import, Mapping, Preview, Report, Runner};

use super::gate::Visit;
use super::layout::Section;
use super::parts::{Tone, badge, brief, field, grid, heads, icon, note, post, refusal, select, set_path};
use super::reading::{self, Destination, SAMPLE, file_options, first_rows, with_choices, word};
use super::run;
use super::upload::{Try, Upload, steps};
use crate::app::locked;
use crate::runs::{Action, actions};
use crate::{ApiError, ApiResult, Role};

const MISSING: [(&str, &str); 4] = [
    ("", "fail the row"),
    ("create", "create it"),
    ("ignore", "empty the field"),
    ("keep", "keep the field's value"),
];

fn destination(visit: &Visit) -> ApiResult<Destination<'_>> {
    let chosen = Destination::chosen(visit);
    let chosen =
        chosen.ok_or_else(|| ApiError::bad_request("Choose a flow or a table, or name the new table."))?;
    match chosen {
        Destination::Flow(flow) => visit.account.may_load(flow)?,
        // A reference can reach any other table.
        Destination::Table(table) => {
            visit.account.require_unlimited(Role::ImportAdmin)?;
            if visit.fields.get("to") == "new:" {
                check_new_name(visit, table)?;
            }
            visit.account.may_write(table)?;
        }
    }
    Ok(chosen)
}

/// Somebody who asks for a new table must not write to one that is there.
fn check_new_name(visit: &Visit, name: &str) -> ApiResult<()> {
    check_table_name(name)?;
    let refusal = match visit.account.declared.iter().find(|table| table.eq_ignore_ascii_case(name)) {
        Some(table) => format!("There is a table `{table}` already."),
        None if visit.account.may_write(name).is_err() => format!("`{name}` cannot be a table's name."),
        None => return Ok(()),
    };
    Err(ApiError::bad_request(refusal).detail("Give the new table another name."))
}

fn own_path(visit: &Visit, upload: &Upload) -> String {
    with_choices(visit, &format!("{}/map", upload.path()))
}

pub async fn show(visit: Visit, Path(id): Path<String>) -> ApiResult<Response> {
    let upload = visit.app.console.uploads.get(&visit, &id)?;
    let tried = locked(&upload.last_try).clone().filter(|tried| tried.path == own_path(&visit, &upload));
    page(&visit, upload, tried.and_then(|tried| tried.import), None).await
}

/// `import` takes the place of the suggestion.
async fn page(
    visit: &Visit,
    upload: Arc<Upload>,
    import: Option<Import>,
    error: Option<ApiError>,
) -> ApiResult<Response> {
    let (status, shown) = (error.as_ref().map_or(StatusCode::OK, |error| error.status), upload.clone());
    let content = visit.reading(move |visit, runner| {
        let destination = destination(visit)?;
        let sample = runner.preview_attached(shown.attached(file_options(visit)?), SAMPLE)?;
        let (into, form) = match destination {
            Destination::Flow(flow) => {
                (format!("through the flow {flow}"), flow_form(visit, runner, flow, &sample)?)
            }
            Destination::Table(table) => {
                let mapping = runner.suggest_mapping(table, &sample)?;
                let new = if mapping.table.is_none() { "new " } else { "" };
                (format!("into the {new}table {table}"), table_form(&mapping, import.as_ref(), &sample)?)
            }
        };
        let next = if visit.has(Role::ImportTransformer) { "Preview the changes" } else { "Stage the rows" };
        Ok(html! {
            header.head { div { h1 { "Confirm the columns" } p { (shown.name) " " (into) } } }
            (steps(2))
            (refusal(error.as_ref()))
            (post(&visit.session, &own_path(visit, &shown), html! { div.stack {
                (form)
                div.actions.end {
                    a.button href=(with_choices(visit, &shown.path())) { "Back" }
                    button.primary { (next) (icon("next")) }
                }
            } }))
        })
    });
    match content.await {
        Ok(content) => {
            Ok((status, visit.page(Section::Import, "Confirm the columns", content)).into_response())
        }
        Err(error) if error.status == StatusCode::BAD_REQUEST => {
            Ok((error.status, reading::page(visit, upload, Some(error)).await?).into_response())
        }
        Err(error) => Err(error),
    }
}

fn examples(rows: &Rows, column: usize) -> Html {
    let filled = (0..rows.cells.len().min(50)).filter_map(|row| rows.cells.get(row, column).text());
    let distinct: indexmap::IndexSet<&str> = filled.filter(|text| !text.is_empty()).collect();
    html! { small.examples { @for text in distinct.iter().take(3) { span { (brief(text)) } } @if distinct.is_empty() { i { "empty" } } } }
}

fn flow_form(visit: &Visit, runner: &Runner, flow: &str, sample: &Preview) -> ApiResult<Html> {
    let (headers, rows) = (&sample.reading.layout.columns, first_rows(sample)?);
    let mut unread: Vec<bool> = vec![true; headers.len()];
    let mut cards = Vec::new();
    let maps = runner.project.flow(flow)?.named_maps();
    for map in &maps {
        let readers = runner.readers(map, headers)?;
        readers.iter().filter_map(|reader| reader.header).for_each(|at| unread[at] = false);
        let body = html! {
            @for reader in &readers {
                tr {
                    td { @match reader.header {
                        Some(at) => { strong { (brief(&headers[at])) } (examples(&rows, at)) },
                        None => { strong { (reader.wanted) } " " (badge(Tone::Warn, "Not found in the file")) },
                    } }
                    td { code { (reader.column) } }
                    td { @if map.coalesce.contains(&reader.column) { (badge(Tone::Info, "Key")) } }
                }
            }
        };
        cards.push(html! {
            section.card.mapping { header { h2 { "Into " (map.table) } } (grid("The flow's columns", heads(&["In the file", "Goes to", "Key"]), body)) }
        });
    }
    // Only its database knows the columns of a user's table, and a script may read any.
    let is_known = !maps.is_empty() && maps.iter().all(|map| map.connection.is_none() || !map.automaps());
    let unread: Vec<&String> =
        headers.iter().zip(unread).filter(|(_, unread)| *unread && is_known).map(|it| it.0).collect();
    Ok(html! {
        (note(Tone::Info, html! { p {
            @if maps.is_empty() { "This flow has no maps, so the rows are only staged." }
            @else { "The project file sets this flow's mapping."
                @if visit.account.require_unlimited(Role::ImportAdmin).is_ok() { " To map the columns yourself, go back and choose a table." }
            }
        } }))
        @for card in cards { (card) }
        @if !unread.is_empty() { p.muted { "Not paired with any field: " @for header in unread { code { (brief(header)) } " " } } }
    })
}

fn table_form(mapping: &Mapping, import: Option<&Import>, sample: &Preview) -> ApiResult<Html> {
    let (headers, rows) = (&sample.reading.layout.columns, first_rows(sample)?);
    let remembered = mapping.remembered.as_ref().filter(|_| import.is_none());
    let import = import.unwrap_or(&mapping.suggested);
    let label = |column: &str| match column.split_once('.') {
        Some((column, by)) => format!("{column}, found by its {by}"),
        None => column.to_owned(),
    };
    let body = html! {
        @for (at, header) in headers.iter().enumerate() {
            @let chosen = import.pairs().find(|(_, paired)| paired == header).map_or("", |(column, _)| column);
            @let (name, said) = (format!("column.{at}"), format!("The column for {header}"));
            tr {
                td { strong { (brief(header)) } (examples(&rows, at)) }
                td {
                    @if mapping.table.is_none() { input name=(name) value=(chosen) placeholder="Left out" aria-label=(said); } @else {
                        select name=(name) aria-label=(said) {
                            option value="" { "Leave out" }
                            @for column in &mapping.columns { option.lookup[mapping.lookups.contains(column)] value=(column) selected[column == chosen] { (label(column)) } }
                            @if let Some(new) = mapping.new_columns.as_ref().map(|new| &new[at]).filter(|new| !mapping.columns.contains(new)) {
                                option value=(new) selected[new == chosen] { "New column: " (new) }
                            }
                        }
                        @if !mapping.lookups.is_empty() {
                            @let missing = import.missing(chosen).map(|it| format!("{it:?}").to_lowercase()).unwrap_or_default();
                            label.missing { "If not found" (select(&format!("missing.{at}"), &missing, &MISSING)) }
                        }
                    }
                }
                td { input type="checkbox" name="key" value=(at) checked[import.map.coalesce.iter().any(|key| key == chosen)] aria-label={ (header) " is the key" }; }
            }
        }
    };
    Ok(html! {
        @if let Some(set) = remembered {
            (note(Tone::Info, html! { p { "This is the mapping of the last import into this table, " a href=(set_path(set.number)) { (set.number) } "." } }))
        }
        @if let Some(flow) = &mapping.followed {
            (note(Tone::Info, html! { p {
                "The suggestion follows the flow " strong { (flow) } ", but only what you see here applies: none of its scripts, conditions or rules for single fields. "
                "For those, go back and choose the flow."
            } }))
        }
        section.card.mapping.editable {
            (grid("The mapping", heads(&["In the file", "Goes to", "Key"]), body))
            footer.stack {
                p.muted { "The key finds each row's record: a row updates the record that has its key, or adds one. Tick several columns if it takes them all." }
                @if mapping.has_records {
                    label.check { input type="checkbox" name="append" checked[import.append]; "There is no key: add every row as a new record" }
                }
                (rules(import))
            }
        }
    })
}

fn rules(import: &Import) -> Html {
    let MapConfig { copy_empty, case_sensitive, .. } = import.map;
    let flag = |flag: Option<bool>| flag.map(|flag| flag.to_string()).unwrap_or_default();
    let (clears, case) = (flag(copy_empty.filter(|&copies| copies)), flag(case_sensitive));
    let [dates, numbers, zone, null] =
        [&import.date_format, &import.number_format, &import.timezone, &import.map.null_text]
            .map(|it| it.as_deref().unwrap_or_default());
    let cases = [("", "Fail their rows"), ("false", "Are the same"), ("true", "Are different")];
    html! {
        details open[[&*clears, &case, dates, numbers, zone, null].iter().any(|rule| !rule.is_empty())] {
            summary { "More rules" }
            div.fields {
                (field("Empty cells", "", select("copy_empty", &clears, &[("", "Keep the field's value"), ("true", "Clear the field")])))
                (field("Keys that differ only in case", "", select("case_sensitive", &case, &cases)))
                (field("Date format", "", html! { input name="date_format" value=(dates) placeholder="Detect, or dd/MM/yyyy"; }))
                (field("Number format", "", html! { input name="number_format" value=(numbers) placeholder="Detect, or 1.234,56"; }))
                (field("Time zone, if none is given", "", html! { input name="timezone" value=(zone) placeholder="The project's, or Europe/Oslo"; }))
                (field("A text that clears the field", "", html! { input name="null_text" value=(null) placeholder="None, or NULL"; }))
            }
        }
    }
}

/// What the form asks for, and what is wrong with that, if anything.
fn posted_import(
    visit: &Visit,
    mapping: &Mapping,
    headers: &[String],
) -> ApiResult<(Import, Option<ApiError>)> {
    let fields = &visit.fields;
    let text = |name| fields.filled(name).map(str::to_owned);
    let map = MapConfig {
        table: mapping.suggested.map.table.clone(),
        automap: Some(false),
        copy_empty: Some(fields.has("copy_empty")),
        case_sensitive: fields.filled("case_sensitive").map(|flag| flag == "true"),
        null_text: text("null_text"),
        ..MapConfig::default()
    };
    let [date_format, number_format, timezone] = ["date_format", "number_format", "timezone"].map(text);
    let mut import = Import {
        map,
        append: fields.has("append"),
        date_format,
        number_format,
        timezone,
        ..Import::default()
    };
    let (keys, mut fault): (Vec<usize>, _) =
        (fields.all("key").filter_map(|at| at.parse().ok()).collect(), None);
    for (at, header) in headers.iter().enumerate() {
        let Some(column) = fields.filled(&format!("column.{at}")) else {
            fault = fault
                .or(keys.contains(&at).then(|| format!("`{header}` is the key, so it cannot be left out.")));
            continue;
        };
        if let Some((_, other)) = import.pairs().find(|(taken, _)| taken.eq_ignore_ascii_case(column)) {
            fault = fault
                .or(Some(format!("`{other}` and `{header}` both go to `{column}`. Choose one of them.")));
            continue;
        }
        let missing =
            fields.filled(&format!("missing.{at}")).filter(|_| mapping.lookups.iter().any(|it| it == column));
        import.pair(column, header, word(missing)?);
        import.map.coalesce.extend(keys.contains(&at).then(|| column.to_owned()));
    }
    let whole = match (import.map.fields.is_empty(), keys.is_empty(), import.append) {
        (true, ..) => Some("Every column is left out. Choose where at least one goes."),
        (_, true, false) if mapping.has_records => Some(
            "The table has records, so tick the key by which rows find theirs, or say that there is none.",
        ),
        (_, false, true) => Some("Either tick a key, or say that there is none."),
        _ => None,
    };
    let mut new =
        import.map.fields.keys().filter(|column| *column != SYS_ID && !mapping.columns.contains(column));
    let misspelt = new
        .try_for_each(|column| check_column_name(column))
        .and_then(|()| import.check_formats().and(import.check_timezone()))
        .err();
    let fault =
        fault.or(whole.map(str::to_owned)).map(ApiError::bad_request).or(misspelt.map(ApiError::from));
    Ok((import, fault))
}

pub async fn confirm(visit: Visit, Path(id): Path<String>) -> ApiResult<Response> {
    let upload = visit.app.console.uploads.get(&visit, &id)?;
    let (options, read) = (file_options(&visit)?, upload.clone());
    let posted = visit.reading(move |visit, runner| match destination(visit)? {
        Destination::Flow(flow) => Ok((flow.to_owned(), None, None)),
        Destination::Table(table) => {
            let sample = runner.preview_attached(read.attached(file_options(visit)?), SAMPLE)?;
            let mapping = runner.suggest_mapping(table, &sample)?;
            let (import, fault) = posted_import(visit, &mapping, &sample.reading.layout.columns)?;
            Ok((import.map.table.clone(), Some(import), fault))
        }
    });
    let (name, import, fault) = posted.await?;
    if let Some(fault) = fault {
        return page(&visit, upload, import, Some(fault)).await;
    }
    let (path, tries) = (own_path(&visit, &upload), visit.has(Role::ImportTransformer));
    let run = actions::launch(&visit.app, &visit.account, (&name, Action::Run), move |runner, running| {
        let file = upload.attached(options);
        let set = match import.clone() {
            Some(import) => runner.load_for_table(import, file)?,
            None => runner.load_for_flow(&running.run.flow, file)?,
        };
        let earlier = locked(&upload.last_try).replace(Try { set: set.number, path, import });
        // It stays if somebody has applied it meanwhile, or is doing so.
        earlier.into_iter().for_each(|earlier| _ = runner.discard(earlier.set));
        if tries && set.is_waiting() {
            running.report(&runner.transform(set.number, run::options(true))?);
        } else {
            let report = Report::of_load(set);
            running.record(&report.set.flow, report.json(), report.error.as_ref(), 0);
        }
        Ok(())
    })?;
    Ok(run::watch(&run, tries).into_response())
}
