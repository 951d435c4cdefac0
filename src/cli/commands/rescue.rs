//! `scenelog verify` and `scenelog salvage`.

use std::path::PathBuf;

use crate::cli::prelude::{Console, Failure, Outcome, divergence, units};
use crate::{Error, Loss, Object, Store, Value};

#[derive(clap::Args)]
#[command(after_help = "\
Example:
  scenelog verify run.scenelog

This checks every checksum, that the files belong together, and that each stored graph is
what a replay of the entries gives; after very many late entries, it replays only some.
It changes no byte, and exits with 1 at the first damage.")]
pub struct Verify {
    /// The store's folder
    store: PathBuf,

    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Verify {
    pub fn run(self, console: &mut Console) -> Outcome {
        console.progress.spin("verifying");
        let verified = Store::verify(&self.store)?;
        console.progress.finish();
        if verified.behind_writer {
            console.warn(
                "another process is writing to the store, and its latest entries cannot be read; only its last checkpoint was checked",
            );
        }
        if let Some(text) = divergence::text(&verified.divergences) {
            console.warn(format_args!(
                "{text}; to set that right, {}",
                divergence::way_back(&verified.divergences)
            ));
        }
        if self.json {
            return console.fields([
                ("entries", verified.entries.into()),
                ("bytes", verified.bytes.into()),
                ("besideWriter", verified.beside_writer.into()),
                ("behindWriter", verified.behind_writer.into()),
                ("divergences", divergence::json(&verified.divergences)),
            ]);
        }
        let entries = units::count(verified.entries, "entry");
        console.line(format!("ok: {entries} in {}", units::size(verified.bytes)))
    }
}

#[derive(clap::Args)]
#[command(after_help = "\
Example:
  scenelog salvage damaged.scenelog rescued.scenelog

The damaged store stays as it is. Each loss gets a line on standard output, and the exit status is
0 whenever the new store was made. Peers can send the lost messages again: see `export --since`.")]
pub struct Salvage {
    /// The damaged store's folder
    store: PathBuf,

    /// The new store's folder, which must be unused or empty
    dest: PathBuf,

    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Salvage {
    pub fn run(self, console: &mut Console) -> Outcome {
        console.progress.spin("salvaging");
        let salvaged = Store::salvage(&self.store, &self.dest).map_err(|error| match error {
            // The usual advice is to salvage.
            Error::Damaged { file, place, cause, .. } => {
                Failure::new(format_args!("nothing is readable: {file:?}, at {place}: {cause}"))
                    .advise("restore a backup, or catch up from a peer into a new store")
            }
            Error::Locked { path, .. } => {
                Failure::new(format_args!("{path:?} is locked by a writer"))
                    .advise("stop that process first")
            }
            _ => error.into(),
        })?;
        console.progress.finish();
        if self.json {
            let losses = Vec::from_iter(salvaged.losses.iter().map(dict_of));
            return console
                .fields([("entries", salvaged.entries.into()), ("losses", losses.into())]);
        }
        salvaged.losses.iter().try_for_each(|loss| console.line(loss.to_string()))?;
        let lost = match salvaged.losses.len() {
            0 => "nothing was lost".into(),
            parts => format!("{} could not be read", units::count(parts as u64, "part")),
        };
        let entries = units::count(salvaged.entries, "entry");
        console.summary(format_args!("{} holds {entries}; {lost}", self.dest.display()))
    }
}

fn dict_of(loss: &Loss) -> Value {
    let positions = loss.positions.as_ref().map(|range| [*range.start(), *range.end()]);
    Value::from(Object::from([
        ("file", Value::from(&*loss.file.to_string_lossy())),
        ("place", loss.place.as_str().into()),
        ("cause", loss.cause.as_str().into()),
        ("positions", positions.map_or(Value::Null, Value::from)),
    ]))
}
