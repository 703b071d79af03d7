//! Finds the source column that a name means.

use std::sync::OnceLock;

use rowlift_model::names::{listed, simplified};
use rowlift_model::{Error, Result};

pub struct Headers<'a> {
    pub names: &'a [String],
    /// Most names are found as they are written, so these wait until one is not.
    simplified: OnceLock<Vec<String>>,
}

/// Signs that carry meaning, unlike punctuation: `Cost (€)` is not `Cost ($)`.
fn units(name: &str) -> String {
    name.chars()
        .filter(|&c| matches!(c, '$' | '%' | '#' | '+' | '¢'..='¥' | '\u{20a0}'..='\u{20cf}'))
        .collect()
}

impl<'a> Headers<'a> {
    pub fn new(names: &'a [String]) -> Self {
        Self { names, simplified: OnceLock::new() }
    }

    pub(crate) fn lacks(&self, name: &str) -> Error {
        Error::stopped(format!("the source has no column `{name}`"))
            .suggest(name, self.names.iter().map(String::as_str))
    }

    /// As [`Headers::find`], or by the name that ServiceNow gives a staging table's column: `u_` before it and,
    /// if that makes it long, without its middle.
    pub fn find_staged(&self, name: &str) -> Result<Option<usize>> {
        const END: usize = 14;
        let found = self.find(name, |_| false)?;
        let Some(bare) = name.strip_prefix("u_").filter(|_| found.is_none()) else { return Ok(found) };
        let is_shortened = |header: &String| {
            let plain = |c: char| if c.is_ascii() && !c.is_ascii_alphanumeric() { '_' } else { c };
            let whole: Vec<char> = format!("u_{header}").to_lowercase().chars().map(plain).collect();
            whole.len() > 2 * END + 2
                && name.chars().eq(whole[..END]
                    .iter()
                    .chain(&['_'])
                    .chain(&whole[whole.len() - END..])
                    .copied())
        };
        Ok(self.find(bare, |_| false)?.or_else(|| self.names.iter().position(is_shortened)))
    }

    /// The header that is `name`, else the one that is but for case, spacing and punctuation and is not `taken`.
    pub fn find(&self, name: &str, taken: impl Fn(&str) -> bool) -> Result<Option<usize>> {
        if let Some(exact) = self.names.iter().position(|header| header == name.trim()) {
            return Ok(Some(exact));
        }
        let (plain, unit) = (simplified(name), units(name));
        let simple = self.simplified.get_or_init(|| self.names.iter().map(|name| simplified(name)).collect());
        let same_unit =
            |header: &str| unit.is_empty() || [unit.as_str(), ""].contains(&units(header).as_str());
        let alike: Vec<usize> = (0..self.names.len())
            .filter(|&at| !plain.is_empty() && simple[at] == plain)
            .filter(|&at| same_unit(&self.names[at]) && !taken(&self.names[at]))
            .collect();
        match alike[..] {
            [] => Ok(None),
            [only] => Ok(Some(only)),
            _ => Err(Error::stopped(format!(
                "`{name}` could mean any of the source's columns {}",
                listed(alike.iter().map(|&at| &self.names[at]))
            ))
            .help("name the one to use exactly, under `fields` or with --map")),
        }
    }
}
