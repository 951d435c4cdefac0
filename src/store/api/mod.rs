//! The public API. `store` has most methods of `Store`, with `open`, `exchange` and `stream` for
//! the rest, and `shared` has what its handles share. `session` has `Session`, with its `pending`
//! edits, the `preview` that it sees, its `outbox` and its `logger`. The other files hold arguments
//! and results.

pub(crate) mod commit_options;
pub(crate) mod entry;
mod episode_clock;
mod episodes;
pub(crate) mod exchange;
pub(crate) mod info;
pub(crate) mod logger;
mod open;
mod outbox;
mod pending;
mod preview;
pub(crate) mod session;
pub(crate) mod shared;
pub(crate) mod store;
pub(crate) mod stream;
mod typist;

pub(crate) use self::entry::Entry;
pub(crate) use self::shared::Shared;
pub(crate) use self::store::Store;
