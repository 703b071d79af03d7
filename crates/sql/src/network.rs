//! What the drivers of servers share: waiting in a way that can be ended, and the words for what goes wrong.

use std::cell::Cell;
use std::fmt::Display;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rowlift_model::{Error, ErrorKind, Result};
use tokio::runtime::Runtime;
use tokio::time::timeout;

use crate::address::{Endpoint, Tls};

/// A shorter wait is not interrupted, so that a cancelled run can still record that it was.
const TICK: Duration = Duration::from_millis(200);
/// How long a server gets to end a statement.
const GRACE: Duration = Duration::from_secs(5);
/// After this much silence, the system checks that the other end is still there.
pub const KEEPALIVE: Duration = Duration::from_secs(60);

/// Runs an asynchronous client on the caller's thread.
pub struct Waiter {
    runtime: Option<Runtime>,
    pub endpoint: Endpoint,
    cancelled: Arc<AtomicBool>,
    /// How long the server may keep us waiting in all, and how long it has.
    pub limit: Option<Duration>,
    waited: Cell<Duration>,
}

/// A failed login, and whether the server might take it with TLS set otherwise.
pub struct Rebuff {
    pub error: Error,
    pub is_about_tls: bool,
}

impl From<Error> for Rebuff {
    fn from(error: Error) -> Self {
        Self { error, is_about_tls: false }
    }
}

impl Waiter {
    pub fn new(endpoint: &Endpoint, cancelled: Arc<AtomicBool>) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Error::system(format!("cannot use the network: {error}")))?;
        Ok(Self {
            runtime: Some(runtime),
            endpoint: endpoint.clone(),
            cancelled,
            limit: None,
            waited: Cell::default(),
        })
    }

    /// Waits for work that must not be interrupted, such as a commit.
    pub fn finish<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.runtime.as_ref().ok_or_else(|| Error::system("the connection is closed"))?.block_on(work)
    }

    /// Waits for work. If the run is cancelled or the time is up, `stop` asks the server to end it.
    pub fn wait<T>(
        &self,
        work: impl Future<Output = Result<T>>,
        stop: impl AsyncFnOnce() -> bool,
    ) -> Result<T> {
        let start = Instant::now();
        let is_late = || self.limit.filter(|&limit| self.waited.get() + start.elapsed() > limit);
        let done = self.finish(async {
            let mut work = pin!(work);
            let reason = loop {
                if let Some(limit) = is_late() {
                    break timed_out(&self.endpoint, limit);
                }
                match timeout(TICK, &mut work).await {
                    Ok(done) => return done,
                    Err(_) if self.cancelled.load(Relaxed) => break Error::interrupted(),
                    Err(_) => {}
                }
            };
            // Hearing the work out leaves the connection fit for a rollback.
            _ = timeout(GRACE, async {
                if stop().await {
                    _ = work.await;
                }
            })
            .await;
            Err(reason)
        });
        self.waited.set(self.waited.get() + start.elapsed());
        done
    }

    /// Logs in within the connection's time-out.
    pub fn connect<T>(&self, attempt: impl AsyncFn(Tls) -> Result<T, Rebuff>) -> Result<T> {
        let endpoint = &self.endpoint;
        let (tls, otherwise) = endpoint.tls_modes();
        let attempts = async {
            match (attempt(tls).await, otherwise) {
                (Err(Rebuff { error, is_about_tls: true }), Some(tls)) => {
                    attempt(tls).await.map_err(|_| error)
                }
                (done, _) => done.map_err(|rebuff| rebuff.error),
            }
        };
        let in_time = async {
            let Some(limit) = endpoint.timeout else { return attempts.await };
            timeout(limit, attempts).await.unwrap_or_else(|_| {
                Err(Error::system(format!("cannot connect to {endpoint}: no answer within {limit:?}"))
                    .help("check the host, the port and any firewall, or raise `connection_timeout`"))
            })
        };
        self.wait(in_time, async || false)
    }
}

impl Drop for Waiter {
    /// Without waiting for a name lookup or a login that hangs.
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

pub fn timed_out(place: &dyn Display, limit: Duration) -> Error {
    Error::system(format!("{place}: the query timed out after {limit:?}"))
        .help("raise `query_timeout`, or make the query cheaper")
}

/// An error with its causes, each said once.
pub fn causes(error: &dyn std::error::Error) -> String {
    let texts = std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string);
    texts
        .reduce(|all, cause| if all.contains(&cause) { all } else { format!("{all}: {cause}") })
        .unwrap_or_default()
}

pub fn unreachable(endpoint: &Endpoint, reason: impl Display) -> Error {
    Error::system(format!("cannot connect to {endpoint}: {reason}")).help(match endpoint.tls_modes().0 {
        Tls::Verify | Tls::VerifyCa => {
            "check the host and port; `ca_file` names a private authority, and `tls: unverified` or `tls: off` goes without the check"
        }
        _ => "check the host and port, and that the server is running",
    })
}

pub fn login_refused(endpoint: &Endpoint, reason: impl Display) -> Error {
    Error::system(format!("{endpoint} refused the login: {reason}"))
        .help("check the username, password and database")
}

pub fn lost(endpoint: &Endpoint, reason: impl Display) -> Error {
    Error::system(format!("the connection to {endpoint} was lost: {reason}"))
        .help("run again; the server takes back whatever was not committed")
}

pub fn busy(endpoint: &Endpoint, patience: Duration) -> Error {
    let message =
        format!("{endpoint} is busy: another writer has held a table for over {} s", patience.as_secs());
    Error::new(ErrorKind::Busy, message).help("run again when it has finished, or raise `busy_timeout`")
}

pub fn deadlocked(endpoint: &Endpoint) -> Error {
    Error::new(
        ErrorKind::Busy,
        format!("{endpoint} is busy: this run and another writer each waited for the other"),
    )
    .help("run again")
}
