//! The scene `graph` and its `node`s, and what is worked out from them: `hash`, `diff`, `patch` and
//! `placement`. `client_state` has vuer's containers, `text_runs` has the ids of a text's
//! characters, in a `run_tree`, and `blobs` handles blob references.
//!
//! The rest serves late messages, as [`order`](crate::order) explains: `trace`, `content`, and the
//! `last_writes` that `folding` records.

pub(crate) mod blobs;
pub(crate) mod client_state;
pub(crate) mod content;
pub(crate) mod diff;
pub(crate) mod folding;
pub(crate) mod graph;
pub(crate) mod hash;
pub(crate) mod last_writes;
pub(crate) mod node;
pub(crate) mod patch;
pub(crate) mod placement;
mod run_tree;
pub(crate) mod text_runs;
pub(crate) mod trace;

pub(crate) use self::client_state::{ClientState, EditBuffer, JournalEntry, Snapshot};
pub(crate) use self::diff::NodeChange;
pub(crate) use self::graph::SceneGraph;
pub(crate) use self::last_writes::{LastWrites, OpKeyRef};
pub(crate) use self::node::{NodeData, SceneNode, Structure};
pub(crate) use self::patch::{Edits, NodePatch, Patch};
pub(crate) use self::run_tree::TextRun;
pub(crate) use self::text_runs::TextRuns;
pub(crate) use self::trace::{MissingNodeTrace, MissingNodeTraces, OpKey, Trace};
