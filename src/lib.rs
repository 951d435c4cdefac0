//! A crash-safe embedded store for vuer's CRDT scene graphs.
//!
#![doc = include_str!("../docs/rust.md")]
#![deny(missing_docs)]
#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod apply;
#[cfg(feature = "cli")]
#[doc(hidden)] // For the binary and the Python package; not part of the API.
pub mod cli;
mod error;
#[cfg(feature = "mcap")]
mod mcap;
mod model;
mod parallel;
#[cfg(feature = "sync")]
mod remote;
#[cfg(test)]
mod simulator;
mod storage;
mod store;
mod sync;
mod time;
mod timeline;
mod wire;

pub use apply::dispatch::{OperationMeta, apply_operation};
pub use apply::note::Note;
pub use apply::replay::{
    apply_message, apply_message_mut, apply_messages, apply_messages_mut, rebuild_graph,
};
pub use error::{Error, Malformed, Result, Skip};
#[cfg(feature = "mcap")]
pub use mcap::{McapReport, export_mcap};
pub use model::array::Array;
pub use model::clock::{ClockOrder, VectorClock};
pub use model::diff::{ChangeKind, NodeChange};
pub use model::divergence::Divergence;
pub use model::dtype::Dtype;
pub use model::graph::SceneGraph;
pub use model::hash::ContentHash;
pub use model::ids::{generate_message_id, generate_uuid};
pub use model::limits::{MAX_MESSAGE_BYTES, MAX_NESTING};
pub use model::message::Message;
pub use model::node::SceneNode;
pub use model::number::Integer;
pub use model::object::Object;
pub use model::operation::{NOWHERE, Operation};
pub use model::otype::OpType;
pub use model::state::{ClientState, EditBuffer, JournalEntry, Snapshot};
pub use model::tensor::Tensor;
pub use model::text::Text;
pub use model::value::Value;
#[cfg(feature = "sync")]
pub use remote::{Remote, Synced, Syncer};
pub use storage::FORMAT_VERSION;
#[cfg(feature = "_fuzzing")]
#[doc(hidden)]
pub use storage::fuzzing;
#[cfg(unix)]
pub use storage::io::os::fork::ForkGuard;
pub use store::api::commit_options::CommitOptions;
pub use store::api::exchange::Messages;
pub use store::api::follow::Follower;
pub use store::api::history::{Entries, Entry};
pub use store::api::info::{Info, RemoteInfo};
pub use store::api::marks::Mark;
pub use store::api::moment::Moment;
pub use store::api::operations::{Operations, StoredOperation};
pub use store::api::playback::{Frame, Playback};
pub use store::api::series::{Sample, Series};
pub use store::api::session::Session;
pub use store::api::store::{Imported, Store};
pub use store::engine::events::{Event, Events};
pub use store::engine::receipt::Receipt;
pub use store::engine::tally::Appended;
pub use store::maintenance::clip::Clipped;
pub use store::options::Options;
pub use store::repair::salvage::{Loss, Salvaged};
pub use store::repair::verify::Verified;
pub use store::retention::{PruneReport, PruneStop, Retention};
pub use time::Time;
pub use time::axis::Axis;
pub use wire::form::DictForm;
pub use wire::reader::MessageReader;

/// Runs the README's examples.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

/// Runs the examples of the released guides.
#[cfg(doctest)]
#[doc = include_str!("../tests/released/format_1/rust.md")]
#[doc = include_str!("../tests/released/format_2/rust.md")]
#[doc = include_str!("../tests/released/format_2/readme.md")]
struct ReleasedGuides;
