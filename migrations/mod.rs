//! The steps from each format to the next. A new store is an upgrade from format 0.
//!
//! Step N takes a folder in format N-1 to format N. It must leave the folder, after a crash at any
//! point, whole in one format or the other: the snapshot holds the version, so it is replaced last.
//! Every step but the first runs under the writer's lock.

#[path = "0001_create/step.rs"]
mod create;

use super::FORMAT_VERSION;
use super::io::folder::Folder;
use crate::error::Result;

type Step = fn(&Folder) -> Result<()>;

const STEPS: [Step; FORMAT_VERSION as usize] = [create::run];

/// Takes a folder from the format `from` to the current one.
pub(crate) fn upgrade(folder: &Folder, from: u32) -> Result<()> {
    STEPS.iter().skip(from as usize).try_for_each(|step| step(folder))
}
