//! Reading a remote's log in order, some way ahead of what is asked for.

use std::collections::VecDeque;
use std::sync::Arc;

use super::batch::Batch;
use super::objects::{Kind, Sealed, Step, hashed_name, log_name};
use super::round::Round;
use super::transport::{Bucket, Task};
use super::values::{Incoming, references};
use crate::error::Result;
use crate::ledger::link::{Digest, LogTip};
use crate::limits::MAX_MESSAGE_BYTES;
use crate::message::Message;
use crate::store::state::State;

const MOST_STEPS_AHEAD: u64 = 16;
/// Each is in memory, with its large values.
const BATCHES_AHEAD: usize = 4;

enum Source {
    Object(Digest),
    /// The messages in the log's object with this number.
    Step(u64, Vec<u8>),
}

/// Some messages, checked. Those that the store may need are whole, and the others may be thin.
pub(super) struct Delivery {
    pub(super) messages: Vec<Message>,
    /// Of the log's object, if they are its last.
    pub(super) tip: Option<LogTip>,
}

/// `state` tells which messages need their large values. None does unless the store `takes` any.
async fn load(bucket: &Bucket, source: Source, state: &State, takes: bool) -> Result<Vec<Message>> {
    let (name, messages) = match source {
        Source::Step(number, bytes) => (log_name(number), Batch::decode(&bytes)),
        Source::Object(digest) => {
            let name = hashed_name("batches", &digest);
            let object = Sealed::named(bucket, &name, Kind::Batch, &digest).await?;
            (name, Batch::decode(object.payload()))
        }
    };
    let messages = messages.map_err(|cause| bucket.damaged(&name, cause))?;
    let is_needed =
        |m: &Message| takes && m.has_refs() && !state.ledger.ids.contains(m.parsed_id());
    let wanted = references(messages.iter().filter(|message| is_needed(message)));
    if wanted.is_empty() {
        return Ok(messages);
    }
    if wanted.values().fold(0, |sum, size| size.saturating_add(sum)) > 2 * MAX_MESSAGE_BYTES as u64
    {
        return Err(bucket.damaged(&name, "its large values are past the limit of 128 MiB"));
    }
    let values = Incoming::download(bucket, &state.log.resolver().values, wanted).await?;
    let fill = |message| if is_needed(&message) { values.message(message) } else { Ok(message) };
    messages.into_iter().map(fill).collect::<Result<_>>().map_err(|e| bucket.damaged(&name, e))
}

pub(super) struct Reader {
    /// Where it began, and the last object that it has read.
    start: u64,
    tip: LogTip,
    /// The last object that a listing has just shown, if there was one.
    end: Option<u64>,
    has_ended: bool,
    steps: VecDeque<Task<Option<(Step, LogTip)>>>,
    listed: VecDeque<(Source, Option<LogTip>)>,
    loading: VecDeque<Result<Task<Delivery>>>,
}

impl Reader {
    /// Of the objects after `tip`: up to `end`, or else until one is not there.
    pub(super) fn new(tip: LogTip, end: Option<u64>) -> Self {
        let (steps, listed, loading) = Default::default();
        Self { start: tip.number, tip, end, has_ended: false, steps, listed, loading }
    }

    /// Lists the batches of the next object. Returns false if there is none.
    fn step(&mut self, round: &mut Round) -> Result<bool> {
        // A guess that fails costs a request, so an idle poll makes only one.
        let likely = self.end.map_or(1 + (self.tip.number - self.start) / 4, |end| {
            end.saturating_sub(self.tip.number)
        });
        for ahead in self.steps.len() as u64..likely.min(MOST_STEPS_AHEAD) {
            let number = self.tip.number + 1 + ahead;
            let get = async move |bucket: Arc<Bucket>| Step::get(&bucket, number).await;
            self.steps.push_back(round.course.network.start(get));
        }
        let (Some(task), name) = (self.steps.pop_front(), log_name(self.tip.number + 1)) else {
            return Ok(false);
        };
        let Some((step, tip)) = round.wait(task)? else {
            return if self.end.is_some() { Err(round.bucket().missing(&name)) } else { Ok(false) };
        };
        if step.previous != self.tip.digest {
            let cause =
                "it does not follow the object before it, so one of them is from another log";
            return Err(round.bucket().damaged(&name, cause));
        }
        self.listed.extend(step.batches.into_iter().map(|digest| (Source::Object(digest), None)));
        self.listed.push_back((Source::Step(tip.number, step.own), Some(tip)));
        self.tip = tip;
        Ok(true)
    }

    /// An error comes after all that is sound before it.
    pub(super) fn next(&mut self, round: &mut Round) -> Result<Option<Delivery>> {
        while self.loading.len() < BATCHES_AHEAD {
            if let Some((source, tip)) = self.listed.pop_front() {
                let (state, takes) = (round.head(), !round.is_upload_only());
                self.loading.push_back(Ok(round.course.network.start(async move |bucket| {
                    Ok(Delivery { messages: load(&bucket, source, &state, takes).await?, tip })
                })));
            } else if self.has_ended {
                break;
            } else {
                let stepped = self.step(round);
                self.has_ended = !matches!(stepped, Ok(true));
                self.loading.extend(stepped.err().map(Err));
            }
        }
        self.loading.pop_front().map(|task| round.wait(task?)).transpose()
    }
}
