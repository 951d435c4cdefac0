//! The thread that keeps a model of each page, and decides what is stored.
//!
//! It never waits for the disk. While the writer's queue is full it only updates its models, and
//! afterwards it stores the state that they have reached.

use std::collections::{BTreeMap, HashSet};

use super::event::{FrameReader, Input, TOO_DEEP};
use super::mirror::Mirror;
use super::page::Page;
use super::shared::{Command, Job, Shared, Timestamp};
use super::size::into_messages;
use super::start;
use super::status::Warning;
use crate::{CommitOptions, Operation, SceneGraph};

/// Each type of input is a node for ever, and the client chooses the types.
const MAX_INPUT_TYPES: usize = 256;
const MAX_INPUT_TYPE_BYTES: usize = 256;
/// The most that the marks in a backlog may take. Each counts as its label plus `MARK_BYTES`.
const MAX_HELD_MARK_BYTES: usize = 4 << 20;
const MARK_BYTES: usize = 64;

/// What is kept of the events that have come since the writer's queue was full.
#[derive(Default)]
struct Backlog {
    merged: u64,
    /// When the scene last changed.
    scene: Option<Timestamp>,
    /// The last input of each type.
    inputs: BTreeMap<String, (Timestamp, Input)>,
    marks: Vec<(Timestamp, String)>,
    mark_bytes: usize,
    lost_marks: u64,
    flush: Option<u64>,
}

pub(super) struct Tracker<'a> {
    shared: &'a Shared,
    mirror: Mirror,
    /// The page that the store follows. It outlasts its connection, until another takes over.
    page: Page,
    connection: Option<u64>,
    /// The pages of the other open connections.
    others: BTreeMap<u64, Page>,
    input_types: HashSet<String>,
    backlog: Option<Backlog>,
    /// The timestamp of the present command.
    now: Timestamp,
}

fn options(timestamp: Timestamp) -> CommitOptions {
    CommitOptions::new().timestamp(timestamp).outbox(false)
}

impl<'a> Tracker<'a> {
    pub(super) fn new(shared: &'a Shared, graph: SceneGraph, restoring: Option<Vec<u8>>) -> Self {
        Self {
            shared,
            mirror: Mirror::new(graph),
            page: start::page(restoring.as_deref()),
            connection: None,
            others: BTreeMap::new(),
            input_types: HashSet::new(),
            backlog: None,
            now: 0.0,
        }
    }

    pub(super) fn run(mut self) {
        while let Some(commands) = self.shared.commands.take() {
            for (timestamp, command) in commands {
                if !matches!(command, Command::Room) {
                    self.now = timestamp;
                }
                self.handle(command);
                if self.backlog.is_some() && self.shared.has_room(self.shared.jobs.bytes()) {
                    self.catch_up();
                }
            }
            self.shared.commands.release();
        }
    }

    fn handle(&mut self, command: Command) {
        let mut reader = FrameReader::default();
        match command {
            Command::StartFrom(graph, restoring) => {
                self.mirror = Mirror::new(graph);
                self.page = start::page(restoring.as_deref());
            }
            Command::Begin(connection, restore) => {
                self.mark(format!("connection {connection} begins"));
                // The scene comes from the model, because the store lags when the disk does.
                let page = match restore.and_then(|reply| Some((reply, start::frame(&self.page)?)))
                {
                    Some((reply, frame)) => {
                        let _ = reply.send(frame);
                        self.page.clone()
                    }
                    None => start::page(None),
                };
                self.others.insert(connection, page);
                self.record_oldest_connection();
            }
            Command::Sent(connection, frame) => {
                self.sent(connection, (*frame).as_ref(), &mut reader)
            }
            Command::Received(connection, frame) if self.connection == Some(connection) => {
                self.received((*frame).as_ref(), &mut reader);
            }
            Command::End(connection) => {
                self.mark(format!("connection {connection} ends"));
                self.others.remove(&connection);
                self.connection.take_if(|recorded| *recorded == connection);
                self.record_oldest_connection();
            }
            Command::Mark(label) => self.mark(label),
            Command::Flush(ticket) => match self.backlog_if_full() {
                Some(backlog) => backlog.flush = backlog.flush.max(Some(ticket)),
                None => _ = self.shared.jobs.push(Job::Flush(ticket), 0),
            },
            Command::Received(..) | Command::Room => {}
        }
        if let Some(fault) = reader.fault {
            self.mark("recorder: an event could not be read in full".into());
            self.shared.status.warn_once(Warning::Unreadable, || {
                format!(
                    "the recorder has left out what it cannot read of an event: {fault}. The app \
                     goes on, and a mark stands at each such event."
                )
            });
        }
    }

    /// Starts to record the oldest open connection, unless one is being recorded.
    fn record_oldest_connection(&mut self) {
        if self.connection.is_some() {
            if let Some(other) = self.others.keys().next() {
                self.shared.status.warn_once(Warning::UnrecordedConnection, || {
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

    fn sent(&mut self, connection: u64, frame: &[u8], reader: &mut FrameReader) {
        let is_recorded = self.connection == Some(connection);
        let page =
            if is_recorded { Some(&mut self.page) } else { self.others.get_mut(&connection) };
        let Some((page, (etype, steps))) = page.zip(reader.scene_event(frame)) else { return };
        let changes = page.apply(steps);
        if changes.is_too_deep {
            reader.fault.get_or_insert(TOO_DEEP.into());
        }
        if is_recorded && !self.merge_scene() {
            let ops = self.mirror.follow(&self.page, &changes);
            self.commit(ops, self.now, etype);
        }
    }

    fn received(&mut self, frame: &[u8], reader: &mut FrameReader) {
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
            Some(backlog) => _ = backlog.inputs.insert(input.etype.clone(), (now, input)),
            None => self.commit_input(now, &input),
        }
    }

    /// A mark should follow the scene of its moment, so it ends a backlog early, for as long as the
    /// queue is within twice its bound.
    fn mark(&mut self, label: String) {
        if self.shared.jobs.bytes() / 2 < self.shared.queue_bytes {
            self.catch_up();
            return self.commit_mark(self.now, label);
        }
        let backlog = self.backlog.get_or_insert_default();
        if backlog.mark_bytes < MAX_HELD_MARK_BYTES {
            backlog.mark_bytes += MARK_BYTES + label.len();
            backlog.marks.push((self.now, label));
        } else {
            backlog.lost_marks += 1;
        }
    }

    fn backlog_if_full(&mut self) -> Option<&mut Backlog> {
        if self.backlog.is_none() && self.shared.jobs.bytes() >= self.shared.queue_bytes {
            self.backlog = Some(Backlog::default());
        }
        self.backlog.as_mut()
    }

    /// Counts the present event as merged, if it cannot be queued.
    fn merge(&mut self) -> Option<&mut Backlog> {
        let status = &self.shared.status;
        let backlog = self.backlog_if_full()?;
        if backlog.merged == 0 {
            status.warn_once(Warning::Lag, || {
                "the disk is behind the app, so the recorder is merging events. The stored scene \
                 will catch up, and a mark will say how many were merged."
                    .into()
            });
        }
        backlog.merged += 1;
        Some(backlog)
    }

    /// The same for a change to the scene. Returns whether it was merged.
    fn merge_scene(&mut self) -> bool {
        let now = self.now;
        self.merge().map(|backlog| backlog.scene = Some(now)).is_some()
    }

    /// Queues what the backlog has kept, if there is one, in the order of its timestamps.
    fn catch_up(&mut self) {
        enum Kept {
            Scene,
            Input(Input),
            Mark(String),
        }
        let Some(Backlog { merged, scene, inputs, marks, lost_marks, flush, .. }) =
            self.backlog.take()
        else {
            return;
        };
        let mut kept = Vec::from_iter(scene.map(|timestamp| (timestamp, Kept::Scene)));
        kept.extend(inputs.into_values().map(|(timestamp, input)| (timestamp, Kept::Input(input))));
        kept.extend(marks.into_iter().map(|(timestamp, label)| (timestamp, Kept::Mark(label))));
        kept.sort_by(|(a, _), (b, _)| a.total_cmp(b));
        for (timestamp, kept) in kept {
            match kept {
                Kept::Scene => {
                    let ops = self.mirror.adopt(&self.page);
                    self.commit(ops, timestamp, "merged");
                }
                Kept::Input(input) => self.commit_input(timestamp, &input),
                Kept::Mark(label) => self.commit_mark(timestamp, label),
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

    fn commit(&self, ops: Vec<Operation>, timestamp: Timestamp, description: &str) {
        for (ops, size) in into_messages(ops) {
            let options = options(timestamp).description(description);
            self.shared.jobs.push(Job::Commit(ops, options), size.bytes);
        }
    }

    fn commit_input(&mut self, timestamp: Timestamp, input: &Input) {
        let ops = self.mirror.input(input);
        self.commit(ops, timestamp, &input.etype);
    }

    fn commit_mark(&self, timestamp: Timestamp, label: String) {
        let bytes = label.len();
        self.shared.jobs.push(Job::Mark(label, options(timestamp)), bytes);
    }
}
