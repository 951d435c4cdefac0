//! Warnings: trouble that no call returns as an error, kept for a program to show to its user.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};

use crate::apply::Note;
use crate::ledger::Divergence;
use crate::message::Operation;
use crate::platform::locks::Mutex;

/// Most programs never take their warnings, so only the latest are kept.
const KEPT: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Topic {
    Checkpoint,
    Retention,
    /// The store is larger than `Retention::bytes` allows.
    Size,
    /// A reader cannot read the writer's feed.
    Behind,
    /// A sync in the background is failing.
    #[cfg(feature = "sync")]
    Sync,
    /// The owner cannot make its socket.
    Socket,
    /// The disk is full. This is never cleared, nor are those below.
    Disk,
    /// The store's scene may differ from its replicas'.
    Divergence,
    /// A prune has forgotten which ids are folded.
    Ids,
    /// A prune has kept entries whose scenes it made unreachable.
    TimeTravel,
    /// A local insert named another parent for a node that exists.
    NotMoved,
    /// A local insert met a tombstone.
    StillRemoved,
    /// A local replace could not attach its node.
    NotAttached,
}

pub(crate) struct Warnings {
    path: PathBuf,
    untaken: Mutex<VecDeque<String>>,
    /// The topics that have been raised and not cleared since, with their texts.
    active: Mutex<foldhash::HashMap<Topic, String>>,
}

impl Warnings {
    pub(super) fn new(path: &Path) -> Self {
        Self { path: path.into(), untaken: Mutex::default(), active: Mutex::default() }
    }

    /// Warns once: further calls for this topic do nothing until `clear`.
    pub(crate) fn raise(&self, topic: Topic, text: String) {
        let mut active = self.active.lock();
        if let Entry::Vacant(entry) = active.entry(topic) {
            entry.insert(text.clone());
            drop(active);
            self.add(text);
        }
    }

    /// The warnings about the files, which only the owner would notice, that a client has not been
    /// `told` yet.
    pub(crate) fn untold(&self, told: &mut Vec<Topic>) -> Vec<String> {
        let (active, before) = (self.active.lock(), std::mem::take(told));
        let topics = [Topic::Checkpoint, Topic::Retention, Topic::Size, Topic::Disk];
        told.extend(topics.into_iter().filter(|topic| active.contains_key(topic)));
        told.iter().filter(|topic| !before.contains(topic)).map(|it| active[it].clone()).collect()
    }

    pub(crate) fn note_divergence(&self, divergence: &Divergence) {
        let text = format!("the scene may differ from that of other replicas: {divergence}");
        self.raise(Topic::Divergence, text);
    }

    /// Warns of the first local edit of each kind that does less than its author seems to mean. A
    /// program that makes one such edit usually makes it in a loop.
    pub(crate) fn note_edit(&self, op: &Operation, note: Note) {
        let topic = match note {
            Note::NotMoved => Topic::NotMoved,
            Note::StillRemoved => Topic::StillRemoved,
            Note::NotAttached(_) => Topic::NotAttached,
            _ => return,
        };
        let (otype, key) = (op.otype(), op.key());
        self.raise(topic, format!("{otype} on {key:?}: {note} (no more warnings of this kind)"));
    }

    pub(crate) fn add(&self, text: String) {
        log::warn!("{:?}: {text}", self.path);
        let mut untaken = self.untaken.lock();
        if untaken.len() == KEPT {
            untaken.pop_front();
        }
        untaken.push_back(text);
    }

    pub(crate) fn clear(&self, topic: Topic) {
        self.active.lock().remove(&topic);
    }

    pub(crate) fn take(&self) -> Vec<String> {
        std::mem::take(&mut *self.untaken.lock()).into()
    }
}
