//! What a page starts with: vuer's own scene, or a restored one.

use scenelog::{DictForm, Value};

use super::event::{LISTS, Reader};
use super::page::{Content, Id, Page, ROOT};

/// The scene that vuer's client gives itself before it connects. A test compares the two.
const START: &str = include_str!("start.json");

/// A new page, once it has been sent `frame`.
pub fn page(frame: Option<&[u8]>) -> Page {
    let (mut page, start) = (Page::blank(), Value::from_json(START).map(|set| set.to_msgpack()));
    for frame in start.as_deref().into_iter().chain(frame) {
        if let Some((_, steps)) = Reader::default().scene_event(frame) {
            page.apply(steps);
        }
    }
    page
}

/// The `SET` that makes a new page into `shown`. `None` if it is that already.
pub fn frame(shown: &Page) -> Option<Vec<u8>> {
    let (wanted, new) = (set(shown), set(&page(None)));
    let read = |frame: &[u8]| Value::from_msgpack(frame).ok();
    (wanted.len() != new.len() || read(&wanted) != read(&new)).then_some(wanted)
}

fn set(page: &Page) -> Vec<u8> {
    let mut out = Vec::new();
    let _ = rmp::encode::write_map_len(&mut out, 2);
    ["etype", "SET", "data"].into_iter().for_each(|text| write_text(&mut out, text));
    write_element(&mut out, page, ROOT);
    out
}

// Writes to a `Vec` cannot fail.
fn write_text(out: &mut Vec<u8>, text: &str) {
    let _ = rmp::encode::write_str(out, text);
}

fn write_element(out: &mut Vec<u8>, page: &Page, id: Id) {
    let fields = match page.get(id).map(|element| &element.content) {
        Some(Content::Fields(fields)) => fields,
        Some(Content::Bare(value)) => return value.write_msgpack(out),
        Some(Content::List(_)) | None => return Value::Null.write_msgpack(out),
    };
    let lists = match id {
        ROOT => &LISTS[..],
        _ => &LISTS[..usize::from(page.items(id).next().is_some())],
    };
    let _ = rmp::encode::write_map_len(out, (fields.len() + lists.len()) as u32);
    for (name, value) in fields {
        write_text(out, name);
        value.write_msgpack(out);
    }
    for (list, name) in lists.iter().enumerate() {
        let parent = if id == ROOT { list } else { id };
        write_text(out, name);
        let _ = rmp::encode::write_array_len(out, page.items(parent).count() as u32);
        page.items(parent).for_each(|child| write_element(out, page, child));
    }
}
