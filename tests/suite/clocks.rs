//! Retention by age, when writers' clocks are wrong.

use std::time::{Duration, UNIX_EPOCH};

use scenelog::{Error, Message, Operation, Options, PruneStop, Retention, Store};

use crate::support::tick;

const DAY: f64 = 86_400_000.0;

fn week() -> Retention {
    Retention::age(Duration::from_secs(7 * 86_400))
}

fn now() -> f64 {
    UNIX_EPOCH.elapsed().unwrap().as_millis() as f64
}

/// A message for each letter: `o` is a month old, `y` a day; `O` and `Y` are the same in seconds;
/// `f` lies a year ahead, `s` a few seconds, `n` counts nanoseconds, and `b` counts from a boot.
fn stamped(letters: &str) -> Vec<Message> {
    let stamp = |letter| match letter {
        'o' => now() - 30.0 * DAY,
        'y' => now() - DAY,
        'O' => (now() - 30.0 * DAY) / 1000.0,
        'Y' => (now() - DAY) / 1000.0,
        'f' => now() + 365.0 * DAY,
        's' => now() + 30_000.0,
        'n' => now() * 1e6,
        _ => 52_000.0,
    };
    let message = |(n, letter)| {
        let tick = tick(n);
        Message::new(tick.id(), "a", tick.clock().clone(), n, stamp(letter), tick.ops().to_vec())
            .unwrap()
    };
    (1..).zip(letters.chars()).map(message).collect()
}

/// How many entries go, and why no more do.
fn pruned(letters: &str, retention: Retention) -> (u64, Option<String>) {
    let store = Store::in_memory().unwrap();
    store.append_batch(stamped(letters)).unwrap();
    let (graph, report) = (store.graph(), store.prune(retention).unwrap());
    assert_eq!((store.graph(), store.info().folded), (graph, report.folded));
    assert_eq!(store.take_warnings().len(), usize::from(report.stopped_by.is_some()));
    let stop = report.stopped_by.map(|stop| match stop {
        PruneStop::StampedInFuture { id, .. } => format!("future {id}"),
        other => other.to_string(),
    });
    (report.folded, stop)
}

#[test]
fn stamps_in_seconds_have_their_true_age() {
    for retention in [week(), week().pass_future_timestamps()] {
        for (letters, folded) in [("YYY", 0), ("OOY", 2), ("oOoYy", 3), ("OoOyY", 3)] {
            assert_eq!(pruned(letters, retention), (folded, None), "{letters}");
        }
    }
}

#[test]
fn a_future_stamp_stops_a_prune_with_a_warning() {
    assert_eq!(pruned("oofoy", week()), (2, Some("future a:3".into())));
    assert_eq!(pruned("ooso", week()), (2, None));
}

#[test]
fn an_old_entry_that_arrived_first_says_nothing_of_those_that_sort_before_it() {
    let (store, mut messages) = (Store::in_memory().unwrap(), stamped("ffo"));
    messages.rotate_right(1);
    store.append_batch(messages).unwrap();
    assert_eq!(store.prune(week().pass_future_timestamps()).unwrap().folded, 0);
}

#[test]
fn an_entry_from_the_future_goes_only_with_an_old_one_after_it() {
    for (letters, folded, stop) in [
        ("oofoy", 4, None),
        ("fnfo", 4, None),
        ("ofofy", 3, None),
        ("ffyo", 0, None),
        ("ooff", 2, Some("future a:3")),
        ("nnnn", 0, Some("future a:1")),
    ] {
        let expected = (folded, stop.map(String::from));
        assert_eq!(pruned(letters, week().pass_future_timestamps()), expected, "{letters}");
    }
}

#[test]
fn a_folded_future_stamp_costs_no_travel_by_time() {
    for retention in [week().pass_future_timestamps(), Retention::entries(2)] {
        let store = Store::in_memory().unwrap();
        store.append_batch(stamped("ofoyy")).unwrap();
        assert_eq!(store.prune(retention).unwrap().folded, 3);
        assert_eq!(store.position_at_time(now()).unwrap(), 5);
        assert!(matches!(store.position_at_time(now() - 40.0 * DAY), Err(Error::Pruned { .. })));
    }
}

#[test]
fn background_retention_passes_future_stamps_or_warns_once_that_it_stalls() {
    // Several blocks of history, each with a stamp in the future.
    let messages = stamped(&format!("of{}", "o".repeat(998)).repeat(10));
    for (retention, folded, warnings) in
        [(week(), 0, 1), (week().pass_future_timestamps(), 10_000, 0)]
    {
        let store = Options::new().retention(retention).in_memory().unwrap();
        for batch in messages.chunks(2500) {
            store.append_batch(batch.to_vec()).unwrap();
            store.checkpoint().unwrap();
        }
        let given = store.take_warnings();
        assert_eq!((store.info().folded, given.len()), (folded, warnings));
        assert!(
            given
                .iter()
                .all(|text| text.contains("\"a:2\"") && text.contains("pass_future_timestamps"))
        );
    }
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
fn the_command_passes_future_stamps_and_warns_of_a_clock_that_counts_from_a_boot() {
    for (letters, kept, warning) in
        [("oofoy", 1, ""), ("YYY", 3, ""), ("nnn", 3, "future"), ("bby", 1, "2001")]
    {
        let shell = crate::cli::Shell::with_store(&stamped(letters));
        let err = shell.expect(0, "scenelog prune s --older-than 7d --quiet").says(&[warning]).err;
        assert_eq!(err.lines().count(), usize::from(!warning.is_empty()), "{err}");
        assert_eq!(shell.ok("scenelog export s").lines().count(), kept, "{letters}");
    }
}
