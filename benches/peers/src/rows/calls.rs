//! Every public call that reads history, on a store and on one ten times as long.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use scenelog::{Operation, Retention, Store};

use super::scratch;
use crate::contestants::STORE;
use crate::generate::Writer;
use crate::measure::{interleave, median, timed};
use crate::offline::two_rates;
use crate::report::{Report, Unit, grouped};
use crate::settings::Settings;

/// It is given the store, the position of its middle, and an empty folder. It returns how much it read.
type Call = fn(&Store, u64, &Path) -> Result<usize>;

fn count<T>(items: impl Iterator<Item = scenelog::Result<T>>) -> Result<usize> {
    Ok(items.map(|item| item.map(|_| 1)).sum::<scenelog::Result<usize>>()?)
}

/// These return as much from any store.
const BOUNDED: [(&str, Call); 9] = [
    ("`entries`: 1,000", |store, middle, _| count(store.entries(middle..middle + 1000))),
    ("`graph_at`", |store, middle, _| Ok(store.graph_at(middle)?.node_count())),
    ("`graph_at_time`", |store, middle, _| {
        let entry = store.entries(middle..).next().context("no entry")??;
        Ok(store.graph_at_time(entry.message.timestamp())?.node_count())
    }),
    ("`diff`", |store, middle, _| Ok(store.diff(middle / 2, middle)?.len())),
    ("`playback`: 10,000 frames", |store, middle, _| count(store.playback(middle)?.take(10_000))),
    ("`messages_since`: the last 1,000", |store, _, _| {
        let mut have = store.have();
        have.set("fast", have.get("fast") - 1000);
        count(store.messages_since(&have)?)
    }),
    ("`Session::outbox`: one old message", |store, _, _| {
        Ok(store.session("editor")?.outbox()?.len())
    }),
    ("An old duplicate", |store, middle, _| {
        let entry = store.entries(middle..).next().context("no entry")??;
        Ok(store.append(entry.message)?.is_duplicate().into())
    }),
    ("Undo and redo of the first entry", |store, _, _| {
        Ok([store.undo_for("editor")?, store.redo_for("editor")?].iter().flatten().count())
    }),
];

/// These return or copy a share of it.
const LINEAR: [(&str, Call); 4] = [
    ("`entries`: all", |store, _, _| count(store.entries(..))),
    ("`operations` of one node", |store, _, _| count(store.operations("s1", ..))),
    ("`client_state`", |store, _, _| Ok(store.client_state("editor")?.journal.len())),
    ("`backup`", |store, _, folder| Ok(store.backup(folder.join(STORE))? as usize)),
];

fn measure(settings: &Settings, entries: usize) -> Result<Vec<f64>> {
    let folder = scratch(settings)?;
    let path = folder.path().join(STORE);
    let mut session = Store::open(&path)?.session("editor")?;
    session.edit(Operation::number_add("scene", "x", 1))?;
    session.commit()?;
    session.store().append_stream(two_rates(entries).into_iter().map(Ok))?;
    session.store().close()?;
    let sample = |(name, call): &(&str, Call)| {
        let (store, spare) = (Store::open(&path)?, scratch(settings)?);
        let (read, seconds) = timed(|| call(&store, entries as u64 / 2, spare.path()))?;
        ensure!(read > 0, "{name} gave nothing");
        Ok(seconds)
    };
    let figure = |call| {
        Ok(median((0..settings.slow_rounds()).map(|_| sample(call)).collect::<Result<Vec<_>>>()?))
    };
    LINEAR.iter().chain(&BOUNDED).map(figure).collect()
}

/// The seconds that it takes to prune a cup's moves, each to a new parent.
fn prune_moves(settings: &Settings, count: usize) -> Result<f64> {
    let (folder, mut writer) = (scratch(settings)?, Writer::new("robot"));
    let store = Store::open(folder.path().join(STORE))?;
    store.append(writer.message([Operation::node_insert("cup", "Box")]))?;
    store.append_stream((0..count).map(|n| n.to_string()).map(|shelf| {
        let put = Operation::node_move("cup").with_parent(&shelf);
        Ok(writer.message([Operation::node_insert(shelf, "Box"), put]))
    }))?;
    store.checkpoint()?;
    let (report, seconds) = timed(|| store.prune(Retention::entries(1)))?;
    ensure!(report.folded == count as u64, "some moves stay");
    Ok(seconds)
}

/// Each call is the first after an open, on a store that two writers filled at rates of 100 to 1.
pub fn history(settings: &Settings, report: &mut Report) -> Result<()> {
    let entries = settings.size(2_000_000);
    let figures = measure(settings, entries)?.into_iter().zip(measure(settings, entries / 10)?);
    for ((name, _), (long, short)) in LINEAR.iter().chain(&BOUNDED).zip(figures) {
        let name = format!("{name}, in {} entries", grouped(entries));
        report.work(&name, Unit::Seconds, long).against("In a tenth as many", short);
    }
    let moves = settings.size(100_000);
    let samples =
        interleave(settings.slow_rounds(), &[moves, moves / 10], |n| prune_moves(settings, *n))?;
    let [all, tenth] = [0, 1].map(|side| median(samples[side].iter().copied()));
    let name = format!("A prune of {} moves, each to a new parent", grouped(moves));
    report.work(&name, Unit::Seconds, all).against("A tenth as many", tenth);
    Ok(())
}
