//! Checks passwords, paying for Argon2 only the first time that one is right.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use aws_lc_rs::hmac;
use rowlift_model::Result;
use rowlift_runner::{HashedPassword, User, random_secret};

use crate::ApiResult;
use crate::app::{locked, off_thread};

pub struct Passwords {
    key: hmac::Key,
    /// By the stored hash, so that a changed password is not found here.
    proven: Mutex<HashMap<HashedPassword, hmac::Tag>>,
    /// Checked in place of an unknown user's, so that the time taken does not tell who exists.
    decoy: HashedPassword,
    /// One check at a time: each takes a core and 19 MiB.
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl Passwords {
    pub fn new() -> Result<Self> {
        Ok(Self {
            key: hmac::Key::new(hmac::HMAC_SHA256, random_secret()?.as_bytes()),
            proven: Mutex::default(),
            decoy: HashedPassword::new(&random_secret()?)?,
            turn: Arc::default(),
        })
    }

    /// The user, if the password is theirs.
    pub async fn check(&self, user: Option<Arc<User>>, password: String) -> ApiResult<Option<Arc<User>>> {
        let hash = user.as_ref().and_then(|user| user.password.as_ref()).unwrap_or(&self.decoy);
        if self.is_proven(hash, &password) {
            return Ok(user);
        }
        let turn = self.turn.clone().lock_owned().await;
        if self.is_proven(hash, &password) {
            return Ok(user);
        }
        let (hash, tag) = (hash.clone(), hmac::sign(&self.key, password.as_bytes()));
        let (right, _turn) = off_thread(move || Ok((hash.is_of(&password).then_some(hash), turn))).await?;
        Ok(right.and_then(|hash| {
            locked(&self.proven).insert(hash, tag);
            user
        }))
    }

    fn is_proven(&self, hash: &HashedPassword, password: &str) -> bool {
        let tag = locked(&self.proven).get(hash).copied();
        tag.is_some_and(|tag| hmac::verify(&self.key, password.as_bytes(), tag.as_ref()).is_ok())
    }
}
