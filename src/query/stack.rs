//! A whole series as three arrays.

use super::columns::cells::{Cells, Stacked, Unfit};
use super::columns::samples::{Head, Samples, Values};
use super::columns::types::{Type, Typing};
use super::property::{PropertyHistory, UnreadTrack};
use super::series::Series;
use crate::error::{Error, Result};
use crate::platform::parallel::map_in_order;
use crate::value::Dtype;

/// A thread takes samples of about this many bytes at a time.
const PIECE_BYTES: usize = 256 << 10;
/// Samples take about this many times their stored bytes.
const EXPANSION: usize = 2;
/// The most memory that an array asks for on a guess.
const MOST_RESERVED: f64 = (256 << 20) as f64;

/// Why some samples gave no arrays.
enum Misfit {
    /// These need a wider type.
    Type(Vec<Samples>),
    NoArray,
    Read(Error),
}

impl From<Error> for Misfit {
    fn from(error: Error) -> Self {
        Self::Read(error)
    }
}

/// Only one thread at a time can go on in history, so it leaves what it can unread.
enum Item {
    Read(Samples),
    Unread(UnreadTrack),
}

impl Series {
    /// The positions, the timestamps and the values of all the samples, if the values are numbers of
    /// one shape. The samples are still there to iterate over.
    #[doc(hidden)] // For the Python package; not part of the API.
    pub fn stack(&self) -> Result<Option<[Stacked; 3]>> {
        // It takes the first values' type, and starts again if a later one needs a wider type.
        let mut of = Type::Null;
        loop {
            match self.stack_as(&mut of) {
                Ok(arrays) => return Ok(Some(arrays)),
                Err(Misfit::Type(piece)) if self.widen(&mut of, &piece)? => {}
                Err(Misfit::Read(error)) => return Err(error),
                Err(_) => return Ok(None),
            }
        }
    }

    /// Returns whether the type has changed, and still makes an array.
    fn widen(&self, of: &mut Type, piece: &[Samples]) -> Result<bool> {
        let (before, mut typing) = (of.clone(), Typing::exact(self.query.state.log.resolver()));
        piece.iter().try_for_each(|samples| typing.fit_samples(of, samples, None))?;
        Ok(*of != before && of.is_array())
    }

    /// The next samples, up to about `PIECE_BYTES`. It is empty at the end.
    fn next_piece(&self, history: &mut Option<PropertyHistory>) -> Result<Vec<Item>> {
        let (mut piece, mut bytes) = (Vec::new(), 0);
        while let Some(history) = history.as_mut().filter(|_| bytes < PIECE_BYTES) {
            if let Some(track) = history.skip_track(|_| true)? {
                bytes += EXPANSION * track.stored_bytes();
                piece.push(Item::Unread(track));
                continue;
            }
            let Some(samples) = history.next()? else { break };
            let is_large = matches!(&samples.values, Values::One(value) if value.has_refs());
            bytes += if is_large { PIECE_BYTES } else { samples.len() * samples.bytes_each() };
            piece.push(Item::Read(samples));
        }
        Ok(piece)
    }

    fn read_all(&self, piece: Vec<Item>) -> impl Iterator<Item = Result<Samples>> {
        piece.into_iter().map(|item| match item {
            Item::Read(samples) => Ok(samples),
            Item::Unread(track) => track.read(&self.query.state, &self.query.source),
        })
    }

    fn read(&self, piece: Vec<Item>) -> Result<Vec<Samples>> {
        let selected = self.read_all(piece).map(|samples| samples.map(|it| self.query.select(it)));
        selected.filter_map(Result::transpose).collect()
    }

    fn pieces(&self) -> Result<impl Iterator<Item = Result<Vec<Item>>>> {
        let mut history = self.query.begin()?;
        let pieces = std::iter::repeat_with(move || self.next_piece(&mut history));
        Ok(pieces.take_while(|piece| !piece.as_ref().is_ok_and(Vec::is_empty)))
    }

    /// Runs `work` on all the samples at its positions, on a few threads, and gives the results to
    /// `take` in order. That includes the entries after which there is no value.
    #[cfg(feature = "record")]
    pub(crate) fn map_samples<T: Send>(
        &self,
        work: impl Fn(&Samples) -> Result<T> + Sync,
        mut take: impl FnMut(T) + Send,
    ) -> Result<()> {
        let work = |piece| self.read_all(piece).map(|it| work(&it?)).collect::<Result<Vec<_>>>();
        map_in_order(
            self.pieces()?,
            |piece| work(piece?),
            |all| all.into_iter().for_each(&mut take),
        )
    }

    fn stack_as(&self, of: &mut Type) -> Result<[Stacked; 3], Misfit> {
        let (mut pieces, mut first) = (self.pieces()?, Vec::new());
        while first.is_empty()
            && let Some(piece) = pieces.next()
        {
            first = self.read(piece?)?;
        }
        if *of == Type::Null && !first.is_empty() && !self.widen(of, &first)? {
            return Err(Misfit::NoArray);
        }
        let positions = first.iter().flat_map(|samples| &samples.heads).map(|head| head.position);
        let (start, end) = (positions.clone().min().unwrap_or(0), positions.max().unwrap_or(0));
        let mut all = self.arrays(of, first)?;
        let Some(second) = pieces.next() else { return Ok(all) };

        // The rest of the range probably has samples at the same rate.
        let last = self.query.state.ledger.count.min(*self.query.positions.end());
        let factor = 1.25 * (last.saturating_sub(start) + 1) as f64 / (end - start + 1) as f64;
        for Stacked { data, .. } in &mut all {
            let guess = (factor * data.len() as f64).min(MOST_RESERVED);
            data.reserve(guess as usize);
        }
        let append = |arrays: [Stacked; 3]| {
            for (whole, part) in all.iter_mut().zip(arrays) {
                whole.shape[0] += part.shape[0];
                whole.data.extend(part.data);
            }
        };
        let rest = [second].into_iter().chain(pieces);
        map_in_order(rest, |piece| self.arrays(of, self.read(piece?)?), append).map(|()| all)
    }

    fn arrays(&self, of: &Type, piece: Vec<Samples>) -> Result<[Stacked; 3], Misfit> {
        let (mut cells, blobs) = (Cells::new(of), self.query.state.log.resolver());
        match piece.iter().try_for_each(|samples| cells.extend(samples, None, blobs)) {
            Ok(()) if cells.has_nulls() => return Err(Misfit::NoArray),
            Ok(()) => {}
            Err(Unfit::Type) => return Err(Misfit::Type(piece)),
            Err(Unfit::Read(error)) => return Err(Misfit::Read(error)),
        }
        fn column(piece: &[Samples], dtype: Dtype, bytes: impl Fn(&Head) -> [u8; 8]) -> Stacked {
            let mut all = Vec::with_capacity(piece.iter().map(Samples::len).sum());
            piece.iter().for_each(|samples| all.extend(samples.heads.iter().map(&bytes)));
            Stacked { dtype, shape: vec![all.len()], data: all.into_flattened() }
        }
        Ok([
            column(&piece, Dtype::Int64, |head| head.position.to_le_bytes()),
            column(&piece, Dtype::Float64, |head| head.timestamp.to_le_bytes()),
            cells.into_array().ok_or(Misfit::NoArray)?,
        ])
    }
}
