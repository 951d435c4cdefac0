//! Downloading the log in order, some way ahead of what the caller has asked for.

use std::collections::VecDeque;
use std::sync::Arc;

use super::round::Round;
use crate::error::Result;
use crate::ledger::LogTip;
use crate::ledger::link::Digest;
use crate::limits::MAX_MESSAGE_BYTES;
use crate::message::Message;
use crate::remote::format::batch::{Batch, batch_name};
use crate::remote::format::log::{LogObject, log_name};
use crate::remote::format::values::{IncomingBlobs, references};
use crate::remote::transport::{Bucket, Task};
use crate::store::state::State;

const MOST_OBJECTS_AHEAD: u64 = 16;
/// Each of these batches is in memory, with its blobs.
const BATCHES_AHEAD: usize = 4;

enum Source {
    Batch(Digest),
    /// The messages inside a log object.
    Inline(LogTip, Vec<u8>),
}

/// The checked messages of one batch. Those that the store may need have their blobs resolved.
pub(super) struct Downloaded {
    pub(super) messages: Vec<Message>,
    /// The log object that these messages complete, if any.
    pub(super) tip: Option<LogTip>,
}

/// Only the messages that `state` lacks need their blobs.
async fn load(bucket: &Bucket, source: Source, state: &State) -> Result<Downloaded> {
    let (name, mut messages, tip) = match source {
        Source::Batch(digest) => (batch_name(&digest), Batch::get(bucket, digest).await?, None),
        Source::Inline(tip, bytes) => {
            let name = log_name(tip.number);
            let messages = Batch::decode(&bytes).map_err(|cause| bucket.damaged(&name, cause))?;
            (name, messages, Some(tip))
        }
    };
    let needs = |it: &Message| it.has_refs() && !state.ledger.ids.contains(it.parsed_id());
    let wanted = references(messages.iter().filter(|message| needs(message)));
    if wanted.values().copied().fold(0, u64::saturating_add) > 2 * MAX_MESSAGE_BYTES as u64 {
        return Err(bucket.damaged(&name, "its large values are past the limit of 128 MiB"));
    }
    if !wanted.is_empty() {
        let blobs = IncomingBlobs::download(bucket, &state.log.resolver().values, wanted).await?;
        for message in messages.iter_mut().filter(|message| needs(message)) {
            *message = blobs.resolve(message.clone()).map_err(|e| bucket.damaged(&name, e))?;
        }
    }
    Ok(Downloaded { messages, tip })
}

#[derive(Default)]
pub(super) struct LogReader {
    /// The number that it began after, and the last object that it has read.
    start: u64,
    tip: LogTip,
    /// The number of the log's last object, if a listing has just shown it.
    end: Option<u64>,
    has_ended: bool,
    /// The pipeline: log objects on their way, their batches yet to be asked for, and batches on their way.
    objects: VecDeque<Task<Option<(LogTip, LogObject)>>>,
    sources: VecDeque<Source>,
    loading: VecDeque<Result<Task<Downloaded>>>,
}

impl LogReader {
    /// Reads the objects after `tip`, up to `end` or else until one is not there.
    pub(super) fn new(tip: LogTip, end: Option<u64>) -> Self {
        Self { start: tip.number, tip, end, ..Self::default() }
    }

    /// Queues the batches of the next log object. Returns false if there is none.
    fn read_object(&mut self, round: &mut Round) -> Result<bool> {
        let (done, name) = (self.tip.number, log_name(self.tip.number + 1));
        // A wrong guess costs a request, so an idle poll makes only one.
        let likely = self.end.map_or(1 + (done - self.start) / 4, |end| end.saturating_sub(done));
        for ahead in self.objects.len() as u64..likely.min(MOST_OBJECTS_AHEAD) {
            let get = async move |it: Arc<Bucket>| LogObject::get(&it, done + 1 + ahead).await;
            self.objects.push_back(round.context.network.start(get));
        }
        let Some(task) = self.objects.pop_front() else { return Ok(false) };
        let Some((tip, object)) = round.wait(task)? else {
            return if self.end.is_some() { Err(round.bucket().missing(&name)) } else { Ok(false) };
        };
        if object.previous != self.tip.digest {
            let cause =
                "it does not follow the object before it, so one of them is from another log";
            return Err(round.bucket().damaged(&name, cause));
        }
        self.sources.extend(object.batches.into_iter().map(Source::Batch));
        self.sources.push_back(Source::Inline(tip, object.inline));
        self.tip = tip;
        Ok(true)
    }

    /// An error is returned only after all the sound batches before it.
    pub(super) fn next(&mut self, round: &mut Round) -> Result<Option<Downloaded>> {
        while self.loading.len() < BATCHES_AHEAD {
            if let Some(source) = self.sources.pop_front() {
                let state = round.head();
                let load = async move |it: Arc<Bucket>| load(&it, source, &state).await;
                self.loading.push_back(Ok(round.context.network.start(load)));
            } else if self.has_ended {
                break;
            } else {
                let found = self.read_object(round);
                self.has_ended = !matches!(found, Ok(true));
                self.loading.extend(found.err().map(Err));
            }
        }
        self.loading.pop_front().map(|task| round.wait(task?)).transpose()
    }
}
