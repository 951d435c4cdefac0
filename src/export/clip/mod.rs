//! Clips: copying a range of history into a new store, whose base is the scene before it.
//!
//! An entry in the range may undo an earlier one, or be late and sort before it. That earlier entry cannot
//! be folded into the base, so the clip begins with it. Such entries are its *lead-in*.

mod closing;
mod copy;
mod opening;
mod regroup;

use std::ops::{Bound, RangeBounds};
use std::path::Path;

use self::closing::{Closing, closing};
use self::copy::ClipWriter;
use self::opening::{Opening, UnaffectedPrefix};
#[cfg(doc)]
use crate::Error;
use crate::error::Result;
use crate::ledger::Ledger;
use crate::message::Message;
use crate::query::history::inclusive;
use crate::query::moment::MomentRange;
use crate::query::scene_at_time::SceneEntries;
use crate::storage::blobs::UnstoredValue;
use crate::storage::create::create;
use crate::storage::io::Folder;
use crate::store::maintenance::backup;
use crate::store::state::State;
use crate::{Moment, Store};

/// What [`Store::clip`] made.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Clipped {
    /// How many entries the clip has, any lead-in and closing entry included.
    pub entries: u64,
    /// How many of them are from before the start, and come first. Those that the clip undoes, those
    /// that a late one must apply before, and those that depend on either cannot be folded into its
    /// base. The scene at the start is the clip's at this position.
    pub lead_in: u64,
    /// What to tell the user, if a message reaches behind the start, or the clip has no entries.
    pub warning: Option<String>,
}

/// Chooses the shortest lead-in that works. Also returns the closing message, if one is needed, and the
/// id of a message that reaches behind the start.
fn plan(
    prefix: &UnaffectedPrefix,
    store: &State,
) -> Result<(Opening, Option<Message>, Option<String>)> {
    let exact = prefix.opening(true)?;
    let Some(cause) = exact.cause.clone() else { return Ok((exact, None, None)) };
    let short = prefix.opening(false)?;
    if short.base.ids == exact.base.ids {
        return Ok((exact, None, Some(cause)));
    }
    let (_, end) = store.at(prefix.state.ledger.count)?;
    let moves = match closing(prefix, &short, end.graph())? {
        Closing::Impossible => return Ok((exact, None, Some(cause))),
        Closing::Needless => None,
        Closing::Moves(message) => Some(message),
    };
    let cause = short.cause.clone().unwrap_or(cause);
    Ok((short, moves, Some(cause)))
}

fn warning(id: &str, lead_in: u64, is_closed: bool) -> String {
    let mut text = format!("message {id:?} is late or an undo, and reaches behind the start");
    if lead_in > 0 {
        text += &format!(
            "; the clip begins with {lead_in} of the earlier entries, and has the scene of the start \
             at position {lead_in}"
        );
    }
    if is_closed {
        text +=
            "; children are in another order until the clip's last entry, which it adds for that";
    } else if lead_in == 0 {
        text += "; until the clip's end, children may be in another order";
    }
    text
}

/// Makes a new store in `folder` of the entries after the position `start`, up to `end`.
fn clip(state: &State, start: u64, end: u64, folder: &Folder) -> Result<Clipped> {
    let ledger = Ledger { count: end, ..state.ledger.clone() };
    let source = &State { ledger, undos: state.undos.at(end), ..state.clone() };
    let prefix = UnaffectedPrefix::new(source, start)?;
    let (Opening { graph, base, .. }, closing, cause) = plan(&prefix, state)?;
    let (mut copy, is_closed) = (ClipWriter::new(source, start, base), closing.is_some());
    create(folder, |archive| {
        let (resolver, from) = (Some(source.log.resolver()), source.log.archive());
        archive.values().set_file_bytes(from.values().file_bytes());
        let mut archive =
            archive.rebased(&graph, None, UnstoredValue::Store, resolver, Vec::new(), 0)?.0;
        archive.graphs.size = from.graphs.size;
        let clip = copy.write(archive, prefix.first, closing)?;
        backup::finish(clip.log.archive(), &clip)
    })?;
    let (entries, lead_in) = (copy.ledger.count, copy.lead_in.len() as u64);
    let empty = || "no entry lies between those ends, so the clip has only a scene".into();
    let warning = cause.map(|id| warning(&id, lead_in, is_closed)).or((entries == 0).then(empty));
    Ok(Clipped { entries, lead_in, warning })
}

impl Store {
    /// Makes a new store at `path`, whole or not at all, of the entries at `positions`. Its base is
    /// the scene just before them, they count from 1 in it, and none waits in an outbox. Writers go
    /// on meanwhile. It costs those entries and one seek, and a replay from where any late one sorts.
    ///
    /// It ends in exactly the scene that this store had. If one of them undoes an earlier entry, or is
    /// late and must apply before one, that takes a [lead-in or a closing entry](crate#clips).
    ///
    /// # Errors
    /// As [`backup`](Self::backup), and as [`graph_at`](Self::graph_at) for either end.
    /// [`Malformed`](Error::Malformed) if the end comes before the start.
    pub fn clip(
        &self,
        path: impl AsRef<Path>,
        positions: impl RangeBounds<u64>,
    ) -> Result<Clipped> {
        let is_open =
            [positions.start_bound(), positions.end_bound()].map(|b| b == Bound::Unbounded);
        let (first, last) = inclusive(positions).into_inner();
        let end = |is_open: bool, position| (!is_open).then_some(Moment::Entry(position));
        self.clip_between(path, end(is_open[0], first), end(is_open[1], last))
    }

    /// As [`clip`](Self::clip), from one moment to another, both included. `None` leaves that end open.
    /// Between times, its base is the scene just before the one, and it ends in the scene at the other.
    /// If timestamps are out of order, its entries are held in memory, compressed and without large values.
    ///
    /// # Errors
    /// As `clip` and [`positions_between`](Self::positions_between).
    pub fn clip_between(
        &self,
        path: impl AsRef<Path>,
        from: Option<Moment>,
        to: Option<Moment>,
    ) -> Result<Clipped> {
        let folder = Folder::new(self.0.engine.options().disk.clone(), path.as_ref())?;
        let state = self.0.caught_up();
        let scenes = MomentRange::new(&state, (from, to), None)?.scenes(&state)?;
        if scenes.iter().all(SceneEntries::is_prefix) {
            return clip(&state, scenes[0].last, scenes[1].last, &folder);
        }
        let (regrouped, start) = regroup::regroup(&state, &scenes)?;
        clip(&regrouped, start, regrouped.ledger.count, &folder)
    }
}
