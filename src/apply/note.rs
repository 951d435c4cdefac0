//! [`Note`]: why an operation did not simply take effect.

use crate::error::Skip;

/// What became of an operation that did not simply take effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Note {
    /// It cannot apply now. It stays stored, and applies if a late message makes that possible.
    Skipped(Skip),
    /// It changes nothing, because the base has a later write: a folded one that overwrote the
    /// property, or any set on an imported node.
    Superseded,
    /// A `node.insert` met a tombstone: the properties were merged, and the node stays removed.
    /// `node.replace` brings it back.
    StillRemoved,
    /// A `node.insert` named a parent that does not exist: the node was created unattached.
    Unattached,
    /// An undo or redo has no effect, because its target is folded into the base.
    TargetFolded,
    /// The message is a duplicate, and this operand differs from the stored one by rounding to
    /// 32-bit floats. The stored one stays.
    Rounded,
    /// A `node.insert` named another parent for a node that exists: the properties were merged, and
    /// the node stays where it is. `node.move` moves it.
    NotMoved,
    /// A `node.replace` could not attach its node, which is replaced where it is.
    NotAttached(Skip),
}

impl std::fmt::Display for Note {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Skipped(reason) => return write!(f, "skipped: {reason}"),
            Self::Superseded => "dropped: the node has a later write",
            Self::StillRemoved => {
                "the node was removed, and stays removed; node.replace brings it back"
            }
            Self::NotMoved => "the node exists, and keeps its parent; node.move moves it",
            Self::NotAttached(reason) => return write!(f, "replaced, but not attached: {reason}"),
            Self::Unattached => "the parent does not exist, so the node is unattached",
            Self::TargetFolded => "no effect: its target is folded into the base",
            Self::Rounded => "it differs from the stored copy by float32 rounding; that one stays",
        })
    }
}
