//! The files of a store. The only code that knows redb and bincode; docs/format.md has the bytes.

pub(crate) mod archive;
pub(crate) mod audit;
pub(crate) mod blobs;
pub(crate) mod codec;
pub(crate) mod create;
pub(crate) mod files;
#[cfg(feature = "_fuzzing")]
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
