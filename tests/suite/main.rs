//! The tests of the public API, in one binary so that they link once.

mod operations;
mod operations_graph;
mod wire;
mod wire_limits;
mod wire_reader;
mod wire_round_trip;
