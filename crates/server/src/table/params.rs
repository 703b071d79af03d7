//! The parameters in a URL.

use crate::{ApiError, ApiResult};

#[derive(Debug, Clone, Default)]
pub struct Params(Vec<(String, String)>);

/// Which values a reply has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Display {
    Stored,
    Shown,
    Both,
}

/// A credential, which is no filter and never goes into a link.
const API_KEY: &str = "x-sn-apikey";

impl Params {
    pub fn parse(query: &str) -> ApiResult<Self> {
        let mut params = Self::default();
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            let is_setting = name.starts_with("sysparm_");
            if is_setting && !value.is_empty() && params.get(&name).is_some_and(|earlier| earlier != value) {
                return Err(ApiError::bad_request(format!("`{name}` is given twice")).detail("Keep one"));
            }
            if name != API_KEY && !(is_setting && value.is_empty()) {
                params.0.push((name.into_owned(), value.into_owned()));
            }
        }
        Ok(params)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(known, _)| known == name)
    }

    /// An empty one counts as absent.
    pub fn get(&self, name: &str) -> Option<&str> {
        let found = self.0.iter().find(|(known, value)| known == name && !value.is_empty());
        found.map(|(_, value)| value.as_str())
    }

    pub fn required(&self, name: &str) -> ApiResult<&str> {
        self.get(name).ok_or_else(|| ApiError::bad_request(format!("Missing parameter: {name}")))
    }

    pub fn without(mut self, name: &str) -> Self {
        self.0.retain(|(known, _)| known != name);
        self
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.0.retain(|(known, _)| known != name);
        self.0.push((name.into(), value.into()));
    }

    pub fn overlaid(mut self, other: Self) -> Self {
        self.0.retain(|(name, _)| !other.has(name));
        self.0.extend(other.0);
        self
    }

    /// The `field=value` pairs.
    pub fn filters(&self) -> impl Iterator<Item = (&str, &str)> {
        let filters = self.0.iter().filter(|(name, _)| !name.starts_with("sysparm_"));
        filters.map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn flag(&self, name: &str) -> ApiResult<bool> {
        match self.get(name) {
            None => Ok(false),
            Some(text) => text.to_ascii_lowercase().parse().map_err(|_| invalid(name, "true or false")),
        }
    }

    pub fn number(&self, name: &str) -> ApiResult<Option<u64>> {
        self.get(name)
            .map(|text| text.parse().map_err(|_| invalid(name, "a whole number from 0")))
            .transpose()
    }

    pub fn list(&self, name: &str) -> Vec<String> {
        let items = self.get(name).unwrap_or("").split(',').map(str::trim).filter(|item| !item.is_empty());
        items.map(str::to_owned).collect::<indexmap::IndexSet<_>>().into_iter().collect()
    }

    pub fn display(&self, name: &str) -> ApiResult<Display> {
        match self.get(name).unwrap_or("false").to_ascii_lowercase().as_str() {
            "false" => Ok(Display::Stored),
            "true" => Ok(Display::Shown),
            "all" => Ok(Display::Both),
            _ => Err(invalid(name, "true, false or all")),
        }
    }

    pub fn encode(&self) -> String {
        form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.0).finish()
    }
}

pub fn invalid(name: &str, expected: &str) -> ApiError {
    ApiError::bad_request(format!("Invalid value of {name}")).detail(format!("Give {expected}"))
}
