//! The snapshot's graph. A small one is in the snapshot. A large one has a volume, which holds it
//! once in full, and then what each checkpoint changed.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::stored::Decoded;
use crate::error::Result;
use crate::scene::{Patch, SceneGraph};
use crate::storage::blobs::{BlobResolver, BlobTable, BlobWriter, UnstoredValue};
use crate::storage::codec::{decode_graph, decode_patch, encode_graph, encode_patch};
use crate::storage::io::{Chunk, Content, Role, Tip, Volume, Volumes};

/// A graph of up to this size costs less to write again in each snapshot than syncing another file
/// would.
const INLINE_BYTES: u64 = 64 << 10;
/// Patches may add up to 1/N of the full graph's size to a volume.
const FULL_PER_PATCH: u64 = 2;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct StoredScene {
    pub(crate) volume: u64,
    pub(crate) tip: Tip,
    /// The volume's length without its patches.
    full: u64,
}

#[derive(Clone)]
pub(crate) struct SceneFile {
    pub(crate) volume: Arc<Volume>,
    pub(crate) stored: StoredScene,
    /// The graph that it holds.
    pub(crate) graph: SceneGraph,
}

pub(crate) enum SavedScene {
    /// The encoded graph.
    Inline(Vec<u8>),
    File(SceneFile),
}

/// Applies the next chunk of a scene's volume: first the graph, and then each patch.
fn apply_chunk(graph: &mut Option<SceneGraph>, chunk: Chunk) -> Decoded<()> {
    match graph {
        None if chunk.holds(Content::Graph) => *graph = Some(decode_graph(chunk.payload)?),
        Some(graph) if chunk.holds(Content::Patch) => decode_patch(chunk.payload)?.apply(graph),
        _ => return Err("it does not belong there".into()),
    }
    Ok(())
}

impl StoredScene {
    /// Returns the volume, and its graph, which may have blob references.
    pub(crate) fn read(self, volumes: &Arc<Volumes>) -> Result<(Arc<Volume>, SceneGraph)> {
        let (volume, mut graph) = (volumes.existing(Role::Scene, self.volume), None);
        volume.scan(self.tip, |chunk| apply_chunk(&mut graph, chunk))?;
        let graph = graph.ok_or_else(|| volume.damaged("its end", "it has no graph"))?;
        Ok((volume, graph))
    }

    pub(crate) fn load(self, resolver: &BlobResolver) -> Result<SceneFile> {
        let (volume, unresolved) = self.read(&resolver.values.volumes)?;
        Ok(SceneFile { volume, stored: self, graph: resolver.graph(&unresolved)? })
    }
}

impl SceneFile {
    /// Appends the patch that leads to `graph`. `None` if it is better to write a new volume.
    fn patched(&self, graph: &SceneGraph, values: &BlobTable) -> Result<Option<Self>> {
        let Some(mut patch) = Patch::between(&self.graph, graph) else { return Ok(None) };
        let mut blob_writer = BlobWriter::new(values, None);
        blob_writer.patch(&mut patch)?;
        blob_writer.flush()?;
        let (bytes, StoredScene { mut tip, full, .. }) = (encode_patch(&patch), self.stored);
        if tip.len + bytes.len() as u64 > full + full / FULL_PER_PATCH {
            return Ok(None);
        }
        // Even with nothing to add, this notices a file that has gone.
        let Some(mut appender) = self.volume.resume(tip)? else { return Ok(None) };
        if !patch.is_empty() {
            appender.add(Content::Patch, &bytes)?;
            tip = appender.finish()?.1;
        }
        let stored = StoredScene { tip, ..self.stored };
        Ok(Some(Self { volume: self.volume.clone(), stored, graph: graph.clone() }))
    }
}

/// Makes `graph` durable in a volume, or returns its bytes if it is small enough for the snapshot.
pub(crate) fn save(
    before: Option<&SceneFile>,
    graph: &SceneGraph,
    values: &BlobTable,
    unstored: UnstoredValue,
) -> Result<SavedScene> {
    if let Some(file) = before.map(|file| file.patched(graph, values)).transpose()?.flatten() {
        return Ok(SavedScene::File(file));
    }
    let mut blob_writer = BlobWriter::new(values, None);
    let with_refs = blob_writer.graph(graph, unstored)?;
    blob_writer.flush()?;
    let bytes = encode_graph(&with_refs);
    if bytes.len() as u64 <= INLINE_BYTES.min(values.file_bytes() / 4) {
        return Ok(SavedScene::Inline(bytes));
    }
    let mut appender = values.volumes.create(Role::Scene)?;
    appender.add(Content::Graph, &bytes)?;
    let (volume, tip) = appender.finish()?;
    let stored = StoredScene { volume: volume.name.number, tip, full: tip.len };
    Ok(SavedScene::File(SceneFile { volume, stored, graph: graph.clone() }))
}
