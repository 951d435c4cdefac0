//! Copying some episodes into a new store, without anything that the others wrote.
//!
//! One pass in the message order gives each entry its `role`. The chosen episodes' entries are copied.
//! Of the rest, the `filter` keeps only what the next chosen episode finds in the scene.

mod filter;
mod role;

use std::path::Path;

use foldhash::HashSet;

use self::filter::Filter;
use self::role::{Role, Roles};
#[cfg(doc)]
use crate::Error;
use crate::error::{Malformed, Result};
use crate::storage::io::staging::Staging;
use crate::store::state::Sorted;
use crate::store::state::search::time_index;
use crate::{Options, Store};

impl Store {
    /// Makes a new store at `path`, whole or not at all, of the episodes with these ids, and returns
    /// how many entries it has. Beside their own entries and labels, it has the nodes and the values
    /// that each began with. It has no value that another episode wrote, and
    /// [warns](Self::take_warnings) if a copied one lacks a value for that reason.
    ///
    /// The copy is a new recording, whose sessions have new ids. This reads all of history, but only
    /// the large values that it copies.
    ///
    /// # Errors
    /// [`Malformed`](Error::Malformed) if there is no id, or one is no episode's; [`Io`](Error::Io),
    /// also if `path` exists; or a failure to read history.
    pub fn copy_episodes(
        &self,
        path: impl AsRef<Path>,
        ids: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<u64> {
        let state = self.0.caught_up();
        let chosen = HashSet::from_iter(ids.into_iter().map(|id| id.as_ref().to_owned()));
        if chosen.is_empty() {
            return Err(Malformed::new("episodes", "none is chosen").into());
        }
        chosen.iter().try_for_each(|id| state.episode(id).map(drop))?;
        let index = time_index(&state)?;
        let folded =
            Roles::new(&state, index.clone(), |it| it.is_folded().then_some(Role::LeftOut))?;
        let roles = Roles::new(&state, index, |episode| {
            Some(if chosen.contains(episode.id) { Role::Chosen } else { Role::LeftOut })
        })?;
        let Options { disk, background, .. } = Options::clone(&self.0.engine.options());
        let staging = Staging::new(disk.clone(), path.as_ref())?;
        let copy = Options { disk, background, ..Options::new() }.open(staging.path())?;

        let mut filter = Filter::new(&state, &chosen, &folded)?;
        let mut records = Sorted::new(&state.log, None, state.ledger.count);
        let mut next = || loop {
            if let Some(message) = filter.pop()? {
                return Ok(Some(message));
            }
            let Some(record) = records.next().transpose()? else { return Ok(None) };
            filter.push(roles.of(record.key(), record.message.timestamp()), record.with_refs())?;
        };
        let stored = copy.append_stream(std::iter::from_fn(|| next().transpose()))?.stored;
        copy.close()?;
        staging.publish()?;
        filter.warning().into_iter().for_each(|warning| self.0.engine.warnings.add(warning));
        Ok(stored)
    }
}
