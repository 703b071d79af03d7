//! Seals secrets for the store under a key that is kept elsewhere, and keeps their values out of messages.

use std::fs;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use rowlift_model::{Error, Result};

const KEY_VARIABLE: &str = "ROWLIFT_KEY";
const FILE_VARIABLE: &str = "ROWLIFT_KEY_FILE";

pub struct Key(RandomizedNonceKey);

fn key_file() -> Result<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let config = variable("XDG_CONFIG_HOME").or_else(|| Some(std::env::home_dir()?.join(".config")));
    variable(FILE_VARIABLE).or(config.map(|config| config.join("rowlift/key"))).ok_or_else(|| {
        Error::usage("there is no home folder to keep the key to secrets in")
            .help(format!("set {FILE_VARIABLE} or {KEY_VARIABLE}"))
    })
}

fn make_key_file(path: &Path) -> std::io::Result<()> {
    let mut key = [0; 32];
    aws_lc_rs::rand::fill(&mut key).map_err(std::io::Error::other)?;
    path.parent()
        .map_or(Ok(()), |folder| fs::DirBuilder::new().recursive(true).mode(0o700).create(folder))?;
    match fs::OpenOptions::new().write(true).create_new(true).mode(0o600).open(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        opened => opened
            .and_then(|mut file| writeln!(file, "{}", const_hex::encode(key)).and_then(|()| file.sync_all())),
    }
}

impl Key {
    /// From the environment, else from the key file, which `create` makes if there is none.
    pub fn load(create: bool) -> Result<Self> {
        if let Ok(text) = std::env::var(KEY_VARIABLE) {
            return Self::parse(&text).map_err(|error| error.at(KEY_VARIABLE));
        }
        let path = key_file()?;
        let failed = |error| {
            Error::usage(format!("cannot use the key to secrets at {}: {error}", path.display())).help(
                format!(
                    "bring the key with which they were set, as this file, {FILE_VARIABLE} or {KEY_VARIABLE}"
                ),
            )
        };
        if create && !path.exists() {
            make_key_file(&path).map_err(failed)?;
        }
        if fs::metadata(&path).map_err(failed)?.permissions().mode() & 0o077 != 0 {
            return Err(Error::usage(format!("other users can read the key at {}", path.display()))
                .help("run `chmod 600` on it"));
        }
        Self::parse(&fs::read_to_string(&path).map_err(failed)?).map_err(|error| error.at(path.display()))
    }

    fn parse(text: &str) -> Result<Self> {
        let key = const_hex::decode(text.trim())
            .ok()
            .and_then(|bytes| RandomizedNonceKey::new(&AES_256_GCM, &bytes).ok());
        key.map(Self).ok_or_else(|| {
            Error::usage("the key must be 64 hex digits").help("make one with `openssl rand -hex 32`")
        })
    }

    /// The name is sealed in too, so that one secret cannot be passed off as another.
    pub fn seal(&self, name: &str, value: &str) -> Result<String> {
        let mut bytes = value.as_bytes().to_vec();
        let nonce = self
            .0
            .seal_in_place_append_tag(Aad::from(name), &mut bytes)
            .map_err(|_| Error::system("cannot encrypt the secret"))?;
        Ok(const_hex::encode([&nonce.as_ref()[..], &bytes].concat()))
    }

    pub fn open(&self, name: &str, sealed: &str) -> Result<String> {
        let open = || {
            let mut bytes = const_hex::decode(sealed).ok()?;
            let (nonce, rest) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
            String::from_utf8(
                self.0
                    .open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(name), rest)
                    .ok()?
                    .to_vec(),
            )
            .ok()
        };
        let value = open().ok_or_else(|| {
            Error::usage(format!("the secret `{name}` was set under another key"))
                .help(format!("bring that key, or run `rowlift secret set {name}` again"))
        })?;
        conceal(&value);
        Ok(value)
    }
}

/// Of the whole process, because any message from any thread may quote what a server was sent.
static CONCEALED: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// From now on, [`redact`] hides this value.
pub fn conceal(value: &str) {
    let mut concealed = CONCEALED.lock().unwrap_or_else(PoisonError::into_inner);
    // Hiding every `a` would only show what the secret is.
    if value.len() >= 4 && !concealed.iter().any(|known| known == value) {
        concealed.push(value.to_owned());
        concealed.sort_by_key(|known| std::cmp::Reverse(known.len()));
    }
}

pub fn redact(text: &str) -> String {
    CONCEALED
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .iter()
        .fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
}
