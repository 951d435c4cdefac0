//! What the store must do on the simulated machine.

mod ages;
mod capacity;
mod checkpoints;
#[cfg(unix)]
mod clients;
mod costs;
mod divergence;
mod exports;
mod failures;
mod file_systems;
mod following;
#[cfg(unix)]
mod handover;
mod lateness;
mod migration;
mod panics;
mod power;
mod recovery;
mod syncs;
mod tracks;
