//! Messages by track. A *track* is one property of one node.
//!
//! `split` takes the operations of a block's busy tracks out of its messages. Each such `track`
//! gets a section of its own, in which operands of one `form` become columns of `numbers`. Tracks
//! that share messages also share a section of `heads`, which say who wrote each message, and when.
//! What is left is the *skeleton*, in the usual layout of messages. The `directory` has a checksum
//! for each section, so that one track can be read without the others. `join` puts it all together
//! again.

mod directory;
mod form;
mod gather;
mod heads;
mod join;
mod numbers;
mod split;
mod track;

pub(crate) use self::directory::{Directory, Found, ListedTrack, Section, TrackSummary};
pub(crate) use self::form::{Form, Leaf};
pub(crate) use self::heads::Heads;
pub(super) use self::heads::sequence_of;
pub(super) use self::join::Join;
pub(super) use self::split::{Split, Taken};
pub(crate) use self::track::{Columns, Numbers, Track};
