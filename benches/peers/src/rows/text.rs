//! Concurrent text, against Loro, Yrs and Automerge. Replicas are in memory, and each keystroke is a
//! transaction. scenelog's updates are parsed messages, Automerge's are parsed changes, and the others'
//! are bytes.

use anyhow::{Result, ensure};
use loro::ExportMode;
use scenelog::{Message, Session, Store};

use super::scratch;
use crate::contestants::STORE;
use crate::contestants::editors::{AutomergeEditor, Editor, LoroEditor, YrsEditor, operations};
use crate::measure::{folder_size, interleave, median, timed};
use crate::report::{Report, Unit, grouped};
use crate::settings::Settings;
use crate::typing::{Pair, Trace};

/// The seconds for the agents to play a trace, for both then to take all that they lack, and for a third
/// replica to take every update at once.
type Sample = [f64; 3];
type Entrant = (&'static str, fn(&Trace) -> Result<Sample>);

const TENFOLD: &str = "Ten times as many";
const TENTH: &str = "A tenth as many";
const PEERS: [Entrant; 3] = [
    ("Loro", sample::<LoroEditor>),
    ("Yrs", sample::<YrsEditor>),
    ("Automerge", sample::<AutomergeEditor>),
];

fn played<E: Editor>(trace: &Trace) -> Result<Pair<E>> {
    let mut pair = Pair::new()?;
    trace.transactions.iter().try_for_each(|transaction| pair.play(transaction)).map(|()| pair)
}

/// The updates in the order of the trace.
fn in_turn<E: Editor>(trace: &Trace, pair: Pair<E>) -> Vec<E::Update> {
    let mut written = pair.written.map(Vec::into_iter);
    trace.transactions.iter().filter_map(|it| written[it.agent].next()).collect()
}

fn sample<E: Editor>(trace: &Trace) -> Result<Sample> {
    let (mut pair, playing) = timed(|| played::<E>(trace))?;
    let (text, merging) = timed(|| pair.merge())?;
    let updates = in_turn(trace, pair);
    let mut third = E::new(2)?;
    let (read, reading) = timed(|| third.receive(&updates).and_then(|()| third.text()))?;
    ensure!(read == text && trace.end.as_ref().is_none_or(|end| *end == text), "a text is wrong");
    Ok([playing, merging, reading])
}

/// Loro is quickest with one update, in which it has joined the keystrokes into runs.
fn loro_in_one_update(trace: &Trace) -> Result<Sample> {
    let mut pair = played::<LoroEditor>(trace)?;
    let (text, mut third) = (pair.merge()?, LoroEditor::new(2)?);
    let update = [pair.editors[0].0.export(ExportMode::all_updates())?];
    let (read, reading) = timed(|| third.receive(&update).and_then(|()| third.text()))?;
    ensure!(read == text, "a text is wrong");
    Ok([f64::NAN, f64::NAN, reading])
}

/// Reports the parts of a sample that have a name. The first trace is scenelog's and the peers', and
/// scenelog plays the `other` too.
fn race(
    settings: &Settings,
    report: &mut Report,
    (trace, other): (&Trace, (&'static str, &Trace)),
    peers: &[Entrant],
    names: [Option<String>; 3],
) -> Result<()> {
    let ours = [trace, other.1];
    let ours = interleave(settings.slow_rounds(), &ours, |trace| sample::<Session>(trace))?;
    // Some peers take minutes, so each runs once.
    let peers =
        peers.iter().filter(|_| !settings.alone).map(|(name, run)| Ok((*name, run(trace)?)));
    let peers = peers.collect::<Result<Vec<_>>>()?;
    for (part, name) in
        names.iter().enumerate().filter_map(|(part, name)| Some((part, name.as_ref()?)))
    {
        let [own, others] = [0, 1].map(|index| median(ours[index].iter().map(|it| it[part])));
        let work = report.work(name, Unit::Seconds, own);
        work.against(other.0, others);
        let timed = peers.iter().filter(|(_, sample)| !sample[part].is_nan());
        timed.for_each(|(name, sample)| work.against(name, sample[part]));
    }
    Ok(())
}

pub fn concurrent(settings: &Settings, report: &mut Report) -> Result<()> {
    let (trace, kind) = match &settings.trace {
        Some(path) => (Trace::read(path)?, "recorded"),
        None => (Trace::synthetic(settings.size(26_000))?, "synthetic"),
    };
    let long = trace.repeated(10, played::<Session>(&trace)?.merge()?.len());
    let count = grouped(trace.transactions.len());
    let names = [
        Some(format!("Two people type and exchange {count} {kind} keystrokes")),
        None,
        Some(format!("A third replica merges those {kind} keystrokes")),
    ];
    let peers = [&PEERS[..], &[("Loro, from one update", loro_in_one_update)]].concat();
    race(settings, report, (&trace, (TENFOLD, &long)), &peers, names)?;
    let (name, cases) =
        ("A third replica merges them on disk", [Stored::of(&trace, 0)?, Stored::of(&long, 0)?]);
    on_disk(settings, report, name, TENFOLD, &cases)?;
    drop(cases);

    let count = settings.size(100_000);
    let (offline, tenth) = (Trace::offline(count), Trace::offline(count / 10));
    let name = format!("Two people make {} keystrokes each offline", grouped(count));
    let names = [None, Some(format!("{name}: both merge")), None];
    race(settings, report, (&offline, (TENTH, &tenth)), &PEERS, names)?;

    let cases = [Stored::of(&offline, count)?, Stored::of(&tenth, count / 10)?];
    on_disk(settings, report, &format!("{name}: one merges, on disk"), TENTH, &cases)?;
    let [Stored { before, .. }, _] = cases;
    bytes(settings, report, before, &offline)
}

/// A store has the first messages of a trace, and then takes the rest.
struct Stored {
    before: Vec<Message>,
    rest: Vec<Message>,
    text: String,
}

impl Stored {
    fn of(trace: &Trace, count: usize) -> Result<Self> {
        let mut pair = played::<Session>(trace)?;
        let (text, mut before) = (pair.merge()?, in_turn(trace, pair));
        Ok(Self { rest: before.split_off(count), before, text })
    }

    /// The seconds from open to close.
    fn sample(&self, settings: &Settings) -> Result<f64> {
        let folder = scratch(settings)?;
        let take = |messages: &[Message]| -> Result<String> {
            let mut session = Store::open(folder.path().join(STORE))?.session("reader")?;
            Editor::receive(&mut session, messages)?;
            let text = session.text()?;
            Ok(session.store().close().map(|()| text)?)
        };
        let (text, seconds) = take(&self.before).and_then(|_| timed(|| take(&self.rest)))?;
        ensure!(text == self.text, "a text is wrong");
        Ok(seconds)
    }
}

fn on_disk(
    settings: &Settings,
    report: &mut Report,
    name: &str,
    other: &str,
    cases: &[Stored; 2],
) -> Result<()> {
    let samples = interleave(settings.slow_rounds(), cases, |case| case.sample(settings))?;
    let [own, others] = [0, 1].map(|index| median(samples[index].iter().copied()));
    report.work(name, Unit::Seconds, own).against(other, others);
    Ok(())
}

/// What the ids add to the files of the first writer, after a checkpoint.
fn bytes(
    settings: &Settings,
    report: &mut Report,
    sent: Vec<Message>,
    trace: &Trace,
) -> Result<()> {
    let bare = sent.iter().zip(&trace.transactions).map(|(it, transaction)| {
        let (clock, ops) = (it.clock().clone(), operations(&transaction.patches));
        Message::new(it.id(), it.session_id(), clock, it.lamport_time(), it.timestamp(), ops)
    });
    let each = |messages: Vec<Message>| -> Result<f64> {
        let (folder, count) = (scratch(settings)?, messages.len() as f64);
        let store = Store::open(folder.path().join(STORE))?;
        store.append_stream(messages.into_iter().map(Ok))?;
        store.checkpoint().and_then(|()| store.close())?;
        Ok(folder_size(&folder.path().join(STORE))? / count)
    };
    let bare = each(bare.collect::<Result<_, _>>()?)?;
    report.work("Stored for each keystroke", Unit::Bytes, each(sent)?).against("Without ids", bare);
    Ok(())
}
