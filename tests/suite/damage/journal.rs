//! Damage in the journal, which must not pass for the torn tail that a crash leaves.

use scenelog::Store;

use super::specimen::{JOURNAL, KILLED, Specimen, step};
use super::wreck::blame;
use crate::files::volumes::noise;
use crate::support::{Place, files, stored, tick, unscheduled};

/// Each commit has pages of its own.
fn killed_amid_writes() -> Specimen {
    // The seal may come first.
    loop {
        let place = Place::new();
        let store = unscheduled().open(&place.path).unwrap();
        (1..=6).for_each(|n| drop(store.append(step(n, 2000)).unwrap()));
        let files = files(&place.path);
        let is_still = std::fs::read(place.path.join(JOURNAL)).unwrap() == files[JOURNAL];
        if is_still && files[JOURNAL][72..96] != files[JOURNAL][200..224] {
            return Specimen { files, ..Specimen::killed(&place, &store) };
        }
    }
}

/// Damages every copy of message `n` in the journal.
fn without_step(specimen: &Specimen, n: u64) -> Vec<u8> {
    let (mut bytes, noise) = (specimen.files[JOURNAL].clone(), noise(n, 16));
    let places = Vec::from_iter((0..bytes.len()).filter(|at| bytes[*at..].starts_with(&noise)));
    assert!(!places.is_empty());
    places.into_iter().for_each(|at| bytes[at] ^= 1);
    bytes
}

#[test]
fn damage_before_the_last_commit_is_never_taken_for_a_torn_tail() {
    let specimen = killed_amid_writes();
    for n in 1..6 {
        let wreck = specimen.with(JOURNAL, Some(&without_step(&specimen, n)));
        assert!(wreck.read().is_some());
        let (store, report) = wreck.salvage();
        assert_eq!((store.position(), &report.losses[0].positions), (5, &Some(n..=n)));
        assert!(wreck.write().is_some());
    }
}

#[test]
fn damage_to_the_last_commit_passes_for_a_torn_one_only_until_the_seal() {
    let specimen = killed_amid_writes();
    let wreck = specimen.with(JOURNAL, Some(&without_step(&specimen, 6)));
    assert_eq!(wreck.place.open().position(), 5);

    let wreck = KILLED.with(JOURNAL, Some(&without_step(&KILLED, 205)));
    assert_eq!(blame(Store::open(&wreck.place.path).unwrap_err()).0, wreck.file);
}

#[test]
fn an_older_journal_of_the_same_checkpoint_passes_for_the_store_as_it_then_was() {
    let place = Place::new();
    place.open().append(tick(1)).unwrap();
    let old = files(&place.path);
    place.open().append(tick(2)).unwrap();
    std::fs::write(place.path.join(JOURNAL), &old[JOURNAL]).unwrap();
    assert_eq!(stored(&place.open()), [tick(1)]);
}
