//! Folders that are moved, deleted or littered, and files from a later redb.

use std::fs;
use std::io::ErrorKind;

use scenelog::{Error, Retention, Store};

use super::{refusals, refusals_to_read};
use crate::damage::specimen::{CLOSED, FORMAT_1};
use crate::support::{Place, files, stored, tick, unscheduled};
#[cfg(unix)]
use crate::{files::volumes::named, support::count};

#[track_caller]
fn assert_says_deleted<T>(result: Result<T, Error>, name: &str) {
    let error = match result.map(drop).unwrap_err() {
        Error::Poisoned { cause, .. } => Error::clone(&cause),
        error => error,
    };
    let says =
        |path: &std::path::Path| path.ends_with(name) && error.to_string().contains("deleted");
    assert!(
        matches!(&error, Error::Io { path, source, .. } if says(path) && source.kind() == ErrorKind::NotFound),
        "{error}"
    );
}

#[test]
#[cfg(unix)]
fn a_store_follows_its_folder_and_leaves_its_successor_alone() {
    // The folder itself moves, or one above it, or the link that led to it is pointed elsewhere.
    for (path, moved, found) in
        [("a/s", "a/s", "old"), ("a/s", "a", "old/s"), ("link", "link", "a/s")]
    {
        let place = Place::new();
        fs::create_dir_all(place.beside("a/s")).unwrap();
        std::os::unix::fs::symlink(place.beside("a/s"), place.beside("link")).unwrap();
        let old = unscheduled().open(place.beside(path)).unwrap();
        old.append_batch((1..=5).map(tick)).unwrap();
        fs::rename(place.beside(moved), place.beside("old")).unwrap();
        Store::open(place.beside(path)).unwrap().append(tick(1)).unwrap();
        let successor = files(&place.beside(path));

        old.checkpoint().unwrap();
        old.prune(Retention::entries(2)).unwrap();
        old.init_from_server(old.base().unwrap(), []).unwrap();
        old.append(tick(6)).unwrap();
        old.checkpoint().unwrap();
        let own = files(&place.beside(found));
        let size = |role| named(&own, role).iter().map(|name| own[name].len() as u64).sum::<u64>();
        assert_eq!(old.info().history_bytes, size("history") + size("base"));
        old.close().unwrap();

        assert!(files(&place.beside(path)) == successor);
        assert_eq!(Store::verify(place.beside(found)).unwrap().entries, 6);
        assert_eq!(count(&Store::open(place.beside(found)).unwrap().graph()), 6);
    }
}

#[test]
fn every_write_to_a_deleted_store_says_so_and_a_backup_saves_it() {
    let writes: [fn(&Store) -> scenelog::Result<()>; 7] = [
        |store| store.append(tick(3)).map(drop),
        |store| store.append(tick(2)).map(drop),
        |store| store.append_deferred(tick(3)).and_then(|()| store.flush()),
        |store| store.prune(Retention::entries(0)).map(drop),
        |store| store.undo_for("a").map(drop),
        Store::checkpoint,
        Store::close,
    ];
    for (index, write) in writes.into_iter().enumerate() {
        let place = Place::new();
        let store = unscheduled().open(&place.path).unwrap();
        store.append(tick(1)).unwrap();
        store.checkpoint().unwrap();
        store.append(tick(2)).unwrap();
        fs::remove_dir_all(&place.path).unwrap();
        assert_says_deleted(write(&store), "journal.redb");
        if index < 6 {
            assert_eq!(store.backup(&place.path).unwrap(), 2);
            assert_says_deleted(store.close(), "journal.redb");
            assert_eq!(stored(&place.open()), [tick(1), tick(2)]);
        }
    }
}

#[test]
#[cfg(unix)]
fn a_writer_leaves_alone_a_new_store_in_its_emptied_folder() {
    let place = Place::new();
    let old = place.open();
    old.append(tick(1)).unwrap();
    files(&place.path).keys().for_each(|name| fs::remove_file(place.path.join(name)).unwrap());
    drop(place.open());
    let successor = files(&place.path);
    assert_says_deleted(old.checkpoint(), "journal.redb");
    assert_says_deleted(old.close(), "journal.redb");
    assert!(files(&place.path) == successor);
}

#[test]
#[cfg(unix)]
fn no_checkpoint_moves_entries_into_a_history_that_is_gone() {
    let name = "history.000001.vol";
    for is_put_back in [false, true] {
        let place = Place::new();
        let store = unscheduled().open(&place.path).unwrap();
        store.append(tick(1)).unwrap();
        store.checkpoint().unwrap();
        store.append(tick(2)).unwrap();
        let (path, bytes) = (place.path.join(name), files(&place.path).remove(name).unwrap());
        fs::remove_file(&path).unwrap();
        if is_put_back {
            fs::write(&path, &bytes).unwrap();
        }
        store.checkpoint().unwrap();
        let is_warned = store.take_warnings().iter().any(|warning| warning.contains(name));
        assert_eq!(is_warned, !is_put_back);
        assert_eq!(stored(&store), [tick(1), tick(2)]);
        store.close().unwrap();
        if !is_put_back {
            fs::write(&path, &bytes).unwrap();
        }
        assert_eq!(stored(&place.open()), [tick(1), tick(2)]);
    }
}

#[test]
fn a_deleted_snapshot_is_written_again() {
    for write in [Store::checkpoint, Store::close] {
        let place = Place::new();
        let store = unscheduled().open(&place.path).unwrap();
        store.append(tick(1)).unwrap();
        store.checkpoint().unwrap();
        fs::remove_file(place.path.join("snapshot.redb")).unwrap();
        write(&store).unwrap();
        assert_eq!(Store::verify(&place.killed().path).unwrap().entries, 1);
    }
}

#[test]
fn litter_stops_no_store_and_is_left_where_it_is() {
    let litter = [
        ".gitkeep",
        ".gitignore",
        "Desktop.ini",
        "._.DS_Store",
        "._journal.new",
        ".Trash-1000",
        "$RECYCLE.BIN",
        ".nfs0001",
    ];
    let place = Place::new();
    for name in ["new", "copy"] {
        fs::create_dir(place.beside(name)).unwrap();
        litter.iter().for_each(|file| fs::write(place.beside(name).join(file), "x").unwrap());
    }
    assert!(matches!(Store::open_read_only(place.beside("new")), Err(Error::NotFound { .. })));
    let store = Store::open(place.beside("new")).unwrap();
    store.append(tick(1)).unwrap();
    store.backup(place.beside("copy")).unwrap();
    for name in ["new", "copy"] {
        assert!(litter.iter().all(|file| files(&place.beside(name))[*file] == b"x"));
    }
}

#[test]
fn a_hidden_file_of_the_user_s_own_is_not_litter() {
    let place = Place::new();
    fs::create_dir(&place.path).unwrap();
    fs::write(place.path.join(".bashrc"), "mine").unwrap();
    assert!(matches!(Store::open(&place.path), Err(Error::NotAStore { .. })));
}

#[test]
fn a_file_of_a_later_redb_is_newer_and_one_changed_version_byte_is_damage() {
    let of_format_1 = ["journal.redb", "snapshot.redb", "history.redb"].map(|n| (&*FORMAT_1, n));
    let others = [(&*CLOSED, "journal.redb"), (&CLOSED, "snapshot.redb")];
    for (specimen, name) in others.into_iter().chain(of_format_1) {
        let place = specimen.with("", None).place;
        let mut bytes = files(&place.path).remove(name).unwrap();
        // Each of the header's two commit slots starts with the version.
        assert_eq!((bytes[64], bytes[192]), (3, 3));
        bytes[64] = 4;
        fs::write(place.path.join(name), &bytes).unwrap();
        assert!(matches!(Store::verify(&place.path), Err(Error::Damaged { .. })));

        bytes[192] = 4;
        fs::write(place.path.join(name), &bytes).unwrap();
        // A writer migrates without opening `history.redb`.
        let errors = match name {
            "history.redb" => Vec::from(refusals_to_read(&place)),
            _ => Vec::from(refusals(&place)),
        };
        for error in errors {
            assert!(matches!(error, Error::NewerFormat { found: 4, .. }), "{name}: {error}");
            assert!(error.to_string().contains("redb file format 4"), "{error}");
        }
    }
}

#[test]
fn a_url_is_refused_as_a_store_s_path() {
    let store = Store::in_memory().unwrap();
    for url in ["s3://lab/run", "gs:/lab/run", "file:///run", "git+ssh://lab/run"] {
        let refusals = [Store::open(url).err(), store.backup(url).err(), Store::verify(url).err()];
        assert!(refusals.iter().all(|error| matches!(error, Some(Error::Malformed(_)))), "{url}");
    }
    for folder in ["c:/absent", "12:30/absent", "absent:run", "./s3:/absent"] {
        assert!(matches!(Store::open_read_only(folder), Err(Error::NotFound { .. })), "{folder}");
    }
}
