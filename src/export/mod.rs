//! Writing history out: as a new store, of a `clip` or of some `episodes`, or in another format.

pub(crate) mod clip;
#[cfg(feature = "parquet")]
pub(crate) mod dataset;
mod episodes;
#[cfg(any(feature = "mcap", feature = "parquet", feature = "record"))]
pub(crate) mod image;
#[cfg(any(feature = "cli", feature = "mcap"))]
pub(crate) mod json;
#[cfg(feature = "mcap")]
pub(crate) mod mcap;
#[cfg(feature = "parquet")]
pub(crate) mod parquet;
