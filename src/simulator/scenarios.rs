//! One of everything that a store does to its files, each from a state in which it has work to do.

use std::io::ErrorKind;
use std::sync::LazyLock;

use super::cut::{Layout, Promise};
use super::machine::disk::{Call, Verdict};
use super::machine::medium::Medium;
use super::workload::Kind::{self, *};
use super::world::{Run, World};

pub(super) struct Scenario {
    pub(super) name: String,
    pub(super) kind: Kind,
    medium: Medium,
    promise: Promise,
}

impl Scenario {
    pub(super) fn of(name: &str, kind: Kind, world: &World) -> Self {
        Self {
            name: name.into(),
            kind,
            medium: world.disk.medium(),
            promise: world.promise.clone(),
        }
    }

    pub(super) fn run(&self) -> Run {
        self.world().succeed(self.kind).unwrap_or_else(|fault| panic!("{}: {fault}", self.name))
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

/// A store with several parts and packs, volumes for its scene and its ids, and more of all that in
/// its journal.
pub(super) fn heavy() -> World {
    let mut world = World::with(Layout::SmallFiles, 7);
    play(&mut world, &[Open, Append, Late, Meta, Crowd, EveryLarge, FreeForm, EveryLarge, Bulk]);
    play(&mut world, &[Checkpoint, Large, FreeForm, Append]);
    world
}

fn after(mut world: World, kinds: &[Kind]) -> World {
    play(&mut world, kinds);
    world
}

/// Does `kind`, and goes back to just after its first `call` on `name`.
pub(super) fn killed_in(mut world: World, kind: Kind, call: Call, name: &str) -> World {
    let run = world.succeed(kind).unwrap();
    let moment = run.moments.iter().find(|m| m.step.is(call, name));
    world.killed_at(&run, moment.unwrap())
}

/// The page cache has something in `file` that the disk will never get by itself.
fn after_a_failed_sync(mut world: World, kind: Kind, file: &'static str) -> World {
    let fail = Verdict::Fail(ErrorKind::Other);
    world
        .disk
        .set_rule(move |step| if step.is(Call::Sync, file) { fail } else { Verdict::Proceed });
    assert!(world.run(kind).unwrap().result.is_err());
    world
}

/// The page cache has a whole commit, and the disk none of it.
pub(super) fn before_a_commit_is_synced() -> World {
    let mut world = seasoned();
    let run = world.succeed(Edit).unwrap();
    let sync = run.moments.iter().rposition(|moment| moment.step.call == Call::Sync).unwrap();
    world.killed_at(&run, &run.moments[sync - 1])
}

/// On small stores of small messages.
pub(super) static PLAIN: LazyLock<Vec<Scenario>> = LazyLock::new(plain);
/// On stores that have every kind of file.
pub(super) static HEAVY: LazyLock<Vec<Scenario>> = LazyLock::new(with_every_file);

pub(super) fn all() -> impl DoubleEndedIterator<Item = &'static Scenario> {
    PLAIN.iter().chain(&*HEAVY)
}

fn plain() -> Vec<Scenario> {
    let (usual, mut closed, mut large) = (seasoned(), seasoned(), seasoned());
    play(&mut closed, &[Close]);
    play(&mut large, &[Bulk, Bulk, Checkpoint]);
    let renamed = |kind| killed_in(seasoned(), kind, Call::Rename, "snapshot.new");
    let unborn = |call, name| killed_in(World::new(7), Open, call, name);
    let unsynced = after_a_failed_sync(seasoned(), Edit, "journal.redb");
    let young = after(World::new(7), &[Open, Append]);
    vec![
        Scenario::of("creation", Open, &World::new(7)),
        Scenario::of("creation in an unsynced folder", Open, &unborn(Call::Create, "scene")),
        Scenario::of("creation over a killed one", Open, &unborn(Call::Rename, "snapshot.new")),
        Scenario::of("open", Open, &closed),
        Scenario::of("append", Append, &usual),
        Scenario::of("batch", Bulk, &usual),
        Scenario::of("group commit", Group, &usual),
        Scenario::of("deferred commits", DeferredEdits, &usual),
        Scenario::of("undo", Undo, &usual),
        Scenario::of("ack", Ack, &usual),
        Scenario::of("ack of all", AckAll, &usual),
        Scenario::of("checkpoint", Checkpoint, &usual),
        Scenario::of("first checkpoint", Checkpoint, &young),
        Scenario::of("deep rewind", Late, &usual),
        Scenario::of("late insert", Newcomer, &usual),
        Scenario::of("merge", Merge, &usual),
        Scenario::of("merge amid writes", BusyMerge, &usual),
        Scenario::of("prune", Prune, &usual),
        Scenario::of("checkpoint amid writes", BusyCheckpoint, &usual),
        Scenario::of("prune amid writes", BusyPrune, &usual),
        Scenario::of("prune that starts again", ReachedPrune, &usual),
        Scenario::of("seal", Seal, &usual),
        Scenario::of("init_from_server", InitFromServer, &usual),
        Scenario::of("backup", Backup, &usual),
        Scenario::of("clip", Clip, &usual),
        Scenario::of("close", Close, &large),
        Scenario::of("recovery in a commit", Open, &before_a_commit_is_synced()),
        Scenario::of("recovery after a failed sync", Open, &unsynced),
        Scenario::of("recovery in a checkpoint", Open, &renamed(Checkpoint)),
        Scenario::of("recovery in a merge", Open, &renamed(BusyMerge)),
        Scenario::of("recovery in a prune", Open, &renamed(Prune)),
    ]
}

fn with_every_file() -> Vec<Scenario> {
    let (usual, small) = (heavy(), || World::with(Layout::SmallFiles, 7));
    let one_pack = after(World::new(7), &[Open, EveryLarge]);
    let crowded = after(small(), &[Open, Crowd, Bulk]);
    let patched = after(small(), &[Open, Crowd, Bulk, Checkpoint, Bulk]);
    let named = after(World::new(7), &[Open, FreeForm]);
    let moved = after(heavy(), &[Crowd, Bulk, Bulk]);
    let pruned = after(heavy(), &[PruneTo(20), EveryLarge]);
    let typed = after(small(), &[Open, Crowd, Typing, Bulk, Checkpoint, Typing, Bulk, Typing]);
    let reserved = || World::with(Layout::Reserve, 7);
    let killed = |kind, call, role| killed_in(heavy(), kind, call, role);
    let unsynced = after_a_failed_sync(heavy(), EveryLarge, "values");
    vec![
        Scenario::of("first large values", EveryLarge, &after(World::new(7), &[Open])),
        Scenario::of("large values in a used pack", EveryLarge, &one_pack),
        Scenario::of("large values in several packs", EveryLarge, &usual),
        Scenario::of("first scene volume", Checkpoint, &crowded),
        Scenario::of("patched scene", Checkpoint, &patched),
        Scenario::of("first free-form ids", Checkpoint, &named),
        Scenario::of("checkpoint of tracks", Checkpoint, &after(small(), &[Open, Recording])),
        Scenario::of("checkpoint of a text's runs", Checkpoint, &typed),
        Scenario::of("prune of a text's edits", PruneTo(4), &typed),
        Scenario::of("checkpoint of every file", Checkpoint, &moved),
        Scenario::of("checkpoint amid large values", HeavyCheckpoint, &usual),
        Scenario::of("deep rewind over large values", Late, &usual),
        Scenario::of("merge into every file", BusyMerge, &usual),
        Scenario::of("prune that carries values", PruneTo(20), &usual),
        Scenario::of("second prune", PruneTo(0), &pruned),
        Scenario::of("large values before a repack", HeavyPrune("base."), &usual),
        Scenario::of("large values after a repack", HeavyPrune("snapshot.new"), &usual),
        Scenario::of("init_from_server over large values", InitFromServer, &usual),
        Scenario::of("backup of every file", Backup, &pruned),
        Scenario::of("clip of every file", Clip, &pruned),
        Scenario::of("recovery in a pack", Open, &killed(EveryLarge, Call::Write, "values")),
        Scenario::of("recovery after a pack's failed sync", Open, &unsynced),
        Scenario::of(
            "recovery in a sweep",
            Open,
            &killed(PruneTo(0), Call::Rename, "snapshot.new"),
        ),
        Scenario::of("creation with a reserve", Open, &reserved()),
        Scenario::of("open with a reserve", Open, &after(reserved(), &[Open, Append, Close])),
        Scenario::of("checkpoint with a reserve", Checkpoint, &after(reserved(), &[Open, Bulk])),
    ]
}
