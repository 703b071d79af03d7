//! What every handler shares: the project, and connections to its store.

use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use axum::http::StatusCode;
use rowlift_model::{Error, ErrorKind, Result, Watch};
use rowlift_project::Project;
use rowlift_runner::{Cluster, Runner};
use tokio::sync::Semaphore;

use crate::access::Access;
use crate::metrics::Metrics;
use crate::runs::Runs;
use crate::{Account, ApiError, ApiResult, limits};

const READERS: usize = 16;
const WRITERS: usize = 8;
/// Whom work is stamped with that no user asked for.
pub(crate) const SYSTEM_USER: &str = "system";

/// The router's state. Cheap to clone.
#[derive(Clone)]
pub struct App(Arc<Shared>);

pub struct Shared {
    pub project: Arc<Project>,
    /// `http` or `https`.
    pub scheme: &'static str,
    pub(crate) cluster: Option<Arc<dyn Cluster>>,
    pub(crate) metrics: Metrics,
    pub(crate) runs: Runs,
    pub(crate) access: Access,
    pub(crate) console: crate::console::Memory,
    pub(crate) tables: crate::table::Memory,
    pub(crate) pushes: crate::import::Queues,
    idle: Mutex<Vec<Runner>>,
    readers: Arc<Semaphore>,
    writers: Arc<Semaphore>,
    watches: Mutex<Vec<Weak<Watch>>>,
    cancelled: AtomicBool,
    stopping: tokio::sync::watch::Sender<bool>,
}

impl Deref for App {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

/// What is guarded here is whole between any two statements, so a panic elsewhere cannot have spoilt it.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl App {
    pub(crate) fn new(
        project: Arc<Project>,
        scheme: &'static str,
        cluster: Option<Arc<dyn Cluster>>,
    ) -> Result<Self> {
        Ok(Self(Arc::new(Shared {
            project,
            scheme,
            cluster,
            metrics: Metrics::new(),
            runs: Runs::default(),
            access: Access::new()?,
            console: Default::default(),
            tables: Default::default(),
            pushes: Default::default(),
            idle: Mutex::default(),
            readers: Arc::new(Semaphore::new(READERS)),
            writers: Arc::new(Semaphore::new(WRITERS)),
            watches: Mutex::default(),
            cancelled: AtomicBool::new(false),
            stopping: tokio::sync::watch::Sender::new(false),
        })))
    }

    /// A runner of the caller's own, for long work. It blocks, so call it off the async threads.
    /// Its watch is cancelled when the server, stopping, has waited long enough.
    pub fn runner(&self) -> Result<Runner> {
        self.runner_with(Arc::default())
    }

    pub(crate) fn runner_with(&self, watch: Arc<Watch>) -> Result<Runner> {
        let mut watches = locked(&self.watches);
        if self.cancelled.load(SeqCst) {
            return Err(Error::new(ErrorKind::Cancelled, "the server is stopping"));
        }
        watches.retain(|watch| watch.strong_count() > 0);
        watches.push(Arc::downgrade(&watch));
        drop(watches);
        let mut runner = Runner::open(self.project.clone(), watch)?;
        (runner.user, runner.cluster) = (SYSTEM_USER.into(), self.cluster.clone());
        Ok(runner)
    }

    /// Runs work that reads on a pooled runner, off the async threads.
    pub async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Runner) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        self.pooled(&self.readers, SYSTEM_USER.into(), work).await
    }

    /// Likewise under the account's name, which a query's `gs.getUserName()` gives.
    pub async fn reading<T: Send + 'static>(
        &self,
        account: &Account,
        work: impl FnOnce(&mut Runner) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        self.pooled(&self.readers, account.name().into(), work).await
    }

    /// Likewise for work that writes, which is stamped with the account's name. Writers may wait long
    /// for an import to commit, so they queue apart and never take the readers' places.
    pub async fn writing<T: Send + 'static>(
        &self,
        account: &Account,
        work: impl FnOnce(&mut Runner) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        self.pooled(&self.writers, account.name().into(), work).await
    }

    async fn pooled<T: Send + 'static>(
        &self,
        places: &Arc<Semaphore>,
        user: String,
        work: impl FnOnce(&mut Runner) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        // With `busy_timeout: 0`, a queue that is moving should still be waited for.
        let patience = self.project.config.busy_timeout.0.max(limits::PATIENCE);
        let place = tokio::time::timeout(patience, places.clone().acquire_owned()).await.map_err(|_| {
            Error::new(ErrorKind::Busy, "the server is busy with other requests")
                .help("nothing was done; try again")
        })?;
        let app = self.clone();
        off_thread(move || {
            let _place = place;
            let idle = locked(&app.idle).pop();
            let mut runner = idle.map_or_else(|| app.runner(), Ok)?;
            runner.user = user;
            let done = work(&mut runner);
            if done.as_ref().is_err_and(|error| error.status == StatusCode::INTERNAL_SERVER_ERROR) {
                // If the database has restarted, the idle connections are as broken as this one.
                let _broken = std::mem::take(&mut *locked(&app.idle));
            } else if !runner.watch.cancelled.load(SeqCst) {
                locked(&app.idle).push(runner);
            }
            done
        })
        .await
    }

    /// A write goes on after its caller has hung up.
    pub(crate) async fn writers_ended(&self) {
        _ = self.writers.acquire_many(WRITERS as u32).await;
    }

    /// Whether the server has been told to stop, so that no new work should begin.
    pub fn is_stopping(&self) -> bool {
        *self.stopping.borrow()
    }

    /// Ends once the server has been told to stop.
    pub async fn stopped(&self) {
        _ = self.stopping.subscribe().wait_for(|&is_stopping| is_stopping).await;
    }

    pub(crate) fn stop(&self) {
        self.stopping.send_replace(true);
    }

    /// Makes all work roll back.
    pub(crate) fn cancel(&self) {
        let watches = locked(&self.watches);
        self.cancelled.store(true, SeqCst);
        watches.iter().filter_map(Weak::upgrade).for_each(|watch| watch.cancelled.store(true, SeqCst));
    }
}

/// A server that is stopping waits for such work, as long as it waits for anything.
pub(crate) async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> ApiResult<T> + Send + 'static,
) -> ApiResult<T> {
    let joined = tokio::task::spawn_blocking(work).await;
    joined.map_err(|error| ApiError::from(Error::system(error.to_string())))?
}
