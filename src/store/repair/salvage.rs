//! Making a new store of what is left of a damaged one.

use crate::store::thresholds::Thresholds;
use std::fmt;
use std::io::{self, ErrorKind};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::losses::losses;
use super::reconstruct::reconstruct;
use super::verify;
#[cfg(doc)]
use crate::Store;
use crate::error::{Error, Result};
use crate::storage::io::folder::Folder;
use crate::storage::io::os::RealDisk;
use crate::storage::salvage::survivors::Survivors;
use crate::store::maintenance::backup::back_up;
use crate::store::state::State;

/// What [`Store::salvage`] made.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Salvaged {
    /// The position of the new store's last entry.
    pub entries: u64,
    /// What the new store lacks, or may lack. Empty if it has everything.
    pub losses: Vec<Loss>,
}

/// Something that a salvage could not bring over.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Loss {
    /// The damaged file.
    pub file: PathBuf,
    /// Where in the file.
    pub place: String,
    /// What is lost, and why.
    pub cause: String,
    /// The entries concerned, by their positions in the source, if those are known.
    pub positions: Option<RangeInclusive<u64>>,
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} is damaged at {}: {}", self.file, self.place, self.cause)
    }
}

pub(crate) fn salvage(source: &Path, destination: &Path) -> Result<Salvaged> {
    let folder = |path| Folder::new(Arc::new(RealDisk), path);
    let (source, destination) = (&folder(source)?, &folder(destination)?);
    let mut above = destination.path().ancestors().skip(1).flat_map(Path::canonicalize);
    if source.path().canonicalize().is_ok_and(|source| above.any(|parent| parent == source)) {
        let cause = io::Error::new(ErrorKind::InvalidInput, "it lies inside the damaged store");
        return Err(Error::io(destination.path(), cause));
    }
    let copy = |state: &State, losses| {
        back_up(state, destination).map(|()| Salvaged { entries: state.ledger.count, losses })
    };
    match verify::run(source, Thresholds::DEFAULT) {
        Ok((verified, _)) if verified.beside_writer => {
            Err(Error::Locked { path: source.path().into() })
        }
        Ok((_, state)) => copy(&state, Vec::new()),
        Err(error @ (Error::Damaged { .. } | Error::Io { .. })) => {
            let survivors = Survivors::read(source)?.ok_or(error)?;
            let made = reconstruct(&survivors)?;
            copy(&made.state, losses(source.path(), &survivors, &made))
        }
        Err(error) => Err(error),
    }
}
