//! `scenelog import`.

use std::io::Read;
use std::path::PathBuf;

use crate::cli::input::{Input, InputName};
use crate::cli::prelude::{Console, Failure, Outcome, access, preview, units};
use crate::{ClientState, DictForm, Error, Info, Receipt, Store, Value};

/// How an MCAP file begins.
const MCAP: &[u8] = b"\x89MCAP";

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  scenelog import run.scenelog state.json
  scenelog import run.scenelog run.mcap
  scenelog export old.scenelog --format snapshot | scenelog import new.scenelog -

The file holds what vuer's `to_dict()` gives, as JSON or MessagePack. A ClientState keeps its
journal, acks and undos, and its pending edits become one unacknowledged message. An MCAP file
from `scenelog export` gives back the store that it was made from.")]
pub struct Import {
    /// The new store's folder
    store: PathBuf,

    /// The saved dict or the MCAP file; `-` is standard input
    file: PathBuf,

    /// Print the summary as JSON, on standard output
    #[arg(long)]
    json: bool,
}

impl Import {
    pub fn run(self, console: &mut Console) -> Outcome {
        let Input { mut stream, name, length } = Input::open(&self.file)?;
        console.progress.spin("reading");
        let mut start = Vec::new();
        let peeked = stream.by_ref().take(MCAP.len() as u64).read_to_end(&mut start);
        peeked.map_err(|error| name.blame(Error::io("-", error)))?;
        if start == MCAP {
            let store = self.import_mcap(&name, length.is_some(), console)?;
            let info = access::close(&store, Ok(store.info()), console)?;
            return self.summarise(&info, Vec::new(), console);
        }
        let state =
            Value::read_from(start.chain(stream)).and_then(|dict| ClientState::from_saved(&dict));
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
        self.summarise(&info, differing, console)
    }

    #[cfg(feature = "mcap")]
    fn import_mcap(
        &self,
        name: &InputName,
        is_file: bool,
        console: &mut Console,
    ) -> Outcome<Store> {
        if !is_file || self.file.as_os_str() == "-" {
            let cause = "an MCAP file is read by its index, so it cannot come from a stream";
            return Err(Failure::wrong_call(cause).advise("give the file's path"));
        }
        let file = std::fs::File::open(&self.file).map_err(|it| name.blame(Error::io("-", it)))?;
        console.progress.start("importing", crate::cli::prelude::Total::Entries(Some(0)));
        let show = console.progress.setter();
        let progress = |done, all| show(done, Some(all));
        crate::import_mcap(&self.store, file, progress).map_err(|error| match &error {
            Error::Io { path, .. } if path.as_os_str() != "-" => error.into(),
            Error::Io { .. } | Error::Malformed(_) | Error::Conflict { .. } => name.blame(error),
            _ => error.into(),
        })
    }

    #[cfg(not(feature = "mcap"))]
    fn import_mcap(&self, _: &InputName, _: bool, _: &mut Console) -> Outcome<Store> {
        Err(Failure::without_feature("MCAP"))
    }

    fn summarise(&self, info: &Info, differing: Vec<&str>, console: &mut Console) -> Outcome {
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
