//! Clips and MCAP files.

pub mod mcap;

pub mod clips;
