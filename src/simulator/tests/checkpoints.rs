//! Checkpoints that fail, dawdle or are interrupted.

use std::cell::RefCell;
use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use crate::Error;
use crate::simulator::cut::{STORE, options};
use crate::simulator::machine::disk::{Call, Verdict};
use crate::simulator::machine::medium::name_of;
use crate::simulator::scenarios::{killed_in, play, seasoned};
use crate::simulator::threaded::{eventually, threaded, ticks};
use crate::simulator::workload::Kind::*;
use crate::simulator::world::World;

#[test]
fn a_failed_checkpoint_shows_holds_no_writer_up_and_is_retried_unasked() {
    for file in ["history", "snapshot.new"] {
        let (disk, store, _) = threaded(10);
        disk.set_rule(move |step| match (step.call, step.role() == file) {
            (Call::Write, true) => Verdict::Fail(ErrorKind::StorageFull),
            _ => Verdict::Proceed,
        });
        (0..20).for_each(|batch| drop(store.append_batch(ticks(1 + 100 * batch, 100)).unwrap()));
        eventually(|| store.info().checkpoint_error.is_some());
        let error = store.info().checkpoint_error.unwrap();
        assert!(
            matches!(&error, Error::Io { path, .. } if name_of(path).starts_with(file)),
            "{error}"
        );
        assert_eq!(store.info().tail_entries, 2000);
        // Long enough for a retry, which must not warn again.
        std::thread::sleep(Duration::from_millis(150));
        let warnings = RefCell::new(Vec::new());
        eventually(|| {
            warnings.borrow_mut().extend(store.take_warnings());
            !warnings.borrow().is_empty()
        });
        assert!(matches!(&warnings.take()[..], [only] if only.contains(file)));

        disk.set_rule(|_| Verdict::Proceed);
        eventually(|| store.info().tail_entries == 0 && store.info().checkpoint_error.is_none());
        store.close().unwrap();
        let stored = options(&disk).open(STORE).unwrap().entries(..);
        assert!(stored.map(|entry| entry.unwrap().message).eq(ticks(1, 2000)));
    }
}

#[test]
fn a_slow_checkpoint_neither_piles_up_nor_lets_the_journal_grow() {
    let (disk, store, _) = threaded(500);
    let (stalled, started) = (Arc::new(AtomicBool::new(true)), Arc::new(AtomicU64::new(0)));
    disk.set_rule({
        let (stalled, started) = (stalled.clone(), started.clone());
        move |step| {
            if (step.call, &*step.name) == (Call::Rename, "snapshot.new") {
                started.fetch_add(1, SeqCst);
                eventually(|| !stalled.load(SeqCst));
            }
            Verdict::Proceed
        }
    });
    let (held, started_meanwhile, longest) = std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let append = |batch: u64| {
                store.append_batch(ticks(1 + 100 * batch, 100)).unwrap();
                store.info().tail_entries
            };
            (0..100).map(append).max().unwrap()
        });
        eventually(|| store.position() >= 1500 && started.load(SeqCst) > 0);
        std::thread::sleep(Duration::from_millis(200));
        let (held, started) = (store.position(), started.load(SeqCst));
        stalled.store(false, SeqCst);
        (held, started, writer.join().unwrap())
    });
    assert_eq!((held, started_meanwhile), (1500, 1));
    assert!(longest < 1600, "{longest}");
    assert!(started.load(SeqCst) <= 10_000 / 500);
    assert_eq!(store.position(), 10_000);
}

#[test]
fn kills_between_snapshot_and_trim_never_cost_the_snapshot() {
    let mut world = seasoned();
    for _ in 0..3 {
        world = killed_in(world, Checkpoint, Call::Rename, "snapshot.new");
        play(&mut world, &[Open, Append]);
    }
    world.succeed(Checkpoint).unwrap().cut_from(0, 4, 0).unwrap();
}

/// The world checks the graph against a replay from nothing after each action.
#[test]
fn snapshot_plus_tail_is_a_full_replay_wherever_the_checkpoint_falls() {
    let actions = [Append, Edit, Bulk, Meta, Late, Edit, Undo, Group, Meta, Bulk, Late, Ack, Meta];
    for cut in 0..=actions.len() {
        let (mut world, (before, after)) = (World::new(3), actions.split_at(cut));
        play(&mut world, &[&[Open], before, &[Checkpoint], after].concat());
        let mut killed = World::on(world.disk.medium(), world.promise.clone(), 0);
        play(&mut killed, &[Open]);
        assert_eq!(killed.store().unwrap().graph(), world.store().unwrap().graph());
    }
}
