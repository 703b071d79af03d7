//! `rowlift.yaml`: read with its places, checked in one pass, with properties and secrets put in after parsing.

mod bigfix;
mod cluster;
mod config;
mod connections;
pub mod convert;
mod de;
mod encoded;
mod expand;
mod logins;
mod project;
mod ranks;
mod schedule;
pub mod schema;
mod scripts;
pub mod secrets;
mod tables;
mod term;
mod tree;
mod validate;
mod web;

pub use cluster::ClusterConfig;
pub use config::{Config, Connection, Flow, SourceConfig};
pub use logins::Login;
pub use project::{Diagnostic, Project, Settings};
pub use schedule::{Condition, NextRuns, Schedule, Webhook};
pub use scripts::read_script;
pub use tables::{check_column_name, check_table_name};
pub use term::Term;
