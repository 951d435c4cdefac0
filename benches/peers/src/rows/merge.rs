//! Long runs of late messages: two writers at different rates, and two replicas that were offline.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use scenelog::{Message, Retention, SceneGraph, Store};

use super::command::{output, write_lines};
use super::scratch;
use crate::child;
use crate::contestants::{MERGERS, STORE};
use crate::measure::{interleave, median, timed};
use crate::offline::{edits, folded, replica, two_rates};
use crate::report::{Report, Unit, grouped};
use crate::settings::Settings;
use crate::workload::BATCH;

const TENTH: &str = "A tenth as many";
const AFTERWARDS: [&str; 3] = ["`verify`", "The graph at nine tenths", "A prune to a tenth"];

/// The seconds that a way of storing took, and then each of `AFTERWARDS`.
type Sample = [f64; 4];
type Way<'a> = &'a dyn Fn(&Path, &[Message]) -> Result<()>;

fn in_batches(path: &Path, messages: &[Message]) -> Result<()> {
    let store = Store::open(path)?;
    messages.chunks(BATCH).try_for_each(|batch| store.append_batch(batch.to_vec()).map(drop))?;
    Ok(store.close()?)
}

fn as_stream(path: &Path, messages: &[Message]) -> Result<()> {
    let store = Store::open(path)?;
    store.append_stream(messages.iter().cloned().map(Ok))?;
    Ok(store.close()?)
}

/// A store has `before`, and then takes `timed`.
struct Case {
    before: Vec<Message>,
    timed: Vec<Message>,
    /// The graph at the end, and at nine tenths.
    expected: [SceneGraph; 2],
}

impl Case {
    fn new(before: Vec<Message>, timed: Vec<Message>) -> Result<Self> {
        let all = [&before[..], &timed].concat();
        let expected = [folded(all.clone())?, folded(all[..all.len() / 10 * 9].to_vec())?];
        Ok(Self { before, timed, expected })
    }

    fn sample(&self, settings: &Settings, way: Way) -> Result<Sample> {
        let (folder, count) = (scratch(settings)?, (self.before.len() + self.timed.len()) as u64);
        let path = folder.path().join(STORE);
        as_stream(&path, &self.before)?;
        let ((), storing) = timed(|| way(&path, &self.timed))?;
        let (verified, verifying) = timed(|| Store::verify(&path))?;
        let store = Store::open(&path)?;
        let (past, seeking) = timed(|| store.graph_at(count / 10 * 9))?;
        let (report, pruning) = timed(|| store.prune(Retention::entries(count / 10)))?;
        ensure!([store.graph(), past] == self.expected, "a graph is wrong");
        ensure!(verified.entries == count && report.folded > 0, "a count is wrong");
        Ok([storing, verifying, seeking, pruning])
    }
}

/// The medians of each case, stored in its way.
fn race<const N: usize>(settings: &Settings, entrants: [(&Case, Way); N]) -> Result<[Sample; N]> {
    let samples =
        interleave(settings.slow_rounds(), &entrants, |(case, way)| case.sample(settings, way))?;
    let figure = |entrant: usize, index: usize| median(samples[entrant].iter().map(|s| s[index]));
    Ok(std::array::from_fn(|entrant| std::array::from_fn(|index| figure(entrant, index))))
}

fn report_afterwards(report: &mut Report, what: &str, all: Sample, tenth: Sample) {
    for (index, name) in (1..).zip(AFTERWARDS) {
        let work = report.work(&format!("{name}, after {what}"), Unit::Seconds, all[index]);
        work.against(TENTH, tenth[index]);
    }
}

/// Two writers with clocks and nodes of their own, from open to close, against the same messages
/// sorted.
pub fn rates(settings: &Settings, report: &mut Report) -> Result<()> {
    let (count, case) = (settings.size(1_000_000), |messages| Case::new(Vec::new(), messages));
    let mut sorted = two_rates(count);
    sorted.sort_by(Message::law_order);
    let cases = [case(two_rates(count))?, case(sorted)?, case(two_rates(count / 10))?];
    let [all, in_order, tenth] = race(settings, cases.each_ref().map(|c| (c, &in_batches as Way)))?;
    let name =
        format!("{} messages of two writers at rates of 100 to 1, in batches", grouped(count));
    report.work(&name, Unit::Seconds, all[0]).against("In order", in_order[0]);
    report_afterwards(report, "those two writers", all, tenth);
    Ok(())
}

/// The seconds that a process takes for each case. It is given `args`, a store and a file.
fn by_process(
    settings: &Settings,
    program: &Path,
    args: &[&str],
    cases: &[Case; 3],
) -> Result<[f64; 3]> {
    let folder = scratch(settings)?;
    let files = [0, 1, 2].map(|index| folder.path().join(format!("{index}.jsonl")));
    for (case, file) in cases.iter().zip(&files) {
        write_lines(file, &case.timed)?;
    }
    let ways = files.each_ref().map(|file| {
        move |path: &Path, _: &[Message]| {
            output(Command::new(program).args(args).arg(path).arg(file)).map(drop)
        }
    });
    Ok(race(settings, [0, 1, 2].map(|i| (&cases[i], &ways[i] as Way)))?.map(|sample| sample[0]))
}

/// Two replicas each wrote sets and adds to the same nodes, and one takes the other's, from open to
/// close. "In order" is an equally long stream that sorts after the store. The command and Python
/// are whole processes, and parse JSON Lines. Loro and Yrs import one update of as many sets, with
/// no adds, in memory and with no sync. Peak memory is that of a process that generates the stream.
pub fn offline(settings: &Settings, report: &mut Report) -> Result<()> {
    let count = settings.size(1_000_000);
    let merge = |count| Case::new(replica(true, count).collect(), replica(false, count).collect());
    let mut one_writer = Vec::from_iter(replica(true, 2 * count));
    let later = one_writer.split_off(count);
    let cases = [merge(count)?, Case::new(one_writer, later)?, merge(count / 10)?];
    let [all, in_order, tenth] = race(settings, cases.each_ref().map(|c| (c, &as_stream as Way)))?;
    let name = format!("Merging {} offline messages into as many", grouped(count));
    let work = report.work(&format!("{name}: `append_stream`"), Unit::Seconds, all[0]);
    work.against("In order", in_order[0]);
    work.against(TENTH, tenth[0]);
    for (peer, merge) in MERGERS.iter().filter(|_| !settings.alone) {
        let sets = |session, count| Vec::from_iter(edits(session, "n", false).take(count));
        let run = |count| merge(&sets("here", count), &sets("there", count));
        // A peer that is slow on a tenth could take hours on all.
        let short = run(count / 10)?;
        if short > 10.0 * all[0] {
            work.against(&format!("{peer}, a tenth as many sets"), short);
            continue;
        }
        let samples =
            (0..settings.slow_rounds()).map(|_| run(count)).collect::<Result<Vec<_>>>()?;
        work.against(&format!("{peer}, sets in memory"), median(samples));
    }
    let script = include_str!("../../merge_stream.py");
    for (how, program, args) in [
        ("`scenelog append`", &settings.scenelog, &["append"][..]),
        ("`append_stream` in Python", &settings.python, &["-c", script]),
    ] {
        let seconds = program.as_deref().map(|program| by_process(settings, program, args, &cases));
        let seconds = seconds.transpose()?.map_or([None; 3], |seconds| seconds.map(Some));
        let work = report.work(&format!("{name}: {how}"), Unit::Seconds, seconds[0]);
        work.against("In order", seconds[1]);
        work.against(TENTH, seconds[2]);
    }
    drop(cases);

    let memory = |count| child::merge(&scratch(settings)?.path().join(STORE), count);
    let work = report.work(&format!("{name}: peak memory"), Unit::Bytes, memory(count)?[1]);
    work.against("Ten times as many", memory(10 * count)?[1]);
    report_afterwards(report, "that merge", all, tenth);
    Ok(())
}
