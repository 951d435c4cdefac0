//! Prunes by age, when writers' clocks are wrong.

use std::time::{Duration, UNIX_EPOCH};

use scenelog::{CommitOptions, Error, Message, Operation, Options, Retention, Store};

use crate::support::{Place, tick};

const DAY: f64 = 86_400_000.0;

fn week() -> Retention {
    Retention::age(Duration::from_secs(7 * 86_400))
}

fn now() -> f64 {
    UNIX_EPOCH.elapsed().unwrap().as_millis() as f64
}

/// A message for each letter: `o` is a month old, `y` a day; `O` and `Y` are the same in seconds;
/// `f` lies a year ahead, `s` a few seconds, `n` counts nanoseconds, and `b` and `B` count from a
/// boot, the latter on its day 17.
fn stamped(letters: &str) -> Vec<Message> {
    let stamp = |letter| match letter {
        'o' => now() - 30.0 * DAY,
        'y' => now() - DAY,
        'O' => (now() - 30.0 * DAY) / 1000.0,
        'Y' => (now() - DAY) / 1000.0,
        'f' => now() + 365.0 * DAY,
        's' => now() + 30_000.0,
        'n' => now() * 1e6,
        'B' => 17.0 * DAY,
        _ => 52_000.0,
    };
    let message = |(n, letter)| {
        let tick = tick(n);
        Message::new(tick.id(), "a", tick.clock().clone(), n, stamp(letter), tick.ops().to_vec())
            .unwrap()
    };
    (1..).zip(letters.chars()).map(message).collect()
}

fn pruned(letters: &str) -> u64 {
    let store = Store::in_memory().unwrap();
    store.append_batch(stamped(letters)).unwrap();
    let (graph, report) = (store.graph(), store.prune(week()).unwrap());
    assert_eq!((store.graph(), store.info().folded), (graph, report.folded));
    assert_eq!((report.stopped_by, store.take_warnings()), (None, Vec::new()));
    report.folded
}

#[test]
fn a_prune_folds_the_first_entries_whose_stamps_are_dates_that_old() {
    for (letters, folded) in [("YYY", 0), ("OOY", 2), ("oOoYy", 3), ("OoOyY", 3), ("ooso", 2)] {
        assert_eq!(pruned(letters), folded, "{letters}");
    }
}

#[test]
fn a_stamp_from_a_boot_or_from_the_future_is_not_old() {
    for (letters, folded) in [("bby", 0), ("BB", 0), ("obo", 1), ("oofoy", 2), ("nnnn", 0)] {
        assert_eq!(pruned(letters), folded, "{letters}");
    }
}

#[test]
fn a_store_knows_better_than_the_stamps_of_its_own_commits() {
    let place = Place::new();
    let mut me = place.open().session("me").unwrap();
    me.edit(Operation::number_set("scene", "x", 1)).unwrap();
    let options = CommitOptions::new().timestamp(now() - 30.0 * DAY).outbox(false);
    let message = me.commit_with_options(options).unwrap().unwrap().message;
    let copy = place.killed();
    for store in [me.store(), &copy.open()] {
        assert_eq!(store.prune(week()).unwrap().folded, 0);
    }
    let other = Store::in_memory().unwrap();
    other.append(message).unwrap();
    assert_eq!(other.prune(week()).unwrap().folded, 1);
}

#[test]
fn retention_goes_by_how_long_the_store_has_held_an_entry() {
    let (messages, place) = (stamped(&"ofbn".repeat(50)), Place::new());
    let store = Options::new().retention(week()).open(&place.path).unwrap();
    store.append_batch(messages).unwrap();
    store.checkpoint().and_then(|()| store.close()).unwrap();
    assert_eq!(store.info().folded, 0);

    let age = Duration::from_millis(50);
    std::thread::sleep(age);
    let store = Options::new().retention(Retention::age(age)).open(&place.path).unwrap();
    store.checkpoint().unwrap();
    assert_eq!((store.info().folded, store.take_warnings()), (200, Vec::new()));
}

#[test]
fn a_folded_future_stamp_costs_no_travel_by_time() {
    let store = Store::in_memory().unwrap();
    store.append_batch(stamped("ofoyy")).unwrap();
    assert_eq!(store.prune(Retention::entries(2)).unwrap().folded, 3);
    assert_eq!(store.position_at_time(now()).unwrap(), 5);
    assert!(matches!(store.position_at_time(now() - 40.0 * DAY), Err(Error::Pruned { .. })));
}

#[test]
fn retention_that_an_outbox_stalls_warns_again_only_after_it_has_moved() {
    let store = Options::new().retention(Retention::entries(1)).in_memory().unwrap();
    let mut session = store.session("me").unwrap();
    let mut warnings_after_edits = || {
        for _ in 0..4 {
            session.edit(Operation::number_add("scene", "n", 1)).unwrap();
            session.commit().unwrap();
            store.checkpoint().unwrap();
        }
        store.take_warnings()
    };
    assert!(matches!(&warnings_after_edits()[..], [text] if text.contains("me:1")));
    assert!(warnings_after_edits().is_empty());
    (1..=8).for_each(|n| assert!(store.ack(&format!("me:{n}")).unwrap()));
    assert!(matches!(&warnings_after_edits()[..], [text] if text.contains("me:9")));
}

#[test]
#[cfg(all(feature = "cli", unix))]
fn the_command_folds_only_what_is_known_to_be_old() {
    for (letters, kept) in [("ooy", 1), ("OYY", 2), ("nnn", 3), ("bby", 3)] {
        let shell = crate::cli::Shell::with_store(&stamped(letters));
        assert_eq!(shell.expect(0, "scenelog prune s --older-than 7d --quiet").err, "");
        assert_eq!(shell.ok("scenelog export s").lines().count(), kept, "{letters}");
    }
}
