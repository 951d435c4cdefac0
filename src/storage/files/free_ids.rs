//! The volume of free-form ids. They cannot be stored as ranges, so each is written here once, and
//! the snapshot says only which of them are not folded.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::stored::{Decoded, ensure};
use crate::collections::Str;
use crate::error::Result;
use crate::ledger::{Base, Ledger};
use crate::message::{Id, IdSet};
use crate::storage::codec::{decode_names, encode_names};
use crate::storage::io::{Appender, Chunk, Content, Role, Tip, Volume, Volumes};

const IDS_PER_CHUNK: usize = 1 << 16;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StoredIds {
    pub(crate) volume: u64,
    pub(crate) tip: Tip,
    /// The ids that are not folded, by their places in the volume, counted from 0.
    live: Vec<Range<u64>>,
}

#[derive(Clone)]
pub(crate) struct FreeIds {
    pub(crate) volume: Arc<Volume>,
    pub(crate) stored: StoredIds,
    count: u64,
    /// The ids at `stored.live`.
    live: imbl::Vector<Str>,
}

pub(crate) fn ids_in(chunk: Chunk) -> Decoded<Vec<Str>> {
    ensure(chunk.holds(Content::Ids), "it does not belong there")?;
    Ok(decode_names(chunk.payload)?)
}

impl StoredIds {
    /// Adds `all` the volume's ids to `ledger`, which has no free-form ids yet. Returns those that
    /// are not folded.
    pub(crate) fn load_into(&self, all: Vec<Str>, ledger: &mut Ledger) -> imbl::Vector<Str> {
        let (mut runs, mut live, mut folded) =
            (self.live.iter().peekable(), Vec::new(), Vec::new());
        for (place, id) in (0..).zip(all) {
            while runs.next_if(|run| run.end <= place).is_some() {}
            let is_live = runs.peek().is_some_and(|run| run.contains(&place));
            if is_live { live.push(id) } else { folded.push(id) }
        }
        let (in_order, mut ids) = (live.iter().cloned().collect(), IdSet::default());
        // Inserting sorted ids into the tree is several times faster.
        folded.sort_unstable();
        ids.extend_free(folded);
        let base = Arc::make_mut(&mut ledger.base);
        base.ids = base.ids.with_free_of(&ids);
        live.sort_unstable();
        ids.extend_free(live);
        ledger.ids = ledger.ids.with_free_of(&ids);
        in_order
    }

    pub(crate) fn load(self, volumes: &Arc<Volumes>, ledger: &mut Ledger) -> Result<FreeIds> {
        let (volume, mut all) = (volumes.existing(Role::Ids, self.volume), Vec::new());
        volume.scan(self.tip, |chunk| ids_in(chunk).map(|ids| all.extend(ids)))?;
        let count = all.len() as u64;
        Ok(FreeIds { volume, count, live: self.load_into(all, ledger), stored: self })
    }
}

impl FreeIds {
    /// Drops from the live ids those that `base` has folded.
    pub(crate) fn fold(&mut self, base: &Base) {
        let places = std::mem::take(&mut self.stored.live).into_iter().flatten();
        for (place, id) in places.zip(std::mem::take(&mut self.live)) {
            self.keep(place, id, base);
        }
    }

    /// Lists the id at `place` as live, unless it is folded.
    fn keep(&mut self, place: u64, id: Str, base: &Base) {
        if !base.ids.contains(Id::Free(&id)) {
            match self.stored.live.last_mut().filter(|run| run.end == place) {
                Some(run) => run.end += 1,
                None => self.stored.live.push(place..place + 1),
            }
            self.live.push_back(id);
        }
    }

    fn extended(mut self, mut appender: Appender, new: Vec<Str>, base: &Base) -> Result<Self> {
        if !new.is_empty() {
            for ids in new.chunks(IDS_PER_CHUNK) {
                appender.add(Content::Ids, &encode_names(ids))?;
            }
            self.stored.tip = appender.finish()?.1;
        }
        for id in new {
            self.keep(self.count, id, base);
            self.count += 1;
        }
        Ok(self)
    }
}

/// Makes the free-form ids of `ledger` durable. `before` has all but the `new` ones. If its file is
/// missing or damaged, they all go to a new volume.
pub(crate) fn save(
    before: Option<&FreeIds>,
    new: Vec<Str>,
    ledger: &Ledger,
    volumes: &Arc<Volumes>,
) -> Result<Option<FreeIds>> {
    if let Some(before) = before
        && let Some(appender) = before.volume.resume(before.stored.tip)?
    {
        return before.clone().extended(appender, new, &ledger.base).map(Some);
    }
    let live = ledger.ids.without(&ledger.base.ids);
    let all = Vec::from_iter(ledger.base.ids.free().chain(live.free()).map(Str::from));
    if all.is_empty() {
        return Ok(None);
    }
    let appender = volumes.create(Role::Ids)?;
    let (volume, tip) = (appender.volume().clone(), Tip::EMPTY);
    let stored = StoredIds { volume: volume.name.number, tip, live: Vec::new() };
    let empty = FreeIds { volume, stored, count: 0, live: imbl::Vector::new() };
    empty.extended(appender, all, &ledger.base).map(Some)
}
