//! `scenelog append`.

use std::io::IsTerminal;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use scenelog::{Error, Message, Note, Receipt, Store};

use super::feed::{Batch, Feed, Place};
use super::input::{Input, Origin};
use super::{Access, Console, Extent, Failure, Outcome, access, escape, units, with_store};

/// How many warnings are spelled out before the rest are only counted.
const WARNINGS: u64 = 5;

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
    origin: &'a Origin,
    tally: &'a mut Tally,
    ack: bool,
    verbose: bool,
}

impl Append {
    pub fn run(self, console: &mut Console) -> Outcome {
        let Input { stream, origin, length } = Input::open(&self.file)?;
        if self.file.as_os_str() == "-" && std::io::stdin().is_terminal() {
            console.progress.disable();
        }
        let feed =
            Feed::start(stream).map_err(|e| Failure::new(format!("cannot start a thread: {e}")))?;
        let next = || feed.take().ok_or_else(|| Failure::new("the parser stopped unexpectedly"));

        // The wrong file must not leave an empty store behind. A pipe may stay silent for long,
        // and its user wants to know at once whether the store opens.
        let mut batch = if length.is_some() { next()? } else { Batch::default() };
        if let ([], Some(Err(error))) = (&batch.messages[..], &batch.end) {
            return Err(origin.blame(error.clone()));
        }

        let (mut tally, mut entries) = (Tally::default(), None);
        let outcome = with_store(&self.store, Access::Create, console, |store, console| {
            console.progress.start("appending", Extent::Bytes(length));
            let (origin, tally, Self { ack, verbose, .. }) = (&origin, &mut tally, &self);
            let mut appender =
                Appender { store, console, origin, tally, ack: *ack, verbose: *verbose };
            let mut bytes = 0;
            let mut store_all = || loop {
                let per_commit = self.batch.map_or(usize::MAX, NonZeroUsize::get);
                let (commits, all) = (batch.messages.chunks(per_commit), batch.messages.len());
                for (index, messages) in commits.enumerate() {
                    appender.commit(messages)?;
                    let done = (index * per_commit + messages.len()) as u64;
                    appender.console.progress.set(bytes + batch.bytes * done / all as u64);
                }
                bytes += batch.bytes;
                match std::mem::take(&mut batch).end {
                    Some(end) => return end.map_err(|error| origin.blame(error)),
                    None => batch = next()?,
                }
            };
            let outcome = store_all();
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
    /// Stores `messages` in one commit, or those of them that come before a conflict.
    fn commit(&mut self, messages: &[(Message, Place)]) -> Outcome {
        match self.store.append_batch(messages.iter().map(|(message, _)| message.clone())) {
            Ok(receipts) => {
                access::pass_on_warnings(self.store, self.console);
                self.acknowledge(messages)?;
                receipts.iter().zip(messages).for_each(|(r, (_, place))| self.count(r, *place));
                Ok(())
            }
            Err(conflict @ Error::Conflict { index, .. }) if index < messages.len() => {
                self.commit(&messages[..index])?;
                Err(Failure::new(format_args!(
                    "{}: {}: {conflict}",
                    self.origin, messages[index].1
                )))
            }
            Err(error) => Err(error.into()),
        }
    }

    fn acknowledge(&mut self, messages: &[(Message, Place)]) -> Outcome {
        if !self.ack {
            return Ok(());
        }
        let mut ids = messages.iter().map(|(message, _)| escape::name(message.id()));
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

    fn count(&mut self, receipt: &Receipt, place: Place) {
        let message = &receipt.message;
        if receipt.is_duplicate() {
            self.tally.duplicates += 1;
            if receipt.rounded {
                self.warn(place, message, || Note::Rounded.to_string());
            }
            return;
        }
        self.tally.stored += 1;
        if receipt.behind_base {
            self.warn(place, message, || "it sorts before the base, so it applies on top".into());
        }
        for (index, note) in &receipt.notes {
            self.tally.skipped += u64::from(matches!(note, Note::Skipped(_)));
            let op = &message.ops()[*index];
            self.warn(place, message, || {
                format!("ops[{index}]: {} on {:?}: {note}", op.otype(), op.key())
            });
        }
    }

    fn warn(&mut self, place: Place, message: &Message, what: impl FnOnce() -> String) {
        self.tally.warnings += 1;
        if self.verbose || self.tally.warnings <= WARNINGS {
            self.console.warn(format_args!("{place}: message {:?}: {}", message.id(), what()));
        }
    }
}
