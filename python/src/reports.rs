//! What a store's calls return, as the fields of the classes in `_results.py`.

use scenelog::{
    Appended, Divergence, Entry, Frame, Info, Mark, Note, PruneReport, Receipt, RemoteInfo, Synced,
};

use crate::output::to_python;

fn kind(note: &Note) -> &'static str {
    match note {
        Note::Skipped(_) => "skipped",
        Note::Superseded => "superseded",
        Note::StillRemoved => "still_removed",
        Note::Unattached => "unattached",
        Note::TargetFolded => "target_folded",
        Note::Rounded => "rounded",
        Note::NotMoved => "not_moved",
        Note::NotAttached(_) => "not_attached",
        _ => "other",
    }
}

/// The id of the first message that caused it, and how many did.
fn culprits(divergence: &Divergence) -> (Option<&str>, u64) {
    match divergence {
        Divergence::Conflict { id, messages, .. }
        | Divergence::Late { id, messages, .. }
        | Divergence::Undo { id, messages, .. } => (Some(id), *messages),
        _ => (None, 0),
    }
}

to_python! { py;
    receipt: Receipt => (
        receipt.message.id(), receipt.position,
        Vec::from_iter(receipt.notes.iter().map(|(index, note)| (index, kind(note), note.to_string()))),
        receipt.behind_base, receipt.undone, receipt.rounded,
    );
    all: Appended => (all.stored, all.duplicates, all.skipped_operations, all.behind_base);
    entry: Entry => (
        entry.message.to_python(py)?, entry.ack, entry.deleted_at,
        entry.position, &entry.description,
    );
    frame: Frame => (frame.entry.to_python(py)?, &frame.changed_keys, frame.graph.to_python(py)?);
    mark: Mark => (mark.position, mark.timestamp, &mark.label);
    report: PruneReport => (
        report.folded, report.kept, report.stopped_by.as_ref().map(ToString::to_string),
    );
    info: Info => ((
        info.entries, info.folded, info.earliest_position, info.nodes, info.unacknowledged,
        info.lamport_time, info.vector_clock.to_python(py)?,
        info.journal_bytes + info.snapshot_bytes + info.history_bytes, info.format_version,
        info.recovered, info.beside_writer, info.checkpoint_error.as_ref().map(ToString::to_string),
    ), info.behind_writer, info.store_id, info.remote.to_python(py)?, info.divergences.to_python(py)?);
    remote: RemoteInfo => (
        &remote.url, remote.to_send, remote.to_take, remote.reached_at, &remote.error,
    );
    divergence: Divergence => {
        let (id, messages) = culprits(divergence);
        (divergence.kind(), id, messages, divergence.to_string())
    };
    synced: Synced => (
        synced.sent, synced.taken, synced.to_send, synced.to_take, synced.sent_bytes,
        synced.taken_bytes, synced.requests, synced.upload_only, synced.divergences.to_python(py)?,
    );
}
