//! The snapshot's list of volumes, with how much of each counts.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::blobs::StoredPack;
use super::files::{StoredIds, StoredScene};
use super::history::StoredPart;
use super::io::{ChunkLocation, Role, Tip, VolumeName};
use super::migrations::format1::history::LegacyExtent;

/// When history gets its next graph, and which of its graphs still hold.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct GraphSchedule {
    /// The bytes of the blocks that follow the last one.
    pub(crate) since_last: u64,
    /// The size of the scene when it was last encoded.
    pub(crate) size: u64,
    /// The last position when the base last changed. Graphs after it were built on this base.
    pub(crate) rebased_at: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct BaseVolume {
    pub(crate) volume: u64,
    pub(crate) tip: Tip,
    pub(crate) graph: ChunkLocation,
    /// Absent if it is not known what the folded messages touched.
    pub(crate) touches: Option<ChunkLocation>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// No volume had this number or a higher one.
    pub(crate) next: u64,
    /// How much of `history.redb` counts, if the store still has it.
    pub(crate) legacy: Option<LegacyExtent>,
    /// If this is absent, the base graph is in `history.redb`, or else is the empty scene.
    pub(crate) base: Option<BaseVolume>,
    pub(crate) parts: Vec<StoredPart>,
    pub(crate) packs: Vec<StoredPack>,
    pub(crate) scene: Option<StoredScene>,
    pub(crate) ids: Option<StoredIds>,
    pub(crate) graphs: GraphSchedule,
}

impl Manifest {
    pub(crate) fn names(&self) -> BTreeSet<VolumeName> {
        let parts =
            self.parts.iter().filter_map(|part| Some((Role::History, part.volume.as_ref()?.0)));
        let packs = self.packs.iter().map(|pack| (Role::Values, pack.volume));
        let others = [
            self.legacy.map(|_| (Role::History, VolumeName::LEGACY.number)),
            self.base.as_ref().map(|base| (Role::Base, base.volume)),
            self.scene.map(|scene| (Role::Scene, scene.volume)),
            self.ids.as_ref().map(|ids| (Role::Ids, ids.volume)),
        ];
        let all = parts.chain(packs).chain(others.into_iter().flatten());
        all.map(|(role, number)| VolumeName { number, role }).collect()
    }
}
