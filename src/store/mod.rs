//! The store: its handle, sessions, the commit queue and the checkpoint schedule.
//!
//! From the bottom up: `log`, `merge` and `past` read stored entries; `state` is one immutable
//! moment of a store; `admit` decides what a request adds; `engine` commits; `checkpoint`, `prune`
//! and `rebase` maintain the files; `handle` and `session` are the public face.

mod admit;
mod checkpoint;
mod engine;
pub(crate) mod events;
pub(crate) mod handle;
pub(crate) mod history;
pub(crate) mod info;
mod log;
mod merge;
pub(crate) mod options;
mod past;
pub(crate) mod prune;
mod queue;
mod rebase;
mod rebuild;
pub(crate) mod receipt;
pub(crate) mod retention;
mod rewrite;
pub(crate) mod salvage;
mod schedule;
pub(crate) mod session;
mod state;
mod threads;
pub(crate) mod transfer;
mod undo;
pub(crate) mod verify;
