//! When two values, or two keys, are the same.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use caseless::Caseless;
use unicode_normalization::UnicodeNormalization;

use crate::Kind;

/// None of these combines with its neighbours, and none outside ASCII folds into it. Stored indexes depend on the list.
pub const COMMON: [RangeInclusive<char>; 17] = [
    ' '..='~',
    '\u{a1}'..='\u{12f}',
    '\u{131}'..='\u{17e}',
    '\u{180}'..='\u{24f}',
    '\u{386}'..='\u{386}',
    '\u{388}'..='\u{3ce}',
    '\u{400}'..='\u{482}',
    '\u{48a}'..='\u{586}',
    '\u{5d0}'..='\u{5ea}',
    '\u{620}'..='\u{64a}',
    '\u{660}'..='\u{66f}',
    '\u{671}'..='\u{6d3}',
    '\u{1e00}'..='\u{1eff}',
    '\u{3041}'..='\u{3096}',
    '\u{30a1}'..='\u{30ff}',
    '\u{4e00}'..='\u{9fff}',
    '\u{ac00}'..='\u{d7a3}',
];

/// Without the spaces around it, those that cannot be seen included.
#[inline]
pub fn trimmed(text: &str) -> &str {
    match text.as_bytes() {
        [b'!'..=b'~', .., b'!'..=b'~'] => text,
        _ => text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}')),
    }
}

/// The form in which keys are compared: trimmed, composed and, unless `case_sensitive`, without case.
#[inline]
pub fn key<'a>(kind: Kind, text: &'a str, case_sensitive: bool, scratch: &'a mut String) -> &'a str {
    let text = trimmed(text);
    scratch.clear();
    if !matches!(kind, Kind::Text | Kind::Choice | Kind::Other) {
        match value(kind, text) {
            Cow::Borrowed(same) => return same,
            Cow::Owned(changed) => *scratch = changed,
        }
    } else if text.is_ascii() {
        if case_sensitive {
            return text;
        }
        scratch.push_str(text);
        scratch.make_ascii_lowercase();
    } else if case_sensitive {
        if is_common(text) {
            return text;
        }
        scratch.extend(text.nfc());
    } else {
        fold(text, scratch);
    }
    scratch
}

/// Appends the text composed and without case.
pub fn fold(text: &str, folded: &mut String) {
    match is_common(text) {
        true => folded.extend(text.chars().map(fold_common)),
        false => folded.extend(text.nfd().map(fold_letter).nfc()),
    }
}

/// Such a text is composed already, and is folded one character at a time.
fn is_common(text: &str) -> bool {
    text.chars().all(|c| COMMON.iter().any(|range| range.contains(&c)))
}

pub fn fold_common(c: char) -> char {
    match c {
        '\0'..='\x7f' => c.to_ascii_lowercase(),
        '\u{3000}'.. => c,
        _ => fold_letter(c),
    }
}

/// Full folding would make `ß` equal `ss`, and so merge Maße with Masse.
fn fold_letter(c: char) -> char {
    let mut folded = std::iter::once(c).default_case_fold();
    match (folded.next(), folded.next()) {
        (Some(single), None) => single,
        _ => c.to_lowercase().next().unwrap_or(c),
    }
}

/// The form in which values are compared, so that `1.50` is no change to a stored `1.5`.
/// It takes canonical text, and whatever other clients have stored.
#[inline]
pub fn value(kind: Kind, text: &str) -> Cow<'_, str> {
    match kind {
        Kind::Decimal | Kind::Integer | Kind::Time => Cow::Borrowed(without_trailing_zeros(text)),
        Kind::DateTime => moment(text),
        // SQLite's driver marks a truth value that is stored as text, which still means the same.
        Kind::Boolean => Cow::Borrowed(text.trim_prefix("\0text:")),
        Kind::Date => Cow::Borrowed(text.trim_suffix(" 00:00:00")),
        Kind::Float | Kind::Json | Kind::List | Kind::Uuid => {
            rewritten(kind, text).map_or(Cow::Borrowed(text), Cow::Owned)
        }
        _ => Cow::Borrowed(text),
    }
}

#[inline]
fn without_trailing_zeros(text: &str) -> &str {
    if !text.ends_with('0') {
        return text;
    }
    match text.split_once('.') {
        Some((_, fraction)) if fraction.bytes().all(|byte| byte.is_ascii_digit()) => {
            text.trim_end_matches('0').trim_end_matches('.')
        }
        _ => text,
    }
}

#[inline]
fn moment(text: &str) -> Cow<'_, str> {
    if text.len() == 19 && text.as_bytes()[10] == b' ' {
        return Cow::Borrowed(text);
    }
    let clock =
        without_trailing_zeros(text.strip_suffix('Z').or(text.strip_suffix("+00:00")).unwrap_or(text));
    match clock.len() {
        10 => Cow::Owned(format!("{clock} 00:00:00")),
        _ => Cow::Owned(clock.replacen('T', " ", 1)),
    }
}

fn rewritten(kind: Kind, text: &str) -> Option<String> {
    match kind {
        Kind::Float => text.parse::<f64>().ok().map(|number| format!("{number:e}")),
        Kind::Uuid => Some(text.to_ascii_lowercase()),
        _ => sorted_json(serde_json::from_str(text).ok()?, 0),
    }
}

/// Databases reorder keys and add spaces. Numbers stay text here, so that no digit is lost to a float.
fn sorted_json(json: &serde_json::value::RawValue, depth: usize) -> Option<String> {
    use serde_json::value::RawValue;
    const DEEPEST: usize = 64;
    let text = json.get();
    Some(match text.as_bytes().first()? {
        _ if depth > DEEPEST => text.to_owned(),
        b'{' => {
            let members: std::collections::BTreeMap<String, &RawValue> = serde_json::from_str(text).ok()?;
            let members = members
                .iter()
                .map(|(name, member)| Some(format!("{name:?}:{}", sorted_json(member, depth + 1)?)));
            format!("{{{}}}", members.collect::<Option<Vec<_>>>()?.join(","))
        }
        b'[' => {
            let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
            let items = items.iter().map(|item| sorted_json(item, depth + 1));
            format!("[{}]", items.collect::<Option<Vec<_>>>()?.join(","))
        }
        b'"' => format!("{:?}", serde_json::from_str::<String>(text).ok()?),
        _ => text.to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folded(text: &str) -> String {
        key(Kind::Text, text, false, &mut String::new()).to_owned()
    }

    #[test]
    fn keys_ignore_case_spaces_and_composition_only() {
        for (a, b) in [("AB1", " ab1\u{a0}"), ("É", "e\u{301}"), ("ΟΔΟΣ", "οδος"), ("\u{212a}1", "k1")]
        {
            assert_eq!(folded(a), folded(b));
        }
        for (a, b) in [("007", "7"), ("é", "e"), ("Maße", "Masse"), ("a b", "ab")] {
            assert_ne!(folded(a), folded(b));
        }
    }

    #[test]
    fn common_characters_fold_one_by_one() {
        use unicode_normalization::char::canonical_combining_class;
        use unicode_normalization::{IsNormalized, is_nfc_quick};

        let stands_alone =
            |c| canonical_combining_class(c) == 0 && is_nfc_quick([c].into_iter()) == IsNormalized::Yes;
        for c in COMMON.into_iter().flatten().filter(|c| !c.is_ascii()) {
            let folded = fold_common(c);
            assert!(c.to_string().nfd().map(fold_letter).nfc().eq([folded]), "{c:?}");
            assert!(stands_alone(c) && stands_alone(folded) && !folded.is_ascii(), "{c:?}");
            assert_eq!(trimmed(&c.to_string()), c.to_string());
        }
    }

    #[test]
    fn values_compare_by_type() {
        let same = |kind, a, b| value(kind, a) == value(kind, b);
        assert!(same(Kind::Decimal, "1.50", "1.5") && same(Kind::Decimal, "100.0", "100"));
        assert!(!same(Kind::Decimal, "100", "1") && !same(Kind::Text, "1.50", "1.5"));
        assert!(same(Kind::Boolean, "\0text:true", "true"));
        assert!(same(Kind::DateTime, "2024-03-01T10:00:00.000Z", "2024-03-01 10:00:00"));
        assert!(same(Kind::Json, r#"{"b": 1, "a": ["\u00e9"]}"#, r#"{"a":["é"],"b":1}"#));
        assert!(!same(Kind::Json, "[90071992547409931234567]", "[90071992547409931234568]"));
    }
}
