//! Which state a salvage starts from: the snapshot's, or else the one that the base began with.

use super::copies::Files;
use super::loose::LooseRows;
use super::volumes::{BaseState, FoundVolumes};
use crate::error::Error;
use crate::message::Message;
use crate::scene::SceneGraph;
use crate::storage::codec::{decode_graph, decode_messages};
use crate::storage::files::ledger::decode_ledger;
use crate::storage::files::stored::{Decoded, decode, decode_start};
use crate::storage::files::{Header, SnapshotState, journal};
use crate::storage::io::{Content, Db, Kind, Role};
use crate::storage::manifest::Manifest;
use crate::storage::migrations::format1::history::LegacyExtent;
use crate::storage::migrations::format1::read::LegacyHeader;
use crate::storage::migrations::format1::salvage::FoundLegacy;

/// What the journal says of the snapshot.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum JournalVerdict {
    /// The journal goes on from this snapshot.
    Latest,
    /// One of the two is older, or comes from a copy of the store that took other writes.
    Disputed,
    /// One of the two is unreadable.
    #[default]
    Unknown,
}

/// A state of the store. Any row of a snapshot may be missing, and a base has only some.
#[derive(Default)]
pub(super) struct Checkpoint {
    pub(super) header: Option<Header>,
    pub(super) verdict: JournalVerdict,
    /// Only in format 1: how much of `history.redb` counts.
    pub(super) header_extent: Option<LegacyExtent>,
    pub(super) saved: SnapshotState,
    pub(super) window: Option<Vec<Message>>,
    pub(super) floor: Option<SceneGraph>,
    manifest: Option<Vec<u8>>,
    /// Whether the manifest is the base's copy, and so lacks what was written since.
    pub(super) has_base_manifest: bool,
    /// Why the snapshot's own state could not be used, if it could not.
    pub(super) fault: Option<Error>,
}

fn age(saved: &SnapshotState) -> (u64, u64) {
    (saved.ledger.base.position, saved.ledger.base.entries)
}

impl Checkpoint {
    pub(super) fn choose(files: &Files, journal: Option<&Db>, legacy: &FoundLegacy) -> Self {
        let Files { snapshot, volumes, .. } = files;
        let bases = Vec::from_iter(volumes.base_states().chain(legacy.base_state()));
        let fault = match Self::of_snapshot(&snapshot.rows, journal) {
            None => snapshot.open().err().unwrap_or_else(|| snapshot.outdated()),
            // Neither history nor the journal agrees with this snapshot.
            Some(own) if own.verdict == JournalVerdict::Disputed && !own.fits(volumes, legacy) => {
                snapshot.of_another_checkpoint()
            }
            Some(own) if bases.first().is_some_and(|base| own.is_before(base, volumes)) => {
                snapshot.outdated()
            }
            Some(own) => return own.or_manifest_of(bases),
        };
        let BaseState { saved, manifest, .. } = bases.into_iter().next().unwrap_or_default();
        Self { saved, manifest, has_base_manifest: true, fault: Some(fault), ..Self::default() }
    }

    /// The snapshot's own state. `None` if its ledger is unreadable.
    fn of_snapshot(rows: &LooseRows, journal: Option<&Db>) -> Option<Self> {
        let bytes = rows.only(Kind::SnapshotHeader).unwrap_or_default();
        let header: Option<Header> = decode_start(&bytes).ok().map(|(header, _)| header);
        let verdict = journal.zip(header).and_then(|(db, header)| {
            let agrees = journal::check_start(db, journal::start(db).ok()?, &header).is_ok();
            Some(if agrees { JournalVerdict::Latest } else { JournalVerdict::Disputed })
        });
        Some(Self {
            header,
            verdict: verdict.unwrap_or_default(),
            header_extent: decode::<LegacyHeader>(&bytes).ok().map(|header| header.history),
            saved: decode_ledger(&rows.only(Kind::Ledger)?).ok()?,
            window: rows.only(Kind::Window).and_then(|bytes| decode_messages(&bytes).ok()),
            floor: rows.only(Kind::Floor).and_then(|bytes| decode_graph(&bytes).ok()),
            manifest: rows.only(Kind::Manifest),
            ..Self::default()
        })
    }

    /// A snapshot that has lost its manifest makes do with that of its base.
    fn or_manifest_of(self, bases: Vec<BaseState>) -> Self {
        if self.manifest().is_some() || self.header_extent.is_some() {
            return self;
        }
        let own = bases.into_iter().find(|base| age(&base.saved) == age(&self.saved));
        Self { manifest: own.and_then(|base| base.manifest), has_base_manifest: true, ..self }
    }

    pub(super) fn manifest(&self) -> Option<Manifest> {
        decode(self.manifest.as_deref()?).ok()
    }

    /// How much of `history.redb` counts, if the store is known to have that file.
    pub(super) fn extent(&self) -> Option<LegacyExtent> {
        self.header_extent.or_else(|| self.manifest()?.legacy)
    }

    /// Whether files may hold entries that it does not list.
    pub(super) fn may_be_behind(&self) -> bool {
        self.verdict != JournalVerdict::Latest || self.has_base_manifest
    }

    /// Whether the files have the end of history that this state lists.
    fn fits(&self, volumes: &FoundVolumes, legacy: &FoundLegacy) -> bool {
        let (last, base) = self.manifest().map(|mut m| (m.parts.pop(), m.base)).unwrap_or_default();
        match (last.and_then(|part| part.volume), base) {
            (Some((number, end)), _) => {
                let volume = volumes.volume(Role::History, number);
                volume.read(&end.index, Content::Index, |_| Decoded::Ok(())).is_ok()
            }
            (None, Some(base)) => volumes.volume(Role::Base, base.volume).verify(base.tip).is_ok(),
            (None, None) => self.extent().is_none_or(|extent| legacy.extents.contains(&extent)),
        }
    }

    /// Whether the prune that made `base` came after this state, and was completed. One that a
    /// crash interrupted leaves a newer base too, but removes no file and leaves the journal alone.
    fn is_before(&self, base: &BaseState, volumes: &FoundVolumes) -> bool {
        let manifest = self.manifest();
        let is_newer = match &manifest {
            Some(manifest) => base.volume >= manifest.next,
            None => age(&base.saved) > age(&self.saved),
        };
        let is_intact = manifest.is_some_and(|m| m.names().iter().all(|name| volumes.has(*name)));
        match self.verdict {
            JournalVerdict::Latest => false,
            JournalVerdict::Disputed => is_newer,
            JournalVerdict::Unknown => is_newer && !is_intact,
        }
    }
}
