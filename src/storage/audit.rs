//! Checking an archive's volumes for `verify`: every checksum, and that each index agrees with the
//! data.

use std::sync::Arc;

use super::archive::{Archive, BaseGraph};
use super::blobs::Spans;
use super::history::writer::{node_keys, values_of};
use super::history::{Block, Graph, NodeIndex, Part, PartFile, Summary, TimeSummary};
use crate::error::Result;
use crate::ledger::Record;
use crate::scene::SceneGraph;
use crate::value::BlobRef;

/// It skips the volumes of the scene and the ids, which opening the store has checked.
pub(crate) struct Audit<'a> {
    archive: &'a Archive,
    /// The large values that have been read.
    checked: Spans,
}

impl<'a> Audit<'a> {
    /// Checks everything except history's parts and the values that only they refer to.
    pub(crate) fn begin(archive: &'a Archive) -> Result<Self> {
        archive.legacy().map_or(Ok(()), |legacy| legacy.check())?;
        if let BaseGraph::File(volume, base) = &archive.base {
            volume.verify(base.tip)?;
        }
        archive.resolver.packs.values().try_for_each(|pack| pack.volume.check(pack.len()))?;
        let mut audit = Self { archive, checked: Spans::default() };
        archive.touches()?;
        let base = archive.base_graph()?;
        audit.values(|visit| base.for_each_ref(visit)).map(|_| audit)
    }

    /// Reads the large values that `each` visits, and returns their spans.
    fn values(&mut self, each: impl FnOnce(&mut dyn FnMut(&BlobRef))) -> Result<Spans> {
        let (mut references, mut spans) = (Vec::new(), Spans::default());
        each(&mut |reference| references.push(reference.clone()));
        for reference in references {
            spans.add(&reference);
            if self.checked.add(&reference) > 0 {
                self.archive.resolver.read(&reference)?;
            }
        }
        Ok(spans)
    }

    /// Checks a part's chunks and its node index, and returns its blocks.
    pub(crate) fn part(&self, part: &Part) -> Result<Vec<Arc<Block>>> {
        if let PartFile::Volume(volume, end) = &part.file {
            volume.verify(end.tip)?;
        }
        let blocks = part.blocks(|_| true).into_iter().collect::<Result<Vec<_>>>()?;
        if let Some(node_index) = part.read_node_index(NodeIndex::decode)?
            && !node_index.agrees_with(&blocks)?
        {
            return Err(part.volume().damaged("its node index", "it disagrees with the blocks"));
        }
        Ok(blocks)
    }

    /// Checks a block against its index, and returns its entries, including folded ones.
    pub(crate) fn block(&mut self, part: &Part, block: &Block) -> Result<Vec<Record>> {
        let records = block.records()?;
        let agrees = Summary::of(&records).as_ref() == Some(&block.summary)
            && block.times.as_ref().is_none_or(|stored| *stored == TimeSummary::of(&records))
            && (block.tracks.is_none() || block.tracks == block.locate_tracks()?)
            && part.bounds.contains(block.bounds())
            && block.node_keys()?.is_none_or(|keys| keys == node_keys(&records))
            && block.values == values_of(&records)
            && block.values.bytes_outside(&part.values) == 0;
        if !agrees {
            return Err(block.damaged("they disagree with their index"));
        }
        self.values(|visit| records.iter().for_each(|r| r.message.for_each_ref(visit)))?;
        Ok(records)
    }

    /// Checks an archived graph, and returns it with its blob references unresolved.
    pub(crate) fn graph(&mut self, stored: &Graph) -> Result<SceneGraph> {
        let graph = stored.graph()?;
        if self.values(|visit| graph.for_each_ref(visit))? != stored.values {
            let place = format_args!("the graph at entry {}", stored.position);
            return Err(stored.volume().damaged(place, "it disagrees with its index"));
        }
        Ok(graph.with_refs())
    }
}
