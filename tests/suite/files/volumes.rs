//! What tests need in order to get a store with many volumes, and to look inside them.

use std::collections::BTreeMap;
use std::ops::Range;

use scenelog::{Operation, Options, Retention, Store, Value};

use crate::support::{Place, files, unscheduled};

/// What a chunk holds, by its number in docs/format.md.
pub const BLOCK: u8 = 0;
pub const GRAPH: u8 = 2;
pub const INDEX: u8 = 3;
pub const PATCH: u8 = 5;
pub const NODE_INDEX: u8 = 9;

/// The length of a volume's header.
pub const START: usize = 24;
/// The length of a chunk's head.
pub const HEAD: usize = 17;

/// The volumes with this role, oldest first.
pub fn named(files: &BTreeMap<String, Vec<u8>>, role: &str) -> Vec<String> {
    files.keys().filter(|name| name.starts_with(role) && name.ends_with(".vol")).cloned().collect()
}

/// What each chunk of a sound volume holds, and where it is.
pub fn chunks(volume: &[u8]) -> Vec<(u8, Range<usize>)> {
    let mut end = START;
    let next = || {
        let (head, start) = (volume.get(end..end + HEAD)?, end);
        end += HEAD + u64::from_le_bytes(head[9..].try_into().unwrap()) as usize;
        Some((head[8], start..end))
    };
    std::iter::from_fn(next).collect()
}

pub fn chunks_of(volume: &[u8], content: u8) -> Vec<Range<usize>> {
    let all = chunks(volume).into_iter();
    all.filter_map(|(found, span)| (found == content).then_some(span)).collect()
}

pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// A value that goes into a pack, and takes about `stored` bytes there.
pub fn large(seed: u64, stored: usize) -> Value {
    let mut bytes = noise(seed, stored);
    bytes.resize(66_000.max(stored), 0);
    Value::bytes(bytes)
}

/// Parts and packs end at 32 KiB, and a scene of 8 KiB gets a volume.
pub fn small_files() -> Options {
    unscheduled().retention(Retention::bytes(1 << 20)).without_prunes()
}

/// Adds an entry that is not acknowledged. It sorts before the other entries of its time.
pub fn add_unacknowledged(store: &Store) {
    let mut session = store.session("Hold").unwrap();
    session.edit(Operation::number_add("scene", "holds", 1)).unwrap();
    session.commit().unwrap();
}

/// Closes a store that has `small_files`, and removes the reserve that came with them.
pub fn close_without_reserve(place: &Place, store: Store) {
    store.close().unwrap();
    std::fs::remove_file(place.path.join("reserve")).unwrap();
}

/// Folds the first `count` entries, and leaves them in their part. A prune does so when it cannot
/// copy a part, as here, where the last block is damaged meanwhile.
pub fn fold_in_place(place: &Place, store: &Store, count: u64) {
    let all = files(&place.path);
    let has_several = |name: &String| chunks_of(&all[name], BLOCK).len() > 1;
    let parts = Vec::from_iter(named(&all, "history").into_iter().filter(has_several));
    for name in &parts {
        let mut bytes = all[name].clone();
        bytes[chunks_of(&all[name], BLOCK).pop().unwrap().end - 1] ^= 1;
        std::fs::write(place.path.join(name), bytes).unwrap();
    }
    let keep = store.position() - store.info().folded - count;
    assert_eq!(store.prune(Retention::entries(keep).fold_unacknowledged()).unwrap().folded, count);
    assert_eq!(named(&files(&place.path), "history"), named(&all, "history"));
    parts.iter().for_each(|name| std::fs::write(place.path.join(name), &all[name]).unwrap());
}
