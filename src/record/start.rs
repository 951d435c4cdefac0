//! What a page starts with: vuer's own scene, or a restored one.

use super::event::{FrameReader, LISTS};
use super::options::Client;
use super::page::{Content, Id, Page, ROOT};
use crate::{DictForm, Object, Value};

/// A new page of that client, once it has been sent `frames`.
pub(super) fn page<'a>(client: &'a Client, frames: impl IntoIterator<Item = &'a [u8]>) -> Page {
    let mut page = Page::blank(client.quirks);
    for frame in [&client.start[..]].into_iter().chain(frames) {
        if let Some((_, steps)) = FrameReader::default().scene_event(frame) {
            page.apply(steps);
        }
    }
    page
}

/// The `SET` that makes a new page into `wanted`. `None` if a new page is that already.
pub(super) fn frame(client: &Client, wanted: &Page) -> Option<Vec<u8>> {
    let new = to_value(&page(client, None), ROOT);
    let data = Some(to_value(wanted, ROOT)).filter(|data| *data != new)?;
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
