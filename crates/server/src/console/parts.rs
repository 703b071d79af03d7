//! The small pieces that pages are made of.

use jiff::Timestamp;
use maud::{Html, html};
use rowlift_model::names::counted;
use rowlift_model::read_time;
use rowlift_project::secrets::redact;
use rowlift_runner::FieldChange;

use super::assets;
use super::fields::segment;
use super::sessions::Session;
use crate::{ApiError, Role};

/// The colour of a badge or a note.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tone {
    Bad,
    Warn,
    Info,
    Good,
    Quiet,
}

impl Tone {
    pub fn class(self) -> &'static str {
        ["bad", "warn", "info", "good", "quiet"][self as usize]
    }

    pub fn icon(self) -> Html {
        icon(["alert", "alert", "info", "check", "info"][self as usize])
    }
}

pub fn icon(name: &str) -> Html {
    html! { svg.icon aria-hidden="true" { use href={ (assets::url("icons.svg")) "#" (name) } {} } }
}

pub fn badge(tone: Tone, text: &str) -> Html {
    html! { span.badge.(tone.class()) { (text) } }
}

pub fn note(tone: Tone, content: Html) -> Html {
    html! { div.note.(tone.class()) role=[(tone == Tone::Bad).then_some("alert")] { (tone.icon()) div { (content) } } }
}

/// Why a form was refused, above that form.
pub fn refusal(error: Option<&ApiError>) -> Html {
    html! {
        @if let Some(error) = error {
            (note(Tone::Bad, html! {
                p { strong { (prose(&redact(&error.message))) } }
                @if let Some(detail) = &error.detail { p { (prose(&redact(detail))) } }
            }))
        }
    }
}

pub fn empty(glyph: &str, title: &str, content: Html) -> Html {
    html! { div.empty { span.glyph { (icon(glyph)) } h2 { (title) } (content) } }
}

/// One of Rowlift's messages as sentences, with its backticks as code.
pub fn prose(message: &str) -> Html {
    let line = |line: &str| {
        let line = line.trim_prefix("help: ");
        // A first word such as `people.csv:` is a name, and keeps its case.
        let is_word = line.split(' ').next().is_some_and(|word| word.chars().all(char::is_alphabetic));
        let mut letters = line.chars();
        let first = letters.next().map(|first| if is_word { first.to_ascii_uppercase() } else { first });
        let line: String = first.into_iter().chain(letters).collect();
        html! { @for (at, part) in line.split('`').enumerate() { @if at % 2 == 1 { code { (part) } } @else { (part) } } }
    };
    html! { @for (at, text) in message.lines().enumerate() { @if at > 0 { br; } (line(text)) } }
}

/// A form that changes something.
pub fn post(session: &Session, action: &str, content: Html) -> Html {
    html! { form method="post" action=(action) { (hidden("token", &session.token)) (content) } }
}

pub fn hidden(name: &str, value: &str) -> Html {
    html! { input type="hidden" name=(name) value=(value); }
}

pub fn field(label: &str, hint: &str, input: Html) -> Html {
    html! { label.field { span { (label) } (input) @if !hint.is_empty() { small { (hint) } } } }
}

/// Options are pairs of a value and its label.
pub fn select(name: &str, chosen: &str, options: &[(&str, &str)]) -> Html {
    html! { select name=(name) { @for (value, label) in options { option value=(value) selected[*value == chosen] { (label) } } } }
}

/// A button that asks first. `form` has the button that acts.
pub fn confirmed(id: &str, label: Html, question: &str, consequence: Html, form: Html) -> Html {
    html! {
        button type="button" popovertarget=(id) { (label) }
        div.ask id=(id) popover role="dialog" aria-label=(question) {
            h2 { (question) }
            p { (consequence) }
            div.actions { button type="button" popovertarget=(id) popovertargetaction="hide" autofocus { "Keep it" } (form) }
        }
    }
}

/// Links to choose among, each with its label and whether it is the current one.
pub fn tabs(class: &str, label: &str, links: impl IntoIterator<Item = (String, Html, bool)>) -> Html {
    html! {
        nav class=(class) aria-label=(label) {
            @for (path, text, is_current) in links { a href=(path) aria-current=[is_current.then_some("page")] { (text) } }
        }
    }
}

pub fn pager(said: Html, links: &[(&str, Option<String>)]) -> Html {
    html! {
        nav.pager aria-label="Pages" {
            span.muted { (said) }
            @if links.iter().any(|(_, path)| path.is_some()) {
                @for (label, path) in links {
                    @match path { Some(path) => a.button href=(path) { (label) }, None => button disabled { (label) } }
                }
            }
        }
    }
}

/// A table that scrolls sideways where it does not fit, also by keyboard.
pub fn grid(label: &str, head: Html, body: Html) -> Html {
    html! { div.scroll tabindex="0" role="region" aria-label=(label) { table { thead { tr { (head) } } tbody { (body) } } } }
}

pub fn heads(labels: &[&str]) -> Html {
    html! { @for label in labels { th scope="col" { (label) } } }
}

const LONGEST: usize = 200;

/// A value among many: one of a megabyte must not make the page so.
pub fn brief(text: &str) -> Html {
    let end = text.char_indices().nth(LONGEST).map(|(end, _)| end);
    html! { (text[..end.unwrap_or(text.len())]) @if end.is_some() { span.muted { "…" } } }
}

pub fn value(text: Option<&str>) -> Html {
    html! { @match text.filter(|text| !text.is_empty()) { Some(text) => (brief(text)), None => i.muted { "empty" } } }
}

/// Two long values that begin alike are shown from near where they part, or they would look the same.
fn edit(before: Option<&str>, after: Option<&str>) -> Html {
    let [old, new] = [before, after].map(Option::unwrap_or_default);
    let alike = old.chars().zip(new.chars()).take_while(|(old, new)| old == new).count();
    let skipped = if alike > LONGEST * 3 / 4 { alike - LONGEST / 4 } else { 0 };
    let start = old.char_indices().nth(skipped).map_or(0, |(start, _)| start);
    let show = |text: &str| html! { @if start > 0 { span.muted { "…" } } (value(text.get(start..))) };
    html! { del { (show(old)) } span.muted aria-label="became" { "→" } ins { (show(new)) } }
}

/// Values before and after, or of a record that is new or gone, those that it has.
pub fn changes(fields: &[FieldChange], is_edit: bool) -> Html {
    html! {
        ul.changes.whole[!is_edit] {
            @for FieldChange { column, before, after, .. } in fields {
                li {
                    span.column { (column) }
                    @if is_edit {
                        (edit(before.as_deref(), after.as_deref()))
                    } @else {
                        span { (value(after.as_deref().or(before.as_deref()))) }
                    }
                }
            }
        }
    }
}

/// A time as the store keeps it, in UTC.
pub fn when(stored: &str) -> Html {
    read_time(stored).map_or_else(|| html! { (stored) }, relative)
}

pub fn relative(time: Timestamp) -> Html {
    let seconds = time.as_second() - Timestamp::now().as_second();
    let distance = match seconds.unsigned_abs() {
        0..60 => None,
        seconds @ 60..3600 => Some(format!("{} min", seconds / 60)),
        seconds @ 3600..172_800 => Some(counted((seconds + 1800) / 3600, "hour")),
        seconds => Some(counted((seconds + 43_200) / 86_400, "day")),
    };
    let text = match (distance, seconds > 0) {
        (None, false) => "just now".into(),
        (None, true) => "within a minute".into(),
        (Some(distance), false) => format!("{distance} ago"),
        (Some(distance), true) => format!("in {distance}"),
    };
    html! { time datetime=(time) title=(time.strftime("%Y-%m-%d %H:%M:%S UTC")) { (text) } }
}

pub fn duration(milliseconds: u64) -> String {
    match milliseconds {
        0..1000 => format!("{milliseconds} ms"),
        1000..120_000 => format!("{:.1} s", milliseconds as f64 / 1000.0),
        _ => format!("{} min", milliseconds / 60_000),
    }
}

pub fn role_label(role: Role) -> &'static str {
    match role {
        Role::Reader => "Reader",
        Role::ImportSetLoader => "Import set loader",
        Role::ImportTransformer => "Import transformer",
        Role::ImportAdmin => "Import admin",
        Role::Admin => "Admin",
    }
}

pub fn set_path(number: impl std::fmt::Display) -> String {
    format!("/console/sets/{number}")
}

pub fn table_path(table: &str) -> String {
    format!("/console/tables/{}", segment(table))
}

pub fn record_path(table: &str, id: &str) -> String {
    format!("{}/records/{}", table_path(table), segment(id))
}
