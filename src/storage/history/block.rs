//! Reading the blocks and the graphs of history. What is read here may have blob references.

use std::fmt::Display;
use std::sync::{Arc, OnceLock};

use super::index::{BlockEntry, GraphEntry, TrackDirectory};
use super::summary::Bounds;
use crate::collections::Str;
use crate::error::{Error, Result};
use crate::ledger::Record;
use crate::scene::SceneGraph;
use crate::storage::blobs::Unresolved;
use crate::storage::codec::tracks::{
    Directory, Found, Heads, ListedTrack, Section, Track, TrackSummary,
};
use crate::storage::codec::{decode_graph, decode_names, visit_names};
use crate::storage::files::stored::{Decoded, StoredBlock, decode, encode};
use crate::storage::get_or_try_init;
use crate::storage::io::{ChunkLocation, Content, Volume};
use crate::storage::migrations::format1::history::LegacyHistory;
use crate::time::stamps::Stamps;

/// Where a segment is.
#[derive(Clone)]
pub(super) enum Source {
    Volume(Arc<Volume>),
    /// In `history.redb`, under this segment number.
    Legacy(Arc<LegacyHistory>, u64),
    /// A block that came with this volume's node index.
    Copies(Arc<Volume>, Arc<[u8]>),
}

/// A block or a graph, and the means to read it.
pub(crate) struct Stored<T> {
    source: Source,
    entry: T,
    /// For a block of an older format, whose index has no stamps: those that were worked out from
    /// its entries.
    stamps: OnceLock<Stamps>,
}

pub(crate) type Block = Stored<BlockEntry>;
pub(crate) type Graph = Stored<GraphEntry>;

impl<T> std::ops::Deref for Stored<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.entry
    }
}

impl<E> Stored<E> {
    pub(super) fn new(source: &Source, entry: E) -> Arc<Self> {
        Arc::new(Self { source: source.clone(), entry, stamps: OnceLock::new() })
    }

    pub(crate) fn volume(&self) -> &Arc<Volume> {
        match &self.source {
            Source::Volume(volume) | Source::Copies(volume, _) => volume,
            Source::Legacy(legacy, _) => &legacy.volume,
        }
    }

    fn read<T, Cause: Display>(
        &self,
        location: &ChunkLocation,
        content: Content,
        decode: impl FnOnce(&[u8]) -> Result<T, Cause>,
    ) -> Result<T> {
        match &self.source {
            Source::Volume(volume) => volume.read(location, content, decode),
            Source::Legacy(legacy, segment) => legacy.read(*segment, location, decode),
            Source::Copies(volume, bytes) => {
                decode(bytes).map_err(|cause| volume.damaged("its node index", cause))
            }
        }
    }
}

pub(crate) fn decode_block(bytes: &[u8]) -> Decoded<Vec<Record>> {
    decode::<StoredBlock>(bytes)?.load()
}

/// Where a block has one session's operations on a property.
#[derive(Clone)]
pub(crate) struct TrackPlace {
    pub(crate) first_lamport: u64,
    pub(crate) summary: Option<TrackSummary>,
    pub(crate) session: Str,
    heads: Section,
    operations: Section,
}

impl TrackPlace {
    /// The bytes of its operations.
    pub(crate) fn len(&self) -> u64 {
        self.operations.span.end - self.operations.span.start
    }
}

impl Block {
    fn read_block<T>(&self, load: impl FnOnce(StoredBlock) -> Decoded<T>) -> Result<T> {
        self.read(&self.location, Content::Block, |bytes| load(decode(bytes)?))
    }

    pub(crate) fn bounds(&self) -> &Bounds {
        &self.summary.bounds
    }

    /// Its entries, including any that are folded.
    pub(crate) fn records(&self) -> Result<Vec<Record>> {
        self.read_block(|block| block.load())
    }

    /// The summary of its timestamps, folded entries included. A block of an older format is read
    /// once to work that out.
    pub(crate) fn stamps(&self) -> Result<&Stamps> {
        match &self.times {
            Some(times) => Ok(&times.stamps),
            None => get_or_try_init(&self.stamps, || Ok(Stamps::of(&self.records()?))),
        }
    }

    /// False only if no label of its marks has this hash.
    pub(crate) fn may_have_label(&self, hash: u32) -> bool {
        self.times.as_ref().is_none_or(|times| times.labels.binary_search(&hash).is_ok())
    }

    /// Its entries that have operations on the nodes that are `wanted`, with only those operations.
    pub(crate) fn records_on(&self, wanted: &dyn Fn(&str) -> bool) -> Result<Vec<Record>> {
        self.read_block(|block| block.load_on(wanted))
    }

    /// Reads and checks one section of its tracks, without the rest of its chunk.
    fn section(&self, Section { span, checksum }: &Section) -> Result<Vec<u8>> {
        let (chunk, len) = (&self.location.span, self.tracks.map_or(0, |it| it.messages_len));
        let at = |offset| chunk.end.saturating_sub(len).saturating_add(offset).min(chunk.end);
        self.volume().read_part(chunk.start, &(at(span.start)..at(span.end)), *checksum)
    }

    /// Where it has the operations that bear on the property `path` of the node `key`.
    pub(crate) fn find_track(&self, key: &str, path: &str) -> Result<Found<TrackPlace>> {
        let Bounds { positions, entries, .. } = self.bounds();
        // A track knows its messages by their indexes, which give positions only where those have
        // no gaps.
        let has_no_gaps = positions.end() - positions.start() + 1 == *entries;
        let Some(TrackDirectory { len, checksum, .. }) = self.tracks.filter(|_| has_no_gaps) else {
            return Ok(Found::Unlisted);
        };
        let bytes = self.section(&Section { span: 0..len, checksum })?;
        let directory = Directory::decode(&bytes).map_err(|cause| self.damaged(cause))?;
        Ok(directory.find(
            key,
            path,
            |&ListedTrack { heads, first_lamport, ref section, summary, .. }| {
                let (session, heads) = directory.heads[heads].clone();
                TrackPlace {
                    first_lamport,
                    summary,
                    session: session.into(),
                    heads,
                    operations: section.clone(),
                }
            },
        ))
    }

    /// Reads what `find_track` has found.
    pub(crate) fn track(&self, names: (&str, &str), place: &TrackPlace) -> Result<Track> {
        let (heads, operations) = (self.section(&place.heads)?, self.section(&place.operations)?);
        let heads = Heads::decode(&place.session, &heads).map(Arc::new);
        heads.and_then(|heads| Track::decode(names, heads, operations)).map_err(|e| self.damaged(e))
    }

    /// Where the directory of its tracks really is.
    pub(crate) fn locate_tracks(&self) -> Result<Option<TrackDirectory>> {
        self.read_block(|block| Ok(TrackDirectory::of(&block)))
    }

    /// Its messages, folded ones too, in a layout that every release reads.
    #[cfg(feature = "sync")]
    pub(crate) fn messages(&self) -> Result<Vec<u8>> {
        use crate::storage::codec::{Packing, decode_messages, encode_messages};

        self.read_block(|block| match self.tracks {
            None => Ok(block.messages.to_vec()),
            Some(_) => {
                Ok(encode_messages(decode_messages(block.messages)?.iter(), Packing::Compressed))
            }
        })
    }

    /// Its stored bytes, with `shift` added to each position.
    pub(super) fn shifted(&self, shift: u64) -> Result<Vec<u8>> {
        self.read_block(|block| Ok(encode(&block.shifted(shift))))
    }

    /// The keys that its operations name, sorted, if they were recorded.
    pub(crate) fn node_keys(&self) -> Result<Option<Vec<Str>>> {
        self.nodes.as_ref().map(|at| self.read(at, Content::Nodes, decode_names)).transpose()
    }

    /// False only if its operations name no node that is `wanted`.
    pub(crate) fn may_touch(&self, wanted: impl Fn(&str) -> bool) -> Result<bool> {
        let Some(location) = &self.nodes else { return Ok(true) };
        let mut touches = false;
        self.read(location, Content::Nodes, |bytes| {
            visit_names(bytes, |key| touches |= wanted(key))
        })?;
        Ok(touches)
    }

    pub(crate) fn damaged(&self, cause: impl Display) -> Error {
        let (first, last) = self.bounds().positions.clone().into_inner();
        self.volume().damaged(format_args!("entries {first} to {last}"), cause)
    }
}

impl Graph {
    pub(crate) fn graph(&self) -> Result<Unresolved<SceneGraph>> {
        self.read(&self.location, Content::Graph, decode_graph).map(Unresolved::new)
    }

    pub(crate) fn encoded(&self) -> Result<Vec<u8>> {
        self.read(&self.location, Content::Graph, |bytes| Decoded::Ok(bytes.to_vec()))
    }
}
