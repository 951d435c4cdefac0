//! The real store on a simulated disk that loses power and fails. docs/durability.md has the
//! commands.
//!
//! `medium` and `disk` are the machine, `model` says what a store must hold, `workload` makes up
//! actions, `world` runs them, and `cut` judges what a power cut leaves. `scenarios`, `seeded`,
//! `threaded` and `tripwire` are further tools, and the other modules are tests.

mod checkpoints;
mod cut;
mod disk;
mod failures;
mod file_systems;
mod medium;
mod model;
mod panics;
mod power;
mod recovery;
mod scenarios;
pub(crate) mod seeded;
mod syncs;
mod threaded;
pub(crate) mod tripwire;
mod workload;
mod world;
