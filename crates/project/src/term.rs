//! A length of time as people write it: `90s`, `12h`, `7d`, `forever`.

use std::str::FromStr;
use std::time::Duration;

use rowlift_model::since::length_of_time;
use schemars::JsonSchema;
use serde::Deserialize;

/// Such as `90s`, `12h`, `7d` or `forever`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(title = "Length of time")]
pub struct Term(pub Duration);

impl Term {
    pub const fn days(days: u64) -> Self {
        Self(Duration::from_secs(days * 24 * 3600))
    }
}

impl FromStr for Term {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // A plain `7` would be seconds, where days may be meant.
        let span = |text: &str| length_of_time(text).ok().filter(|_| text.parse::<u32>().is_err());
        match text.trim() {
            "0" => Ok(Self::days(0)),
            "forever" => Ok(Self::days(365_000)),
            text => span(text)
                .map(Self)
                .ok_or_else(|| format!("`{text}` is not a length of time such as 90s, 12h, 7d or forever")),
        }
    }
}

impl TryFrom<String> for Term {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
