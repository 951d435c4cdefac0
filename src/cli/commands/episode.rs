//! `scenelog episode`: recording, changing and copying episodes.

use std::io::{self, BufRead};
use std::path::PathBuf;

use crate::cli::choice::{Choice, find, parse_property};
use crate::cli::prelude::{Access, Console, Failure, Outcome, units, with_store};
use crate::{CommitOptions, EpisodeState, Session, Store, Value};

#[derive(clap::Subcommand)]
#[command(after_help = "\
Examples:
  scenelog episode begin rig.scenelog task='pick the cube'
  scenelog episode set rig.scenelog 3 success=false
  scenelog episode discard rig.scenelog 4 7
  scenelog episode copy rig.scenelog good.scenelog --where success=true

A value is JSON if it can be read so, and otherwise text. All of these work beside a live writer.")]
pub enum Episode {
    /// Begin an episode, print its index, and end it at the next line of standard input
    Begin {
        /// The store's folder
        store: PathBuf,
        /// Its properties
        #[arg(value_name = "NAME=VALUE", value_parser = parse_property)]
        properties: Vec<(String, Value)>,
    },
    /// Make open or interrupted episodes complete
    End(Indexes),
    /// Set an episode's properties
    Set {
        /// The store's folder
        store: PathBuf,
        /// The episode's index
        index: u64,
        /// The properties
        #[arg(required = true, value_name = "NAME=VALUE", value_parser = parse_property)]
        properties: Vec<(String, Value)>,
    },
    /// Keep episodes out of datasets; their samples stay in the store
    Discard(Indexes),
    /// Bring discarded episodes back
    Restore(Indexes),
    /// Copy episodes to a new store, with no value that the others wrote; by default, all but the
    /// discarded ones
    Copy {
        /// The store's folder
        store: PathBuf,
        /// The new store's folder, which must not exist
        dest: PathBuf,
        /// Only the episodes with these indexes
        #[arg(value_name = "INDEX")]
        indexes: Vec<u64>,
        #[command(flatten)]
        choice: Choice,
    },
}

#[derive(clap::Args)]
pub struct Indexes {
    /// The store's folder
    store: PathBuf,
    /// The episodes' indexes
    #[arg(required = true, value_name = "INDEX")]
    indexes: Vec<u64>,
}

/// The command has no peer to acknowledge its messages.
fn options() -> CommitOptions {
    CommitOptions::new().outbox(false)
}

fn ids(episodes: &[crate::Episode], indexes: &[u64]) -> Outcome<Vec<String>> {
    indexes.iter().map(|index| find(episodes, *index)).collect()
}

impl Indexes {
    fn change(
        self,
        console: &mut Console,
        change: impl Fn(&Session, &str, CommitOptions) -> crate::Result<()>,
    ) -> Outcome {
        with_store(&self.store, Access::Write, console, |store, _| {
            let ids = ids(&store.episodes()?, &self.indexes)?;
            let session = store.local_session("episode")?;
            Ok(ids.iter().try_for_each(|id| change(&session, id, options()))?)
        })
    }
}

/// The episode is open for as long as this process lives.
fn begin(store: &Store, properties: Vec<(String, Value)>, console: &mut Console) -> Outcome {
    let session = store.local_session("episode")?;
    let id = session.begin_episode(properties, options())?;
    console.line(store.find_episode(&id)?.index.to_string())?;
    console.summary("recording; press Enter to end the episode")?;
    let is_ended = io::stdin().lock().skip_until(b'\n').is_ok_and(|bytes| bytes > 0);
    session.logger().end_episode(&id, is_ended, options())?;
    let failure = || Failure::new("the input ended without a line, so the episode is interrupted");
    is_ended
        .then_some(())
        .ok_or_else(|| failure().advise("`scenelog episode end` makes it complete"))
}

impl Episode {
    pub fn run(self, console: &mut Console) -> Outcome {
        match self {
            Self::Begin { store, properties } => {
                with_store(&store, Access::Write, console, |store, console| {
                    begin(store, properties, console)
                })
            }
            Self::End(some) => some.change(console, Session::end_episode),
            Self::Set { store, index, properties } => Indexes { store, indexes: vec![index] }
                .change(console, |session, id, it| {
                    session.label_episode(id, properties.clone(), it)
                }),
            Self::Discard(some) => some.change(console, Session::discard_episode),
            Self::Restore(some) => some.change(console, Session::restore_episode),
            Self::Copy { store, dest, indexes, choice } => {
                let count = with_store(&store, Access::Read, console, |store, console| {
                    console.progress.spin("copying");
                    let mut chosen = store.episodes()?;
                    let named = ids(&chosen, &indexes)?;
                    chosen.retain(|own| match named.is_empty() {
                        true => own.state != EpisodeState::Discarded || !choice.states.is_empty(),
                        false => named.contains(&own.id),
                    });
                    chosen.retain(|own| choice.takes(own));
                    store.copy_episodes(&dest, chosen.iter().map(|own| &own.id))?;
                    Ok(chosen.len() as u64)
                })?;
                console.summary(format_args!(
                    "{} holds {}",
                    dest.display(),
                    units::count(count, "episode")
                ))
            }
        }
    }
}
