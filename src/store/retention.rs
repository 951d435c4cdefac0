//! How much history to keep, and what a prune made of that.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

/// The timestamps that count seconds since the epoch, as `time.time()` gives them.
const SECONDS: Range<f64> = 1e9..1e11;
/// September 2001. An earlier stamp comes from a clock that was never set, or counts from a boot.
const EARLIEST: f64 = 1e12;
/// Sound clocks differ by less, also after a timestamp has been rounded to 32 bits.
const USUAL_SKEW: f64 = 120_000.0;

/// Which entries a prune keeps. It folds the others into the base, oldest first: in the law's order,
/// or [`by_arrival`](Self::by_arrival).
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
    pub(crate) pass_future_timestamps: bool,
    pub(crate) by_arrival: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Keep {
    Entries(u64),
    Age(Duration),
    Bytes(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Age {
    Old,
    Young,
    InFuture,
    /// Old by its timestamp, but that is from before any real message.
    Ancient,
}

impl Retention {
    fn new(keep: Keep) -> Self {
        Self { keep, fold_unacknowledged: false, pass_future_timestamps: false, by_arrival: false }
    }

    /// Keeps the last `count` entries.
    pub fn entries(count: u64) -> Self {
        Self::new(Keep::Entries(count))
    }

    /// Keeps every entry from the first whose timestamp is at most `age` before the present.
    ///
    /// A timestamp from 10⁹ up to 10¹¹ is read as seconds, since as milliseconds it would lie in the
    /// early 1970s. Any other from before September 2001, as from a clock that counts from a boot, is
    /// old, with a warning: keep such entries by count. One in the future stops the prune, with a
    /// warning; see [`pass_future_timestamps`](Self::pass_future_timestamps).
    pub fn age(age: Duration) -> Self {
        Self::new(Keep::Age(age))
    }

    /// Keeps as many of the last entries as let the store's whole folder stay within `limit` bytes.
    ///
    /// In [`Options::retention`](crate::Options::retention), it also sizes the journal and the files
    /// to fit, and history gets a little over half of it. If the disk fills up first, the store
    /// keeps less, down to a quarter of that. A warning says if the limit cannot be met, as when the
    /// scene alone is too large. Below 8 MiB, the journal and the reserve may exceed it.
    pub fn bytes(limit: u64) -> Self {
        Self::new(Keep::Bytes(limit))
    }

    /// Folds the entries that arrived first, so that every entry that was to be kept stays listed,
    /// and its scene can be shown. Without this, folding one late message cuts off the scenes of all
    /// the entries that arrived before it.
    ///
    /// An older entry stays too if it sorts after one that stays and touches the same node, or if an
    /// undo ties it to one that stays; see [`PruneStop::HeldBack`]. Creating a node also touches the
    /// order of its parent's children.
    #[must_use]
    pub fn by_arrival(self) -> Self {
        Self { by_arrival: true, ..self }
    }

    /// Also folds entries that wait in an outbox, which can then never be sent. By default a prune
    /// stops at the first one, so sessions that have no peer need this.
    #[must_use]
    pub fn fold_unacknowledged(self) -> Self {
        Self { fold_unacknowledged: true, ..self }
    }

    /// Lets a prune by age go past entries that are stamped in the future. They are folded with the
    /// first entry that is old enough, and that both sorts and arrived after them; never before.
    #[must_use]
    pub fn pass_future_timestamps(self) -> Self {
        Self { pass_future_timestamps: true, ..self }
    }

    /// What an entry's timestamp means for it, at the time `now`.
    pub(crate) fn age_of(self, timestamp: f64, now: f64) -> Age {
        let Keep::Age(age) = self.keep else { return Age::Old };
        let time = if SECONDS.contains(&timestamp) { 1000.0 * timestamp } else { timestamp };
        if time > now + USUAL_SKEW {
            Age::InFuture
        } else if time >= now - 1000.0 * age.as_secs_f64() {
            Age::Young
        } else if time < EARLIEST {
            Age::Ancient
        } else {
            Age::Old
        }
    }

    pub(crate) fn most_bytes(self) -> Option<u64> {
        if let Keep::Bytes(limit) = self.keep { Some(limit) } else { None }
    }

    /// The same, but it keeps the last `count` entries.
    pub(crate) fn keeping(self, count: u64) -> Self {
        Self { keep: Keep::Entries(count), ..self }
    }

    /// How many of this many entries may go, whatever their age or size.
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
    /// It waits in an outbox.
    #[non_exhaustive]
    Unacknowledged {
        /// The message's id.
        id: String,
    },
    /// The store has a remote, which is not known to have it yet.
    #[non_exhaustive]
    NotSent {
        /// The message's id.
        id: String,
    },
    /// It is an undo or a redo that sorts before its target, and the target stays.
    #[non_exhaustive]
    MetaBeforeTarget {
        /// The message's id.
        id: String,
    },
    /// Its timestamp lies in the future, so it and all that follows it count as young. With
    /// [`Retention::pass_future_timestamps`], no sound timestamp follows it.
    #[non_exhaustive]
    StampedInFuture {
        /// The message's id.
        id: String,
    },
    /// With [`Retention::by_arrival`]: it stays, and older entries must stay with it, because they
    /// sort after it on the same nodes, or an undo ties them to it. The others were folded.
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
            Self::StampedInFuture { id } => write!(f, "message {id:?} is stamped in the future"),
            Self::MetaBeforeTarget { id } => {
                write!(f, "message {id:?} undoes or redoes one that stays")
            }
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
