//! Queries by time: the cases that docs/time.md names. `time_model` has the seeded tests.

use std::ops::RangeInclusive;
use std::time::{Duration, UNIX_EPOCH};

use scenelog::{
    CommitOptions, Error, Message, Moment, Object, Operation, Retention, SceneGraph, Session,
    Store, Time, VectorClock,
};

use crate::support::{Place, copy_folder, stored, unscheduled};

const T0: f64 = 1_760_000_000_000.0;
const DAY: f64 = 86_400_000.0;

fn commit(session: &mut Session, op: Operation, stamp: f64) {
    session.edit(op).unwrap();
    session.commit_deferred(CommitOptions::new().timestamp(stamp)).unwrap();
}

/// Sets the root's `path` to each of `values`, at the stamp for it.
fn record(
    session: &mut Session,
    path: &str,
    values: RangeInclusive<i64>,
    stamp: impl Fn(f64) -> f64,
) {
    for n in values {
        commit(session, Operation::number_set("scene", path, n), stamp(n as f64));
    }
}

fn at(stamp: f64) -> Option<Moment> {
    Some(Moment::Time(stamp))
}

fn values(store: &Store, path: &str, from: Option<Moment>, to: Option<Moment>) -> Vec<i64> {
    let series = store.series_between("scene", path, from, to).unwrap();
    series.map(|sample| sample.unwrap().value.as_i64().unwrap()).collect()
}

fn value(graph: &SceneGraph, path: &str) -> Option<i64> {
    graph.property("scene", path).map(|value| value.as_i64().unwrap())
}

fn value_at(store: &Store, path: &str, time: impl Into<Time>) -> Option<i64> {
    value(&store.graph_at_time(time).unwrap(), path)
}

/// Runs `check` on what `write` stores: in the journal, and in blocks of history of several sizes.
fn each_layout(write: impl FnOnce(&mut Session), check: impl Fn(&Store)) {
    let source = Store::in_memory().unwrap();
    write(&mut source.session("me").unwrap());
    check(&source);
    for size in [1, 3, 10, 1000] {
        let store = unscheduled().in_memory().unwrap();
        for batch in stored(&source).chunks(size) {
            store.append_batch(batch.to_vec()).unwrap();
            store.checkpoint().unwrap();
        }
        check(&store);
    }
}

#[test]
fn a_set_up_is_in_the_scenes_that_rest_on_it() {
    let write = |me: &mut Session| {
        commit(me, Operation::node_insert("table", "Box"), T0 + DAY);
        record(me, "x", 100..=101, |n| T0 + DAY + n);
        record(me, "x", 0..=4, |n| T0 + 1000.0 * n);
        commit(me, Operation::node_insert("later", "Box"), T0 + DAY + 500.0);
        record(me, "x", 5..=9, |n| T0 + 1000.0 * n);
    };
    each_layout(write, |store| {
        let graph = store.graph_at_time(T0 + 7500.0).unwrap();
        assert_eq!((value(&graph, "x"), graph.has_node("table")), (Some(7), true));
        assert!(!graph.has_node("later"));
        assert_eq!(store.graph_at_time(T0 - 1.0).unwrap(), SceneGraph::new());
        assert_eq!(store.graph_at_time(f64::INFINITY).unwrap(), store.graph());
        assert_eq!(values(store, "x", at(T0 + 3000.0), at(T0 + 6000.0)), [3, 4, 5, 6]);
        assert_eq!(store.position_at_time(T0 + 4500.0).unwrap(), 8);
        assert_eq!(store.axis().unwrap().place("me", 1, T0 + DAY), T0 - 101.0);
    });
}

#[test]
fn an_entry_brings_those_that_create_its_nodes() {
    let write = |me: &mut Session| {
        record(me, "x", 0..=0, |_| 0.0);
        commit(me, Operation::node_insert("arm", "Group"), T0);
        commit(me, Operation::node_insert("hand", "Group").with_parent("arm"), T0);
        commit(me, Operation::node_insert("lamp", "Group"), T0);
        commit(me, Operation::number_set("hand", "grip", 1), 10.0);
    };
    each_layout(write, |store| {
        let graph = store.graph_at_time(10.0).unwrap();
        assert_eq!(Vec::from_iter(graph.children("arm").map(|node| node.key())), ["hand"]);
        assert_eq!(graph.property("hand", "grip"), Some(&1.into()));
        assert!(!graph.has_node("lamp") && !store.graph_at_time(9.0).unwrap().has_node("arm"));
    });
}

#[test]
fn an_undo_counts_from_its_own_time() {
    let write = |me: &mut Session| {
        record(me, "x", 0..=2, |n| T0 + 1000.0 * n);
        me.undo_with_options(CommitOptions::new().timestamp(T0 + DAY)).unwrap();
        record(me, "y", 3..=9, |n| T0 + 1000.0 * n);
    };
    each_layout(write, |store| {
        assert_eq!(["x", "y"].map(|path| value_at(store, path, T0 + 8000.0)), [Some(2), Some(8)]);
        assert_eq!(value_at(store, "x", T0 + DAY), Some(1));
    });
}

#[test]
fn a_stray_stamp_hides_nothing_and_begins_no_run() {
    for stray in [T0 + 60_000.0, T0 + 900.0 * DAY, T0 - DAY, 0.0, 1e300, -1e300] {
        let stamp = |n| if n == 5.0 { stray } else { T0 + 1000.0 * n };
        let check = |store: &Store| {
            assert_eq!(values(store, "x", at(T0 + 3000.0), at(T0 + 7000.0)), [3, 4, 6, 7]);
            assert_eq!(value_at(store, "x", T0 + 8000.0), Some(8));
            assert_eq!(store.position_at_time(T0 + 2000.0).unwrap(), 3);
        };
        each_layout(|me| record(me, "x", 0..=9, stamp), check);
    }
}

#[test]
fn streams_written_one_after_another_are_one_run() {
    let write = |me: &mut Session| {
        for (path, n) in
            ["force", "grip"].into_iter().flat_map(|path| (0..10).map(move |n| (path, n)))
        {
            let upsert =
                Operation::node_insert("scene", "Group").with_value(Object::from([(path, n)]));
            commit(me, upsert, T0 + 1000.0 * f64::from(n));
        }
        for (label, time) in [("c", 8000.0), ("d", 9000.0), ("a", 1000.0), ("b", 2000.0)] {
            me.mark_deferred(label, CommitOptions::new().timestamp(T0 + time)).unwrap();
        }
    };
    each_layout(write, |store| {
        assert_eq!(["force", "grip"].map(|path| value_at(store, path, T0 + 1500.0)), [Some(1); 2]);
        assert_eq!(values(store, "grip", at(T0 + 3000.0), at(T0 + 5000.0)), [3, 4, 5]);
    });
}

#[test]
fn samples_in_no_order_are_selected_by_their_own_times() {
    let time = |n: f64| (n * 37.0) % 101.0;
    let expected = Vec::from_iter((0..=100).filter(|n| (20.0..=60.0).contains(&time(*n as f64))));
    let check = |store: &Store| assert_eq!(values(store, "x", at(20e3), at(60e3)), expected);
    each_layout(|me| record(me, "x", 0..=100, |n| 1000.0 * time(n)), check);
}

#[test]
fn a_time_means_the_latest_run_that_has_it_unless_a_mark_says_which() {
    let write = |me: &mut Session| {
        for (first, last, label) in [(100, 109, "one"), (200, 209, "two"), (300, 305, "three")] {
            me.mark_deferred(label, CommitOptions::new()).unwrap();
            record(me, "gain", first..=if first == 100 { 100 } else { 0 }, |_| 0.0);
            record(me, "x", first..=last, |n| 10.0 * (n % 100.0));
        }
    };
    each_layout(write, |store| {
        let mark = |label: &str| Some(Moment::Mark(label.into()));
        assert_eq!([30.0, 80.0].map(|time| value_at(store, "x", time)), [Some(303), Some(208)]);
        assert_eq!(value_at(store, "gain", 30.0), Some(100));
        assert_eq!(store.position_at_time(80.0).unwrap(), 22);
        assert_eq!(values(store, "x", at(30.0), at(80.0)), [303, 304, 305]);
        assert_eq!(values(store, "x", at(-5.0), at(10.0)), [300, 301]);
        assert_eq!(values(store, "x", at(70.0), None), [207, 208, 209]);
        assert_eq!(values(store, "x", None, at(60.0)), Vec::from_iter(200..=206));
        assert_eq!(values(store, "x", mark("one"), at(10.0)), [100, 101]);
        assert_eq!(values(store, "x", mark("two"), at(10.0)), [200, 201]);
        assert_eq!(values(store, "x", at(40.0), mark("two")), Vec::from_iter(104..=109));
        assert_eq!(values(store, "gain", at(0.0), at(10.0)), [100]);
        let axis = store.axis().unwrap();
        assert_eq!(
            [4, 15, 26].map(|lamport| axis.place("me", lamport, 10.0)),
            [10.0, 100.0, 190.0]
        );
    });
}

#[test]
fn a_clock_that_is_set_back_keeps_the_times_that_only_the_earlier_run_has() {
    let stamp = |n| T0 + 1000.0 * if n < 20.0 { n } else { n - 5.0 };
    each_layout(
        |me| record(me, "x", 0..=29, stamp),
        |store| {
            let found = values(store, "x", at(T0 + 13_000.0), at(T0 + 17_000.0));
            assert_eq!(found, [13, 14, 20, 21, 22]);
        },
    );
}

#[test]
fn the_unit_is_decided_once_for_a_clock() {
    let date = |second: u64| UNIX_EPOCH + Duration::from_millis(T0 as u64 + 123 + 1000 * second);
    for per_millisecond in [1e-3, 1.0, 1e3, 1e6] {
        let stamp = |n: f64| (T0 + 123.0 + 1000.0 * n) * per_millisecond;
        let write = |me: &mut Session| {
            commit(me, Operation::node_insert("table", "Box"), T0 + DAY);
            record(me, "x", 0..=9, stamp);
        };
        each_layout(write, |store| {
            assert_eq!(
                [value_at(store, "x", date(4)), value_at(store, "x", stamp(4.0))],
                [Some(4); 2]
            );
            let [from, to] = [3, 5].map(|second| Some(Time::from(date(second)).into()));
            assert_eq!(values(store, "x", from, to), [3, 4, 5]);
            assert!(store.graph_at_time(date(0)).unwrap().has_node("table"));
        });
    }
    // A robot that has been up for weeks passes through stamps that would be recent dates in seconds.
    each_layout(
        |me| record(me, "x", 13..=30, |day| day * DAY),
        |store| {
            assert_eq!(store.axis().unwrap().time(20.0 * DAY), 20.0 * DAY);
            assert_eq!(values(store, "x", at(15.0 * DAY), at(27.0 * DAY)), Vec::from_iter(15..=27));
        },
    );
}

#[test]
fn a_clip_by_time_has_each_stream_between_those_times() {
    let (place, store) = (Place::new(), Store::in_memory().unwrap());
    for id in ["left", "right"] {
        let other = Store::in_memory().unwrap();
        let mut session = other.session(id).unwrap();
        commit(&mut session, Operation::node_insert(id, "Group"), T0);
        for n in 0..10 {
            let frame = n.to_string().repeat(70_000);
            session.edit(Operation::string_set(id, "frame", frame)).unwrap();
            commit(&mut session, Operation::number_set(id, "x", n), T0 + 1000.0 * f64::from(n));
        }
        store.append_batch(stored(&other)).unwrap();
        store.checkpoint().unwrap();
    }
    let clipped = store.clip_between(&place.path, at(T0 + 3000.0), at(T0 + 5000.0)).unwrap();
    assert_eq!((clipped.entries, clipped.lead_in), (6, 0));
    Store::verify(&place.path).unwrap();
    let clip = place.open();
    assert_eq!(clip.graph_at(0).unwrap(), store.graph_at_time(T0 + 2000.0).unwrap());
    assert_eq!(clip.graph(), store.graph_at_time(T0 + 5000.0).unwrap());
}

#[test]
fn a_folded_set_up_costs_no_kept_scene() {
    let store = Store::in_memory().unwrap();
    let mut me = store.session("me").unwrap();
    commit(&mut me, Operation::node_insert("table", "Box"), T0 + DAY);
    record(&mut me, "x", 0..=9, |n| T0 + 1000.0 * n);
    store.flush().unwrap();
    assert_eq!(store.prune(Retention::entries(5).fold_unacknowledged()).unwrap().folded, 6);
    assert_eq!(value_at(&store, "x", T0 + 6000.0), Some(6));
    assert!(matches!(store.graph_at_time(T0 + 2000.0), Err(Error::Pruned { .. })));
}

#[test]
fn an_end_past_the_last_position_is_an_error() {
    let store = Store::in_memory().unwrap();
    record(&mut store.session("me").unwrap(), "x", 1..=3, |n| n);
    assert_eq!(values(&store, "x", Some(Moment::Entry(4)), Some(Moment::Entry(3))), [0; 0]);
    for ends in [(None, Some(Moment::Entry(4))), (Some(Moment::Entry(5)), None)] {
        let found = store.series_between("scene", "x", ends.0, ends.1);
        assert!(matches!(found, Err(Error::OutOfRange { .. })));
    }
}

/// Early blocks of history are damaged, so a query that read them would fail. The very first is not,
/// since it tells that the node of marks exists.
#[test]
fn a_query_reads_only_the_blocks_that_it_needs() {
    type Stamp = fn(u64) -> f64;
    let stamps: [(Stamp, f64); 4] = [
        (|n| T0 + n as f64, T0 + 5900.0),
        (|n| if n <= 2 { T0 + DAY } else { T0 + n as f64 }, T0 + 5900.0),
        (|n| T0 + n as f64 - 30.0 * (n % 2) as f64, T0 + 5900.0),
        (|n| (n % 700) as f64, 300.0),
    ];
    for (stamp, time) in stamps {
        let place = Place::new();
        let store = unscheduled().open(&place.path).unwrap();
        let message = |n: u64| {
            // They are heavy, so that the window holds few.
            let ops = vec![
                Operation::number_set("scene", ["x", "y"][n as usize % 2], n),
                Operation::string_set("scene", "note", "n".repeat(2000)),
                Operation::node_insert("$marks", "Group"),
                Operation::string_set("$marks", "label", n.to_string()),
            ];
            Message::new(format!("a:{n}"), "a", VectorClock::from([("a", n)]), n, stamp(n), ops)
        };
        for first in (1..6000).step_by(250) {
            store.append_batch((first..first + 250).map(|n| message(n).unwrap())).unwrap();
            store.checkpoint().unwrap();
        }
        store.close().unwrap();
        let (name, mut bytes) = crate::support::files(&place.path)
            .into_iter()
            .find(|(name, _)| name.starts_with("history."))
            .unwrap();
        let frames =
            bytes.windows(9).enumerate().filter(|(_, h)| h.starts_with(b"SCNF") && h[8] == 0);
        for start in Vec::from_iter(frames.map(|(start, _)| start).take(8).skip(1)) {
            bytes[start + 20] ^= 1;
        }
        std::fs::write(place.path.join(name), bytes).unwrap();

        let store = Store::open_read_only(&place.path).unwrap();
        assert!(matches!(store.entries(..).last(), Some(Err(Error::Damaged { .. }))));
        assert_eq!(value_at(&store, "x", time), Some(5900));
        assert_eq!(values(&store, "x", at(time - 2.0), at(time)), [5898, 5900]);
        assert_eq!(values(&store, "x", Some(Moment::Mark("5997".into())), None), [5998, 6000]);
    }
}

#[test]
fn stores_of_each_format_answer_as_their_entries_say() {
    for step in crate::golden::steps() {
        for kind in ["killed", "pruned"] {
            let (place, source) = (Place::new(), step.join(format!("{kind}.scenelog")));
            if !source.exists() {
                continue;
            }
            copy_folder(&source, &place.path);
            let (old, new) =
                (Store::open_read_only(&place.path).unwrap(), Store::in_memory().unwrap());
            let messages = stored(&old);
            new.append_batch(messages.clone()).unwrap();
            let listed = |store: &Store, time| {
                let entries = store.entries_between(at(time), at(time + 5000.0)).unwrap();
                Vec::from_iter(entries.map(|entry| entry.unwrap().message))
            };
            for time in messages.iter().map(Message::timestamp).step_by(7) {
                assert!(!listed(&old, time).is_empty());
                assert_eq!(listed(&old, time), listed(&new, time), "{source:?}");
                if kind == "killed" {
                    assert_eq!(old.graph_at_time(time).unwrap(), new.graph_at_time(time).unwrap());
                }
            }
        }
    }
}

#[path = "time_model.rs"]
pub(super) mod model;

#[test]
#[cfg(all(feature = "cli", unix))]
fn the_command_finds_dates_among_streams_in_seconds() {
    let store = Store::in_memory().unwrap();
    for path in ["force", "grip"] {
        record(&mut store.session("me").unwrap(), path, 0..=9, |n| T0 / 1000.0 + n);
    }
    let shell = crate::cli::Shell::with_store(&stored(&store));
    let times = "--from-time 2025-10-09T08:53:23Z --to-time 1760000004";
    let rows = "position,time,value\n14,1760000003.0,3\n15,1760000004.0,4\n";
    assert_eq!(shell.ok(&format!("scenelog series s scene grip {times}")), rows);
    let scene = shell.ok("scenelog show s --at-time 2025-10-09T08:53:24Z");
    assert!(scene.contains("force = 4") && scene.contains("grip = 4"), "{scene}");
    shell.ok(&format!("scenelog clip s part {times}"));
    assert_eq!(shell.ok("scenelog show part"), scene);
    for call in
        ["series s scene grip --to", "clip s other --to", "log s --to", "diff s 0", "show s --at"]
    {
        shell.expect(1, &format!("scenelog {call} 1760000004")).says(&["--to-time"]);
    }
}

#[test]
fn a_time_in_place_of_a_position_is_an_error_that_names_the_calls_for_times() {
    let store = Store::in_memory().unwrap();
    record(&mut store.session("me").unwrap(), "x", 0..=3, |n| T0 + n);
    let end = T0 as u64 + 1;
    let errors = [
        store.series("scene", "x", ..=end).unwrap_err(),
        store.entries(..end).next().unwrap().unwrap_err(),
        store.operations("scene", end..).next().unwrap().unwrap_err(),
        store.graph_at(end).unwrap_err(),
    ];
    assert!(errors.iter().all(|error| error.to_string().contains("graph_at_time")), "{errors:?}");
    assert_eq!(store.entries(..1000).count(), 4);
}

#[test]
fn samples_that_come_late_begin_no_run() {
    let orders: [(&[RangeInclusive<i64>], f64); 5] = [
        (&[0..=4, 9..=13, 5..=8, 14..=19], 1000.0),
        (&[0..=4, 7..=19, 5..=6], 1000.0),
        (&[0..=99, 103..=252, 100..=102, 253..=399], 10.0),
        (&[0..=99, 150..=299, 100..=149, 300..=399], 10.0),
        (&[0..=4, 6..=14, 16..=24, 26..=33, 5..=5, 15..=15, 25..=25, 34..=39], 1000.0),
    ];
    for (order, step) in orders {
        let write = |me: &mut Session| {
            order.iter().for_each(|part| record(me, "x", part.clone(), |n| T0 + step * n));
        };
        let arrived = Vec::from_iter(order.iter().flat_map(Clone::clone));
        each_layout(write, |store| assert_eq!(values(store, "x", at(T0), at(T0 + DAY)), arrived));
    }
}

#[test]
fn undone_entries_begin_no_run() {
    let write = |me: &mut Session| {
        [0..=9, 0..=2].into_iter().for_each(|part| record(me, "x", part, |n| T0 + 1000.0 * n));
        (0..3).for_each(|_| _ = me.undo().unwrap());
    };
    let all = Vec::from_iter(0..=9);
    each_layout(write, |store| assert_eq!(values(store, "x", at(T0), at(T0 + 9000.0)), all));
}

#[test]
fn a_session_has_a_set_up_each_time_that_it_starts() {
    let write = |me: &mut Session| {
        me.mark_deferred("start", CommitOptions::new().timestamp(T0)).unwrap();
        for (run, key) in [(0.0, "first"), (1.0, "second"), (2.0, "third")] {
            commit(me, Operation::node_insert(key, "Box"), T0 + DAY + 100_000.0 * run);
            commit(me, Operation::number_set(key, "size", 2), T0 + DAY + 100_000.0 * run + 5.0);
            record(me, "x", 0..=9, |n| T0 + 100_000.0 * run + 1000.0 * n);
        }
    };
    each_layout(write, |store| {
        let sizes = |time| {
            let graph = store.graph_at_time(T0 + time).unwrap();
            ["first", "second", "third"].map(|key| graph.property(key, "size").is_some())
        };
        assert_eq!([sizes(5000.0), sizes(105_000.0)], [[true, false, false], [true, true, false]]);
        assert_eq!(value_at(store, "x", T0 + 105_000.0), Some(5));
        assert_eq!(store.axis().unwrap().place("me", 14, T0 + DAY + 100_000.0), T0 + 99_995.0);
    });
}

#[test]
fn a_steady_track_keeps_its_times_beside_one_that_is_reset() {
    let write = |me: &mut Session| {
        for n in 0..30 {
            record(me, "wall", n..=n, |n| T0 + 1000.0 * n);
            record(me, "sim", n..=n, |n| 1000.0 * (n % 10.0));
        }
    };
    each_layout(write, |store| {
        assert_eq!(
            [value_at(store, "wall", T0 + 5000.0), value_at(store, "sim", 5000.0)],
            [Some(5), Some(25)]
        );
    });
}
