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
    /// A text edit named characters that were imported without their ids, as from a snapshot that
    /// vuer has passed on. It went by its position, unlike on replicas that have the ids.
    #[non_exhaustive]
    Text {
        /// The id of the first such message.
        id: String,
        /// How many there are.
        messages: u64,
    },
}

impl Divergence {
    /// Its kind in one word: `base`, `conflict`, `late`, `undo` or `text`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Base => "base",
            Self::Conflict { .. } => "conflict",
            Self::Late { .. } => "late",
            Self::Undo { .. } => "undo",
            Self::Text { .. } => "text",
        }
    }

    /// The id of the first message that caused it. `None` for the kind `base`.
    pub fn id(&self) -> Option<&str> {
        self.cause().map(|(id, _)| id)
    }

    /// How many messages caused it.
    pub fn messages(&self) -> u64 {
        self.cause().map_or(0, |(_, messages)| messages)
    }

    pub(crate) fn cause(&self) -> Option<(&str, u64)> {
        match self {
            Self::Base => None,
            Self::Conflict { id, messages }
            | Self::Late { id, messages }
            | Self::Undo { id, messages }
            | Self::Text { id, messages } => Some((id, *messages)),
        }
    }
}

impl fmt::Display for Divergence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self {
            Self::Base => "the store and its remote have different bases",
            Self::Conflict { .. } => "has other contents in the remote",
            Self::Late { .. } => "came too late: what should have followed it was already folded",
            Self::Undo { .. } => "undoes or redoes one that was already folded",
            Self::Text { .. } => "edits a text that was imported without its characters' ids",
        };
        let Some((id, messages)) = self.cause() else { return f.write_str(what) };
        write!(f, "message {id:?} {what}")?;
        if messages > 1 { write!(f, " (and {} more like it)", messages - 1) } else { Ok(()) }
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

/// The entries that do not fit the base. They can be worked out from the base and the
/// entries, so the journal does not store them.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct DivergenceCauses {
    pub(crate) late: Option<DivergenceCause>,
    pub(crate) undo: Option<DivergenceCause>,
    pub(crate) text: Option<DivergenceCause>,
}

impl DivergenceCauses {
    pub(crate) fn join(&mut self, later: &Self) {
        let Self { late, undo, text } = self;
        for (ours, theirs) in [(late, &later.late), (undo, &later.undo), (text, &later.text)] {
            theirs.iter().for_each(|cause| DivergenceCause::add(ours, &cause.first, cause.count));
        }
    }
}
