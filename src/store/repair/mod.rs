//! Checking a store's files, and saving what is readable of damaged ones.

mod gaps;
mod graphs;
mod reconstruct;
pub(crate) mod salvage;
pub(crate) mod verify;
