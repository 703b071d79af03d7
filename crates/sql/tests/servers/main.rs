//! Against real servers: run these under `scripts/servers run`.
#![allow(clippy::unwrap_used, clippy::panic)]

mod addresses;
mod faults;
mod mysql;
mod postgres;
mod sources;
mod sqlite;
mod support;
