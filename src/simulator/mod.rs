//! The real store on a simulated disk that loses power and fails. docs/durability.md has the
//! commands.
//!
//! `inode`, `medium`, `disk` and `handle` are the machine. `model` says what a store must hold, with
//! `arrival` for one kind of prune. `messages` and `workload` make up actions, `world` runs them, and
//! `cut` judges what a power cut leaves. `account`, `reached`, `recording`, `scenarios`, `seeded`,
//! `threaded`, `tripwire`, `work` and `writers` are further tools, and the other modules are tests.

mod account;
mod arrival;
mod cut;
pub(crate) mod machine;
mod messages;
mod model;
mod reached;
mod recording;
mod scenarios;
pub(crate) mod seeded;
pub(crate) mod small;
#[cfg(feature = "sync")]
mod sync;
pub(crate) mod tests;
mod threaded;
pub(crate) mod tripwire;
pub(crate) mod work;
mod workload;
mod world;
mod writers;
