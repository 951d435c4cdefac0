//! How a store and a remote exchange messages, in rounds.
//!
//! `session` runs the steps of a round in order, and `round` has what they share. Each step keeps its own state.
//!
//! - `join` agrees on a base at the first meeting, and `log_check` checks later that the log is still the same.
//! - `receive` stores what `reader` downloads, and finds conflicts.
//! - `send` packs entries into an `upload`, and enters the `race` for the log's next number. Under contention,
//!   the winner carries the losers' `pending` uploads.
//! - `snapshot` publishes the scene now and then, and `bookmark` reads what an earlier release's uploads left.

mod bookmark;
pub(super) mod join;
mod log_check;
mod pending;
mod race;
mod reader;
mod receive;
mod round;
mod send;
pub(crate) mod session;
mod snapshot;
mod upload;
