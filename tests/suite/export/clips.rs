//! Cutting a range out of a store.

use std::ops::Bound::{Included, Unbounded};

use scenelog::{CommitOptions, Error, Moment, Operation, Retention, SceneNode, Store, Value};

use crate::files::large_values::{SIZE, noise, set};
use crate::files::volumes::{GRAPH, chunks_of};
use crate::support::{Place, count, files, ids, message, stored, tick, unscheduled};

fn counting(entries: u64) -> Store {
    let store = unscheduled().in_memory().unwrap();
    store.append_batch((1..=entries).map(tick)).unwrap();
    store
}

#[test]
fn the_base_is_the_scene_at_the_start_however_many_blocks_lie_before() {
    let (store, place) = (unscheduled().in_memory().unwrap(), Place::new());
    for first in (1..1000).step_by(100) {
        store.append_batch((first..first + 100).map(tick)).unwrap();
        store.checkpoint().unwrap();
    }
    let clipped = store.clip(&place.path, 751..=820).unwrap();
    assert_eq!((clipped.entries, clipped.lead_in, clipped.warning), (70, 0, None));
    let clip = place.open();
    let base = clip.base().unwrap();
    assert_eq!(base.graph, store.graph_at(750).unwrap());
    assert_eq!((base.vector_clock.get("a"), base.lamport_time), (750, 750));
    assert_eq!((count(&clip.graph_at(0).unwrap()), count(&clip.graph())), (750, 820));

    let mut session = clip.session("a").unwrap();
    session.edit(Operation::number_add("box", "count", 1)).unwrap();
    assert_eq!(session.commit().unwrap().unwrap().message.id(), "a:821");
}

#[test]
fn only_what_an_undo_or_a_late_message_reaches_leads_in() {
    let store = counting(5);
    let lamp = |n, op| store.append(message("b", n, 5 + n, [op])).unwrap();
    lamp(1, Operation::node_insert("lamp", "Light"));
    lamp(2, Operation::number_set("lamp", "watts", 40));
    lamp(3, Operation::number_add("box", "count", 10));
    lamp(4, Operation::meta_undo("b:2"));
    store.append(message("c", 1, 4, [Operation::number_multiply("box", "count", 2)])).unwrap();
    store.append(message("c", 2, 5, [Operation::number_set("scene", "x", 2)])).unwrap();

    for (positions, expected, cause) in [
        (9..=9, &["b:2", "b:4"][..], Some("b:4")),
        (10..=10, &["a:5", "b:3", "c:1"], Some("c:1")),
        (11..=11, &["c:2"], None),
    ] {
        let (place, end) = (Place::new(), *positions.end());
        let clipped = store.clip(&place.path, positions).unwrap();
        assert_eq!(ids(&stored(&place.open())), expected);
        assert_eq!(place.open().graph(), store.graph_at(end).unwrap());
        assert_eq!(clipped.warning.as_ref().and_then(|text| text.split('"').nth(1)), cause);
    }
}

#[test]
fn a_writer_that_joins_at_an_early_time_costs_no_entry() {
    let (store, place) = (counting(50), Place::new());
    store.append(message("A", 1, 1, [Operation::node_insert("camera", "Camera")])).unwrap();
    for first in (51..20_000).step_by(5000) {
        store.append_batch((first..first + 5000).map(tick)).unwrap();
        store.checkpoint().unwrap();
    }
    let clipped = store.clip(&place.path, 41..).unwrap();
    assert_eq!((clipped.entries, clipped.lead_in), (store.position() - 40, 0));
    assert_eq!(clipped.warning, None);
    Store::verify(&place.path).unwrap();
    let clip = place.open();
    assert_eq!(
        (clip.graph_at(0).unwrap(), clip.graph()),
        (store.graph_at(40).unwrap(), store.graph())
    );
    assert!(clip.graph().children("scene").map(SceneNode::key).eq(["camera", "box"]));
    let history = files(&place.path).into_iter().find(|(name, _)| name.starts_with("history"));
    assert!(!chunks_of(&history.unwrap().1, GRAPH).is_empty());
}

#[test]
fn a_clip_has_its_own_large_values_and_no_others() {
    let (source, place) = (Place::new(), Place::new());
    let (store, frame) = (source.open(), |n| Value::bytes(noise(n, SIZE)));
    store
        .append_batch((1..=40).map(|n| message("a", n, n, [set("scene", "i", frame(n))])))
        .unwrap();
    store.checkpoint().unwrap();
    store.clip(&place.path, 21..=23).unwrap();
    store.close().unwrap();
    drop(source);
    let packs = files(&place.path).into_iter().filter(|(name, _)| name.starts_with("values"));
    assert_eq!(packs.map(|(_, bytes)| bytes.len()).sum::<usize>() / SIZE, 4);
    for at in 0..=3 {
        assert_eq!(
            place.open().graph_at(at).unwrap().property("scene", "i"),
            Some(&frame(20 + at))
        );
    }
}

#[test]
fn ends_that_the_store_lacks_make_nothing() {
    let (store, place) = (counting(20), Place::new());
    store.prune(Retention::entries(10)).unwrap();
    let clip = |first, last| store.clip(&place.path, first..=last);
    assert!(matches!(clip(10, 15), Err(Error::Pruned { .. })));
    assert!(matches!(clip(15, 21), Err(Error::OutOfRange { position: 21, .. })));
    assert!(matches!(clip(17, 15), Err(Error::Malformed(_))));
    assert!(!place.path.exists());
    assert_eq!(store.clip(&place.path, ..).unwrap().entries, 10);
    assert!(matches!(clip(11, 12), Err(Error::AlreadyExists { .. })));
}

#[test]
fn moments_include_both_ends() {
    let store = counting(5);
    let mut session = store.session("m").unwrap();
    for label in ["end", "grasp", "again", "again", "end", "end"] {
        session.mark(label, CommitOptions::new()).unwrap();
    }
    let mark = |label: &str| Some(Moment::Mark(label.into()));
    let between = |from, to| store.positions_between(from, to).map_err(|error| error.to_string());
    assert_eq!(between(mark("grasp"), mark("end")), Ok((Included(7), Included(10))));
    assert_eq!(between(Some(Moment::Entry(10)), mark("end")), Ok((Included(10), Included(11))));
    assert_eq!(between(None, mark("end")), Ok((Unbounded, Included(6))));
    let [from, to] = [2.0, 4.0].map(|time| Some(Moment::Time(time)));
    assert_eq!(between(from, to.clone()), Ok((Included(2), Included(4))));
    assert!(between(mark("again"), None).unwrap_err().contains("(entries 8, 9)"));
    assert!(between(mark("grasp"), mark("grasp")).unwrap_err().contains("none after entry 7"));
    assert!(between(mark("grasp"), to).unwrap_err().contains("comes before the start"));
}
