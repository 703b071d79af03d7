//! The engine.

pub mod convert;
