//! Remotes that each released remote format wrote, which every later release must read and add to.

use std::path::{Path, PathBuf};

use scenelog::{DictForm, Operation, Retention, Store, Value};

use super::contention::{copy, loser, winner};
use super::mock::Mock;
use super::site::{Objects, Site, bulk, on_each_site, reading, store_of, sync};
use crate::files::volumes::large;
use crate::golden::steps;
use crate::support::{Place, message, stored, tick};
use crate::text::{delete, init, insert, note, replicas, write};

/// For each remote format, its folder in the migration that was the latest at its release.
pub fn golden_remotes() -> Vec<PathBuf> {
    vec![steps()[1].join("format_1.remote"), steps()[2].join("format_2.remote")]
}

/// What a newcomer makes of the remote: first one that takes everything, then one that does not.
fn contents(site: &Site) -> Vec<String> {
    let lines = [false, true].map(|latest| {
        let store = Store::in_memory().unwrap();
        assert_eq!(sync(&store, &site.remote.clone().latest(latest)).unwrap().divergences, []);
        let scenes = [store.graph_at(store.info().earliest_position).unwrap(), store.graph()];
        let [base, scene] = scenes.map(|graph| crate::golden::hash::released_hash(&graph));
        let mut lines = vec![format!("base {base}"), format!("scene {scene}")];
        lines.push(format!("have {}", store.have().to_json()));
        let line =
            |it: &scenelog::Message| format!("{} {}", it.id(), blake3::hash(&it.to_msgpack()));
        lines.extend(stored(&store).iter().map(line));
        lines
    });
    lines.join(&String::new())
}

pub fn objects_in(folder: &Path) -> Objects {
    let mut objects = Objects::new();
    for entry in std::fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (name, path) = (entry.file_name().into_string().unwrap(), entry.path());
        if path.is_dir() {
            objects.extend(objects_in(&path).into_iter().map(|(k, v)| (format!("{name}/{k}"), v)));
        } else {
            objects.insert(name, std::fs::read(path).unwrap());
        }
    }
    objects
}

#[test]
fn every_golden_remote_is_read_whole_and_takes_more() {
    for golden in golden_remotes() {
        let expected = std::fs::read_to_string(golden.with_extension("txt")).unwrap();
        let objects = objects_in(&golden);
        on_each_site(|site| {
            site.put_all(&objects);
            assert_eq!(contents(site), Vec::from_iter(expected.lines()));
            assert!(site.objects() == objects);

            let writer = Store::in_memory().unwrap();
            sync(&writer, &site.remote.clone().latest(true)).unwrap();
            writer.append(reading("later", 1, 99, 1)).unwrap();
            assert_eq!(site.sync(&writer).sent, 1);
            assert_eq!(site.replica().graph(), writer.graph());

            let have = winner(&site.remote, 100).have();
            assert_eq!((have.get("light"), have.get("heavy")), (1, 6));
        });
    }
}

#[test]
#[ignore = "writes the golden remote of a remote format that has none yet"]
fn write_the_current_format_s_golden_remote() {
    let golden = golden_remotes().pop().unwrap();
    if golden.exists() {
        return;
    }
    let (site, undo) = (Site::folder(), |id| [Operation::meta_undo(id)]);
    let founder = store_of([tick(1), tick(2), reading("map", 1, 3, large(1, 100))]);
    founder.prune(Retention::entries(0)).unwrap();
    // Together they are too long for an object of the log, and so make a batch.
    let long = |n| reading("lidar", n, 3 + n, Value::bytes(vec![n as u8; 50_000]));
    founder.append_batch((1..=6).map(long)).unwrap();
    founder
        .append_batch([reading("lidar", 7, 10, 0.1), reading("camera", 1, 11, large(2, 100))])
        .unwrap();
    site.sync(&founder);
    founder.append_batch(bulk(12)).unwrap();
    site.sync(&founder);

    let place = Place::new();
    let editor = place.open();
    site.sync(&editor);
    let add = |n| message("editor", n, 20 + n, [Operation::number_add("box", "count", n)]);
    editor.append_batch([add(1), add(2), message("editor", 3, 23, undo("editor:1"))]).unwrap();
    site.sync(&editor);

    let mock = Mock::new();
    mock.state().objects.extend(site.objects().into_iter().map(|(k, v)| (format!("scene/{k}"), v)));
    loser(&mock, [reading("light", 1, 30, 1)]);
    loser(&mock, (1..=6).map(|n| reading("heavy", n, 30 + n, Value::bytes(vec![0; 50_000]))));
    copy(&mock.state().objects, &site);

    // Last, since a store that has character ids posts no pending upload.
    let mut typist = site.replica().session("typist").unwrap();
    for op in [init("hello"), insert(5, " wide world"), delete(5, 5)] {
        write(&mut typist, op);
    }
    let more = [Value::bytes(vec![0; 17 << 20]), 0.into()];
    let more = (1..).zip(more).map(|(n, value)| reading("more", n, 60 + n, value));
    typist.store().append_batch(more).unwrap();
    site.sync(typist.store());
    write(&mut typist, insert(8, "-"));
    site.sync(typist.store());
    let newcomer = Store::in_memory().unwrap();
    sync(&newcomer, &site.remote.clone().latest(true)).unwrap();
    assert!(!newcomer.base().unwrap().graph.texts().is_empty());

    let objects = site.objects();
    for kind in ["bases/", "batches/", "latest", "log/", "values/", "waiting/"] {
        assert!(objects.keys().any(|name| name.starts_with(kind)), "{kind}");
    }
    std::fs::write(golden.with_extension("txt"), contents(&site).join("\n") + "\n").unwrap();
    for (name, bytes) in objects {
        let path = golden.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }
}

/// The latest remote format among the site's objects.
pub fn format_of(site: &Site) -> u8 {
    let formats = site.objects().into_values().filter_map(|bytes| {
        bytes.strip_prefix(b"scenelog remote").and_then(|rest| rest.first().copied())
    });
    formats.max().unwrap()
}

#[test]
fn a_remote_keeps_its_format_until_something_needs_a_later_one() {
    let site = Site::folder();
    let store = store_of([tick(1), tick(2)]);
    site.sync(&store);
    store.prune(Retention::entries(0)).unwrap();
    store.append_batch(bulk(3)).unwrap();
    site.sync(&store);
    assert!(site.objects().contains_key("latest"));
    assert_eq!(format_of(&site), 1);
    store.append(reading("wild", 1, (1 << 53) + 1, 0)).unwrap();
    site.sync(&store);
    assert_eq!(format_of(&site), 2);

    // An earlier release would give this text no runs, and put edits at their bare positions.
    let (site, [mut typist]) = (Site::folder(), replicas(["a"], init("hello")));
    site.sync(typist.store());
    assert_eq!(format_of(&site), 2);
    write(&mut typist, insert(5, " world"));
    typist.store().append_batch(bulk(3)).unwrap();
    site.sync(typist.store());
    let mut newcomer = Store::in_memory().unwrap().session("b").unwrap();
    sync(newcomer.store(), &site.remote.clone().latest(true)).unwrap();
    assert!(!newcomer.store().base().unwrap().graph.texts().is_empty());
    write(&mut newcomer, delete(5, 6));
    write(&mut typist, insert(0, "Oh, "));
    [&newcomer, &typist, &newcomer].iter().for_each(|session| drop(site.sync(session.store())));
    assert_eq!([note(&newcomer.graph()), note(&typist.graph())], ["Oh, hello"; 2]);

    // A base has to say where its writes sort, so that all replicas take a late set alike.
    let (site, set) = (Site::folder(), |path, n| [Operation::number_set("scene", path, n)]);
    let store = store_of([message("a", 1, 9, set("x", 1))]);
    store.prune(Retention::entries(0)).unwrap();
    site.sync(&store);
    assert_eq!(format_of(&site), 2);
    store.append_batch(bulk(10)).unwrap();
    site.sync(&store);
    let replica = Store::in_memory().unwrap();
    sync(&replica, &site.remote.clone().latest(true)).unwrap();
    assert!(site.objects().contains_key("latest"));
    replica
        .append_batch([message("b", 1, 1, set("x", 2)), message("b", 2, 2, set("y", 3))])
        .unwrap();
    site.sync(&replica);
    site.sync(&store);
    let values = ["x", "y"].map(|path| store.graph().property("scene", path).cloned());
    assert_eq!((values, store.graph()), ([Some(1.into()), Some(3.into())], replica.graph()));
}
