//! Damage in one part of history, or in one pack, costs that file only.

#[cfg(unix)]
use std::fs;

use scenelog::{Entry, Error, Operation, Store};

use super::specimen::{CLOSED, LEGACY, MIGRATED, Specimen, record, step};
use super::wreck::blame;
use crate::files::volumes::{INDEX, chunks_of};
use crate::support::{Place, files, message, unscheduled};
#[cfg(unix)]
use crate::{damage::specimen::with_large, files::volumes::named};

/// The ways to damage a whole volume. `None` deletes it.
fn ruins(bytes: &[u8]) -> [Option<Vec<u8>>; 3] {
    [None, Some(bytes[..bytes.len() / 8].to_vec()), Some(vec![0xff; bytes.len()])]
}

/// Reads the entries one by one. Each must be right, or lost to the file `name`. Returns the
/// positions of the lost ones.
fn unreadable(store: &Store, expected: &[Entry], name: &str) -> Vec<u64> {
    let is_lost = |entry: &&Entry| {
        let found = store.entries(entry.position..=entry.position).next().unwrap();
        let found = found.map(|found| assert!(found.message == entry.message));
        found.map_err(|error| assert!(blame(error).0.ends_with(name))).is_err()
    };
    expected.iter().filter(is_lost).map(|entry| entry.position).collect()
}

/// Appends and checkpoints must work, and what they add must be there after reopening. Returns the
/// warnings.
fn go_on(place: &Place, store: Store) -> Vec<String> {
    let first = store.position() + 1;
    record(&store, 600..=610, 0);
    record(&store, 611..=640, 0);
    let added = |store: &Store| Vec::from_iter(store.entries(first..).map(Result::unwrap));
    let (graph, entries, warnings) = (store.graph(), added(&store), store.take_warnings());
    store.close().unwrap();
    let store = place.open();
    assert!(store.graph() == graph && added(&store) == entries && entries.len() > 40);
    assert!(store.graph_at(store.position() - 1).is_ok());
    warnings
}

#[test]
fn a_ruined_part_costs_its_own_entries_and_the_store_goes_on() {
    let (mut lost_so_far, parts) = (Vec::new(), CLOSED.named("history"));
    for name in parts.clone() {
        let mut losses = Vec::new();
        for bytes in ruins(&CLOSED.files[&name]) {
            let place = CLOSED.with(&name, bytes.as_deref()).place;
            let store = unscheduled().open(&place.path).unwrap();
            losses.push(unreadable(&store, &CLOSED.entries, &name));
            let warnings = go_on(&place, store);
            assert!(warnings.iter().all(|warning| warning.contains(&name)), "{warnings:?}");
            let is_noticed = bytes.is_none() || Some(&name) == parts.last();
            assert_eq!(warnings.len(), usize::from(is_noticed));
            assert!(files(&place.path).get(&name) == bytes.as_ref(), "salvage may need it");
        }
        losses.dedup();
        assert!(matches!(&losses[..], [lost] if !lost.is_empty()));
        lost_so_far.extend(losses.remove(0));
    }
    // Each entry is lost with one part, and the tail with none.
    lost_so_far.sort();
    assert!(lost_so_far.into_iter().eq(CLOSED.entries[0].position..=CLOSED.position_of("own:2")));
}

#[test]
fn a_damaged_index_of_the_part_that_grows_hides_nothing_that_comes_later() {
    let name = CLOSED.named("history").pop().unwrap();
    let index = chunks_of(&CLOSED.files[&name], INDEX).pop().unwrap();
    let place = CLOSED.with_flip(&name, index.end - 1, 0).place;
    go_on(&place, unscheduled().open(&place.path).unwrap());
}

#[test]
fn a_ruined_pack_costs_the_entries_with_its_values() {
    // The others hold values that the scene has, and so are needed to open the store.
    let (name, place) = (&CLOSED.holders("values", 90)[0], CLOSED.with("", None).place);
    let store = unscheduled().open(&place.path).unwrap();
    store.append_batch((301..380).map(|n| step(n, 0))).unwrap();
    store.checkpoint().unwrap();
    let specimen = Specimen::closed(&place, store);
    for bytes in ruins(&CLOSED.files[name]) {
        let place = specimen.with(name, bytes.as_deref()).place;
        let store = unscheduled().open(&place.path).unwrap();
        let lost = ["a:90", "a:120", "a:150"].map(|id| CLOSED.position_of(id));
        assert_eq!(unreadable(&store, &specimen.entries, name), lost);
        assert!(go_on(&place, store).iter().all(|warning| warning.contains(name)));
    }
}

#[test]
#[cfg(unix)]
fn a_writer_goes_round_the_ruin_of_each_file_that_it_adds_to() {
    for role in ["history", "values", "scene", "ids"] {
        for is_deleted in [false, true] {
            println!("{role}, deleted: {is_deleted}");
            let place = CLOSED.with("", None).place;
            let store = unscheduled().open(&place.path).unwrap();
            let name = named(&files(&place.path), role).pop().unwrap();
            let path = place.path.join(&name);
            if is_deleted { fs::remove_file(path) } else { fs::write(path, "ruined") }.unwrap();
            let warnings = go_on(&place, store);
            assert!(matches!(&warnings[..], [warning] if warning.contains(&name)), "{warnings:?}");
            // The writer has all that these two hold, and writes it again.
            assert_eq!(Store::verify(&place.path).is_ok(), ["scene", "ids"].contains(&role));
        }
    }
}

#[test]
#[cfg(unix)]
fn a_value_that_is_sent_again_is_stored_again_once_its_pack_is_known_to_be_lost() {
    let place = Place::new();
    let store = unscheduled().open(&place.path).unwrap();
    let mesh = with_large(1, "mesh", 0);
    store.append(mesh.clone()).unwrap();
    store.append_batch((2..80).map(|n| step(n, 0))).unwrap();
    store.checkpoint().unwrap();
    let name = named(&files(&place.path), "values").remove(0);
    fs::remove_file(place.path.join(name)).unwrap();
    store.append(with_large(80, "frame", 0)).unwrap();
    store.append(message("a", 81, 81, mesh.ops())).unwrap();
    go_on(&place, store);
}

#[test]
fn damaged_history_stops_only_what_needs_it() {
    for (specimen, name) in [(&*MIGRATED, LEGACY), (&CLOSED, &CLOSED.holders("history", 80)[0])] {
        let mut bytes = specimen.files[name].clone();
        bytes[4096..].fill(0xff);
        let place = specimen.with(name, Some(&bytes)).place;
        let store = unscheduled().open(&place.path).unwrap();
        let late = message("d", 1, 1, [Operation::string_concat("scene", "trail", "late")]);
        assert!(matches!(store.append(late), Err(Error::Damaged { .. })));
        assert!(
            unreadable(&store, &specimen.entries[specimen.entries.len() - 40..], name).is_empty()
        );
        go_on(&place, store);
    }
}
