//! Reading the history of one node, and the end of history, without the rest.

use fastrand::Rng;
use scenelog::{Entries, Entry, Operation, Retention, Store, Value};

use crate::files::large_values::{SIZE, noise, set};
use crate::support::{Place, files, message, random, unscheduled};

#[test]
fn a_node_s_operations_and_entries_are_those_that_a_filter_finds() {
    let (store, rng) = (unscheduled().in_memory().unwrap(), &mut Rng::with_seed(1));
    let messages = random::messages(rng, 300);
    for batch in random::arrivals(rng, &messages).chunks(20) {
        store.checkpoint().unwrap();
        store.append_batch(batch.to_vec()).unwrap();
    }
    store.prune(Retention::entries(280)).unwrap();
    store.append(message("z", 1, 1000, [Operation::number_add("n1", "x", 1)])).unwrap();
    let all = Vec::from_iter(store.entries(10..).map(Result::unwrap));
    for key in ["n1", "n5", "_meta", "absent"] {
        let is_on = |op: &&Operation| op.key() == key;
        let expected = all.iter().flat_map(|Entry { position, message, deleted_at, .. }| {
            let facts = (*position, message.timestamp(), deleted_at.is_some());
            message.ops().iter().filter(is_on).map(move |op| (facts, op.clone()))
        });
        let found = store.operations(key, 10..).map(Result::unwrap);
        let found =
            Vec::from_iter(found.map(|o| ((o.position, o.timestamp, o.undone), o.operation)));
        assert_eq!(found.len() > 20, key != "absent");
        assert!(expected.eq(found), "{key}");
        let expected = all.iter().filter(|entry| entry.message.ops().iter().any(|op| is_on(&op)));
        assert!(store.entries(10..).on_nodes([key]).map(Result::unwrap).eq(expected.cloned()));
    }
}

#[test]
fn each_filter_narrows_the_ones_before_it_in_the_journal_and_in_history() {
    let store = unscheduled().in_memory().unwrap();
    let sent: [(_, &[_]); 4] =
        [("a", &["arm"]), ("b", &["leg"]), ("c", &["arm", "leg"]), ("b", &["arm", "leg"])];
    for (n, (session, keys)) in (1..).zip(sent) {
        let ops = Vec::from_iter(keys.iter().map(|key| Operation::number_set(*key, "x", n)));
        store.append(message(session, n, n, ops)).unwrap();
    }
    let positions = |entries: Entries| Vec::from_iter(entries.map(|e| e.unwrap().position));
    for _ in 0..2 {
        let on_both = || store.entries(..).on_nodes(["arm"]).on_nodes(["leg"]);
        assert_eq!(positions(on_both()), [3, 4]);
        assert_eq!(positions(on_both().of_sessions(["a", "b"])), [4]);
        let of_b = store.entries(..).of_sessions(["a", "b"]).of_sessions(["b", "c"]);
        assert_eq!(positions(of_b), [2, 4]);
        store.checkpoint().unwrap();
    }
}

#[test]
fn other_nodes_large_values_stay_unread_even_in_the_same_message() {
    let place = Place::new();
    let store = unscheduled().open(&place.path).unwrap();
    for n in 1..=60 {
        let image = set("camera", "image", Value::bytes(noise(n, SIZE)));
        let pose = (n % 10 == 5).then(|| Operation::number_set("arm", "x", n));
        store.append(message("a", n, n, Vec::from_iter([image].into_iter().chain(pose)))).unwrap();
    }
    store.checkpoint().unwrap();
    store.close().unwrap();
    let (name, mut pack) =
        files(&place.path).into_iter().find(|f| f.0.starts_with("values")).unwrap();
    pack[SIZE / 2] ^= 1;
    pack[4 * SIZE + SIZE / 2] ^= 1;
    std::fs::write(place.path.join(name), pack).unwrap();

    let store = Store::open_read_only(&place.path).unwrap();
    assert!(store.operations("arm", ..).map(|op| op.unwrap().position).eq((5..60).step_by(10)));
    let mut on_arm = store.entries(..).on_nodes(["arm"]);
    assert!(on_arm.next().unwrap().is_err() && on_arm.next().is_none());
    let mut on_camera = store.operations("camera", ..);
    assert!(on_camera.next().unwrap().is_err() && on_camera.next().is_none());
}

#[test]
#[cfg(all(feature = "cli", unix))]
fn the_last_entries_of_a_pruned_store_are_listed_without_its_first() {
    let shell = crate::cli::Shell::new();
    let store = unscheduled().open(shell.path("s")).unwrap();
    for n in 1..=60 {
        let session = if n % 10 == 0 { "b" } else { "a" };
        let image = set("scene", "image", Value::bytes(noise(n, SIZE)));
        store.append(message(session, n, n, [image])).unwrap();
    }
    store.prune(Retention::entries(58)).unwrap();
    store.close().unwrap();
    let (name, mut pack) =
        files(&shell.path("s")).into_iter().find(|f| f.0.starts_with("values")).unwrap();
    pack[4 * SIZE + SIZE / 2] ^= 1;
    shell.write(&format!("s/{name}"), pack);

    let listed = |options: &str| {
        let table = shell.ok(&format!("scenelog log s {options}"));
        Vec::from_iter(table.lines().skip(1).map(|row| row[..5].trim().parse::<u64>().unwrap()))
    };
    assert_eq!(listed("--last 3"), [58, 59, 60]);
    assert_eq!(listed("--last 2 --session b --to 59"), [40, 50]);
    assert_eq!(listed("--session b --to 29"), [10, 20]);
    assert_eq!(listed("--last 9 --to 4"), [3, 4]);
    shell.expect(1, "scenelog log s").says(&[&name]);
}
