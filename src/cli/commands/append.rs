//! `scenelog append`.

use std::io::IsTerminal;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::cli::input::{Input, InputName};
use crate::cli::late::LateStream;
use crate::cli::parser::{Batch, Location, Parser};
use crate::cli::prelude::{
    Access, Console, Failure, Outcome, Total, access, escape, units, with_store,
};
use crate::{Error, Message, Note, Receipt, Store};

/// How many warnings are spelled out before the rest are only counted.
const WARNINGS: u64 = 5;
/// Late input from a pipe waits for more: this long, or twice the time that the last took to store.
const LEAST_WAIT: Duration = Duration::from_millis(20);

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  scenelog append run.scenelog messages.jsonl
  recorder | scenelog append run.scenelog --ack > stored-ids.txt

The input's form is detected: JSON Lines, a JSON array, objects one after another, or MessagePack.
A bad message stops the command, and those before it stay stored. A message that is already stored
is passed over, so it is always safe to run the command again.")]
pub struct Append {
    /// The store's folder; created if there is none
    store: PathBuf,

    /// The messages; `-` is standard input
    #[arg(default_value = "-")]
    file: PathBuf,

    /// Print each message's id once it is durable, duplicates too
    #[arg(long)]
    ack: bool,

    /// Put at most N messages in one commit
    #[arg(long, value_name = "N")]
    batch: Option<NonZeroUsize>,

    /// Print the summary as JSON, on standard output
    #[arg(long, conflicts_with = "ack")]
    json: bool,

    /// Warn of every operation that did not simply take effect, not only the first few
    #[arg(short, long)]
    verbose: bool,
}

#[derive(Default)]
struct Tally {
    stored: u64,
    duplicates: u64,
    skipped: u64,
    warnings: u64,
}

/// One run of the command, once the store is open.
struct Appender<'a> {
    store: &'a Store,
    console: &'a mut Console,
    name: &'a InputName,
    tally: &'a mut Tally,
    ack: bool,
    verbose: bool,
}

fn prefix(at: Option<Location>) -> String {
    at.map_or_else(String::new, |at| format!("{at}: "))
}

impl Append {
    pub fn run(self, console: &mut Console) -> Outcome {
        let Input { stream, name, length } = Input::open(&self.file)?;
        if self.file.as_os_str() == "-" && std::io::stdin().is_terminal() {
            console.progress.disable();
        }
        let parser = Parser::start(stream)
            .map_err(|e| Failure::new(format!("cannot start a thread: {e}")))?;

        // The wrong file must not leave an empty store behind. A pipe may stay silent for long,
        // and its user wants to know at once whether the store opens.
        let batch = if length.is_some() { parser.take()? } else { Batch::default() };
        if let ([], Some(Err(error))) = (&batch.messages[..], &batch.end) {
            return Err(name.blame(error.clone()));
        }

        let (mut tally, mut entries) = (Tally::default(), None);
        let outcome = with_store(&self.store, Access::Create, console, |store, console| {
            console.progress.start("appending", Total::Bytes(length));
            let (name, tally, Self { ack, verbose, .. }) = (&name, &mut tally, &self);
            let mut appender =
                Appender { store, console, name, tally, ack: *ack, verbose: *verbose };
            let outcome = appender.store_all(&parser, batch, self.batch, length.is_some());
            entries = Some(store.position());
            outcome
        });
        let Some(entries) = entries else { return outcome };
        outcome.and(self.summarise(&tally, entries, console))
    }

    fn summarise(&self, tally: &Tally, entries: u64, console: &mut Console) -> Outcome {
        if tally.warnings > WARNINGS && !self.verbose {
            let more = units::number(tally.warnings - WARNINGS);
            console.warn(format_args!("and {more} more, which --verbose would have listed"));
        }
        if self.json {
            return console.fields([
                ("stored", tally.stored.into()),
                ("duplicates", tally.duplicates.into()),
                ("skippedOperations", tally.skipped.into()),
                ("entries", entries.into()),
            ]);
        }
        console.summary(format_args!(
            "stored {}, {}, {}; the store has {}",
            units::count(tally.stored, "message"),
            units::count(tally.duplicates, "duplicate"),
            units::count(tally.skipped, "skipped operation"),
            units::count(entries, "entry"),
        ))
    }
}

impl Appender<'_> {
    fn store_all(
        &mut self,
        parser: &Parser,
        mut batch: Batch,
        per_commit: Option<NonZeroUsize>,
        is_file: bool,
    ) -> Outcome {
        let (mut bytes, mut last_took) = (0, Duration::ZERO);
        loop {
            let is_late = per_commit.is_none() && batch.end.is_none() && self.is_late(&batch);
            let allowed = if is_file { Duration::MAX } else { LEAST_WAIT.max(2 * last_took) };
            let (start, mut wait_left) = (Instant::now(), allowed);
            while is_late
                && !(batch.is_full() || batch.end.is_some() || wait_left.is_zero())
                && let Some(more) = parser.take_within(&mut wait_left)
            {
                batch.extend(more);
            }
            let end = if is_late && batch.is_full() && batch.end.is_none() {
                let mut late = LateStream::new(parser, batch, wait_left);
                self.stream(&mut late, bytes)?;
                (bytes, wait_left) = (bytes + late.bytes, late.wait_left);
                late.end
            } else {
                let (size, all) =
                    (per_commit.map_or(usize::MAX, usize::from), batch.messages.len());
                for (index, messages) in batch.messages.chunks(size).enumerate() {
                    self.commit(messages)?;
                    let done = (index * size + messages.len()) as u64;
                    self.console.progress.set(bytes + batch.bytes * done / all as u64);
                }
                bytes += batch.bytes;
                batch.end
            };
            if is_late {
                last_took = start.elapsed().saturating_sub(allowed - wait_left);
            }
            match end {
                Some(end) => return end.map_err(|error| self.name.blame(error)),
                None => batch = parser.take()?,
            }
        }
    }

    fn is_late(&self, batch: &Batch) -> bool {
        self.store.needs_replay(batch.messages.iter().map(|(message, _)| message))
    }

    /// Stores `late`, up to any conflict. `bytes` is how much input came before it.
    fn stream(&mut self, late: &mut LateStream, bytes: u64) -> Outcome {
        let (store, before, ack) = (self.store, self.store.position(), self.ack);
        let (set_progress, mut ids) = (self.console.progress.setter(), String::new());
        let messages = std::iter::from_fn(|| {
            let message = late.next()?;
            if ack {
                ids.extend([&*escape::name(message.id()), "\n"]);
            }
            if late.count.is_multiple_of(1024) {
                set_progress(bytes + late.bytes, None);
            }
            Some(Ok(message))
        });
        let outcome = store.append_stream_with(messages, |message, index, note| {
            self.note(None, message, index, note)
        });
        let (taken, outcome) = match outcome {
            Ok(_) => (late.count, Ok(())),
            Err(conflict @ Error::Conflict { index, .. }) => {
                (index as u64, Err(self.blame(late.location(index as u64), &conflict)))
            }
            Err(error) => return Err(error.into()),
        };
        access::pass_on_warnings(store, self.console);
        self.tally.stored += store.position() - before;
        self.tally.duplicates += taken.saturating_sub(store.position() - before);
        self.acknowledge(ids.lines().take(taken as usize)).and(outcome)
    }

    fn blame(&self, at: Option<Location>, conflict: &Error) -> Failure {
        Failure::new(format_args!("{}: {}{conflict}", self.name, prefix(at)))
    }

    /// Stores `messages` in one commit, or those of them that come before a conflict.
    fn commit(&mut self, messages: &[(Message, Location)]) -> Outcome {
        match self.store.append_batch(messages.iter().map(|(message, _)| message.clone())) {
            Ok(receipts) => {
                access::pass_on_warnings(self.store, self.console);
                self.acknowledge(messages.iter().map(|(message, _)| escape::name(message.id())))?;
                receipts.iter().zip(messages).for_each(|(r, (_, at))| self.count(r, *at));
                Ok(())
            }
            Err(conflict @ Error::Conflict { index, .. }) if index < messages.len() => {
                self.commit(&messages[..index])?;
                Err(self.blame(Some(messages[index].1), &conflict))
            }
            Err(error) => Err(error.into()),
        }
    }

    fn acknowledge(&mut self, mut ids: impl Iterator<Item = impl AsRef<str>>) -> Outcome {
        if !self.ack {
            return Ok(());
        }
        match ids.try_for_each(|id| self.console.line(id)).and_then(|()| self.console.flush()) {
            // To stop here, quietly, would pass for having stored everything.
            Err(Failure::ClosedPipe) => {
                self.console.warn("standard output is closed; storing the rest without --ack");
                self.ack = false;
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn count(&mut self, receipt: &Receipt, at: Location) {
        let (message, at) = (&receipt.message, Some(at));
        if receipt.is_duplicate() {
            self.tally.duplicates += 1;
            if receipt.rounded {
                self.warn(at, message, || Note::Rounded.to_string());
            }
            return;
        }
        self.tally.stored += 1;
        receipt.notes.iter().for_each(|(index, note)| self.note(at, message, *index, *note));
    }

    fn note(&mut self, at: Option<Location>, message: &Message, index: usize, note: Note) {
        self.tally.skipped += u64::from(matches!(note, Note::Skipped(_)));
        let op = &message.ops()[index];
        self.warn(at, message, || {
            format!("ops[{index}]: {} on {:?}: {note}", op.otype(), op.key())
        });
    }

    fn warn(&mut self, at: Option<Location>, message: &Message, what: impl FnOnce() -> String) {
        self.tally.warnings += 1;
        if self.verbose || self.tally.warnings <= WARNINGS {
            self.console.warn(format_args!("{}message {:?}: {}", prefix(at), message.id(), what()));
        }
    }
}
