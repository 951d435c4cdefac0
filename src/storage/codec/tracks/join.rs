//! Gives the decoder of a skeleton the heads and the operations that the sections hold.

use std::sync::Arc;

use super::directory::Directory;
use super::heads::Heads;
use super::track::Track;
use crate::message::Operation;
use crate::storage::codec::bytes::{Corrupt, Result, take};

/// Each section, with how many of its rows have been taken. The default has none.
#[derive(Default)]
pub(crate) struct Join {
    heads: Vec<(Arc<Heads>, usize)>,
    /// A track that is not wanted is not read.
    tracks: Vec<Option<(Track, usize)>>,
}

fn misplaced() -> Corrupt {
    Corrupt::new("the skeleton and the tracks disagree")
}

fn at<T>(all: &mut [T], index: u64) -> Result<&mut T> {
    usize::try_from(index).ok().and_then(|index| all.get_mut(index)).ok_or_else(misplaced)
}

impl Join {
    /// Reads the tracks of the nodes that are `wanted`. Also returns the skeleton.
    pub(crate) fn read<'a>(
        mut block: &'a [u8],
        wanted: &dyn Fn(&str) -> bool,
    ) -> Result<(Self, &'a [u8])> {
        let (directory, mut all) = (Directory::decode(block)?, Self::default());
        for (session, section) in &directory.heads {
            all.heads.push((Arc::new(Heads::decode(session, section.within(block)?)?), 0));
        }
        for listed in &directory.tracks {
            let (names, heads) = ((listed.key, listed.path), all.heads[listed.heads].0.clone());
            let read = || {
                Result::Ok((Track::decode(names, heads, listed.section.within(block)?.into())?, 0))
            };
            all.tracks.push(wanted(listed.key).then(read).transpose()?);
        }
        take(&mut block, directory.end).map(|_| (all, block))
    }

    /// The next row of these heads, which must be that of the message with the index `entry`.
    #[inline]
    pub(crate) fn head(&mut self, index: u64, entry: u64) -> Result<(&Heads, usize)> {
        let (heads, next) = at(&mut self.heads, index)?;
        *next += 1;
        (heads.entries.get(*next - 1) == Some(&entry))
            .then_some((&**heads, *next - 1))
            .ok_or_else(misplaced)
    }

    /// The same for a track, as [`Track::operation`] gives it. `None` if that is not wanted.
    #[inline]
    pub(crate) fn operation(
        &mut self,
        index: u64,
        entry: u64,
    ) -> Result<Option<(Operation, bool)>> {
        let Some((track, next)) = at(&mut self.tracks, index)? else { return Ok(None) };
        *next += 1;
        match track.head_rows.get(*next - 1) {
            Some(row) if track.heads.entries[*row] == entry => track.operation(*next - 1).map(Some),
            _ => Err(misplaced()),
        }
    }

    /// Fails if a row is left over.
    pub(crate) fn finish(self) -> Result<()> {
        let is_done = self.heads.iter().all(|(heads, next)| *next == heads.entries.len())
            && self.tracks.iter().flatten().all(|(track, next)| *next == track.head_rows.len());
        if is_done { Ok(()) } else { Err(misplaced()) }
    }
}
