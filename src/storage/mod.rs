//! The files of a store. This is the only code that knows redb and bincode, and docs/format.md has
//! the bytes.
//!
//! `create`, `open` and `reader` make a store, open it for writing, and open it for reading.
//! `recovery` loads the current format, and `migrations` the older ones. `archive` is all the
//! volumes at one moment, and `manifest` the snapshot's list of them. `audit` checks them, and
//! `salvage` reads damaged ones. `history`, `files` and `blobs` are the kinds of file, built on
//! `codec` and `io`.

pub(crate) mod archive;
pub(crate) mod audit;
pub(crate) mod blobs;
pub(crate) mod codec;
pub(crate) mod create;
pub(crate) mod files;
#[cfg(any(test, feature = "_fuzzing"))]
pub mod fuzzing;
pub(crate) mod history;
pub(crate) mod io;
pub(crate) mod manifest;
#[path = "../../migrations/mod.rs"]
mod migrations;
pub(crate) mod open;
pub(crate) mod reader;
pub(crate) mod recovery;
pub(crate) mod salvage;

use std::sync::OnceLock;

/// The format that this release writes, and the latest that it reads.
pub const FORMAT_VERSION: u32 = 3;

/// A store's id, or a checkpoint's token.
pub(crate) fn random_token() -> u64 {
    #[cfg(test)]
    if let Some(token) = crate::simulator::seeded::token() {
        return token;
    }
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    high ^ low
}

/// `OnceLock::get_or_try_init`, which is not stable yet. Two threads may both run `init`.
#[inline]
fn get_or_try_init<T, E>(cell: &OnceLock<T>, init: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
    cell.get().map_or_else(|| init().map(|value| cell.get_or_init(|| value)), Ok)
}
