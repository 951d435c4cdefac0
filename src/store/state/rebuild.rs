//! Builds a window by replaying every node from history.

use std::collections::VecDeque;
use std::iter::Peekable;

use super::log::Log;
use super::past::Floor;
use super::sorted::Sorted;
use crate::apply::Note;
use crate::error::Result;
use crate::ledger::Ledger;
use crate::message::{Message, SortKey};
use crate::order::window::{HEAVY_MARGIN, LONGEST_MARGIN};
use crate::order::{Notes, UndoFlags, Window};

/// The bytes of messages that are kept for writers who are a little late.
const SHORT_MARGIN: u64 = 256 << 10;
/// A running replay gives up once it holds more messages or notes than this.
const MAX_HELD: usize = 1 << 16;

/// A window that is being built. It takes messages in order. The last ones, its margin, become the
/// window's messages, and the earlier ones are applied to its floor.
struct Rebuild<'a> {
    floor: Floor<'a>,
    /// The least key of the change that needs this replay.
    reach: Option<SortKey>,
    /// Each message with its size, blobs included.
    margin: VecDeque<(Message, u64)>,
    /// The bytes of the margin, and how many of those are in blobs that have not been read.
    weight: u64,
    unread: u64,
    /// The bytes of the messages from `reach` on.
    depth: u64,
}

impl<'a> Rebuild<'a> {
    /// Also returns the entries to give to `take`.
    fn new(
        log: &'a Log,
        undos: &UndoFlags,
        position: u64,
        reach: Option<&SortKey>,
    ) -> Result<(Self, Sorted)> {
        let floor = Floor::nearest(log, undos, position, |graph| graph.cut.as_ref() < reach)?;
        let (entries, reach) = (Sorted::new(log, floor.cut.as_ref(), position), reach.cloned());
        let margin = VecDeque::new();
        Ok((Self { floor, reach, margin, weight: 0, unread: 0, depth: 0 }, entries))
    }

    fn is_changed(&self, message: &Message) -> bool {
        self.reach.as_ref().is_some_and(|reach| message.key() >= reach)
    }

    /// The key of the last message that it has taken.
    fn last(&self) -> Option<&SortKey> {
        self.margin.back().map(|(message, _)| message.key()).or(self.floor.cut.as_ref())
    }

    fn take(&mut self, message: Message, undos: &UndoFlags, notes: Notes) -> Result<()> {
        let unread = |message: &Message, size: u64| size - message.size().min(size);
        let size = message.full_size().min(u32::MAX.into());
        (self.weight, self.unread) = (self.weight + size, self.unread + unread(&message, size));
        self.depth += if self.is_changed(&message) { size } else { 0 };
        self.margin.push_back((message, size));
        // No window could cover a change that deep.
        let most = if self.depth > LONGEST_MARGIN { SHORT_MARGIN } else { LONGEST_MARGIN };
        // A window's messages must be resolved, so it keeps few that have unread blobs.
        while let Some((first, size)) = self.margin.front()
            && (self.weight > most || (self.unread > HEAVY_MARGIN && !self.is_changed(first)))
        {
            (self.weight, self.unread) = (self.weight - size, self.unread - unread(first, *size));
            self.floor.take(first, undos, notes)?;
            self.margin.pop_front();
        }
        Ok(())
    }

    fn finish(self, undos: &UndoFlags, notes: Notes) -> Result<Window> {
        let (resolver, mut window) = (self.floor.log.resolver(), self.floor.into_window()?);
        let margin = self.margin.into_iter().map(|(message, _)| resolver.message(message));
        window.extend(margin.collect::<Result<_>>()?, undos, notes);
        window.remember_rewind(self.depth);
        self.reach.inspect(|_| window.remember_need_for_history());
        Ok(window)
    }
}

/// The window at `position`, given the `undos` of that moment. `reach` is the least key of the
/// change that needs the replay. Without one, the replay starts from the base.
pub(crate) fn from_history(
    log: &Log,
    undos: &UndoFlags,
    position: u64,
    reach: Option<&SortKey>,
    notes: Notes,
) -> Result<Window> {
    let (mut rebuild, mut entries) = Rebuild::new(log, undos, position, reach)?;
    entries.try_for_each(|record| rebuild.take(record?.with_refs().message, undos, notes))?;
    rebuild.finish(undos, notes)
}

/// A replay that keeps up with a stream of new messages, so that they need not be read back from
/// history. That works as long as the stream is roughly in message order.
pub(crate) struct RunningReplay<'a> {
    /// The ledger from before the stream.
    ledger: &'a Ledger,
    rebuild: Rebuild<'a>,
    old: Peekable<Sorted>,
    /// The new messages that the next batch may still overtake, in order.
    held: Vec<Message>,
    /// The notes on new messages. They are reported only if the replay gets to the end.
    notes: Vec<(Message, usize, Note)>,
}

impl<'a> RunningReplay<'a> {
    /// `reach` is the least key that the first batch changes.
    pub(crate) fn new(
        log: &'a Log,
        undos: &UndoFlags,
        ledger: &'a Ledger,
        reach: &SortKey,
    ) -> Result<Self> {
        let (rebuild, old) = Rebuild::new(log, undos, ledger.count, Some(reach))?;
        Ok(Self { ledger, rebuild, old: old.peekable(), held: Vec::new(), notes: Vec::new() })
    }

    /// Replays the old and new messages that sort before `end`, or all if that is `None`.
    fn advance(&mut self, end: Option<&SortKey>, undos: &UndoFlags) -> Result<()> {
        let Self { ledger, rebuild, old, held, notes } = self;
        let notes = &mut |message: &Message, index, note: Option<Note>| {
            let note = note.filter(|_| !ledger.ids.contains(message.parsed_id()));
            notes.extend(note.map(|note| (message.clone(), index, note)));
        };
        let due = held.partition_point(|message| end.is_none_or(|end| message.key() < end));
        for new in held.drain(..due).map(Some).chain([None]) {
            let end = new.as_ref().map(Message::key).or(end);
            let is_due = |key: &SortKey| end.is_none_or(|end| key < end);
            while let Some(record) =
                old.next_if(|next| next.as_ref().map_or(true, |r| is_due(r.key())))
            {
                rebuild.take(record?.with_refs().message, undos, notes)?;
            }
            new.map(|new| rebuild.take(new, undos, notes)).transpose()?;
        }
        Ok(())
    }

    /// Takes a batch that changes nothing before `reach`. `undos` must include its undo flags.
    /// Returns `None` if it gives up.
    pub(crate) fn take(
        mut self,
        batch: impl Iterator<Item = Message>,
        reach: &SortKey,
        undos: &UndoFlags,
    ) -> Result<Option<Self>> {
        if Some(reach) <= self.rebuild.last() {
            return Ok(None);
        }
        self.advance(Some(reach), undos)?;
        let weight: u64 = self.held.iter().map(Message::size).sum();
        if self.held.len().max(self.notes.len()) > MAX_HELD || weight > LONGEST_MARGIN {
            return Ok(None);
        }
        self.held.extend(batch);
        self.held.sort_by(Message::law_order);
        Ok(Some(self))
    }

    pub(crate) fn finish(mut self, undos: &UndoFlags, notes: Notes) -> Result<Window> {
        self.advance(None, undos)?;
        self.notes.iter().for_each(|(message, index, note)| notes(message, *index, Some(*note)));
        self.rebuild.finish(undos, notes)
    }
}
