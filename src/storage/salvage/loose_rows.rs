//! Loose rows: those that a search of a file's bytes finds, without redb and its tree.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::storage::io::disk::File;
use crate::storage::io::memory::resize;
use crate::storage::io::row::{Kind, MAGIC, PIECE, Row};

/// Every byte of a file. Pages that cannot be read stay zero, which no checksum accepts.
pub(crate) fn read_all(file: &File) -> Result<Vec<u8>, redb::BackendError> {
    let mut bytes = Vec::new();
    resize(&mut bytes, file.len()?)?;
    if file.read(0, &mut bytes).is_err() {
        for (offset, page) in (0..).step_by(4096).zip(bytes.chunks_mut(4096)) {
            if file.read(offset, page).is_err() {
                page.fill(0);
            }
        }
    }
    Ok(bytes)
}

/// What is left of one version of an item.
#[derive(Default)]
pub(crate) struct Pieces<'a> {
    pieces: u32,
    found: BTreeMap<u32, &'a [u8]>,
    /// How often its first piece occurs. Each change to a page leaves a copy of its rows behind.
    copies: usize,
}

/// A part of an item that has no gap.
pub(crate) struct Stretch {
    pub(crate) offset: u64,
    pub(crate) bytes: Vec<u8>,
}

impl Pieces<'_> {
    pub(crate) fn stretches(&self) -> Vec<Stretch> {
        let mut stretches: Vec<Stretch> = Vec::new();
        for (piece, payload) in &self.found {
            let offset = u64::from(*piece) * PIECE as u64;
            match stretches
                .last_mut()
                .filter(|last| last.offset + last.bytes.len() as u64 == offset)
            {
                Some(last) => last.bytes.extend(*payload),
                None => stretches.push(Stretch { offset, bytes: payload.to_vec() }),
            }
        }
        stretches
    }

    fn whole(&self) -> Option<Vec<u8>> {
        let is_whole = self.found.len() == self.pieces as usize;
        is_whole.then(|| self.found.values().copied().collect::<Vec<_>>().concat())
    }
}

/// The bytes `span` of an item, if one of its `stretches` has them all.
pub(crate) fn span_of<'a>(stretches: &'a [Stretch], span: &Range<u64>) -> Option<&'a [u8]> {
    stretches.iter().find_map(|Stretch { offset, bytes }| {
        let within = |at: u64| usize::try_from(at.checked_sub(*offset)?).ok();
        bytes.get(within(span.start)?..within(span.end)?)
    })
}

/// Tells one version of an item from all others.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version {
    store: u64,
    kind: u8,
    pub(crate) number: u64,
    pub(crate) digest: u32,
}

/// Free pages count too, so an item may have versions that were replaced or never committed.
pub(crate) struct LooseRows<'a> {
    items: BTreeMap<Version, Pieces<'a>>,
    /// The store whose items are looked up.
    pub(crate) store: Option<u64>,
}

impl<'a> LooseRows<'a> {
    /// Takes the store of the first row for the file's.
    pub(crate) fn of(mut bytes: &'a [u8]) -> Self {
        let (mut rows, finder) =
            (Self { items: BTreeMap::new(), store: None }, memchr::memmem::Finder::new(MAGIC));
        while let Some(start) = finder.find(bytes) {
            let row = Row::read(&bytes[start..]);
            // A row's payload is skipped, since a user's value may look like a row.
            bytes = &bytes[start + row.map_or(1, |row| row.len())..];
            if let Some(Row { store, kind, number, piece, pieces, digest, payload }) = row {
                let version =
                    rows.items.entry(Version { store, kind, number, digest }).or_default();
                version.pieces = pieces;
                version.found.insert(piece, payload);
                version.copies += usize::from(piece == 0);
                rows.store.get_or_insert(store);
            }
        }
        rows
    }

    /// Every version of every item of one kind, by number.
    pub(crate) fn versions(&self, kind: Kind) -> impl Iterator<Item = (&Version, &Pieces<'a>)> {
        let first = |store, kind| Version { store, kind, number: 0, digest: 0 };
        let of_kind = move |store| first(store, kind as u8)..first(store, kind as u8 + 1);
        self.store.into_iter().flat_map(move |store| self.items.range(of_kind(store)))
    }

    /// Every version of one kind that has all its pieces, with its number. Of an item's versions,
    /// the one with the most copies is last.
    pub(crate) fn whole(&self, kind: Kind) -> Vec<(u64, Vec<u8>)> {
        let mut versions = Vec::from_iter(self.versions(kind));
        versions.sort_by_key(|(version, pieces)| (version.number, pieces.copies));
        versions.iter().filter_map(|(v, pieces)| Some((v.number, pieces.whole()?))).collect()
    }

    /// The item of a kind that is written only once.
    pub(crate) fn only(&self, kind: Kind) -> Option<Vec<u8>> {
        Some(self.whole(kind).pop()?.1)
    }
}
