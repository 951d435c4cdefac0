//! Values, operations and graphs, without a store around them.

pub mod tensors;

pub mod placement;

pub mod operations_graph;

pub mod operations;

pub mod moves;

pub mod growth;

pub mod collections;
