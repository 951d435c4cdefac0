//! Packs: the volumes that hold large values.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::storage::codec::LargeValue;
use crate::storage::io::volume::HEADER;
use crate::storage::io::{Content, Role, Volume, Volumes};
use crate::value::BlobRef;

/// How much a copy reads at a time.
const PIECE: u64 = 1 << 20;

/// Packs by id. The id, which references name, is the number of the volume that the pack was first
/// written to.
pub(crate) type Packs = imbl::OrdMap<u64, Pack>;

#[derive(Clone)]
pub(crate) struct Pack {
    pub(crate) volume: Arc<Volume>,
    /// The spans of the original volume that this one holds, end to end. References never change,
    /// so this is how they find a value that a prune has moved.
    pub(super) runs: Arc<[Range<u64>]>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredPack {
    pub(crate) id: u64,
    pub(crate) volume: u64,
    runs: Vec<Range<u64>>,
}

fn len_of(run: &Range<u64>) -> u64 {
    run.end.saturating_sub(run.start)
}

impl Pack {
    /// A pack from which no prune has dropped anything.
    pub(crate) fn whole(volume: Arc<Volume>, len: u64) -> Self {
        Self { volume, runs: std::iter::once(HEADER..len).collect() }
    }

    pub(crate) fn load(stored: StoredPack, volumes: &Arc<Volumes>) -> (u64, Self) {
        let volume = volumes.existing(Role::Values, stored.volume);
        (stored.id, Self { volume, runs: stored.runs.into() })
    }

    pub(crate) fn stored(&self, id: u64) -> StoredPack {
        StoredPack { id, volume: self.volume.name.number, runs: self.runs.to_vec() }
    }

    /// The length of its volume.
    pub(crate) fn len(&self) -> u64 {
        self.runs.iter().map(len_of).fold(HEADER, u64::saturating_add)
    }

    /// Translates a span of the original volume into this one.
    fn locate(&self, span: &Range<u64>) -> Result<Range<u64>> {
        let mut offset = HEADER;
        for run in self.runs.iter() {
            if run.start <= span.start && span.end <= run.end {
                let start = offset.saturating_add(span.start - run.start);
                return Ok(start..start.saturating_add(len_of(span)));
            }
            offset = offset.saturating_add(len_of(run));
        }
        Err(self.volume.damaged("its end", "a value that is referred to is missing"))
    }

    /// Checks the value against its hash, and calls `take` with it and its stored bytes.
    pub(super) fn read<T>(
        &self,
        reference: &BlobRef,
        take: impl FnOnce(LargeValue, &[u8]) -> Result<T, String>,
    ) -> Result<T> {
        self.volume.read_at(&self.locate(&reference.span)?, Content::Value, |chunk| {
            let value = LargeValue::unpack(chunk.payload)?;
            if value.hash() != reference.hash {
                return Err("it is not the value that is referred to".into());
            }
            take(value, chunk.payload)
        })
    }

    /// Copies only `runs` to a new volume.
    pub(super) fn compacted(&self, runs: Vec<Range<u64>>, volumes: &Arc<Volumes>) -> Result<Self> {
        self.volume.check(self.len())?;
        let mut copy = volumes.create(Role::Values)?;
        for run in &runs {
            let span = self.locate(run)?;
            for start in span.clone().step_by(PIECE as usize) {
                copy.put(&self.volume.bytes(&(start..span.end.min(start + PIECE)))?)?;
            }
        }
        Ok(Self { volume: copy.finish()?.0, runs: runs.into() })
    }
}
