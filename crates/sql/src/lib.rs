//! Databases as store, source and target. They move data; the engine decides.

mod address;
mod database;
mod dialect;
mod driver;
mod find;
mod sqlite;
mod statement;
mod store;
mod tables;

pub use address::{Address, SqliteConfig};
pub use database::{Database, Opening};
pub use store::{FORMAT, SetFilter, system_tables};
