//! What the journal and the snapshot hold, and the volumes that go with the snapshot's state.
//!
//! `journal` holds each `commit`, and the `feed` repeats them for readers in other processes. The
//! `snapshot` has a `header` and a `ledger`, and leaves a large `scene` and the `free_ids` to
//! volumes. `stored` and `link` have the bincode records that several of these share.

pub(crate) mod commit;
pub(crate) mod feed;
pub(crate) mod free_ids;
pub(crate) mod header;
pub(crate) mod journal;
pub(crate) mod ledger;
pub(crate) mod link;
pub(crate) mod scene;
pub(crate) mod snapshot;
pub(crate) mod stored;

pub(crate) use self::feed::{Change, FeedError};
pub(crate) use self::free_ids::{FreeIds, StoredIds};
pub(crate) use self::header::{Cursor, Header};
pub(crate) use self::journal::{Journal, Tail};
pub(crate) use self::ledger::SnapshotState;
pub(crate) use self::scene::{SavedScene, SceneFile, StoredScene};
pub(crate) use self::snapshot::{EncodedState, SnapshotFile};
