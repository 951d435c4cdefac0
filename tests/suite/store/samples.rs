//! `Session::log`.

use scenelog::{CommitOptions, Dtype, Error, Object, Operation, Session, Store, Tensor, Value};

use crate::support::{Place, message, stored};

fn values(store: &Store, key: &str) -> Vec<Value> {
    store.series(key, "n", ..).unwrap().map(|sample| sample.unwrap().value).collect()
}

fn log(session: &Session, n: i64) {
    session.log_deferred("arm", [("n", n)], CommitOptions::new()).unwrap();
}

#[test]
fn a_sample_is_a_message_of_its_own_and_each_value_picks_its_operation() {
    let store = Store::in_memory().unwrap();
    let mut robot = store.session("robot").unwrap();
    robot.edit(Operation::node_insert("pending", "Box")).unwrap();
    let sample: [(_, Value); 8] = [
        ("int", 1.into()),
        ("flag", true.into()),
        ("text", "a".into()),
        ("jpeg", Value::bytes(vec![0xff, 0xd8])),
        ("none", Value::Null),
        ("list", [0.5, 1.5].into()),
        ("tensor", Tensor::new(Dtype::Uint8, &[2], vec![1, 2]).unwrap().into()),
        ("dict", Object::from([("a", 1)]).into()),
    ];
    let log = |at| robot.log("arm", sample.clone(), CommitOptions::new().timestamp(at)).unwrap();
    let (first, second) = (log(5.0), log(6.0));
    let types = Vec::from_iter(first.message.ops().iter().map(|op| op.otype().as_str()));
    let expected = "node.insert number.set boolean.set string.set string.set string.set array.set \
                    array.set object.set";
    assert_eq!((types.join(" ").as_str(), &first.notes[..]), (expected, &[][..]));
    assert_eq!(second.message.ops(), &first.message.ops()[1..]);

    let graph = store.graph();
    let arm = graph.node("arm").unwrap();
    assert!(sample.iter().all(|(name, value)| arm.property(name) == Some(value)));
    assert_eq!((arm.tag(), graph.children("scene").count(), robot.pending().len()), ("$log", 0, 1));
    assert_eq!(robot.mark("here", CommitOptions::new()).unwrap().message.timestamp(), 6.0);
}

#[test]
fn no_sample_is_lost_to_a_removal_or_an_undo_even_in_the_same_commit() {
    let place = Place::new();
    let _owner = place.open();
    for store in [Store::in_memory().unwrap(), place.open()] {
        let mut robot = store.session("robot").unwrap();
        log(&robot, 0);
        let undo = message("peer", 1, 2, [Operation::meta_undo("robot:1")]);
        store.append_deferred(undo).unwrap();
        log(&robot, 1);
        log(&robot, 2);
        assert_eq!(values(&store, "arm"), [1.into(), 2.into()]);
        for n in 3..6 {
            robot.edit(Operation::node_remove("arm")).unwrap();
            robot.commit_deferred(CommitOptions::new()).unwrap();
            log(&robot, n);
            store.flush().unwrap();
            let arm = robot.graph().node("arm").cloned().unwrap();
            assert_eq!((arm.is_deleted(), arm.property("n")), (false, Some(&n.into())));
        }
    }
}

#[test]
fn a_node_that_is_there_stays_as_it_is_and_one_that_is_queued_can_be_edited() {
    let place = Place::new();
    let store = place.open();
    let mut robot = store.session("robot").unwrap();
    robot.edit(Operation::node_insert("arm", "Urdf")).unwrap();
    robot.commit_deferred(CommitOptions::new()).unwrap();
    log(&robot, 1);
    robot.log_deferred("hand", [("n", 1)], CommitOptions::new()).unwrap();
    robot.edit(Operation::number_add("hand", "n", 1)).unwrap();
    robot.commit().unwrap();
    assert_eq!(Vec::from_iter(stored(&store).iter().map(|it| it.ops().len())), [1, 1, 2, 1]);
    assert_eq!(store.graph().children("scene").next().unwrap().tag(), "Urdf");
    assert_eq!(values(&store, "hand"), [1.into(), 2.into()]);
}

#[test]
fn a_node_whose_insert_is_pending_starts_with_its_tag_and_its_place() {
    let store = Store::in_memory().unwrap();
    let mut robot = store.session("robot").unwrap();
    robot.edit(Operation::node_insert("hand", "Box")).unwrap();
    robot.cancel();
    robot.edit(Operation::node_insert("base", "Group")).unwrap();
    robot.edit(Operation::node_insert("arm", "Urdf").with_parent("base")).unwrap();
    robot.edit(Operation::string_set("arm", "src", "arm.urdf")).unwrap();
    log(&robot, 1);
    log(&robot, 2);
    robot.log("hand", [("n", 1)], CommitOptions::new()).unwrap();
    assert_eq!(store.graph().node("arm").unwrap().property("src"), None);
    assert_eq!(robot.commit().unwrap().unwrap().notes, []);
    let graph = store.graph();
    let tags = ["scene", "base"].map(|key| Vec::from_iter(graph.children(key).map(|it| it.tag())));
    assert_eq!((tags, graph.node("hand").unwrap().tag()), ([vec!["Group"], vec!["Urdf"]], "$log"));
    assert_eq!(values(&store, "arm"), [1.into(), 2.into()]);
}

#[test]
fn threads_log_through_one_session_and_each_keeps_its_order() {
    let place = Place::new();
    for (store, name) in [place.open(), place.open()].iter().zip(["owner", "client"]) {
        let session = &store.session(name).unwrap();
        let keys = ["a", "b", "c"].map(|key| format!("{key} {name}"));
        let write = |key: &String| {
            for n in 0..200 {
                match n % 20 {
                    0 => session.log(key, [("n", n)], CommitOptions::new()).map(drop).unwrap(),
                    _ => session.log_deferred(key, [("n", n)], CommitOptions::new()).unwrap(),
                }
            }
        };
        std::thread::scope(|scope| keys.iter().for_each(|key| drop(scope.spawn(|| write(key)))));
        assert!(
            keys.iter().all(|key| values(store, key).into_iter().eq((0..200).map(Value::from)))
        );
    }
}

#[test]
fn a_bad_sample_is_refused_at_the_call() {
    let place = Place::new();
    let store = place.open();
    let (robot, options) = (store.session("robot").unwrap(), CommitOptions::new);
    let frame = Value::bytes(vec![0; 1 << 20]);
    let refusals = [
        robot.log_deferred("arm", [("n", 1); 0], options()),
        robot.log_deferred("arm", [("n", 1)], options().timestamp(f64::NAN)),
        robot.log_deferred("arm", std::iter::repeat(("frame", frame)), options()),
    ];
    assert!(refusals.iter().all(|it| matches!(it, Err(Error::Malformed(_)))), "{refusals:?}");
    assert_eq!((store.flush().unwrap(), store.position()), ((), 0));
}
