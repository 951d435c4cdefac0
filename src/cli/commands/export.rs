//! `scenelog export`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use crate::cli::input::Input;
use crate::cli::prelude::{Access, Console, Failure, Outcome, Total, divergence, with_store};
use crate::cli::unreadable::Unreadable;
use crate::{
    DictForm, Message, OperationMeta, SceneGraph, Store, Value, VectorClock, generate_message_id,
    rebuild_graph,
};

#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  scenelog export run.scenelog > messages.jsonl
  scenelog export run.scenelog --format state --session robot > state.json
  scenelog export run.scenelog --format mcap > run.mcap
  scenelog export a.scenelog --since "$(scenelog info b.scenelog --json)" | scenelog append b.scenelog"#)]
pub struct Export {
    /// The store's folder
    store: PathBuf,

    /// What to write
    #[arg(long, value_enum, default_value_t = Format::Jsonl)]
    format: Format,

    /// The client that `--format state` describes
    #[arg(long, value_name = "ID", required_if_eq("format", "state"))]
    session: Option<String>,

    /// Only the messages that a peer lacks: its `have` or whole `info --json`, as JSON or in a file
    #[arg(long, value_name = "HAVE")]
    since: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// The messages in arrival order, a line of JSON each
    #[value(alias = "json")]
    Jsonl,
    /// The same as a MessagePack stream
    Msgpack,
    /// The current graph with its clocks, as vuer's Snapshot dict
    Snapshot,
    /// The base and the journal, as vuer's ClientState dict
    State,
    /// The scene, numbers, images and the messages, as an MCAP file for Foxglove or Rerun
    Mcap,
}

impl Export {
    pub fn run(self, console: &mut Console) -> Outcome {
        self.check_call()?;
        let have = self.since.as_deref().map(read_have).transpose()?;
        with_store(&self.store, Access::Read, console, |store, console| {
            console.progress.spin("exporting");
            if matches!(self.format, Format::Snapshot | Format::State)
                && let Some(text) = divergence::text(&store.info().divergences)
            {
                console.warn(format_args!("{text}; a store that imports this will not say so"));
            }
            match (self.format, &self.session, have) {
                (Format::Snapshot, ..) => write_snapshot(store, console),
                #[cfg(feature = "mcap")]
                (Format::Mcap, ..) => write_mcap(store, console),
                (_, Some(session), _) => write_state(store, session, console),
                (.., Some(have)) => self.write(store.messages_since(&have)?, None, console),
                (.., None) => self.write_all(store, console),
            }
        })
    }

    fn check_call(&self) -> Outcome {
        if self.session.is_some() && self.format != Format::State {
            return Err(Failure::wrong_call("--session goes only with --format state")
                .advise("`scenelog log --session ID --json` gives one session's entries"));
        }
        if self.since.is_some() && !matches!(self.format, Format::Jsonl | Format::Msgpack) {
            return Err(Failure::wrong_call("--since goes only with --format jsonl or msgpack"));
        }
        if self.format == Format::Mcap && !cfg!(feature = "mcap") {
            return Err(Failure::without_feature("MCAP"));
        }
        let binary = match self.format {
            Format::Msgpack => "MessagePack",
            Format::Mcap => "MCAP",
            _ => return Ok(()),
        };
        if io::stdout().is_terminal() {
            let cause = format!("{binary} is binary, and the output is a terminal");
            return Err(Failure::wrong_call(cause).advise("send it to a file or a pipe"));
        }
        Ok(())
    }

    fn write_all(&self, store: &Store, console: &mut Console) -> Outcome {
        let info = store.info();
        if info.folded > 0 || info.earliest_position > 0 || store.graph_at(0)? != SceneGraph::new()
        {
            console.warn(
                "a prune or an import left part of the scene in the base, so these messages alone \
                 do not rebuild it; --format snapshot and --format state hold all of it",
            );
        }
        let messages = store.entries(..).map(|entry| entry.map(|entry| entry.message));
        self.write(messages, Some(info.entries - info.folded), console)
    }

    fn write(
        &self,
        messages: impl Iterator<Item = crate::Result<Message>>,
        count: Option<u64>,
        console: &mut Console,
    ) -> Outcome {
        console.progress.start("exporting", Total::Entries(count));
        let is_json = self.format != Format::Msgpack;
        let mut unreadable = Unreadable::new(is_json);
        for (done, message) in (1..).zip(messages) {
            let message = message?;
            unreadable.count_operations(message.ops());
            if is_json { console.json(&message) } else { console.msgpack(&message) }?;
            console.progress.set(done);
        }
        unreadable.warn(console)
    }
}

fn write_snapshot(store: &Store, console: &mut Console) -> Outcome {
    let snapshot = store.snapshot();
    if let Some((session, run)) = snapshot.missing.first() {
        let id = generate_message_id(session, *run.start());
        console.warn(format_args!(
            "the store lacks {id:?} but has later messages of its session; scenelog reads such \
             gaps from the snapshot's `missing`, while vuer goes by its clock alone"
        ));
    }
    console.json(&snapshot)?;
    let mut unreadable = Unreadable::new(true);
    unreadable.count_graph(&snapshot.graph);
    unreadable.warn(console)
}

fn write_state(store: &Store, session: &str, console: &mut Console) -> Outcome {
    let (state, meta) = (store.client_state(session)?, OperationMeta::new(0, session));
    if let Err(skipped) = rebuild_graph(&state.snapshot.graph, &state.journal, &[], &meta) {
        console.warn(format_args!(
            "{skipped}; vuer loads this state, but raises an error when an undo makes it replay \
             the journal, so give it --format snapshot instead"
        ));
    }
    console.json(&state)?;
    let mut unreadable = Unreadable::new(true);
    unreadable.count_graph(&state.graph);
    unreadable.count_graph(&state.snapshot.graph);
    state.journal.iter().for_each(|entry| unreadable.count_operations(entry.message.ops()));
    unreadable.warn(console)
}

#[cfg(feature = "mcap")]
fn write_mcap(store: &Store, console: &mut Console) -> Outcome {
    use crate::cli::units::{count, size};

    let info = store.info();
    console.progress.make_way();
    console.progress.start("exporting", Total::Entries(Some(info.entries - info.folded)));
    let show = console.progress.setter();
    let written = crate::export_mcap(store, io::stdout().lock(), |done| show(done, None));
    let report = written.map_err(|error| match error {
        crate::Error::Io { path, source, .. } if path == Path::new("-") => {
            Failure::of_output(io::Error::new(source.kind(), source))
        }
        error => error.into(),
    })?;
    report.warnings.iter().for_each(|warning| console.warn(warning));
    console.summary(format_args!(
        "wrote {}, {}, {}, {} and {} in {}",
        count(report.entries, "entry"),
        count(report.transforms, "transform"),
        count(report.images, "image"),
        count(report.marks, "mark"),
        count(report.inputs, "input"),
        size(report.bytes),
    ))
}

fn read_have(argument: &Path) -> Outcome<VectorClock> {
    // A session may be called `have` too, but then it has a count.
    let clock = |dict: Value| {
        VectorClock::from_value(
            dict.get("have").filter(|v| v.as_object().is_some()).unwrap_or(&dict),
        )
    };
    let advice =
        r#"HAVE is JSON such as '{"robot": 120}', or a peer's `info --json`, or a file of either"#;
    let have = match argument.to_str().filter(|text| text.trim_start().starts_with('{')) {
        Some(json) => (Value::from_json(json).and_then(clock))
            .map_err(|error| Failure::wrong_call(format_args!("--since: {error}"))),
        None => Input::open(argument).and_then(|Input { stream, name, .. }| {
            Value::read_from(stream).and_then(clock).map_err(|error| name.blame(error))
        }),
    };
    have.map_err(|failure| failure.advise(advice))
}
