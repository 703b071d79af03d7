//! Results go to standard output; notices and errors to standard error.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, Write};

use comfy_table::{Table, presets};
use rowlift_model::Error;
use rowlift_project::secrets::redact;

/// Imported text must not move the cursor or change the terminal's colours.
fn harmless(text: &str) -> Cow<'_, str> {
    let is_harmful = |c: char| c.is_control() && c != '\n';
    if !text.contains(is_harmful) {
        return Cow::Borrowed(text);
    }
    text.chars().map(|c| if is_harmful(c) { c.escape_debug().to_string() } else { c.to_string() }).collect()
}

/// A reader that has gone away, as `head` does, is no reason to give up a run or its exit status.
fn write_line(mut stream: impl Write, text: &str) {
    _ = writeln!(stream, "{text}");
}

pub fn say(text: impl Display) {
    write_line(io::stdout().lock(), &harmless(&text.to_string()));
}

pub fn json(value: &impl serde::Serialize) {
    write_line(io::stdout().lock(), &serde_json::to_string(value).unwrap_or_default());
}

pub fn note(label: &str, text: impl Display) {
    write_line(io::stderr().lock(), &harmless(&redact(&format!("{label}: {text}"))));
}

pub fn error(error: &Error) {
    note("error", error);
}

pub fn error_text(error: &Error) -> String {
    redact(&error.to_string())
}

/// The result of streaming to standard output.
pub fn streamed(result: io::Result<()>) -> rowlift_model::Result<()> {
    match result {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::system(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

/// A value on one line, cut to a length that a person can take in.
pub fn brief(text: &str) -> String {
    const LONGEST: usize = 60;
    let line = text
        .chars()
        .take(LONGEST)
        .flat_map(|c| if c.is_control() { c.escape_debug().collect() } else { vec![c] });
    line.chain(text.chars().nth(LONGEST).map(|_| '…')).collect()
}

pub fn table<R: IntoIterator<Item = String>>(
    header: impl IntoIterator<Item = impl AsRef<str>>,
    rows: impl IntoIterator<Item = R>,
) {
    say(table_text(header, rows));
}

pub fn table_text<R: IntoIterator<Item = String>>(
    header: impl IntoIterator<Item = impl AsRef<str>>,
    rows: impl IntoIterator<Item = R>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header.into_iter().map(|name| brief(name.as_ref())));
    rows.into_iter().for_each(|row| _ = table.add_row(row.into_iter().map(|cell| brief(&cell))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}
