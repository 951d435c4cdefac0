//! The simulated disk as a store sees it: numbered steps, any of which can be made to fail.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;

use super::medium::{Medium, name_of};
use crate::platform::locks::Mutex;
use crate::storage::io::names::JOURNAL;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Call {
    /// A listing, a length or a read.
    Read,
    /// Of a file that may be missing.
    Open,
    Create,
    Write,
    SetLen,
    Sync,
    Rename,
    Remove,
    SyncFolder,
}

impl Call {
    pub(crate) fn changes(self) -> bool {
        !matches!(self, Self::Read | Self::Open)
    }
}

/// One call on the disk.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Step {
    /// Counts every call, from 0.
    pub(crate) number: u64,
    pub(crate) call: Call,
    /// A folder's name, or the name under which a file was opened.
    pub(crate) name: Arc<str>,
    /// Whether it takes space.
    pub(crate) grows: bool,
}

impl Step {
    /// Its name without a volume's number. Each file of the feed is `feed`.
    pub(crate) fn role(&self) -> &str {
        if self.name.starts_with("feed.") {
            return "feed";
        }
        let volume = self.name.strip_suffix(".vol").and_then(|name| name.split_once('.'));
        volume.map_or(&self.name, |(role, _)| role)
    }

    pub(crate) fn is(&self, call: Call, role: &str) -> bool {
        (self.call, self.role()) == (call, role)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Verdict {
    Proceed,
    /// A write may still be made in part, and a sync too.
    Fail(ErrorKind),
    /// The call reports success, and does nothing.
    Omit,
    /// The process has been killed, so the call never happens.
    Dead,
}

type Rule = Arc<dyn Fn(&Step) -> Verdict + Send + Sync>;

/// What another thread does just before a file is created whose name starts thus.
pub(super) type Interlude = (&'static str, Box<dyn FnOnce() + Send>);

/// The machine just after a step that changed something.
pub(crate) struct Moment {
    pub(crate) step: Step,
    pub(crate) medium: Medium,
}

pub(super) struct Machine {
    medium: Medium,
    rng: Rng,
    steps: u64,
    rule: Option<Rule>,
    pub(crate) interlude: Option<Interlude>,
    pub(crate) read_only: bool,
    /// Whether an open file can be neither replaced nor removed.
    keeps_open_files: bool,
    /// A real folder for the socket and the claims, without which a store takes no clients.
    pub(super) real_folder: Option<PathBuf>,
    /// An id for each handle.
    pub(crate) open_files: Vec<u64>,
    locked_files: BTreeSet<u64>,
    /// Whether a reader has ever locked a journal.
    was_journal_shared: bool,
    moments: Option<Vec<Moment>>,
    /// The greatest `Medium::size` there has been, on a medium with a capacity.
    peak: usize,
}

#[derive(Clone)]
pub(crate) struct SimulatedDisk(pub(super) Arc<Mutex<Machine>>);

impl SimulatedDisk {
    pub(crate) fn new(medium: Medium, seed: u64) -> Self {
        let rng = Rng::with_seed(seed);
        let (steps, rule, interlude, read_only, moments) = Default::default();
        Self(Arc::new(Mutex::new(Machine {
            medium,
            rng,
            steps,
            rule,
            interlude,
            read_only,
            keeps_open_files: false,
            real_folder: None,
            open_files: Vec::new(),
            locked_files: BTreeSet::new(),
            was_journal_shared: false,
            moments,
            peak: 0,
        })))
    }

    /// From now on, no file opens for writing.
    pub(crate) fn mount_read_only(&self) {
        self.0.lock().read_only = true;
    }

    /// From now on, an open file can be neither replaced nor removed, as on exFAT and SMB.
    pub(crate) fn keep_open_files(&self) {
        self.0.lock().keeps_open_files = true;
    }

    /// Lets several writers share the store. Their socket and their claims hold no data, and a power
    /// cut ends both.
    pub(crate) fn keep_sockets_in(&self, real_folder: &Path) {
        // The socket takes its permissions from this.
        std::fs::write(real_folder.join(JOURNAL), []).unwrap();
        self.0.lock().real_folder = Some(real_folder.into());
    }

    /// As when the process that has them is killed.
    pub(crate) fn release_locks(&self) {
        self.0.lock().locked_files.clear();
    }

    pub(crate) fn check_not_in_use(&self, path: &Path) -> io::Result<()> {
        let Machine { medium, keeps_open_files, open_files, .. } = &*self.0.lock();
        let is_open = medium.find(path).is_ok_and(|id| open_files.contains(&id));
        if *keeps_open_files && is_open { Err(ErrorKind::PermissionDenied.into()) } else { Ok(()) }
    }

    /// Returns the one before, if it has not run.
    pub(crate) fn set_interlude(&self, interlude: Option<Interlude>) -> Option<Interlude> {
        std::mem::replace(&mut self.0.lock().interlude, interlude)
    }

    pub(crate) fn medium(&self) -> Medium {
        self.0.lock().medium.clone()
    }

    pub(crate) fn look<T>(&self, at: impl FnOnce(&Medium) -> T) -> T {
        at(&self.0.lock().medium)
    }

    pub(crate) fn set_capacity(&self, capacity: Option<usize>) {
        self.0.lock().medium.capacity = capacity;
    }

    /// Another program takes all the room that is left, but for `spared` bytes.
    pub(crate) fn fill(&self, spared: usize) {
        let Machine { medium, open_files, .. } = &mut *self.0.lock();
        medium.capacity = Some(medium.used(open_files) + spared);
    }

    pub(crate) fn peak(&self) -> usize {
        self.0.lock().peak
    }

    pub(super) fn close_file(&self, id: u64) {
        let open_files = &mut self.0.lock().open_files;
        let index = open_files.iter().position(|open| *open == id).unwrap();
        open_files.swap_remove(index);
    }

    pub(super) fn try_lock(&self, id: u64) -> bool {
        self.0.lock().locked_files.insert(id)
    }

    pub(super) fn unlock(&self, id: u64) {
        self.0.lock().locked_files.remove(&id);
    }

    pub(super) fn note_shared_lock(&self, name: &str) {
        self.0.lock().was_journal_shared |= name == JOURNAL;
    }

    pub(crate) fn was_journal_shared(&self) -> bool {
        self.0.lock().was_journal_shared
    }

    pub(super) fn is_locked(&self, id: u64) -> bool {
        self.0.lock().locked_files.contains(&id)
    }

    /// The number of the next step.
    pub(crate) fn steps(&self) -> u64 {
        self.0.lock().steps
    }

    /// `rule` judges every step from now on. It may wait, which holds up only its caller.
    pub(crate) fn set_rule(&self, rule: impl Fn(&Step) -> Verdict + Send + Sync + 'static) {
        // The one before may own a store, whose files need the lock to close.
        let before = self.0.lock().rule.replace(Arc::new(rule));
        drop(before);
    }

    /// Makes every further step fail, as for a process that is gone.
    pub(crate) fn unplug(&self) {
        self.set_rule(|_| Verdict::Fail(ErrorKind::Other));
    }

    /// Runs `work`, and returns every moment of it.
    pub(crate) fn record<T>(&self, work: impl FnOnce() -> T) -> (T, Vec<Moment>) {
        self.0.lock().moments = Some(Vec::new());
        (work(), self.0.lock().moments.take().unwrap())
    }

    /// `succeed` is also told which files are open.
    pub(super) fn step<T: Default>(
        &self,
        (call, name, grows): (Call, Arc<str>, bool),
        succeed: impl FnOnce(&mut Medium, &[u64]) -> io::Result<T>,
        fail: impl FnOnce(&mut Medium, &mut Rng),
    ) -> io::Result<T> {
        let mut machine = self.0.lock();
        let (step, rule) =
            (Step { number: machine.steps, call, name, grows }, machine.rule.clone());
        machine.steps += 1;
        drop(machine);
        let verdict = rule.map_or(Verdict::Proceed, |rule| rule(&step));
        let Machine { medium, rng, moments, open_files, peak, .. } = &mut *self.0.lock();
        let result = match verdict {
            Verdict::Proceed => succeed(medium, open_files),
            Verdict::Omit => Ok(T::default()),
            Verdict::Dead => return Err(ErrorKind::Other.into()),
            Verdict::Fail(kind) => {
                fail(medium, rng);
                Err(kind.into())
            }
        };
        if medium.capacity.is_some() && (grows || call == Call::SetLen) {
            *peak = medium.size().max(*peak);
        }
        if let Some(moments) = moments
            && call.changes()
            && (result.is_ok() || verdict != Verdict::Proceed || call == Call::Write)
        {
            moments.push(Moment { step, medium: medium.clone() });
        }
        result
    }

    pub(crate) fn on_path<T: Default>(
        &self,
        call: Call,
        path: &Path,
        succeed: impl FnOnce(&mut Medium) -> io::Result<T>,
    ) -> io::Result<T> {
        let grows = call == Call::Create;
        let succeed = |medium: &mut Medium, open: &[u64]| match grows && medium.room(open) == 0 {
            true => Err(ErrorKind::StorageFull.into()),
            false => succeed(medium),
        };
        self.step((call, name_of(path).into(), grows), succeed, |_, _| {})
    }
}
