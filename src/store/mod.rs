//! The store. Each of these imports only from those after it: `api` (`Store` and `Session`),
//! `server` (other processes' writes), `repair` (verify and salvage),
//! `maintenance` (checkpoints, merges and prunes), `engine` (commits
//! and locks), `state` (one immutable moment), and the settings in `options`, `retention` and
//! `thresholds`.

pub(crate) mod api;
pub(crate) mod engine;
pub(crate) mod maintenance;
pub(crate) mod options;
pub(crate) mod repair;
pub(crate) mod retention;
pub(crate) mod server;
pub(crate) mod state;
pub(crate) mod thresholds;
