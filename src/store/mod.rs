//! The store. Imports point one way: `api`, `repair`, `maintenance`, `engine`, `query`, `state`, and
//! last the settings. docs/architecture.md has the map.

pub(crate) mod api;
pub(crate) mod engine;
pub(crate) mod maintenance;
pub(crate) mod options;
pub(crate) mod repair;
pub(crate) mod retention;
pub(crate) mod state;
pub(crate) mod thresholds;
