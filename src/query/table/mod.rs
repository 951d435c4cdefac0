//! Tables: several properties side by side, aligned by time.
//!
//! A `request` becomes a `plan` by a `survey` of each column, in which the `scope` says what each
//! sample is to the table. A `reader` then takes a `cursor` through each column for the cells, which
//! `arrow` hands over. For one episode, `timing` chooses the rows.

mod api;
#[cfg(feature = "arrow")]
pub(crate) mod arrow;
mod cursor;
#[cfg(feature = "parquet")]
pub(crate) mod episode;
mod plan;
mod reader;
pub(crate) mod request;
mod runs;
mod scope;
mod survey;
mod ticks;
pub(crate) mod timing;

pub use self::api::{Row, Rows, Table};
