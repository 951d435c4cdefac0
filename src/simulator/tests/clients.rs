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
use crate::storage::io::Folder;
use crate::storage::io::names::{IDENTITY, JOURNAL, SNAPSHOT};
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

fn impatient(options: Options) -> Options {
    Options { owner_timeout: Duration::from_secs(1), ..options }
}

/// Makes the next such call on a file of this role take three seconds. The result tells once it has begun.
fn slow_down(disk: &SimulatedDisk, call: Call, role: &'static str) -> Arc<AtomicBool> {
    let has_begun = Arc::new(AtomicBool::new(false));
    let begun = has_begun.clone();
    disk.set_rule(move |step| {
        if step.is(call, role) && !begun.swap(true, SeqCst) {
            std::thread::sleep(Duration::from_secs(3));
        }
        Verdict::Proceed
    });
    has_begun
}

#[test]
fn a_slow_owner_is_waited_for_even_by_those_whose_calls_it_has_not_read() {
    let (disk, _real, _owner, client) = pair(impatient);
    let open = |size| (impatient(options(&disk)).open(STORE).unwrap(), size);
    let later = [1, 2 << 20].map(open);
    let has_begun = slow_down(&disk, Call::Sync, JOURNAL);
    std::thread::scope(|scope| {
        for (store, size) in &later {
            let (session, has_begun) = (store.local_session("camera").unwrap(), &has_begun);
            let sample = [("frame", Value::bytes(vec![1; *size]))];
            scope.spawn(move || {
                eventually(|| has_begun.load(SeqCst));
                session.log("camera", sample, CommitOptions::new()).unwrap()
            });
        }
        assert_eq!(client.append_batch(ticks(1, 1)).unwrap()[0].position, Some(1));
    });
}

#[test]
fn a_slow_first_open_is_waited_for() {
    let (disk, _real, owner, client) = pair(|options| options);
    drop((client, owner));
    Folder::new(options(&disk).disk, Path::new(STORE)).unwrap().remove(IDENTITY).unwrap();
    let has_begun = slow_down(&disk, Call::Read, SNAPSHOT);
    std::thread::scope(|scope| {
        let first = scope.spawn(|| options(&disk).open(STORE).unwrap());
        eventually(|| has_begun.load(SeqCst));
        assert!(options(&disk).open(STORE).unwrap().0.engine.is_client());
        drop(first.join());
    });
}

#[test]
fn a_client_sizes_its_groups_for_the_limit_of_another_process() {
    let (disk, _real, owner, client) = pair(|options| options);
    let share = |store: &Store| store.0.engine.options().share_of_limit();
    let limited = options(&disk).retention(Retention::bytes(64 << 20)).open(STORE).unwrap();
    client.flush().unwrap();
    let later = options(&disk).open(STORE).unwrap();
    assert_eq!([&owner, &client, &later].map(share), [Some(1 << 20); 3]);
    drop((limited, later, owner));
    client.flush().unwrap();
    assert_eq!(share(&client), None);
}

#[cfg(feature = "sync")]
#[test]
fn a_sync_gives_up_on_another_that_never_ends() {
    let (disk, real, owner, _client) = pair(|options| options);
    let hasty = Options { owner_timeout: Duration::from_millis(400), ..options(&disk) };
    let _turn = owner.0.take_turn("sync", |_| Ok(())).unwrap();
    let remote = real.path().join("remote");
    let error = hasty.open(STORE).unwrap().sync(&remote).unwrap_err().to_string();
    assert!(error.contains("has not finished its sync"), "{error}");
}

#[test]
fn a_failed_owner_gives_way_and_its_last_write_is_stored_once() {
    for call in [Call::Write, Call::Sync] {
        let (disk, _real, owner, client) = pair(|options| options);
        owner.append_batch(ticks(1, 3)).and_then(|_| owner.checkpoint()).unwrap();
        let (mut session, is_due) = (client.session("robot").unwrap(), AtomicBool::new(true));
        disk.set_rule(move |step| match step.is(call, JOURNAL) && is_due.swap(false, SeqCst) {
            true => Verdict::Fail(ErrorKind::Other),
            false => Verdict::Proceed,
        });
        session.edit(Operation::number_add("scene", "n", 1)).unwrap();
        assert_eq!(session.commit().unwrap().unwrap().position, Some(4));
        assert!(!client.0.engine.is_client());
        assert!(matches!(owner.flush(), Err(Error::Poisoned { .. })));
        assert_eq!(options(&disk).open(STORE).unwrap().position(), 4);
        // It can still be read, and follows the new owner.
        eventually(|| owner.graph() == client.graph());
        assert_eq!(owner.entries(..).map(Result::unwrap).count(), 4);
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
    // Only a client that reads its graph keeps up closely. This other one only writes.
    robot.graph();
    let gripper = options(&disk).open(STORE).unwrap().session("gripper").unwrap();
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
        gripper.log("hand", [("n", n)], CommitOptions::new()).unwrap();
        let graph = robot.graph();
        let shown = ["scene", "arm"].map(|key| graph.node(key).unwrap().property("n").cloned());
        assert_eq!(shown, [Some(n.into()), Some(n.into())]);
    }
    is_held.store(false, SeqCst);
    eventually(|| robot.graph() == owner.graph());
    assert_eq!(robot.graph().node("camera").unwrap().property("frame"), Some(&frame));
}
