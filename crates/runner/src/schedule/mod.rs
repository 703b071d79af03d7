//! Runs that nobody types: schedules, the flows that come after others, and the webhooks that tell of them.

mod chain;
mod triggers;
mod webhook;

pub use chain::{Step, chain_starts};
pub(crate) use triggers::trigger_id;
