//! Blob references in nodes and graphs.

use super::graph::SceneGraph;
use super::node::{NodeData, SceneNode};
use crate::error::Result;
use crate::limits::MAX_PROPERTY_NESTING;
use crate::value::BlobRef;
use crate::value::size::measure;
use crate::value::visit::Visitor;

impl SceneNode {
    /// This node with the parts of its properties that `visit` replaces; `None` if there are none.
    pub(crate) fn visited(&self, visit: Visitor) -> Result<Option<Self>> {
        Ok(self.0.properties.visited(visit)?.map(|properties| {
            let (structure, texts) = (self.0.structure.clone(), self.0.texts.clone());
            Self(NodeData { properties, structure, texts, ..*self.0 }.into())
        }))
    }
}

impl SceneGraph {
    /// Roughly how many bytes the graph holds.
    pub(crate) fn weight(&self) -> u64 {
        /// Roughly what a node takes without its values.
        const NODE_BYTES: usize = 256;
        const RUN_BYTES: usize = 16;
        let values = self.nodes().flat_map(SceneNode::properties);
        let values = values.filter_map(|(_, value)| measure(value, MAX_PROPERTY_NESTING, true));
        let runs = self.nodes().flat_map(|node| node.0.texts()).map(|it| RUN_BYTES * it.1.count());
        (values.chain(runs).sum::<usize>() + NODE_BYTES * self.node_count()) as u64
    }

    /// This graph with the parts of its properties that `visit` replaces.
    pub(crate) fn visited(&self, visit: Visitor) -> Result<Self> {
        let mut graph = self.clone();
        for node in self.nodes() {
            if let Some(new) = node.visited(visit)?
                && let Some(node) = graph.node_mut(node.key())
            {
                *node = new;
            }
        }
        Ok(graph)
    }

    pub(crate) fn for_each_ref(&self, visit: &mut dyn FnMut(&BlobRef)) {
        let values = self.nodes().flat_map(SceneNode::properties);
        values.for_each(|(_, value)| value.for_each_ref(visit));
    }
}
