//! An `http` connection as users write it.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use indexmap::IndexMap;
use jiff::SignedDuration;
use reqwest::Url;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use rowlift_model::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_64;

use super::TokenKeeper;

// It has no `Debug`, since any part may be a secret.
/// A web server and its credentials, which go to the origin of `url` alone.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "HTTP connection")]
pub struct HttpConfig {
    /// `https://` or `http://`, without a user name or password.
    pub url: String,
    /// A token, sent as `Authorization`.
    pub bearer: Option<String>,
    /// For Basic authentication.
    pub username: Option<String>,
    /// That user's password.
    pub password: Option<String>,
    /// A key, sent in a header or a query parameter.
    pub api_key: Option<ApiKey>,
    /// How to get tokens with OAuth 2.
    pub oauth2: Option<OAuthConfig>,
    /// Further headers, by name.
    #[serde(default)]
    pub headers: IndexMap<String, String>,
    /// A PEM file of the authorities to trust, in place of the system's.
    pub ca_file: Option<String>,
    /// With `false`, anyone on the way can read the credentials; prefer `ca_file`. Default: `true`.
    pub verify_certificate: Option<bool>,
    /// A PEM file of the certificates that Rowlift shows, with their key unless `client_key` names its file.
    pub client_cert: Option<String>,
    /// A PEM file of that key, without a passphrase.
    pub client_key: Option<String>,
    /// The proxy to go through. Default: that of `HTTPS_PROXY` or `HTTP_PROXY`.
    pub proxy: Option<ProxyConfig>,
    /// The longest that the server may stay silent: before its reply starts, and at any point within it. Default:
    /// `2m`.
    #[schemars(with = "Option<String>")]
    #[serde(default, deserialize_with = "crate::network::waiting_time")]
    pub timeout: Option<SignedDuration>,
    /// The attempts after the first. Default: 3.
    pub retries: Option<u8>,
    /// The first pause between attempts, which then doubles. Default: `500ms`.
    #[schemars(with = "Option<String>")]
    #[serde(default, deserialize_with = "crate::network::waiting_time")]
    pub retry_interval: Option<SignedDuration>,
    /// A server whose `Retry-After` asks for more is given up on. Default: `15m`.
    #[schemars(with = "Option<String>")]
    #[serde(default, deserialize_with = "crate::network::waiting_time")]
    pub max_retry_after: Option<SignedDuration>,
    /// Whether the cookies that the server sets are sent back, until the run ends.
    #[serde(default)]
    pub cookies: bool,
    #[serde(skip)]
    pub token_keeper: Option<Arc<dyn TokenKeeper>>,
}

/// A key, and where it is sent.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "API key")]
pub struct ApiKey {
    /// The key.
    pub value: String,
    /// The header that takes it. Default: `X-API-Key`.
    pub header: Option<String>,
    /// The name of a query parameter, in place of a header.
    pub query: Option<String>,
}

/// The grant follows from what is given: a refresh token, a user's password, or the client's credentials alone.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "OAuth 2")]
pub struct OAuthConfig {
    /// Where tokens are given out.
    pub token_url: String,
    /// Rowlift's id at that server.
    pub client_id: String,
    /// Its secret.
    pub client_secret: Option<String>,
    /// Whether the client's id and secret go in a Basic header, and not in the form.
    #[serde(default)]
    pub basic: bool,
    /// The scopes to ask for, with spaces between.
    pub scope: Option<String>,
    /// Makes it a refresh grant.
    pub refresh_token: Option<String>,
    /// Makes it a password grant.
    pub username: Option<String>,
    /// That user's password.
    pub password: Option<String>,
    /// Further fields of the form, such as `audience`.
    #[serde(default)]
    pub parameters: IndexMap<String, String>,
}

/// An HTTP proxy.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "Proxy")]
pub struct ProxyConfig {
    /// Its address.
    pub url: String,
    /// The account, if it asks for one.
    pub username: Option<String>,
    /// That account's password.
    pub password: Option<String>,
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

/// No error quotes the value, which may be a secret.
pub(super) fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue)> {
    let header = HeaderName::try_from(name)
        .map_err(|_| Error::usage(format!("`{name}` cannot be the name of a header")))?;
    let mut value = HeaderValue::try_from(value).map_err(|_| {
        Error::usage(format!("the header `{name}` holds a line break or a control character"))
    })?;
    value.set_sensitive(true);
    Ok((header, value))
}

impl HttpConfig {
    /// With shorter waits by default, since a run does not end until its webhooks are told.
    pub fn for_webhook(self) -> Self {
        Self {
            timeout: self.timeout.or(Some(SignedDuration::from_secs(10))),
            max_retry_after: self.max_retry_after.or(Some(SignedDuration::from_secs(30))),
            ..self
        }
    }

    /// Where it leads, whoever logs in: the origin, and a digest of the rest, which may be a secret.
    pub fn place(&self) -> Result<String> {
        let url = parse_url(&self.url)?;
        let origin = url.origin().ascii_serialization();
        Ok(match (url.path().trim_end_matches('/'), url.query()) {
            ("", None) => origin,
            rest => format!("{origin}/#{:08x}", xxh3_64(format!("{rest:?}").as_bytes()) >> 32),
        })
    }

    /// The same way out to the network, but to another address and with no credential.
    pub(super) fn towards(&self, url: &str) -> Self {
        Self {
            url: url.to_owned(),
            ca_file: self.ca_file.clone(),
            verify_certificate: self.verify_certificate,
            proxy: self.proxy.clone(),
            timeout: self.timeout,
            retries: self.retries,
            retry_interval: self.retry_interval,
            max_retry_after: self.max_retry_after,
            ..Self::default()
        }
    }

    fn basic(&self) -> Option<String> {
        let password = self.password.as_deref().unwrap_or_default();
        self.username.as_ref().map(|name| STANDARD.encode(format!("{name}:{password}")))
    }

    /// What a server might quote back, and no message may show.
    pub fn secrets(&self) -> Vec<String> {
        let oauth = self
            .oauth2
            .iter()
            .flat_map(|oauth| [&oauth.client_secret, &oauth.refresh_token, &oauth.password]);
        let given = [&self.bearer, &self.password].into_iter().chain(oauth);
        let given = given.chain(self.proxy.iter().map(|proxy| &proxy.password)).flatten().cloned();
        given.chain(self.api_key.iter().map(|key| key.value.clone())).chain(self.basic()).collect()
    }

    /// What is sent with every request.
    pub(super) fn header_map(&self) -> Result<HeaderMap> {
        let authorization = match (&self.bearer, self.basic(), &self.password, &self.oauth2) {
            (None, None, None, _) => None,
            (Some(token), None, None, None) => Some(format!("Bearer {token}")),
            (None, Some(pair), _, None) => Some(format!("Basic {pair}")),
            _ => {
                return Err(Error::usage(
                    "give just one of `bearer`, `oauth2`, or `username` with its `password`",
                ));
            }
        };
        let key = match &self.api_key {
            Some(ApiKey { header: Some(_), query: Some(_), .. }) => {
                return Err(Error::usage("an `api_key` goes in a `header` or in the `query`, not both"));
            }
            Some(ApiKey { value, header, query: None }) => {
                Some((header.as_deref().unwrap_or("X-API-Key"), value))
            }
            _ => None,
        };
        let given = self.headers.iter().map(|(name, value)| (name.as_str(), value)).chain(key);
        let mut headers = HeaderMap::new();
        for (name, value) in given.chain(authorization.iter().map(|value| (AUTHORIZATION.as_str(), value))) {
            let (name, value) = header(name, value)?;
            headers.insert(name, value);
        }
        Ok(headers)
    }
}
