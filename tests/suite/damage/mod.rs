//! Damaged files give the right data or an error that names the place, and never anything else.

pub mod wreck;

pub mod tools;

pub mod specimen;

pub mod salvage;

pub mod journal;

pub mod isolation;

pub mod tracks;

use scenelog::{Retention, Store};

use self::specimen::{CLOSED, FORMAT_1, KILLED, KILLED_FORMAT_1, MIGRATED, Specimen};
use self::specimen::{JOURNAL, LEGACY, SNAPSHOT, golden_of_format_1, record};
use self::specimen::{step, with_large};
use crate::files::volumes::{HEAD, START, chunks};
use crate::support::{files, setting, unscheduled};

const PAGE: usize = 4096;
/// redb's header and its two commit slots.
const HEADER: usize = 320;

fn is_volume(name: &str) -> bool {
    name.ends_with(".vol")
}

/// One bit in every `stride`th byte that is in use, and more where the file has its structure.
fn flips_of_redb(bytes: &[u8], stride: usize) -> Vec<(usize, usize)> {
    let is_used = |at: &usize| bytes[at / 64 * 64..][..64].iter().any(|byte| *byte != 0);
    let flags = (0..8).map(|bit| (9, bit));
    let header = (0..HEADER).step_by(stride.div_ceil(32));
    let pages = (PAGE..bytes.len()).step_by(PAGE).filter(is_used);
    let rest = (HEADER..bytes.len()).filter(is_used).step_by(stride);
    header.chain(pages).chain(rest).map(|at| (at, at % 8)).chain(flags).collect()
}

/// As `flips_of_redb`. Within a large value, every byte is like any other.
fn flips_of_volume(name: &str, bytes: &[u8], stride: usize) -> Vec<(usize, usize)> {
    let heads = chunks(bytes).into_iter().flat_map(|(_, span)| span.start..span.start + HEAD);
    let header = (0..START).step_by(stride.min(8));
    let every = if name.starts_with("values") { stride * 4 + 27 } else { stride };
    let rest = (START..bytes.len()).rev().step_by(every);
    let all = header.chain(heads.step_by(stride.min(2 * HEAD + 1))).chain(rest);
    all.map(|at| (at, at % 8)).collect()
}

/// `SCENELOG_STRIDE=1` flips a bit in every byte, or every 31st of a pack.
fn flip_throughout(specimen: &Specimen, name: &str) {
    let (bytes, stride) = (&specimen.files[name], setting("SCENELOG_STRIDE", 499) as usize);
    let flips = match is_volume(name) {
        true => flips_of_volume(name, bytes, stride),
        false => flips_of_redb(bytes, stride),
    };
    // One checksum covers a whole chunk, so a salvage tells no byte of it from the next.
    let salvage_every = if is_volume(name) && stride < 16 { 47 } else { 5 };
    let mut noticed = 0;
    for (index, &(offset, bit)) in flips.iter().enumerate() {
        println!("{name}, byte {offset}, bit {bit}");
        let wreck = specimen.with_flip(name, offset, bit);
        if let Some(place) = wreck.read() {
            let start = |prefix| place.strip_prefix(prefix).map(|at| at.parse::<usize>().unwrap());
            if is_volume(name) && offset >= START {
                let chunk = chunks(bytes).into_iter().find(|(_, span)| span.contains(&offset));
                assert_eq!(start("the chunk at byte "), Some(chunk.unwrap().1.start), "{place}");
            } else if offset >= PAGE {
                let page = start("the page at byte ").unwrap();
                assert!((page..page + 2 * PAGE).contains(&offset), "{place}");
            }
            noticed += 1;
        }
        if index % salvage_every == 0 {
            wreck.salvage();
            wreck.write();
        }
    }
    println!("{name}: {} flips, {noticed} reported", flips.len());
    assert!(if is_volume(name) { noticed == flips.len() } else { noticed >= 10 });
}

#[test]
fn flipped_bits_in_the_history_of_a_closed_store() {
    CLOSED.named("history").iter().for_each(|name| flip_throughout(&CLOSED, name));
}

#[test]
fn flipped_bits_in_the_rest_of_a_closed_store() {
    let others = CLOSED.names().filter(|name| !name.starts_with("history"));
    others.for_each(|name| flip_throughout(&CLOSED, name));
}

#[test]
fn flipped_bits_in_a_killed_store() {
    flip_throughout(&KILLED, JOURNAL);
    flip_throughout(&KILLED, &KILLED.holders("values", 206)[0]);
}

#[test]
fn flipped_bits_in_a_migrated_store() {
    let history = MIGRATED.names().filter(|name| name.starts_with("history"));
    history.for_each(|name| flip_throughout(&MIGRATED, name));
}

#[test]
fn flipped_bits_in_a_store_of_format_1() {
    FORMAT_1.names().for_each(|name| flip_throughout(&FORMAT_1, name));
    flip_throughout(&KILLED_FORMAT_1, LEGACY);
}

/// Every file of every specimen, but of a killed one only those that a kill leaves otherwise.
fn every_file() -> impl Iterator<Item = (&'static Specimen, &'static str)> {
    let closed = [&*CLOSED, &MIGRATED, &FORMAT_1].into_iter();
    let last_pack = KILLED.names().find(|name| *name == KILLED.holders("values", 206)[0]).unwrap();
    let killed = [(&*KILLED, JOURNAL), (&KILLED, last_pack), (&KILLED_FORMAT_1, LEGACY)];
    closed.flat_map(|specimen| specimen.names().map(move |name| (specimen, name))).chain(killed)
}

#[test]
fn a_file_that_is_cut_short() {
    // Only its history sets a migrated store apart.
    let is_apart = |specimen, name: &str| !std::ptr::eq(specimen, &*MIGRATED) || name == LEGACY;
    for (specimen, name) in every_file().filter(|(specimen, name)| is_apart(*specimen, name)) {
        let bytes = &specimen.files[name];
        let lens = if is_volume(name) {
            // What is left of a volume that ends between two chunks looks sound.
            let last = chunks(bytes).pop().unwrap().1.start;
            vec![5, START, last, bytes.len() / 2]
        } else {
            let pages = (PAGE..bytes.len()).step_by(bytes.len() / PAGE / 4 * PAGE);
            [5, 100, HEADER].into_iter().chain(pages).collect()
        };
        for len in [0, bytes.len() - 1].into_iter().chain(lens) {
            println!("{name}, {len} bytes");
            let is_noticed = specimen.with(name, Some(&bytes[..len])).try_all();
            assert!(is_noticed || (len > PAGE && !is_volume(name)));
        }
    }
}

#[test]
fn a_page_of_zeros_or_of_noise() {
    let of_closed = CLOSED.names().map(|name| (&*CLOSED, name));
    for (specimen, name) in of_closed.chain([(&*MIGRATED, LEGACY), (&FORMAT_1, LEGACY)]) {
        for start in (0..specimen.files[name].len()).step_by(PAGE) {
            println!("{name}, the page at {start}");
            let (mut bytes, mut rng) = (specimen.files[name].clone(), fastrand::Rng::with_seed(1));
            let page = start..bytes.len().min(start + PAGE);
            bytes[page].fill_with(|| rng.u8(..) * (start / PAGE % 2) as u8);
            if bytes != specimen.files[name] {
                let wreck = specimen.with(name, Some(&bytes));
                assert!(wreck.read().is_some() || !is_volume(name));
                wreck.salvage();
            }
        }
    }
}

#[test]
fn a_missing_file_is_never_taken_for_a_new_store() {
    for (specimen, name) in every_file() {
        println!("{name}");
        let (wreck, expected) = (specimen.with(name, None), Some("its start".into()));
        assert_eq!(wreck.read(), expected);
        assert!(!wreck.salvage().1.losses.is_empty() || is_volume(name));
        assert_eq!(wreck.write(), expected);
    }
}

#[test]
fn a_file_of_another_store() {
    let of_closed = CLOSED.names().map(|name| (&*CLOSED, name, &*KILLED));
    let of_format_1 = FORMAT_1.names().map(|name| (&*FORMAT_1, name, &*KILLED_FORMAT_1));
    let of_migrated = [(&*MIGRATED, LEGACY, &*KILLED_FORMAT_1), (&MIGRATED, SNAPSHOT, &CLOSED)];
    for (specimen, name, other) in of_closed.chain(of_format_1).chain(of_migrated) {
        println!("{name}");
        let role = name.split('.').next().unwrap();
        let bytes = other.files.get(name).unwrap_or_else(|| &other.files[&other.named(role)[0]]);
        let wreck = specimen.with(name, Some(bytes));
        let error = Store::verify(&wreck.place.path).unwrap_err().to_string();
        assert!(error.contains(name) && error.contains("different stores"), "{error}");
        assert!(wreck.try_all());
    }
}

#[test]
fn a_file_under_another_one_s_name() {
    for specimen in [&*CLOSED, &MIGRATED, &FORMAT_1] {
        // Most volumes get one with the same role.
        for (name, other) in specimen.names().zip(specimen.names().cycle().skip(1)) {
            println!("{other} as {name}");
            assert!(specimen.with(name, Some(&specimen.files[other])).try_all());
        }
    }
}

/// Gives `ours` each file in turn that `theirs` has with other bytes. Returns their roles.
fn swap_in(ours: &Specimen, theirs: &Specimen) -> Vec<String> {
    let differs = |name: &&str| theirs.files.get(*name).is_some_and(|f| *f != ours.files[*name]);
    let swap = |name: &str| {
        println!("{name}, of {} entries for {}", theirs.entries.len(), ours.entries.len());
        let wreck = ours.with(name, Some(&theirs.files[name]));
        // What follows the part of a volume that counts is no damage.
        assert!(wreck.try_all() || theirs.files[name].starts_with(&ours.files[name]));
        name.split('.').next().unwrap().to_owned()
    };
    let mut roles = Vec::from_iter(ours.names().filter(differs).map(swap));
    roles.dedup();
    roles
}

/// A copy of `specimen`, after this many more checkpoints and perhaps a prune.
fn grown(specimen: &Specimen, variant: u64, checkpoints: u64, prunes: bool) -> Specimen {
    let place = specimen.with("", None).place;
    let store = unscheduled().open(&place.path).unwrap();
    for first in (0..checkpoints).map(|round| 600 + 50 * round) {
        record(&store, first..=first + 49, variant);
    }
    if prunes {
        store.prune(Retention::entries(90 + variant).fold_unacknowledged()).unwrap();
    }
    store.append(step(900, 100 + variant as usize)).unwrap();
    Specimen::closed(&place, store)
}

#[test]
fn a_file_from_an_earlier_checkpoint_or_from_before_a_prune() {
    let roles = swap_in(&grown(&CLOSED, 0, 1, false), &CLOSED);
    assert_eq!(roles[..3], ["history", "ids", "journal"]);
    swap_in(&grown(&CLOSED, 0, 1, true), &CLOSED);
    for prunes in [false, true] {
        let new = grown(&MIGRATED, 0, 1, prunes);
        swap_in(&new, &MIGRATED);
        swap_in(&new, &FORMAT_1);
    }
}

#[test]
fn a_file_from_before_a_rewrite() {
    let place = MIGRATED.with("", None).place;
    let store = place.open();
    store.rewrite().unwrap();
    record(&store, 600..=601, 0);
    assert!(swap_in(&Specimen::closed(&place, store), &MIGRATED).contains(&"snapshot".into()));
}

#[test]
fn a_history_of_format_1_from_before_a_prune() {
    let mut old = files(&golden_of_format_1("killed_in_prune").path);
    let place = golden_of_format_1("killed_in_prune");
    std::fs::rename(place.path.join("history.1.new"), place.path.join(LEGACY)).unwrap();
    let (old, unmigrated) = (old.remove(LEGACY).unwrap(), Specimen::as_it_is(&place));
    for specimen in [unmigrated, Specimen::closed(&place, place.open())] {
        assert!(specimen.with(LEGACY, Some(&old)).try_all());
    }
}

#[test]
fn the_snapshot_from_before_the_migration_does_not_pass_for_one_that_knows_of_packs() {
    let place = golden_of_format_1("pruned");
    let store = unscheduled().open(&place.path).unwrap();
    store.append(with_large(500, "mesh", 0)).unwrap();
    let specimen = Specimen::killed(&place, &store);
    assert!(specimen.with(SNAPSHOT, Some(&FORMAT_1.files[SNAPSHOT])).try_all());
}

#[test]
fn a_file_of_a_copy_that_went_its_own_way() {
    let mut roles = Vec::new();
    for (ours, theirs, prunes) in [(1, 1, false), (2, 1, false), (1, 2, false), (1, 1, true)] {
        let [ours, theirs] = [(0, ours), (1, theirs)].map(|(v, n)| grown(&CLOSED, v, n, prunes));
        roles.extend(swap_in(&ours, &theirs));
    }
    for role in ["history", "values", "scene", "base", "ids", "journal", "snapshot"] {
        assert!(roles.iter().any(|found| found == role), "{role}");
    }
}
