//! An open store: `open` makes a `handle`, which has the `methods` that Python calls.
//!
//! Those use `iterators`, `columns` and `mcap`, and `wait` without holding up other Python threads.
//! A `dataset` opens its stores by itself, and a `timeline` is for the viewer.

pub mod columns;
pub mod dataset;
pub mod handle;
pub mod iterators;
mod mcap;
mod methods;
pub mod open;
pub mod sync;
pub mod timeline;
mod wait;
