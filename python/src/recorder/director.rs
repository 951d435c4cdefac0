//! The thread that keeps a model of each page, and decides what is stored. It never waits for the
//! disk: while the writer's queue is full it only keeps its models, and later stores where they are.

use std::collections::{BTreeMap, HashSet};
use std::sync::mpsc::Sender;

use pyo3::pybacked::PyBackedBytes;
use scenelog::{CommitOptions, Operation, SceneGraph};

use super::Shared;
use super::event::{Input, Reader, TOO_DEEP};
use super::mirror::Mirror;
use super::page::Page;
use super::start;
use super::status::Topic;
use super::weight::into_messages;
use super::writer::Job;

/// Each type of input is a node for ever, and the client chooses the types.
const MAX_INPUT_TYPES: usize = 256;
const MAX_INPUT_TYPE_BYTES: usize = 256;
/// What the marks that wait for a full queue may take, each counted with a share for itself.
const MAX_HELD_MARK_BYTES: usize = 4 << 20;
const MARK_BYTES: usize = 64;

/// Milliseconds since the Unix epoch.
pub type Stamp = f64;

/// Connections are numbered in the order that they begin.
pub enum Cue {
    /// Takes the place of what [`Director::new`] was given. No connection may have begun.
    StartFrom(SceneGraph, Option<Vec<u8>>),
    /// A page that is to be restored says where to send the frame that does it, if it needs one.
    Begin(u64, Option<Sender<Vec<u8>>>),
    Sent(u64, PyBackedBytes),
    Received(u64, PyBackedBytes),
    End(u64),
    Mark(String),
    Flush(u64),
    /// The writer's queue has room again.
    Room,
}

/// What has come since the writer's queue was full.
#[derive(Default)]
struct Gap {
    merged: u64,
    /// Of the last change to the scene.
    scene: Option<Stamp>,
    /// The last of each type.
    inputs: BTreeMap<String, (Stamp, Input)>,
    marks: Vec<(Stamp, String)>,
    mark_bytes: usize,
    lost_marks: u64,
    flush: Option<u64>,
}

pub struct Director<'a> {
    shared: &'a Shared,
    mirror: Mirror,
    /// The page that the store follows. It outlasts its connection, until another takes over.
    page: Page,
    connection: Option<u64>,
    /// The pages of the other open connections.
    others: BTreeMap<u64, Page>,
    input_types: HashSet<String>,
    gap: Option<Gap>,
    /// Of the present cue.
    now: Stamp,
}

fn options(stamp: Stamp) -> CommitOptions {
    CommitOptions::new().timestamp(stamp).outbox(false)
}

impl<'a> Director<'a> {
    /// `stored` is the frame that restores the scene of an earlier run.
    pub fn new(shared: &'a Shared, graph: SceneGraph, stored: Option<Vec<u8>>) -> Self {
        Self {
            shared,
            mirror: Mirror::new(graph),
            page: start::page(stored.as_deref()),
            connection: None,
            others: BTreeMap::new(),
            input_types: HashSet::new(),
            gap: None,
            now: 0.0,
        }
    }

    pub fn run(mut self) {
        while let Some(cues) = self.shared.cues.take() {
            for (stamp, cue) in cues {
                if !matches!(cue, Cue::Room) {
                    self.now = stamp;
                }
                self.take(cue);
                if self.gap.is_some() && self.shared.has_room(self.shared.jobs.bytes()) {
                    self.catch_up();
                }
            }
            self.shared.cues.release();
        }
    }

    fn take(&mut self, cue: Cue) {
        let mut reader = Reader::default();
        match cue {
            Cue::StartFrom(graph, stored) => {
                (self.mirror, self.page) = (Mirror::new(graph), start::page(stored.as_deref()));
            }
            Cue::Begin(connection, restore) => {
                self.mark(format!("connection {connection} begins"));
                // From the model, since the store lags behind it for as long as the disk does.
                let page = match restore.and_then(|reply| Some((reply, start::frame(&self.page)?)))
                {
                    Some((reply, frame)) => {
                        let _ = reply.send(frame);
                        self.page.clone()
                    }
                    None => start::page(None),
                };
                self.others.insert(connection, page);
                self.take_over();
            }
            Cue::Sent(connection, frame) => self.sent(connection, &frame, &mut reader),
            Cue::Received(connection, frame) if self.connection == Some(connection) => {
                self.received(&frame, &mut reader);
            }
            Cue::End(connection) => {
                self.mark(format!("connection {connection} ends"));
                self.others.remove(&connection);
                self.connection.take_if(|shown| *shown == connection);
                self.take_over();
            }
            Cue::Mark(label) => self.mark(label),
            Cue::Flush(ticket) => match self.gap_if_full() {
                Some(gap) => gap.flush = gap.flush.max(Some(ticket)),
                None => _ = self.shared.jobs.push(Job::Flush(ticket), 0),
            },
            Cue::Received(..) | Cue::Room => {}
        }
        if let Some(fault) = reader.fault {
            self.mark("recorder: an event could not be read in full".into());
            self.shared.status.warn_once(Topic::Unreadable, || {
                format!(
                    "the recorder has left out what it cannot read of an event: {fault}. The app \
                     goes on, and a mark stands at each such event."
                )
            });
        }
    }

    /// Lets the oldest open connection have the store, if none has it.
    fn take_over(&mut self) {
        if self.connection.is_some() {
            if let Some(other) = self.others.keys().next() {
                self.shared.status.warn_once(Topic::LeftOut, || {
                    format!(
                        "a store holds one scene, so connection {other} is not recorded while an \
                         older one is open. With {{n}} in the path, each gets a store of its own."
                    )
                });
            }
        } else if let Some((connection, page)) = self.others.pop_first() {
            (self.connection, self.page) = (Some(connection), page);
            if !self.merge_scene() {
                let ops = self.mirror.adopt(&self.page);
                self.commit(ops, self.now, &format!("connection {connection}"));
            }
        }
    }

    fn sent(&mut self, connection: u64, frame: &[u8], reader: &mut Reader) {
        let is_shown = self.connection == Some(connection);
        let page = if is_shown { Some(&mut self.page) } else { self.others.get_mut(&connection) };
        let Some((page, (etype, steps))) = page.zip(reader.scene_event(frame)) else { return };
        let changes = page.apply(steps);
        if changes.is_too_deep {
            reader.fault.get_or_insert(TOO_DEEP.into());
        }
        if is_shown && !self.merge_scene() {
            let ops = self.mirror.follow(&self.page, &changes);
            self.commit(ops, self.now, etype);
        }
    }

    fn received(&mut self, frame: &[u8], reader: &mut Reader) {
        let Some(input) = reader.input(frame) else { return };
        if !self.input_types.contains(&input.etype) {
            if self.input_types.len() >= MAX_INPUT_TYPES || input.etype.len() > MAX_INPUT_TYPE_BYTES
            {
                reader.fault = Some("input has over 256 types, or a type over 256 bytes".into());
                return;
            }
            self.input_types.insert(input.etype.clone());
        }
        let now = self.now;
        match self.merge() {
            Some(gap) => _ = gap.inputs.insert(input.etype.clone(), (now, input)),
            None => self.commit_input(now, &input),
        }
    }

    /// A mark should find the scene of its moment, so it may fill the queue to twice its bound.
    fn mark(&mut self, label: String) {
        if self.shared.jobs.bytes() / 2 < self.shared.queue_bytes {
            self.catch_up();
            return self.commit_mark(self.now, label);
        }
        let gap = self.gap.get_or_insert_default();
        if gap.mark_bytes < MAX_HELD_MARK_BYTES {
            gap.mark_bytes += MARK_BYTES + label.len();
            gap.marks.push((self.now, label));
        } else {
            gap.lost_marks += 1;
        }
    }

    fn gap_if_full(&mut self) -> Option<&mut Gap> {
        if self.gap.is_none() && self.shared.jobs.bytes() >= self.shared.queue_bytes {
            self.gap = Some(Gap::default());
        }
        self.gap.as_mut()
    }

    /// Counts the present event as merged, if it cannot be queued.
    fn merge(&mut self) -> Option<&mut Gap> {
        let status = &self.shared.status;
        let gap = self.gap_if_full()?;
        if gap.merged == 0 {
            status.warn_once(Topic::Lag, || {
                "the disk is behind the app, so the recorder is merging events. The stored scene \
                 will catch up, and a mark will say how many were merged."
                    .into()
            });
        }
        gap.merged += 1;
        Some(gap)
    }

    fn merge_scene(&mut self) -> bool {
        let now = self.now;
        self.merge().map(|gap| gap.scene = Some(now)).is_some()
    }

    /// Ends the gap, if there is one. What it kept goes in the order of its stamps.
    fn catch_up(&mut self) {
        enum Kept {
            Scene,
            Input(Input),
            Mark(String),
        }
        let Some(Gap { merged, scene, inputs, marks, lost_marks, flush, .. }) = self.gap.take()
        else {
            return;
        };
        let mut kept = Vec::from_iter(scene.map(|stamp| (stamp, Kept::Scene)));
        kept.extend(inputs.into_values().map(|(stamp, input)| (stamp, Kept::Input(input))));
        kept.extend(marks.into_iter().map(|(stamp, label)| (stamp, Kept::Mark(label))));
        kept.sort_by(|(a, _), (b, _)| a.total_cmp(b));
        for (stamp, kept) in kept {
            match kept {
                Kept::Scene => {
                    let ops = self.mirror.adopt(&self.page);
                    self.commit(ops, stamp, "merged");
                }
                Kept::Input(input) => self.commit_input(stamp, &input),
                Kept::Mark(label) => self.commit_mark(stamp, label),
            }
        }
        for (count, what) in [(merged, "events merged"), (lost_marks, "marks lost")] {
            if count > 0 {
                self.commit_mark(self.now, format!("recorder: {count} {what}"));
            }
        }
        if let Some(ticket) = flush {
            self.shared.jobs.push(Job::Flush(ticket), 0);
        }
    }

    fn commit(&self, ops: Vec<Operation>, stamp: Stamp, description: &str) {
        for (ops, bytes) in into_messages(ops) {
            self.shared.jobs.push(Job::Commit(ops, options(stamp).description(description)), bytes);
        }
    }

    fn commit_input(&mut self, stamp: Stamp, input: &Input) {
        let ops = self.mirror.input(input);
        self.commit(ops, stamp, &input.etype);
    }

    fn commit_mark(&self, stamp: Stamp, label: String) {
        let bytes = label.len();
        self.shared.jobs.push(Job::Mark(label, options(stamp)), bytes);
    }
}
