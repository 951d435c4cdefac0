//! How values become columns. One rule finds their `types`, for numpy, Arrow and CSV alike. `cells`
//! holds a column of that type, and `scalars` lays one out for CSV. The values come as `samples`.

pub(crate) mod cells;
pub(crate) mod samples;
#[cfg(feature = "cli")]
pub(crate) mod scalars;
pub(crate) mod types;
