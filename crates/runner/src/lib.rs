//! The operations that every interface calls: load, transform, undo, and what can be asked of a set.

mod accounts;
mod check;
mod clean;
mod commit;
mod declare;
mod details;
mod draft;
mod history;
mod import;
mod load;
mod preview;
mod push;
mod query;
mod records;
mod runner;
mod schedule;
pub mod summary;
mod transform;
mod undo;

pub use accounts::{ApiKey, HashedPassword, Role, User, random_secret};
pub use check::{Findings, check};
pub use clean::Cleaned;
pub use details::{Details, ErrorGroup, FieldChange, RecordChange};
pub use draft::draft_project;
pub use history::Event;
pub use import::Import;
pub use load::{Label, Load};
pub use preview::{Preview, preview};
pub use push::{Push, Receipt, RowResult, pushed_flow, upload_options};
pub use query::{Answer, Request, Values};
pub use records::{Attachment, Counts, Fields, SCHEMA_TABLES};
pub use rowlift_engine::Outcome;
pub use runner::Runner;
pub use schedule::{Step, chain_starts};
pub use transform::{Report, Transform};
