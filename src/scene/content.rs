//! A node's content: its properties, with the times that writing them sets. It depends on no other
//! node, and so can be worked out in one graph and taken into another.

use std::sync::Arc;

use super::graph::SceneGraph;
use super::node::NodeData;
use super::trace::{MissingNodeTrace, MissingNodeTraces};
use crate::collections::Str;
use crate::collections::ordered_map::OrderedMap;
use crate::message::SortKey;

impl SceneGraph {
    /// The [Lamport bound](super::trace) of the writes to `key`, whose node may be missing.
    pub(crate) fn written(&self, key: &str) -> u64 {
        self.node(key).map_or_else(|| self.missing().get(key).written, |node| node.0.written)
    }

    /// Records that the graph holds no operation after `cut`, not even an untraced one.
    pub(crate) fn bound_untraced(&mut self, cut: Option<&SortKey>) {
        let untraced = cut.map_or(0, SortKey::lamport_bound);
        if untraced < self.missing().untraced {
            let old = MissingNodeTraces::clone(self.missing());
            self.set_missing(Arc::new(MissingNodeTraces { untraced, ..old }));
        }
    }

    /// Adds the node `key` of `source`, if it has one, without its children.
    pub(crate) fn copy_content(&mut self, key: &str, source: &Self) {
        let Some(mut node) = source.node(key).cloned() else { return };
        if node.children().next().is_some() {
            node.structure_mut().children = OrderedMap::default();
        }
        self.set_node(node);
    }

    /// Gives the node `key` the content that it has in `source`. `None` if only one of them has it.
    pub(crate) fn replace_content(&mut self, key: &Str, source: &Self) -> Option<()> {
        match (self.node_mut(key), source.node(key)) {
            (Some(node), Some(new))
                if Arc::ptr_eq(&node.0.structure, &new.0.structure)
                    && new.0.written >= node.0.written =>
            {
                *node = new.clone();
            }
            (Some(node), Some(new)) => {
                // `source` may know folded writes only by its last writes, which are not copied.
                let structure = node.0.structure.clone();
                let written = node.0.written.max(new.0.written);
                node.0 = Arc::new(NodeData { structure, written, ..NodeData::clone(&new.0) });
            }
            (None, None) => {
                let written = source.written(key);
                if written > self.written(key) {
                    self.trace_missing(key, MissingNodeTrace { written, named: 0 });
                }
            }
            _ => return None,
        }
        Some(())
    }
}
