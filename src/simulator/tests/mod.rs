//! What the store must do on the simulated machine.

pub(crate) mod ages;
pub(crate) mod capacity;
pub(crate) mod checkpoints;
pub(crate) mod costs;
pub(crate) mod divergence;
pub(crate) mod failures;
pub(crate) mod file_systems;
pub(crate) mod following;
pub(crate) mod lateness;
pub(crate) mod migration;
pub(crate) mod panics;
pub(crate) mod power;
pub(crate) mod recovery;
pub(crate) mod syncs;
