//! Series and clips of random stores, against the whole store. `with_moves` runs these too.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use fastrand::Rng;
use scenelog::{
    Entry, Operation, OperationMeta, Retention, Sample, SceneGraph, SceneNode, Store, Value,
    apply_operation,
};

use crate::support::{Place, random, setting, stored, unscheduled};

/// It has late messages and undos across many checkpoints, and may be pruned.
fn tangled(seed: u64) -> (Store, Rng) {
    let (store, rng) = unpruned(seed);
    if seed.is_multiple_of(3) {
        store.prune(Retention::entries(200)).unwrap();
    }
    (store, rng)
}

fn unpruned(seed: u64) -> (Store, Rng) {
    let (store, mut rng) = (unscheduled().in_memory().unwrap(), Rng::with_seed(seed));
    let messages = random::messages(&mut rng, 240);
    for batch in random::arrivals(&mut rng, &messages).chunks(15) {
        store.checkpoint().unwrap();
        store.append_batch(batch.to_vec()).unwrap();
    }
    (store, rng)
}

pub type Row = (u64, f64, Value);

pub fn rows(store: &Store, key: &str, path: &str, positions: RangeInclusive<u64>) -> Vec<Row> {
    let row = |Sample { position, timestamp, value, .. }| (position, timestamp, value);
    store.series(key, path, positions).unwrap().map(|sample| row(sample.unwrap())).collect()
}

/// Applies every entry to the whole scene.
fn replayed(store: &Store, key: &str, path: &str) -> Vec<Row> {
    let entries = store.entries(..).map(Result::unwrap);
    let mut entries = Vec::from_iter(entries.filter(|entry| entry.deleted_at.is_none()));
    entries.sort_by(|a, b| a.message.law_order(&b.message));
    let (mut graph, mut rows) = (store.base().unwrap().graph, Vec::new());
    for Entry { position, message, .. } in entries {
        let (meta, mut is_written) = (OperationMeta::new(message.lamport_time(), "any"), false);
        for op in message.ops() {
            let applies = apply_operation(&mut graph, op, &meta).is_ok();
            is_written |= applies && op.key() == key && op.names_path(path);
        }
        let value = graph.property(key, path).filter(|_| is_written);
        rows.extend(value.map(|value| (position, message.timestamp(), value.clone())));
    }
    rows
}

#[test]
fn any_stretch_is_what_a_replay_of_everything_gives() {
    let mut compared = 0;
    for seed in 0..setting("SCENELOG_SEEDS", 12) {
        let (store, rng) = &mut tangled(seed);
        let (whole, base) = (unpruned(seed).0, store.base().unwrap());
        for path in ["x", "p1", "position", "list", "text", "blob"] {
            let key = format!("n{}", rng.u8(..6));
            let (mut all, found) =
                (replayed(&whole, &key, path), rows(store, &key, path, 0..=u64::MAX));
            if base.graph.node(&key).is_some_and(SceneNode::is_deleted) {
                continue;
            }
            // An edit that the base has overwritten has no value to show, unlike a set.
            all.retain(|(position, ..)| {
                let Some(entry) = store.entries(*position..=*position).next() else { return false };
                let message = entry.unwrap().message;
                let is_edit =
                    |op: &Operation| op.path() == path && !op.otype().as_str().ends_with(".set");
                let may_be_void = message.lamport_time() <= base.lamport_time
                    && message.ops().iter().any(is_edit);
                !may_be_void || found.iter().any(|row| row.0 == *position)
            });
            assert_eq!(found, all, "{seed} {key} {path}");
            for first in [rng.u64(..100), rng.u64(100..240)] {
                let some = first..=first + rng.u64(..100);
                let expected = Vec::from_iter(all.iter().filter(|r| some.contains(&r.0)).cloned());
                assert_eq!(rows(store, &key, path, some), expected, "{seed} {key} {path}");
                compared += expected.len();
            }
        }
    }
    assert!(compared > 30, "{compared}");
}

fn unordered(graph: SceneGraph) -> SceneGraph {
    let sorted = |node: &SceneNode| {
        let mut sorted = node.clone();
        sorted.set_children(BTreeSet::from_iter(node.children()));
        sorted
    };
    SceneGraph::from_nodes(graph.root_key(), graph.nodes().map(sorted))
}

#[test]
fn every_scene_of_a_clip_is_the_source_s() {
    let mut lead_ins = 0;
    for seed in 0..setting("SCENELOG_SEEDS", 12) {
        let (store, rng) = &mut tangled(seed);
        let start = rng.u64(store.info().earliest_position..=store.position());
        let (end, place) = (rng.u64(start..=store.position()), Place::new());
        let clipped = store.clip(&place.path, start + 1..=end).unwrap();
        let last = clipped.lead_in + end - start;
        assert!((last..=last + 1).contains(&clipped.entries));
        assert!(clipped.warning.is_some() || (clipped.lead_in, clipped.entries) == (0, last));
        lead_ins += u64::from(clipped.lead_in > 0);

        Store::verify(&place.path).unwrap_or_else(|error| panic!("{seed}: {error}"));
        let clip = place.open();
        assert!(clip.graph() == store.graph_at(end).unwrap(), "{seed}");
        for at in (start..=end).step_by(9) {
            let both = [clip.graph_at(clipped.lead_in + at - start), store.graph_at(at)];
            let is_exact = clipped.warning.is_none() || (at == start && clipped.lead_in == 0);
            let [own, source] =
                both.map(|g| if is_exact { g.unwrap() } else { unordered(g.unwrap()) });
            assert!(own == source, "{seed} at {at}");
        }
        let own = store.entries(start + 1..=end).map(|entry| entry.unwrap().message);
        assert!(own.eq(stored(&clip).drain(clipped.lead_in as usize..last as usize)));
        // It knows the earlier messages, and none of the later ones.
        let all = store.entries(..).map(Result::unwrap);
        let (old, new): (Vec<_>, Vec<_>) = all.partition(|entry| entry.position <= end);
        for (entries, is_new) in [(old, false), (new, true)] {
            let receipts = clip.append_batch(entries.into_iter().map(|e| e.message)).unwrap();
            assert!(receipts.iter().all(|receipt| receipt.position.is_some() == is_new), "{seed}");
        }
        assert_eq!(clip.have().merged(&store.have()), clip.have());
    }
    assert!(lead_ins > 3);
}

#[test]
fn a_clip_ends_in_the_source_s_scene_whatever_has_arrived_behind_its_base() {
    let mut behind = 0;
    for seed in 0..setting("SCENELOG_SEEDS", 12) {
        let (mut store, rng) = (unscheduled().in_memory().unwrap(), &mut Rng::with_seed(seed));
        let messages = random::messages(rng, 120);
        for batch in random::arrivals(rng, &messages).chunks(15) {
            store.prune(Retention::entries(rng.u64(..60))).unwrap();
            let receipts = store.append_batch(batch.to_vec()).unwrap();
            behind += receipts.iter().filter(|receipt| receipt.behind_base).count();
        }
        // Each is cut from the one before.
        for place in &[(); 3].map(|()| Place::new()) {
            let start = rng.u64(store.info().earliest_position..=store.position());
            store.clip(&place.path, start + 1..).unwrap();
            Store::verify(&place.path).unwrap_or_else(|error| panic!("{seed}: {error}"));
            let clip = place.open();
            assert!(clip.graph() == store.graph(), "{seed}");
            store = clip;
        }
    }
    assert!(behind > 30, "{behind}");
}
