//! The message order: keeping a graph right when messages come late or are undone. No I/O.
//!
//! A `window` holds the recent `messages`, and graphs to rewind to. `fold` applies a message,
//! unless its `undo_flags` say that it is undone. `by_node` and `splice` make a late change without
//! a full replay, and `comparison` checks their result.
//!
//! There are two models of what depends on what, because a late message poses two questions.
//! - If the later messages are still stored: can their replay be skipped?
//!   [Traces](crate::scene::trace) answer that. Every operation updates them, so they are only a
//!   few Lamport times on each node. A false alarm costs a replay.
//! - If the later messages are folded: is the scene still right? A `footprint` lists what one
//!   message reads and writes, down to the property and the ancestors that a move checks. `touches`
//!   keeps the last folded message for each such use. A false alarm holds back a prune or reports a
//!   divergence, so these are finer, and too costly to work out for every append. A text
//!   edit's footprint depends on the `known_chars`.
//!
//! Traces convert to coarse touches when a graph is exported as a base. The reverse is impossible.

pub(crate) mod by_node;
pub(crate) mod comparison;
pub(crate) mod fold;
pub(crate) mod footprint;
pub(crate) mod known_chars;
pub(crate) mod messages;
pub(crate) mod splice;
pub(crate) mod touches;
pub(crate) mod undo_flags;
pub(crate) mod window;

pub(crate) use self::by_node::{NodesNeedingHistory, Plan};
pub(crate) use self::fold::{Change, Effect, Notes};
pub(crate) use self::footprint::{Footprint, Touch, Use};
pub(crate) use self::known_chars::KnownChars;
pub(crate) use self::touches::Touches;
pub(crate) use self::undo_flags::{UndoFlag, UndoFlags, UndoOrder, UndoTarget};
pub(crate) use self::window::Window;
