//! Format 1: a store with no entries, whose base is the empty scene.

use crate::error::Result;
use crate::model::graph::SceneGraph;
use crate::storage::codec::encode_graph;
use crate::storage::create::{Contents, create};
use crate::storage::files::ledger::Saved;
use crate::storage::io::folder::Folder;

pub(super) fn run(folder: &Folder) -> Result<()> {
    create(folder, |archive| {
        let floor = encode_graph(&SceneGraph::new());
        let mut segment = archive.next_segment();
        segment.add_graph(0, None, &floor);
        Ok(Contents { archive: archive.append(segment)?, saved: Saved::default(), floor })
    })
}
