//! One machine with its store, and the invariants that the store must keep at any moment.

use std::collections::BTreeSet;
use std::path::Path;

use super::log::Log;
use super::rounds::Rounds;
use crate::ledger::Link;
use crate::message::ids::parse_id;
use crate::simulator::account::Account;
use crate::simulator::cut::{Judged, STORE, folder, options};
use crate::simulator::machine::disk::SimulatedDisk;
use crate::simulator::machine::medium::Medium;
use crate::simulator::model::Model;
use crate::simulator::small::verify;
use crate::{Options, Retention, Store};

/// What outlasts a restart, and goes with a copy of the folder.
#[derive(Clone, Default)]
pub(super) struct Profile {
    pub(super) session: String,
    pub(super) prunes: bool,
    /// How many entries its retention keeps, from the first restart with a remote.
    pub(super) retains: Option<u64>,
    pub(super) latest: bool,
    pub(super) account: Account,
    /// The ids that have gone into its outbox.
    pub(super) committed: BTreeSet<String>,
}

pub(super) struct Replica {
    pub(super) disk: SimulatedDisk,
    pub(super) store: Store,
    pub(super) profile: Profile,
    pub(super) has_retention: bool,
    pub(super) is_syncing: bool,
    /// The sync that goes on from round to round.
    pub(super) ongoing: Option<Rounds>,
}

/// The outbox must not be all that holds a prune back.
pub(super) fn retention(keep: u64) -> Retention {
    Retention::entries(keep).fold_unacknowledged()
}

impl Replica {
    pub(super) fn new(profile: Profile) -> Judged<Self> {
        Self::on(Medium::new(Path::new("/")), profile, false)
    }

    pub(super) fn on(medium: Medium, profile: Profile, has_remote: bool) -> Judged<Self> {
        let (disk, retains) =
            (SimulatedDisk::new(medium, 0), profile.retains.filter(|_| has_remote));
        let mut options = Options { file_bytes: 16 << 10, ..options(&disk) };
        if let Some(keep) = retains {
            options = options.retention(retention(keep)).checkpoint_entries(12);
        }
        let store = options.open(STORE).map_err(|error| format!("opening failed: {error}"))?;
        Ok(Self {
            disk,
            store,
            profile,
            has_retention: retains.is_some(),
            is_syncing: false,
            ongoing: None,
        })
    }

    /// The same machine, or a copy of it, with a new process on `medium`.
    pub(super) fn restarted(&self, medium: Medium) -> Judged<Self> {
        Self::on(medium, self.profile.clone(), self.has_remote())
    }

    pub(super) fn has_remote(&self) -> bool {
        self.store.info().remote.is_some()
    }

    pub(super) fn has_joined(&self) -> bool {
        self.store.0.head().ledger.sync.link.as_ref().is_some_and(|l| l.taken.is_some())
    }

    pub(super) fn check(&mut self, common: &Model, log: &Log) -> Judged {
        let Profile { account, committed, .. } = &mut self.profile;
        let head = self.store.0.head();
        let is_from_snapshot = |link: &Link| link.taken.is_some() && link.common_at.is_none();
        account.has_snapshot |= head.ledger.sync.link.as_ref().is_some_and(is_from_snapshot);
        account.update(&self.store, common, &log.messages)?;
        let (ledger, link) = (&head.ledger, head.ledger.sync.link.clone().unwrap_or_default());
        let sent = head.log.records(1..=link.sent).map(|r| r.unwrap().message.id().to_owned());
        let sent = BTreeSet::from_iter(sent);
        for (id, _) in account.held.iter().filter(|(_, message)| !log.keeps(message)) {
            let is_acked = committed.contains(id) && !ledger.unacked.contains(parse_id(id));
            let is_ahead = link.ahead.contains(parse_id(id));
            let claims = [(ledger.base.holds(id), "folded"), (is_acked, "acknowledged")];
            let claims = claims.into_iter().chain([(sent.contains(id) || is_ahead, "sent")]);
            if let Some((_, claim)) = claims.into_iter().find(|(is_so, _)| *is_so) {
                return Err(format!("{id} is {claim}, but the remote lacks it"));
            }
        }
        let taken = &log.ids_by_object[..link.taken.map_or(0, |tip| tip.number as usize)];
        match taken.iter().flatten().find(|id| !ledger.holds(id)) {
            Some(id) => Err(format!("it has read past {id}, and lacks it")),
            None => Ok(()),
        }
    }

    /// Call `check` first.
    pub(super) fn verify(&self) -> Judged {
        let verified = verify(&folder(&self.disk, STORE)).map_err(|e| format!("verify: {e}"))?;
        match verified.divergences == self.profile.account.reported {
            true => Ok(()),
            false => Err(format!("verify has {:?}, unlike info", verified.divergences)),
        }
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.disk.unplug();
    }
}
