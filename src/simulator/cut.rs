//! Cutting the power, and judging what is left.

use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;

use super::machine::disk::SimulatedDisk;
use super::machine::medium::Medium;
use super::model::{Bounds, Model, Stage};
use crate::message::Id;
use crate::simulator::small::verify;
use crate::storage::io::Folder;
use crate::{Error, Info, Message, Operation, Options, Retention, Store, VectorClock};

/// Two folders deep, so that creation has a parent to make.
pub(super) const STORE: &str = "/data/scene";

/// On failure, which promise was broken.
pub(super) type Judged<T = ()> = Result<T, String>;

/// The options that decide which files a store has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Layout {
    Usual,
    /// Parts and packs roll over, and a scene of 1 KiB gets a volume.
    SmallFiles,
    /// With a retention that never folds anything.
    Reserve,
}

impl Layout {
    pub(super) fn options(self, disk: &SimulatedDisk) -> Options {
        match self {
            Self::Usual => options(disk),
            Self::SmallFiles => Options { file_bytes: 4 << 10, ..options(disk) },
            Self::Reserve => options(disk).retention(Retention::entries(u64::MAX)),
        }
    }
}

/// What a store owes its user.
#[derive(Clone)]
pub(super) struct Promise {
    pub(super) path: &'static str,
    pub(super) layout: Layout,
    /// Whether its creation has been acknowledged.
    pub(super) exists: bool,
    /// The last acknowledged state, then those that are on their way. It must hold one of them.
    pub(super) stages: Vec<Arc<Stage>>,
}

/// Without threads, and with no checkpoint due.
pub(super) fn options(disk: &SimulatedDisk) -> Options {
    let mut options = Options::new().checkpoint_age(std::time::Duration::MAX);
    options.thresholds = super::small::SMALL;
    (options.disk, options.background) = (Arc::new(disk.clone()), false);
    options.feed_timeout = std::time::Duration::ZERO;
    options
}

pub(super) fn folder(disk: &SimulatedDisk, path: &str) -> Folder {
    Folder::new(Arc::new(disk.clone()), Path::new(path)).unwrap()
}

fn failed(what: &str) -> impl Fn(Error) -> String {
    move |error| format!("{what} failed: {error}")
}

impl Promise {
    pub(super) fn of_new_store(path: &'static str, layout: Layout) -> Self {
        Self { path, layout, exists: false, stages: vec![Arc::new(Stage::new(Model::default()))] }
    }

    /// The index of the stage that `store` shows.
    pub(super) fn stage_of(&self, store: &Store) -> Judged<usize> {
        let found = Bounds::of(store);
        self.stages.iter().rposition(|stage| stage.bounds == found).ok_or_else(|| {
            let allowed = Vec::from_iter(self.stages.iter().map(|stage| stage.bounds.brief()));
            format!("{} has {}, or a wrong graph; allowed: {allowed:?}", self.path, found.brief())
        })
    }

    /// The promise that `store` makes by showing what it does.
    fn kept_by(&self, store: &Store) -> Judged<Self> {
        let stage = &self.stages[self.stage_of(store)?];
        if !stage.has_entries_of(store).map_err(failed("reading the entries"))? {
            return Err(format!("{} has the wrong entries", self.path));
        }
        if !stage.has_series_of(store).map_err(failed("reading a series"))? {
            return Err(format!("{} has a wrong series", self.path));
        }
        if store.base().map_err(failed("reading the base"))?.graph != stage.model.base {
            return Err(format!("{} has the wrong base", self.path));
        }
        Ok(Self { exists: true, stages: vec![stage.clone()], ..*self })
    }

    /// `store` must show the first stage.
    pub(super) fn check_past(&self, store: &Store, positions: &[u64]) -> Judged {
        match self.stages[0].has_past_of(store, positions).map_err(failed("reading the past"))? {
            true => Ok(()),
            false => Err(format!("{} has a wrong outbox, or graph at {positions:?}", self.path)),
        }
    }

    /// No count shows whether `store`, which shows the first stage, still knows its folded ids.
    fn check_folded_ids(&self, store: &Store) -> Judged {
        let Stage { model, bounds, .. } = &*self.stages[0];
        for message in model.folded.iter().filter(|m| matches!(m.parsed_id(), Id::Free(_))) {
            let known =
                matches!(store.append(message.clone()), Ok(_) | Err(Error::Conflict { .. }));
            if !known || store.position() != bounds.position {
                return Err(format!("{} has forgotten {}", self.path, message.id()));
            }
        }
        Ok(())
    }

    /// Opens the store. One that need not exist, and does not, must be no obstacle to a new one.
    fn open(&self, options: Options) -> Judged<(Store, Self)> {
        match options.clone().create(false).open(self.path) {
            Err(Error::NotFound { .. }) if !self.exists => {
                let store = options.read_only(false).open(self.path).map_err(failed("creating"))?;
                Self::of_new_store(self.path, self.layout).kept_by(&store).map(|kept| (store, kept))
            }
            opened => {
                let store = opened.map_err(failed("opening"))?;
                self.kept_by(&store).map(|kept| (store, kept))
            }
        }
    }

    /// Opens the store on `medium`, lets `then` use it, and kills it.
    fn recover(
        &self,
        medium: Medium,
        read_only: bool,
        then: impl FnOnce(&Store, &SimulatedDisk, &mut Self) -> Judged,
    ) -> Judged<(Medium, Self)> {
        let disk = SimulatedDisk::new(medium, 0);
        if read_only && self.exists {
            disk.mount_read_only();
        }
        let (store, mut kept) = self.open(self.layout.options(&disk).read_only(read_only))?;
        // Some files are not read until a prune.
        let Info { journal_bytes, snapshot_bytes, history_bytes, .. } = store.info();
        if journal_bytes + snapshot_bytes + history_bytes > disk.look(Medium::size) as u64 {
            return Err(format!("{} counts on bytes that it does not have", self.path));
        }
        then(&store, &disk, &mut kept)?;
        disk.unplug();
        Ok((disk.medium(), kept))
    }

    fn check(&self, medium: Medium) -> Judged<(Medium, Self)> {
        self.recover(medium, false, |store, _, kept| kept.check_folded_ids(store))
    }

    /// One power cut on `medium`. Most are followed by a writer's open and nothing more.
    pub(super) fn survives_a_cut(&self, medium: &Medium, rng: &mut Rng) -> Judged {
        let seed = rng.u64(..);
        let (medium, promise) = match rng.u8(..16) {
            // A kill first. What the next writer shows, it must not lose again.
            0 => self.check(medium.clone()).map_err(|fault| format!("after a kill, {fault}"))?,
            // A reader and verify first. The writer must find the same.
            1 => self.recover(medium.after_power_cut(rng), true, |_, disk, _| {
                verify(&folder(disk, self.path)).map(drop).map_err(failed("verify"))
            })?,
            // The recovered store must be fit for more.
            2 => self.recover(medium.after_power_cut(rng), false, |store, _, kept| {
                let message = probe(store.position());
                let mut model = kept.stages[0].model.clone();
                model.add(&message, true, None);
                kept.stages = vec![Arc::new(Stage::new(model))];
                store.append(message).and_then(|_| store.checkpoint()).map_err(failed("a write"))
            })?,
            // Its past must be right too.
            3 | 4 => {
                let check = |store: &Store, _: &_, kept: &mut Self| {
                    let model = &kept.stages[0].model;
                    let any = Rng::with_seed(seed).u64(model.earliest..=model.position());
                    kept.check_past(store, &[model.earliest, any])
                };
                return self.recover(medium.after_power_cut(rng), false, check).map(drop);
            }
            _ => (medium.clone(), self.clone()),
        };
        promise.check(medium.after_power_cut(rng)).map(drop)
    }
}

pub(super) fn probe(lamport_time: u64) -> Message {
    let (clock, op) = (VectorClock::from([("probe", 1)]), Operation::node_insert("probe", "Box"));
    Message::new("probe:1", "probe", clock, lamport_time, 0.0, [op]).unwrap()
}
