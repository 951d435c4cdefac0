//! The public face: `Store`, `Session`, and what their calls return.

pub(crate) mod exchange;
pub(crate) mod history;
pub(crate) mod info;
pub(crate) mod operations;
pub(crate) mod session;
mod shared;
pub(crate) mod store;
mod stream;
