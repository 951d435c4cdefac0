//! A crash-safe embedded store for vuer's CRDT scene graphs.
//!
#![doc = include_str!("../docs/rust.md")]
#![deny(missing_docs)]
#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

/// Implements `Debug` for a type that hides its contents, apart from the listed fields.
macro_rules! opaque_debug {
    ($type:ident $(, $field:ident)*) => {
        impl std::fmt::Debug for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($type))
                    $(.field(stringify!($field), &self.$field))*
                    .finish_non_exhaustive()
            }
        }
    };
}

mod apply;
#[cfg(feature = "cli")]
#[doc(hidden)] // For the binary and the Python package; not part of the API.
pub mod cli;
mod collections;
mod error;
mod export;
mod ledger;
mod limits;
mod message;
mod order;
mod platform;
mod query;
#[cfg(feature = "record")]
#[doc(hidden)] // For the Python package; not part of the API.
pub mod record;
#[cfg(feature = "sync")]
mod remote;
mod scene;
#[cfg(test)]
mod simulator;
mod storage;
mod store;
mod time;
mod value;
#[cfg(feature = "record")]
#[doc(hidden)] // For the Python package; not part of the API.
pub mod view;
mod wire;

pub use apply::dispatch::{OperationMeta, apply_operation};
pub use apply::note::Note;
pub use apply::replay::{
    apply_message, apply_message_mut, apply_messages, apply_messages_mut, rebuild_graph,
};
#[cfg(feature = "arrow")]
pub use arrow_array;
pub use error::{Error, Malformed, Result, Skip};
pub use export::clip::Clipped;
#[cfg(feature = "parquet")]
pub use export::dataset::{
    DatasetFormat, DatasetOptions, DatasetReport, Gap, LeftOut, export_dataset,
};
#[cfg(feature = "mcap")]
pub use export::mcap::{McapReport, export_mcap, import::import_mcap};
pub use ledger::divergence::Divergence;
pub use limits::{MAX_MESSAGE_BYTES, MAX_NESTING};
pub use message::Message;
pub use message::ids::{generate_message_id, generate_uuid};
pub use message::operation::{NOWHERE, Operation};
pub use message::otype::OpType;
pub use message::vector_clock::{ClockOrder, VectorClock};
#[doc(hidden)] // For the Python package; not part of the API.
pub use query::columns::cells::Stacked;
pub use query::episodes::{Episode, EpisodeState};
pub use query::follow::Follower;
pub use query::history::Entries;
pub use query::marks::Mark;
pub use query::moment::Moment;
pub use query::operations::{Operations, StoredOperation};
pub use query::playback::{Frame, Playback};
pub use query::series::{Sample, Series};
#[cfg(feature = "arrow")]
pub use query::table::arrow::Batches;
pub use query::table::request::{Column, TableOptions};
pub use query::table::{Row, Rows, Table};
pub use query::tracks::Track;
#[cfg(feature = "sync")]
pub use remote::{Remote, Synced, Syncer};
pub use scene::client_state::{ClientState, EditBuffer, JournalEntry, Snapshot};
pub use scene::diff::{ChangeKind, NodeChange};
pub use scene::graph::SceneGraph;
pub use scene::hash::ContentHash;
pub use scene::node::SceneNode;
pub use storage::FORMAT_VERSION;
#[cfg(feature = "_fuzzing")]
#[doc(hidden)]
pub use storage::fuzzing;
#[cfg(unix)]
pub use storage::io::os::fork::ForkGuard;
pub use store::api::commit_options::CommitOptions;
pub use store::api::entry::Entry;
pub use store::api::exchange::Messages;
pub use store::api::info::{Info, RemoteInfo};
#[doc(hidden)]
pub use store::api::logger::Logger;
pub use store::api::session::Session;
pub use store::api::store::{Imported, Store};
pub use store::engine::events::{Event, Events};
pub use store::engine::receipt::Receipt;
pub use store::engine::tally::Appended;
pub use store::options::Options;
pub use store::repair::salvage::{Loss, Salvaged};
pub use store::repair::verify::Verified;
pub use store::retention::{PruneReport, PruneStop, Retention};
#[doc(hidden)] // For the tests; not part of the API.
pub use time::axis::Axis;
pub use time::unit::Time;
pub use value::Value;
pub use value::array::Array;
pub use value::dtype::Dtype;
pub use value::number::Integer;
pub use value::object::Object;
pub use value::tensor::Tensor;
pub use value::text::Text;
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
