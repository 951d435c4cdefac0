//! The hash that the golden stores' contents were recorded with, written from docs/format.md. Unlike
//! `content_hash`, it covers what tombstones hold.

use scenelog::{SceneGraph, SceneNode, Value};

#[derive(Default)]
struct Bytes(Vec<u8>);

impl Bytes {
    fn count(&mut self, count: usize) {
        self.0.extend((count as u64).to_le_bytes());
    }

    fn string(&mut self, text: impl AsRef<[u8]>) {
        self.count(text.as_ref().len());
        self.0.extend(text.as_ref());
    }

    fn sorted<'a, T>(
        &mut self,
        all: impl Iterator<Item = (&'a str, T)>,
        add: impl Fn(&mut Self, T),
    ) {
        let mut all = Vec::from_iter(all);
        all.sort_by_key(|(name, _)| *name);
        self.count(all.len());
        for (name, item) in all {
            self.string(name);
            add(self, item);
        }
    }

    fn node(&mut self, node: &SceneNode) {
        self.string(node.tag());
        self.string(&*node.name());
        self.count(node.children().count());
        node.children().for_each(|child| self.string(child));
        self.sorted(node.clock().iter(), |bytes, count| bytes.count(count as usize));
        self.count(node.lamport_time() as usize);
        let times = [Some(node.created_at()), Some(node.updated_at()), node.deleted_at()];
        times.into_iter().for_each(|time| self.value(&time.into()));
        self.sorted(node.properties(), Self::value);
    }

    fn value(&mut self, value: &Value) {
        let mut tag = |tag| self.0.push(tag);
        match value {
            Value::Null => tag(0),
            Value::Bool(flag) => tag(1 + u8::from(*flag)),
            Value::Int(int) => {
                tag(3);
                self.0.extend(int.get().to_le_bytes());
            }
            Value::Float(float) => {
                tag(4);
                self.0.extend(
                    if float.is_nan() { 0x7ff8 << 48 } else { float.to_bits() }.to_le_bytes(),
                );
            }
            Value::String(_) => {
                tag(5);
                self.string(&*value.as_str().unwrap());
            }
            Value::Bytes(bytes) => {
                tag(6);
                self.string(bytes);
            }
            Value::Array(array) => {
                tag(7);
                self.count(array.len());
                array.iter().for_each(|item| self.value(&item));
            }
            Value::Object(object) => {
                tag(8);
                self.sorted(object.iter(), Self::value);
            }
            Value::Tensor(tensor) => {
                [9, tensor.dtype() as u8].into_iter().for_each(tag);
                self.count(tensor.shape().len());
                tensor.shape().iter().for_each(|len| self.count(*len));
                self.string(tensor.data());
            }
            other => panic!("{other:?}"),
        }
    }
}

pub fn released_hash(graph: &SceneGraph) -> String {
    let mut bytes = Bytes::default();
    bytes.string(graph.root_key());
    bytes.sorted(graph.nodes().map(|node| (node.key(), node)), Bytes::node);
    let hash = blake3::hash(&bytes.0).to_string();
    assert!(graph.nodes().any(SceneNode::is_deleted) || hash == graph.content_hash().to_string());
    hash
}
