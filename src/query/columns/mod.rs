//! How the values of a series become columns.

mod array;
#[cfg(feature = "cli")]
pub(crate) mod scalars;
