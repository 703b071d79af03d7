//! The kinds that are stored as JSON: documents and lists.

use std::borrow::Cow;

use rowlift_model::{Column, Error, Result};
use serde_json::value::RawValue;

use super::choice::Choices;
use super::{Fit, HOLDS_NUL, Style, without_nul};

/// The items of a canonical list. Other text, which an edit by hand may leave, is one item.
pub fn list_items(canonical: &str) -> Vec<String> {
    if canonical.is_empty() {
        return Vec::new();
    }
    serde_json::from_str(canonical).unwrap_or_else(|_| vec![canonical.to_owned()])
}

/// The canonical text of a list, which is empty if there are no items.
pub fn list_text<'a>(items: impl IntoIterator<Item = &'a str>) -> String {
    let items: Vec<&str> = items.into_iter().collect();
    if items.is_empty() { String::new() } else { serde_json::to_string(&items).unwrap_or_default() }
}

/// Drops the spaces between tokens. Printing a parsed tree instead would change numbers and lose repeated keys.
pub fn compact<'a>(text: &'a str, out: &'a mut String) -> Fit<&'a str> {
    serde_json::from_str::<&RawValue>(text)
        .map_err(|_| "not valid JSON; check its brackets, commas and double quotes")?;
    let (mut quoted, mut escaped, mut copied) = (false, false, 0);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            b'u' if escaped && text[at..].starts_with("u0000") => return Err(HOLDS_NUL.into()),
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => quoted = !quoted,
            _ if !quoted && byte.is_ascii_whitespace() => {
                out.push_str(&text[copied..at]);
                copied = at + 1;
            }
            _ => {}
        }
    }
    if copied == 0 {
        return Ok(text);
    }
    out.push_str(&text[copied..]);
    Ok(out)
}

#[derive(Debug, Clone)]
pub struct Lists {
    delimiter: Option<String>,
    choices: Option<Choices>,
}

impl Lists {
    pub fn new(column: &Column, style: &Style) -> Result<Self> {
        if style.delimiter.as_deref() == Some("") {
            return Err(Error::usage("a list's `delimiter` is empty")
                .help("give the text between items, such as `;`"));
        }
        let choices = (!column.choices.is_empty()).then(|| Choices::new(column, style));
        Ok(Self { delimiter: style.delimiter.clone(), choices })
    }

    pub fn convert<'a>(&self, text: &'a str, out: &'a mut String) -> Fit<&'a str> {
        let array =
            text.starts_with('[').then(|| serde_json::from_str::<Vec<&RawValue>>(text).ok()).flatten();
        let items: Vec<Cow<str>> = match array {
            Some(array) => {
                array.iter().map(|item| item.get()).filter(|&item| item != "null").map(item).collect()
            }
            None => self.split(text),
        }?;
        let items = items.iter().map(|item| match &self.choices {
            Some(choices) => choices.convert(item.trim()),
            None => without_nul(item),
        });
        out.push_str(&list_text(items.collect::<Fit<Vec<_>>>()?));
        Ok(if out == text { text } else { out })
    }

    fn split<'a>(&self, text: &'a str) -> Fit<Vec<Cow<'a, str>>> {
        if self.delimiter.is_none() && text.starts_with(['[', '{']) {
            return Err(
                "starts with a bracket but is not a JSON array; correct it, or set `delimiter`".into()
            );
        }
        let pieces = text.split(self.delimiter.as_deref().unwrap_or(",")).map(str::trim);
        let whole = |piece: &'a str| match piece.starts_with('"') && piece.matches('"').count() == 1 {
            true => {
                Err("has the delimiter inside quotes; write a JSON array, or set another `delimiter`".into())
            }
            false => Ok(piece.into()),
        };
        pieces.filter(|piece| !piece.is_empty()).map(whole).collect()
    }
}

/// A number or boolean keeps its text.
fn item(json: &str) -> Fit<Cow<'_, str>> {
    match json.as_bytes().first() {
        Some(b'[' | b'{') => {
            Err("a list cannot hold arrays or objects; give the column the type json".into())
        }
        Some(b'"') => {
            serde_json::from_str(json).map(Cow::Owned).map_err(|_| "has a broken `\\u` escape".into())
        }
        _ => Ok(json.into()),
    }
}
