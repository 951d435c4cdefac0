//! Runs and judges one sync, amid a race, a kill or power cuts.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::channel;

use super::fleet::{Fleet, Trouble};
use super::rounds::Rounds;
use super::server::{Connection, remote_over};
use crate::platform::locks::Mutex;
use crate::simulator::cut::Judged;
use crate::simulator::machine::disk::{Call, Moment, Verdict};
use crate::simulator::seeded;
use crate::{Error, Result, Store, Synced};

impl Fleet {
    pub(super) fn any_trouble(&mut self, index: usize) -> Trouble {
        let replica = &self.replicas[index];
        let is_empty = replica.profile.latest && replica.store.position() == 0;
        let may_take_base = !replica.has_joined()
            && self.log.has_begun()
            && (!self.common.folded.is_empty() || (is_empty && self.log.ids_by_object.len() > 4));
        match self.rng.u8(..20) {
            0..5 if may_take_base => Trouble::Cuts,
            0..7 => Trouble::Races,
            // Without threads, a write would wait for a checkpoint, and the checkpoint for the download.
            7..10 if !replica.has_retention => Trouble::WriteAfter(self.rng.u64(1..8)),
            10..14 => Trouble::Kill(self.rng.u64(..40).min(self.rng.u64(..40))),
            14 if self.rng.u8(..3) == 0 => Trouble::Cuts,
            _ => Trouble::Faults,
        }
    }

    /// The sync has a thread of its own, and this thread acts whenever that one is paused.
    fn drive(
        &mut self,
        index: usize,
        (store, rounds): (&Store, &mut Option<Rounds>),
        trouble: Trouble,
        connection: &Arc<Connection>,
    ) -> Judged<Result<Synced>> {
        let ((pauses, paused), (go, seed)) = (channel(), (connection.clone(), self.rng.u64(..)));
        let remote = remote_over(go.clone()).latest(self.replicas[index].profile.latest);
        *go.pauses.lock() = (trouble == Trouble::Races).then(|| pauses.clone());
        if rounds.is_none() && self.rng.bool() {
            *rounds = Some(Rounds::new(store, &remote).unwrap());
        }
        let sync = move || {
            seeded::start(seed);
            let mut pauses = Some(pauses);
            let mut progress = |totals: &Synced| {
                let is_due =
                    |_: &mut _| matches!(trouble, Trouble::WriteAfter(n) if totals.taken >= n);
                if let Some(pauses) = pauses.take_if(is_due) {
                    let (pause, end) = channel();
                    let _ = pauses.send(pause).map(|()| end.recv());
                }
                if go.hangs.load(SeqCst) {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                }
            };
            let outcome = match rounds {
                Some(rounds) => rounds.next(&remote, &mut progress),
                None => store.sync_with(&remote, progress),
            };
            go.is_cut.store(true, SeqCst);
            *go.pauses.lock() = None;
            outcome
        };
        std::thread::scope(|scope| {
            let (sync, mut races) = (scope.spawn(sync), 0);
            for _pause in paused {
                if trouble != Trouble::Races {
                    self.reached.note("a write during a download");
                    self.write_or_relay(index)?;
                } else if races < 3 && self.rng.u8(..3) == 0 {
                    races += 1;
                    self.race(index)?;
                }
            }
            sync.join().map_err(|_| "the sync panicked".into())
        })
    }

    fn race(&mut self, index: usize) -> Judged {
        let other = self.rng.usize(..self.replicas.len());
        match self.rng.u8(..8) {
            0 | 6 => {
                self.prune(index).map(|did| self.reached.note_if(did, "a prune during a sync"))
            }
            1 | 2 => {
                self.write_or_relay(index).map(|()| self.reached.note("a write during a request"))
            }
            _ if self.replicas[other].is_syncing => Ok(()),
            way => {
                self.write_or_relay(other)?;
                let trouble = if way == 3 { self.any_trouble(other) } else { Trouble::None };
                self.sync(other, trouble).map(drop)
            }
        }
    }

    fn cut_each(&mut self, index: usize, moments: &[Moment], takes_base: bool) -> Judged {
        // Most steps are writes, between two of which little changes.
        for Moment { step, medium } in moments {
            if step.call == Call::Write && self.rng.u8(..8) > 0 {
                continue;
            }
            let medium = medium.after_power_cut(&mut self.rng);
            let judge = || {
                let mut cut = self.replicas[index].restarted(medium)?;
                cut.check(&self.common, &self.log).and_then(|()| cut.verify())
            };
            judge().map_err(|fault| format!("after a power cut at {step:?}, {fault}"))?;
            self.reached.note("a power cut at each step");
            self.reached.note_if(takes_base, "a power cut at each step of taking a base");
        }
        Ok(())
    }

    /// Returns whether it succeeded.
    pub(super) fn sync(&mut self, index: usize, trouble: Trouble) -> Judged<bool> {
        // Whoever comes first chooses the base.
        if index > 0 && !self.common.folded.is_empty() && !self.log.has_begun() {
            return Ok(false);
        }
        self.replicas[index].is_syncing = true;
        let outcome = self.sync_once(index, trouble);
        self.replicas[index].is_syncing = false;
        outcome.map_err(|fault| format!("sync of {index} ({trouble:?}): {fault}"))
    }

    fn sync_once(&mut self, index: usize, trouble: Trouble) -> Judged<bool> {
        let (replica, reached) = (&mut self.replicas[index], self.reached.clone());
        let mut rounds = replica.ongoing.take().filter(|_| self.rng.u8(..4) > 0);
        reached.note_if(rounds.is_some(), "a later round");
        let store = replica.store.clone();
        let (disk, before) = (replica.disk.clone(), replica.store.0.head());
        let has_retention = replica.has_retention;
        let connection = Arc::new(Connection {
            objects: self.log.objects.clone(),
            seed: self.rng.u64(..),
            faults: if trouble == Trouble::None { 0 } else { self.faults },
            reached: reached.clone(),
            pauses: Mutex::default(),
            attempts: Mutex::default(),
            is_cut: false.into(),
            hangs: false.into(),
        });
        let changes = Arc::new(AtomicU64::new(0));
        if let Trouble::Kill(at) = trouble {
            let (changes, connection) = (changes.clone(), connection.clone());
            disk.set_rule(move |step| {
                let change = u64::from(step.call.changes());
                let is_dead = changes.fetch_add(change, SeqCst) + change > at;
                connection.is_cut.fetch_or(is_dead, SeqCst);
                if is_dead { Verdict::Dead } else { Verdict::Proceed }
            });
        }
        let mut drive = || self.drive(index, (&store, &mut rounds), trouble, &connection);
        let (outcome, moments) =
            if trouble == Trouble::Cuts { disk.record(drive) } else { (drive(), Vec::new()) };
        let (outcome, after) = (outcome?, store.0.head());
        self.replicas[index].ongoing = rounds;
        let is_killed = matches!(trouble, Trouble::Kill(at) if changes.load(SeqCst) > at);
        match &outcome {
            Ok(_) => {}
            Err(_) if is_killed => {}
            Err(Error::Remote { is_transient: true, .. }) if connection.faults > 0 => {}
            Err(error) => return Err(error.to_string()),
        }
        reached.note_if(connection.hangs.load(SeqCst), "a sync is stopped");
        self.log.catch_up()?;
        let takes_base = before.ledger.base.ids.is_empty()
            && !after.ledger.base.ids.is_empty()
            && after.ledger.base.entries == 0;
        let is_snapshot = after.ledger.base.ids.len() > self.common.folded.len() as u64;
        reached.note_if(takes_base && is_snapshot, "a start from a snapshot");
        let has_folded = after.ledger.base.entries > before.ledger.base.entries;
        if has_retention && has_folded && trouble != Trouble::Races {
            reached.note("retention");
        }
        self.cut_each(index, &moments, takes_base)?;
        if let Trouble::Kill(_) = trouble {
            let (mut medium, mut situation) = (disk.medium(), "a kill in a sync");
            if self.rng.bool() {
                (medium, situation) =
                    (medium.after_power_cut(&mut self.rng), "a power cut in a sync");
            }
            reached.note_if(is_killed, situation);
            self.replicas[index] = self.replicas[index].restarted(medium)?;
        }
        self.check(index)?;
        let Ok(synced) = outcome else { return Ok(false) };
        let account = &self.replicas[index].profile.account;
        account.agrees_with_replay(&synced.divergences, &self.log.messages)?;
        let unsent = account.held.values().filter(|message| !self.log.keeps(message));
        match unsent.into_iter().find(|message| before.ledger.holds(message.id())) {
            Some(message) => Err(format!("it succeeded, but the remote lacks {}", message.id())),
            None => Ok(true),
        }
    }
}
