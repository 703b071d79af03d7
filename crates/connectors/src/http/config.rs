//! An `http` connection as users write it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use indexmap::IndexMap;
use jiff::SignedDuration;
use reqwest::Url;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use rowlift_model::{Error, Result};
use serde::Deserialize;

/// It has no `Debug`, since any part may be a secret.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HttpConfig {
    pub url: String,
    pub bearer: Option<String>,
    pub username: Option<String>,
    pub password: Option<String>,
    #[serde(default)]
    pub headers: IndexMap<String, String>,
    /// A PEM file of the authorities to trust, in place of the system's.
    pub ca_file: Option<String>,
    /// For each attempt, from connecting to the end of the reply.
    pub timeout: Option<SignedDuration>,
    /// The attempts after the first.
    pub retries: Option<u8>,
}

/// No error quotes the URL: its path or query may be the secret.
pub fn parse_url(text: &str) -> Result<Url> {
    let url = Url::parse(text.trim()).map_err(|error| {
        Error::usage(format!("`url` is not a URL: {error}")).help("write it as https://host/path")
    })?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(Error::usage("`url` must start with https:// or http://"));
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err(Error::usage("`url` holds a user name or password")
            .help("give them as `username` and `password` of an `http` connection"));
    }
    Ok(url)
}

impl HttpConfig {
    /// What is sent with every request.
    pub(super) fn header_map(&self) -> Result<HeaderMap> {
        let authorization = match (&self.bearer, &self.username, &self.password) {
            (None, None, None) => None,
            (Some(token), None, None) => Some(format!("Bearer {token}")),
            (None, Some(name), password) => {
                let pair = format!("{name}:{}", password.as_deref().unwrap_or_default());
                Some(format!("Basic {}", STANDARD.encode(pair)))
            }
            _ => return Err(Error::usage("give either `bearer`, or `username` with its `password`")),
        };
        let given = self.headers.iter().map(|(name, value)| (name.as_str(), value));
        let mut headers = HeaderMap::new();
        for (name, value) in given.chain(authorization.iter().map(|value| (AUTHORIZATION.as_str(), value))) {
            let header = HeaderName::try_from(name)
                .map_err(|_| Error::usage(format!("`{name}` cannot be the name of a header")))?;
            let mut value = HeaderValue::try_from(value).map_err(|_| {
                Error::usage(format!("the header `{name}` holds a line break or a control character"))
            })?;
            value.set_sensitive(true);
            headers.insert(header, value);
        }
        Ok(headers)
    }
}
