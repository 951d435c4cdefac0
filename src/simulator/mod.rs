//! The real store on a simulated disk that loses power and fails. docs/durability.md has the
//! commands.
//!
//! `machine` is the disk. `model` says what a store must hold, with `arrival` for one kind of prune.
//! `messages` and `workload` make up actions, `world` runs them, and `cut` judges what a power cut
//! leaves. The other files here are further tools. The tests are in `tests` and `sync`.

mod account;
mod arrival;
mod cut;
mod internals;
mod machine;
mod messages;
mod model;
mod reached;
mod recording;
mod scenarios;
pub(crate) mod seeded;
pub(crate) mod small;
#[cfg(feature = "sync")]
mod sync;
mod tests;
mod threaded;
pub(crate) mod tripwire;
pub(crate) mod work;
mod workload;
mod world;
mod writers;
