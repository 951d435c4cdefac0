//! The public face: `Store`, `Session`, and what their calls return.

pub(crate) mod commit_options;
pub(crate) mod entry;
pub(crate) mod exchange;
pub(crate) mod info;
mod open;
mod pending;
mod preview;
pub(crate) mod session;
pub(crate) mod shared;
pub(crate) mod store;
mod stream;
