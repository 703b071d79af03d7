//! The way to one origin: whom to trust, which certificate to show, and through which proxy.

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use reqwest::redirect::Policy;
use reqwest::{Certificate, Identity, Proxy, Url};
use rowlift_model::{Error, Result};

use super::config::{HttpConfig, ProxyConfig, parse_url};
use super::failure::cause;
use crate::retry::duration;

const TIMEOUT: Duration = Duration::from_secs(120);
const LONGEST_CONNECT: Duration = Duration::from_secs(20);

pub(super) fn build(config: &HttpConfig, url: &Url, folder: &Path) -> Result<reqwest::blocking::Client> {
    let timeout = duration("timeout", config.timeout, TIMEOUT)?;
    let mut builder = reqwest::blocking::Client::builder()
        .user_agent(concat!("rowlift/", env!("CARGO_PKG_VERSION")))
        .default_headers(config.header_map()?)
        // The blocking client counts it afresh for each read of a body.
        .timeout(timeout)
        // It must strike first, or a request that never left would count as one of unknown result.
        .connect_timeout(timeout.mul_f32(0.9).min(LONGEST_CONNECT))
        .redirect(Policy::none());
    let has_tls_proxy = config.proxy.as_ref().is_some_and(|proxy| proxy.url.starts_with("https:"));
    if config.verify_certificate == Some(false) {
        builder = builder.tls_danger_accept_invalid_certs(true);
    } else if let Some(file) = &config.ca_file {
        builder = builder.tls_certs_only(authorities(&folder.join(file))?);
    } else if url.scheme() == "http" && !has_tls_proxy {
        // It never speaks TLS, so it must work on a system that has no authorities.
        builder = builder.tls_certs_only([]);
    }
    if let Some(identity) = identity(config, folder)? {
        builder = builder.identity(identity);
    }
    if let Some(given) = &config.proxy {
        builder = builder.proxy(proxy(given).map_err(|error| error.at("`proxy`"))?);
    } else if is_loopback(url) {
        builder = builder.no_proxy();
    }
    builder.build().map_err(|error| {
        Error::system(format!("cannot set up HTTP: {}", cause(&error)))
            .help("install the system's CA certificates or set `ca_file`, and check any `client_cert`")
    })
}

fn read(key: &str, path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path)
        .map_err(|error| Error::usage(format!("cannot read the `{key}` {}: {error}", path.display())))
}

fn authorities(path: &Path) -> Result<Vec<Certificate>> {
    let certificates = rowlift_tls::authorities(Some(path))?;
    let certificates: Result<_, _> = certificates.iter().map(|der| Certificate::from_der(der)).collect();
    certificates.map_err(|error| Error::usage(cause(&error)).at("`ca_file`"))
}

fn identity(config: &HttpConfig, folder: &Path) -> Result<Option<Identity>> {
    let mut pem = Vec::new();
    for (key, file) in [("client_cert", &config.client_cert), ("client_key", &config.client_key)] {
        if let Some(file) = file {
            pem.extend(read(key, &folder.join(file))?);
            pem.push(b'\n');
        }
    }
    (!pem.is_empty()).then(|| Identity::from_pem(&pem)).transpose().map_err(|_| {
        Error::usage("`client_cert` and `client_key` do not hold a certificate and its key")
            .help("both must be in PEM form, and the key without a passphrase")
    })
}

fn proxy(config: &ProxyConfig) -> Result<Proxy> {
    let proxy =
        Proxy::all(parse_url(&config.url)?).map_err(|error| Error::usage(cause(&error.without_url())))?;
    Ok(match config.username.as_ref().filter(|name| !name.is_empty()) {
        Some(name) => proxy.basic_auth(name, config.password.as_deref().unwrap_or_default()),
        None => proxy,
    })
}

/// A proxy would take the address for its own.
pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}
