//! [`Retention`], which says how much history to keep, and the report of a prune.

use std::fmt;
use std::time::Duration;

/// Which entries a prune keeps. It folds the others into the base, in their order of arrival. The
/// scene at every kept entry can still be shown.
///
/// An older entry also stays if a kept one must apply before it, or if an undo ties the two
/// together; see [`PruneStop::HeldBack`].
///
/// ```
/// use std::time::Duration;
/// use scenelog::{Options, Retention};
///
/// let last_hour = Retention::age(Duration::from_secs(3600));
/// let store = Options::new().retention(last_hour).in_memory()?;
/// # Ok::<(), scenelog::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    keep: Keep,
    pub(crate) fold_unacknowledged: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Keep {
    Entries(u64),
    Age(Duration),
    Bytes(u64),
}

impl Retention {
    fn new(keep: Keep) -> Self {
        Self { keep, fold_unacknowledged: false }
    }

    /// Keeps the last `count` entries.
    pub fn entries(count: u64) -> Self {
        Self::new(Keep::Entries(count))
    }

    /// Keeps the entries that the store has held for less than `age`, whatever their timestamps. A
    /// jump of the wall clock does not make them older.
    ///
    /// [`Store::prune`](crate::Store::prune) also folds the first entries if their timestamps are
    /// dates older than `age`, unless a session committed them in this store.
    pub fn age(age: Duration) -> Self {
        Self::new(Keep::Age(age))
    }

    /// Keeps as many of the last entries as let the store's whole folder stay within `limit` bytes.
    ///
    /// In [`Options::retention`](crate::Options::retention), it also sizes the journal and the
    /// files to fit, and history gets a little over half of it. If the disk fills up first, the
    /// store keeps less, down to a quarter of that. A warning says if the limit cannot be met, as
    /// when the scene alone is too large. Below 8 MiB, the journal and the reserve may exceed it.
    ///
    /// Only messages that a remote or a peer still lacks may exceed the limit. To stay within it, a
    /// prune also folds the outbox of a session that has shown no sign of a peer, and late messages
    /// that hold older entries back.
    pub fn bytes(limit: u64) -> Self {
        Self::new(Keep::Bytes(limit))
    }

    /// Also folds entries that wait in an outbox, which can then never be sent. By default a prune
    /// by count or age stops at the first one, so sessions that have no peer need this.
    #[must_use]
    pub fn fold_unacknowledged(self) -> Self {
        Self { fold_unacknowledged: true, ..self }
    }

    /// The form in which it goes to another process.
    pub(crate) fn parts(self) -> (Keep, bool) {
        (self.keep, self.fold_unacknowledged)
    }

    pub(crate) fn from_parts((keep, fold_unacknowledged): (Keep, bool)) -> Self {
        Self { keep, fold_unacknowledged }
    }

    pub(crate) fn max_age(self) -> Option<Duration> {
        if let Keep::Age(age) = self.keep { Some(age) } else { None }
    }

    pub(crate) fn max_bytes(self) -> Option<u64> {
        if let Keep::Bytes(limit) = self.keep { Some(limit) } else { None }
    }

    /// How many of `entries` the limit on their count lets go. Age and size are checked elsewhere.
    pub(crate) fn most_to_fold(self, entries: u64) -> u64 {
        match self.keep {
            Keep::Entries(count) => entries.saturating_sub(count),
            Keep::Age(_) | Keep::Bytes(_) => entries,
        }
    }
}

/// What a prune did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PruneReport {
    /// How many entries this prune folded into the base.
    pub folded: u64,
    /// How many entries it left.
    pub kept: u64,
    /// Why it folded fewer than it was asked to, if it did.
    pub stopped_by: Option<PruneStop>,
}

/// Why a prune had to stop. In most cases, a message is the cause.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PruneStop {
    /// A message waits in an outbox.
    #[non_exhaustive]
    Unacknowledged {
        /// The message's id.
        id: String,
    },
    /// A message is not yet known to have reached the store's remote.
    #[non_exhaustive]
    NotSent {
        /// The message's id.
        id: String,
    },
    /// A message stays, and some older entries must stay with it: they sort after it and depend on
    /// it, or an undo ties them to it. The others were folded.
    #[non_exhaustive]
    HeldBack {
        /// The id of the message that stays. If there are several, this is the first that was met.
        id: String,
        /// How many older entries stay.
        entries: u64,
    },
    /// The base would take over 1 MiB more than the folded entries do, so nothing was folded. That
    /// happens where they hold little besides a scene that is still in use.
    #[non_exhaustive]
    WouldGrow {
        /// By how much the store would have grown.
        bytes: u64,
    },
}

impl fmt::Display for PruneStop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unacknowledged { id } => write!(f, "message {id:?} is not acknowledged yet"),
            Self::NotSent { id } => write!(f, "message {id:?} has not reached the remote yet"),
            Self::WouldGrow { bytes } => {
                write!(f, "folding these entries would make the store {bytes} bytes larger")
            }
            Self::HeldBack { id, entries } => write!(
                f,
                "message {id:?} stays, and older entries depend on it ({entries} held back in all)"
            ),
        }
    }
}
