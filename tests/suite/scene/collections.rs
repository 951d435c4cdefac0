//! Arrays, objects and texts under seeded edits, against plain vectors. `benches/growth.rs` times
//! such edits.

use fastrand::Rng;
use scenelog::{
    Object, OpType, Operation, OperationMeta, SceneGraph, Store, Value, apply_operation,
};

use crate::support::{Place, message};

/// An item, and a name that exactly the items equal to it have.
type Item = (Value, String);

/// One of about `range` items, in one of its spellings.
fn item(rng: &mut Rng, range: u32) -> Item {
    let n = rng.u32(..range);
    let mut number = || if rng.bool() { Value::from(n) } else { Value::from(f64::from(n)) };
    let (a, b) = (number(), number());
    match rng.u8(..16) {
        0 => (f64::NAN.into(), "nan".into()),
        1 => ((n % 2 == 1).into(), format!("flag {}", n % 2)),
        2 => ((-0.0).into(), "0".into()),
        3 => (n.to_string().into(), format!("string {n}")),
        4 => (vec![a, Value::Null].into(), format!("array {n}")),
        5 => (Object::from([("a", a), ("b", b)]).into(), format!("object {n}")),
        6 => (Object::from([("b", a), ("a", b)]).into(), format!("object {n}")),
        _ => (a, n.to_string()),
    }
}

fn array(items: &[Item]) -> Value {
    Value::Array(items.iter().map(|item| item.0.clone()).collect())
}

/// Edits `model`, and gives the operation that should do the same. Of 100 edits, about `pushes` are
/// pushes and `unions` unions; the rest are mostly removals.
fn edit_array(
    rng: &mut Rng,
    model: &mut Vec<Item>,
    range: u32,
    (pushes, unions): (u8, u8),
) -> Operation {
    let op = |otype, value| Operation::new(otype, "scene", "x", value);
    let items =
        |rng: &mut Rng, most| Vec::from_iter((0..rng.u32(..most)).map(|_| item(rng, range)));
    let roll = rng.u8(..100);
    if rng.u32(..1500) == 0 {
        *model = items(rng, 1200);
        op(OpType::ArraySet, array(model))
    } else if roll < pushes {
        let item = item(rng, range);
        model.push(item.clone());
        op(OpType::ArrayPush, item.0)
    } else if roll < pushes + unions {
        let most = if rng.u8(..100) == 0 { 200 } else { 4 };
        let (added, mut seen) = (items(rng, most), std::collections::HashSet::new());
        model.extend(added.clone());
        model.retain(|item| seen.insert(item.1.clone()));
        op(OpType::ArrayUnion, array(&added))
    } else {
        let held = [model.first(), model.last(), rng.choice(&*model), None][rng.usize(..4)];
        let (value, name) = held.cloned().unwrap_or_else(|| item(rng, range));
        if let Some(at) = model.iter().position(|item| item.1 == name) {
            model.remove(at);
        }
        op(OpType::ArrayRemove, value)
    }
}

/// Applies `steps` edits. After each, the property must be what `plain` makes of the model, and must
/// compare with an earlier version as that does. Now and then it goes on from an earlier version.
fn follow<M: Clone>(
    seed: u64,
    steps: usize,
    mut model: M,
    edit: impl Fn(&mut Rng, &mut M) -> Operation,
    plain: impl Fn(&M) -> Value,
) {
    let (rng, meta) = (&mut Rng::with_seed(seed), OperationMeta::new(1, "a"));
    let mut graph = SceneGraph::new();
    apply_operation(&mut graph, &Operation::number_set("scene", "x", plain(&model)), &meta)
        .unwrap();
    let value = |graph: &SceneGraph| graph.property("scene", "x").unwrap().clone();
    let mut versions = vec![(graph.clone(), model.clone(), plain(&model))];
    for step in 0..steps {
        apply_operation(&mut graph, &edit(rng, &mut model), &meta).unwrap();
        let (found, expected) = (value(&graph), plain(&model));
        assert_eq!(found, expected, "seed {seed}, step {step}");
        if let Some((found, expected)) = found.as_array().zip(expected.as_array()) {
            let at = rng.usize(..=expected.len());
            assert_eq!(found.get(at), expected.get(at), "seed {seed}, step {step}");
        }
        for (old, _, old_expected) in versions.iter().rev().take(2) {
            assert_eq!(found == value(old), expected == *old_expected, "seed {seed}, step {step}");
        }
        match rng.u8(..100) {
            0 => (graph, model, _) = rng.choice(versions.iter().rev().take(9)).unwrap().clone(),
            1..25 => versions.push((graph.clone(), model.clone(), expected)),
            _ => {}
        }
    }
    for (graph, _, expected) in versions {
        assert_eq!(value(&graph), expected, "seed {seed}: an earlier version changed");
    }
}

#[test]
fn arrays_follow_a_vector() {
    let mixes = [(30, 30), (70, 1), (55, 0), (45, 0), (5, 60), (20, 10)];
    for (seed, mix) in (0..).zip(mixes.repeat(3)) {
        let range = [5, 200, 100_000][seed as usize / mixes.len()];
        let edit = |rng: &mut Rng, model: &mut _| edit_array(rng, model, range, mix);
        follow(seed, 2000, Vec::new(), edit, |model| array(model));
    }
}

#[test]
fn an_array_that_is_emptied_again_and_again_keeps_its_order() {
    let (mut graph, meta) = (SceneGraph::new(), OperationMeta::new(1, "a"));
    for len in [32, 32, 960, 1, 40_000, 3] {
        for n in 0..len {
            apply_operation(&mut graph, &Operation::array_push("scene", "x", n), &meta).unwrap();
        }
        assert!(graph.property("scene", "x") == Some(&Vec::from_iter(0..len).into()));
        for n in (0..len).rev() {
            let array = graph.property("scene", "x").unwrap().as_array().unwrap();
            assert_eq!((array.len(), array.get(n)), (n + 1, Some(n.into())));
            apply_operation(&mut graph, &Operation::array_remove("scene", "x", n), &meta).unwrap();
        }
    }
}

#[test]
fn a_union_of_a_few_large_items_drops_repeats() {
    let blob = |n: u8| Value::bytes([n; 5000]);
    let ops = [
        Operation::array_set("scene", "x", [1, 2, 1].map(blob)),
        Operation::array_union("scene", "x", [blob(3)]),
        Operation::array_push("scene", "x", blob(2)),
        Operation::array_remove("scene", "x", blob(2)),
        Operation::array_union("scene", "x", [blob(1)]),
    ];
    let store = Store::in_memory().unwrap();
    store.append(message("a", 1, 1, ops)).unwrap();
    assert!(store.graph().property("scene", "x") == Some(&[1, 3, 2].map(blob).into()));
}

#[test]
fn arrays_follow_a_vector_through_late_messages_and_reopening() {
    let (rng, place, mut model) = (&mut Rng::with_seed(1), Place::new(), Vec::new());
    for round in 0..4 {
        let store = place.open();
        let edits =
            (1..=500).map(|n| (500 * round + n, edit_array(rng, &mut model, 900, (40, 25))));
        let mut messages = Vec::from_iter(edits.map(|(n, op)| message("a", n, n, [op])));
        messages.chunks_mut(100).for_each(|messages| rng.shuffle(messages));
        for batch in messages.chunks(30) {
            store.append_batch(batch.to_vec()).unwrap();
        }
        assert_eq!(store.graph().property("scene", "x"), Some(&array(&model)));
        store.checkpoint().unwrap();
        store.close().unwrap();
    }
}

#[test]
fn objects_follow_a_vector() {
    let edit = |rng: &mut Rng, model: &mut Vec<(String, u8)>| {
        let (key, value) = (rng.u32(..330).to_string(), rng.u8(..2));
        match model.iter_mut().find(|entry| entry.0 == key) {
            Some(entry) => entry.1 = value,
            None => model.push((key.clone(), value)),
        }
        Operation::object_merge("scene", "x", [(key, value)])
    };
    for seed in 0..2 {
        let model = Vec::from_iter((0..300 * seed).map(|n| (n.to_string(), 0)));
        follow(seed, 1000, model, edit, |model| Object::from_iter(model.clone()).into());
    }
}

#[test]
fn large_objects_are_equal_in_any_order() {
    let entries = || (0..500).map(|n| (n.to_string(), n));
    let (object, reversed) = (Object::from_iter(entries()), Object::from_iter(entries().rev()));
    assert_eq!(object, reversed);
    let (mut a, mut b) = (object.clone(), object);
    for (first, second) in [("x", "y"), ("y", "x")] {
        a.insert(first, 0);
        b.insert(second, 0);
        assert_eq!(a == b, first == "y");
    }
    b.insert("250", 0);
    assert_ne!(a, b);
}

#[test]
fn texts_follow_a_vector() {
    let edit = |rng: &mut Rng, model: &mut Vec<char>| {
        let (at, char) = (rng.usize(..=model.len()), ['a', 'a', 'é', '🤖'][rng.usize(..4)]);
        if rng.bool() {
            model.insert(at, char);
            return Operation::text_insert("scene", "x", at as i64, char.to_string());
        }
        model.drain(at..model.len().min(at + 1));
        Operation::text_delete("scene", "x", at as i64, 1)
    };
    for (seed, len) in (0..).zip([0, 250, 3000]) {
        follow(seed, 1000, vec!['a'; len], edit, |model| String::from_iter(model).into());
    }
}

#[test]
fn a_long_edited_text_blends_by_its_first_digits() {
    let ops = [
        Operation::text_init("scene", "x", "0".repeat(1000)),
        Operation::text_insert("scene", "x", 0, "##ff80"),
        Operation::color_blend("scene", "x", "000002"),
    ];
    let store = Store::in_memory().unwrap();
    store.append(message("a", 1, 1, ops)).unwrap();
    assert_eq!(store.graph().property("scene", "x"), Some(&"#7f4001".into()));
}
