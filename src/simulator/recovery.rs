//! What open does with each thing that a crash can leave: the table in docs/durability.md.

use super::disk::Call;
use super::scenarios::{before_a_commit_is_synced, killed_in, play, seasoned};
use super::workload::Kind::*;
use super::world::{STORE, World};
use crate::Info;

const FILES: [&str; 3] = ["history.redb", "journal.redb", "snapshot.redb"];

fn names(world: &World) -> Vec<String> {
    world.disk.medium().list(STORE.as_ref()).unwrap()
}

fn info(world: &World) -> Info {
    world.store().unwrap().info()
}

/// Opens a store that has the temporary file `leftover`, if any. It must be gone afterwards.
fn recover(mut world: World, leftover: Option<&str>) -> World {
    let temporary = names(&world).into_iter().find(|name| name.ends_with(".new"));
    assert_eq!(temporary.as_deref(), leftover);
    play(&mut world, &[Open]);
    assert_eq!(names(&world), FILES);
    world
}

#[test]
fn an_unfinished_creation_starts_again() {
    let killed = killed_in(World::new(1), Open, Call::Rename, "snapshot.new");
    assert_eq!(info(&recover(killed, Some("journal.new"))).entries, 0);
}

#[test]
fn a_journal_that_was_not_closed_is_made_durable_before_it_is_shown() {
    let mut world = before_a_commit_is_synced();
    let before = world.promise.stages[0].outline.position;
    world.succeed(Open).unwrap().cut_from(u64::MAX, 32, 0).unwrap();
    assert_eq!((info(&world).entries, info(&world).recovered), (before + 1, true));
}

#[test]
fn a_torn_last_commit_is_dropped() {
    let mut world = seasoned();
    let before = info(&world).entries;
    world = killed_in(world, Bulk, Call::Write, "journal.redb");
    assert_eq!(info(&recover(world, None)).entries, before);
}

#[test]
fn segments_that_no_snapshot_counts_are_ignored_and_then_overwritten() {
    let (world, tail) = (seasoned(), info(&seasoned()).tail_entries);
    let mut world =
        recover(killed_in(world, Checkpoint, Call::Create, "snapshot.new"), Some("snapshot.new"));
    assert_eq!(info(&world).tail_entries, tail);
    play(&mut world, &[Append]);
    world.succeed(Checkpoint).unwrap().cut_from(u64::MAX, 16, 0).unwrap();
}

#[test]
fn commits_that_the_snapshot_holds_are_skipped() {
    let world = recover(killed_in(seasoned(), Checkpoint, Call::Rename, "snapshot.new"), None);
    assert_eq!((info(&world).entries, info(&world).tail_entries), (info(&seasoned()).entries, 0));
}

#[test]
fn a_new_history_counts_only_once_the_snapshot_names_it() {
    for (call, has_pruned) in [(Call::Sync, false), (Call::Rename, true)] {
        let killed = killed_in(seasoned(), Prune, call, "snapshot.new");
        assert_eq!(info(&recover(killed, Some("history.1.new"))).folded > 0, has_pruned);
    }
}
