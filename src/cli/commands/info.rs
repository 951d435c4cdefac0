//! `scenelog info`.

use std::path::PathBuf;

use crate::cli::prelude::{Access, Console, Outcome, divergence, preview, with_store};
use crate::cli::units::{count, number, size, time};
use crate::{DictForm, Object, RemoteInfo, SceneGraph, Value};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  scenelog info run.scenelog
  scenelog info run.scenelog --json > have.json     # for a peer's `export --since`

Two stores hold the same scene if their content hashes are equal.")]
pub struct Info {
    /// The store's folder
    store: PathBuf,

    /// Print one JSON object, with the whole clocks
    #[arg(long)]
    json: bool,
}

impl Info {
    pub fn run(self, console: &mut Console) -> Outcome {
        let (info, graph) =
            with_store(&self.store, Access::Read, console, |s, _| Ok((s.info(), s.graph())))?;
        if self.json { print_json(&info, &graph, console) } else { print(&info, &graph, console) }
    }
}

pub fn bytes_on_disk(info: &crate::Info) -> u64 {
    info.journal_bytes + info.snapshot_bytes + info.history_bytes
}

fn remote_json(remote: &RemoteInfo) -> Value {
    Value::from(Object::from([
        ("url", Value::from(remote.url.as_str())),
        ("toSend", remote.to_send.into()),
        ("toTake", remote.to_take.into()),
        ("reachedAt", remote.reached_at.into()),
        ("error", remote.error.as_deref().into()),
    ]))
}

fn print_json(info: &crate::Info, graph: &SceneGraph, console: &mut Console) -> Outcome {
    console.fields([
        ("entries", info.entries.into()),
        ("folded", info.folded.into()),
        ("earliestPosition", info.earliest_position.into()),
        ("unacknowledged", info.unacknowledged.into()),
        ("entriesSinceCheckpoint", info.tail_entries.into()),
        ("nodes", info.nodes.into()),
        ("contentHash", graph.content_hash().to_string().into()),
        ("have", info.have.to_value()),
        ("vectorClock", info.vector_clock.to_value()),
        ("lamportTime", info.lamport_time.into()),
        ("formatVersion", info.format_version.into()),
        ("bytes", bytes_on_disk(info).into()),
        ("journalBytes", info.journal_bytes.into()),
        ("snapshotBytes", info.snapshot_bytes.into()),
        ("historyBytes", info.history_bytes.into()),
        ("recovered", info.recovered.into()),
        ("besideWriter", info.beside_writer.into()),
        ("behindWriter", info.behind_writer.into()),
        ("remote", info.remote.as_ref().map(remote_json).into()),
        ("divergences", divergence::json(&info.divergences)),
    ])
}

fn print(info: &crate::Info, graph: &SceneGraph, console: &mut Console) -> Outcome {
    let mut row = |label: &str, text: String| console.line(format!("{label:18}{text}"));
    row("entries", number(info.entries))?;
    if info.folded > 0 {
        let (folded, earliest) = (number(info.folded), info.earliest_position);
        row("  folded", format!("{folded}; the earliest position to show is {earliest}"))?;
    }
    row("  unacknowledged", number(info.unacknowledged))?;
    row("  since snapshot", number(info.tail_entries))?;
    let removed = graph.nodes().filter(|node| node.is_deleted()).count() as u64;
    row("nodes", format!("{}, with {}", number(info.nodes as u64), count(removed, "tombstone")))?;
    row("content hash", graph.content_hash().to_string())?;
    row("Lamport time", number(info.lamport_time))?;
    let have = Vec::from_iter(info.have.iter().map(|(id, last)| format!("{id}:{last}")));
    let have = preview::names(have.iter().map(String::as_str), false);
    row("have", if have.is_empty() { "nothing".into() } else { have })?;
    row("size", size(bytes_on_disk(info)))?;
    row("  journal", size(info.journal_bytes))?;
    row("  snapshot", size(info.snapshot_bytes))?;
    row("  history", size(info.history_bytes))?;
    row("format", info.format_version.to_string())?;
    if let Some(remote) = &info.remote {
        row("remote", remote.url.clone())?;
        row("  to send", number(remote.to_send))?;
        let known = |at| format!("{}, as of {}", number(remote.to_take), time(at));
        row(
            "  to take",
            remote.reached_at.map_or("unknown: it has not been reached".into(), known),
        )?;
        remote.error.iter().try_for_each(|error| row("  last error", error.clone()))?;
    }
    if !info.divergences.is_empty() {
        row("diverged", divergence::HEADING.into())?;
        info.divergences.iter().try_for_each(|cause| row("  because", cause.to_string()))?;
        row("  the way back", divergence::way_back(&info.divergences).into())?;
    }
    if info.beside_writer {
        row("writer", "another process has the store open".into())?;
    }
    if info.recovered {
        row("last writer", "did not close the store; all that it acknowledged is here".into())?;
    }
    Ok(())
}
