//! Tells what a set did: a summary to read at a glance, or one line of JSON.

use rowlift_model::names::{counted, grouped};
use rowlift_model::{Counts, ImportSet, MapReport, State};
use rowlift_runner::{Details, ErrorGroup, RecordChange, Report};

use crate::output::{self, brief, say};
use crate::session::{Session, Status};

/// Prints the report of a run, and gives its exit status.
pub fn print(session: &Session, report: &Report) -> Status {
    let Report { set, details, dry_run, error } = report;
    set.load_notices.iter().chain(&set.notices).for_each(|notice| output::note("notice", notice));
    if session.json {
        output::json(&report.json());
    } else {
        let outcome = match (error, set.state) {
            (None, _) if details.predicted => "dry run, nothing written, counts predicted".into(),
            (None, _) if *dry_run => "dry run, nothing written".into(),
            (Some(_), State::Loaded) => "loaded, nothing written".into(),
            (_, state) => state.to_string(),
        };
        say(format!(
            "{} {}: {outcome}; {} in {}",
            set.number,
            set.flow,
            counted(set.rows, "row"),
            seconds(set.run_time)
        ));
        print_outcomes(set, details, 5);
        next_step(session, report);
    }
    match error {
        Some(error) => {
            output::error(error);
            Status::of_error(error)
        }
        None if set.counts().errors > 0 => Status::RowsFailed,
        None => Status::Well,
    }
}

/// What a background script wrote.
pub fn print_script(session: &Session, report: &Report) {
    let Report { set, details, dry_run, .. } = report;
    if session.json {
        return output::json(&report.json());
    }
    say(if *dry_run {
        format!("{}: dry run, nothing written", set.flow)
    } else {
        format!("{} {}: processed", set.number, set.flow)
    });
    print_outcomes(set, details, 0);
    if !dry_run {
        output::note("to take it back", session.hint(&format!("undo {}", set.number)));
    }
}

fn next_step(session: &Session, Report { set, dry_run, error, .. }: &Report) {
    let hint = |purpose: &str, command: &str, flags: &str| {
        output::note(purpose, session.hint(&format!("{command} {}{flags}", set.number)))
    };
    if set.failed_rows > 0 {
        hint("to write the failed rows to a file", "show", " --failed");
    }
    if set.counts().held > 0 && set.stands() && !dry_run {
        output::note("to decide the held rows", session.hint("review"));
    }
    if error.is_none() && !set.targets.is_empty() && (*dry_run || set.state == State::Loaded) {
        hint("to apply it", "transform", if set.state == State::Processed { " --failed" } else { "" });
    }
}

pub fn seconds(milliseconds: u64) -> String {
    format!("{:.*} s", if milliseconds < 1000 { 2 } else { 1 }, milliseconds as f64 / 1000.0)
}

fn counts_line(MapReport { counts, created, .. }: &MapReport) -> String {
    let Counts { inserted, updated, unchanged, ignored, held, errors, retired } = *counts;
    let always = [(inserted, "inserted"), (updated, "updated"), (unchanged, "unchanged")];
    let if_any = [(ignored, "ignored"), (held, "held"), (errors, "failed"), (retired, "retired")]
        .into_iter()
        .filter(|(count, _)| *count > 0);
    let counts: Vec<String> =
        always.into_iter().chain(if_any).map(|(count, word)| format!("{} {word}", grouped(count))).collect();
    let created: Vec<String> =
        created.iter().map(|(table, &count)| format!("{} in {table}", grouped(count))).collect();
    format!(
        "{}{}{}",
        counts.join(", "),
        if created.is_empty() { "" } else { "; created " },
        created.join(", ")
    )
}

/// Counts by map, then up to `most` groups of errors, then the changes.
pub fn print_outcomes(set: &ImportSet, details: &Details, most: usize) {
    set.maps.iter().for_each(|map| say(format!("  {}: {}", map.map, counts_line(map))));
    details
        .ignored_rows
        .iter()
        .for_each(|(why, &rows)| say(format!("  {} ignored: {why}", counted(rows, "row"))));
    if !details.failures.is_empty() {
        say("\nFailed rows");
        details.failures.iter().take(most).for_each(|group| print_errors(group, set.maps.len() > 1));
    }
    if details.failures.len() > most {
        say(format!("  and {} more", counted((details.failures.len() - most) as u64, "reason")));
    }
    if !details.matches.is_empty() {
        say("\nMatches");
        details.matches.iter().for_each(crate::evidence::print);
    }
    if !details.changes.is_empty() {
        let all = set.records_written();
        say(if all > details.changes.len() as u64 {
            format!("\nChanges ({} of {})", details.changes.len(), grouped(all))
        } else {
            "\nChanges".into()
        });
        for change in &details.changes {
            let line = change.line.map_or_default(|line| format!("line {line}: "));
            say(format!(
                "  {line}{} {} {}",
                change.action.name(),
                change.table,
                brief(change.label.as_ref().unwrap_or(&change.id))
            ));
            print_fields(change);
        }
    }
}

fn value(text: Option<&String>) -> String {
    text.map_or("(empty)".into(), |text| format!("\"{}\"", brief(text)))
}

fn print_errors(group: &ErrorGroup, name_map: bool) {
    let map = if name_map { format!(" of {}", group.map) } else { String::new() };
    let column = group.column.as_ref().map_or_default(|column| format!(", column `{column}`"));
    say(format!("  {}{map}{column}: {}", counted(group.rows, "row"), group.reason));
    for example in &group.examples {
        let file = example.file.as_ref().map_or_default(|file| format!("{file}, "));
        let shown = example
            .value
            .as_ref()
            .map_or_default(|text| format!(": {}", value(Some(text).filter(|text| !text.is_empty()))));
        let detail = example.detail.as_ref().map_or_default(|detail| format!(" ({detail})"));
        say(format!("    {file}line {}{shown}{detail}", example.line));
    }
}

pub fn print_fields(change: &RecordChange) {
    if matches!(change.action.name(), "updated" | "retired") {
        return change.fields.iter().for_each(|field| {
            say(format!(
                "    {}: {} → {}",
                field.column,
                value(field.before.as_ref()),
                value(field.after.as_ref())
            ))
        });
    }
    let values = change
        .fields
        .iter()
        .map(|field| format!("{}: {}", field.column, value(field.after.as_ref().or(field.before.as_ref()))));
    values.collect::<Vec<_>>().chunks(4).for_each(|some| say(format!("    {}", some.join(", "))));
}
