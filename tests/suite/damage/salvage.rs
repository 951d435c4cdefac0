//! What salvage makes of the loss of each kind of file.

use scenelog::{ClientState, JournalEntry, Message, Operation, Retention, SceneGraph, Snapshot};
use scenelog::{Store, Value, apply_messages};

use super::specimen::{CLOSED, FORMAT_1, JOURNAL, KILLED, LEGACY, MIGRATED, SNAPSHOT};
use super::specimen::{Specimen, all, entries, free, step, with_large};
use crate::files::volumes::{BLOCK, INDEX, chunks_of};
use crate::support::{Place, count, files, ids, message, stored, tick, unscheduled};

#[test]
fn salvage_of_a_sound_store_is_a_copy() {
    for specimen in all() {
        let wreck = specimen.with("", None);
        let (store, report) = wreck.salvage();
        assert!(report.losses.is_empty() && entries(&store).unwrap() == specimen.entries);
    }
}

#[test]
fn without_its_snapshot_a_store_loses_only_older_outboxes() {
    let wreck = CLOSED.with(SNAPSHOT, None);
    let (store, report) = wreck.salvage();
    assert_eq!(report.losses.len(), 1);
    assert!(report.losses[0].to_string().contains("the file is missing, so outboxes"));
    assert_eq!(ids(&store.session("own").unwrap().outbox().unwrap()), ["own:3"]);
    assert_eq!((store.info().folded, store.have().get("a")), (75, 182));
    for folded in [step(1, 300), free(17), free(68)] {
        assert!(store.append(folded).unwrap().is_duplicate());
    }
}

#[test]
fn without_its_snapshot_an_imported_store_keeps_its_base_and_undo_marks() {
    let graph = apply_messages(&SceneGraph::new(), [&tick(1)]).unwrap();
    let mut state = ClientState::new("a", Snapshot::new(graph));
    state.journal = [2, 3].map(tick).map(JournalEntry::new).into();
    state.journal[0].deleted_at = Some(9.0);
    let place = Place::new();
    let specimen = Specimen::closed(&place, Store::import(&place.path, state).unwrap().store);
    let wreck = specimen.with(SNAPSHOT, None);
    let (store, _) = wreck.salvage();
    assert!(count(&store.graph()) == 2 && entries(&store).unwrap() == specimen.entries);
}

#[test]
fn without_its_journal_a_store_goes_back_to_its_checkpoint() {
    let (wreck, last) = (CLOSED.with(JOURNAL, None), CLOSED.position_of("own:2"));
    let (store, report) = wreck.salvage();
    assert_eq!(store.graph(), CLOSED.with("", None).place.open().graph_at(last).unwrap());
    assert!(report.losses[0].cause.contains(&format!("any entries after {last} are lost")));
}

#[test]
fn without_its_history_a_store_keeps_its_scene_and_its_recent_entries() {
    let (place, parts) = (CLOSED.with("", None).place, CLOSED.named("history"));
    parts.iter().for_each(|name| std::fs::remove_file(place.path.join(name)).unwrap());
    let report = Store::salvage(&place.path, place.beside("new")).unwrap();
    assert!(report.losses.iter().all(|loss| parts.iter().any(|name| loss.file.ends_with(name))));
    assert!(report.losses.len() >= 2, "{report:?}");
    let store = Store::open(place.beside("new")).unwrap();
    assert!(stored(&store).len() > 7 && store.graph() == CLOSED.graph);
    assert_eq!((store.position(), store.have().get("a")), (CLOSED.position_of("a:193"), 182));
    assert_eq!(ids(&store.session("own").unwrap().outbox().unwrap()), ["own:2", "own:3"]);
    assert!(store.append(step(80, 300)).unwrap().is_duplicate());
    store.undo_for("a").unwrap().unwrap();
}

#[test]
fn without_history_redb_a_store_keeps_its_scene_and_what_came_later() {
    for specimen in [&*FORMAT_1, &MIGRATED] {
        let wreck = specimen.with(LEGACY, None);
        assert!(stored(&wreck.salvage().0).len() >= 32);
    }
}

#[test]
fn a_lost_scene_is_replayed_and_costs_nothing() {
    let wreck = CLOSED.with(&CLOSED.named("scene")[0], None);
    assert_eq!(wreck.salvage().1.losses, []);
}

#[test]
fn lost_ids_cost_no_entry_and_bring_no_folded_one_back() {
    let wreck = CLOSED.with(&CLOSED.named("ids")[0], None);
    let (store, report) = wreck.salvage();
    assert!(entries(&store).unwrap() == CLOSED.entries);
    assert!(matches!(&report.losses[..], [loss] if loss.cause.contains("free-form id")));
}

#[test]
fn lost_ids_cost_neither_a_held_back_entry_nor_the_undo_of_a_folded_one() {
    let add = || Operation::number_add("scene", "n", 1);
    let of = |n: u64, time, op| {
        Message::new(format!("id-{n}"), "a", Default::default(), time, 0.0, [op]).unwrap()
    };
    let held_back =
        [of(1, 5, add()), of(2, 6, Operation::node_insert("k", "Box")), of(3, 1, add())];
    let undone = [of(1, 1, add()), of(2, 2, add()), of(3, 3, Operation::meta_undo("id-1"))];
    for (messages, first) in [(held_back, 3), (undone, 2)] {
        let place = Place::new();
        let store = place.open();
        store.append_batch(messages[..first].to_vec()).unwrap();
        assert!(store.prune(Retention::entries(1)).unwrap().folded > 0);
        store.append_batch(messages[first..].to_vec()).unwrap();
        let specimen = Specimen::closed(&place, store);
        let wreck = specimen.with(&specimen.named("ids")[0], None);
        let (store, _) = wreck.salvage();
        assert!(entries(&store).unwrap() == specimen.entries && store.graph() == specimen.graph);
    }
}

#[test]
fn a_lost_base_is_replaced_by_the_first_graph_that_holds_it() {
    let wreck = CLOSED.with(&CLOSED.named("base")[0], None);
    let (store, report) = wreck.salvage();
    assert!(matches!(&report.losses[..], [loss] if loss.cause.contains("folded into the base")));
    assert!(stored(&store).len() > 32);
}

#[test]
fn a_lost_value_of_the_base_is_null_in_the_scene() {
    let wreck = CLOSED.with(&CLOSED.holders("values", 3)[0], None);
    let (store, report) = wreck.salvage();
    assert_eq!(store.graph().property("scene", "mesh"), Some(&[Value::Null].into()));
    assert!(entries(&store).unwrap().len() == CLOSED.entries.len());
    assert!(matches!(&report.losses[..], [loss] if loss.cause.contains("null")));
}

#[test]
fn a_lost_value_takes_its_entry_and_is_null_in_the_scene() {
    let wreck = MIGRATED.with(&MIGRATED.named("values")[0], None);
    let (store, report) = wreck.salvage();
    assert_eq!(store.graph().property("scene", "mesh"), Some(&[Value::Null].into()));
    assert_eq!(store.graph().property("scene", "trail"), MIGRATED.graph.property("scene", "trail"));
    assert!(report.losses.iter().any(|loss| loss.cause.contains("null")));
}

#[test]
fn a_recent_entry_goes_with_its_value_costs_no_other_and_can_be_sent_again() {
    let (name, position) = (&KILLED.holders("values", 206)[0], KILLED.position_of("a:206"));
    let wreck = KILLED.with_flip(name, KILLED.files[name].len() - 100, 0);
    let (store, report) = wreck.salvage();
    assert!(matches!(&report.losses[..], [loss] if loss.positions == Some(position..=position)));
    store.append(with_large(206, "last", 0)).unwrap();
    assert!(store.graph() == KILLED.graph);
}

#[test]
fn a_pack_that_only_the_journal_knows_of_is_named_when_it_is_missing() {
    let place = Place::new();
    let store = unscheduled().open(&place.path).unwrap();
    store.append_batch([step(1, 9), with_large(2, "mesh", 0), step(3, 9)]).unwrap();
    let specimen = Specimen::killed(&place, &store);
    let wreck = specimen.with(&specimen.named("values")[0], None);
    assert_eq!(wreck.salvage().1.losses[0].positions, Some(2..=2));
}

#[test]
fn lost_values_that_no_longer_show_cost_only_their_entries() {
    let frame = |n| message("a", n, n, &with_large(n, "frame", 0).ops()[1..]);
    let place = Place::new();
    let store = unscheduled().open(&place.path).unwrap();
    store.append_batch((1..=80).map(frame)).unwrap();
    store.checkpoint().unwrap();
    let specimen = Specimen::closed(&place, store);
    let name = &specimen.named("values")[0];
    let wreck =
        specimen.with(name, Some(&[&[0; 30_000], &specimen.files[name][30_000..]].concat()));
    let (store, report) = wreck.salvage();
    assert!(matches!(&report.losses[..], [loss] if loss.positions == Some(1..=3)));
    assert_eq!((store.position(), store.info().folded), (77, 0));
}

/// Six checkpoints of 50 entries, and the one part that holds them.
fn of_six_blocks(step: impl Fn(u64) -> Message) -> (Specimen, String) {
    let place = Place::new();
    let store = unscheduled().open(&place.path).unwrap();
    for first in (1..300).step_by(50) {
        store.append_batch((first..first + 50).map(&step)).unwrap();
        store.checkpoint().unwrap();
    }
    let specimen = Specimen::closed(&place, store);
    let name = specimen.named("history").remove(0);
    (specimen, name)
}

fn in_second(specimen: &Specimen, name: &str, content: u8) -> usize {
    chunks_of(&specimen.files[name], content)[1].end - 1
}

#[test]
fn a_lost_index_costs_nothing() {
    let (specimen, name) = of_six_blocks(|n| step(n, 200));
    let wreck = specimen.with_flip(&name, in_second(&specimen, &name, INDEX), 0);
    assert_eq!(wreck.salvage().1.losses, []);
}

#[test]
fn lost_entries_that_still_show_are_folded_with_as_few_others_as_can_be() {
    let (mut specimen, name) = of_six_blocks(|n| step(n, 200));
    let offset = in_second(&specimen, &name, BLOCK);
    let wreck = specimen.with_flip(&name, offset, 0);
    let (store, report) = wreck.salvage();
    let folded = store.info().folded;
    assert!((100..=150).contains(&folded), "{folded}");
    assert_eq!((report.entries, &report.losses[0].positions), (300, &Some(1..=folded)));
    assert_eq!(
        store.graph_at(200).unwrap(),
        specimen.with("", None).place.open().graph_at(200).unwrap()
    );

    // Without the snapshot there is no scene to keep, so every readable entry stays.
    specimen.files.remove(SNAPSHOT);
    let place = specimen.with_flip(&name, offset, 0).place;
    let report = Store::salvage(&place.path, place.beside("new")).unwrap();
    assert_eq!(Store::verify(place.beside("new")).unwrap().entries, 250);
    let is_listed = |loss: &scenelog::Loss| loss.positions == Some(51..=100);
    assert!(report.losses.iter().any(|loss| is_listed(loss) && loss.file.ends_with(&name)));
}

fn overwritten(n: u64, len: usize) -> Message {
    message("a", n, n, &step(n, len).ops()[1..])
}

#[test]
fn lost_entries_that_no_longer_show_cost_no_others_and_can_be_sent_again() {
    let (specimen, name) = of_six_blocks(|n| overwritten(n, 200));
    let wreck = specimen.with_flip(&name, in_second(&specimen, &name, BLOCK), 0);
    let (store, report) = wreck.salvage();
    assert_eq!((report.entries, &report.losses[0].positions), (250, &Some(51..=100)));
    assert_eq!(store.have().get("a"), 50);
    store.append_batch((51..=100).map(|n| overwritten(n, 200))).unwrap();
    assert_eq!((store.have().get("a"), store.graph()), (300, specimen.graph.clone()));
}

#[test]
fn a_copy_s_part_is_told_even_where_it_has_the_same_ids_and_leads_to_the_same_scene() {
    let origin = Place::new();
    drop(origin.open());
    let [ours, shorter, longer] = [200, 190, 210].map(|len| {
        let place = origin.killed();
        let store = unscheduled().open(&place.path).unwrap();
        store.append_batch((1..=99).map(|n| overwritten(n, if n < 9 { len } else { 0 }))).unwrap();
        store.checkpoint().unwrap();
        Specimen::closed(&place, store)
    });
    let name = &ours.named("history")[0];
    for theirs in [shorter, longer] {
        assert!(ours.with(name, Some(&theirs.files[name])).try_all());
    }
}

#[test]
fn the_files_of_a_prune_that_was_never_published_mislead_no_salvage() {
    let place = CLOSED.with("", None).place;
    place.open().prune(Retention::entries(40)).unwrap();
    let mut specimen = CLOSED.clone();
    for (name, bytes) in files(&place.path) {
        specimen.files.entry(name).or_insert(bytes);
    }
    for name in [JOURNAL, &CLOSED.named("scene")[0], &CLOSED.named("base")[0]] {
        specimen.with(name, None).salvage();
    }
    let place = specimen.with(SNAPSHOT, None).place;
    Store::salvage(&place.path, place.beside("new")).unwrap();
    assert!(Store::open(place.beside("new")).unwrap().graph() == CLOSED.graph);
}

#[test]
fn any_two_missing_files_leave_a_sound_store_with_nothing_made_up() {
    let first_of = |role| CLOSED.named(role).remove(0);
    let roles = ["history", "values", "scene", "base", "ids"].map(first_of);
    let names = Vec::from_iter(roles.iter().map(String::as_str).chain([JOURNAL, SNAPSHOT]));
    for (index, name) in names.iter().enumerate() {
        for other in &names[..index] {
            println!("{name} and {other}");
            let place = CLOSED.with(name, None).place;
            std::fs::remove_file(place.path.join(other)).unwrap();
            let report = Store::salvage(&place.path, place.beside("new")).unwrap();
            assert!(!report.losses.is_empty());
            Store::verify(place.beside("new")).unwrap();
            let is_folded = |m: &Message| m.lamport_time() <= 70;
            let is_kept = |m: &Message| CLOSED.entries.iter().any(|entry| entry.message == *m);
            // With both ledgers gone, nothing says which entries were folded.
            let knows_folded = !(*name == SNAPSHOT && other.starts_with("base"));
            let found = stored(&Store::open(place.beside("new")).unwrap());
            assert!(found.iter().all(|m| is_kept(m) || (!knows_folded && is_folded(m))));
        }
    }
}

#[test]
fn a_value_that_holds_a_store_s_file_is_not_taken_for_rows() {
    let place = Place::new();
    let store = place.open();
    store.append(tick(1)).unwrap();
    // In pieces, which stay in the journal.
    let journal = files(&place.path).remove(JOURNAL).unwrap();
    let push = |piece: &[u8]| Operation::array_push("scene", "files", Value::bytes(piece));
    let other = Place::new();
    let store = other.open();
    store.append(message("b", 1, 1, Vec::from_iter(journal.chunks(32 << 10).map(push)))).unwrap();
    let specimen = Specimen::killed(&other, &store);
    assert_eq!(specimen.with_flip(JOURNAL, 0, 0).salvage().1.entries, 1);
}
