//! Which state a salvage starts from: the snapshot's, or else the one that the base began with.

use std::collections::BTreeSet;

use super::copies::Files;
use super::loose_rows::LooseRows;
use super::shelf::{FirstState, Shelf};
use crate::error::Error;
use crate::message::Message;
use crate::scene::graph::SceneGraph;
use crate::storage::codec::{decode_graph, decode_messages};
use crate::storage::files::header::Header;
use crate::storage::files::journal;
use crate::storage::files::ledger::{Saved, decode_ledger};
use crate::storage::files::stored::{decode, decode_start};
use crate::storage::history::legacy::LegacyExtent;
use crate::storage::io::db::Db;
use crate::storage::io::names::Role;
use crate::storage::io::row::Kind;
use crate::storage::manifest::Manifest;
use crate::storage::migrations::first::FirstHeader;

/// What the journal says of the snapshot.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Standing {
    /// It is the one that the journal goes on from.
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
    pub(super) standing: Standing,
    /// Only in format 1: how much of `history.redb` counts.
    pub(super) first_extent: Option<LegacyExtent>,
    pub(super) saved: Saved,
    pub(super) window: Option<Vec<Message>>,
    pub(super) floor: Option<SceneGraph>,
    manifest: Option<Vec<u8>>,
    /// Whether the manifest is the base's, and so lacks what was written since.
    pub(super) has_first_manifest: bool,
    /// Why this is not the snapshot's state.
    pub(super) fault: Option<Error>,
}

fn age(saved: &Saved) -> (u64, u64) {
    (saved.ledger.base.position, saved.ledger.base.entries)
}

impl Checkpoint {
    /// `extents` are those that `history.redb` could have.
    pub(super) fn choose(
        files: &Files,
        journal: Option<&Db>,
        extents: &BTreeSet<LegacyExtent>,
    ) -> Self {
        let Files { snapshot, shelf, .. } = files;
        let of_legacy = files.legacy.rows.only(Kind::FirstLedger);
        let of_legacy = of_legacy.and_then(|bytes| decode_ledger(&bytes).ok());
        let of_legacy = of_legacy.map(|saved| FirstState { volume: 0, saved, manifest: None });
        let firsts = Vec::from_iter(shelf.first_states().chain(of_legacy));
        let fault = match Self::of_snapshot(&snapshot.rows, journal) {
            None => snapshot.open().err().unwrap_or_else(|| snapshot.outdated()),
            // Neither history nor the journal knows it.
            Some(own) if own.standing == Standing::Disputed && !own.fits(shelf, extents) => {
                snapshot.of_another_checkpoint()
            }
            Some(own) if firsts.first().is_some_and(|first| own.is_before(first, shelf)) => {
                snapshot.outdated()
            }
            Some(own) => return own.or_manifest_of(firsts),
        };
        let FirstState { saved, manifest, .. } = firsts.into_iter().next().unwrap_or_default();
        Self { saved, manifest, has_first_manifest: true, fault: Some(fault), ..Self::default() }
    }

    /// `None` without its ledger.
    fn of_snapshot(rows: &LooseRows, journal: Option<&Db>) -> Option<Self> {
        let bytes = rows.only(Kind::SnapshotHeader).unwrap_or_default();
        let header: Option<Header> = decode_start(&bytes).ok().map(|(header, _)| header);
        let standing = journal.zip(header).and_then(|(db, header)| {
            let agrees = journal::check_start(db, journal::start(db).ok()?, &header).is_ok();
            Some(if agrees { Standing::Latest } else { Standing::Disputed })
        });
        Some(Self {
            header,
            standing: standing.unwrap_or_default(),
            first_extent: decode::<FirstHeader>(&bytes).ok().map(|header| header.history),
            saved: decode_ledger(&rows.only(Kind::Ledger)?).ok()?,
            window: rows.only(Kind::Window).and_then(|bytes| decode_messages(&bytes).ok()),
            floor: rows.only(Kind::Floor).and_then(|bytes| decode_graph(&bytes).ok()),
            manifest: rows.only(Kind::Manifest),
            ..Self::default()
        })
    }

    /// A snapshot that has lost its manifest makes do with that of its base.
    fn or_manifest_of(self, firsts: Vec<FirstState>) -> Self {
        if self.manifest().is_some() || self.first_extent.is_some() {
            return self;
        }
        let own = firsts.into_iter().find(|first| age(&first.saved) == age(&self.saved));
        Self { manifest: own.and_then(|first| first.manifest), has_first_manifest: true, ..self }
    }

    pub(super) fn manifest(&self) -> Option<Manifest<'_>> {
        decode(self.manifest.as_deref()?).ok()
    }

    /// How much of `history.redb` counts, if the store is known to have that file.
    pub(super) fn extent(&self) -> Option<LegacyExtent> {
        self.first_extent.or_else(|| self.manifest()?.legacy)
    }

    /// Whether files may hold entries that it does not list.
    pub(super) fn may_be_behind(&self) -> bool {
        self.standing != Standing::Latest || self.has_first_manifest
    }

    /// Whether the last thing that it counts of history is there.
    fn fits(&self, shelf: &Shelf, extents: &BTreeSet<LegacyExtent>) -> bool {
        let (last, base) = self.manifest().map(|mut m| (m.parts.pop(), m.base)).unwrap_or_default();
        match (last.and_then(|part| part.volume), base) {
            (Some((number, end)), _) => shelf.volume(Role::History, number).has_index(&end.index),
            (None, Some(base)) => {
                shelf.volume(Role::Base, base.volume).scan(base.tip, |_| Ok(())).is_ok()
            }
            (None, None) => self.extent().is_none_or(|extent| extents.contains(&extent)),
        }
    }

    /// Whether the prune that began with `first` came later, and was completed. One that a crash
    /// interrupted leaves a newer base too, but removes no file and leaves the journal alone.
    fn is_before(&self, first: &FirstState, shelf: &Shelf) -> bool {
        let manifest = self.manifest();
        let is_newer = match &manifest {
            Some(manifest) => first.volume >= manifest.next,
            None => age(&first.saved) > age(&self.saved),
        };
        let is_intact = manifest.is_some_and(|m| m.names().iter().all(|name| shelf.has(*name)));
        match self.standing {
            Standing::Latest => false,
            Standing::Disputed => is_newer,
            Standing::Unknown => is_newer && !is_intact,
        }
    }
}
