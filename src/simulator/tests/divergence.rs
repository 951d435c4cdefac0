//! A store that prunes, and then gets late messages, undos and redos, has the scene of one that never
//! pruned, or says for good that it may not.

use std::collections::BTreeMap;
use std::path::Path;

use fastrand::Rng;

use crate::simulator::account::Account;
use crate::simulator::cut::{Judged, STORE, folder, options};
use crate::simulator::machine::disk::SimulatedDisk;
use crate::simulator::machine::medium::Medium;
use crate::simulator::model::Model;
use crate::simulator::reached::{Reached, many_seeds, run_seeds};
use crate::simulator::seeded;
use crate::simulator::small::verify;
use crate::simulator::writers::Writers;
use crate::{Message, Result, Retention, Store};

struct Run {
    rng: Rng,
    disk: SimulatedDisk,
    store: Store,
    /// Beside `store`.
    reader: Store,
    account: Account,
    writers: Writers,
    reached: Reached,
}

fn start(medium: Medium) -> (SimulatedDisk, Store, Store) {
    let disk = SimulatedDisk::new(medium, 0);
    let store = options(&disk).open(STORE).unwrap();
    let reader = options(&disk).read_only(true).open(STORE).unwrap();
    (disk, store, reader)
}

impl Run {
    fn restart(&mut self, medium: Medium) {
        self.disk.unplug();
        (self.disk, self.store, self.reader) = start(medium);
    }

    fn check(&mut self) -> Judged {
        self.account.update(&self.store, &Model::default(), &BTreeMap::new())?;
        self.reader.refresh().unwrap();
        self.check_same("a reader", &self.reader)
    }

    fn check_same(&self, name: &str, other: &Store) -> Judged {
        let found = other.info().divergences;
        let is_same = found == self.account.reported && other.graph() == self.store.graph();
        if is_same { Ok(()) } else { Err(format!("{name} has {found:?}, or another scene")) }
    }

    fn check_verified(&self) -> Judged {
        let found = verify(&folder(&self.disk, STORE)).map_err(|e| e.to_string())?.divergences;
        if found == self.account.reported { Ok(()) } else { Err(format!("verify has {found:?}")) }
    }

    /// In one of the ways in which messages come.
    fn append(&mut self) -> Vec<Message> {
        let (way, latest) = (self.rng.u8(..12), self.store.info().lamport_time);
        let count = if way < 3 { self.rng.usize(2..=10) } else { 1 };
        let messages = self.writers.send(count, latest);
        match way {
            0 => self.store.append_stream(messages.iter().cloned().map(Ok)).map(drop),
            1 | 3 => self.store.merge(&messages),
            _ => self.store.append_batch(messages.clone()).map(drop),
        }
        .unwrap();
        messages
    }

    fn prune(&mut self) -> Result<()> {
        let info = self.store.info();
        let retention = Retention::entries(self.rng.u64(..=info.entries - info.folded));
        self.store.prune(retention).map(|report| self.reached.note_if(report.folded > 0, "a prune"))
    }

    /// Something that must change neither the scene nor the reports.
    fn upkeep(&mut self) -> Judged {
        match self.rng.u8(..8) {
            0 => self.store.checkpoint().unwrap(),
            1 => {
                self.store.close().unwrap();
                self.restart(self.disk.medium());
            }
            2 => {
                let medium = self.disk.medium().after_power_cut(&mut self.rng);
                self.restart(medium);
            }
            3 => {
                let medium = self.disk.medium();
                self.store.backup("/copy").unwrap();
                self.check_same("a backup", &options(&self.disk).open("/copy").unwrap())?;
                self.restart(medium);
            }
            4 => {
                let (pruned, moments) = self.disk.clone().record(|| self.prune());
                pruned.unwrap();
                if let Some(moment) = self.rng.choice(&moments) {
                    let medium = moment.medium.after_power_cut(&mut self.rng);
                    self.restart(medium);
                    self.reached.note("a power cut in a prune");
                }
            }
            5 => self.check_verified()?,
            _ => self.prune().unwrap(),
        }
        self.check_same("the store", &self.store).and_then(|()| self.check())
    }

    /// Any scene goes with a report. So once that has proved to last, the run goes back to before it.
    fn step(&mut self) -> Judged {
        if self.rng.u8(..6) == 0 {
            return self.upkeep();
        }
        let (medium, account) = (self.disk.medium(), self.account.clone());
        let (base, messages) = (self.store.0.head().ledger.base.clone(), self.append());
        self.check()?;
        if self.account.reported.is_empty() {
            let is_behind = messages.iter().any(|message| base.follows(message.key()));
            self.reached.note_if(is_behind, "a harmless message behind the base");
            return Ok(());
        }
        self.reached.note_if(self.account.reports("late"), "a late message");
        self.reached.note_if(self.account.reports("undo"), "an undo of a folded message");
        if self.rng.u8(..6) == 0 {
            for _ in 0..3 {
                self.upkeep()?;
                self.append();
                self.check()?;
            }
            self.check_verified()?;
            self.reached.note("a report that lasts");
        }
        self.account = account;
        self.restart(medium);
        Ok(())
    }
}

fn run(seed: u64, reached: &Reached) -> Judged {
    seeded::start(seed);
    let (mut rng, (disk, store, reader)) =
        (Rng::with_seed(seed), start(Medium::new(Path::new("/"))));
    let (writers, account, reached) =
        (Writers::new(rng.fork()), Account::default(), reached.clone());
    let mut run = Run { rng, disk, store, reader, account, writers, reached };
    (0..80).try_for_each(|step| run.step().map_err(|fault| format!("step {step}: {fault}")))
}

#[test]
fn a_pruned_store_has_the_scene_of_an_unpruned_one_or_says_so() {
    let situations = [
        "a prune",
        "a power cut in a prune",
        "a harmless message behind the base",
        "a late message",
        "an undo of a folded message",
        "a report that lasts",
    ];
    run_seeds(0..8, &situations, run);
}

#[test]
#[ignore = "thousands of seeds"]
fn long_run() {
    run_seeds(many_seeds(3000), &[], run);
}
