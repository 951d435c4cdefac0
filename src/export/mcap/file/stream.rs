//! [`Stream`]: the topics that share chunks.
//!
//! Like data compresses better together, and a player that preloads frames or numbers then need not
//! unpack the images and the entries.

#[derive(Clone, Copy, Default)]
pub(super) enum Stream {
    Json,
    Transforms,
    Numbers,
    #[default]
    Bulk,
}

impl Stream {
    pub(super) const ALL: [Self; 4] = [Self::Json, Self::Transforms, Self::Numbers, Self::Bulk];

    /// A schema has one stream, so it is always defined before a message that needs it.
    pub(super) fn of(schema: Option<&str>) -> Self {
        match schema {
            None | Some("scenelog.Entry") => Self::Json,
            Some("foxglove.FrameTransforms") => Self::Transforms,
            Some("scenelog.Number" | "scenelog.Numbers") => Self::Numbers,
            _ => Self::Bulk,
        }
    }

    /// zstd's level, and the bits of its hash table or 0 for the level's own. Only pixels gain from
    /// a higher level. The repeats among numbers are near, so a small table finds them.
    pub(super) fn effort(self) -> (i32, u32) {
        match self {
            Self::Json => (1, 11),
            Self::Transforms => (-3, 11),
            Self::Numbers => (1, 0),
            Self::Bulk => (3, 0),
        }
    }
}
