//! Labels on moments of a recording.

use scenelog::{CommitOptions, Mark, Operation, Store};

use crate::support::Place;

fn labels(store: &Store) -> Vec<(u64, String)> {
    store.marks().unwrap().into_iter().map(|mark| (mark.position, mark.label)).collect()
}

#[test]
fn marks_are_listed_in_order_and_leave_pending_edits_and_the_scene_alone() {
    let place = Place::new();
    let store = place.open();
    let mut robot = store.session("robot").unwrap();
    robot.edit(Operation::node_insert("arm", "Group")).unwrap();
    robot.mark_deferred("episode 1", CommitOptions::new().timestamp(7.0)).unwrap();
    assert!(robot.graph().has_node(Mark::NODE) && robot.graph().has_node("arm"));
    let again = robot.mark("episode 1", CommitOptions::new()).unwrap();
    assert_eq!((again.message.ops().len(), again.notes.len(), robot.pending().len()), (1, 0, 1));
    robot.commit().unwrap();
    store.checkpoint().unwrap();
    robot.mark("", CommitOptions::new()).unwrap();
    assert_eq!(labels(&store), [(1, "episode 1".into()), (2, "episode 1".into()), (4, "".into())]);
    assert_eq!(store.marks().unwrap()[0].timestamp, 7.0);
    assert!(store.graph().children("scene").map(|node| node.key()).eq(["arm"]));
    robot.undo().unwrap();
    assert_eq!(labels(&store).len(), 2);
}

#[test]
fn marks_made_apart_all_reach_a_peer() {
    let stores = ["ana", "ben"].map(|id| {
        let store = Store::in_memory().unwrap();
        store.session(id).unwrap().mark(id, CommitOptions::new()).unwrap();
        store
    });
    let [ana, ben] = &stores;
    ana.append_stream(ben.messages_since(&ana.have()).unwrap()).unwrap();
    ben.append_stream(ana.messages_since(&ben.have()).unwrap()).unwrap();
    assert_eq!(labels(ana), [(1, "ana".into()), (2, "ben".into())]);
    assert_eq!((labels(ben).len(), ben.graph()), (2, ana.graph()));
}
