//! Listing what there is to read over time.

use super::columns::types::{Type, Typing};
use super::property::Source;
use crate::scene::SceneNode;
use crate::store::api::Store;
use crate::store::state::State;
use crate::time::episodes;
use crate::value::Value;

impl Store {
    /// Every property of every node, with the type and the shape of its value now. An object's members
    /// follow it. Each can be a [`Column`](crate::Column) of a table.
    ///
    /// This reads no history, so it lacks a property that a replacement or a prune has taken away.
    pub fn tracks(&self) -> Vec<Track> {
        let state = self.0.caught_up();
        let mut typing = Typing::exact(state.log.resolver());
        sources(&state).map(|(source, value)| Track::new(source, value, &mut typing)).collect()
    }
}

/// A property of a node, or a member of one, from [`Store::tracks`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Track {
    /// The node's key.
    pub node: String,
    /// The property's name.
    pub path: String,
    /// The keys that lead from the property's value to the member.
    pub keys: Vec<String>,
    /// The type of the value, or of the items of its lists: a [`Dtype`](crate::Dtype)'s name, `string`,
    /// `bytes`, `object`, `null` or `mixed`.
    pub dtype: &'static str,
    /// The lengths of its nested lists, or its tensor's shape. A length that varies is `None`.
    pub shape: Vec<Option<usize>>,
}

impl Track {
    /// `value` must have no blob references, so that there is nothing to read that could fail.
    pub(crate) fn new(source: Source, value: &Value, typing: &mut Typing) -> Self {
        let mut of = Type::Null;
        let _ = typing.fit(&mut of, value);
        let (shape, item) = of.shape();
        let dtype = match item {
            Type::Null => "null",
            Type::Number(dtype) => dtype.as_str(),
            Type::Text => "string",
            Type::Bytes => "bytes",
            Type::Object(_) => "object",
            Type::List(_) | Type::Scalar | Type::Any => "mixed",
        };
        let keys = source.keys.iter().map(|key| key.as_str().into()).collect();
        Self { node: source.node.into(), path: source.path.into(), keys, dtype, shape }
    }
}

/// The sources of all the head's nodes.
pub(super) fn sources(state: &State) -> impl Iterator<Item = (Source, &Value)> {
    state.graph().nodes().filter(|node| !episodes::is_node(node.key())).flat_map(sources_of)
}

/// A node's properties, and the members of those that are objects, with their values.
pub(crate) fn sources_of(node: &SceneNode) -> impl Iterator<Item = (Source, &Value)> {
    let properties = node.properties().map(|(path, value)| (Source::new(node.key(), path), value));
    properties.flat_map(|property| {
        let mut left = vec![property];
        std::iter::from_fn(move || {
            let ((source, value), start) = (left.pop()?, left.len());
            for (key, member) in value.as_object().into_iter().flat_map(|object| object.iter()) {
                let mut source = source.clone();
                source.push(key);
                left.push((source, member));
            }
            left[start..].reverse();
            Some((source, value))
        })
    })
}

/// The source whose name is most like that of `missing`.
pub(super) fn nearest(state: &State, missing: &Source) -> Option<Source> {
    /// Comparing longer names would take too long.
    const COMPARED: usize = 200;
    let name = |source: &Source| {
        String::from_iter(source.to_string().to_lowercase().chars().take(COMPARED))
    };
    let wanted = name(missing);
    let all = sources(state).map(|(source, _)| source).filter(|source| source != missing);
    all.min_by_key(|source| strsim::osa_distance(&wanted, &name(source)))
}
