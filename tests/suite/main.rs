//! The tests of the public API, in one binary so that they link once.

mod backlog;
mod by_arrival;
mod by_size;
#[cfg(all(feature = "cli", unix))]
mod cli_files;
#[cfg(all(feature = "cli", unix))]
mod cli_follow;
#[cfg(all(feature = "cli", unix))]
mod cli_manual;
#[cfg(all(feature = "cli", unix))]
mod cli_merge;
#[cfg(all(feature = "cli", unix))]
mod cli_moves;
#[cfg(all(feature = "cli", unix))]
mod cli_series;
#[cfg(all(feature = "cli", unix))]
mod cli_sync;
#[cfg(all(feature = "cli", unix))]
mod cli_tensors;
mod clips;
mod clocks;
mod collections;
mod damage;
mod damage_isolation;
mod damage_journal;
mod damage_salvage;
mod damage_specimen;
mod damage_tools;
mod damage_wreck;
mod deferred_commits;
mod excerpts;
mod files;
mod folders;
mod followers;
mod frozen;
mod golden;
mod golden_migration;
mod golden_writers;
mod large_values;
mod late;
mod late_structure;
mod logging;
mod marks;
mod mcap_export;
mod moves;
mod node_reads;
mod placement;
mod readers;
mod rounding;
mod series;
mod streams;
#[cfg(feature = "sync")]
mod sync;
#[cfg(feature = "sync")]
mod sync_background;
#[cfg(feature = "sync")]
mod sync_crowd;
#[cfg(feature = "sync")]
mod sync_damage;
#[cfg(feature = "sync")]
mod sync_divergence;
#[cfg(feature = "sync")]
mod sync_golden;
#[cfg(feature = "sync")]
mod sync_http;
#[cfg(feature = "sync")]
mod sync_mock;
#[cfg(feature = "sync")]
mod sync_retention;
#[cfg(feature = "sync")]
mod sync_settings;
#[cfg(feature = "sync")]
mod sync_site;
mod tensors;
mod tensors_wire;
mod volumes;
mod wire_forms;

// The compatibility suite, which never changes: see `frozen`.

#[cfg(all(feature = "cli", unix))]
#[path = "../compat/cli.rs"]
mod cli;
#[cfg(all(feature = "cli", unix))]
#[path = "../compat/cli_append.rs"]
mod cli_append;
#[cfg(all(feature = "cli", unix))]
#[path = "../compat/cli_exchange.rs"]
mod cli_exchange;
#[cfg(all(feature = "cli", unix))]
#[path = "../compat/cli_history.rs"]
mod cli_history;
#[cfg(all(feature = "cli", unix))]
#[path = "../compat/cli_upkeep.rs"]
mod cli_upkeep;
#[path = "../compat/crash.rs"]
mod crash;
#[path = "../compat/events.rs"]
mod events;
#[path = "../compat/growth.rs"]
mod growth;
#[path = "../compat/history.rs"]
mod history;
#[path = "../compat/law.rs"]
mod law;
#[path = "../compat/network.rs"]
mod network;
#[path = "../compat/operations.rs"]
mod operations;
#[path = "../compat/operations_graph.rs"]
mod operations_graph;
#[path = "../compat/session.rs"]
mod session;
#[path = "../compat/store.rs"]
mod store;
#[path = "../compat/support/mod.rs"]
mod support;
#[path = "../compat/transfer.rs"]
mod transfer;
#[path = "../compat/wire.rs"]
mod wire;
#[path = "../compat/wire_limits.rs"]
mod wire_limits;
#[path = "../compat/wire_reader.rs"]
mod wire_reader;
#[path = "../compat/wire_round_trip.rs"]
mod wire_round_trip;
