//! Charts, as SVG. Colours come from the style sheet, by the name of the outcome.

use maud::{Html, html};
use rowlift_model::names::grouped;
use rowlift_model::{Counts, ImportSet};

use super::parts::{duration, set_path};

/// The runs in a chart.
pub const RUNS: usize = 30;
const TREND: usize = 14;

pub struct Tally {
    /// As the runner names it.
    pub name: &'static str,
    pub label: &'static str,
    pub count: u64,
}

pub fn outcomes(counts: Counts) -> [Tally; 6] {
    [
        ("inserted", "Inserted", counts.inserted),
        ("updated", "Updated", counts.updated),
        ("unchanged", "Unchanged", counts.unchanged),
        ("ignored", "Ignored", counts.ignored),
        ("held", "Held", counts.held),
        ("error", "Failed", counts.errors),
    ]
    .map(|(name, label, count)| Tally { name, label, count })
}

fn total(counts: Counts) -> u64 {
    outcomes(counts).iter().map(|tally| tally.count).sum()
}

pub fn in_words(counts: Counts) -> String {
    let some = outcomes(counts).into_iter().filter(|tally| tally.count > 0);
    let words: Vec<String> =
        some.map(|it| format!("{} {}", grouped(it.count), it.label.to_lowercase())).collect();
    if words.is_empty() { "no rows".into() } else { words.join(", ") }
}

/// Each outcome that has rows, with where it starts and how long it is when they fill `length`.
/// One failed row among a million must still be seen, so none is shorter than `least`.
fn stacked(counts: Counts, length: f64, least: f64) -> impl Iterator<Item = (&'static str, f64, f64)> {
    let some: Vec<Tally> = outcomes(counts).into_iter().filter(|tally| tally.count > 0).collect();
    let spare = (length - least * some.len() as f64).max(0.0);
    some.into_iter().scan(0.0, move |start, tally| {
        let size = least + spare * tally.count as f64 / total(counts) as f64;
        *start += size;
        Some((tally.name, *start - size, size))
    })
}

fn short(number: f64) -> String {
    format!("{number:.1}")
}

/// One bar, divided among the outcomes.
pub fn shares(counts: Counts) -> Html {
    html! {
        svg.shares viewBox="0 0 100 1" preserveAspectRatio="none" role="img" aria-label=(in_words(counts)) {
            title { (in_words(counts)) }
            @for (name, x, width) in stacked(counts, 100.0, 1.5) { rect class=(name) x=(short(x)) width=(short(width + 0.1)) height="1" {} }
        }
    }
}

/// A bar for each of the latest sets, which come newest first: its height the rows, its colour how it ended.
pub fn trend(sets: &[ImportSet]) -> Html {
    let sets: Vec<&ImportSet> = sets
        .iter()
        .filter(|set| set.has_run() || set.error.is_some() || set.targets.is_empty())
        .take(TREND)
        .collect();
    let most = sets.iter().map(|set| set.rows).max().unwrap_or(0).max(1) as f64;
    html! {
        svg.trend viewBox={ "0 0 " (TREND * 7) " 24" } role="img" aria-label={ "The rows of the last " (sets.len()) " runs" } {
            @for slot in 0..TREND {
                @let set = sets.get(TREND - 1 - slot);
                @let height = set.map_or(2.0, |set| if set.has_run() || set.error.is_none() { 5.0 + 19.0 * set.rows as f64 / most } else { 24.0 });
                @let class = match set {
                    None => "none",
                    Some(set) if !set.has_run() && set.error.is_some() => "error",
                    Some(set) if set.failed_rows > 0 || set.counts().held > 0 => "held",
                    Some(_) => "inserted",
                };
                rect class=(class) x=(slot * 7) y=(short(24.0 - height)) width="5" height=(short(height)) rx="1" {
                    @if let Some(set) = set { title { (set.number) ": " (set.state) ", " (in_words(set.counts())) } }
                }
            }
        }
    }
}

/// The least of 2, 4, 6, 8 and 10 times a power of ten that is no less than `most`, so that its half is round too.
fn round_up(most: u64) -> u64 {
    let step = 2 * 10_u64.pow(most.saturating_sub(1).max(1).ilog10());
    most.max(1).div_ceil(step) * step
}

/// Rows by outcome, and run time, of sets that come newest first.
pub fn runs<'a>(sets: impl IntoIterator<Item = &'a ImportSet>) -> Html {
    let mut sets: Vec<&ImportSet> = sets.into_iter().filter(|set| set.has_run()).take(RUNS).collect();
    sets.reverse();
    if sets.is_empty() {
        return html! {};
    }
    let rows = bars(
        &sets,
        "Rows by outcome",
        |set| total(set.counts()),
        grouped,
        |set, height| (in_words(set.counts()), stacked(set.counts(), height, 1.5).collect()),
    );
    let time = bars(
        &sets,
        "Run time",
        |set| set.run_time,
        duration,
        |set, height| (duration(set.run_time), vec![("time", 0.0, height.max(1.0))]),
    );
    let occurs = |at: &usize| sets.iter().any(|set| outcomes(set.counts())[*at].count > 0);
    let legend = outcomes(Counts::default()).into_iter().enumerate().filter(|(at, _)| occurs(at));
    html! {
        div.columns {
            section.card { header { h2 { "Rows by outcome" } } (rows) div.legend { @for (_, it) in legend { span.key.(it.name) { (it.label) } } } }
            section.card { header { h2 { "Run time" } } (time) div.legend { span.key.time { "Loading and transforming" } } }
        }
    }
}

/// `parts` gives a bar's description and its pieces, from its height in hundredths of the chart's.
fn bars(
    sets: &[&ImportSet],
    label: &str,
    measure: impl Fn(&ImportSet) -> u64,
    show: impl Fn(u64) -> String,
    parts: impl Fn(&ImportSet, f64) -> (String, Vec<(&'static str, f64, f64)>),
) -> Html {
    let top = round_up(sets.iter().map(|set| measure(set)).max().unwrap_or(0));
    let slots = sets.len().max(12);
    html! {
        div.chart {
            div.axis aria-hidden="true" { span { (show(top)) } span { (show(top / 2)) } span { "0" } }
            svg viewBox={ "0 0 " (slots * 10) " 100" } preserveAspectRatio="none" role="group" aria-label=(label) {
                @for y in [0, 50, 100] { line x2=(slots * 10) y1=(y) y2=(y) {} }
                @for (slot, set) in (slots - sets.len()..).zip(sets) {
                    @let (said, pieces) = parts(set, 100.0 * measure(set) as f64 / top as f64);
                    a href=(set_path(set.number)) tabindex="-1" {
                        title { (set.number) " " (set.flow) ": " (said) }
                        rect.reach x=(slot * 10) width="10" height="100" {}
                        @for (class, start, size) in pieces { rect class=(class) x=(short(slot as f64 * 10.0 + 1.5)) y=(short(100.0 - start - size)) width="7" height=(short(size)) {} }
                    }
                }
            }
            small { @if sets.len() == 1 { "The only run so far" } @else { "The last " (sets.len()) " runs, the newest on the right" } }
        }
    }
}
