//! Finds a choice by its value or its label.

use std::collections::HashMap;

use rowlift_model::{Column, Kind, compare};

use super::{Fit, Misfit, Style, without_nul};

/// Comparing this many short texts is quicker than hashing one.
const FEW: usize = 12;

/// From a name to its choice, or to `None` if several choices have that name.
type Index = HashMap<String, Option<usize>>;

#[derive(Debug, Clone)]
pub struct Choices {
    values: Vec<String>,
    exact: Index,
    folded: Index,
    any: bool,
}

impl Choices {
    pub fn new(column: &Column, style: &Style) -> Self {
        let choices = &column.choices;
        let by = |key: fn(&str) -> String| {
            // A value outranks another choice's label.
            let mut names = index(choices.iter().map(|choice| key(&choice.label)));
            names.extend(index(choices.iter().map(|choice| key(&choice.value))));
            names
        };
        Self {
            values: choices.iter().map(|choice| choice.value.clone()).collect(),
            exact: by(str::to_owned),
            folded: by(folded),
            any: style.any_choice,
        }
    }

    #[inline]
    pub fn convert<'a>(&'a self, text: &'a str) -> Fit<&'a str> {
        if self.values.iter().take(FEW).any(|value| value == text) {
            return Ok(text);
        }
        match self.exact.get(text).or_else(|| self.folded.get(&folded(text))) {
            Some(Some(choice)) => Ok(&self.values[*choice]),
            Some(None) => Err("matches several choices; write the exact value of one".into()),
            None => without_nul(text).and_then(|text| self.any.then_some(text).ok_or(Misfit::UnknownChoice)),
        }
    }
}

fn index(names: impl Iterator<Item = String>) -> Index {
    let mut index = Index::new();
    for (choice, name) in names.enumerate().filter(|(_, name)| !name.is_empty()) {
        index.entry(name).and_modify(|found| *found = None).or_insert(Some(choice));
    }
    index
}

/// Without case, and with `_` as a space. Other punctuation stays, since `A+` is not `A-`.
fn folded(name: &str) -> String {
    let words: Vec<&str> = name
        .split(|next: char| next.is_whitespace() || next == '_')
        .filter(|word| !word.is_empty())
        .collect();
    compare::key(Kind::Choice, &words.join(" "), false, &mut String::new()).to_owned()
}
