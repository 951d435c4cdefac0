//! Reads the frames of vuer's browser protocol.

use std::sync::Arc;

use scenelog::Value;

use super::pack::Packed;

/// The root's lists, in the order that the page searches them.
pub const LISTS: [&str; 4] = ["children", "rawChildren", "bgChildren", "htmlChildren"];
/// How many elements may lie one inside another. Python cannot pack a scene much deeper.
pub const MAX_DEPTH: usize = 200;
pub const TOO_DEEP: &str = "elements nest over 200 deep";

/// A key as the page compares it: `1` is `1.0`, and is not `"1"`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Absent,
    Null,
    Bool(bool),
    Number(u64),
    Text(Arc<str>),
    /// A list, an object or NaN, which equals nothing.
    Unique,
}

impl Key {
    fn of(packed: Packed) -> Self {
        if let Some(text) = packed.text() {
            return Self::Text(text.into());
        }
        match packed.value() {
            Ok(Value::Null) => Self::Null,
            Ok(Value::Bool(flag)) => Self::Bool(flag),
            other => match other.ok().and_then(|value| value.as_f64()) {
                // Adding zero makes -0 into 0.
                Some(number) if !number.is_nan() => Self::Number((number + 0.0).to_bits()),
                _ => Self::Unique,
            },
        }
    }
}

/// An element, or the part of one that an event overwrites.
pub struct Node {
    pub key: Key,
    /// `None` takes a field away, so that no stale value stands for one that cannot be stored.
    pub fields: Vec<(String, Option<Value>)>,
    /// By their place in [`LISTS`]. Only the root has any but the first.
    pub lists: Vec<(usize, Vec<Child>)>,
}

pub enum Child {
    Node(Node),
    /// A string, or anything else that is not a map.
    Bare(Value),
}

/// Where an `ADD` or an `UPSERT` goes.
#[derive(Clone)]
pub enum Target {
    Unnamed,
    List(usize),
    Key(Key),
}

/// One thing that the page does.
pub enum Step {
    Set(Node),
    Add(Target, Child),
    Update(Node),
    Upsert(Target, Node),
    Remove(Vec<Key>),
}

/// An event that the page sent.
pub struct Input {
    pub etype: String,
    pub key: Value,
    pub value: Value,
}

/// Reads one frame, and remembers the first part of it that had to be left out.
#[derive(Default)]
pub struct Reader {
    pub fault: Option<String>,
}

impl Reader {
    /// The type and the steps of a scene event. `None` for any other frame.
    pub fn scene_event<'a>(&mut self, frame: &'a [u8]) -> Option<(&'a str, Vec<Step>)> {
        let (etype, [_, data]) = self.open(frame, ["etype", "data"])?;
        let steps = match etype {
            "SET" => data.and_then(|data| Some(vec![Step::Set(self.node(data, 0)?)])),
            "ADD" | "UPDATE" | "UPSERT" => data.and_then(|data| self.placements(etype, data)),
            "REMOVE" => data.and_then(|data| {
                let [keys] = data.get(["keys"])?;
                Some(vec![Step::Remove(keys?.items()?.map(Key::of).collect())])
            }),
            _ => return None,
        };
        let steps = steps.ok_or_else(|| format!("the data of {etype} has the wrong form"));
        Some((etype, self.keep(steps)?))
    }

    pub fn input(&mut self, frame: &[u8]) -> Option<Input> {
        let (etype, [_, key, value, data]) = self.open(frame, ["etype", "key", "value", "data"])?;
        // The answer to a request carries that request's id, which would make a node for each.
        let etype = etype.split('@').next().unwrap_or(etype);
        let mut read = |packed: Option<Packed>| match packed {
            Some(packed) => self.keep(packed.value().map_err(|why| format!("{etype}: {why}"))),
            None => Some(Value::Null),
        };
        Some(Input { key: read(key)?, value: read(value.or(data))?, etype: etype.into() })
    }

    /// The first of `names` must be `etype`.
    fn open<'a, const N: usize>(
        &mut self,
        frame: &'a [u8],
        names: [&str; N],
    ) -> Option<(&'a str, [Option<Packed<'a>>; N])> {
        let fields = Packed::new(frame).and_then(|frame| frame.get(names));
        let opened = fields.and_then(|fields| Some(((*fields.first()?)?.text()?, fields)));
        self.keep(opened.ok_or_else(|| "a frame is not a MessagePack map with an etype".into()))
    }

    fn keep<T>(&mut self, read: Result<T, String>) -> Option<T> {
        read.map_err(|fault| _ = self.fault.get_or_insert(fault)).ok()
    }

    fn placements(&mut self, etype: &str, data: Packed) -> Option<Vec<Step>> {
        let [nodes, to] = data.get(["nodes", "to"])?;
        let to = to.filter(|_| etype != "UPDATE").map_or(Target::Unnamed, target);
        let step = |node: Packed| {
            if etype == "ADD" {
                return Some(Step::Add(to.clone(), self.child(node, 1)?));
            }
            // The root has no key, so a search from it for no key finds it.
            if node.get(["key"])?[0].is_none() && !matches!(to, Target::Key(_)) {
                return self.node(node, 0).map(Step::Set);
            }
            let node = self.node(node, 1)?;
            Some(if etype == "UPDATE" {
                Step::Update(node)
            } else {
                Step::Upsert(to.clone(), node)
            })
        };
        nodes?.items()?.map(step).collect()
    }

    fn child(&mut self, packed: Packed, depth: usize) -> Option<Child> {
        if depth > MAX_DEPTH {
            return self.keep(Err(TOO_DEEP.into()));
        }
        match self.node(packed, depth) {
            Some(node) => Some(Child::Node(node)),
            None => self.keep(packed.value()).map(Child::Bare),
        }
    }

    /// `None` if it is not a map. The root has depth 0.
    fn node(&mut self, packed: Packed, depth: usize) -> Option<Node> {
        let mut node = Node { key: Key::Absent, fields: Vec::new(), lists: Vec::new() };
        let lists = if depth == 0 { &LISTS[..] } else { &LISTS[..1] };
        for (name, value) in packed.entries()? {
            let Some(name) = self.keep(field_name(name)) else { continue };
            let mut is_field = true;
            if let Some(list) = lists.iter().position(|list| *list == name) {
                let items = value.items();
                is_field = items.is_none() && depth > 0;
                let children = items.into_iter().flatten();
                node.lists
                    .push((list, children.filter_map(|c| self.child(c, depth + 1)).collect()));
            } else if name == "key" {
                if depth == 0 {
                    continue;
                }
                node.key = Key::of(value);
            }
            let read = || value.value().map_err(|why| format!("the property {name:?}: {why}"));
            let value = is_field.then(read).and_then(|read| self.keep(read));
            node.fields.push((name, value));
        }
        Some(node)
    }
}

fn field_name(name: Packed) -> Result<String, String> {
    if let Some(text) = name.text() {
        return Ok(text.into());
    }
    match name.value() {
        Ok(Value::Int(int)) => Ok(int.to_string()),
        _ => Err("a property's name is neither a string nor an integer".into()),
    }
}

fn target(to: Packed) -> Target {
    match Key::of(to) {
        Key::Null | Key::Bool(false) | Key::Number(0) => Target::Unnamed,
        Key::Text(text) if text.is_empty() => Target::Unnamed,
        key => match LISTS.iter().position(|list| to.text() == Some(list)) {
            Some(list) => Target::List(list),
            None => Target::Key(key),
        },
    }
}
