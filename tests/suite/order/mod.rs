//! Late messages, undos and duplicates: the scene depends only on which messages are stored.

pub mod streams;

pub mod wild_counters;

pub mod rounding;

pub mod network;

pub mod late_structure;

pub mod late;

pub mod model;
