//! Finding out which large values are lost, and doing without them.

use std::cell::RefCell;
use std::collections::HashMap;

use crate::error::{Error, Result};
use crate::message::Message;
use crate::scene::SceneGraph;
use crate::storage::archive::Archive;
use crate::storage::blobs::Packs;
use crate::storage::io::{Folder, Role, VolumeName};
use crate::value::visit::Visit;
use crate::value::{BlobRef, Value};

pub(crate) struct LooseValues {
    /// An archive with no entries, whose references point into the damaged store's packs.
    pub(crate) archive: Archive,
    folder: Folder,
    /// The outcome of reading each value so far, by its pack and offset.
    faults: RefCell<HashMap<(u64, u64), Option<Error>>>,
}

impl LooseValues {
    pub(super) fn new(folder: &Folder, packs: Packs) -> Self {
        let archive = Archive::scratch(packs);
        Self { archive, folder: folder.clone(), faults: RefCell::default() }
    }

    fn fault(&self, reference: &BlobRef) -> Option<Error> {
        let (resolver, name) =
            (&self.archive.resolver, VolumeName { number: reference.pack, role: Role::Values });
        let read = || match resolver.packs.contains_key(&reference.pack) {
            true => resolver.read(reference).err(),
            // The pack is newer than the manifest, and its file is gone.
            false => Some(self.folder.missing(&name.to_string())),
        };
        let place = (reference.pack, reference.span.start);
        self.faults.borrow_mut().entry(place).or_insert_with(read).clone()
    }

    /// Why one of the large values of `message` is lost, if one is.
    pub(crate) fn fault_of(&self, message: &Message) -> Option<Error> {
        let mut fault = None;
        message.for_each_ref(&mut |reference| fault = fault.take().or(self.fault(reference)));
        fault
    }

    /// Returns `graph` with null for each lost value, and why the first of those is lost. Its other
    /// references stay unresolved.
    pub(crate) fn without_lost_values(
        &self,
        graph: &SceneGraph,
    ) -> Result<(SceneGraph, Option<Error>)> {
        let mut first = None;
        let rest = graph.visited(&mut |value| match value.reference().map(|at| self.fault(at)) {
            None => Ok(Visit::Enter),
            Some(None) => Ok(Visit::Keep),
            Some(fault) => {
                first = first.take().or(fault);
                Ok(Visit::Replace(Value::Null))
            }
        });
        Ok((rest?, first))
    }
}
