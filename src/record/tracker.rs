//! The thread that keeps a model of each page, and decides what is stored.
//!
//! It never waits for the disk. While the writer's queue is full it only updates its models, and
//! afterwards it stores the state that they have reached.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use super::ahead::Commands;
use super::clock::Timestamp;
use super::event::{FrameReader, Input, TOO_DEEP};
use super::inputs::{Inputs, Sample, first_node};
use super::mirror::Mirror;
use super::options::Client;
use super::page::Page;
use super::shared::{Command, Frame, Job, Shared, options};
use super::size::into_messages;
use super::start;
use super::status::Warning;
use crate::{Operation, SceneGraph};

/// The most that is kept of what a page was sent before it said which client it is.
const MAX_EARLY_BYTES: usize = 16 << 20;
/// The most that the marks in a backlog may take. Each counts as its label plus `MARK_BYTES`.
const MAX_HELD_MARK_BYTES: usize = 4 << 20;
const MARK_BYTES: usize = 64;

/// What is kept of the events that have come since the writer's queue was full.
#[derive(Default)]
struct Backlog {
    merged: u64,
    /// When the scene last changed.
    scene: Option<Timestamp>,
    /// The last input of each node.
    inputs: BTreeMap<String, Sample>,
    marks: Vec<(Timestamp, String)>,
    mark_bytes: usize,
    lost_marks: u64,
    flush: Option<u64>,
}

struct Connection {
    client: Arc<Client>,
    page: Page,
    /// The frames so far and their size, while the page may yet turn out to be another client. An
    /// older vuer starts the app's handler without waiting for `INIT`.
    early: Option<(Vec<Frame>, usize)>,
}

pub(super) struct Tracker<'a> {
    shared: &'a Shared,
    commands: Commands<'a>,
    mirror: Mirror<'a>,
    connections: BTreeMap<u64, Connection>,
    /// The connection whose page the store follows.
    recorded: Option<u64>,
    /// The page that the store holds while none is open.
    last_page: Page,
    inputs: Inputs,
    backlog: Option<Backlog>,
    /// The timestamp of the present command.
    now: Timestamp,
}

impl<'a> Tracker<'a> {
    pub(super) fn new(shared: &'a Shared) -> Self {
        Self {
            shared,
            commands: Commands::new(&shared.commands),
            mirror: Mirror::new(&shared.options, SceneGraph::default()),
            connections: BTreeMap::new(),
            recorded: None,
            last_page: start::page(&shared.options.shipped, None),
            inputs: Inputs::default(),
            backlog: None,
            now: 0.0,
        }
    }

    pub(super) fn run(mut self) {
        while let Some((timestamp, command)) = self.commands.take() {
            if !matches!(command, Command::Room) {
                self.now = timestamp;
            }
            self.handle(command);
            if self.backlog.is_some() && self.shared.has_room(self.shared.jobs.bytes()) {
                self.catch_up();
            }
        }
    }

    fn handle(&mut self, command: Command) {
        let mut reader = FrameReader::default();
        match command {
            Command::StartFrom(graph, restoring) => {
                self.shared.jobs.push(Job::StartFrom(graph.clone(), self.now), 0);
                self.mirror = Mirror::new(&self.shared.options, graph);
                self.last_page = start::page(&self.shared.options.shipped, restoring.as_deref());
            }
            Command::Begin(connection, peer, opened, restore) => {
                self.inputs.begin(connection, peer, opened);
                self.begin(connection, restore);
            }
            Command::Sent(connection, frame) => self.sent(connection, frame, &mut reader),
            Command::Received(connection, frame) => {
                self.received(connection, (*frame).as_ref(), &mut reader);
            }
            Command::End(connection) => self.end(connection),
            // The recorded one goes last, so that no other page takes its place.
            Command::EndAll => {
                let others = self.connections.keys().rev().filter(|n| Some(**n) != self.recorded);
                for connection in Vec::from_iter(others.copied().chain(self.recorded)) {
                    self.end(connection);
                }
            }
            // It is never merged, and its sender waits for it, so it needs no room in the queue.
            Command::File(name, data, time) => {
                let (ops, options) = (self.mirror.file(&name, &data), options(time));
                self.shared.jobs.push(Job::Commit(ops, options.description("file"), time), 0);
            }
            Command::Mark(label) => self.mark(label),
            Command::Flush(ticket) => match self.backlog_if_full() {
                Some(backlog) => backlog.flush = backlog.flush.max(Some(ticket)),
                None => _ = self.shared.jobs.push(Job::Flush(ticket), 0),
            },
            Command::Room => {}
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

    fn begin(&mut self, connection: u64, restore: Option<Sender<Vec<u8>>>) {
        self.mark(format!("connection {connection} begins"));
        let client = self.shared.options.shipped.clone();
        let (mut page, mut early) = (start::page(&client, None), Vec::<Frame>::new());
        // The scene comes from the model, because the store lags when the disk does.
        let recorded = self.recorded.and_then(|number| self.connections.get(&number));
        let shown = recorded.map_or(&self.last_page, |recorded| &recorded.page);
        if let Some(reply) = restore
            && let Some(frame) = start::frame(&client, shown)
        {
            page = start::page(&client, [&frame[..]]);
            early.push(Box::new(frame.clone()));
            let _ = reply.send(frame);
        }
        let early = (client != self.shared.options.named).then_some((early, 0));
        self.connections.insert(connection, Connection { client, page, early });
        if self.connections.len() > 1 {
            self.shared.status.warn_once(Warning::UnrecordedConnection, || {
                "a store holds one scene, and several pages are open. It follows a headset's page, \
                 or else the oldest. Input is stored from all."
                    .into()
            });
        }
        self.choose_page();
    }

    fn end(&mut self, connection: u64) {
        self.mark(format!("connection {connection} ends"));
        self.inputs.end(connection);
        let Some(ended) = self.connections.remove(&connection) else { return };
        if self.recorded.take_if(|recorded| *recorded == connection).is_some() {
            self.last_page = ended.page;
            if self.connections.is_empty() && !self.merge_scene() {
                let ops = self.mirror.describe(None);
                self.commit(ops, self.now, "no connection");
            }
        }
        self.choose_page();
    }

    /// Records the page of the first headset, or else the oldest. A tie changes nothing.
    fn choose_page(&mut self) {
        let order = |number: &u64| (self.inputs.rank(*number), self.recorded != Some(*number));
        let best = self.connections.keys().copied().min_by_key(order);
        if let Some(connection) = best.filter(|_| best != self.recorded) {
            self.recorded = best;
            self.adopt_or_merge(connection);
        }
    }

    fn adopt_or_merge(&mut self, connection: u64) {
        if !self.merge_scene() {
            self.adopt(self.now, &format!("connection {connection}"));
        }
    }

    /// Brings the store to the recorded page.
    fn adopt(&mut self, timestamp: Timestamp, description: &str) {
        let recorded = self.recorded.and_then(|number| self.connections.get(&number));
        let mut ops = self.mirror.adopt(recorded.map_or(&self.last_page, |open| &open.page));
        ops.extend(self.mirror.describe(self.recorded.zip(recorded.map(|open| &*open.client))));
        self.commit(ops, timestamp, description);
    }

    fn sent(&mut self, connection: u64, frame: Frame, reader: &mut FrameReader) {
        let bytes = (*frame).as_ref();
        let open = self.connections.get_mut(&connection);
        let Some((open, (etype, steps))) = open.zip(reader.scene_event(bytes)) else { return };
        let changes = open.page.apply(steps);
        if changes.is_too_deep {
            reader.fault.get_or_insert(TOO_DEEP.into());
        }
        if self.recorded == Some(connection) && !self.merge_scene() {
            let ops = self.mirror.follow(&self.connections[&connection].page, &changes);
            self.commit(ops, self.now, etype);
        }
        let (length, open) = (bytes.len(), self.connections.get_mut(&connection));
        if let Some(Connection { early, .. }) = open {
            early.take_if(|(_, held)| *held + length > MAX_EARLY_BYTES);
            if let Some((frames, held)) = early {
                frames.push(frame);
                *held += length;
            }
        }
    }

    fn received(&mut self, connection: u64, frame: &[u8], reader: &mut FrameReader) {
        let Some(input) = reader.input(frame) else { return };
        let Some(ts_unit) = self.identify(connection, &input) else { return };
        let ahead = self.commands.stamps_ahead(connection, self.now);
        let sample = match self.inputs.sample(connection, input, ts_unit, self.now, ahead) {
            Ok(sample) => sample,
            Err(fault) => return reader.fault = Some(fault.into()),
        };
        if self.connections.len() > 1 {
            self.choose_page();
        }
        if !self.shared.options.skip.matches(&first_node(&sample.input.etype)) {
            match self.merge() {
                Some(backlog) => _ = backlog.inputs.insert(sample.node.clone(), sample),
                None => self.commit_input(&sample),
            }
        }
    }

    /// Models the page anew, if this input shows that it is not the client that vuer ships. Returns
    /// the unit of its stamps.
    fn identify(&mut self, connection: u64, input: &Input) -> Option<f64> {
        let (open, named) = (self.connections.get_mut(&connection)?, &self.shared.options.named);
        let is_init = input.etype == "INIT";
        let early = open.early.take_if(|_| is_init);
        let init = input.value.as_object().filter(|_| is_init);
        let Some(version) = init.and_then(|init| init.get("pkgVersion")?.as_str()) else {
            return Some(open.client.ts_unit);
        };
        if named.version.as_deref() != Some(&*version) {
            self.shared.status.warn_once(Warning::UntestedClient, || {
                format!(
                    "a page runs version {:?} of vuer's client, which the recorder is not tested \
                     with. The stored scene may differ from that page.",
                    String::from_iter(version.chars().take(40))
                )
            });
        }
        (open.client, open.page.quirks) = (named.clone(), named.quirks);
        if let Some((frames, _)) = early {
            open.page = start::page(named, frames.iter().map(|frame| (**frame).as_ref()));
            if self.recorded == Some(connection) {
                self.adopt_or_merge(connection);
            }
        }
        Some(named.ts_unit)
    }

    /// A mark should follow the scene of its moment, so it ends a backlog early, for as long as the
    /// queue is within twice its bound.
    fn mark(&mut self, label: String) {
        if self.shared.jobs.bytes() / 2 < self.shared.options.queue_bytes {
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
        if self.backlog.is_none() && self.shared.jobs.bytes() >= self.shared.options.queue_bytes {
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
            Input(Sample),
            Mark(String),
        }
        let Some(Backlog { merged, scene, inputs, marks, lost_marks, flush, .. }) =
            self.backlog.take()
        else {
            return;
        };
        let mut kept = Vec::from_iter(scene.map(|timestamp| (timestamp, Kept::Scene)));
        kept.extend(inputs.into_values().map(|sample| (sample.time, Kept::Input(sample))));
        kept.extend(marks.into_iter().map(|(timestamp, label)| (timestamp, Kept::Mark(label))));
        kept.sort_by(|(a, _), (b, _)| a.total_cmp(b));
        for (timestamp, kept) in kept {
            match kept {
                Kept::Scene => self.adopt(timestamp, "merged"),
                Kept::Input(sample) => self.commit_input(&sample),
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

    fn commit(&mut self, ops: Vec<Operation>, timestamp: Timestamp, description: &str) {
        for (ops, size) in into_messages(ops) {
            let options = options(timestamp).description(description);
            self.shared.jobs.push(Job::Commit(ops, options, timestamp), size.bytes);
        }
        if !self.mirror.addresses.is_empty() {
            self.shared.status.name_files(std::mem::take(&mut self.mirror.addresses), timestamp);
        }
    }

    fn commit_input(&mut self, sample: &Sample) {
        let ops = self.mirror.input(sample);
        self.commit(ops, sample.time, &sample.input.etype);
    }

    fn commit_mark(&self, timestamp: Timestamp, label: String) {
        let bytes = label.len();
        self.shared.jobs.push(Job::Mark(label, options(timestamp)), bytes);
    }
}
