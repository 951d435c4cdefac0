//! The tests of the message order and of a bad network, run again with moves and replaces among their
//! edits, and with a model that minds the order of nodes and properties too. So are those of series and clips.

#[path = "../suite/query/excerpts.rs"]
mod excerpts;
#[path = "../suite/order/model.rs"]
mod model;
#[path = "../suite/order/network.rs"]
mod network;
#[allow(dead_code, reason = "the other tests use the rest")]
#[path = "../suite/support/mod.rs"]
mod suite;

mod wire {
    pub fn json(text: &str) -> scenelog::Value {
        serde_json::from_str(text).unwrap()
    }
}

mod support {
    pub use crate::suite::{Place, count, message, setting, stored, tick, unscheduled};

    pub mod model {
        use scenelog::{Message, SceneGraph};

        pub use crate::suite::model::{sorted, undone};

        pub struct Exact(SceneGraph);

        pub fn graph<'a>(messages: impl IntoIterator<Item = &'a Message>) -> Exact {
            Exact(crate::suite::model::graph(messages))
        }

        impl std::ops::Deref for Exact {
            type Target = SceneGraph;

            fn deref(&self) -> &SceneGraph {
                &self.0
            }
        }

        impl PartialEq<Exact> for SceneGraph {
            fn eq(&self, exact: &Exact) -> bool {
                let order = |graph: &SceneGraph| {
                    let names = graph.nodes().flat_map(|node| {
                        [node.key()].into_iter().chain(node.properties().map(|(path, _)| path))
                    });
                    Vec::from_iter(names.map(str::to_owned))
                };
                *self == exact.0 && order(self) == order(&exact.0)
            }
        }
    }

    pub mod random {
        use fastrand::Rng;
        use scenelog::{Message, Object, Operation};

        use crate::suite::random as suite;
        pub use crate::suite::random::arrivals;

        /// Half are the suite's, on its six nodes. The others are on more, so that many a late one
        /// passes nothing.
        pub fn edit(rng: &mut Rng) -> Operation {
            let mut key = || format!("n{}", rng.u8(..24).min(rng.u8(..24)));
            let (key, parent, n) = (key(), key(), rng.u64(..4));
            let properties = Object::from([(format!("p{n}"), n)]);
            match rng.u8(..24) {
                0..3 => Operation::node_insert(key, "Group").with_value(properties),
                3 | 4 => Operation::node_move(key).with_parent(parent),
                5 if rng.bool() => Operation::node_move(key).with_index(n),
                5 => Operation::node_move(key),
                6 => {
                    Operation::node_replace(key, "Mesh").with_parent(parent).with_value(properties)
                }
                7..12 => Operation::number_add(key, format!("p{n}"), 0.1),
                _ => suite::edit(rng),
            }
        }

        /// The suite's, with their undos and redos and their heavy values, but other edits.
        pub fn messages(rng: &mut Rng, count: usize) -> Vec<Message> {
            let messages = suite::messages(rng, count);
            let edited = |m: Message| {
                let stays = |op: &Operation| op.otype().is_meta() || op.path() == "blob";
                let ops = m.ops().iter().map(|op| if stays(op) { op.clone() } else { edit(rng) });
                let (clock, time) = (m.clock().clone(), m.lamport_time());
                Message::new(m.id(), m.session_id(), clock, time, m.timestamp(), ops).unwrap()
            };
            messages.into_iter().map(edited).collect()
        }
    }
}
