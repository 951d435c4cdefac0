//! The scene graph: its nodes, and what can be worked out from one graph or two.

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
pub(crate) mod trace;
