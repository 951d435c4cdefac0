//! What a page starts with: vuer's own scene, or a restored one.

use super::event::{FrameReader, LISTS};
use super::page::{Content, Id, Page, ROOT};
use crate::{DictForm, Object, Value};

/// The scene that vuer's client gives itself before it connects. A test compares the two.
const START: &str = include_str!("start.json");

/// A new page, once it has been sent `frame`.
pub(super) fn page(frame: Option<&[u8]>) -> Page {
    let (mut page, start) = (Page::blank(), Value::from_json(START).map(|set| set.to_msgpack()));
    for frame in start.as_deref().into_iter().chain(frame) {
        if let Some((_, steps)) = FrameReader::default().scene_event(frame) {
            page.apply(steps);
        }
    }
    page
}

/// The `SET` that makes a new page into `wanted`. `None` if a new page is that already.
pub(super) fn frame(wanted: &Page) -> Option<Vec<u8>> {
    let data = Some(to_value(wanted, ROOT)).filter(|data| *data != to_value(&page(None), ROOT))?;
    Some(Value::Object([("etype", "SET".into()), ("data", data)].into()).to_msgpack())
}

/// An element with all that is in it.
fn to_value(page: &Page, id: Id) -> Value {
    let mut element: Object = match page.get(id).map(|element| &element.content) {
        Some(Content::Fields(fields)) => fields.iter().map(|(k, v)| (k, v.clone())).collect(),
        Some(Content::Bare(value)) => return value.clone(),
        Some(Content::List) | None => return Value::Null,
    };
    let items = |parent| Value::Array(page.items(parent).map(|id| to_value(page, id)).collect());
    if id == ROOT {
        LISTS.iter().enumerate().for_each(|(list, name)| element.insert(name, items(list)));
    } else if page.items(id).next().is_some() {
        element.insert(LISTS[0], items(id));
    }
    element.into()
}
