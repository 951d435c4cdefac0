//! `scenelog log`.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use super::log_table::Table;
use crate::cli::prelude::{
    Access, Console, Outcome, Total, access, escape, preview, units, with_store,
};
use crate::export::json::write_entry;
use crate::{DictForm, Entries, Entry, Mark, Moment, OpType, Operation, Store, Time, Value};

type Print<'a> = &'a mut dyn FnMut(&Entry, &mut Console) -> Outcome;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  scenelog log run.scenelog --last 20
  scenelog log run.scenelog --last 5 --follow
  scenelog log run.scenelog --marks
  scenelog log run.scenelog --node arm --session robot
  scenelog log run.scenelog --node arm --path position --only-matching --json
  scenelog log run.scenelog --from 100 --to 200 --json")]
pub struct Log {
    /// The store's folder
    store: PathBuf,

    /// Only entries with an operation on this node; may be repeated
    #[arg(long, value_name = "KEY")]
    node: Vec<String>,

    /// Only entries with an operation on this property, of such a node; may be repeated
    #[arg(long, value_name = "NAME")]
    path: Vec<String>,

    /// Leave out the operations on other nodes and properties. With --json, a line has id, timestamp
    /// and ops in place of msg
    #[arg(short, long)]
    only_matching: bool,

    /// Only entries of this session; may be repeated
    #[arg(long, value_name = "ID")]
    session: Vec<String>,

    /// Only marks
    #[arg(long, conflicts_with_all = ["node", "path"])]
    marks: bool,

    /// Start with entry N
    #[arg(long, value_name = "N")]
    from: Option<u64>,

    /// End with entry N
    #[arg(long, value_name = "N")]
    to: Option<u64>,

    /// Only the last N of the entries that match
    #[arg(short = 'n', long, value_name = "N")]
    last: Option<usize>,

    /// Then wait, and list each entry that a writer adds, until Ctrl-C or the entry of --to
    #[arg(short, long)]
    follow: bool,

    /// List every operation of an entry, and do not cut long values
    #[arg(long)]
    full: bool,

    /// Print a line of JSON for each entry: position, msg, ack, deletedAt, description
    #[arg(long)]
    json: bool,
}

impl Log {
    pub fn run(mut self, console: &mut Console) -> Outcome {
        self.node.extend(self.marks.then(|| Mark::NODE.into()));
        let listed =
            with_store(&self.store, Access::Read, console, |s, console| self.show(s, console))?;
        if listed || self.json { Ok(()) } else { console.summary("no entries to list") }
    }

    /// Returns whether there was anything to list.
    fn show(&self, store: &Store, console: &mut Console) -> Outcome<bool> {
        let info = store.info();
        let (from, to) = (self.from.unwrap_or(1).max(1), self.to.unwrap_or(u64::MAX));
        if let Some(time) = [from, to].into_iter().find(|end| Time::looks_like_date(*end)) {
            store.positions_between(None, Some(Moment::Entry(time)))?;
        }
        let stored = from..=to.min(info.entries);
        let mut table = Table::new(*stored.end(), &info.have);
        let print = &mut |entry: &Entry, console: &mut Console| match self.json {
            true if self.only_matching => self.print_matching(entry, console),
            true => console.json_with(|json| write_entry(entry, None, json)),
            false => table.print(entry, self.describe(entry), console),
        };
        self.list(store, stored, print, console)?;
        if self.follow {
            self.follow(store, from..=to, print, console)?;
        }
        Ok(table.has_rows())
    }

    fn follow(
        &self,
        store: &Store,
        positions: RangeInclusive<u64>,
        print: Print,
        console: &mut Console,
    ) -> Outcome {
        console.progress.finish();
        let (mut follower, mut wait) = (store.follow(store.position())?, Duration::ZERO);
        while follower.position() < *positions.end() {
            if let Some(entry) = follower.recv_timeout(std::mem::take(&mut wait))? {
                if positions.contains(&entry.position) && self.matches(&entry) {
                    print(&entry, console)?;
                }
            } else {
                console.flush()?;
                console.check_reader()?;
                access::pass_on_warnings(store, console);
                wait = Duration::from_secs(1);
            }
        }
        Ok(())
    }

    /// As `matching`, for one entry.
    fn matches(&self, entry: &Entry) -> bool {
        let is_of = |id: &String| id == entry.message.session_id();
        ((self.node.is_empty() && self.path.is_empty()) || self.operations(entry).next().is_some())
            && (self.session.is_empty() || self.session.iter().any(is_of))
    }

    fn list(
        &self,
        store: &Store,
        positions: RangeInclusive<u64>,
        print: Print,
        console: &mut Console,
    ) -> Outcome {
        let (from, to) = positions.into_inner();
        console.progress.start("reading", Total::Entries(Some(to)));
        let Some(last) = self.last else {
            for entry in self.matching(store, from..=to) {
                let entry = entry?;
                console.progress.set(entry.position);
                print(&entry, console)?;
            }
            return Ok(());
        };
        // Searches back from the end, in ever longer spans.
        let (mut latest, mut end, mut span) = (VecDeque::new(), to, last as u64);
        while latest.len() < last && end >= from {
            let (start, mut found) = (from.max((end + 1).saturating_sub(span)), VecDeque::new());
            for entry in self.matching(store, start..=end) {
                found.push_back(entry?);
                found.drain(..found.len().saturating_sub(last - latest.len()));
            }
            found.append(&mut latest);
            (latest, end, span) = (found, start - 1, span.saturating_mul(2));
            console.progress.set(to - end);
        }
        latest.iter().try_for_each(|entry| print(entry, console))
    }

    fn matching(&self, store: &Store, positions: RangeInclusive<u64>) -> Entries {
        let mut entries = store.entries(positions);
        if !self.node.is_empty() {
            entries = entries.on_nodes(&self.node);
        }
        if !self.path.is_empty() {
            entries = entries.on_paths(&self.path);
        }
        if self.session.is_empty() { entries } else { entries.of_sessions(&self.session) }
    }

    fn operations<'a>(&'a self, entry: &'a Entry) -> impl Iterator<Item = &'a Operation> {
        let ops = entry.message.ops().iter();
        ops.filter(|op| self.node.is_empty() || self.node.iter().any(|key| key == op.key()))
            .filter(|op| self.path.is_empty() || self.path.iter().any(|path| op.names_path(path)))
    }

    /// It has no `msg`, since `append` would take a part of a message for the whole.
    fn print_matching(&self, entry: &Entry, console: &mut Console) -> Outcome {
        console.fields([
            ("position", entry.position.into()),
            ("id", entry.message.id().into()),
            ("timestamp", entry.message.timestamp().into()),
            ("ops", Value::Array(self.operations(entry).map(DictForm::to_value).collect())),
            ("deletedAt", entry.deleted_at.into()),
        ])
    }

    /// The last column: one line, or with `--full` one for each operation.
    fn describe(&self, entry: &Entry) -> Vec<String> {
        let ops = entry.message.ops();
        let shown = self.operations(entry).take(if self.full { usize::MAX } else { 1 });
        let mut lines = Vec::from_iter(shown.map(|op| operation(op, self.full)));
        let all = if self.only_matching { self.operations(entry).count() } else { ops.len() };
        let mut more = all - lines.len();
        // The first mark also makes the node that holds them.
        let is_on_marks =
            !self.full && ops.len() <= 2 && ops.iter().all(|op| op.key() == Mark::NODE);
        if let Some(label) = ops.last().filter(|_| is_on_marks).and_then(Operation::mark_label) {
            (lines, more) = (vec![format!("mark {}", preview::value(&label.into(), true))], 0);
        }
        if lines.is_empty() {
            lines.push("(no operations)".into());
        }
        let first = &mut lines[0];
        if more > 0 {
            *first += &format!("  (+{} more)", units::number(more as u64));
        }
        if entry.deleted_at.is_some() {
            *first += "  [undone]";
        }
        if !entry.ack {
            *first += "  [unacknowledged]";
        }
        if let Some(description) = &entry.description {
            *first += &format!("  # {description}");
        }
        lines
    }
}

fn operation(op: &Operation, full: bool) -> String {
    let (otype, key) = (op.otype(), escape::name(op.key()));
    let mut text = match otype {
        _ if otype.is_meta() => {
            format!("{otype} {}", escape::name(op.target().unwrap_or_default()))
        }
        _ if otype.is_structural() => format!("{otype} {key}"),
        _ => format!("{otype} {key} {}", escape::name(op.path())),
    };
    if otype == OpType::NodeMove {
        let parent = op.parent_key().filter(|key| !key.is_empty());
        text += &format!(" to {}", parent.map_or("(the root)".into(), escape::name));
    } else if matches!(otype, OpType::NodeInsert | OpType::NodeReplace) {
        text.extend(op.tag().map(|tag| format!(" <{}>", escape::name(tag))));
        text.extend(op.parent_key().map(|parent| format!(" under {}", escape::name(parent))));
    }
    if !op.value().is_null() {
        text += &format!(" {}", preview::value(op.value(), full));
    }
    text
}
