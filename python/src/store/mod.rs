//! An open store: `open` makes a `handle`, which has the `methods` that Python calls.
//!
//! Those use `iterators` and `mcap`, and `wait` without holding up other Python threads.

pub mod handle;
pub mod iterators;
mod mcap;
mod methods;
pub mod open;
mod series;
pub mod sync;
mod wait;
