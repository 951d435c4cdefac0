//! Applying operations to a graph. It is pure: no I/O, and no clock but the message's.
//!
//! `dispatch` is the way in, and `replay` has vuer's functions over whole messages. `node` changes
//! structure. `property` sets and edits properties, by the rules of `scalar`, `spatial`, `text` and
//! `collection`. A `note` tells why an operation did not simply take effect.

mod collection;
pub(crate) mod dispatch;
mod node;
pub(crate) mod note;
pub(crate) mod property;
pub(crate) mod replay;
mod scalar;
mod spatial;
pub(crate) mod text;

pub(crate) use self::note::Note;
pub(crate) use self::property::OpContext;
