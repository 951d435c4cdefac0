//! File systems that lack something which ext4 has.

use std::io::ErrorKind;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use super::cut::options;
use super::disk::{Call, Verdict};
use super::scenarios::{play, seasoned};
use super::workload::Kind::*;
use super::world::{STORE, World};

#[test]
fn a_store_works_where_a_folder_cannot_be_synced() {
    for kind in [ErrorKind::InvalidInput, ErrorKind::Unsupported] {
        let mut world = World::new(1);
        world.disk.set_rule(move |step| match step.call {
            Call::SyncFolder => Verdict::Fail(kind),
            _ => Verdict::Proceed,
        });
        play(&mut world, &[Open, Bulk, Checkpoint, Append, Prune, Backup, Close, Open, Append]);
        assert!(world.store().unwrap().info().folded > 0);
    }
}

#[test]
fn history_is_replaced_safely_where_an_open_file_cannot_be() {
    for kind in [Prune, BusyPrune, ReachedPrune, InitFromServer] {
        let mut world = seasoned();
        world.disk.keep_open_files();
        let reader = options(&world.disk).read_only(true).open(STORE).unwrap();
        let run = world.succeed(kind).unwrap();
        assert!(run.steps().any(|step| (step.call, &*step.name) == (Call::Rename, "history.redb")));
        run.cut_from(0, 2, 0).unwrap();

        play(&mut world, &[Append, Checkpoint, Close, Open, Bulk, Prune, Close]);
        assert_eq!(reader.entries(..).map(Result::unwrap).count() as u64, reader.position());
        drop(reader);
        play(&mut world, &[Open]);
        assert_eq!(world.disk.medium().list(STORE.as_ref()).unwrap().len(), 3);
    }
}

#[test]
fn a_checkpoint_waits_for_a_reader_to_close_the_snapshot() {
    let (mut world, refusals) = (seasoned(), AtomicU64::new(0));
    world.disk.set_rule(move |step| {
        let is_refused = step.call == Call::Rename && refusals.fetch_add(1, SeqCst) < 3;
        if is_refused { Verdict::Fail(ErrorKind::ResourceBusy) } else { Verdict::Proceed }
    });
    let run = world.succeed(Checkpoint).unwrap();
    assert_eq!(run.steps().filter(|step| step.call == Call::Rename).count(), 4);
}
