//! The calls on a graph that stays in the core.

use pyo3::prelude::*;
use scenelog::record::layout;
use scenelog::{DictForm, JournalEntry, Message, OperationMeta, SceneGraph, SceneNode, Value};

use crate::errors::OrRaise;
use crate::input::arrays::Arrays;
use crate::input::reader::{Reader, read, read_bounded};
use crate::output::{Graph, Output, ToPython, dict_form};

fn node_with(key: &str, properties: &Bound<'_, PyAny>) -> PyResult<SceneNode> {
    let (mut node, properties) = (SceneNode::new(key, "Group"), read_bounded::<Value>(properties)?);
    for (path, value) in properties.as_object().iter().flat_map(|all| all.iter()) {
        node.set_property(path, value.clone());
    }
    Ok(node)
}

#[pymethods]
impl Graph {
    #[staticmethod]
    fn with_root(root_key: &str) -> Self {
        Self(SceneGraph::with_root(root_key))
    }

    /// A graph of exactly `nodes`.
    #[staticmethod]
    fn of(root_key: &str, nodes: &Bound<'_, PyAny>) -> PyResult<Self> {
        Self(SceneGraph::from_nodes(root_key, [])).with_nodes(root_key, nodes, Some("lists"))
    }

    fn root_key(&self) -> &str {
        self.0.root_key()
    }

    fn __len__(&self) -> usize {
        self.0.node_count()
    }

    fn __contains__(&self, key: &str) -> bool {
        self.0.has_node(key)
    }

    fn keys(&self) -> Vec<&str> {
        self.0.nodes().map(SceneNode::key).collect()
    }

    fn node<'py>(&self, py: Python<'py>, key: &str) -> Output<'py> {
        self.0.node(key).to_python(py)
    }

    /// The runs of the texts of the nodes `keys`, or of all.
    fn texts<'py>(&self, py: Python<'py>, keys: Option<Vec<String>>) -> Output<'py> {
        let some = keys.map(|keys| {
            SceneGraph::from_nodes("", keys.iter().filter_map(|key| self.0.node(key)).cloned())
        });
        Value::from(some.as_ref().unwrap_or(&self.0).texts()).to_python(py)
    }

    fn with_texts(&self, texts: &Bound<'_, PyAny>) -> PyResult<Self> {
        let mut graph = self.0.clone();
        // They come from `texts`, and so are well formed.
        graph.add_texts(&read(texts)?);
        Ok(Self(graph))
    }

    fn parent(&self, key: &str) -> Option<&str> {
        self.0.parent(key).map(SceneNode::key)
    }

    /// The world matrix of the first node of `chain`, in which each node hangs from the next. Each
    /// is given as its key, and the properties to use in place of this graph's, if there are any.
    fn world_matrix(
        &self,
        chain: Vec<(String, Option<Bound<'_, PyAny>>)>,
    ) -> PyResult<Option<[[f64; 4]; 4]>> {
        let mut line = SceneGraph::from_nodes(chain.last().map_or("", |(key, _)| key), []);
        for (height, (key, properties)) in chain.iter().enumerate() {
            let mut node = match (properties, self.0.node(key)) {
                (Some(properties), _) => node_with(key, properties)?,
                (None, node) => node.cloned().unwrap_or_else(|| SceneNode::new(key, "Group")),
            };
            node.placement().or_raise()?;
            node.set_children(height.checked_sub(1).map(|below| &chain[below].0));
            line.set_node(node);
        }
        Ok(chain.first().and_then(|(key, _)| line.world_matrix(key)))
    }

    #[staticmethod]
    fn placement<'py>(key: &str, properties: &Bound<'py, PyAny>) -> Output<'py> {
        let placement = node_with(key, properties)?.placement().or_raise()?;
        Value::Object(placement).to_python(properties.py())
    }

    /// This graph under `root_key`, with `nodes` added or replaced.
    #[pyo3(signature = (root_key, nodes, arrays = Some("lists")))]
    fn with_nodes(
        &self,
        root_key: &str,
        nodes: &Bound<'_, PyAny>,
        arrays: Option<&str>,
    ) -> PyResult<Self> {
        let arrays = Arrays::new(arrays)?;
        let mut graph = match root_key == self.0.root_key() {
            true => self.0.clone(),
            false => SceneGraph::from_nodes(root_key, self.0.nodes().cloned()),
        };
        for node in nodes.try_iter()? {
            graph.set_node(Reader::new(&arrays).read(&node?)?);
        }
        Ok(Self(graph))
    }

    fn without(&self, key: &str) -> Self {
        let mut graph = self.0.clone();
        graph.remove_node(key);
        Self(graph)
    }

    /// The graph after `op`.
    fn apply(
        &self,
        op: &Bound<'_, PyAny>,
        lamport_time: u64,
        session: &str,
        timestamp: f64,
        clock: &Bound<'_, PyAny>,
        is_undone: bool,
    ) -> PyResult<Self> {
        let (mut graph, mut meta) = (self.0.clone(), OperationMeta::new(lamport_time, session));
        (meta.timestamp, meta.clock) = (timestamp, read(clock)?);
        if is_undone {
            let message = Message::new(
                "",
                session,
                meta.clock.clone(),
                lamport_time,
                timestamp,
                [read_bounded(op)?],
            );
            let mut entry = JournalEntry::new(message.or_raise()?);
            entry.deleted_at = Some(timestamp);
            return scenelog::rebuild_graph(&graph, &[entry], &[], &meta).map(Self).or_raise();
        }
        scenelog::apply_operation(&mut graph, &read_bounded(op)?, &meta).or_raise()?;
        Ok(Self(graph))
    }

    fn diff<'py>(&self, py: Python<'py>, after: &Self) -> Output<'py> {
        py.detach(|| self.0.diff(&after.0)).to_python(py)
    }

    fn content_hash(&self, py: Python<'_>) -> String {
        py.detach(|| self.0.content_hash().to_string())
    }

    fn to_dict<'py>(&self, py: Python<'py>) -> Output<'py> {
        dict_form(py, &self.0.to_value())
    }

    /// `None` if the node is missing or removed.
    fn children(&self, key: &str) -> Option<Vec<&str>> {
        Some(self.0.node(key).filter(|node| !node.is_deleted())?.children().collect())
    }

    fn is_recorded(&self) -> bool {
        layout::is_recorded(&self.0)
    }

    fn element<'py>(&self, py: Python<'py>, key: &str) -> Output<'py> {
        self.0.node(key).map(|node| layout::element(&self.0, node)).to_python(py)
    }

    fn elements(&self) -> Vec<(&str, Option<&str>, &str)> {
        layout::elements(&self.0).map(|(list, parent, node)| (list, parent, node.key())).collect()
    }
}
