//! The tests of the public API, in one binary so that they link once.

#[cfg(all(feature = "cli", unix))]
mod cli;
mod damage;
mod export;
mod files;
mod golden;
mod order;
mod query;
mod retention;
mod scene;
mod store;
mod support;
#[cfg(feature = "sync")]
mod sync;
mod text;
mod wire;
