//! `scenelog import`.

use std::path::PathBuf;

use crate::cli::input::Input;
use crate::cli::prelude::{Console, Failure, Outcome, access, preview, units};
use crate::{ClientState, DictForm, Error, Receipt, Store, Value};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  scenelog import run.scenelog state.json
  scenelog export old.scenelog --format snapshot | scenelog import new.scenelog -

The file holds what vuer's `to_dict()` gives, as JSON or MessagePack. A ClientState keeps its
journal, acks and undos, and its pending edits become one unacknowledged message.")]
pub struct Import {
    /// The new store's folder
    store: PathBuf,

    /// The saved dict; `-` is standard input
    file: PathBuf,

    /// Print the summary as JSON, on standard output
    #[arg(long)]
    json: bool,
}

impl Import {
    pub fn run(self, console: &mut Console) -> Outcome {
        let Input { stream, name, .. } = Input::open(&self.file)?;
        console.progress.spin("reading");
        let state = Value::read_from(stream).and_then(|dict| ClientState::from_saved(&dict));
        let state = state.map_err(|error| match error {
            Error::Malformed(ref fault) if fault.field().is_none() => name.blame(error).advise(
                "`import` takes one ClientState, Snapshot or SceneGraph; `append` takes messages",
            ),
            _ => name.blame(error),
        })?;

        console.progress.spin("importing");
        let imported = Store::import(&self.store, state).map_err(|error| match error {
            Error::Conflict { id, index, .. } => Failure::new(format_args!(
                "{name}: journal[{index}]: an earlier, different message has the id {id:?}"
            ))
            .advise("a restored vuer client repeats ids; give that entry an unused one"),
            Error::Malformed(_) => name.blame(error),
            _ => error.into(),
        })?;
        let info = access::close(&imported.store, Ok(imported.store.info()), console)?;

        if let Some(Receipt { message, notes, .. }) = &imported.pending {
            for (index, note) in notes {
                let op = &message.ops()[*index];
                console.warn(format_args!(
                    "pending edit: {} on {:?}: {note}",
                    op.otype(),
                    op.key()
                ));
            }
        }
        let differing = Vec::from_iter(imported.differences.iter().map(|change| &*change.key));
        if !differing.is_empty() {
            console.warn(format_args!(
                "the result differs from the file's graph in {}: {}; the whole journal was \
                 replayed once, in Lamport order, while vuer applies messages as they arrive, \
                 duplicates too, and skips some after compact()",
                units::count(differing.len() as u64, "node"),
                preview::names(differing.iter().copied(), false),
            ));
        }
        if self.json {
            return console.fields([
                ("entries", info.entries.into()),
                ("nodes", info.nodes.into()),
                ("unacknowledged", info.unacknowledged.into()),
                ("differingNodes", differing.into()),
            ]);
        }
        console.summary(format_args!(
            "imported {} and {}, {} unacknowledged",
            units::count(info.nodes as u64, "node"),
            units::count(info.entries, "entry"),
            units::number(info.unacknowledged),
        ))
    }
}
