//! Queries by time on random stores, against a model that looks at every message.

use std::collections::BTreeSet;

use fastrand::Rng;
use scenelog::{
    Entry, Error, Message, Moment, OpType, Operation, Retention, SceneGraph, Store, VectorClock,
};

use crate::support::{Place, model, random, setting, unscheduled};

pub const T0: f64 = 1_760_000_000_000.0;

/// It has had checkpoints at random, and is opened again.
pub fn store_of(place: &Place, rng: &mut Rng, arrivals: &[Message]) -> Store {
    let store = unscheduled().open(&place.path).unwrap();
    let archived = rng.usize(arrivals.len() / 2..=arrivals.len());
    for batch in arrivals[..archived].chunks(rng.usize(7..90)) {
        store.append_batch(batch.to_vec()).unwrap();
        store.checkpoint().unwrap();
    }
    store.close().unwrap();
    Store::verify(&place.path).unwrap();
    let store = unscheduled().open(&place.path).unwrap();
    store.append_batch(arrivals[archived..].to_vec()).unwrap();
    store
}

/// Each track's time goes forwards, but lags by an amount of its own. A few stamps stray by years.
/// Unless it `is_mixed`, a message that inserts a node has no undo.
fn restamped(message: &Message, is_mixed: bool) -> Message {
    let op = message.ops().iter().find(|op| !op.otype().is_meta());
    let name = op.map(|op| [op.key(), op.path()].concat()).unwrap_or_default();
    let lag = name.bytes().fold(7, |sum, byte| (sum * 31 + u64::from(byte)) % 150);
    let (lamport, clock, ops) = (message.lamport_time(), message.clock().clone(), message.ops());
    let stray = if lamport > 20 && (lamport + lag) % 29 == 0 { lamport << 36 } else { 0 };
    let stamp = T0 + (10 * lamport + lag + stray) as f64;
    let may_undo = is_mixed || !ops.iter().any(|op| creates(message, op.key()));
    let ops = Vec::from_iter(ops.iter().filter(|op| may_undo || !op.otype().is_meta()).cloned());
    Message::new(message.id(), message.session_id(), clock, lamport, stamp, ops).unwrap()
}

fn creates(message: &Message, key: &str) -> bool {
    let creates = |op: &Operation| matches!(op.otype(), OpType::NodeInsert | OpType::NodeReplace);
    message.ops().iter().any(|op| op.key() == key && creates(op))
}

pub fn scene(entries: &[Entry], time: f64) -> SceneGraph {
    let is_own = |message: &Message| message.timestamp() <= time;
    let arrived = entries.iter().rposition(|entry| is_own(&entry.message)).map_or(0, |at| at + 1);
    let all = model::sorted(entries[..arrived].iter().map(|entry| &entry.message));
    let own = Vec::from_iter(all.iter().copied().filter(|message| is_own(message)));
    let undone = model::undone(&own);
    let live = Vec::from_iter(all.iter().copied().filter(|m| !undone.contains_key(m.id())));
    let mut taken = BTreeSet::from_iter((0..live.len()).filter(|at| is_own(live[*at])));
    for at in (0..live.len()).rev() {
        let ops = live[at].ops().iter().filter(|_| taken.contains(&at));
        for key in Vec::from_iter(ops.flat_map(|op| [Some(op.key()), op.parent_key()]).flatten()) {
            if !live[..=at].iter().any(|message| is_own(message) && creates(message, key)) {
                taken.extend(live[..at].iter().position(|message| creates(message, key)));
            }
        }
    }
    // The undos and redos of an entry that is taken only for its nodes do not count.
    let edits = |message: &Message| {
        let ops = Vec::from_iter(message.ops().iter().filter(|op| !op.otype().is_meta()).cloned());
        let (clock, lamport) = (message.clock().clone(), message.lamport_time());
        Message::new(message.id(), message.session_id(), clock, lamport, message.timestamp(), ops)
    };
    model::graph(&Vec::from_iter(taken.iter().map(|at| edits(live[*at]).unwrap())))
}

#[test]
fn late_undone_and_lagging_entries_are_selected_by_their_own_times() {
    for seed in 0..setting("SCENELOG_SEEDS", 8) {
        let (place, rng) = (Place::new(), &mut Rng::with_seed(seed));
        // A clip cannot take a later message for its nodes, and leave out its undos.
        let (is_mixed, messages) = (seed % 2 == 0, random::messages(rng, 200));
        let messages = Vec::from_iter(messages.iter().map(|message| restamped(message, is_mixed)));
        let arrivals = random::arrivals(rng, &messages);
        let store = store_of(&place, rng, &arrivals);
        let entries = Vec::from_iter(store.entries(..).map(Result::unwrap));
        let mut scenes = Vec::new();
        for round in 0..6 {
            let start = T0 + f64::from(rng.u32(..1200));
            let times = start..=start + f64::from(rng.u32(..300));
            let (end, context) = (*times.end(), format!("seed {seed}, {times:?}"));
            let [from, to] = [start, end].map(|time| Some(Moment::Time(time)));
            let expected = scene(&entries, end);
            assert_eq!(store.graph_at_time(end).unwrap(), expected, "{context}");

            let ranks =
                entries.iter().map(|entry| (entry.message.timestamp() as u64, entry.position));
            let latest = ranks.filter(|(time, _)| *time <= end as u64).max().unwrap_or_default();
            assert_eq!(store.position_at_time(end).unwrap(), latest.1, "{context}");

            let within = entries.iter().filter(|entry| times.contains(&entry.message.timestamp()));
            let listed = store.entries_between(from.clone(), to.clone()).unwrap();
            assert!(listed.map(Result::unwrap).eq(within.cloned()), "{context}");

            let key = format!("n{round}");
            let all = store.series(&key, "x", ..).unwrap().map(Result::unwrap);
            let found = store.series_between(&key, "x", from.clone(), to.clone()).unwrap();
            let within = all.filter(|sample| times.contains(&sample.timestamp));
            assert!(found.map(Result::unwrap).eq(within), "{context}");

            if round < 3 && !is_mixed {
                let path = place.beside(&key);
                store.clip_between(&path, from, to).unwrap();
                Store::verify(&path).unwrap();
                let ended = Store::open_read_only(&path).unwrap().graph();
                assert_eq!(ended.content_hash(), expected.content_hash(), "{context}");
            }
            scenes.push((end, expected));
        }
        // A scene that has every entry up to the earliest position stays as it was.
        store.prune(Retention::entries(150)).unwrap();
        let folded = entries.iter().take(store.info().earliest_position as usize);
        let folded = folded.map(|entry| entry.message.timestamp()).fold(0.0, f64::max);
        for (time, expected) in scenes {
            match store.graph_at_time(time) {
                Ok(_) | Err(Error::Pruned { .. }) if time < folded => {}
                found => {
                    assert_eq!(
                        found.unwrap().content_hash(),
                        expected.content_hash(),
                        "seed {seed}"
                    );
                }
            }
        }
    }
}

/// A message, with what only its maker knows: its run, and its time in milliseconds.
struct Made {
    message: Message,
    run: Option<usize>,
    time: f64,
}

/// A simulation that is reset, and may be started again as another session, beside a steady writer. Each
/// of its ticks writes many nodes, a message for each. Also returns the last time of each run.
fn simulation(rng: &mut Rng) -> (Vec<Made>, Vec<f64>) {
    let (nodes, step) = ([1, 3, 20][rng.usize(..3)], [1.0, 20.0, 1000.0][rng.usize(..3)]);
    let (mut made, mut ends, mut clock) = (Vec::<Made>::new(), Vec::new(), VectorClock::new());
    let mut add = |session: &str, op, run, time| {
        clock = clock.incremented(session);
        let (id, lamport) = (format!("{session}:{}", clock.get(session)), made.len() as u64 + 1);
        let message = Message::new(id, session, clock.clone(), lamport, time, vec![op]).unwrap();
        made.push(Made { message, run, time });
    };
    let (mut session, mut steady) = (0, 0.0);
    for run in 0..rng.usize(2..6) {
        session += usize::from(rng.bool());
        let ticks = rng.u32(4..14);
        for time in (0..ticks).map(|tick| f64::from(tick) * step) {
            for node in 0..nodes {
                let op = Operation::number_add("scene", format!("x{node}"), run as i64 + 1);
                add(&format!("sim{session}"), op, Some(run), time);
            }
            if rng.u8(..4) == 0 {
                steady += step;
                add("steady", Operation::number_add("scene", "y", 1), None, steady);
            }
        }
        ends.push(f64::from(ticks - 1) * step);
    }
    (made, ends)
}

#[test]
fn runs_are_found_wherever_blocks_end() {
    for seed in 0..setting("SCENELOG_SEEDS", 8) * 2 {
        let (place, rng) = (Place::new(), &mut Rng::with_seed(seed));
        let (made, ends) = simulation(rng);
        let store = store_of(&place, rng, &Vec::from_iter(made.iter().map(|m| m.message.clone())));
        for _ in 0..8 {
            let time = made[rng.usize(..made.len())].time;
            let Some(run) = ends.iter().rposition(|end| time <= *end) else { continue };
            let context = format!("seed {seed}, time {time}");
            let is_own = |m: &&Made| m.run.is_none_or(|own| own == run) && m.time <= time;
            let is_earlier = |m: &Made| m.run.is_some_and(|own| own < run);
            let scene = made.iter().filter(|m| is_own(m) || is_earlier(m)).map(|m| &m.message);
            assert_eq!(store.graph_at_time(time).unwrap(), model::graph(scene), "{context}");

            let ranks =
                made.iter().filter(is_own).map(|m| (m.time as u64, m.message.lamport_time()));
            assert_eq!(store.position_at_time(time).unwrap(), ranks.max().unwrap().1, "{context}");

            for path in ["x0", "y"] {
                let writes = |m: &&Made| m.message.ops()[0].path() == path && m.time >= time;
                let own = made.iter().filter(writes).filter(|m| m.run.is_none_or(|own| own == run));
                let found = store.series_between("scene", path, Some(Moment::Time(time)), None);
                let found = Vec::from_iter(found.unwrap().map(|sample| sample.unwrap().position));
                assert_eq!(
                    found,
                    Vec::from_iter(own.map(|m| m.message.lamport_time())),
                    "{context}"
                );
            }
        }
    }
}
