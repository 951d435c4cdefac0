//! File systems that lack something which ext4 has.

use std::io::ErrorKind;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use crate::simulator::cut::{STORE, options};
use crate::simulator::machine::disk::{Call, Verdict};
use crate::simulator::scenarios::{heavy, play, seasoned};
use crate::simulator::workload::Kind::*;
use crate::simulator::world::World;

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
fn a_prune_leaves_what_a_reader_has_open_where_that_cannot_be_removed() {
    let plain = [Prune, BusyPrune, ReachedPrune, InitFromServer].map(|kind| (seasoned(), kind));
    for (mut world, kind) in plain.into_iter().chain([(heavy(), PruneTo(0))]) {
        world.disk.keep_open_files();
        let reader = options(&world.disk).read_only(true).open(STORE).unwrap();
        let run = world.succeed(kind).unwrap();
        assert!(!run.steps().any(|step| step.is(Call::Remove, "history")), "{kind:?}");
        run.cut_from(0, 2, 0).unwrap();

        play(&mut world, &[Append, Checkpoint, Close, Open, Bulk, PruneTo(0), Close]);
        assert_eq!(reader.entries(..).map(Result::unwrap).count() as u64, reader.position());
        drop(reader);
        play(&mut world, &[Open]);
        assert!(!world.names().iter().any(|name| name.starts_with("history")));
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

#[test]
fn a_store_is_whole_with_or_without_the_file_that_tells_it_from_a_copy() {
    let mut world = seasoned();
    world.disk.set_rule(|step| match (step.call, &*step.name) {
        (Call::Create, "identity") => Verdict::Fail(ErrorKind::StorageFull),
        _ => Verdict::Proceed,
    });
    world.store().unwrap().local_session("run").unwrap();
    world.disk.set_rule(|_| Verdict::Proceed);
    play(&mut world, &[Append, Close, Open]);
    world.store().unwrap().local_session("run").unwrap();
    assert!(world.names().iter().any(|name| name == "identity"));
    for kind in [Append, Checkpoint] {
        world.succeed(kind).unwrap().cut_from(0, 2, 0).unwrap();
    }
}
