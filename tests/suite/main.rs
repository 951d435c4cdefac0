//! The tests of the public API, in one binary so that they link once.

#[cfg(all(feature = "cli", unix))]
mod cli;
#[cfg(all(feature = "cli", unix))]
mod cli_append;
#[cfg(all(feature = "cli", unix))]
mod cli_exchange;
#[cfg(all(feature = "cli", unix))]
mod cli_history;
#[cfg(all(feature = "cli", unix))]
mod cli_upkeep;
mod crash;
mod damage;
mod damage_specimen;
mod damage_tools;
mod events;
mod golden;
mod growth;
mod history;
mod law;
mod network;
mod operations;
mod operations_graph;
mod session;
mod store;
mod support;
mod transfer;
mod wire;
mod wire_limits;
mod wire_reader;
mod wire_round_trip;
