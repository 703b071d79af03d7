//! The one blocking HTTP client: time-outs, retries, verified TLS, and credentials that stay with their origin.

mod config;
mod cookies;
mod failure;
mod oauth;
mod reply;
mod request;
mod transport;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::HeaderMap;
use rowlift_model::names::counted;
use rowlift_model::{ErrorKind, Result, Watch};

pub use config::{ApiKey, HttpConfig, OAuthConfig, ProxyConfig, parse_url};
pub use failure::{Failure, Fate, Refusal};
pub use oauth::TokenKeeper;
pub use reply::{Reply, UNSURE_END};
pub use request::{Request, encode};
pub use reqwest::{Method, StatusCode, Url};
pub(crate) use transport::is_loopback;

use config::header;
use cookies::Cookies;
use oauth::OAuth;

use crate::retry::{Retries, duration, wait};

const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(15 * 60);
const MOST_REDIRECTS: usize = 5;
const LARGEST_REFUSAL: u64 = 64 << 10;

/// Threads may share it, and its clones share its connections, cookies and tokens. It blocks, so it must be made,
/// used and dropped outside of async code.
#[derive(Clone)]
pub struct Client {
    transport: reqwest::blocking::Client,
    url: Url,
    config: Arc<HttpConfig>,
    folder: PathBuf,
    oauth: Option<Arc<OAuth>>,
    cookies: Option<Arc<Cookies>>,
    retries: Retries,
    longest_retry_after: Duration,
}

impl Client {
    /// Connects to nothing yet. `folder` is what the files of certificates are relative to.
    pub fn new(config: &HttpConfig, folder: &Path) -> Result<Self> {
        let url = parse_url(&config.url)?;
        Ok(Self {
            transport: transport::build(config, &url, folder)?,
            url,
            config: Arc::new(config.clone()),
            folder: folder.to_owned(),
            oauth: config
                .oauth2
                .as_ref()
                .map(|oauth| OAuth::new(oauth, config, folder).map(Arc::new))
                .transpose()?,
            cookies: config.cookies.then(Arc::default),
            retries: Retries::new(config.retries, config.retry_interval)?,
            longest_retry_after: duration("max_retry_after", config.max_retry_after, LONGEST_RETRY_AFTER)?,
        })
    }

    /// The only part of the URL that a message may name.
    pub fn origin(&self) -> String {
        failure::origin(&self.url)
    }

    /// Tries until a reply has a 2xx status. Its body is streamed, so trouble within it is not retried.
    pub fn send(&self, request: &Request, watch: &Arc<Watch>) -> Result<Reply, Failure> {
        self.persist(request, watch, || self.attempt(request, watch))
    }

    /// Like [`Self::send`], but `read` takes the body within the attempt, so that one which breaks off is asked
    /// for again: `client.fetch(&request, &watch, |reply| reply.bytes(most))`.
    pub fn fetch<T>(
        &self,
        request: &Request,
        watch: &Arc<Watch>,
        mut read: impl FnMut(&mut Reply) -> Result<T>,
    ) -> Result<T, Failure> {
        self.persist(request, watch, || {
            let mut reply = self.attempt(request, watch)?;
            read(&mut reply).map_err(|error| Failure {
                fate: Fate::Unknown,
                error,
                is_passing: reply.broke_off(),
            })
        })
    }

    /// Like [`Self::send`], but about `most` bytes of the body are read within the attempt.
    pub fn send_buffered(
        &self,
        request: &Request,
        watch: &Arc<Watch>,
        most: usize,
    ) -> Result<Reply, Failure> {
        self.persist(request, watch, || {
            let mut reply = self.attempt(request, watch)?;
            reply.buffer(most).map_err(|error| Failure { fate: Fate::Unknown, error, is_passing: true })?;
            Ok(reply)
        })
    }

    /// The body may arrive more than once, each time with this `Idempotency-Key`.
    pub fn post_json(&self, body: &str, key: &str, watch: &Arc<Watch>) -> Result<()> {
        let request = Request::post("").body("application/json", body).header("Idempotency-Key", key);
        self.send(&request.repeatable(true).despite_cancel(), watch)?;
        Ok(())
    }

    /// Asks for the URL itself. Many an API has nothing there, so any answer will do that blames neither the
    /// credentials nor the server.
    pub fn try_connection(&self, watch: &Arc<Watch>) -> Result<()> {
        match self.attempt(&Request::get(""), watch) {
            Err(failure) if matches!(failure.status(), None | Some(401 | 407 | 500..)) => Err(failure.error),
            _ => Ok(()),
        }
    }

    /// A server's text without the credentials that it may quote.
    pub fn scrub(&self, text: &str) -> String {
        let tokens = self.oauth.iter().flat_map(|oauth| oauth.secrets());
        // Any header or part of the URL may be a key, though a short one hardly is.
        let parameters = self.url.query_pairs().map(|(_, value)| value.into_owned());
        let others = self.config.headers.values().cloned().chain(parameters).filter(|value| value.len() >= 8);
        let tokens = tokens.chain(others);
        let secrets = self.config.secrets().into_iter().chain(tokens).filter(|secret| secret.len() >= 4);
        secrets.fold(text.to_owned(), |text, secret| blanked(&text, &secret))
    }

    fn persist<T>(
        &self,
        request: &Request,
        watch: &Watch,
        mut attempt: impl FnMut() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let (mut attempts, mut may_have_acted) = (0, false);
        loop {
            attempts += 1;
            let mut failure = match attempt() {
                Ok(done) => return Ok(done),
                Err(failure) => failure,
            };
            // A failure from before the server was called, or from reading what it sent, says all that there is.
            let is_of_server = failure.is_passing || failure.refusal().is_some();
            may_have_acted |= failure.may_have_acted();
            if may_have_acted && matches!(failure.fate, Fate::NotSent) {
                failure.fate = Fate::Unknown;
            }
            let may_retry = failure.is_passing && (request.is_repeatable || !may_have_acted);
            let mut pause = self.retries.pause_after(attempts).filter(|_| may_retry);
            if let Some(asked) =
                failure.pause().filter(|&asked| pause.is_some() && asked > self.longest_retry_after)
            {
                let help = format!(
                    "it asks for a wait of {} s; run again later, or raise `max_retry_after`",
                    asked.as_secs()
                );
                (pause, failure.error.help) = (None, Some(help));
            }
            if let Some(pause) = pause {
                match wait(failure.pause().unwrap_or(pause), watch) {
                    Ok(()) => continue,
                    Err(_) if request.outlasts_cancel => {}
                    Err(cancelled) => failure.error = cancelled,
                }
            }
            if is_of_server && failure.error.kind != ErrorKind::Cancelled {
                failure.error.message += &format!(" ({})", counted(attempts, "attempt"));
            }
            return Err(failure);
        }
    }

    /// One request, with the redirects that it may follow.
    fn attempt(&self, request: &Request, watch: &Arc<Watch>) -> Result<Reply, Failure> {
        let unwatched = Arc::default();
        let watch = if request.outlasts_cancel { &unwatched } else { watch };
        watch.advance(0).map_err(Failure::not_sent)?;
        let mut url = request.url(&self.url).map_err(Failure::not_sent)?;
        let (mut redirects, mut has_left) = (0, false);
        loop {
            // Once away, always a stranger: the other origin must not choose what is asked of this one.
            has_left |= url.origin() != self.url.origin();
            let reply = match has_left {
                true => Self::new(&self.config.towards(url.as_str()), &self.folder)
                    .map_err(Failure::not_sent)?
                    .exchange(&Request::get(""), &url, None, watch)?,
                false => self.authorized(request, &url, watch)?,
            };
            if reply.status.is_success() {
                return Ok(reply);
            }
            match self.redirect(request, &reply) {
                Some(next) if redirects < MOST_REDIRECTS => (url, redirects) = (next, redirects + 1),
                _ => return Err(self.refusal(reply)),
            }
        }
    }

    /// The other redirects would turn a POST into a GET, which succeeds without having delivered the body.
    fn redirect(&self, request: &Request, reply: &Reply) -> Option<Url> {
        let next = reply.url.join(reply.header("location")?).ok()?;
        let is_read = request.method.is_safe();
        let keeps_request = match reply.status.as_u16() {
            307 | 308 => true,
            301..=303 => is_read,
            _ => false,
        };
        let is_as_safe = next.scheme() == "https" || next.scheme() == reply.url.scheme();
        let may_go = next.origin() == self.url.origin() || (request.may_roam && is_read && is_as_safe);
        (keeps_request && may_go).then_some(next)
    }

    /// A token may be revoked before its time, so a refused one is replaced, once.
    fn authorized(&self, request: &Request, url: &Url, watch: &Arc<Watch>) -> Result<Reply, Failure> {
        let Some(oauth) = &self.oauth else { return self.exchange(request, url, None, watch) };
        let token = oauth.token(watch).map_err(Failure::not_sent)?;
        let reply = self.exchange(request, url, Some(&token), watch)?;
        if reply.status != StatusCode::UNAUTHORIZED {
            return Ok(reply);
        }
        oauth.discard(&token);
        self.exchange(request, url, Some(&oauth.token(watch).map_err(Failure::not_sent)?), watch)
    }

    fn exchange(
        &self,
        request: &Request,
        url: &Url,
        token: Option<&str>,
        watch: &Arc<Watch>,
    ) -> Result<Reply, Failure> {
        let mut url = url.clone();
        if let Some(ApiKey { value, query: Some(name), .. }) = &self.config.api_key
            && !url.query_pairs().any(|(given, _)| given == **name)
        {
            request::extend_query(&mut url, &request::pair(name, value));
        }
        let bearer = token.map(|token| ("authorization".to_owned(), format!("Bearer {token}")));
        let cookies =
            self.cookies.as_ref().and_then(|cookies| Some(("cookie".to_owned(), cookies.header()?)));
        let mut headers = HeaderMap::new();
        for (name, value) in bearer.iter().chain(&cookies).chain(&request.headers) {
            let (name, value) = header(name, value).map_err(Failure::not_sent)?;
            headers.insert(name, value);
        }
        let mut builder = self.transport.request(request.method.clone(), url.clone()).headers(headers);
        if let Some(body) = &request.body {
            builder = builder.body(body.clone());
        }
        let reply =
            Reply::of(builder, &url, if request.is_repeatable { watch.clone() } else { Arc::default() })?;
        self.cookies.iter().for_each(|cookies| cookies.keep(&reply.headers));
        Ok(reply)
    }

    fn refusal(&self, mut reply: Reply) -> Failure {
        let mut body = Vec::new();
        // The status is the answer, whether or not all of its body arrives.
        _ = reply.by_ref().take(LARGEST_REFUSAL).read_to_end(&mut body);
        let body = self.scrub(&String::from_utf8_lossy(&body));
        Failure::refused(&reply.url, Refusal { status: reply.status, headers: reply.headers, body })
    }
}

/// Without the secret, as it is or as it stands in a URL.
pub(crate) fn blanked(text: &str, secret: &str) -> String {
    without(&without(text, secret), &encode(secret))
}

/// An excerpt may have cut the secret short, so its start is enough to know it by.
fn without(text: &str, secret: &str) -> String {
    let start = &secret[..secret.ceil_char_boundary(12)];
    let (mut blanked, mut rest) = (String::new(), text);
    while let Some(at) = rest.find(start) {
        let alike = rest[at..].chars().zip(secret.chars()).take_while(|(one, other)| one == other);
        blanked.extend([&rest[..at], "***"]);
        rest = &rest[at + alike.map(|(c, _)| c.len_utf8()).sum::<usize>()..];
    }
    blanked + rest
}
