//! Comparing, suggesting and printing names and counts.

use std::collections::HashSet;

use unicode_normalization::UnicodeNormalization;

/// A name without its case, spacing and punctuation: `First Name` and `first_name` are alike.
pub fn simplified(name: &str) -> String {
    name.nfc().filter(|&c| c.is_alphanumeric() || is_mark(c)).flat_map(char::to_lowercase).collect()
}

/// Whether a table's name is one of those that Rowlift or SQLite keeps for its own bookkeeping.
pub fn is_internal(table: &str) -> bool {
    let lower = table.to_ascii_lowercase();
    lower.starts_with("rowlift_") || lower.starts_with("sqlite_")
}

/// An accent or vowel sign, which is part of its word.
pub fn is_mark(c: char) -> bool {
    unicode_normalization::char::is_combining_mark(c)
}

/// "did you mean …?" for the nearest known name, else a list of them.
pub fn suggestion<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let known: Vec<&str> = known.into_iter().collect();
    let wanted = simplified(name);
    let nearest = known
        .iter()
        .map(|candidate| (strsim::normalized_damerau_levenshtein(&wanted, &simplified(candidate)), candidate))
        .filter(|(likeness, _)| *likeness >= 0.6)
        .max_by(|a, b| a.0.total_cmp(&b.0));
    match nearest {
        Some((_, candidate)) => Some(format!("did you mean `{candidate}`?")),
        None if known.is_empty() => None,
        None => Some(format!("choose from {}", listed(known))),
    }
}

/// Names in backticks, cut off before the list gets too long to read.
pub fn listed(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    const SHOWN: usize = 24;
    let mut names = names.into_iter();
    let shown: Vec<String> = names.by_ref().take(SHOWN).map(|name| format!("`{}`", name.as_ref())).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// `1234567` as `1,234,567`.
pub fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// `1 row`, `2,000 rows`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// Headers as they are staged: trimmed, a repeat numbered `_2`, an empty one `column_N`.
pub fn distinct_headers(headers: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    let written: Vec<String> = headers.into_iter().map(|header| header.as_ref().trim().to_owned()).collect();
    // A made-up name must not take one that a later column really has.
    let mut taken: HashSet<String> = written.iter().cloned().collect();
    let mut repeats = std::collections::HashMap::new();
    let mut distinct = Vec::with_capacity(written.len());
    for (index, header) in written.iter().enumerate() {
        let stem = if header.is_empty() { format!("column_{}", index + 1) } else { header.clone() };
        let seen = repeats.entry((header.is_empty(), stem.clone())).or_insert(0_usize);
        let mut name = stem.clone();
        *seen += 1;
        if *seen > 1 {
            name = format!("{stem}_{seen}");
        }
        while name != *header && !taken.insert(name.clone()) {
            *seen += 1;
            name = format!("{stem}_{seen}");
        }
        distinct.push(name);
    }
    distinct
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_become_distinct_without_taking_a_real_name() {
        assert_eq!(distinct_headers([" a ", "a", ""]), ["a", "a_2", "column_3"]);
        assert_eq!(distinct_headers(["a", "a", "a_2"]), ["a", "a_3", "a_2"]);
        assert_eq!(distinct_headers(["", "column_1"]), ["column_1_2", "column_1"]);
    }

    #[test]
    fn a_near_name_is_suggested_and_a_far_one_gets_the_list() {
        assert_eq!(suggestion("emial", ["name", "email"]).unwrap(), "did you mean `email`?");
        assert_eq!(suggestion("zzz", ["name", "email"]).unwrap(), "choose from `name`, `email`");
    }
}
