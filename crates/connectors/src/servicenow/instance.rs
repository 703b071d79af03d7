//! One request to an instance, and what its answer really says.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use jiff::{SignedDuration, Timestamp};
use rowlift_model::{Error, ErrorKind, Result, Watch};
use serde_json::Value;

use crate::http::{self, Client, Failure, HttpConfig, Method, Reply, Request};
use crate::retry;

/// A page that is larger is asked for again in halves.
const LARGEST_ANSWER: usize = 128 << 20;
const HIBERNATING: &str = "instance-hibernating-page";

pub struct Instance {
    pub(super) config: HttpConfig,
    pub(super) watch: Arc<Watch>,
    pub(super) lacks_batches: AtomicBool,
    place: String,
    folder: PathBuf,
    client: OnceLock<Result<Client>>,
    /// How far its clock is ahead of ours, as its first answer had it.
    lead: OnceLock<SignedDuration>,
}

/// A request, in a form that can also be an item of a batch.
#[derive(Clone)]
pub(super) struct Call {
    pub method: Method,
    /// With its query.
    pub url: String,
    pub body: Option<String>,
    /// Whether it changes nothing.
    pub is_read: bool,
}

/// A reply with a 2xx status.
pub(super) struct Answer {
    /// `X-Total-Count`, which counts hidden rows too.
    pub total: Option<u64>,
    /// Null if there is none.
    pub body: Value,
}

#[derive(Clone)]
pub(super) enum Trouble {
    /// The instance's own error: the request was understood, and turned down or given up.
    Refused {
        status: u16,
        message: String,
        detail: String,
    },
    /// The reply began well and did not end so, as when a transaction meets its time limit.
    Cut(Error),
    Failed {
        error: Error,
        may_have_acted: bool,
    },
}

pub(super) type Called = Result<Answer, Trouble>;

impl Call {
    pub fn get(path: &str, parameters: &[(&str, &str)]) -> Self {
        let pairs = parameters.iter().filter(|(_, value)| !value.is_empty());
        let pairs: Vec<String> =
            pairs.map(|(name, value)| format!("{name}={}", http::encode(value))).collect();
        let url = if pairs.is_empty() { path.to_owned() } else { format!("{path}?{}", pairs.join("&")) };
        Self { method: Method::GET, url, body: None, is_read: true }
    }

    pub fn write(method: Method, url: String, body: Option<Value>) -> Self {
        Self { method, url, body: body.map(|body| body.to_string()), is_read: false }
    }
}

impl Trouble {
    /// Of a body such as `{"error": {"message": …, "detail": …}}`, or JSONv2's `{"_error": …}`.
    pub fn stated(status: u16, body: &Value) -> Option<Self> {
        let error = body.get("error").or(body.get("_error")).filter(|error| !error.is_null())?;
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let (message, detail) = match error {
            Value::String(message) => (message.clone(), text(&body["reason"])),
            _ => (text(&error["message"]), text(&error["detail"])),
        };
        Some(match status < 300 && format!("{message} {detail}").contains("maximum execution time") {
            true => Self::Cut(Error::system(format!("the instance gave up: {message}"))),
            false => Self::Refused { status, message, detail },
        })
    }

    /// Whether the account lacks a right, or the instance the thing.
    pub fn is_denial(&self) -> bool {
        matches!(self, Self::Refused { status: 400 | 403 | 404 | 405, .. })
    }
}

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        Self::Failed { error, may_have_acted: false }
    }
}

impl From<Trouble> for Error {
    fn from(trouble: Trouble) -> Self {
        match trouble {
            Trouble::Cut(error) | Trouble::Failed { error, .. } => error,
            Trouble::Refused { status, message, detail } => {
                let detail = if detail.is_empty() { detail } else { format!(" ({detail})") };
                let error = Error::system(format!("the instance answered {status}: {message}{detail}"));
                if status == 403 {
                    error.help("check the account's roles, and the table's access rules")
                } else {
                    error
                }
            }
        }
    }
}

impl Instance {
    /// Connects to nothing yet.
    pub fn new(mut config: HttpConfig, folder: &Path, watch: Arc<Watch>) -> Result<Self> {
        let url = http::parse_url(&config.url)?;
        if let Some(key) = config.api_key.as_mut().filter(|key| key.query.is_none()) {
            key.header.get_or_insert("x-sn-apikey".into());
        }
        if let Some(oauth) = config.oauth2.as_mut().filter(|oauth| oauth.token_url.starts_with('/')) {
            oauth.token_url = format!("{}{}", url.as_str().trim_end_matches('/'), oauth.token_url);
        }
        // Its rate limits are by the hour.
        config.max_retry_after.get_or_insert(SignedDuration::from_mins(61));
        let (place, folder) = (config.place()?, folder.to_owned());
        let (lacks_batches, client, lead) = Default::default();
        Ok(Self { config, watch, lacks_batches, place, folder, client, lead })
    }

    /// For a reader, which takes one of its own.
    pub(super) fn another(&self) -> Result<Self> {
        Self::new(self.config.clone(), &self.folder, self.watch.clone())
    }

    pub fn place(&self) -> &str {
        &self.place
    }

    /// Any of the instance's own answers will do that does not blame the credentials.
    pub fn try_connection(&self) -> Result<()> {
        match self.call(&Call::get(
            "/api/now/table/sys_user",
            &[("sysparm_limit", "1"), ("sysparm_fields", "sys_id")],
        )) {
            Err(trouble) if !trouble.is_denial() => Err(trouble.into()),
            _ => Ok(()),
        }
    }

    /// One of our moments by the instance's clock, to within a second or so.
    pub(super) fn on_its_clock(&self, ours: Timestamp) -> Timestamp {
        ours.checked_add(self.lead.get().copied().unwrap_or_default()).unwrap_or(ours)
    }

    pub(super) fn wait(&self, pause: Duration) -> Result<()> {
        retry::wait(pause, &self.watch)
    }

    pub(super) fn scrub(&self, text: &str) -> String {
        self.client().map_or(text.to_owned(), |client| client.scrub(text))
    }

    fn client(&self) -> Result<&Client> {
        self.client.get_or_init(|| Client::new(&self.config, &self.folder)).as_ref().map_err(Error::clone)
    }

    pub(super) fn call(&self, call: &Call) -> Called {
        /// Servers refuse URLs of some thousand characters more.
        const LONGEST_URL: usize = 4000;
        if call.url.len() > LONGEST_URL
            && let Some(called) = self.batch(std::slice::from_ref(call)).and_then(|mut all| all.pop())
        {
            return called;
        }
        self.call_alone(call)
    }

    pub(super) fn call_alone(&self, call: &Call) -> Called {
        const BUSY_ATTEMPTS: u32 = 6;
        let request = Request::new(call.method.clone(), &call.url).header("accept", "application/json");
        let request = match &call.body {
            Some(body) => request.body("application/json", body.clone()),
            None => request,
        };
        let (client, request) = (self.client()?, request.repeatable(call.is_read));
        let mut pause = self.config.retry_interval.map_or(Duration::from_millis(500), |it| it.unsigned_abs());
        for _ in 0..BUSY_ATTEMPTS {
            let sent = Instant::now();
            let mut reply = client.send(&request, &self.watch).map_err(|failure| self.failure(failure))?;
            self.note_clock(&reply, sent);
            let body = reply.bytes(LARGEST_ANSWER).map_err(|error| match error.kind {
                ErrorKind::Cancelled => Trouble::Failed { error, may_have_acted: true },
                _ => Trouble::Cut(error),
            })?;
            // A session that is busy answers so, having done nothing that a read could show.
            if reply.status.as_u16() != 202 || !body.is_empty() || !call.is_read {
                let total = reply.header("x-total-count").and_then(|total| total.trim().parse().ok());
                return self.answer(reply.status.as_u16(), total, &body);
            }
            self.wait(pause)?;
            pause *= 2;
        }
        Err(Error::system(format!("{} answered 202 and nothing else, {BUSY_ATTEMPTS} times", self.place))
            .help("it is busy: lower `parallel`, or run again later")
            .into())
    }

    /// The header was written after the request left, so this errs towards an earlier time.
    fn note_clock(&self, reply: &Reply, sent: Instant) {
        let theirs = reply.header("date").and_then(|date| httpdate::parse_http_date(date).ok());
        let Some(theirs) = theirs.filter(|_| sent.elapsed() < Duration::from_secs(60)) else { return };
        if let Ok(lead) = SignedDuration::system_until(SystemTime::now(), theirs) {
            _ = self.lead.set(lead);
        }
    }

    /// Of a 2xx status, which an instance gives its login page and its half-written replies too.
    pub(super) fn answer(&self, status: u16, total: Option<u64>, body: &[u8]) -> Called {
        let body = match (body.trim_ascii_start().first(), serde_json::from_slice::<Value>(body)) {
            (None, _) if status != 200 => Value::Null,
            (_, Ok(body)) => body,
            (Some(b'<'), _) => return Err(self.web_page(&String::from_utf8_lossy(body))),
            _ => {
                return Err(Trouble::Cut(Error::system(format!(
                    "the reply of {} is not whole JSON",
                    self.place
                ))));
            }
        };
        match Trouble::stated(status, &body) {
            Some(Trouble::Refused { status, message, detail }) => {
                Err(Trouble::Refused { status, message: self.scrub(&message), detail: self.scrub(&detail) })
            }
            Some(trouble) => Err(trouble),
            None => Ok(Answer { total, body }),
        }
    }

    fn web_page(&self, page: &str) -> Trouble {
        let error = match page.contains(HIBERNATING) {
            true => Error::system(format!("{} is hibernating", self.place)).help("wake it on the developer site, then run again"),
            false => Error::system(format!("{} sent a web page instead of JSON, perhaps its login page", self.place))
                .help("give the instance's own address as `url`, and an account that does not go through single sign-on"),
        };
        Trouble::Failed { error, may_have_acted: true }
    }

    fn failure(&self, failure: Failure) -> Trouble {
        let may_have_acted = failure.may_have_acted();
        let stated = failure.refusal().and_then(|refusal| match refusal.status.as_u16() {
            300..=399 => Some(self.web_page("")),
            _ if refusal.body.contains(HIBERNATING) => Some(self.web_page(&refusal.body)),
            // The client's own words say more of these: what it tried, and for how long.
            401 | 408 | 429 | 502.. => None,
            status => Trouble::stated(status, &serde_json::from_str(&refusal.body).ok()?),
        });
        stated.unwrap_or(Trouble::Failed { error: failure.error, may_have_acted })
    }
}
