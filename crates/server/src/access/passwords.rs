//! Checks passwords, paying for Argon2 only the first time that one is right.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use aws_lc_rs::hmac;
use axum::http::StatusCode;
use rowlift_model::Result;
use rowlift_runner::{HashedPassword, User, random_secret};

use super::throttle::Throttle;
use super::users::Users;
use crate::app::{locked, off_thread};
use crate::{ApiError, ApiResult};

pub struct Passwords {
    key: hmac::Key,
    /// By the stored hash, so that a changed password is not found here.
    proven: Mutex<HashMap<HashedPassword, hmac::Tag>>,
    /// Checked in place of an unknown user's, so that the time taken does not tell who exists.
    decoy: HashedPassword,
    /// One check at a time: each takes a core and 19 MiB.
    turn: Arc<tokio::sync::Mutex<()>>,
    throttle: Mutex<Throttle>,
}

fn throttled() -> ApiError {
    ApiError::new(StatusCode::TOO_MANY_REQUESTS, "Too many failed sign-ins").detail("Try again in a minute")
}

impl Passwords {
    pub fn new() -> Result<Self> {
        Ok(Self {
            key: hmac::Key::new(hmac::HMAC_SHA256, random_secret()?.as_bytes()),
            proven: Mutex::default(),
            decoy: HashedPassword::new(&random_secret()?)?,
            turn: Arc::default(),
            throttle: Mutex::default(),
        })
    }

    /// The user, if the password is theirs.
    pub async fn check(
        &self,
        users: &Users,
        peer: IpAddr,
        name: &str,
        password: String,
    ) -> ApiResult<Option<Arc<User>>> {
        if name.len() > User::LONGEST_NAME {
            return Ok(None);
        }
        let user = users.named(name);
        let hash = user.as_ref().and_then(|user| user.password.as_ref()).unwrap_or(&self.decoy);
        let tag = {
            let (mut throttle, now) = (locked(&self.throttle), Instant::now());
            if throttle.blocks_name(peer, name, now) {
                return Err(throttled());
            }
            if self.is_proven(hash, &password) {
                return Ok(user);
            }
            let tag = hmac::sign(&self.key, password.as_bytes());
            // Made-up names from a blocked address would only fill the memory.
            if user.is_some() || !throttle.blocks_address(peer, now) {
                throttle.begin(peer, name, tag.as_ref().to_vec(), now);
            }
            tag
        };
        let turn = self.turn.clone().lock_owned().await;
        if !self.is_proven(hash, &password) {
            if locked(&self.throttle).blocks_address(peer, Instant::now()) {
                return Err(throttled());
            }
            let hash = hash.clone();
            let (right, _turn) =
                off_thread(move || Ok((hash.is_of(&password).then_some(hash), turn))).await?;
            let Some(hash) = right else {
                locked(&self.throttle).fail(peer, name, Instant::now());
                // A name that is nobody's may be a password typed in the wrong place.
                tracing::warn!(%peer, user = user.is_some().then_some(name), "a sign-in failed");
                return Ok(None);
            };
            locked(&self.proven).insert(hash, tag);
        }
        locked(&self.throttle).succeed(peer, name, &tag.as_ref().to_vec(), Instant::now());
        Ok(user)
    }

    fn is_proven(&self, hash: &HashedPassword, password: &str) -> bool {
        let tag = locked(&self.proven).get(hash).copied();
        tag.is_some_and(|tag| hmac::verify(&self.key, password.as_bytes(), tag.as_ref()).is_ok())
    }
}
