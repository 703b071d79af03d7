//! What the connectors that do not speak HTTP share: reaching a host, waiting for it, and the words for what fails.

use std::fmt::{self, Display};
use std::io;
use std::net::{TcpStream, ToSocketAddrs};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;
use rowlift_model::names::counted;
use rowlift_model::{Error, ErrorKind, Result, Watch};
use rowlift_tls::Check;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::runtime::{EnterGuard, Runtime};

use crate::retry::{Retries, duration, wait};

const TIMEOUT: Duration = Duration::from_secs(60);
const LONGEST_CONNECT: Duration = Duration::from_secs(20);

/// How far a server's certificate is checked. The words are those for a database.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(title = "TLS", rename = "ServerTls")]
pub enum Tls {
    /// The certificate is from a trusted authority, and for this host.
    #[default]
    Verify,
    /// The certificate is from a trusted authority, for any host.
    VerifyCa,
    /// Encrypted, to whoever answers.
    Unverified,
    /// Not encrypted. It is not for FTPS.
    Off,
}

impl Tls {
    /// None if it is off.
    pub(crate) fn config(
        self,
        ca_file: Option<&str>,
        folder: &Path,
    ) -> Result<Option<Arc<rustls::ClientConfig>>> {
        let check = match self {
            Tls::Verify => Check::Host,
            Tls::VerifyCa => Check::Authority,
            Tls::Unverified => Check::Nothing,
            Tls::Off => return Ok(None),
        };
        let ca_file = ca_file.map(|file| folder.join(file));
        rowlift_tls::config(ca_file.as_deref(), check).map(|config| Some(Arc::new(config)))
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Peer {
    scheme: &'static str,
    pub host: String,
    pub port: u16,
    /// The longest that it may stay silent.
    pub timeout: Duration,
    retries: Retries,
}

impl Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { scheme, host, port, .. } = self;
        match host.contains(':') {
            true => write!(f, "{scheme}://[{host}]:{port}"),
            false => write!(f, "{scheme}://{host}:{port}"),
        }
    }
}

impl Peer {
    pub fn new(
        scheme: &'static str,
        host: &str,
        port: u16,
        timeout: Option<SignedDuration>,
        retries: Retries,
    ) -> Result<Self> {
        let host = host.trim().trim_matches(['[', ']']);
        let is_name = !host.is_empty() && !host.contains(['/', '@', ':', ' ']);
        if !is_name && host.parse::<std::net::Ipv6Addr>().is_err() {
            // It is not quoted, as it may be a URL with a password.
            return Err(Error::usage("`host` must be just a host's name or address")
                .help("give the rest as `port`, `username` and `password`"));
        }
        let timeout = duration("timeout", timeout, TIMEOUT)?;
        Ok(Self { scheme, host: host.to_lowercase(), port, timeout, retries })
    }

    /// Repeats a meeting that fails in passing, which is with [`ErrorKind::System`]. It must send no password, since
    /// a server may hang up on a wrong one, and lock the account after a few.
    pub fn persist<T>(&self, watch: &Watch, mut meet: impl FnMut() -> Result<T>) -> Result<T> {
        let mut attempts = 0;
        loop {
            attempts += 1;
            let mut error = match meet() {
                Err(error) if error.kind == ErrorKind::System => error,
                met => return met,
            };
            let Some(pause) = self.retries.pause_after(attempts) else {
                error.message += &format!(" ({})", counted(attempts, "attempt"));
                return Err(error);
            };
            wait(pause, watch)?;
        }
    }

    pub fn connect(&self) -> Result<TcpStream> {
        self.connect_to((&*self.host, self.port)).map_err(|error| {
            Error::system(format!("cannot connect to {self}: {error}"))
                .help("check the host, the port and any firewall, and that the server is running")
        })
    }

    pub fn connect_to(&self, addresses: impl ToSocketAddrs) -> io::Result<TcpStream> {
        let mut connected = Err(io::Error::other("the name has no address"));
        for address in addresses.to_socket_addrs()? {
            connected = connected
                .or_else(|_| TcpStream::connect_timeout(&address, self.timeout.min(LONGEST_CONNECT)));
        }
        let stream = connected?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(self.timeout))?;
        stream.set_write_timeout(Some(self.timeout))?;
        Ok(stream)
    }

    pub fn stalled(&self) -> Error {
        Error::system(format!("{self} stalled: it was silent for {:?}", self.timeout))
            .help("check the server and the port, or raise `timeout`")
    }

    pub fn cut_short(&self, reason: impl Display) -> Error {
        Error::system(format!("the connection to {self} was cut short: {reason}"))
            .help("check the server and the network, then run again")
    }

    pub fn refused_login(&self, reason: impl Display) -> Error {
        Error::system(format!("{self} refused the login: {reason}"))
            .help("check the username, and the password or key")
    }

    pub fn failed(&self, error: &io::Error) -> Error {
        match (error.kind(), error.get_ref().and_then(|inner| inner.downcast_ref())) {
            (io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut, _) => self.stalled(),
            (_, Some(rustls::Error::InvalidCertificate(_))) => {
                Error::stopped(format!("cannot trust {self}: {error}"))
                    .help("give its authority as `ca_file`, and the host's name as the certificate has it")
            }
            (_, Some(_)) => Error::stopped(format!("cannot speak TLS with {self}: {error}"))
                .help("check that the port is one for this kind of TLS"),
            _ => self.cut_short(error),
        }
    }
}

/// Runs an asynchronous client on the caller's thread.
pub(crate) struct Waiter {
    runtime: Runtime,
    pub peer: Peer,
}

impl Waiter {
    pub fn new(peer: &Peer) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Error::system(format!("cannot use the network: {error}")))?;
        Ok(Self { runtime, peer: peer.clone() })
    }

    /// The clock runs only here, so a slow store is never taken for a stalled server.
    pub fn wait<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let in_time = async { tokio::time::timeout(self.peer.timeout, work).await };
        self.runtime.block_on(in_time).map_err(|_| self.peer.stalled())
    }

    /// While it is held, what belongs to the client can be made and dropped.
    pub fn enter(&self) -> EnterGuard<'_> {
        self.runtime.enter()
    }
}

/// A server's words, fit for one line of a message.
pub(crate) fn words(text: &str) -> String {
    let text: String = text.chars().take(300).map(|c| if c.is_control() { ' ' } else { c }).collect();
    text.trim().to_owned()
}

/// Reads a setting as every length of time is read, so that a plain number is seconds.
pub(crate) fn waiting_time<'de, D: serde::Deserializer<'de>>(
    from: D,
) -> Result<Option<SignedDuration>, D::Error> {
    use serde::de::Error;
    let read = |text: String| {
        let length = rowlift_model::since::length_of_time(&text).map_err(D::Error::custom)?;
        length.try_into().map_err(D::Error::custom)
    };
    <Option<String> as serde::Deserialize>::deserialize(from)?.map(read).transpose()
}
