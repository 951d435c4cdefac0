//! `history.redb`: all the history of a store in format 1. A migrated store keeps it as its first
//! part, and never changes it. Opening it checks every page, so it is opened only when a call needs
//! it.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::index::{BlockEntry, GraphEntry, SegmentIndex, check_order};
use super::summary::StoredSummary;
use crate::error::{Error, Result};
use crate::platform::locks::RwLock;
use crate::storage::blobs::spans::Spans;
use crate::storage::files::ledger::decode_ledger;
use crate::storage::files::stored::{Decoded, StoredKey, decode};
use crate::storage::io::chunk::ChunkLocation;
use crate::storage::io::db::{Db, Mode, RedbHeader, redb_header};
use crate::storage::io::disk::File;
use crate::storage::io::row::{Item, Kind};
use crate::storage::io::volume::Volume;

/// How much of the file counts. Segments past it are left from an interrupted checkpoint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct LegacyExtent {
    pub(crate) segments: u64,
    /// The last segment's random token.
    pub(crate) token: u64,
}

#[derive(Deserialize)]
struct StoredIndex<'a> {
    token: u64,
    digest: u32,
    #[serde(borrow)]
    blocks: Vec<(Range<u64>, StoredSummary<'a>)>,
    graphs: Vec<(Range<u64>, u64, Option<StoredKey<'a>>)>,
}

/// A segment's token and its index. Each spot has the checksum of all the segment's data.
pub(crate) fn decode_index(bytes: &[u8]) -> Decoded<(u64, SegmentIndex)> {
    let StoredIndex { token, digest: checksum, blocks, graphs } = decode(bytes)?;
    let blocks = blocks.into_iter().map(|(span, summary)| {
        let (location, values) = (ChunkLocation { span, checksum }, Spans::default());
        Ok(BlockEntry { location, summary: summary.load()?, nodes: None, values, moments: None })
    });
    let graphs = graphs.into_iter().map(|(span, position, cut)| {
        let (location, values) = (ChunkLocation { span, checksum }, Spans::default());
        GraphEntry { location, position, cut: cut.map(Into::into), values }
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
    pub(crate) fn new(volume: Arc<Volume>, extent: LegacyExtent, may_change: bool) -> Arc<Self> {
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
            // What read before the migration must read after it, and only a shared reader takes a
            // file that has lost unused pages at its end.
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
                return Err(
                    db.damaged(item, "it and snapshot.redb come from different checkpoints")
                );
            }
            let blocks = all.iter().flat_map(|index| &index.blocks);
            check_order(blocks.map(|block| &block.summary.bounds))
                .map_err(|cause| db.damaged(item, cause))?;
            Ok(all)
        })
    }

    /// The stored bytes of a block or a graph.
    pub(crate) fn bytes(&self, segment: u64, location: &ChunkLocation) -> Result<Vec<u8>> {
        let item = Item::new(Kind::SegmentData, segment);
        self.with(|db| db.read_span(item, location.checksum, &location.span))
    }

    /// The encoded base graph.
    pub(crate) fn base(&self) -> Result<Vec<u8>> {
        let head = Item::new(Kind::SegmentIndex, 0);
        let (_, index) =
            self.with(|db| decode_index(&db.read(head)?).map_err(|cause| db.damaged(head, cause)))?;
        match index.graphs.first().filter(|graph| graph.cut.is_none()) {
            Some(base) => self.bytes(0, &base.location),
            None => Err(Error::damaged(&self.volume.path(), "the base graph", "it is missing")),
        }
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
