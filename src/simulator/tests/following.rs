//! Readers beside a writer, at each of its steps: through checkpoints, prunes, failures, kills and
//! restarts, nothing is missed, repeated, or shown and then lost.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;

use super::power::mix_of;
use crate::platform::locks::Mutex;
use crate::simulator::cut::{Judged, Promise, STORE, options, probe};
use crate::simulator::machine::disk::{Call, SimulatedDisk, Step, Verdict};
use crate::simulator::machine::medium::Medium;
use crate::simulator::model::Bounds;
use crate::simulator::scenarios::{before_a_commit_is_synced, heavy, killed_in, play, seasoned};
use crate::simulator::workload::Kind::*;
use crate::simulator::world::World;
use crate::{Entry, Error, Follower, Options, Retention, Store};

fn reader(disk: &SimulatedDisk) -> Store {
    options(disk).read_only(true).open(STORE).unwrap()
}

/// What befalls the writer.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Sound,
    /// Of its steps that change something, the one after this many fails.
    FailsAfter(u64),
    DiesAfter(u64),
    Dead,
}

struct Watcher {
    disk: SimulatedDisk,
    store: Store,
    follower: Follower,
    rng: Rng,
    /// It looks at one step in this many.
    stride: u64,
    fate: Fate,
    has_feed_failed: bool,
    followed: Vec<Entry>,
    /// What a reader showed, and the machine at that moment.
    shown: Vec<(Bounds, Medium)>,
    counts: Counts,
}

#[derive(Clone, Copy, Debug, Default)]
struct Counts {
    entries: u64,
    overtaken: u64,
    behind: u64,
    cuts: u64,
}

impl Watcher {
    fn note(&mut self, store: &Store) {
        let bounds = Bounds::of(store);
        if !store.info().behind_writer && self.shown.last().is_none_or(|last| last.0 != bounds) {
            self.shown.push((bounds, self.disk.medium()));
        }
    }

    fn look(&mut self) {
        self.store.refresh().unwrap();
        self.note(&self.store.clone());
        loop {
            let due = self.follower.position() + 1;
            match self.follower.recv_timeout(Duration::ZERO) {
                Ok(Some(entry)) if entry.position == due => self.followed.push(entry),
                Ok(None) => break,
                Err(Error::Pruned { .. }) if self.store.entries(due..=due).next().is_none() => {
                    self.follower = self.store.follow(due).unwrap();
                    self.counts.overtaken += 1;
                }
                other => panic!("for entry {due}: {other:?}"),
            }
        }
        assert_eq!(self.follower.position(), self.store.position());
    }

    /// Comes before each of the writer's steps.
    fn judge(&mut self, step: &Step) -> Verdict {
        if self.fate == Fate::Dead {
            return Verdict::Dead;
        }
        if !step.call.changes() {
            return Verdict::Proceed;
        }
        if self.rng.u64(..self.stride) == 0 {
            self.look();
        }
        if self.rng.u8(..8) == 0 {
            self.note(&reader(&self.disk));
        }
        let verdict;
        (self.fate, verdict) = match self.fate {
            Fate::FailsAfter(0) => (Fate::Sound, Verdict::Fail(ErrorKind::Other)),
            Fate::DiesAfter(0) => (Fate::Dead, Verdict::Dead),
            Fate::FailsAfter(steps) => (Fate::FailsAfter(steps - 1), Verdict::Proceed),
            Fate::DiesAfter(steps) => (Fate::DiesAfter(steps - 1), Verdict::Proceed),
            fate => (fate, Verdict::Proceed),
        };
        self.has_feed_failed |= verdict != Verdict::Proceed && step.role() == "feed";
        verdict
    }

    /// Each thing shown must be a state that the store passes through, which no power cut takes back.
    fn settle(&mut self, promise: &Promise, is_durable: bool) -> Judged {
        for (bounds, medium) in self.shown.drain(..) {
            let index = promise.stages.iter().position(|stage| stage.bounds == bounds);
            let index = index.ok_or_else(|| format!("a reader showed {}", bounds.brief()))?;
            if is_durable {
                let owed = Promise { stages: promise.stages[index..].to_vec(), ..promise.clone() };
                owed.survives_a_cut(&medium, &mut self.rng)
                    .map_err(|e| format!("shown, but {e}"))?;
                self.counts.cuts += 1;
            }
        }
        Ok(())
    }

    /// Once the writer is at rest, readers must show what it does, or else say that they are behind.
    fn compare(&mut self, writer: &Store) -> Judged {
        let looks = self.rng.u64(..self.stride) < 4;
        looks.then(|| self.look());
        self.shown.clear();
        for store in looks.then(|| self.store.clone()).into_iter().chain([reader(&self.disk)]) {
            let is_behind = store.info().behind_writer;
            self.counts.behind += u64::from(is_behind);
            let entries = |store: &Store| Vec::from_iter(store.entries(..).map(Result::unwrap));
            let is_same =
                || Bounds::of(&store) == Bounds::of(writer) && entries(&store) == entries(writer);
            if (is_behind && !self.has_feed_failed) || (!is_behind && !is_same()) {
                return Err(format!("a reader has {:?}", store.info()));
            }
        }
        for entry in self.followed.drain(..) {
            let stored = writer.entries(entry.position..=entry.position).next();
            if stored.is_some_and(|stored| stored.unwrap().message != entry.message) {
                return Err(format!("the follower got another entry {}", entry.position));
            }
            self.counts.entries += 1;
        }
        Ok(())
    }
}

fn follow_a_workload(seed: u64) -> Judged<Counts> {
    let (layout, mix) = mix_of(seed);
    let mut world = World::with(layout, seed);
    play(&mut world, &[Open]);
    let store = reader(&world.disk);
    // With a subscriber, it takes each commit by itself.
    let _events = seed.is_multiple_of(2).then(|| store.subscribe());
    let watcher = Arc::new(Mutex::new(Watcher {
        disk: world.disk.clone(),
        follower: store.follow(0).unwrap(),
        store,
        rng: Rng::with_seed(seed),
        stride: [1, 300, 5, 1, 40][seed as usize % 5],
        fate: Fate::Sound,
        has_feed_failed: false,
        followed: Vec::new(),
        shown: Vec::new(),
        counts: Counts::default(),
    }));
    let hook = watcher.clone();
    // A reader's own steps find the watcher taken.
    world
        .disk
        .set_rule(move |step| hook.try_lock().map_or(Verdict::Proceed, |mut w| w.judge(step)));

    // After a failed sync of the journal, no reader can make its last commit durable.
    let mut is_durable = true;
    for turn in 0..40 {
        let kind = if world.store().is_some() { mix[world.rng.usize(..mix.len())] } else { Open };
        let within = 2 << world.rng.u8(..5);
        let steps = world.rng.u64(..within);
        let fate = match world.rng.u8(..8) {
            0 => Fate::FailsAfter(steps),
            1 => Fate::DiesAfter(steps),
            _ => Fate::Sound,
        };
        watcher.lock().fate = fate;
        let at = |fault: String| format!("seed {seed}, turn {turn}, {kind:?}: {fault}");
        let run = world.run(kind).map_err(at)?;
        let is_dead = watcher.lock().fate == Fate::Dead;
        watcher.lock().fate = if is_dead { Fate::Dead } else { Fate::Sound };
        is_durable &= is_dead || run.result.is_ok();
        if world.store().is_some() && (is_dead || !world.is_usable().map_err(at)?) {
            world.run(Close).map_err(at)?;
        }
        let mut watcher = watcher.lock();
        watcher.fate = Fate::Sound;
        if world.store().is_none() {
            watcher.look();
        }
        watcher.settle(&run.during[0], is_durable).map_err(at)?;
        if let Some(writer) = world.store() {
            is_durable = true;
            watcher.compare(writer).map_err(at)?;
        }
    }
    assert!(!world.disk.was_journal_shared(), "a reader could have kept a writer out");
    Ok(watcher.lock().counts)
}

fn follow_workloads(seeds: std::ops::Range<u64>) -> Counts {
    let mut all = Counts::default();
    for seed in seeds {
        let Counts { entries, overtaken, behind, cuts } =
            follow_a_workload(seed).unwrap_or_else(|fault| panic!("{fault}"));
        (all.entries, all.overtaken) = (all.entries + entries, all.overtaken + overtaken);
        (all.behind, all.cuts) = (all.behind + behind, all.cuts + cuts);
    }
    println!("{all:?}");
    all
}

#[test]
fn readers_keep_up_with_random_workloads() {
    let Counts { entries, overtaken, behind, cuts } = follow_workloads(0..14);
    assert!(entries >= 500 && overtaken > 0 && behind > 0 && cuts >= 200);
}

#[test]
#[ignore = "a thousand workloads"]
fn long_run_of_readers() {
    let setting = |name, default| std::env::var(name).map_or(default, |n| n.parse().unwrap());
    let first = setting("SCENELOG_SEED", 1000);
    follow_workloads(first..first + setting("SCENELOG_SEEDS", 1000));
}

/// Whether all that a reader shows of `world` outlasts a power cut, if its `omitted` calls do nothing.
fn is_kept(world: &World, omitted: Option<Call>) -> bool {
    let disk = SimulatedDisk::new(world.disk.medium(), 0);
    disk.set_rule(move |s| if Some(s.call) == omitted { Verdict::Omit } else { Verdict::Proceed });
    let shown = world.promise.stage_of(&reader(&disk)).unwrap();
    let owed = Promise { stages: vec![world.promise.stages[shown].clone()], ..world.promise };
    (0..32).all(|seed| owed.survives_a_cut(&disk.medium(), &mut Rng::with_seed(seed)).is_ok())
}

#[test]
fn a_reader_syncs_what_a_killed_writer_has_not() {
    let merged = killed_in(seasoned(), Merge, Call::Rename, "snapshot.new");
    for (world, sync) in [(before_a_commit_is_synced(), Call::Sync), (merged, Call::SyncFolder)] {
        assert!(is_kept(&world, None) && !is_kept(&world, Some(sync)), "{sync:?}");
    }
}

#[test]
fn while_a_writer_opens_the_store_a_feed_from_before_a_power_cut_is_not_believed() {
    let mut stale = 0;
    for seed in 0..16 {
        let before = seasoned();
        let medium = before.disk.medium().after_power_cut(&mut Rng::with_seed(seed));
        let mut world = World::on(medium, before.promise.clone(), seed);
        stale += u32::from(world.names().iter().any(|name| name.starts_with("feed.")));
        let (disk, busy) = (world.disk.clone(), Mutex::new(()));
        let position = before.store().unwrap().position();
        world.disk.set_rule(move |_| {
            let info = busy.try_lock().map(|_busy| reader(&disk).info());
            assert!(info.is_none_or(|info| info.behind_writer || info.entries == position));
            Verdict::Proceed
        });
        play(&mut world, &[Open]);
        assert_eq!(reader(&world.disk).position(), position);
    }
    assert!(stale > 0);
}

#[test]
fn a_feed_that_cannot_be_written_costs_no_commit_and_the_next_checkpoint_begins_another() {
    let mut world = seasoned();
    // It would wait for ever, were it not told that the feed is given up.
    let patient = Options { feed_timeout: Duration::MAX, ..options(&world.disk).read_only(true) };
    let follower = patient.open(STORE).unwrap();
    let (shown, fail) = (follower.position(), Verdict::Fail(ErrorKind::StorageFull));
    world.disk.set_rule(move |s| if s.is(Call::Write, "feed") { fail } else { Verdict::Proceed });
    play(&mut world, &[Append, Append]);
    assert!(!follower.refresh().unwrap());
    let fresh = patient.open(STORE).unwrap();
    assert!(fresh.position() < shown && follower.position() == shown);
    for store in [&fresh, &follower] {
        assert!(store.info().behind_writer && store.take_warnings()[0].contains("last checkpoint"));
    }
    world.disk.set_rule(|_| Verdict::Proceed);
    play(&mut world, &[Checkpoint, Append]);
    assert!(follower.refresh().unwrap() && !follower.info().behind_writer);
    assert_eq!(Bounds::of(&follower), Bounds::of(world.store().unwrap()));
}

#[test]
fn a_writer_may_come_and_go_at_any_step_of_a_reader_s_open() {
    let mut world = heavy();
    play(&mut world, &[Close]);
    let open = |at: u64| {
        let disk = SimulatedDisk::new(world.disk.medium(), 0);
        let other = disk.clone();
        disk.set_rule(move |step| {
            if step.number == at {
                let writer = options(&other).open(STORE).unwrap();
                writer.append(probe(writer.position())).unwrap();
                writer.prune(Retention::entries(1).fold_unacknowledged()).unwrap();
            }
            Verdict::Proceed
        });
        let patient = Options { feed_timeout: Duration::MAX, ..options(&disk).read_only(true) };
        let first = patient.open(STORE).unwrap();
        let (steps, shown) = (disk.steps(), Bounds::of(&first));
        disk.set_rule(|_| Verdict::Proceed);
        first.refresh().unwrap();
        assert!(!disk.was_journal_shared() && Bounds::of(&first) == Bounds::of(&reader(&disk)));
        assert!(shown == world.promise.stages[0].bounds || shown == Bounds::of(&first), "at {at}");
        steps
    };
    (0..open(u64::MAX)).for_each(|at| _ = open(at));
}

#[test]
fn a_prune_makes_no_follower_read_the_large_values_that_it_has_again() {
    let mut world = heavy();
    let follower = reader(&world.disk);
    for kind in [Checkpoint, PruneTo(20)] {
        play(&mut world, &[kind]);
        let fail = Verdict::Fail(ErrorKind::Other);
        world
            .disk
            .set_rule(move |s| if s.is(Call::Read, "values") { fail } else { Verdict::Proceed });
        follower.refresh().unwrap();
        assert!(options(&world.disk).read_only(true).open(STORE).is_err());
        world.disk.set_rule(|_| Verdict::Proceed);
        assert_eq!(Bounds::of(&follower), Bounds::of(world.store().unwrap()));
    }
}
