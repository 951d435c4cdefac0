//! Every golden store gives the same before its migration, and at each stage after it.

use std::collections::BTreeMap;

use scenelog::{FORMAT_VERSION, Store};

use super::{contents, kinds, session_contents, steps};
use crate::damage::specimen::{LEGACY, golden_of_format_1};
use crate::support::{Place, copy_folder, files, stored};
use crate::text::note;

/// What a store holds, then its outbox and its undo stacks. It works on a copy.
fn everything(place: &Place) -> [Vec<String>; 2] {
    let copy = place.killed();
    [contents(&Store::open_read_only(&copy.path).unwrap()), session_contents(&copy.open())]
}

/// A crash in a prune left the history that counts under another name.
fn history(files: &BTreeMap<String, Vec<u8>>) -> Option<&Vec<u8>> {
    files.get("history.1.new").or(files.get(LEGACY))
}

fn backup_of(store: &Store) -> Place {
    let place = Place::new();
    store.backup(&place.path).unwrap();
    assert!(history(&files(&place.path)).is_none());
    place
}

#[test]
fn a_store_of_format_1_is_the_same_unmigrated_migrated_rewritten_and_backed_up() {
    for kind in ["golden"].iter().chain(kinds(1)) {
        let place = golden_of_format_1(kind);
        let released = files(&place.path);
        let recorded = std::fs::read_to_string(steps()[0].join(format!("{kind}.jsonl"))).unwrap();
        let expected = everything(&place);
        // `golden.jsonl` has only the first.
        for (found, recorded) in expected.iter().zip(recorded.split("\n\n")) {
            assert_eq!(*found, Vec::from_iter(recorded.lines()), "{kind}");
        }
        let check = |place: &Place, stage: &str| {
            let reader = Store::open_read_only(&place.path).unwrap();
            assert_eq!(reader.info().format_version, FORMAT_VERSION, "{kind}, {stage}");
            assert_eq!(everything(place), expected, "{kind}, {stage}");
            assert_eq!(Store::verify(&place.path).unwrap().entries, reader.position());
        };

        let reader = Store::open_read_only(&place.path).unwrap();
        assert_eq!(reader.info().format_version, 1);
        check(&backup_of(&reader), "a backup from before");
        assert!(files(&place.path) == released, "{kind}");

        let store = place.open();
        assert_eq!(store.info().format_version, FORMAT_VERSION);
        check(&place.killed(), "killed once migrated");
        check(&backup_of(&store), "a backup");
        store.checkpoint().and_then(|()| store.close()).unwrap();
        check(&place, "checkpointed");
        assert!(files(&place.path).get(LEGACY) == history(&released), "{kind}");

        let store = place.open();
        store.rewrite().unwrap();
        assert!(history(&files(&place.path)).is_none(), "{kind}");
        assert_eq!(contents(&store), expected[0], "{kind}");
        check(&backup_of(&store), "a backup once rewritten");
        store.close().unwrap();
        check(&place, "rewritten");
        assert_eq!(contents(&reader), expected[0], "{kind}: a reader from before");
    }
}

#[test]
fn a_rewrite_copies_the_history_of_format_2_once() {
    let parts = |place: &Place| {
        Vec::from_iter(files(&place.path).into_keys().filter(|name| name.starts_with("history.")))
    };
    for kind in ["golden", "pruned", "heavy"] {
        let place = Place::new();
        copy_folder(&steps()[1].join(format!("{kind}.scenelog")), &place.path);
        let (expected, released) = (everything(&place), parts(&place));
        place.open().rewrite().unwrap();
        let rewritten = parts(&place);
        assert!(!released.is_empty() && released.iter().all(|part| !rewritten.contains(part)));
        place.open().rewrite().unwrap();
        assert_eq!((everything(&place), parts(&place)), (expected, rewritten), "{kind}");
        Store::verify(&place.path).unwrap();
    }
}

/// Format 2's release received "Oh, " and the deletion of " world" from sessions that give ids.
#[test]
fn a_rewrite_applies_the_character_ids_that_an_earlier_release_ignored() {
    let place = Place::new();
    copy_folder(&steps()[1].join("text_ids.scenelog"), &place.path);
    let store = place.open();
    let messages = stored(&store);
    assert_eq!(note(&store.graph()), "Oh, horld");
    store.rewrite().unwrap();
    assert_eq!([store.graph(), store.graph_at(3).unwrap()].map(|it| note(&it)), ["Oh, hello"; 2]);
    store.close().unwrap();
    Store::verify(&place.path).unwrap();
    assert!(stored(&place.open()) == messages && note(&place.open().graph()) == "Oh, hello");
}
