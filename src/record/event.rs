//! Reads the frames of vuer's browser protocol.

use std::sync::Arc;

use super::raw::RawValue;
use crate::Value;

/// The root's lists, in the order that the page searches them.
pub const LISTS: [&str; 4] = ["children", "rawChildren", "bgChildren", "htmlChildren"];
/// How many elements may lie one inside another. Python cannot pack a scene much deeper.
pub(super) const MAX_DEPTH: usize = 200;
pub(super) const TOO_DEEP: &str = "elements nest over 200 deep";

/// A key as the page compares it: `1` is `1.0`, and is not `"1"`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Key {
    Absent,
    Null,
    Bool(bool),
    Number(u64),
    Text(Arc<str>),
    /// A list, an object or NaN, which equals nothing.
    Unique,
}

impl Key {
    fn of(raw: RawValue) -> Self {
        if let Some(text) = raw.text() {
            return Self::Text(text.into());
        }
        match raw.value() {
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
pub(super) struct ElementData {
    pub(super) key: Key,
    /// `None` removes a field, so that no old value stays in place of one that cannot be stored.
    pub(super) fields: Vec<(String, Option<Value>)>,
    /// Each list of children, with its index in [`LISTS`]. Only the root has any but the first.
    pub(super) lists: Vec<(usize, Vec<Child>)>,
}

pub(super) enum Child {
    Element(ElementData),
    /// A string, or anything else that is not a map.
    Bare(Value),
}

/// Where an `ADD` or an `UPSERT` goes.
#[derive(Clone)]
pub(super) enum Target {
    Unnamed,
    List(usize),
    Key(Key),
}

/// One thing that the page does.
pub(super) enum Step {
    Set(ElementData),
    /// Overwrites fields of the root.
    UpdateRoot(ElementData),
    Add(Target, Child),
    Update(ElementData),
    Upsert(Target, ElementData),
    Remove(Vec<Key>),
}

/// An event that the page sent.
pub(super) struct Input {
    pub(super) etype: String,
    pub(super) key: Value,
    pub(super) value: Value,
    /// The page's own stamp, as it came.
    pub(super) ts: Value,
}

/// Reads one frame, and remembers the first part of it that had to be left out.
#[derive(Default)]
pub(super) struct FrameReader {
    pub(super) fault: Option<String>,
}

impl FrameReader {
    /// The type and the steps of a scene event. `None` for any other frame.
    pub(super) fn scene_event<'a>(&mut self, frame: &'a [u8]) -> Option<(&'a str, Vec<Step>)> {
        let (etype, [_, data]) = self.open(frame, ["etype", "data"])?;
        let steps = match etype {
            "SET" => data.and_then(|data| Some(vec![Step::Set(self.element(data, 0)?)])),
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

    pub(super) fn input(&mut self, frame: &[u8]) -> Option<Input> {
        let names = ["etype", "key", "value", "data", "ts"];
        let (etype, [_, key, value, data, ts]) = self.open(frame, names)?;
        // The answer to a request carries that request's id, which would make a node for each.
        let etype = etype.split('@').next().unwrap_or(etype);
        let mut read = |raw: Option<RawValue>| match raw {
            Some(raw) => self.keep(raw.value().map_err(|why| format!("{etype}: {why}"))),
            None => Some(Value::Null),
        };
        let ts = ts.and_then(|ts| ts.value().ok()).unwrap_or_default();
        Some(Input { key: read(key)?, value: read(value.or(data))?, ts, etype: etype.into() })
    }

    /// The frame's type, and its fields with these names, of which the first must be `etype`.
    fn open<'a, const N: usize>(
        &mut self,
        frame: &'a [u8],
        names: [&str; N],
    ) -> Option<(&'a str, [Option<RawValue<'a>>; N])> {
        let fields = RawValue::new(frame).and_then(|frame| frame.get(names));
        let opened = fields.and_then(|fields| Some(((*fields.first()?)?.text()?, fields)));
        self.keep(opened.ok_or_else(|| "a frame is not a MessagePack map with an etype".into()))
    }

    /// The value, or else `None`, and the fault is remembered.
    fn keep<T>(&mut self, read: Result<T, String>) -> Option<T> {
        read.map_err(|fault| _ = self.fault.get_or_insert(fault)).ok()
    }

    fn placements(&mut self, etype: &str, data: RawValue) -> Option<Vec<Step>> {
        let [nodes, to] = data.get(["nodes", "to"])?;
        let to = to.filter(|_| etype != "UPDATE").map_or(Target::Unnamed, target);
        let step = |element: RawValue| {
            if etype == "ADD" {
                return Some(Step::Add(to.clone(), self.child(element, 1)?));
            }
            // The root has no key, so the page takes an element without one for the root.
            if element.get(["key"])?[0].is_none() && !matches!(to, Target::Key(_)) {
                return self.element(element, 0).map(Step::UpdateRoot);
            }
            let element = self.element(element, 1)?;
            Some(if etype == "UPDATE" {
                Step::Update(element)
            } else {
                Step::Upsert(to.clone(), element)
            })
        };
        nodes?.items()?.map(step).collect()
    }

    fn child(&mut self, raw: RawValue, depth: usize) -> Option<Child> {
        if depth > MAX_DEPTH {
            return self.keep(Err(TOO_DEEP.into()));
        }
        match self.element(raw, depth) {
            Some(element) => Some(Child::Element(element)),
            None => self.keep(raw.value()).map(Child::Bare),
        }
    }

    /// `None` if it is not a map. The root has depth 0.
    fn element(&mut self, raw: RawValue, depth: usize) -> Option<ElementData> {
        let mut element = ElementData { key: Key::Absent, fields: Vec::new(), lists: Vec::new() };
        let lists = if depth == 0 { &LISTS[..] } else { &LISTS[..1] };
        for (name, value) in raw.entries()? {
            let Some(name) = self.keep(field_name(name)) else { continue };
            let mut is_field = true;
            if let Some(list) = lists.iter().position(|list| *list == name) {
                let items = value.items();
                is_field = items.is_none() && depth > 0;
                let children = items.into_iter().flatten().filter_map(|c| self.child(c, depth + 1));
                element.lists.push((list, children.collect()));
            } else if name == "key" {
                if depth == 0 {
                    continue;
                }
                element.key = Key::of(value);
            }
            let read = || value.value().map_err(|why| format!("the property {name:?}: {why}"));
            let value = is_field.then(read).and_then(|read| self.keep(read));
            element.fields.push((name, value));
        }
        Some(element)
    }
}

/// The `ts` of an input, without reading the rest.
pub(super) fn stamp(frame: &[u8]) -> Option<f64> {
    RawValue::new(frame)?.get(["ts"])?[0]?.value().ok()?.as_f64()
}

fn field_name(name: RawValue) -> Result<String, String> {
    if let Some(text) = name.text() {
        return Ok(text.into());
    }
    match name.value() {
        Ok(Value::Int(int)) => Ok(int.to_string()),
        _ => Err("a property's name is neither a string nor an integer".into()),
    }
}

fn target(to: RawValue) -> Target {
    match Key::of(to) {
        Key::Null | Key::Bool(false) | Key::Number(0) => Target::Unnamed,
        Key::Text(text) if text.is_empty() => Target::Unnamed,
        key => match LISTS.iter().position(|list| to.text() == Some(list)) {
            Some(list) => Target::List(list),
            None => Target::Key(key),
        },
    }
}
