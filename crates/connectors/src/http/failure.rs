//! Why a request failed, in a form that tells whether it may have had an effect.

use std::time::{Duration, SystemTime};

use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::{StatusCode, Url};
use rowlift_model::Error;

#[derive(Debug, Clone)]
pub struct Failure {
    pub fate: Fate,
    /// Names the origin and the cause, but never a path, a query or a body.
    pub error: Error,
    /// Whether another attempt may fare better.
    pub(super) is_passing: bool,
}

#[derive(Debug, Clone)]
pub enum Fate {
    /// It never left.
    NotSent,
    /// The server's last answer had a status other than 2xx.
    Refused(Box<Refusal>),
    /// It may have arrived, but no whole answer came back.
    Unknown,
}

#[derive(Debug, Clone)]
pub struct Refusal {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// Its first 64 KiB, with the connection's credentials blanked.
    pub body: String,
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

impl Failure {
    pub fn refusal(&self) -> Option<&Refusal> {
        if let Fate::Refused(refusal) = &self.fate { Some(refusal) } else { None }
    }

    pub fn status(&self) -> Option<u16> {
        self.refusal().map(|refusal| refusal.status.as_u16())
    }

    /// A 5xx counts too: a gateway may give up on a server that goes on to do the work.
    pub fn may_have_acted(&self) -> bool {
        matches!(self.fate, Fate::Unknown) || self.refusal().is_some_and(|it| it.status.is_server_error())
    }

    pub(super) fn lasting(fate: Fate, error: Error) -> Self {
        Self { fate, error, is_passing: false }
    }

    pub(super) fn not_sent(error: Error) -> Self {
        Self::lasting(Fate::NotSent, error)
    }

    pub(super) fn refused(url: &Url, refusal: Refusal) -> Self {
        let status = refusal.status;
        let is_passing = status.is_server_error()
            || matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS);
        let help = match status {
            _ if is_passing => "check the server, or raise `retries`",
            _ if status.is_redirection() => {
                "this redirect is not followed, as it leaves the origin, loops or would drop the request's body; \
                 check the credentials, or give the final address as `url`"
            }
            StatusCode::UNAUTHORIZED => {
                "the credentials were refused; check the password, token or key, and those of any `proxy`"
            }
            StatusCode::PROXY_AUTHENTICATION_REQUIRED => "check the `username` and `password` of the `proxy`",
            _ => "check the address and the credentials",
        };
        let error = Error::system(format!("{} answered {status}", origin(url))).help(help);
        Self { fate: Fate::Refused(Box::new(refusal)), error, is_passing }
    }

    pub(super) fn unanswered(url: &Url, error: reqwest::Error) -> Self {
        let fate = if error.is_connect() || error.is_builder() { Fate::NotSent } else { Fate::Unknown };
        let error = error.without_url();
        let is_tls = causes(&error).any(|cause| cause.is::<rustls::Error>());
        let (reason, help) = match fate {
            Fate::NotSent if error.is_timeout() => (
                "did not complete a connection in time".into(),
                "check `url`, and any proxy or firewall; connecting, with the TLS handshake, may take nine tenths \
                 of `timeout`, but never over 20 s",
            ),
            _ if error.is_timeout() => {
                ("did not answer in time".into(), "check the server, or raise `timeout`")
            }
            _ if is_tls => (
                format!("cannot be reached: {}", cause(&error)),
                "check `url`; give a private certificate authority as `ca_file`, and Rowlift's own certificate as `client_cert`",
            ),
            Fate::NotSent => (format!("cannot be reached: {}", cause(&error)), "check `url`, and any proxy"),
            _ => (format!("gave no answer: {}", cause(&error)), "check the server, or raise `retries`"),
        };
        Self {
            fate,
            error: Error::system(format!("{} {reason}", origin(url))).help(help),
            is_passing: !is_tls,
        }
    }

    /// The wait that the server asked for.
    pub(super) fn pause(&self) -> Option<Duration> {
        let asked = self.refusal()?.headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
        let until = |time: SystemTime| time.duration_since(SystemTime::now()).unwrap_or_default();
        asked
            .parse()
            .map(Duration::from_secs)
            .ok()
            .or_else(|| httpdate::parse_http_date(asked).ok().map(until))
    }
}

pub(super) fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

type Cause = dyn std::error::Error + 'static;

/// From the outside in. The `source` of an I/O error skips the error that it wraps.
pub(super) fn causes(error: &Cause) -> impl Iterator<Item = &Cause> {
    std::iter::successors(Some(error), |&error| match error.downcast_ref::<std::io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as &Cause),
        None => error.source(),
    })
}

/// The innermost error, which says what happened.
pub(super) fn cause(error: &Cause) -> String {
    causes(error).last().map(ToString::to_string).unwrap_or_default()
}
