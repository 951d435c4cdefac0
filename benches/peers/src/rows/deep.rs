//! Single calls that reach far back: a fresh client, a long run of undos, and a deep replay's effect
//! on other writers.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, Result, ensure};
use scenelog::{Message, Operation, Options, Store, VectorClock};

use super::scratch;
use super::stage::Stage;
use crate::contestants::STORE;
use crate::generate::Writer;
use crate::measure::{interleave, median, quantile, timed};
use crate::report::{Report, Unit, grouped};
use crate::settings::Settings;
use crate::workload::{BATCH, NODES};

/// One message in ten gives the root a child, and the others move the last.
fn growing(writer: &mut Writer) -> Message {
    let key = format!("n{}", writer.sequence / 10);
    writer.message([match writer.sequence % 10 {
        0 => Operation::node_insert(key, "Box"),
        n => Operation::vector3_set(key, "position", [n as f64, 0.5, 1.0]),
    }])
}

/// After a reopen, new sessions each insert a node at Lamport time 1, and edit it at 2.
pub fn fresh_client(settings: &Settings, report: &mut Report) -> Result<()> {
    for count in [200_000, 2_000_000].map(|count| settings.size(count)) {
        let (folder, mut writer) = (scratch(settings)?, Writer::new("sim"));
        let path = folder.path().join(STORE);
        Store::open(&path)?.append_stream((0..count).map(|_| Ok(growing(&mut writer))))?;
        let (store, mut samples) = (Store::open(&path)?, [const { Vec::new() }; 3]);
        for tab in (0..10 * settings.rounds()).map(|n| format!("tab {n:03}")) {
            let ops = [Operation::node_insert(&tab, "Box"), Operation::number_add(&tab, "x", 1)];
            let late = (1..).zip(ops).map(|(n, op)| {
                Message::new(
                    format!("{tab}:{n}"),
                    &tab,
                    VectorClock::from([(&tab, n)]),
                    n,
                    0.0,
                    [op],
                )
            });
            let messages = [Ok(growing(&mut writer))].into_iter().chain(late);
            for (message, samples) in messages.zip(&mut samples) {
                samples.push(timed(|| store.append(message?))?.1);
            }
            let graph = store.graph();
            let place = graph.children("scene").position(|child| child.key() == tab);
            ensure!(place == Some(samples[0].len()), "{tab} is out of place");
            ensure!(graph.property(&tab, "x").is_some(), "{tab} was not edited");
        }
        let [in_order, insert, edit] = samples.map(median);
        for (name, seconds) in [("inserts a node", insert), ("edits it", edit)] {
            let name = format!("A fresh client, after {} entries, {name}", grouped(count));
            let work = report.work(&name, Unit::Seconds, seconds);
            work.against("An append in order", in_order);
        }
    }
    Ok(())
}

/// The seconds that it takes to undo `count` edits of one number, and to redo them.
fn undo_and_redo(store: Store, count: usize) -> Result<[f64; 2]> {
    let mut session = store.session("editor")?;
    for _ in 0..count {
        session.edit(Operation::number_add("scene", "x", 1))?;
        session.commit()?;
    }
    store.checkpoint()?;
    let edited = store.graph();
    let mut all = |step: fn(&mut scenelog::Session) -> scenelog::Result<Option<_>>| {
        timed(|| (0..count).try_for_each(|_| step(&mut session)?.map(drop).context("none is left")))
    };
    let ((), undoing) = all(scenelog::Session::undo)?;
    ensure!(store.graph().property("scene", "x").is_none(), "an edit was not undone");
    let ((), redoing) = all(scenelog::Session::redo)?;
    ensure!(store.graph() == edited, "an edit was not redone");
    Ok([undoing, redoing])
}

/// One session adds to a number, checkpoints, undoes every edit, and redoes them. Each step is a
/// commit.
pub fn undo_runs(settings: &Settings, report: &mut Report) -> Result<()> {
    let count = settings.size(3000);
    for (place, is_on_disk) in [("", true), (", in memory", false)] {
        let samples = interleave(settings.rounds(), &[count, count / 10], |count| {
            let folder = scratch(settings)?;
            let path = folder.path().join(STORE);
            undo_and_redo(if is_on_disk { Store::open(path) } else { Store::in_memory() }?, *count)
        })?;
        for (index, verb) in ["Undoing", "Redoing"].into_iter().enumerate() {
            let [all, tenth] = [0, 1].map(|side| median(samples[side].iter().map(|s| s[index])));
            let name = format!("{verb} {} edits one by one{place}", grouped(count));
            report.work(&name, Unit::Seconds, all).against("A tenth as many", tenth);
        }
    }
    Ok(())
}

/// Lone appends while another thread stores a message that makes every node replay from the start.
pub fn beside_a_replay(settings: &Settings, report: &mut Report) -> Result<()> {
    let count = settings.size(2_000_000).max(10 * BATCH);
    let mut stage = Stage::new(settings, Options::new(), NODES, count)?;
    let (store, mut tardy) = (stage.store.clone(), Writer::new("early"));
    let samples = interleave(settings.slow_rounds(), &[true, false], |is_busy| {
        stage.settle()?;
        // It creates the node before the message that did, so every node is replayed.
        let key = format!("n{}", tardy.sequence);
        tardy.lamport_time = 0;
        let late = tardy.message([Operation::node_insert(&key, "Sphere")]);
        let (is_done, mut seconds) = (AtomicBool::new(false), Vec::new());
        std::thread::scope(|scope| {
            let replay = scope.spawn(|| {
                let appended = is_busy.then(|| store.append(late)).transpose();
                is_done.store(true, Relaxed);
                appended
            });
            while !is_done.load(Relaxed) || (!is_busy && seconds.len() < 2000) {
                seconds.push(stage.append()?);
            }
            replay.join().ok().context("the replay panicked")??;
            anyhow::Ok(())
        })?;
        let is_sphere = store.graph().node(&key).is_some_and(|node| node.tag() == "Sphere");
        ensure!(is_sphere == *is_busy, "the late insert has not taken effect");
        Ok(seconds)
    })?;
    let name = format!("Append while {} entries are replayed", grouped(count));
    for (measure, share) in [("p99", 0.99), ("slowest", 1.0)] {
        let [busy, quiet] = [0, 1].map(|side| quantile(samples[side].concat(), share));
        report
            .work(&format!("{name}: {measure}"), Unit::Seconds, busy)
            .against("With no replay", quiet);
    }
    Ok(stage.store.close()?)
}
