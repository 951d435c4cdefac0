//! A vuer page as a graph, in both directions.
//!
//! ```text
//! event loop --commands--> tracker --jobs--> writer --> store
//! ```
//!
//! The app's event loop only gives each WebSocket frame to the `recorder`, which stamps it. The
//! `tracker` thread reads the frame (`event`, `raw`), applies it to its model of the `page`, and
//! has the `mirror` turn the change into operations. The `writer` thread commits those. The threads
//! have only what is in `shared`, and leave their warnings in the `status` for the app to fetch.
//!
//! `layout` says how an element is stored as a node, and reads it back for the viewer and for
//! `restore`. `keys` chooses the node, `size` keeps to a message's limits, and `start` has the
//! scene that a new page begins with. `inputs` gives what a page sends its node, and `clock` its
//! time, by the frames `ahead`. `files` finds the addresses of models, and `logged` spares the nodes
//! of other sessions.

mod ahead;
mod clock;
mod event;
mod files;
mod inputs;
mod keys;
pub mod layout;
mod logged;
mod mirror;
mod options;
mod page;
mod queue;
mod raw;
mod recorder;
mod shared;
mod size;
mod start;
mod status;
mod tracker;
mod writer;

pub use event::LISTS;
pub use options::{Client, Options, Patterns, Quirks};
pub use recorder::Recorder;
pub use shared::Command;
