//! A panic, wherever it comes from, poisons the store, holds nobody up, and loses nothing that was
//! acknowledged.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Wake, Waker};

use super::failures::steps_of;
use crate::simulator::cut::{STORE, options};
use crate::simulator::machine::disk::{Call, SimulatedDisk, Step, Verdict};
use crate::simulator::scenarios::{self, Scenario};
use crate::simulator::threaded::{eventually, threaded, ticks};
use crate::simulator::tripwire::inject_panic;
use crate::simulator::workload::Kind::*;
use crate::{Error, Result, Retention, Store};

#[track_caller]
fn assert_poisoned<T>(result: Result<T>) {
    let error = result.map(drop).unwrap_err();
    assert!(
        matches!(&error, Error::Poisoned { cause } if matches!(**cause, Error::Panicked)),
        "{error}"
    );
}

/// Every write must fail. Returns how many entries the store has when it is opened again.
#[track_caller]
fn reopened(disk: &SimulatedDisk, store: Store) -> u64 {
    assert_poisoned(store.flush());
    assert_poisoned(store.append_batch(ticks(100_000, 1)));
    assert_poisoned(store.append_deferred(ticks(100_000, 1).next().unwrap()));
    assert_poisoned(store.checkpoint());
    assert_poisoned(store.close());
    let store = options(disk).open(STORE).unwrap();
    let stored = store.entries(..).map(|entry| entry.unwrap().message);
    let folded = store.info().folded;
    assert!(stored.eq(ticks(folded + 1, store.position() - folded)));
    store.position()
}

#[test]
fn a_panic_in_a_commit_never_lets_its_positions_be_used_again() {
    // The large batch is applied while it is written, so its write succeeds beside the panic.
    for (point, count, stored) in
        [("admit", 1, 0), ("apply", 1, 0), ("apply", 2000, 2000), ("publish", 1, 1)]
    {
        let (disk, store, tripwire) = threaded(u64::MAX);
        store.append_batch(ticks(1, 5)).unwrap();
        tripwire.set_at(point);
        assert!(matches!(store.append_batch(ticks(6, count)), Err(Error::Panicked)));
        assert_eq!(store.position(), 5);
        assert_eq!(reopened(&disk, store), 5 + stored, "{point}");
    }
}

#[test]
fn flush_reports_a_panic_on_the_commit_thread() {
    for point in ["admit", "apply", "publish"] {
        let (disk, store, tripwire) = threaded(u64::MAX);
        tripwire.set_at(point);
        store.append_deferred(ticks(1, 1).next().unwrap()).unwrap();
        // Unlike a flush, an edit commits nothing itself.
        eventually(|| store.session("probe").unwrap().edit_batch([]).is_err());
        assert_eq!(reopened(&disk, store), u64::from(point == "publish"));
    }
}

#[test]
fn a_panic_on_the_checkpoint_thread_frees_the_writers_that_wait_for_it() {
    let (disk, store, _) = threaded(500);
    let is_stalled = Arc::new(AtomicBool::new(true));
    disk.set_rule({
        let is_stalled = is_stalled.clone();
        move |step| {
            if step.is(Call::Rename, "snapshot.new") {
                eventually(|| !is_stalled.load(SeqCst));
                inject_panic();
            }
            Verdict::Proceed
        }
    });
    std::thread::scope(|scope| {
        let append = |batch: u64| store.append_batch(ticks(1 + 100 * batch, 100));
        let writer = scope.spawn(move || (0..100).try_for_each(|batch| append(batch).map(drop)));
        // Three times the schedule's limit, at which writers wait.
        eventually(|| store.position() == 1500);
        is_stalled.store(false, SeqCst);
        assert_poisoned(writer.join().unwrap());
    });
    assert_eq!(reopened(&disk, store), 1500);
}

#[test]
fn a_panic_between_a_prune_s_files_and_its_head() {
    let (disk, store, tripwire) = threaded(u64::MAX);
    store.append_batch(ticks(1, 50)).unwrap();
    tripwire.set_at("install");
    assert!(matches!(store.prune(Retention::entries(10)), Err(Error::Panicked)));
    assert_eq!(reopened(&disk, store), 50);
}

/// Returns how many panics that made.
pub(super) fn panic_at_every_change<'a>(scenarios: impl Iterator<Item = &'a Scenario>) -> usize {
    let mut count = 0;
    // Opening and backing up leave no store to poison.
    for scenario in scenarios.filter(|s| ![Open, Backup, Clip].contains(&s.kind)) {
        let changes = [Call::Create, Call::Rename, Call::Remove, Call::SyncFolder];
        for Step { number, .. } in
            steps_of(scenario).into_iter().filter(|s| changes.contains(&s.call))
        {
            let mut world = scenario.world();
            world.disk.set_rule(move |step| {
                if step.number == number { inject_panic() } else { Verdict::Proceed }
            });
            world.run(scenario.kind).unwrap();
            assert!(!world.is_usable().unwrap(), "{}, step {number}", scenario.name);
            if world.store().is_some() {
                assert_poisoned(world.run(Close).unwrap().result);
            }
            world.succeed(Open).unwrap().cut_from(u64::MAX, 1, number).unwrap();
            count += 1;
        }
    }
    println!("{count} panics");
    count
}

#[test]
fn a_panic_at_any_change_to_the_folder() {
    assert!(panic_at_every_change(scenarios::all()) >= 100);
}

#[test]
fn a_waker_that_panics_stops_neither_the_commit_thread_nor_other_subscribers() {
    struct Flag(AtomicBool);
    impl Wake for Flag {
        fn wake(self: Arc<Self>) {
            self.0.store(true, SeqCst);
            inject_panic();
        }
    }
    let (_disk, store, _) = threaded(u64::MAX);
    let subscribers = [(); 2].map(|()| {
        let (flag, (_, mut events)) = (Arc::new(Flag(false.into())), store.subscribe());
        assert!(
            events.poll_recv(&mut Context::from_waker(&Waker::from(flag.clone()))).is_pending()
        );
        (flag, events)
    });
    for (position, message) in (1..).zip(ticks(1, 2)) {
        store.append_deferred(message).unwrap();
        eventually(|| store.position() == position);
    }
    assert!(subscribers.iter().all(|(flag, _)| flag.0.load(SeqCst)));
    store.close().unwrap();
}

#[test]
fn a_store_that_the_user_s_own_panic_drops_is_flushed_and_checkpointed() {
    let (disk, store, _) = threaded(u64::MAX);
    let user = std::thread::spawn(move || {
        ticks(1, 2000).for_each(|message| store.append_deferred(message).unwrap());
        inject_panic();
    });
    user.join().unwrap_err();
    let info = options(&disk).open(STORE).unwrap().info();
    assert_eq!((info.entries, info.tail_entries), (2000, 0));
}
