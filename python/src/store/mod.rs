//! An open store: `open` makes a `handle`, which has the `methods` that Python calls.
//!
//! Those use `iterators`, `columns` and `mcap`, and `wait` without holding up other Python threads.

pub mod columns;
pub mod handle;
pub mod iterators;
mod mcap;
mod methods;
pub mod open;
pub mod sync;
mod wait;
