//! The owner is killed at each step of what a client asks of it, and the power may fail as well.

use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Barrier};

use fastrand::Rng;

use crate::platform::locks::Mutex;
use crate::simulator::cut::{STORE, options};
use crate::simulator::machine::disk::{SimulatedDisk, Verdict};
use crate::simulator::machine::medium::Medium;
use crate::simulator::small::verify;
use crate::simulator::threaded::{eventually, ticks};
use crate::storage::io::names::SOCKET;
use crate::value::blob_ref::LARGE;
use crate::{CommitOptions, Operation, Retention, Session, Store, Value};

/// Who takes the journal after the kill.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Heir {
    Client,
    Newcomer,
}

/// Equal timestamps make the commits alike, so that only their order tells them apart.
fn add_one(session: &mut Session) -> CommitOptions {
    session.edit(Operation::number_add("scene", "n", 1)).unwrap();
    CommitOptions::new().timestamp(0.0).outbox(false)
}

fn frame(byte: u8) -> [(&'static str, Value); 1] {
    [("frame", Value::bytes(vec![byte; LARGE]))]
}

/// Each returns how many entries it has added, of which all but the frames add one to `n`.
const ACTIONS: &[fn(&mut Session) -> u64] = &[
    |session| {
        let options = add_one(session);
        let receipt = session.commit_with_options(options).unwrap().unwrap();
        assert_eq!((receipt.message.id(), receipt.position), ("robot:1", Some(1)));
        1
    },
    |session| {
        let receipts = session.deferred_receipts();
        for _ in 0..3 {
            let options = add_one(session);
            session.commit_deferred(options).unwrap();
        }
        session.store().append_deferred(ticks(1, 1).next().unwrap()).unwrap();
        let stored = session.store().append_batch(ticks(2, 2)).unwrap();
        let all = receipts.try_iter().chain(stored).map(|receipt| receipt.position.unwrap());
        assert_eq!(Vec::from_iter(all), [2, 3, 4, 6, 7]);
        6
    },
    |session| {
        let receipt = session.log("camera", frame(1), CommitOptions::new().outbox(false)).unwrap();
        assert_eq!((receipt.message.ops().len(), receipt.position), (2, Some(8)));
        1
    },
    |session| session.store().checkpoint().map(|()| 0).unwrap(),
    |session| {
        session.log_deferred("camera", frame(2), CommitOptions::new().outbox(false)).unwrap();
        let options = add_one(session);
        session.commit_with_options(options).map(|_| 2).unwrap()
    },
    |session| session.store().prune(Retention::entries(2)).map(|it| it.kept - 2).unwrap(),
    |session| {
        let options = add_one(session);
        session.commit_with_options(options).map(|_| 1).unwrap()
    },
];

/// `n` after each position.
const SUMS: [i64; 12] = [0, 1, 2, 3, 4, 5, 6, 7, 7, 7, 8, 9];

fn assert_whole(store: &Store, least: u64) {
    let (position, graph) = (store.position(), store.graph());
    let n = graph.node("scene").unwrap().property("n").cloned().unwrap_or(0.into());
    assert!(position >= least, "entry {least} is lost");
    assert_eq!(n, SUMS[position as usize].into(), "at entry {position}");
    let shown = graph.node("camera").and_then(|camera| camera.property("frame"));
    let due = (position >= 8).then(|| frame(if position == 8 { 1 } else { 2 })[0].1.clone());
    assert_eq!(shown, due.as_ref());
}

/// Returns whether the owner got as far as the step `at`.
fn run(at: u64, heir: Heir) -> bool {
    let (disk, real) = (SimulatedDisk::new(Medium::new(Path::new("/")), at), tempfile::tempdir());
    let real = real.unwrap();
    disk.keep_sockets_in(real.path());
    let (owner, client) =
        (options(&disk).open(STORE).unwrap(), options(&disk).open(STORE).unwrap());
    let (steps, end) = (Arc::new(AtomicU64::new(0)), Arc::new(Barrier::new(2)));
    let (killed_at, newcomer) = (Arc::new(AtomicU64::new(u64::MAX)), Arc::new(Mutex::new(None)));
    let shared = (disk.clone(), owner.0.engine.clone(), real.path().join(SOCKET), end.clone());
    let results = (killed_at.clone(), newcomer.clone());
    disk.set_rule(move |step| {
        let ((disk, owner, socket, end), (killed_at, newcomer)) = (&shared, &results);
        let is_serving = std::thread::current().name() == Some("scenelog-client");
        if !is_serving || !step.call.changes() || steps.fetch_add(1, SeqCst) != at {
            return Verdict::Proceed;
        }
        killed_at.store(step.number, SeqCst);
        owner.stop_server();
        eventually(|| !socket.exists());
        disk.release_locks();
        *newcomer.lock() = (heir == Heir::Newcomer).then(|| options(disk).open(STORE).unwrap());
        owner.claims.close();
        // Its connection stays open, as if a forked child had it.
        end.wait();
        Verdict::Dead
    });

    let (mut session, mut acknowledged) = (client.session("robot").unwrap(), 0);
    for action in ACTIONS {
        let ((before, was_killed), mut rng) =
            ((acknowledged, killed_at.load(SeqCst) < u64::MAX), Rng::with_seed(at));
        let (added, moments) = disk.record(|| action(&mut session));
        acknowledged += added;
        assert_eq!(client.position(), acknowledged);
        assert_whole(&client, acknowledged);
        let is_in_handover = |number| !was_killed && number > killed_at.load(SeqCst);
        let during = moments.into_iter().filter(|moment| is_in_handover(moment.step.number));
        let media = during.map(|moment| (moment.medium, before)).filter(|_| at.is_multiple_of(3));
        for (medium, least) in media.chain([(disk.medium(), acknowledged)]) {
            let after = SimulatedDisk::new(medium.after_power_cut(&mut rng), 0);
            assert_whole(&options(&after).open(STORE).unwrap(), least);
        }
    }
    let is_killed = killed_at.load(SeqCst) < u64::MAX;
    assert_eq!(client.0.engine.is_client(), !is_killed || heir == Heir::Newcomer);
    assert_eq!(client.have().get("robot"), 8);
    verify(&crate::simulator::cut::folder(&disk, STORE)).unwrap();
    client.close().unwrap();
    newcomer.lock().take();
    disk.unplug();
    if is_killed {
        end.wait();
    }
    is_killed
}

fn kill_at_every_step(heir: Heir) {
    let steps = (0..).take_while(|at| run(*at, heir)).count();
    assert!(steps > 50, "{steps}");
}

#[test]
fn a_client_that_takes_over_at_any_step_stores_each_write_once() {
    kill_at_every_step(Heir::Client);
}

#[test]
fn a_newcomer_that_takes_over_at_any_step_stores_each_of_a_clients_writes_once() {
    kill_at_every_step(Heir::Newcomer);
}
