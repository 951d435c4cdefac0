//! History: the entries that checkpoints took from the journal, and some graphs to replay them
//! from.
//!
//! History is a series of parts (`part`), each one file. Only the last part grows. The `writer`
//! adds a segment to it at each checkpoint: blocks of entries, and then an `index` with a `summary`
//! of each `block`. A full part also has a `node_index`, with copies of its `rare_nodes`.

pub(crate) mod block;
pub(crate) mod index;
pub(crate) mod node_index;
pub(crate) mod part;
mod rare_nodes;
pub(crate) mod summary;
pub(crate) mod writer;

pub(crate) use self::block::{Block, Graph, TrackPlace};
pub(crate) use self::index::{BlockEntry, GraphEntry, SegmentIndex, TimeSummary};
pub(crate) use self::node_index::NodeIndex;
pub(crate) use self::part::{Part, PartEnd, PartFile, StoredPart};
pub(crate) use self::summary::{Bounds, Summary};
pub(crate) use self::writer::{EncodedGraph, HistoryWriter};
