//! What open does with each thing that a crash can leave: the table in docs/durability.md.

use crate::Info;
use crate::simulator::machine::disk::Call;
use crate::simulator::scenarios::{before_a_commit_is_synced, heavy, killed_in, play, seasoned};
use crate::simulator::workload::Kind::*;
use crate::simulator::world::World;

fn info(world: &World) -> Info {
    world.store().unwrap().info()
}

/// Opens a store. That must remove a file whose name starts with each of `leftovers`, and no other.
#[track_caller]
fn recover(mut world: World, leftovers: &[&str]) -> World {
    let mut gone = world.names();
    play(&mut world, &[Open]);
    gone.retain(|name| !world.names().contains(name) && !name.starts_with("feed."));
    let is_expected = |name: &String| leftovers.iter().any(|start| name.starts_with(start));
    let is_gone = |start: &&str| gone.iter().any(|name| name.starts_with(start));
    assert!(gone.iter().all(is_expected) && leftovers.iter().all(is_gone), "{gone:?}");
    assert!(!world.names().iter().any(|name| name.ends_with(".new")));
    assert_eq!(world.names().iter().filter(|name| name.starts_with("feed.")).count(), 1);
    world
}

#[test]
fn an_unfinished_creation_starts_again() {
    let killed = killed_in(World::new(1), Open, Call::Rename, "snapshot.new");
    assert_eq!(info(&recover(killed, &["journal.new"])).entries, 0);
}

#[test]
fn a_journal_that_was_not_closed_is_made_durable_before_it_is_shown() {
    let mut world = before_a_commit_is_synced();
    let before = world.promise.stages[0].bounds.position;
    world.succeed(Open).unwrap().cut_from(u64::MAX, 32, 0).unwrap();
    assert_eq!((info(&world).entries, info(&world).recovered), (before + 1, true));
}

#[test]
fn a_torn_last_commit_is_dropped() {
    let mut world = seasoned();
    let before = info(&world).entries;
    world = killed_in(world, Bulk, Call::Write, "journal.redb");
    assert_eq!(info(&recover(world, &[])).entries, before);
}

#[test]
fn segments_that_no_snapshot_counts_are_ignored_and_then_overwritten() {
    let (world, tail) = (seasoned(), info(&seasoned()).tail_entries);
    let mut world =
        recover(killed_in(world, Checkpoint, Call::Create, "snapshot.new"), &["snapshot.new"]);
    assert_eq!(info(&world).tail_entries, tail);
    play(&mut world, &[Append]);
    world.succeed(Checkpoint).unwrap().cut_from(u64::MAX, 16, 0).unwrap();
}

#[test]
fn commits_that_the_snapshot_holds_are_skipped() {
    let world = recover(killed_in(seasoned(), Checkpoint, Call::Rename, "snapshot.new"), &[]);
    assert_eq!((info(&world).entries, info(&world).tail_entries), (info(&seasoned()).entries, 0));
}

#[test]
fn a_prune_s_files_count_only_once_the_snapshot_lists_them() {
    let killed = |call| killed_in(heavy(), PruneTo(20), call, "snapshot.new");
    let new = ["base", "history", "scene", "snapshot.new", "values"];
    let world = recover(killed(Call::Sync), &new);
    assert_eq!((info(&world).folded, world.names()), (0, heavy().names()));
    assert!(info(&recover(killed(Call::Rename), &["history", "scene", "values"])).folded > 0);
}

#[test]
fn large_values_that_no_commit_refers_to_are_removed_or_overwritten() {
    let mut empty = World::new(1);
    play(&mut empty, &[Open]);
    let mut world = recover(killed_in(empty, EveryLarge, Call::Sync, "values"), &["values"]);
    play(&mut world, &[EveryLarge]);
    let size = info(&world).history_bytes;
    world = recover(killed_in(world, EveryLarge, Call::Sync, "values"), &[]);
    assert_eq!(info(&world).history_bytes, size);
    world.succeed(EveryLarge).unwrap().cut_from(0, 4, 0).unwrap();
}

#[test]
fn a_pack_that_only_the_journal_refers_to_stays() {
    let mut world = World::new(1);
    play(&mut world, &[Open, EveryLarge]);
    let killed = World::on(world.disk.medium(), world.promise.clone(), 0);
    assert!(recover(killed, &[]).names().iter().any(|name| name.starts_with("values")));
}
