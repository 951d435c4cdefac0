//! The ways in which a replica can come to another scene than its peers.

use std::fmt;

use crate::collections::Str;

/// A reason why a store's scene may differ from that of a replica with the same messages. The store
/// is sound, and goes on working. [The manual](crate#divergence) has the way back to agreement.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Divergence {
    /// The store has another base than its remote, so the two exchange nothing.
    #[non_exhaustive]
    Base,
    /// The remote has other contents under the id of a stored message, if only by rounding.
    #[non_exhaustive]
    Conflict {
        /// The id of the first such message.
        id: String,
        /// How many there are.
        messages: u64,
    },
    /// A message came after a prune or an import had folded one that sorts after it and touches the
    /// same node, so the two were applied in the wrong order. It does not count if it only sets
    /// what was set, adds a mark or creates a new node. Nor does it if it is late only for the base
    /// of the store's remote, because all replicas share that base.
    #[non_exhaustive]
    Late {
        /// The id of the first such message.
        id: String,
        /// How many there are.
        messages: u64,
    },
    /// An undo or a redo came after its target had been folded, and so had no effect.
    #[non_exhaustive]
    Undo {
        /// The id of the first such message.
        id: String,
        /// How many there are.
        messages: u64,
    },
}

impl Divergence {
    /// Its kind in one word: `base`, `conflict`, `late` or `undo`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Base => "base",
            Self::Conflict { .. } => "conflict",
            Self::Late { .. } => "late",
            Self::Undo { .. } => "undo",
        }
    }
}

impl fmt::Display for Divergence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (id, messages, what) = match self {
            Self::Base => return f.write_str("the store and its remote have different bases"),
            Self::Conflict { id, messages } => (id, messages, "has other contents in the remote"),
            Self::Late { id, messages } => {
                (id, messages, "came too late: what should have followed it was already folded")
            }
            Self::Undo { id, messages } => {
                (id, messages, "undoes or redoes one that was already folded")
            }
        };
        write!(f, "message {id:?} {what}")?;
        if *messages > 1 { write!(f, " (and {} more like it)", messages - 1) } else { Ok(()) }
    }
}

/// The messages that have caused one kind of divergence.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DivergenceCause {
    pub(crate) first: Str,
    pub(crate) count: u64,
}

impl DivergenceCause {
    /// Adds `count` messages, the first of which has this id.
    pub(crate) fn add(cause: &mut Option<Self>, id: &str, count: u64) {
        let cause = cause.get_or_insert_with(|| Self { first: id.into(), count: 0 });
        cause.count = cause.count.saturating_add(count);
    }
}

/// The entries that came too late for the base. They can be worked out from the base and the
/// entries, so the journal does not store them.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct DivergenceCauses {
    pub(crate) late: Option<DivergenceCause>,
    pub(crate) undo: Option<DivergenceCause>,
}

impl DivergenceCauses {
    pub(crate) fn join(&mut self, later: &Self) {
        for (ours, theirs) in [(&mut self.late, &later.late), (&mut self.undo, &later.undo)] {
            theirs.iter().for_each(|cause| DivergenceCause::add(ours, &cause.first, cause.count));
        }
    }
}
