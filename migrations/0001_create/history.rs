//! `history.redb`: all the history of a store in format 1. A migrated store keeps it as its first
//! part, and never changes it. Opening it checks every page, so it is opened only when a call needs
//! it.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::message::SortKey;
use crate::platform::locks::RwLock;
use crate::scene::SceneGraph;
use crate::storage::blobs::Spans;
use crate::storage::codec::decode_graph;
use crate::storage::files::ledger::decode_ledger;
use crate::storage::files::stored::{Decoded, decode};
use crate::storage::history::index::check_order;
use crate::storage::history::{BlockEntry, GraphEntry, SegmentIndex, Summary};
use crate::storage::io::db::redb_header;
use crate::storage::io::row::PIECE;
use crate::storage::io::volume::FROM_A_COPY;
use crate::storage::io::{
    ChunkLocation, Db, File, Item, Kind, Mode, RedbHeader, Role, Volume, VolumeName, Volumes,
};

/// How much of the file counts. Segments past it are left from an interrupted checkpoint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct LegacyExtent {
    pub(crate) segments: u64,
    /// The last segment's random token.
    pub(crate) token: u64,
}

#[derive(Deserialize)]
struct StoredIndex {
    token: u64,
    digest: u32,
    blocks: Vec<(Range<u64>, Summary)>,
    graphs: Vec<(Range<u64>, u64, Option<SortKey>)>,
}

/// Decodes a segment's token and index. Each location has the checksum of all the segment's data.
pub(crate) fn decode_index(bytes: &[u8]) -> Decoded<(u64, SegmentIndex)> {
    let StoredIndex { token, digest: checksum, blocks, graphs } = decode(bytes)?;
    let blocks = blocks.into_iter().map(|(span, summary)| {
        let (location, values) = (ChunkLocation { span, checksum }, Spans::default());
        summary.bounds.checked()?;
        Ok(BlockEntry { location, summary, nodes: None, values, times: None, tracks: None })
    });
    let graphs = graphs.into_iter().map(|(span, position, cut)| {
        let (location, values) = (ChunkLocation { span, checksum }, Spans::default());
        GraphEntry { location, position, cut, values }
    });
    let blocks = blocks.collect::<Decoded<_>>()?;
    Ok((token, SegmentIndex { before: None, blocks, graphs: graphs.collect() }))
}

struct OpenDb {
    db: Db,
    /// A crashed file is read without locks. If its header changes, a writer has come, and what
    /// redb has cached is stale.
    header_at_open: Option<RedbHeader>,
}

pub(crate) struct LegacyHistory {
    pub(crate) volume: Arc<Volume>,
    pub(crate) extent: LegacyExtent,
    /// Whether the store is still in format 1, so that a writer of that format may change the file.
    may_change: bool,
    open: RwLock<Option<Box<OpenDb>>>,
}

impl LegacyHistory {
    /// A reader of a store that is still in format 1 passes the open `file`, which a prune may
    /// replace.
    pub(crate) fn new(
        volumes: &Arc<Volumes>,
        extent: LegacyExtent,
        file: Option<File>,
    ) -> Arc<Self> {
        let volume = volumes.existing(Role::History, VolumeName::LEGACY.number);
        let may_change = file.is_some_and(|file| volume.pinned.set(file).is_ok());
        Arc::new(Self { volume, extent, may_change, open: RwLock::default() })
    }

    fn open(&self, file: &File) -> Result<OpenDb> {
        let open = |mode| Db::open(&self.volume.path(), file, mode, self.volume.store());
        let header = redb_header(file);
        let shared = || open(Mode::SharedReader).map(|db| OpenDb { db, header_at_open: None });
        let header_at_open = self.may_change.then_some(header);
        let offline = || open(Mode::OfflineReader).map(|db| OpenDb { db, header_at_open });
        match self.may_change {
            true => shared().or_else(|_| offline()),
            // A file that was readable before the migration must stay so, and only a shared reader
            // accepts one that has lost unused pages at its end.
            false => offline().or_else(|error| match error {
                Error::Damaged { .. } => shared().map_err(|_| error),
                error => Err(error),
            }),
        }
    }

    fn attempt<T>(&self, file: &File, call: &impl Fn(&Db) -> Result<T>) -> Result<T> {
        let is_fresh =
            |opened: &OpenDb| opened.header_at_open.is_none_or(|h| h == redb_header(file));
        if let Some(opened) = self.open.read().as_deref().filter(|opened| is_fresh(opened)) {
            return call(&opened.db);
        }
        let mut open = self.open.write();
        let opened = match open.take().filter(|opened| is_fresh(opened)) {
            Some(opened) => opened,
            None => Box::new(self.open(file)?),
        };
        call(&open.insert(opened).db)
    }

    /// Runs `call` on the database. After a failure the file is opened afresh, since redb refuses
    /// everything from then on.
    fn with<T>(&self, call: impl Fn(&Db) -> Result<T>) -> Result<T> {
        let (file, mut header) = (self.volume.file()?, None);
        for _ in 0..8 {
            let result = self.attempt(&file, &call).inspect_err(|_| self.close());
            // A failure is final only if no writer moved the pages meanwhile.
            if result.is_ok() || !self.may_change || header == Some(redb_header(&file)) {
                return result;
            }
            header = Some(redb_header(&file));
        }
        self.attempt(&file, &call)
    }

    /// The index of each segment that counts. The first graph is the base.
    pub(crate) fn segments(&self) -> Result<Vec<SegmentIndex>> {
        let LegacyExtent { segments, token } = self.extent;
        self.with(|db| {
            let (mut all, mut last) = (Vec::new(), None);
            let end =
                db.scan(Kind::SegmentIndex, 0..=segments.saturating_sub(1), |item, bytes| {
                    let (token, index) = decode_index(&bytes).map_err(|e| db.damaged(item, e))?;
                    last = Some((item, token));
                    all.push(index);
                    Ok(())
                })?;
            let Some((item, found)) = last.filter(|_| end == segments) else {
                return Err(db.damaged(Item::new(Kind::SegmentIndex, end), "it is missing"));
            };
            if found != token {
                return Err(db.damaged(item, FROM_A_COPY));
            }
            let blocks = all.iter().flat_map(|index| &index.blocks);
            check_order(blocks.map(|block| &block.summary.bounds))
                .map_err(|cause| db.damaged(item, cause))?;
            Ok(all)
        })
    }

    /// The stored bytes of a block or a graph.
    fn bytes(&self, segment: u64, location: &ChunkLocation) -> Result<Vec<u8>> {
        let item = Item::new(Kind::SegmentData, segment);
        self.with(|db| read_span(db, item, location))
    }

    /// Reads and decodes a block or a graph.
    pub(crate) fn read<T, E: Display>(
        &self,
        segment: u64,
        location: &ChunkLocation,
        decode: impl FnOnce(&[u8]) -> Result<T, E>,
    ) -> Result<T> {
        let decoded = decode(&self.bytes(segment, location)?);
        decoded.map_err(|cause| self.volume.damaged(format_args!("segment {segment}"), cause))
    }

    pub(crate) fn base_graph(&self) -> Result<SceneGraph> {
        let damaged = |cause: &dyn Display| self.volume.damaged("the base graph", cause);
        let (_, index) =
            self.with(|db| db.decode(Item::new(Kind::SegmentIndex, 0), decode_index))?;
        let base = index.graphs.first().filter(|graph| graph.cut.is_none());
        let base = base.ok_or_else(|| damaged(&"it is missing"))?;
        decode_graph(&self.bytes(0, &base.location)?).map_err(|cause| damaged(&cause))
    }

    /// Checks the index, and the copy of the ledger that only a salvage needs.
    pub(crate) fn check(&self) -> Result<()> {
        self.segments()?;
        self.with(|db| {
            let check = |item, bytes: Vec<u8>| {
                decode_ledger(&bytes).map(drop).map_err(|cause| db.damaged(item, cause))
            };
            db.scan(Kind::FirstLedger, 0..=0, check).map(drop)
        })
    }

    /// Closes the database, and so gives up its locks, until it is next needed.
    pub(crate) fn close(&self) {
        *self.open.write() = None;
    }
}

/// Reads only the rows of `item` that cover `location`.
fn read_span(
    db: &Db,
    item: Item,
    ChunkLocation { span, checksum }: &ChunkLocation,
) -> Result<Vec<u8>> {
    let piece_of = |offset: u64| u32::try_from(offset / PIECE as u64).unwrap_or(u32::MAX);
    let (first, last) = (piece_of(span.start), piece_of(span.end.saturating_sub(1)));
    let mut bytes = Vec::new();
    db.rows(item.kind, item.key(first)..=item.key(last.max(first)), |row| {
        let (_, _, piece) = row.key;
        if row.digest != *checksum || (piece - first) as usize * PIECE != bytes.len() {
            return Err(db.damaged(item, "its pieces do not belong together"));
        }
        bytes.extend(row.payload);
        Ok(())
    })?;
    let skip = span.start % PIECE as u64;
    let end = skip.saturating_add(span.end.saturating_sub(span.start));
    if end > bytes.len() as u64 {
        return Err(db.damaged(item, "part of it is missing"));
    }
    bytes.truncate(end as usize);
    bytes.drain(..skip as usize);
    Ok(bytes)
}
