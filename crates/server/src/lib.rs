//! The REST API and the web console: thin handlers over the runner, each behind one gate.

mod access;
mod account;
mod app;
mod console;
mod error;
mod import;
mod limits;
mod listen;
mod metrics;
mod observe;
mod openapi;
mod routes;
mod runs;
mod scheduler;
mod table;

pub(crate) use account::Account;
pub(crate) use app::App;
pub(crate) use error::{ApiError, ApiResult};
pub use listen::{Options, Tls, serve};
pub(crate) use rowlift_runner::Role;
pub use tracing::level_filters::LevelFilter;
