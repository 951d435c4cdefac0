//! The stores of an export. Only a few are open at a time, however many there are.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use crate::error::Result;
use crate::platform::locks::Mutex;
use crate::platform::parallel::all_cores;
use crate::storage::io::Disk;
use crate::store::state::State;
use crate::store::state::search::time_index;
use crate::time::TimeIndex;
use crate::{Options, Store};

/// This many stay open beyond one for each thread.
const KEPT: usize = 4;

pub(super) struct Opened {
    pub(super) store: Store,
    pub(super) state: Arc<State>,
    pub(super) index: Arc<TimeIndex>,
}

pub(super) struct Stores {
    pub(super) paths: Vec<PathBuf>,
    options: Options,
    opened: Vec<Mutex<Weak<Opened>>>,
    recent: Mutex<VecDeque<Arc<Opened>>>,
}

impl Stores {
    pub(super) fn new(paths: Vec<PathBuf>, disk: Arc<dyn Disk>) -> Self {
        let opened = paths.iter().map(|_| Mutex::default()).collect();
        let options = Options { disk, ..Options::new().read_only(true) };
        Self { paths, options, opened, recent: Mutex::default() }
    }

    pub(super) fn get(&self, number: usize) -> Result<Arc<Opened>> {
        let mut slot = self.opened[number].lock();
        if let Some(opened) = slot.upgrade() {
            return Ok(opened);
        }
        let store = self.options.open(&self.paths[number])?;
        let state = store.0.head();
        let opened = Arc::new(Opened { index: time_index(&state)?, store, state });
        *slot = Arc::downgrade(&opened);
        let mut recent = self.recent.lock();
        recent.push_front(opened.clone());
        recent.truncate(KEPT + all_cores());
        Ok(opened)
    }
}
