//! The one error type: what kind of trouble, what happened where, and what to do.

use std::fmt;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ErrorKind {
    /// The command line or the project file is wrong.
    Usage,
    /// A source holds something that cannot be read.
    Input,
    /// A rule stopped the run before it could do harm.
    Stopped,
    /// A constraint or trigger refused a write; the transaction can go on.
    Refused,
    /// Another writer held a lock for too long.
    Busy,
    Cancelled,
    /// A file system, database or network failed.
    System,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    pub help: Option<String>,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), help: None }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    pub fn input(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Input, message)
    }

    pub fn stopped(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Stopped, message)
    }

    pub fn system(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::System, message)
    }

    pub fn interrupted() -> Self {
        Self::new(ErrorKind::Cancelled, "the run was interrupted; nothing was written")
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// Helps with the nearest of the `known` names, or with all of them if none is near.
    pub fn suggest<'a>(mut self, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        self.help = crate::names::suggestion(name, known).or(self.help);
        self
    }

    /// Puts the place in front of the message.
    pub fn at(mut self, place: impl fmt::Display) -> Self {
        self.message = format!("{place}: {}", self.message);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.help.iter().try_for_each(|help| write!(f, "\nhelp: {help}"))
    }
}

impl std::error::Error for Error {}

/// A mistake in the project file, with the keys that lead to it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    pub path: Vec<String>,
    pub error: Error,
}

impl Problem {
    /// Starts the path of a problem that a map finds in its flow, and not in itself.
    pub const OF_THE_FLOW: &str = "..";

    pub fn new(path: &[&str], error: Error) -> Self {
        Self { path: path.iter().map(|&key| key.to_owned()).collect(), error }
    }

    pub fn under(mut self, path: &[&str]) -> Self {
        let is_of_the_flow = self.path.first().is_some_and(|key| key == Self::OF_THE_FLOW);
        let (replaced, kept) = if is_of_the_flow { (1, 2) } else { (0, path.len()) };
        self.path.splice(0..replaced, path.iter().take(kept).map(|&key| key.to_owned()));
        self
    }
}
