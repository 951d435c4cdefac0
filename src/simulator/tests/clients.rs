//! A client beside an owner that is stopped, fails, or has a full disk.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tempfile::TempDir;

use crate::simulator::cut::{STORE, options};
use crate::simulator::machine::disk::{Call, SimulatedDisk, Verdict};
use crate::simulator::machine::medium::Medium;
use crate::simulator::threaded::{eventually, ticks};
use crate::storage::io::names::JOURNAL;
use crate::value::blob_ref::LARGE;
use crate::{CommitOptions, Error, Operation, Options, Retention, Session, Store, Value};

/// The owner and a client, with their threads.
fn pair(change: fn(Options) -> Options) -> (SimulatedDisk, TempDir, Store, Store) {
    let (disk, real) =
        (SimulatedDisk::new(Medium::new(Path::new("/")), 0), TempDir::new().unwrap());
    disk.keep_sockets_in(real.path());
    let options = Options { background: true, ..change(options(&disk)) };
    let (owner, client) = (options.open(STORE).unwrap(), options.open(STORE).unwrap());
    (disk, real, owner, client)
}

fn log(session: &Session, n: i64) -> crate::Result<()> {
    session.log_deferred("arm", [("n", n)], CommitOptions::new())
}

fn logged(store: &Store) -> Vec<Value> {
    store.series("arm", "n", ..).unwrap().map(|sample| sample.unwrap().value).collect()
}

fn numbers(last: i64) -> Vec<Value> {
    (0..=last).map(Value::from).collect()
}

#[test]
fn a_slow_owner_is_waited_for_however_long_it_takes() {
    let timeout = |options| Options { owner_timeout: Duration::from_secs(1), ..options };
    let (disk, _real, _owner, client) = pair(timeout);
    let is_due = AtomicBool::new(true);
    disk.set_rule(move |step| {
        if step.is(Call::Sync, JOURNAL) && is_due.swap(false, SeqCst) {
            std::thread::sleep(Duration::from_secs(3));
        }
        Verdict::Proceed
    });
    assert_eq!(client.append_batch(ticks(1, 1)).unwrap()[0].position, Some(1));
}

#[test]
fn a_failed_owner_gives_way_and_its_last_write_is_stored_once() {
    for call in [Call::Write, Call::Sync] {
        let (disk, _real, owner, client) = pair(|options| options);
        let (mut session, is_due) = (client.session("robot").unwrap(), AtomicBool::new(true));
        disk.set_rule(move |step| match step.is(call, JOURNAL) && is_due.swap(false, SeqCst) {
            true => Verdict::Fail(ErrorKind::Other),
            false => Verdict::Proceed,
        });
        session.edit(Operation::number_add("scene", "n", 1)).unwrap();
        assert_eq!(session.commit().unwrap().unwrap().position, Some(1));
        assert!(!client.0.engine.is_client());
        assert!(matches!(owner.flush(), Err(Error::Poisoned { .. })));
        assert_eq!(options(&disk).open(STORE).unwrap().position(), 1);
    }
}

#[test]
fn on_a_full_disk_a_clients_deferred_writes_wait_and_nothing_passes_them() {
    let (disk, _real, _owner, client) = pair(|it| it.retention(Retention::entries(u64::MAX)));
    let (session, is_full) = (client.session("robot").unwrap(), Arc::new(AtomicBool::new(true)));
    let full = is_full.clone();
    disk.set_rule(move |step| match step.role() == "values" && step.grows && full.load(SeqCst) {
        true => Verdict::Fail(ErrorKind::StorageFull),
        false => Verdict::Proceed,
    });
    let sample = [("n", Value::from(0)), ("frame", Value::bytes(vec![1; LARGE]))];
    session.log_deferred("arm", sample, CommitOptions::new()).unwrap();
    assert!(client.append_batch(ticks(1, 1)).unwrap_err().is_disk_full());
    assert!(log(&session, 9).unwrap_err().is_disk_full());
    assert!(client.flush().unwrap_err().is_disk_full());

    is_full.store(false, SeqCst);
    eventually(|| client.flush().is_ok());
    log(&session, 1).unwrap();
    assert_eq!((logged(&client), client.position()), (numbers(1), 2));
}

#[test]
fn a_clients_calls_do_not_wait_for_anothers_frames() {
    let (disk, _real, owner, client) = pair(|options| options);
    let (camera, mut robot) = (owner.session("camera").unwrap(), client.session("robot").unwrap());
    let is_held = Arc::new(AtomicBool::new(true));
    let held = is_held.clone();
    disk.set_rule(move |step| {
        let is_frame = step.is(Call::Read, "values");
        eventually(|| !is_frame || !held.load(SeqCst));
        Verdict::Proceed
    });
    let frame =
        Value::bytes(Vec::from_iter(std::iter::repeat_with(|| fastrand::u8(..)).take(2 << 20)));
    camera.log("camera", [("frame", frame.clone())], CommitOptions::new()).unwrap();
    for n in 1..=3 {
        robot.edit(Operation::number_add("scene", "n", 1)).unwrap();
        robot.commit().unwrap();
        robot.log("arm", [("n", n)], CommitOptions::new()).unwrap();
        let graph = robot.graph();
        let shown = ["scene", "arm"].map(|key| graph.node(key).unwrap().property("n").cloned());
        assert_eq!(shown, [Some(n.into()), Some(n.into())]);
    }
    is_held.store(false, SeqCst);
    eventually(|| {
        robot.graph().node("camera").is_some_and(|it| it.property("frame") == Some(&frame))
    });
    assert_eq!(robot.graph(), owner.graph());
}
