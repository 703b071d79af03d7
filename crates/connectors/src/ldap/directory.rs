//! One login to a directory, and its searches.

use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use ldap3::asn1::parse_tag;
use ldap3::controls::{PagedResults, RawControl};
use ldap3::{Ldap, LdapConnAsync, LdapConnSettings, LdapError, LdapResult, SearchOptions, StdStream};
use rowlift_formats::{Halt, Step};
use rowlift_model::{Error, Result, Watch};

use super::config::{LdapConfig, Scope};
use super::entry::Entry;
use crate::Tls;
use crate::http::Url;
use crate::network::{Peer, Waiter, words};
use crate::retry::Retries;

/// Taken from the client at once, since each turn of it has a cost.
const ENTRIES_AT_ONCE: usize = 64;

// Result codes.
const SUCCESS: u32 = 0;
const OPERATIONS_ERROR: u32 = 1;
const TIME_LIMIT: u32 = 3;
const SIZE_LIMIT: u32 = 4;
const REFERRAL: u32 = 10;
const ADMIN_LIMIT: u32 = 11;
const NO_SUCH_OBJECT: u32 = 32;
const INVALID_DN: u32 = 34;
const INVALID_CREDENTIALS: u32 = 49;

/// Where a directory is, and how to log in there. Making one connects to nothing.
pub struct Server {
    pub(super) peer: Peer,
    tls: Option<Arc<rustls::ClientConfig>>,
    account: Option<(String, String)>,
}

pub struct Directory {
    client: Ldap,
    waiter: Waiter,
}

#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub base: &'a str,
    pub scope: Scope,
    pub filter: &'a str,
    pub attributes: &'a [&'a str],
}

pub enum Found {
    Entry(Entry),
    Referral(String),
}

type Take<'a> = &'a mut dyn FnMut(Found) -> Step;

impl Server {
    /// `folder` is what `ca_file` is relative to.
    pub fn new(config: &LdapConfig, folder: &Path) -> Result<Self> {
        let is_plain =
            |url: &Url| url.username().is_empty() && url.password().is_none() && url.path().len() <= 1;
        let url = Url::parse(config.url.trim()).ok().filter(is_plain);
        let (scheme, port, url) = match &url {
            Some(url) if url.scheme() == "ldap" => ("ldap", 389, url),
            Some(url) if url.scheme() == "ldaps" => ("ldaps", 636, url),
            _ => {
                return Err(Error::usage(
                    "`url` must be just ldaps://host or ldap://host, with a port if need be",
                )
                .help("give the account as `username` and `password`, and the DN as the source's `base`"));
            }
        };
        let peer = Peer::new(
            scheme,
            url.host_str().unwrap_or_default(),
            url.port().unwrap_or(port),
            config.timeout,
            Retries::new(config.retries, config.retry_interval)?,
        )?;
        let is_local =
            peer.host == "localhost" || peer.host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
        let tls = match config.tls {
            Some(Tls::Off) if scheme == "ldaps" => {
                return Err(Error::usage("ldaps:// cannot have `tls: off`").help("use ldap://"));
            }
            None if scheme == "ldap" && is_local && config.ca_file.is_none() => Tls::Off,
            tls => tls.unwrap_or_default(),
        };
        let account =
            match (&config.username, config.password.as_ref().filter(|password| !password.is_empty())) {
                (Some(name), Some(password)) => Some((name.clone(), password.clone())),
                (None, None) => None,
                // Servers take a name without a password for an anonymous login, and then show fewer entries.
                _ => {
                    return Err(Error::usage(
                        "give both `username` and a `password` that is not empty, or neither",
                    ));
                }
            };
        Ok(Self { peer, tls: tls.config(config.ca_file.as_deref(), folder)?, account })
    }

    /// The same whoever logs in.
    pub fn place(&self) -> String {
        self.peer.to_string()
    }

    /// Up to the login.
    fn meet(&self, waiter: &Waiter) -> Result<(LdapConnAsync, Ldap)> {
        let peer = &self.peer;
        let mut settings = LdapConnSettings::new().set_std_stream(StdStream::Tcp(peer.connect()?));
        if let Some(tls) = &self.tls {
            settings = settings.set_config(tls.clone()).set_starttls(true);
        }
        let url = peer.to_string();
        waiter.wait(LdapConnAsync::with_settings(settings, &url))?.map_err(|error| match error {
            LdapError::LdapResult { result } => {
                Error::stopped(format!("{peer} refused StartTLS: {}", said(&result)))
                    .help("use ldaps://, or send the password in the clear with `tls: off`")
            }
            other => lost(peer, other),
        })
    }

    pub(super) fn connect(&self, watch: &Watch) -> Result<Directory> {
        let (peer, waiter) = (&self.peer, Waiter::new(&self.peer)?);
        let (connection, client) = peer.persist(watch, || self.meet(&waiter))?;
        waiter.wait(async { drop(tokio::spawn(connection.drive())) })?;
        let directory = Directory { client, waiter };
        if let Some((name, password)) = &self.account {
            let result = directory.wait(directory.client.clone().simple_bind(name, password))?;
            match result.rc {
                SUCCESS => {}
                INVALID_CREDENTIALS => {
                    return Err(peer.refused_login(format!("invalid credentials ({})", said(&result))));
                }
                _ => return Err(peer.refused_login(said(&result))),
            }
        }
        Ok(directory)
    }
}

fn said(result: &LdapResult) -> String {
    format!("code {} {}", result.rc, words(&result.text)).trim_end().to_owned()
}

fn lost(peer: &Peer, error: LdapError) -> Error {
    match error {
        LdapError::Io { source } => peer.failed(&source),
        LdapError::EndOfStream | LdapError::ResultRecv { .. } | LdapError::OpSend { .. } => {
            peer.cut_short("the server closed it")
        }
        other => peer.cut_short(other),
    }
}

impl Directory {
    fn wait<T>(&self, work: impl Future<Output = Result<T, LdapError>>) -> Result<T> {
        self.waiter.wait(work)?.map_err(|error| lost(&self.waiter.peer, error))
    }

    /// Returns the cookie of the next page, which is empty after the last. A server that cannot page sends
    /// all at once, or says that it has reached its limit.
    pub fn page(&self, query: Query<'_>, size: u32, cookie: Vec<u8>, take: Take<'_>) -> Step<Vec<u8>> {
        let control = RawControl::from(PagedResults { size: size as i32, cookie });
        let (mut client, kind) = (self.client.clone(), control.ctype.clone());
        client.with_controls(control);
        let result = self.search(client, query, take)?;
        if result.rc != SUCCESS {
            return Err(self.refusal(query, &result).into());
        }
        let Some(control) = result.ctrls.iter().find(|control| control.1.ctype == kind) else {
            return Ok(Vec::new());
        };
        // The library's own reading of it panics on a malformed one.
        let cookie =
            || parse_tag(control.1.val.as_ref()?).ok()?.1.expect_constructed()?.pop()?.expect_primitive();
        Ok(cookie().ok_or_else(|| self.garbled())?)
    }

    /// None also if the server will not search there.
    pub fn first(&self, query: Query<'_>) -> Result<Option<Entry>> {
        let (mut client, mut first) = (self.client.clone(), None);
        client.with_search_options(SearchOptions::new().sizelimit(1));
        let searched = self.search(client, query, &mut |found| {
            if let Found::Entry(entry) = found {
                first = Some(entry);
            }
            Ok(())
        });
        match searched {
            Ok(_) | Err(Halt::Enough) => Ok(first),
            Err(Halt::Unreadable(error) | Halt::Sink(error)) => Err(error),
        }
    }

    /// One value of one entry's attribute.
    pub fn value(&self, base: &str, name: &str) -> Result<Option<Vec<u8>>> {
        let query = Query { base, scope: Scope::Base, filter: "(objectClass=*)", attributes: &[name] };
        let mut attributes = self.first(query)?.into_iter().flat_map(|entry| entry.attributes);
        Ok(attributes
            .find(|found| found.name.eq_ignore_ascii_case(name))
            .and_then(|mut found| found.values.pop()))
    }

    fn search(&self, mut client: Ldap, query: Query<'_>, take: Take<'_>) -> Step<LdapResult> {
        let scope = match query.scope {
            Scope::Subtree => ldap3::Scope::Subtree,
            Scope::One => ldap3::Scope::OneLevel,
            Scope::Base => ldap3::Scope::Base,
        };
        let mut stream =
            self.wait(client.streaming_search(query.base, scope, query.filter, query.attributes))?;
        let mut replies = Vec::with_capacity(ENTRIES_AT_ONCE);
        loop {
            let result = self.wait(async {
                while replies.len() < ENTRIES_AT_ONCE {
                    match stream.next().await? {
                        Some(reply) => replies.push(reply),
                        None => return Ok(Some(stream.finish().await)),
                    }
                }
                Ok(None)
            })?;
            for reply in replies.drain(..).filter(|reply| !reply.is_intermediate()) {
                let url = |urls: Vec<ldap3::asn1::StructureTag>| urls.into_iter().next()?.expect_primitive();
                let found = match reply.is_ref() {
                    true => reply
                        .0
                        .expect_constructed()
                        .and_then(url)
                        .map(|url| Found::Referral(words(&String::from_utf8_lossy(&url)))),
                    false => Entry::read(reply.0).map(Found::Entry),
                };
                take(found.ok_or_else(|| self.garbled())?)?;
            }
            if let Some(result) = result {
                return Ok(result);
            }
        }
    }

    fn garbled(&self) -> Error {
        Error::system(format!("{} sent a reply that is not LDAP", self.waiter.peer))
            .help("check the host and the port")
    }

    fn refusal(&self, query: Query<'_>, result: &LdapResult) -> Error {
        let (what, help) = match result.rc {
            SIZE_LIMIT => (
                "stopped the search at its size limit".into(),
                "have the account's limit for paged searches raised, or narrow `base` or `filter`",
            ),
            TIME_LIMIT | ADMIN_LIMIT => (
                "stopped the search at one of its limits".into(),
                "lower `page_size`, or narrow `base` or `filter`",
            ),
            REFERRAL => (
                format!("does not hold `{}`, and refers to {}", query.base, words(&result.refs.join(" "))),
                "check `base`, or connect to that server",
            ),
            NO_SUCH_OBJECT | INVALID_DN => {
                (format!("has no entry `{}`", query.base), "check `base`, and that the account may read it")
            }
            OPERATIONS_ERROR => ("refused the search".into(), "it may want a `username` and `password`"),
            _ => ("refused the search".into(), "check the source, and what the account may read"),
        };
        Error::system(format!("{} {what} ({})", self.waiter.peer, said(result))).help(help)
    }
}
