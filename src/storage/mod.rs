//! The files of a store. The only code that knows redb and bincode; docs/format.md has the bytes.

mod backend;
pub(crate) mod codec;
pub(crate) mod create;
mod db;
pub(crate) mod disk;
pub(crate) mod folder;
#[cfg(feature = "_fuzzing")]
pub mod fuzzing;
pub(crate) mod history;
pub(crate) mod journal;
pub(crate) mod memory;
#[path = "../../migrations/mod.rs"]
pub(crate) mod migrations;
pub(crate) mod open;
pub(crate) mod remains;
mod row;
mod scraps;
pub(crate) mod segment;
pub(crate) mod snapshot;
mod stored;

/// The format that this release writes, and the latest that it reads.
pub const FORMAT_VERSION: u32 = 1;

/// A store's id, or a checkpoint's token.
pub(crate) fn random_token() -> u64 {
    #[cfg(test)]
    if let Some(token) = crate::simulator::seeded::token() {
        return token;
    }
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    high ^ low
}
