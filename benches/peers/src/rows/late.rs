//! Messages that do not belong at the head: late ones, and undo.

use anyhow::{Context, Result, ensure};
use scenelog::{Message, Operation, Options};

use super::stage::Stage;
use crate::measure::{interleave, median, timed};
use crate::report::{Report, Unit, grouped};
use crate::settings::Settings;
use crate::workload::{BATCH, NODES};

const LONE: &str = "A lone durable append";

/// What happens just before the timed call.
type Moment = fn(&mut Stage) -> Result<()>;
type Late = fn(&mut Stage, u64) -> Message;
type Action = fn(&mut Stage, Moment) -> Result<f64>;

/// Times an append that sorts 10 places before the head, and opening a session to undo its last
/// edit. Each is also timed as the first call after a checkpoint and after a reopen, beside an
/// append in order at the same moment.
pub fn late_and_undo(settings: &Settings, report: &mut Report) -> Result<()> {
    let nodes = settings.size(100_000);
    let mut stage = Stage::new(settings, Options::new(), nodes, nodes)?;
    let actions: [(_, Action); 3] =
        [("A message 10 places late", late), ("Undo", undo), ("An append in order", in_order)];
    let moments: [(_, Moment); 3] = [
        ("", |_| Ok(())),
        (", just after a checkpoint", |stage| Ok(stage.store.checkpoint()?)),
        (", just after a reopen", Stage::reopen),
    ];
    let cases: Vec<_> = actions.iter().flat_map(|&a| moments.map(|moment| (a, moment))).collect();
    let mut lone = Vec::new();
    let samples = interleave(3 * settings.rounds(), &cases, |((_, action), (_, moment))| {
        stage.settle()?;
        for _ in 0..settings.size(100).max(20) {
            lone.push(stage.append()?);
        }
        action(&mut stage, *moment)
    })?;
    let (lone, figures) = (median(lone), Vec::from_iter(samples.into_iter().map(median)));
    let (ours, in_order) = figures.split_at(2 * moments.len());
    for ((((action, _), (moment, _)), seconds), same_moment) in
        cases.iter().zip(ours).zip(in_order.iter().cycle())
    {
        let work = format!("{action} in a {}-node scene{moment}", grouped(nodes));
        let work = report.work(&work, Unit::Seconds, *seconds);
        work.against(LONE, lone);
        if !moment.is_empty() {
            work.against("One in order, at that moment", *same_moment);
        }
    }
    Ok(stage.store.close()?)
}

fn in_order(stage: &mut Stage, moment: Moment) -> Result<f64> {
    moment(stage)?;
    stage.append()
}

fn late(stage: &mut Stage, moment: Moment) -> Result<f64> {
    let message = stage.late_message(10);
    moment(stage)?;
    stage.time_append(&message)
}

fn undo(stage: &mut Stage, moment: Moment) -> Result<f64> {
    let (before, edited) = (stage.property("n0", "position"), [-1.0; 3]);
    let mut editor = stage.store.session("editor")?;
    editor.edit(Operation::vector3_set("n0", "position", edited))?;
    editor.commit()?;
    drop(editor);
    ensure!(stage.property("n0", "position") == Some(edited), "the edit was not applied");
    moment(stage)?;
    let (receipt, seconds) = timed(|| stage.store.session("editor")?.undo())?;
    stage.poses.writer.lamport_time = receipt.context("nothing to undo")?.message.lamport_time();
    ensure!(stage.property("n0", "position") == before, "the edit was not undone");
    Ok(seconds)
}

/// A peer whose Lamport time stays far behind the head. Times one append, on a node of its own or
/// on one that the other writer keeps moving, and then batches with every tenth message from it.
pub fn laggard(settings: &Settings, report: &mut Report) -> Result<()> {
    let behind = settings.size(100_000);
    let mut stage = Stage::new(settings, Options::new(), NODES, 2 * behind)?;
    let work = format!("A peer {} messages behind", grouped(behind));

    let peers: [Option<Late>; 3] = [Some(Stage::own_message), Some(Stage::late_message), None];
    let singles = interleave(3 * settings.rounds(), &peers, |peer| match peer {
        Some(late) => {
            let message = late(&mut stage, behind as u64);
            let seconds = stage.time_append(&message)?;
            stage.settle()?;
            Ok(seconds)
        }
        None => Ok(median((0..10).map(|_| stage.append()).collect::<Result<Vec<_>>>()?)),
    })?;
    let [own, shared, lone] = [0, 1, 2].map(|side| median(singles[side].iter().copied()));
    for (nodes, seconds) in [("a node of its own", own), ("a shared node", shared)] {
        let line = report.work(&format!("{work}: an append on {nodes}"), Unit::Seconds, seconds);
        line.against(LONE, lone);
    }
    let slowest = singles[1].iter().copied().fold(0.0, f64::max);
    let line = report.work(&format!("{work}: the slowest of those"), Unit::Seconds, slowest);
    line.against(LONE, lone);

    let streams = interleave(settings.slow_rounds(), &[Some(behind as u64), None], |&behind| {
        let rate = stream(&mut stage, settings.size(20).max(2), behind)?;
        eprintln!("  behind {behind:?}: {}", Unit::PerSecond.show(rate));
        Ok(rate)
    })?;
    let [lagging, in_order] = [0, 1].map(|side| median(streams[side].iter().copied()));
    let work = format!("{work}: batches of {}, a tenth from it on shared nodes", grouped(BATCH));
    report.work(&work, Unit::PerSecond, lagging).against("All in order", in_order);
    Ok(stage.store.close()?)
}

/// Messages a second over some batches and a checkpoint.
fn stream(stage: &mut Stage, batches: usize, behind: Option<u64>) -> Result<f64> {
    let next = |index| match behind {
        Some(places) if index % 10 == 9 => stage.late_message(places),
        _ => stage.poses.next().expect("the stream is endless"),
    };
    let messages: Vec<Message> = (0..batches * BATCH).map(next).collect();
    let ((), seconds) = timed(|| {
        for batch in messages.chunks(BATCH) {
            stage.store.append_batch(batch.iter().cloned())?;
        }
        stage.store.checkpoint()
    })?;
    stage.check_applied(&messages[messages.len() - 1])?;
    Ok(messages.len() as f64 / seconds)
}
