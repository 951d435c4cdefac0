//! Remotes whose objects are damaged, cut off, oversized, missing or foreign.

use std::fs::File;
use std::path::Path;

use scenelog::{Remote, Retention, Store, Value};

use super::site::{Objects, Site, assert_refused, bulk, on_each_site, reading, store_of, sync};
use crate::files::volumes::{large, noise};
use crate::support::{Place, files, stored, tick};

const ORIGIN: &str = "log/000000000000/0000";
const FIRST: &str = "log/000000000000/0001";
/// Where an object has its format, and how long its checksum is.
const FORMAT: usize = 15;
const CHECKSUM: usize = 32;

/// Sends a base, then a log object with a batch and a blob, then one more log object. `seed` changes each.
fn found(site: &Site, seed: u64) -> Store {
    let store = store_of([reading("base", 1, 1, seed)]);
    store.prune(Retention::entries(0)).unwrap();
    let long = |n| reading("lidar", n, n + 1, Value::bytes(noise(seed, 50_000)));
    store.append_batch((1..=6).map(long)).unwrap();
    store.append(reading("camera", 1, 9, large(seed, 100))).unwrap();
    site.sync(&store);
    store.append(reading("camera", 2, 10, seed)).unwrap();
    site.sync(&store);
    store
}

fn first<'a>(objects: &'a Objects, start: &str) -> (&'a String, &'a Vec<u8>) {
    objects.iter().find(|(name, _)| name.starts_with(start)).unwrap()
}

/// The changed object, with a checksum that fits.
fn resealed(object: &[u8], change: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut bytes = object[..object.len() - CHECKSUM].to_vec();
    change(&mut bytes);
    bytes.extend(blake3::hash(&bytes.clone()).as_bytes());
    bytes
}

/// Spoils the object in each way, has `refused` check what a sync then says, and puts it back.
fn spoil(site: &Site, (name, sound): (&String, &Vec<u8>), refused: impl Fn(&str)) {
    let mut flipped = sound.clone();
    flipped[sound.len() / 2] ^= 1;
    let mut spoiled = vec![flipped, sound[..sound.len() / 2].into(), vec![], b"<html>".into()];
    if !name.starts_with("values/") {
        spoiled.push(resealed(sound, |bytes| bytes.truncate(FORMAT + 6)));
        spoiled.push(resealed(sound, |bytes| bytes[FORMAT + 4] = (bytes[FORMAT + 4] + 1) % 6));
        site.put(name, &resealed(sound, |bytes| bytes[FORMAT] = 3));
        refused("remote format 3, from a newer scenelog");
    }
    for bytes in spoiled {
        site.put(name, &bytes);
        refused(&format!("its object {name} is damaged"));
    }
    // A folder can have a huge object at no cost.
    if let Ok(file) = File::options().write(true).open(Path::new(site.remote.url()).join(name)) {
        file.set_len(3 << 30).unwrap();
        refused(&format!("its object {name} is damaged: it is larger than the limit"));
    }
    site.put(name, sound);
}

#[test]
fn a_spoiled_missing_or_foreign_object_is_refused_until_it_is_put_back() {
    on_each_site(|site| {
        let (source, other) = (found(site, 1), site.another());
        found(&other, 2);
        let (objects, foreign) = (site.objects(), other.objects());
        // It has a message of its own to lose, and takes the base once that is sound.
        let store = store_of([reading("own", 1, 1, 1)]);
        let refused = |words: &str| assert_refused(&store, &site.remote, words);
        for start in [ORIGIN, "bases/", FIRST, "batches/", "values/"] {
            let (name, sound) = first(&objects, start);
            site.delete(name);
            if start == FIRST {
                sync(&store, &site.remote).unwrap_err();
                assert_eq!(store.graph().property("base", "value"), Some(&1.into()));
            }
            refused(&format!("its object {name} is missing"));
            site.put(name, first(&foreign, start).1);
            // Another origin names a base that is not there.
            refused(if start == ORIGIN { "is missing" } else { "is damaged" });
            spoil(site, (name, sound), refused);
        }
        assert!(site.objects() == objects);
        assert_eq!(site.sync(&store).sent, 1);
        site.sync(&source);
        assert_eq!((store.graph(), store.info().remote.unwrap().error), (source.graph(), None));
    });
}

#[test]
fn what_precedes_the_damage_is_taken_and_nothing_is_sent_after_it() {
    on_each_site(|site| {
        let source = Store::in_memory().unwrap();
        for n in 1..=3 {
            source.append(tick(n)).unwrap();
            site.sync(&source);
        }
        let objects = site.objects();
        site.put("log/000000000000/0002", &objects["log/000000000000/0003"]);
        let (store, spoiled) = (store_of([reading("own", 1, 1, 1)]), site.objects());
        sync(&store, &site.remote).unwrap_err();
        assert_eq!(stored(&store)[1..], [tick(1)]);
        assert_refused(&store, &site.remote, "belongs under another name");
        let remote = store.info().remote.unwrap();
        assert_eq!((remote.to_send, remote.to_take), (1, 2));
        assert!(remote.error.is_some() && site.objects() == spoiled);
    });
}

#[test]
fn a_spoiled_snapshot_stops_only_those_who_ask_for_it() {
    on_each_site(|site| {
        let other = site.another();
        for site in [site, &other] {
            site.sync(&store_of(bulk(1)));
        }
        let (store, latest) = (Store::in_memory().unwrap(), site.remote.clone().latest(true));
        let refused = |words: &str| assert_refused(&store, &latest, words);
        spoil(site, first(&site.objects(), "latest"), refused);
        site.put("latest", &other.objects()["latest"]);
        refused("its object latest is damaged: it belongs to another log");
        assert_eq!(site.replica().position(), 2);
        site.delete("latest");
        assert_eq!(sync(&store, &latest).unwrap().taken, 2);
    });
}

#[test]
fn a_place_with_other_files_is_no_remote_and_is_left_alone() {
    let place = Place::new();
    place.open().close().unwrap();
    let cases = [
        (Objects::from([("photos/cat.jpg".into(), vec![1])]), "it holds \"photos\""),
        (Objects::from([("log/syslog".into(), vec![1])]), "is missing"),
        (Objects::from([(FIRST.into(), vec![1])]), "is missing"),
        (files(&place.path), "it is a store, and no remote"),
    ];
    on_each_site(|site| {
        for (objects, words) in &cases {
            let (site, store) = (site.another(), store_of([tick(1)]));
            site.put_all(objects);
            assert_refused(&store, &site.remote, words);
            assert!(site.remote.has_scene().is_err() && site.objects() == *objects);
            // A mistyped URL must not hold retention up.
            assert!(store.info().remote.is_none());
        }
        site.put(".DS_Store", b"litter");
        assert_eq!(site.sync(&store_of([tick(1)])).sent, 1);
    });
    let file = Remote::new(place.path.join("journal.redb").to_str().unwrap()).unwrap();
    assert_refused(&store_of([tick(1)]), &file, "directory");
}
