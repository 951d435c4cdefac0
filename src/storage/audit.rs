//! Checking an archive's volumes: every checksum, and that each index tells the truth.

use std::sync::Arc;

use super::archive::{Archive, BaseGraph};
use super::blobs::spans::Spans;
use super::history::index::Moments;
use super::history::node_index::NodeIndex;
use super::history::part::{Block, File, Graph, Part};
use super::history::summary::Summary;
use super::history::writer::{node_keys, values_of};
use crate::error::Result;
use crate::ledger::record::Record;
use crate::scene::graph::SceneGraph;
use crate::value::blob_ref::BlobRef;

/// Opening a store has checked the volumes of its scene and its ids already.
pub(crate) struct Audit<'a> {
    archive: &'a Archive,
    /// The large values that have been read.
    checked: Spans,
}

impl<'a> Audit<'a> {
    /// Checks all but history's parts and the values that only they refer to.
    pub(crate) fn begin(archive: &'a Archive) -> Result<Self> {
        archive.legacy().map_or(Ok(()), |legacy| legacy.check())?;
        if let BaseGraph::File(volume, base) = &archive.base {
            volume.scan(base.tip, |_| Ok(()))?;
        }
        archive.resolver.packs.values().try_for_each(|pack| pack.volume.check(pack.len()))?;
        let mut audit = Self { archive, checked: Spans::default() };
        archive.touches()?;
        let base = archive.base_graph()?;
        audit.values(|visit| base.for_each_ref(visit)).map(|_| audit)
    }

    /// Reads the values that `each` shows, and returns their spans.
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

    /// Checks its frames, and returns its blocks.
    pub(crate) fn part(&self, part: &Part) -> Result<Vec<Arc<Block>>> {
        if let File::Volume(volume, end) = &part.file {
            volume.scan(end.tip, |_| Ok(()))?;
        }
        let blocks = part.blocks(|_| true).into_iter().collect::<Result<_>>()?;
        if let Some(node_index) = part.read_node_index(NodeIndex::decode)?
            && node_index != part.build_node_index()?
        {
            return Err(part.volume().damaged("its node index", "it disagrees with the blocks"));
        }
        Ok(blocks)
    }

    /// Returns its entries, folded ones too.
    pub(crate) fn block(&mut self, part: &Part, block: &Block) -> Result<Vec<Record>> {
        let records = block.records()?;
        let agrees = Summary::of(&records).as_ref() == Some(&block.summary)
            && block.moments.as_ref().is_none_or(|stored| *stored == Moments::of(&records))
            && part.bounds.bounds(block.bounds())
            && block.node_keys()?.is_none_or(|keys| keys == node_keys(&records))
            && block.values == values_of(&records)
            && block.values.bytes_outside(&part.values) == 0;
        if !agrees {
            return Err(block.damaged("they disagree with their index"));
        }
        self.values(|visit| records.iter().for_each(|r| r.message.for_each_ref(visit)))?;
        Ok(records)
    }

    /// Returns the graph, which may be thin.
    pub(crate) fn graph(&mut self, stored: &Graph) -> Result<SceneGraph> {
        let graph = stored.graph()?;
        if self.values(|visit| graph.for_each_ref(visit))? != stored.values {
            let place = format_args!("the graph at entry {}", stored.position);
            return Err(stored.volume().damaged(place, "it disagrees with its index"));
        }
        Ok(graph.with_refs())
    }
}
