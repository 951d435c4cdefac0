//! What a sync tells its caller.

use crate::ledger::Divergence;

/// What a sync has done so far, and what is left.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Synced {
    /// How many messages it has given the remote. Those still on their way count, so this can
    /// decrease when a round fails.
    pub sent: u64,
    /// How many it has given the store. Those that a base or a snapshot stands for do not count.
    pub taken: u64,
    /// How many of the store's entries the remote is not known to have.
    pub to_send: u64,
    /// How many messages the remote is known to have that the store has not read yet.
    pub to_take: u64,
    /// The bytes that it has uploaded.
    pub sent_bytes: u64,
    /// The bytes that it has downloaded.
    pub taken_bytes: u64,
    /// How many requests it has made. Retries within one, and further pages of a list, do not count.
    pub requests: u64,
    /// As [`Info::divergences`](crate::Info::divergences).
    pub divergences: Vec<Divergence>,
}
