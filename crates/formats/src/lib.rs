//! File readers and writers.
