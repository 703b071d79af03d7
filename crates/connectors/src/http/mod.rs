//! The one blocking HTTP client: time-outs, retries, verified TLS, and credentials that stay with their origin.

mod config;

use std::net::IpAddr;
use std::path::Path;
use std::time::{Duration, Instant};

use reqwest::blocking::{RequestBuilder, Response};
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::redirect::Policy;
use reqwest::{Certificate, StatusCode, Url};
use rowlift_model::names::counted;
use rowlift_model::{Error, Result, Watch};

pub use config::{HttpConfig, parse_url};

const TIMEOUT: Duration = Duration::from_secs(10);
const RETRIES: u8 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const MOST_REDIRECTS: usize = 5;

/// It blocks, so it must be made, used and dropped outside of async code.
pub struct Client {
    client: reqwest::blocking::Client,
    url: Url,
    retries: u8,
}

/// An attempt that failed.
struct Setback {
    reason: String,
    help: &'static str,
    /// Whether another attempt may fare better.
    is_passing: bool,
    /// The wait that the server asked for.
    pause: Option<Duration>,
}

impl Client {
    /// Connects to nothing yet. `folder` is what `ca_file` is relative to.
    pub fn new(config: &HttpConfig, folder: &Path) -> Result<Self> {
        let url = parse_url(&config.url)?;
        let timeout = match config.timeout {
            None => TIMEOUT,
            Some(timeout) if timeout.is_positive() && timeout.as_hours() < 24 => timeout.unsigned_abs(),
            Some(_) => return Err(Error::usage("`timeout` must be above 0 and under 24h")),
        };
        let mut builder = reqwest::blocking::Client::builder()
            .user_agent(concat!("rowlift/", env!("CARGO_PKG_VERSION")))
            .default_headers(config.header_map()?)
            .timeout(timeout)
            .referer(false)
            .redirect(within_origin(&url));
        if let Some(file) = &config.ca_file {
            builder = builder.tls_certs_only(authorities(&folder.join(file))?);
        } else if url.scheme() == "http" {
            // It never speaks TLS, so it must work on a system that has no authorities.
            builder = builder.tls_certs_only([]);
        }
        if is_loopback(&url) {
            builder = builder.no_proxy();
        }
        let client = builder.build().map_err(|error| {
            Error::system(format!("cannot set up HTTP: {}", cause(error)))
                .help("install the system's CA certificates, or set `ca_file`")
        })?;
        Ok(Self { client, url, retries: config.retries.unwrap_or(RETRIES) })
    }

    /// The body may arrive more than once, each time with this `Idempotency-Key`.
    pub fn post_json(&self, body: &str, key: &str, watch: &Watch) -> Result<()> {
        let request = || {
            let request = self.client.post(self.url.clone()).header(CONTENT_TYPE, "application/json");
            request.header("Idempotency-Key", key).body(body.to_owned())
        };
        self.send(request, watch).map(drop)
    }

    /// Tries until a reply has a 2xx status. A cancelled run gets one attempt.
    fn send(&self, request: impl Fn() -> RequestBuilder, watch: &Watch) -> Result<Response> {
        let (mut attempts, mut backoff) = (0, FIRST_PAUSE);
        loop {
            attempts += 1;
            let setback = match request().send() {
                Ok(reply) if reply.status().is_success() => return Ok(reply),
                Ok(reply) => Setback::of_reply(&reply),
                Err(error) => Setback::of_error(error),
            };
            let pause = setback.pause.unwrap_or(backoff);
            let may_retry = setback.is_passing && attempts <= self.retries.into() && pause <= LONGEST_PAUSE;
            if !may_retry || !wait(pause, watch) {
                let (origin, attempts) =
                    (self.url.origin().ascii_serialization(), counted(attempts, "attempt"));
                return Err(
                    Error::system(format!("{origin} {} ({attempts})", setback.reason)).help(setback.help)
                );
            }
            backoff = (backoff * 2).min(LONGEST_PAUSE);
        }
    }
}

impl Setback {
    /// The reply's body is left out, since it may quote the credentials.
    fn of_reply(reply: &Response) -> Self {
        let status = reply.status();
        let is_passing = status.is_server_error()
            || matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS);
        let help = match status {
            _ if is_passing => "check the server, or raise `retries`",
            _ if status.is_redirection() => {
                "only a 307 or 308 redirect within the same origin is followed; give the final address as `url`"
            }
            _ => "check `url` and the credentials",
        };
        let seconds = reply.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Self {
            reason: format!("answered {status}"),
            help,
            is_passing,
            pause: seconds.map(Duration::from_secs),
        }
    }

    fn of_error(error: reqwest::Error) -> Self {
        let (reason, help) = match error.is_timeout() {
            true => ("did not answer in time".into(), "check the server, or raise `timeout`"),
            false => (
                format!("cannot be reached: {}", cause(error)),
                "check `url` and, for a private certificate authority, `ca_file`",
            ),
        };
        Self { reason, help, is_passing: true, pause: None }
    }
}

/// Any header, the URL and the body may hold a secret, so no other origin is sent anything. The other
/// redirects would turn a POST into a GET, which succeeds without having delivered the body.
fn within_origin(url: &Url) -> Policy {
    let origin = url.origin();
    Policy::custom(move |attempt| {
        let keeps_body =
            matches!(attempt.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
        match keeps_body && attempt.url().origin() == origin && attempt.previous().len() <= MOST_REDIRECTS {
            true => attempt.follow(),
            false => attempt.stop(),
        }
    })
}

fn authorities(path: &Path) -> Result<Vec<Certificate>> {
    let pem = std::fs::read(path)
        .map_err(|error| Error::usage(format!("cannot read the `ca_file` {}: {error}", path.display())))?;
    Certificate::from_pem_bundle(&pem)
        .ok()
        .filter(|certificates| !certificates.is_empty())
        .ok_or_else(|| Error::usage(format!("the `ca_file` {} holds no PEM certificate", path.display())))
}

/// A proxy would take the address for its own.
fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

/// The innermost error, which says what happened.
fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}

/// False if the run is cancelled first.
fn wait(pause: Duration, watch: &Watch) -> bool {
    let start = Instant::now();
    while watch.advance(0).is_ok() {
        if start.elapsed() >= pause {
            return true;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    false
}
