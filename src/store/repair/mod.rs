//! `verify` checks a store's files, with `graphs` for the archived graphs. `salvage` saves what is
//! readable of a damaged store, as `reconstruct` rebuilds it around the lost positions in `gaps`.

mod gaps;
mod graphs;
mod reconstruct;
pub(crate) mod salvage;
pub(crate) mod verify;
