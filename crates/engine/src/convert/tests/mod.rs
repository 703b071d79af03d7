//! Tables of input and result. A result that starts with `!` is a failure whose reason holds the rest.

mod columns;
mod properties;
mod values;

use rowlift_model::ErrorKind;

use super::*;

fn column(kind: Kind) -> Column {
    Column::new("value", kind)
}

fn formatted(format: &str) -> Style {
    Style { format: Some(format.to_owned()), ..Style::default() }
}

fn zoned(zone: &str) -> Style {
    Style { timezone: Some(zone.to_owned()), ..Style::default() }
}

/// A leading `=` stands for a cell that was kept as a number.
fn cell(text: &str) -> Cell<'_> {
    text.strip_prefix('=').map_or(Cell::Text(text), Cell::Number)
}

fn result(converter: &Converter, text: &str) -> String {
    match converter.convert(cell(text), &mut "left over".to_owned()) {
        Ok(converted) => converted.text.to_owned(),
        Err(Misfit::UnknownChoice) => "!unknown choice".to_owned(),
        Err(Misfit::Value(reason)) => format!("!{reason}"),
    }
}

fn agrees(found: &str, expected: &str) -> bool {
    match expected.strip_prefix('!') {
        Some(reason) => found.starts_with('!') && found.contains(reason),
        None => found == expected,
    }
}

/// Each line is `input → result`.
#[track_caller]
fn check(column: &Column, style: &Style, table: &str) {
    let converter = Converter::new(column, style).unwrap();
    let cases =
        table.lines().filter(|line| !line.trim().is_empty()).map(|line| line.split_once('→').unwrap());
    let wrong: Vec<String> = cases
        .map(|(input, expected)| (input.trim(), expected.trim(), result(&converter, input.trim())))
        .filter(|(_, expected, found)| !agrees(found, expected))
        .map(|(input, expected, found)| format!("{input} gave {found}, not {expected}"))
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

/// Converts a column as the engine does: a census only if a value misfits or a spelling is remembered.
fn import(
    kind: Kind,
    values: &[&str],
    remembered: Option<&str>,
    may_settle: bool,
) -> Result<(Option<String>, Vec<String>)> {
    let mut converter = Converter::new(&column(kind), &Style::default())?;
    let results =
        |converter: &Converter| values.iter().map(|value| result(converter, value)).collect::<Vec<_>>();
    let mut spelling = None;
    if remembered.is_some() || results(&converter).iter().any(|result| result.starts_with('!')) {
        let mut census = converter.census().unwrap();
        values.iter().zip(2..).for_each(|(value, line)| census.see(cell(value), line));
        spelling = census
            .settle(remembered, may_settle)
            .inspect_err(|error| assert_eq!(error.kind, ErrorKind::Stopped))?;
    }
    if let Some(spelling) = &spelling {
        Converter::new(&column(kind), &formatted(spelling)).unwrap();
        converter.spell(spelling).unwrap();
    }
    Ok((spelling, results(&converter)))
}

/// The verdict, and the values as a new table would hold them. Every one must convert.
fn profile(
    values: &[&str],
    date_format: Option<&str>,
    number_format: Option<&str>,
) -> (Verdict, Vec<String>) {
    let mut profile = Profile::new(date_format, number_format).unwrap();
    values.iter().for_each(|value| profile.see(cell(value)));
    let verdict = profile.verdict();
    let style = Style { format: verdict.format.clone(), ..Style::default() };
    let converter = Converter::new(&Column { inferred: true, ..column(verdict.kind) }, &style).unwrap();
    let filled = values.iter().filter(|value| !cell(value).as_str().trim().is_empty());
    let results: Vec<String> = filled.map(|value| result(&converter, value)).collect();
    let converts = results.iter().all(|result| !result.starts_with('!'));
    assert!(converts || verdict.kind == Kind::Text, "{values:?} as {verdict:?} gave {results:?}");
    (verdict, results)
}
