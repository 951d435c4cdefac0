//! Writing history out: as a clip, which is a new store, or in another format.

pub(crate) mod clip;
#[cfg(any(feature = "cli", feature = "mcap"))]
pub(crate) mod json;
#[cfg(feature = "mcap")]
pub(crate) mod mcap;
