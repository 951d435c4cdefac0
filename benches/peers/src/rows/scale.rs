//! The same edit in something large and in something small.

use anyhow::Result;
use scenelog::{Message, Store, apply_message_mut};

use super::scratch;
use crate::contestants::STORE;
use crate::generate::{Poses, keystrokes};
use crate::measure::{interleave, median, timed};
use crate::plain;
use crate::report::{Report, Unit, grouped};
use crate::settings::Settings;
use crate::workload::{BATCH, Workload};

/// A sync can hide much, so the same edits are also timed through `apply_message_mut` alone.
pub fn edits(settings: &Settings, report: &mut Report) -> Result<()> {
    let edits = settings.size(1000);

    let lengths = [1_000_000, 10_000].map(|length| settings.size(length));
    let texts = lengths.map(|length| keystrokes(length).take(1 + edits).collect());
    let [large, small] = lengths.map(|length| format!("a {}-byte text", grouped(length)));
    compare(
        settings,
        report,
        [&format!("A keystroke in {large}"), &format!("In {small}")],
        texts,
        edits,
    )?;

    let sizes = [100_000, 1000].map(|nodes| settings.size(nodes));
    let scenes = sizes.map(|n| Poses::new(n).take(n.div_ceil(1000) + n + edits).collect());
    let [large, small] = sizes.map(|nodes| format!("a {}-node scene", grouped(nodes)));
    compare(
        settings,
        report,
        [&format!("An edit in {large}"), &format!("In {small}")],
        scenes,
        edits,
    )
}

fn compare(
    settings: &Settings,
    report: &mut Report,
    [work, against]: [&str; 2],
    [large, small]: [Vec<Message>; 2],
    edits: usize,
) -> Result<()> {
    let workloads = [Workload::plain(large)?, Workload::plain(small)?];
    let samples = interleave(settings.rounds(), &workloads, |w| time_edits(settings, w, edits))?;
    let ways = [(0, "while a reader holds a graph"), (1, "applied without a store")];
    for (index, how) in ways {
        let [large, small] = [0, 1].map(|side| median(samples[side].iter().map(|s| s[index])));
        report.work(&format!("{work}, {how}"), Unit::Seconds, large).against(against, small);
    }
    Ok(())
}

/// The median seconds for one of the last `edits` messages: appended durably, and only applied.
/// The graph from before each edit is held until the edit is done.
fn time_edits(settings: &Settings, workload: &Workload, edits: usize) -> Result<[f64; 2]> {
    let (setup, edits) = workload.messages.split_at(workload.messages.len() - edits);
    let folder = scratch(settings)?;
    let store = Store::open(folder.path().join(STORE))?;
    for batch in setup.chunks(BATCH) {
        store.append_batch(batch.iter().cloned())?;
    }
    store.checkpoint()?;

    let (mut graph, mut appended, mut applied) = (store.graph(), Vec::new(), Vec::new());
    for edit in edits {
        let _held = store.graph();
        appended.push(timed(|| store.append(edit.clone()))?.1);
    }
    workload.check_store(&store)?;
    store.close()?;
    for edit in edits {
        let _held = graph.clone();
        applied.push(timed(|| apply_message_mut(&mut graph, edit))?.1);
    }
    workload.check_scene(&plain::read(&graph)?, workload.messages.len())?;
    Ok([median(appended), median(applied)])
}
