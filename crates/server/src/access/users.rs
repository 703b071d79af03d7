//! The store's users, kept in memory for a moment so that a request need not read them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rowlift_runner::{Runner, User};

use crate::app::{locked, off_thread};
use crate::{ApiResult, App};

/// How long a change to a user may take to be noticed.
const FRESH: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Directory {
    latest: Mutex<Option<Arc<Users>>>,
    /// Its own connection, so that slow queries in the pool keep nobody from signing in.
    runner: tokio::sync::Mutex<Option<Runner>>,
}

pub struct Users {
    read_at: Instant,
    by_name: HashMap<String, Arc<User>>,
}

impl Directory {
    pub async fn users(&self, app: &App) -> ApiResult<Arc<Users>> {
        let fresh = || locked(&self.latest).clone().filter(|users| users.read_at.elapsed() < FRESH);
        if let Some(users) = fresh() {
            return Ok(users);
        }
        let mut kept = self.runner.lock().await;
        if let Some(users) = fresh() {
            return Ok(users);
        }
        let (app, runner, read_at) = (app.clone(), kept.take(), Instant::now());
        let (users, runner) = off_thread(move || {
            // A connection that the database has closed is no reason to refuse a request.
            if let Some((users, runner)) = runner.and_then(|runner| Some((runner.users().ok()?, runner))) {
                return Ok((users, runner));
            }
            let runner = app.runner()?;
            Ok((runner.users()?, runner))
        })
        .await?;
        let by_name = users.into_iter().map(|user| (user.name.clone(), Arc::new(user))).collect();
        let users = Arc::new(Users { read_at, by_name });
        (*kept, *locked(&self.latest)) = (Some(runner), Some(users.clone()));
        Ok(users)
    }
}

impl Users {
    pub fn named(&self, name: &str) -> Option<Arc<User>> {
        self.by_name.get(name).cloned()
    }
}
