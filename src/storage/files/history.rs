//! `history.redb`: the base graph, the entries that checkpoints took from the journal, and some
//! graphs to replay them from. Opening it checks every page, so it is opened only when a call
//! needs it.

use std::path::PathBuf;
use std::sync::Arc;

use super::header::Extent;
use super::ledger::{Saved, decode_ledger, encode_ledger};
use super::segment::{
    BlockInfo, EncodedSegment, GraphInfo, Index, Location, Segment, decode_block,
};
use crate::error::{Error, Result};
use crate::model::graph::SceneGraph;
use crate::model::record::{Base, Record};
use crate::storage::codec::decode_graph;
use crate::storage::io::db::{Db, Mode, RedbHeader, redb_header};
use crate::storage::io::disk::File;
use crate::storage::io::folder::Folder;
use crate::storage::io::names::{HISTORY, new_history};
use crate::storage::io::row::{Item, Kind};
use crate::sync::{Mutex, RwLock};

struct OpenDb {
    db: Db,
    /// A crashed file is read without locks. If its header changes, a writer has come, and what
    /// redb has cached is stale.
    header_at_open: Option<RedbHeader>,
}

enum Status {
    Unopened,
    Open(Box<OpenDb>),
    Closed,
}

struct CachedBlock {
    location: Location,
    records: Arc<[Record]>,
}

struct HistoryFile {
    path: PathBuf,
    file: File,
    store: u64,
    writable: bool,
    status: RwLock<Status>,
    /// The block last asked for by id. Lookups come in runs.
    cached: Mutex<Option<CachedBlock>>,
}

impl HistoryFile {
    fn open(&self) -> Result<OpenDb> {
        let open = |mode| Db::open(&self.path, &self.file, mode, self.store);
        if self.writable {
            return Ok(OpenDb { db: open(Mode::SharedWriter)?, header_at_open: None });
        }
        let header = redb_header(&self.file);
        match open(Mode::SharedReader) {
            Ok(db) => Ok(OpenDb { db, header_at_open: None }),
            Err(_) => Ok(OpenDb { db: open(Mode::OfflineReader)?, header_at_open: Some(header) }),
        }
    }

    fn drop_database(&self) {
        let mut status = self.status.write();
        if matches!(*status, Status::Open(_)) {
            *status = Status::Unopened;
        }
    }

    fn attempt<T>(&self, call: &impl Fn(&Db) -> Result<T>) -> Result<T> {
        if let Status::Open(opened) = &*self.status.read()
            && opened.header_at_open.is_none_or(|header| header == redb_header(&self.file))
        {
            return call(&opened.db);
        }
        let mut status = self.status.write();
        if matches!(&*status, Status::Open(opened) if opened.header_at_open.is_some()) {
            *status = Status::Unopened;
        }
        if matches!(*status, Status::Unopened) {
            *status = Status::Open(Box::new(self.open()?));
        }
        match &*status {
            Status::Open(opened) => call(&opened.db),
            _ => Err(Error::Closed),
        }
    }

    /// Runs `call` on the database. After a failure the file is opened afresh, since redb refuses
    /// everything from then on.
    fn with<T>(&self, call: impl Fn(&Db) -> Result<T>) -> Result<T> {
        let mut header = None;
        for _ in 0..8 {
            let result = self.attempt(&call).inspect_err(|_| self.drop_database());
            // For a reader, a failure is final only if no writer moved the pages meanwhile.
            if result.is_ok() || self.writable || header == Some(redb_header(&self.file)) {
                return result;
            }
            header = Some(redb_header(&self.file));
        }
        self.attempt(&call)
    }

    /// Closes the database, and leaves `next` in its place.
    fn shut(&self, next: Status) -> Result<()> {
        match std::mem::replace(&mut *self.status.write(), next) {
            Status::Open(mut opened) => opened.db.close(),
            _ => Ok(()),
        }
    }
}

/// A view of the history file that ends at one extent. It never changes: appending gives a new one.
#[derive(Clone)]
pub(crate) struct Archive {
    history: Arc<HistoryFile>,
    extent: Extent,
    index: Arc<Mutex<Option<Index>>>,
}

impl Archive {
    pub(crate) fn new(
        folder: &Folder,
        file: File,
        store: u64,
        extent: Extent,
        writable: bool,
    ) -> Self {
        let (status, cached) = (RwLock::new(Status::Unopened), Mutex::default());
        let path = folder.path_of(HISTORY);
        let history = Arc::new(HistoryFile { path, file, store, writable, status, cached });
        Self { history, extent, index: Arc::default() }
    }

    /// An empty history under the temporary name of `epoch`. Its first graph must be the base.
    pub(crate) fn create(folder: &Folder, store: u64, epoch: u64) -> Result<Self> {
        let file = folder.replace(&new_history(epoch))?;
        let db =
            Db::create(&folder.path_of(&new_history(epoch)), &file, Mode::SharedWriter, store)?;
        let archive = Self::new(folder, file, store, Extent { epoch, ..Extent::default() }, true);
        *archive.history.status.write() =
            Status::Open(Box::new(OpenDb { db, header_at_open: None }));
        *archive.index.lock() = Some(Index::default());
        Ok(archive)
    }

    /// Gives a created history its real name. The snapshot that names its epoch comes first, and
    /// open then finds it under either name, so this needs no sync.
    pub(crate) fn publish(folder: &Folder, epoch: u64) -> Result<()> {
        // If the old file has to be moved aside, it gets the temporary name of its own epoch, where a
        // reader of the old snapshot looks first.
        let aside = new_history(epoch.saturating_sub(1));
        folder.rename_over_open(&new_history(epoch), HISTORY, &aside)?;
        folder.watch(HISTORY)
    }

    pub(crate) fn extent(&self) -> Extent {
        self.extent
    }

    pub(crate) fn store(&self) -> u64 {
        self.history.store
    }

    /// Whether the file has been opened and checked, so that the next read will be quick.
    pub(crate) fn is_index_loaded(&self) -> bool {
        self.index.try_lock().is_some_and(|index| index.is_some())
    }

    pub(crate) fn damaged(&self, place: impl std::fmt::Display, cause: &str) -> Error {
        Error::damaged(&self.history.path, place, cause)
    }

    pub(crate) fn index(&self) -> Result<Index> {
        let mut loaded = self.index.lock();
        if let Some(index) = &*loaded {
            return Ok(index.clone());
        }
        let Extent { segments, token, .. } = self.extent;
        let index = self.history.with(|db| {
            let (mut index, mut last) = (Index::default(), None);
            let end =
                db.scan(Kind::SegmentIndex, 0..=segments.saturating_sub(1), |item, bytes| {
                    last = Some((
                        item,
                        index.add(item.number, &bytes).map_err(|e| db.damaged(item, e))?,
                    ));
                    Ok(())
                })?;
            match last {
                Some((_, found)) if end == segments && found == token => Ok(index),
                Some((item, _)) if end == segments => {
                    Err(db.damaged(item, "it and snapshot.redb come from different checkpoints"))
                }
                _ => Err(db.damaged(Item::new(Kind::SegmentIndex, end), "it is missing")),
            }
        })?;
        Ok(loaded.insert(index).clone())
    }

    /// The stored bytes of a block or a graph.
    pub(crate) fn bytes(&self, location: &Location) -> Result<Vec<u8>> {
        let item = Item::new(Kind::SegmentData, location.segment);
        self.history.with(|db| db.read_span(item, location.digest, &location.span))
    }

    pub(crate) fn block(&self, block: &BlockInfo) -> Result<Vec<Record>> {
        decode_block(&self.bytes(&block.location)?).map_err(|cause| {
            let (first, last) = block.summary.positions.clone().into_inner();
            self.damaged(format_args!("entries {first} to {last}"), &cause)
        })
    }

    /// As `block`, but quick when the same one is asked for again.
    pub(crate) fn cached_block(&self, block: &BlockInfo) -> Result<Arc<[Record]>> {
        if let Some(cached) = &*self.history.cached.lock()
            && cached.location == block.location
        {
            return Ok(cached.records.clone());
        }
        let records: Arc<[Record]> = self.block(block)?.into();
        let cached = CachedBlock { location: block.location.clone(), records: records.clone() };
        *self.history.cached.lock() = Some(cached);
        Ok(records)
    }

    pub(crate) fn graph(&self, graph: &GraphInfo) -> Result<SceneGraph> {
        decode_graph(&self.bytes(&graph.location)?).map_err(|cause| {
            self.damaged(format_args!("the graph at entry {}", graph.position), &cause.to_string())
        })
    }

    /// The base graph's entry in the index.
    pub(crate) fn base(&self) -> Result<Arc<GraphInfo>> {
        let first = self.index()?.graphs.front().filter(|graph| graph.cut.is_none()).cloned();
        first.ok_or_else(|| self.damaged("the base graph", "it is missing"))
    }

    /// Keeps a copy of the ledger that a new history starts with. No entry tells what the base
    /// holds, so without it a salvage could not do without the snapshot.
    pub(crate) fn keep_first_ledger(&self, saved: &Saved) -> Result<()> {
        if *saved.ledger.base == Base::default() && saved.marks.is_empty() {
            return Ok(());
        }
        let ledger = encode_ledger(saved);
        self.history.with(|db| db.write(&[(Item::new(Kind::FirstLedger, 0), &ledger)], &[]))
    }

    pub(crate) fn check_first_ledger(&self) -> Result<()> {
        self.history.with(|db| {
            let check = |item, bytes: Vec<u8>| {
                decode_ledger(&bytes).map(drop).map_err(|cause| db.damaged(item, cause))
            };
            db.scan(Kind::FirstLedger, 0..=0, check).map(drop)
        })
    }

    /// The segment to fill and append next.
    pub(crate) fn next_segment(&self) -> Segment {
        Segment::new(self.extent.since_graph)
    }

    /// Commits `segment`, durably. Only the latest archive of a file may be appended to.
    pub(crate) fn append(&self, mut segment: Segment) -> Result<Self> {
        let (token, since_graph) = (crate::storage::random_token(), segment.since_graph());
        let Some(EncodedSegment { index: stored, data }) = segment.finish(token) else {
            return Ok(self.clone());
        };
        let (mut index, number) = (self.index()?, self.extent.segments);
        let head = Item::new(Kind::SegmentIndex, number);
        index.add(number, &stored).map_err(|cause| self.damaged(head, &cause))?;
        let stale = [Kind::SegmentIndex, Kind::SegmentData].map(|kind| (kind, number..u64::MAX));
        let items = [(head, &*stored), (Item::new(Kind::SegmentData, number), &data)];
        self.history.with(|db| db.write(&items, &stale))?;
        Ok(Self {
            history: self.history.clone(),
            extent: Extent { segments: number + 1, token, since_graph, ..self.extent },
            index: Arc::new(Mutex::new(Some(index))),
        })
    }

    /// Closes the database, which shrinks the file, until it is next needed.
    pub(crate) fn close_until_needed(&self) -> Result<()> {
        self.history.shut(Status::Unopened)
    }

    /// Closes the file for every archive of it.
    pub(crate) fn close(&self) -> Result<()> {
        self.history.shut(Status::Closed)
    }
}
