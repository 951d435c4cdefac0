//! Making a new store of what is left of a damaged one.

use std::fmt;
use std::io::{self, ErrorKind};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::reconstruct::{Reconstruction, reconstruct};
use super::verify;
#[cfg(doc)]
use crate::Store;
use crate::error::{Error, Result};
use crate::storage::io::folder::Folder;
use crate::storage::io::names::{HISTORY, JOURNAL, SNAPSHOT};
use crate::storage::io::os::RealDisk;
use crate::storage::salvage::survivors::{Faults, Survivors};
use crate::store::maintenance::new_history;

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
    let (state, losses) = match verify::run(source) {
        Ok((verified, _)) if verified.beside_writer => {
            return Err(Error::Locked { path: source.path().into() });
        }
        Ok((_, state)) => (state, Vec::new()),
        Err(error @ (Error::Damaged { .. } | Error::Io { .. })) => {
            let survivors = Survivors::read(source)?.ok_or(error)?;
            let reconstruction = reconstruct(&survivors)?;
            let losses = losses(source, &survivors.faults, &reconstruction);
            (reconstruction.state, losses)
        }
        Err(error) => return Err(error),
    };
    new_history::back_up(&state, destination)?;
    Ok(Salvaged { entries: state.ledger.count, losses })
}

fn entries(positions: &RangeInclusive<u64>) -> String {
    match positions.clone().into_inner() {
        (first, last) if first == last => format!("entry {first} is"),
        (first, last) => format!("entries {first} to {last} are"),
    }
}

fn losses(source: &Folder, faults: &Faults, reconstruction: &Reconstruction) -> Vec<Loss> {
    let mut losses = Vec::new();
    let mut add = |name, what: String, positions| {
        let fault = match name {
            SNAPSHOT => &faults.snapshot,
            HISTORY => &faults.history,
            _ => &faults.journal,
        };
        let (place, why) = match fault {
            Some(Error::Damaged { place, cause, .. }) => (place.clone(), cause.clone()),
            Some(Error::Io { source, .. }) => ("its start".into(), source.to_string()),
            _ => ("its rows".into(), "some are missing".into()),
        };
        let (file, cause) = (source.path_of(name), format!("{why}, so {what}"));
        losses.push(Loss { file, place, cause, positions });
    };
    if faults.snapshot.is_some() {
        add(
            SNAPSHOT,
            "outboxes may lack the messages from before the last checkpoint".into(),
            None,
        );
    }
    if reconstruction.lacks_base {
        add(HISTORY, "the base graph is lost, and the scene starts empty".into(), None);
    }
    if let Some(last) = reconstruction.folded_to {
        let what = format!(
            "the entries up to {last} are folded into the base; the scene keeps their effect"
        );
        add(HISTORY, what, (last > 0).then_some(1..=last));
    }
    if reconstruction.reaches_base {
        add(
            HISTORY,
            "late messages and undos in the journal no longer reach what is folded".into(),
            None,
        );
    }
    for lost in &reconstruction.lost {
        let is_recent = faults.journal.is_some() && *lost.end() > reconstruction.archived;
        let name = if is_recent { JOURNAL } else { HISTORY };
        add(name, format!("{} lost", entries(lost)), Some(lost.clone()));
    }
    if faults.snapshot.is_some() && faults.history.is_some() {
        add(HISTORY, format!("any entries after {} are lost", reconstruction.last), None);
    }
    if faults.journal.is_some() {
        add(
            JOURNAL,
            format!("any entries after {} are lost, and some acks may be", reconstruction.last),
            None,
        );
    }
    losses
}
