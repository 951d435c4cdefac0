//! Damaged files give the right data or an error that names the place, and never anything else.

use std::sync::LazyLock;

use scenelog::{Error, Store};

use crate::damage_specimen::{FILES, HISTORY, JOURNAL, SNAPSHOT, Specimen, blame, step};
use crate::support::{Place, count, eventually, files, setting, stored, tick, unscheduled};

const PAGE: usize = 4096;
/// redb's header and its two commit slots.
const HEADER: usize = 320;

pub static CLOSED: LazyLock<Specimen> = LazyLock::new(|| {
    let place = Place::new();
    Specimen::closed(&place, Specimen::varied(&place))
});

/// Killed once writes had gone idle.
pub static KILLED: LazyLock<Specimen> = LazyLock::new(|| {
    let place = Place::new();
    let store = Specimen::varied(&place);
    store.checkpoint().unwrap();
    (90..96).for_each(|n| drop(store.append(step(n, 100)).unwrap()));
    wait_for_seal(&place, &store);
    Specimen::killed(&place, &store)
});

/// Waits until an empty commit follows the last one: both slots of redb then have the same root.
fn wait_for_seal(place: &Place, store: &Store) {
    eventually(|| {
        // Calls that write nothing must not put it off.
        assert!(store.append(step(1, 100)).unwrap().is_duplicate() && store.flush().is_ok());
        let journal = std::fs::read(place.path.join(JOURNAL)).unwrap();
        journal[72..96] == journal[200..224]
    });
    // This waits for the lock that the seal holds.
    store.flush().unwrap();
}

/// Flips one bit in every `stride`th byte that is in use. `SCENELOG_STRIDE=1` takes them all.
fn flip_throughout(specimen: &Specimen, name: &'static str) {
    let (bytes, stride) = (&specimen.files[name], setting("SCENELOG_STRIDE", 499) as usize);
    let is_used = |at: &usize| bytes[at / 64 * 64..][..64].iter().any(|byte| *byte != 0);
    let flags = (0..8).map(|bit| (9, bit));
    let header = (0..HEADER).step_by(stride.div_ceil(32));
    let pages = (PAGE..bytes.len()).step_by(PAGE).filter(is_used);
    let rest = (HEADER..bytes.len()).filter(is_used).step_by(stride);
    let (mut flips, mut noticed) = (0, 0);
    for (offset, bit) in header.chain(pages).chain(rest).map(|at| (at, at % 8)).chain(flags) {
        println!("{name}, byte {offset}, bit {bit}");
        let wreck = specimen.with_flip(name, offset, bit);
        if let Some((file, place)) = wreck.read() {
            assert_eq!(file, wreck.file);
            if offset >= PAGE {
                let page: usize = place.strip_prefix("the page at byte ").unwrap().parse().unwrap();
                assert!((page..page + 2 * PAGE).contains(&offset), "{place}");
            }
            noticed += 1;
        }
        if flips % 5 == 0 {
            wreck.salvage();
            let path = wreck.file.clone();
            assert!(wreck.write().is_none_or(|(file, _)| file == path));
        }
        flips += 1;
    }
    println!("{name}: {flips} flips, {noticed} reported");
    assert!(noticed >= 10);
}

#[test]
fn flipped_bits_in_a_closed_store() {
    FILES.into_iter().for_each(|name| flip_throughout(&CLOSED, name));
}

#[test]
fn flipped_bits_in_a_killed_store() {
    [JOURNAL, HISTORY].into_iter().for_each(|name| flip_throughout(&KILLED, name));
}

#[test]
fn a_file_that_is_cut_short() {
    for (specimen, name) in [&*CLOSED, &KILLED].into_iter().flat_map(|s| FILES.map(|f| (s, f))) {
        let bytes = &specimen.files[name];
        let pages = (PAGE..bytes.len()).step_by(bytes.len() / PAGE / 4 * PAGE);
        for len in [0, 5, 100, HEADER, bytes.len() - 1].into_iter().chain(pages) {
            println!("{name}, {len} bytes");
            let wreck = specimen.with(name, Some(&bytes[..len]));
            let (path, found) = (wreck.file.clone(), wreck.read());
            assert!(found.is_some() || len > PAGE);
            wreck.salvage();
            assert!(found.into_iter().chain(wreck.write()).all(|(file, _)| file == path));
        }
    }
}

#[test]
fn a_page_of_zeros_or_of_noise() {
    for name in FILES {
        for start in (0..CLOSED.files[name].len()).step_by(PAGE) {
            println!("{name}, the page at {start}");
            let (mut bytes, mut rng) = (CLOSED.files[name].clone(), fastrand::Rng::with_seed(1));
            bytes[start..start + PAGE].fill_with(|| rng.u8(..) * (start / PAGE % 2) as u8);
            let wreck = CLOSED.with(name, Some(&bytes));
            assert!(wreck.read().is_none_or(|(file, _)| file == wreck.file));
            wreck.salvage();
        }
    }
}

#[test]
fn a_missing_file_is_never_taken_for_a_new_store() {
    for name in FILES {
        let wreck = CLOSED.with(name, None);
        let expected = Some((wreck.file.clone(), "its start".into()));
        assert_eq!(wreck.read(), expected);
        assert!(!wreck.salvage().1.losses.is_empty());
        assert_eq!(wreck.write(), expected);
    }
}

#[test]
fn a_file_of_another_store() {
    for name in FILES {
        let wreck = CLOSED.with(name, Some(&KILLED.files[name]));
        let error = Store::verify(&wreck.place.path).unwrap_err().to_string();
        assert!(error.contains(name) && error.contains("different stores"), "{error}");
        assert!(wreck.read().is_some());
        wreck.salvage();
        assert!(wreck.write().is_some());
    }
}

#[test]
fn a_file_under_another_one_s_name() {
    for (name, other) in FILES.into_iter().zip([SNAPSHOT, HISTORY, JOURNAL]) {
        let wreck = CLOSED.with(name, Some(&CLOSED.files[other]));
        assert_eq!(wreck.read().unwrap().0, wreck.file);
        wreck.salvage();
    }
}

#[test]
fn a_file_from_an_earlier_checkpoint_or_from_before_a_prune() {
    for prunes in [false, true] {
        let place = Place::new();
        let store = Specimen::varied(&place);
        let old = Specimen::killed(&place, &store);
        store.append_batch((90..96).map(|n| step(n, 100))).unwrap();
        store.checkpoint().unwrap();
        if prunes {
            store.prune(scenelog::Retention::entries(60)).unwrap();
        }
        store.append(step(96, 100)).unwrap();
        let new = Specimen::closed(&place, store);
        for name in FILES {
            println!("{name}, pruned: {prunes}");
            let wreck = new.with(name, Some(&old.files[name]));
            assert!(wreck.read().is_some());
            wreck.salvage();
        }
    }
}

#[test]
fn a_file_of_a_copy_that_went_its_own_way() {
    let grow = |noise, checkpoints: u64| {
        let place = CLOSED.with("", None).place;
        let store = unscheduled().open(&place.path).unwrap();
        for first in (0..checkpoints).map(|round| 90 + 50 * round) {
            store.append_batch((first..first + 50).map(|n| step(n, noise))).unwrap();
            store.checkpoint().unwrap();
        }
        store.append(step(500, noise)).unwrap();
        Specimen::closed(&place, store)
    };
    for (ours, theirs) in [(1, 1), (2, 1), (1, 2)] {
        let (ours, theirs) = (grow(100, ours), grow(101, theirs));
        for name in FILES {
            println!("{name}, {} entries against {}", theirs.entries.len(), ours.entries.len());
            let wreck = ours.with(name, Some(&theirs.files[name]));
            assert!(wreck.read().is_some());
            assert!(!wreck.salvage().1.losses.is_empty());
        }
    }
}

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
    let (mut bytes, mut rng) = (specimen.files[JOURNAL].clone(), fastrand::Rng::with_seed(n));
    let noise = Vec::from_iter((0..16).map(|_| rng.u8(..)));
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
        assert_eq!(wreck.read().unwrap().0, wreck.file);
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

    let wreck = KILLED.with(JOURNAL, Some(&without_step(&KILLED, 95)));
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

#[test]
fn damaged_history_stops_only_what_needs_it() {
    let mut bytes = CLOSED.files[HISTORY].clone();
    bytes[PAGE..].fill(0xff);
    let wreck = CLOSED.with(HISTORY, Some(&bytes));
    let store = unscheduled().open(&wreck.place.path).unwrap();
    let late = crate::support::message("c", 1, 1, []);
    assert!(matches!(store.append(late), Err(Error::Damaged { .. })));
    assert!(matches!(store.checkpoint(), Err(Error::Damaged { .. })));
    let ops = tick(1).ops().to_vec();
    store.append(crate::support::message("c", 1, 100, ops)).unwrap();
    assert!(store.close().is_err());
    assert_eq!(count(&Store::open_read_only(&wreck.place.path).unwrap().graph()), 1);
}
