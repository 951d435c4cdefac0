//! One of everything that a store does to its files, each from a state in which it has work to do.

use std::io::ErrorKind;

use super::cut::Promise;
use super::disk::{Call, Verdict};
use super::medium::Medium;
use super::workload::Kind::{self, *};
use super::world::World;

pub(super) struct Scenario {
    pub(super) name: &'static str,
    pub(super) kind: Kind,
    medium: Medium,
    promise: Promise,
}

impl Scenario {
    fn of(name: &'static str, kind: Kind, world: &World) -> Self {
        Self { name, kind, medium: world.disk.medium(), promise: world.promise.clone() }
    }

    /// The world just before the action. It is the same every time.
    pub(super) fn world(&self) -> World {
        let mut world = World::on(self.medium.clone(), self.promise.clone(), 1);
        if self.kind != Open {
            play(&mut world, &[Open, Edit]);
        }
        world
    }
}

pub(super) fn play(world: &mut World, kinds: &[Kind]) {
    kinds.iter().for_each(|kind| drop(world.succeed(*kind).unwrap()));
}

/// A store with something in each file, and with entries that only history has.
pub(super) fn seasoned() -> World {
    let mut world = World::new(7);
    play(&mut world, &[Open, Append, Edit, Bulk, Meta, Checkpoint, Append]);
    world
}

/// Does `kind`, and goes back to just after its first `call` on `name`.
pub(super) fn killed_in(mut world: World, kind: Kind, call: Call, name: &str) -> World {
    let run = world.succeed(kind).unwrap();
    let moment = run.moments.iter().find(|m| (m.step.call, &*m.step.name) == (call, name));
    world.killed_at(&run, moment.unwrap())
}

/// The page cache has a commit that the disk will never get by itself.
fn after_a_failed_sync() -> World {
    let mut world = seasoned();
    let fail = Verdict::Fail(ErrorKind::Other);
    world.disk.set_rule(move |step| if step.call == Call::Sync { fail } else { Verdict::Proceed });
    assert!(world.run(Edit).unwrap().result.is_err());
    world
}

/// The page cache has a whole commit, and the disk none of it.
pub(super) fn before_a_commit_is_synced() -> World {
    let mut world = seasoned();
    let run = world.succeed(Edit).unwrap();
    let sync = run.moments.iter().rposition(|moment| moment.step.call == Call::Sync).unwrap();
    world.killed_at(&run, &run.moments[sync - 1])
}

pub(super) fn all() -> Vec<Scenario> {
    let (usual, mut closed, mut large) = (seasoned(), seasoned(), seasoned());
    play(&mut closed, &[Close]);
    play(&mut large, &[Bulk, Bulk, Checkpoint]);
    let renamed = |kind| killed_in(seasoned(), kind, Call::Rename, "snapshot.new");
    let unborn = |call, name| killed_in(World::new(7), Open, call, name);
    vec![
        Scenario::of("creation", Open, &World::new(7)),
        Scenario::of("creation in an unsynced folder", Open, &unborn(Call::Create, "scene")),
        Scenario::of("creation over a killed one", Open, &unborn(Call::Rename, "snapshot.new")),
        Scenario::of("open", Open, &closed),
        Scenario::of("append", Append, &usual),
        Scenario::of("batch", Bulk, &usual),
        Scenario::of("group commit", Group, &usual),
        Scenario::of("undo", Undo, &usual),
        Scenario::of("ack", Ack, &usual),
        Scenario::of("checkpoint", Checkpoint, &usual),
        Scenario::of("deep rewind", Late, &usual),
        Scenario::of("prune", Prune, &usual),
        Scenario::of("checkpoint amid writes", BusyCheckpoint, &usual),
        Scenario::of("prune amid writes", BusyPrune, &usual),
        Scenario::of("prune that starts again", ReachedPrune, &usual),
        Scenario::of("seal", Seal, &usual),
        Scenario::of("init_from_server", InitFromServer, &usual),
        Scenario::of("backup", Backup, &usual),
        Scenario::of("close", Close, &large),
        Scenario::of("recovery in a commit", Open, &before_a_commit_is_synced()),
        Scenario::of("recovery after a failed sync", Open, &after_a_failed_sync()),
        Scenario::of("recovery in a checkpoint", Open, &renamed(Checkpoint)),
        Scenario::of("recovery in a prune", Open, &renamed(Prune)),
    ]
}
