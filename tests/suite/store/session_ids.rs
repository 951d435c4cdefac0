//! The store's own session ids.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use scenelog::{Message, Operation, Store};

use crate::support::{Place, copy_folder, files};

/// Opens the store, commits once without an id of its own, and closes it.
fn run(path: &Path) -> Message {
    let mut session = Store::open(path).unwrap().local_session("run").unwrap();
    session.edit(Operation::number_add("scene", "runs", 1)).unwrap();
    session.commit().unwrap().unwrap().message
}

#[test]
#[cfg(any(target_os = "linux", target_os = "macos"))]
fn one_run_after_another_resumes_one_session_even_in_a_moved_folder() {
    let place = Place::new();
    let first = run(&place.path);
    for _ in 0..3 {
        run(&place.path);
        place.open().undo_for(first.session_id()).unwrap().unwrap();
    }
    fs::rename(&place.path, place.beside("moved")).unwrap();
    let last = run(&place.beside("moved"));
    assert_eq!(last.id(), format!("{}:5", first.session_id()));
    assert_eq!(last.clock().len(), 2, "the run's id, and the one that undoes");
}

#[test]
fn a_session_takes_the_first_free_id() {
    let store = Store::in_memory().unwrap();
    let [first, second, third] = [0; 3].map(|_| store.local_session("run").unwrap());
    let ids = [&first, &second, &third].map(|session| session.id().to_owned());
    assert_eq!(BTreeSet::from_iter(&ids).len(), 3);
    drop((second, third));
    assert_eq!(store.local_session("run").unwrap().id(), ids[1]);
}

#[test]
fn no_copy_and_no_restored_store_gives_an_id_again() {
    let place = Place::new();
    let (path, saved) = (&place.path, &place.beside("saved"));
    let mut ids = BTreeSet::new();
    let mut run_anew = |path: &Path| assert!(ids.insert(run(path).id().to_owned()));
    run_anew(path);
    copy_folder(path, saved);
    run_anew(path);

    copy_folder(saved, &place.beside("copy"));
    run_anew(&place.beside("copy"));
    Store::open(saved).unwrap().backup(place.beside("backup")).unwrap();
    run_anew(&place.beside("backup"));
    for _ in 0..3 {
        // Into a new folder, which may get the old inodes.
        fs::remove_dir_all(path).unwrap();
        copy_folder(saved, path);
        run_anew(path);
    }
    for _ in 0..3 {
        // As `cp` does: over each file.
        files(saved).iter().for_each(|(name, bytes)| fs::write(path.join(name), bytes).unwrap());
        run_anew(path);
    }
    for _ in 0..3 {
        // As `rsync` does: each file that differs is replaced.
        let present = files(path);
        for (name, bytes) in files(saved).iter().filter(|(n, b)| present.get(*n) != Some(b)) {
            fs::write(path.join("next"), bytes).unwrap();
            fs::rename(path.join("next"), path.join(name)).unwrap();
        }
        run_anew(path);
    }
}

#[test]
fn a_reader_s_session_changes_no_file() {
    let place = Place::new();
    place.open().close().unwrap();
    let before = files(&place.path);
    Store::open_read_only(&place.path).unwrap().local_session("run").unwrap();
    assert_eq!(files(&place.path), before);
}

#[test]
#[cfg(any(target_os = "linux", target_os = "macos"))]
fn the_command_undoes_under_one_id_and_at_a_given_time() {
    let shell = crate::cli::Shell::new();
    let edit =
        r#"{"id":"a:1","sessionId":"a","clock":{"a":1},"lamportTime":1,"timestamp":5,"ops":[]}"#;
    shell.ok(&format!("echo '{edit}' | scenelog append run"));
    for (verb, count) in [("undo", 1), ("redo", 2), ("undo", 3)] {
        let printed =
            shell.expect(0, &format!("scenelog {verb} run --session a --timestamp -{count}"));
        let message: Message = scenelog::DictForm::from_json(&printed.out).unwrap();
        assert_eq!((message.clock().len(), message.timestamp()), (2, -f64::from(count)));
    }
}
