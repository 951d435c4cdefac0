//! Reading a store's past.

pub mod followers;

pub mod excerpts;

pub mod time;

pub mod series;

pub mod node_reads;

pub mod marks;

pub mod history;

pub mod track_model;

#[cfg(feature = "record")]
pub mod timeline;
