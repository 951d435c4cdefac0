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
use crate::storage::io::os::RealDisk;
use crate::storage::salvage::survivors::Survivors;
use crate::store::maintenance::backup::back_up;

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
            let losses = losses(source, &survivors, &reconstruction);
            (reconstruction.state, losses)
        }
        Err(error) => return Err(error),
    };
    back_up(&state, destination)?;
    Ok(Salvaged { entries: state.ledger.count, losses })
}

fn entries(positions: &RangeInclusive<u64>) -> String {
    match positions.clone().into_inner() {
        (first, last) if first == last => format!("entry {first} is"),
        (first, last) => format!("entries {first} to {last} are"),
    }
}

fn losses(source: &Folder, survivors: &Survivors, reconstruction: &Reconstruction) -> Vec<Loss> {
    let (faults, in_history, mut losses) =
        (&survivors.faults, &survivors.history.faults, Vec::new());
    let mut add = |fault: Option<&Error>, what: String, positions| {
        let (file, place, why) = match fault {
            Some(Error::Damaged { file, place, cause }) => {
                (file.clone(), place.clone(), cause.clone())
            }
            Some(Error::Io { path, source }) => {
                (path.clone(), "its start".into(), source.to_string())
            }
            _ => (source.path().into(), "its history".into(), "a part is missing".into()),
        };
        losses.push(Loss { file, place, cause: format!("{why}, so {what}"), positions });
    };
    // The fault that concerns the fewest entries, among those that concern these.
    let blamed = |lost: &RangeInclusive<u64>| {
        let meets = |at: &RangeInclusive<u64>| at.start() <= lost.end() && lost.start() <= at.end();
        let faults = in_history.iter().filter(|fault| meets(&fault.positions));
        faults.min_by_key(|fault| fault.positions.end() - fault.positions.start()).map(|f| &f.error)
    };
    if faults.snapshot.is_some() {
        let what = "outboxes may lack the messages from before the last checkpoint";
        add(faults.snapshot.as_ref(), what.into(), None);
    }
    if faults.ids.is_some() && reconstruction.state.ledger.base.entries > 0 {
        let what = "a folded message with a free-form id may be taken for new if it comes again";
        add(faults.ids.as_ref(), what.into(), None);
    }
    if reconstruction.lacks_base {
        add(blamed(&(0..=0)), "the base graph is lost, and the scene starts empty".into(), None);
    }
    if reconstruction.lost_value.is_some() {
        let what = "a large value is lost, and the scene has null in its place";
        add(reconstruction.lost_value.as_ref(), what.into(), None);
    }
    let of_base = reconstruction.folded_to.and_then(|last| blamed(&(0..=last)));
    if let Some(last) = reconstruction.folded_to {
        let what = format!(
            "the entries up to {last} are folded into the base; the scene keeps their effect"
        );
        add(of_base, what, (last > 0).then_some(1..=last));
    }
    if reconstruction.reaches_base {
        let what = "late messages and undos in the journal no longer reach what is folded";
        add(of_base, what.into(), None);
    }
    for lost in &reconstruction.lost {
        let in_journal = faults.journal.as_ref().filter(|_| *lost.end() > reconstruction.archived);
        add(in_journal.or(blamed(lost)), format!("{} lost", entries(lost)), Some(lost.clone()));
    }
    let last = reconstruction.last;
    if let Some(fault) = blamed(&(last + 1..=u64::MAX)).filter(|_| faults.snapshot.is_some()) {
        add(Some(fault), format!("any entries after {last} are lost"), None);
    }
    if faults.journal.is_some() {
        let what = format!("any entries after {last} are lost, and some acks may be");
        add(faults.journal.as_ref(), what, None);
    }
    losses
}
