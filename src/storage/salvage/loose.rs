//! Loose rows and chunks: those that a search of a file's bytes finds, without redb's tree or any
//! index.

use std::collections::BTreeMap;

use crate::storage::io::memory::resize;
use crate::storage::io::{Chunk, ChunkLocation, Content, File, Kind, Row, Volume, chunk, row};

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

/// Everything that starts with `magic` and that `read` accepts, with its offset. `read` also
/// returns the length to skip, since a user's value inside may look like a row or a chunk.
fn search<'a, T>(
    bytes: &'a [u8],
    magic: &'static [u8],
    read: impl Fn(&'a [u8]) -> Option<(T, usize)>,
) -> impl Iterator<Item = (u64, T)> {
    let (finder, mut at) = (memchr::memmem::Finder::new(magic), 0);
    std::iter::from_fn(move || {
        loop {
            let start = at + finder.find(&bytes[at..])?;
            at = start + 1;
            if let Some((found, len)) = read(&bytes[start..]) {
                at = start + len;
                return Some((start as u64, found));
            }
        }
    })
}

/// What is left of one version of an item.
#[derive(Default)]
pub(crate) struct Pieces<'a> {
    pieces: u32,
    pub(crate) found: BTreeMap<u32, &'a [u8]>,
    /// How often its first piece occurs. Each change to a page leaves a copy of its rows behind.
    copies: usize,
}

impl Pieces<'_> {
    fn whole(&self) -> Option<Vec<u8>> {
        let is_whole = self.found.len() == self.pieces as usize;
        is_whole.then(|| self.found.values().copied().collect::<Vec<_>>().concat())
    }
}

/// Tells one version of an item from all others.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version {
    store: u64,
    kind: u8,
    pub(crate) number: u64,
    pub(crate) digest: u32,
}

/// The rows of a redb file. Free pages are searched too, so an item may have versions that were
/// replaced or never committed.
pub(crate) struct LooseRows<'a> {
    items: BTreeMap<Version, Pieces<'a>>,
    /// The store whose items are looked up.
    pub(crate) store: Option<u64>,
}

impl<'a> LooseRows<'a> {
    /// Takes the first row's store for the file's.
    pub(crate) fn of(bytes: &'a [u8]) -> Self {
        let mut rows = Self { items: BTreeMap::new(), store: None };
        let read = |bytes| Row::read(bytes).map(|row| (row, row.len()));
        for (_, row) in search(bytes, row::MAGIC, read) {
            let Row { store, key: (kind, number, piece), pieces, digest, payload } = row;
            let version = rows.items.entry(Version { store, kind, number, digest }).or_default();
            version.pieces = pieces;
            version.found.insert(piece, payload);
            version.copies += usize::from(piece == 0);
            rows.store.get_or_insert(store);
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

/// The chunks of a volume, from a copy in memory. There are none if the file cannot be read.
pub(super) struct LooseChunks {
    store: u64,
    bytes: Vec<u8>,
}

impl LooseChunks {
    pub(super) fn of(volume: &Volume) -> Self {
        let bytes = volume.file().ok().and_then(|file| read_all(&file).ok());
        Self { store: volume.store(), bytes: bytes.unwrap_or_default() }
    }

    pub(super) fn len(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// Each valid chunk, with its offset.
    pub(super) fn all(&self) -> impl Iterator<Item = (u64, Chunk<'_>)> {
        let read = |bytes| Chunk::read(self.store, bytes).map(|chunk| (chunk, chunk.len()));
        search(&self.bytes, chunk::MAGIC, read)
    }

    pub(super) fn payloads(&self, content: Content) -> impl Iterator<Item = &[u8]> {
        self.all().filter(move |(_, chunk)| chunk.holds(content)).map(|(_, chunk)| chunk.payload)
    }

    pub(super) fn at(&self, location: &ChunkLocation) -> Option<&[u8]> {
        let chunk =
            Chunk::read(self.store, self.bytes.get(location.span.start.try_into().ok()?..)?)?;
        (chunk.checksum == location.checksum).then_some(chunk.payload)
    }
}
