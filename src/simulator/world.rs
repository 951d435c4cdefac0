//! A store on the simulated disk, beside the model of what it owes.

use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;

use super::cut::{Judged, Layout, Promise, STORE};
use super::machine::disk::{Moment, SimulatedDisk, Step};
use super::machine::medium::Medium;
use super::model::Stage;
use super::seeded;
use super::workload::{COPY, Kind};
use crate::{Error, Events, Result, Store};

pub(super) struct World {
    pub(super) disk: SimulatedDisk,
    pub(super) rng: Rng,
    pub(super) promise: Promise,
    pub(super) checkpoint_entries: u64,
    open: Option<(Store, Events)>,
}

/// What one action did.
pub(super) struct Run {
    pub(super) kind: Kind,
    pub(super) result: Result<()>,
    pub(super) moments: Vec<Moment>,
    /// What the stores owed at each of those moments.
    pub(super) during: Vec<Promise>,
    /// The machine once the action had returned, and what they owed then.
    end: (Medium, Vec<Promise>),
}

impl Run {
    /// Cuts the power `draws` times after each step from the number `from` on, and after the action.
    /// Returns how many cuts that made.
    pub(super) fn cut_from(&self, from: u64, draws: u64, seed: u64) -> Judged<u64> {
        self.cut_where(|step| step.number >= from, draws, seed)
    }

    /// As `cut_from`, after the steps that `wanted` accepts.
    pub(super) fn cut_where(
        &self,
        wanted: impl Fn(&Step) -> bool,
        draws: u64,
        seed: u64,
    ) -> Judged<u64> {
        let moments = self.moments.iter().filter(|moment| wanted(&moment.step));
        let moments = moments.map(|moment| (Some(&moment.step), &moment.medium, &self.during));
        let mut cuts = 0;
        for (step, medium, promises) in moments.chain([(None, &self.end.0, &self.end.1)]) {
            for draw in 0..draws {
                let rng = &mut Rng::with_seed(Rng::with_seed(seed).u64(..) ^ cuts);
                let survived = promises.iter().try_for_each(|p| p.survives_a_cut(medium, rng));
                survived.map_err(|fault| {
                    format!("{:?}, cut {draw} after {step:?}: {fault}", self.kind)
                })?;
                cuts += 1;
            }
        }
        Ok(cuts)
    }

    pub(super) fn steps(&self) -> impl Iterator<Item = &Step> {
        self.moments.iter().map(|moment| &moment.step)
    }
}

impl World {
    /// An empty machine.
    pub(super) fn new(seed: u64) -> Self {
        Self::with(Layout::Usual, seed)
    }

    pub(super) fn with(layout: Layout, seed: u64) -> Self {
        Self::on(Medium::new(Path::new("/")), Promise::of_new_store(STORE, layout), seed)
    }

    pub(super) fn on(medium: Medium, promise: Promise, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        seeded::start(rng.u64(..));
        let disk = SimulatedDisk::new(medium, rng.u64(..));
        Self { disk, rng, promise, checkpoint_entries: u64::MAX, open: None }
    }

    /// The same machine as `moment` of `run` left it, with the process gone.
    pub(super) fn killed_at(&mut self, run: &Run, moment: &Moment) -> Self {
        Self::on(moment.medium.clone(), run.during[0].clone(), self.rng.u64(..))
    }

    pub(super) fn store(&self) -> Option<&Store> {
        self.open.as_ref().map(|(store, _)| store)
    }

    /// Does one action, and checks what the store shows afterwards. The action itself may fail.
    pub(super) fn run(&mut self, kind: Kind) -> Judged<Run> {
        let latest = self.promise.stages.last().unwrap().clone();
        let action = kind.action(latest.model.clone(), &mut self.rng, &self.disk).map(|action| {
            self.promise.stages.extend(action.models.into_iter().map(Stage::new).map(Arc::new));
            action.call
        });
        let copied = match kind {
            Kind::Backup => Some(latest),
            Kind::Clip => Some(Arc::new(Stage::new(latest.model.clipped()))),
            _ => None,
        };
        let copy = copied.map(|stage| Promise {
            path: COPY,
            exists: false,
            stages: vec![stage],
            ..self.promise
        });
        let during = [self.promise.clone()].into_iter().chain(copy.clone()).collect();

        let (result, moments) = self.disk.clone().record(|| match (kind, action) {
            (_, Some(call)) => call(self.store().unwrap()),
            (Kind::Open, _) => {
                let options = self.promise.layout.options(&self.disk);
                let options = options.checkpoint_entries(self.checkpoint_entries);
                let store = options.create(!self.promise.exists).open(STORE)?;
                self.open = Some((store.clone(), store.subscribe().1));
                Ok(())
            }
            _ => self.open.take().unwrap().0.close(),
        });
        self.observe(kind, &result).map_err(|fault| format!("{kind:?}: {fault}"))?;
        let copy = copy.map(|copy| Promise { exists: result.is_ok(), ..copy });
        let end = (self.disk.medium(), [self.promise.clone()].into_iter().chain(copy).collect());
        Ok(Run { kind, result, moments, during, end })
    }

    /// Whatever a store shows or sends counts as acknowledged.
    fn observe(&mut self, kind: Kind, result: &Result<()>) -> Judged {
        if let Err(error) = result
            && !matches!(error, Error::Io { .. } | Error::Poisoned { .. } | Error::Panicked)
        {
            return Err(format!("only the disk can be at fault, but the error is: {error}"));
        }
        let Some((store, events)) = &mut self.open else { return Ok(()) };
        let shown = self.promise.stage_of(store)?;
        if let Some(event) = std::iter::from_fn(|| events.try_recv()).last()
            && (event.position, event.graph) != (store.position(), store.graph())
        {
            return Err(format!("an event shows entry {}, unlike the store", event.position));
        }
        let stages = &mut self.promise.stages;
        if kind == Kind::Open {
            stages.truncate(shown + 1);
        } else if result.is_ok() && shown + 1 != stages.len() {
            return Err("it succeeded, but the store does not show it".into());
        }
        stages.drain(..shown);
        self.promise.exists = true;
        Ok(())
    }

    pub(super) fn names(&self) -> Vec<String> {
        self.disk.look(|medium| medium.list(STORE.as_ref())).unwrap()
    }

    /// Checks the outboxes, and the graphs at the earliest position and up to `more` others.
    pub(super) fn check_past(&self, more: u64) -> Judged {
        let positions = self.promise.stages[0].model.some_positions(more);
        self.promise.check_past(self.store().unwrap(), &positions)
    }

    /// As `run`, but a failure is a fault.
    pub(super) fn succeed(&mut self, kind: Kind) -> Judged<Run> {
        let run = self.run(kind)?;
        run.result.clone().map(|()| run).map_err(|error| format!("{kind:?} failed: {error}"))
    }

    /// After a failure, the action is either undone or the store refuses writes. Returns which.
    pub(super) fn is_usable(&mut self) -> Judged<bool> {
        let Some(store) = self.store() else { return Ok(false) };
        match store.flush() {
            Ok(()) => {
                self.promise.stages =
                    vec![self.promise.stages[self.promise.stage_of(store)?].clone()];
                Ok(true)
            }
            Err(Error::Poisoned { .. }) => Ok(false),
            Err(error) => Err(format!("a flush after the failure gave: {error}")),
        }
    }
}

impl Drop for World {
    fn drop(&mut self) {
        self.disk.unplug();
    }
}
