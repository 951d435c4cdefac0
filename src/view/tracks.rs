//! The tracks of a scene, and their values as short texts.

use super::picture::Picture;
use super::timeline::Timeline;
use crate::query::columns::samples::item;
use crate::query::columns::types::Typing;
use crate::query::tracks::sources_of;
use crate::time::{episodes, marks};
use crate::{SceneGraph, Track, Value};

/// A readout ends after about this many characters.
const WIDTH: usize = 120;
const DIGITS: i32 = 5;

/// A track, as the viewer lists it.
#[derive(Debug)]
pub struct ListedTrack {
    /// Its name and type.
    pub track: Track,
    /// Whether its value is an image.
    pub is_image: bool,
    /// False for a node that hangs from nothing and has not been removed, such as `log` makes.
    pub is_in_scene: bool,
}

/// The keys of the nodes that differ between two graphs.
pub fn changed_keys(before: &SceneGraph, after: &SceneGraph) -> Vec<String> {
    before.changed_keys(after)
}

/// The tracks of those nodes of `graph`, a scene of `timeline`, that differ from `before`.
pub fn list_tracks(
    timeline: &Timeline,
    before: &SceneGraph,
    graph: &SceneGraph,
) -> Vec<ListedTrack> {
    let (mut typing, mut all) = (Typing::exact(timeline.index.state.log.resolver()), Vec::new());
    let keys = before.changed_keys(graph).into_iter();
    for key in keys.filter(|key| key != marks::NODE && !episodes::is_node(key)) {
        let Some(node) = graph.node(&key) else { continue };
        let is_in_scene =
            key == graph.root_key() || node.is_deleted() || graph.parent(&key).is_some();
        for (source, value) in sources_of(node) {
            let is_image = Picture::is_image(value);
            all.push(ListedTrack {
                track: Track::new(source, value, &mut typing),
                is_image,
                is_in_scene,
            });
        }
    }
    all
}

/// The value that a node's key, a property and any keys into that lead to. A removed node has none.
pub fn value_of(graph: &SceneGraph, track: &[String]) -> Option<Value> {
    let [key, path, keys @ ..] = track else { return None };
    let value = graph.node(key).filter(|node| !node.is_deleted())?.property(path)?;
    keys.iter().try_fold(value.clone(), |value, key| item(&value, key))
}

/// Whether a track has another value in `after`.
pub fn has_changed(before: &SceneGraph, after: &SceneGraph, track: &[String]) -> bool {
    value_of(before, track) != value_of(after, track)
}

/// A value on one line, with its numbers rounded. The cost does not depend on its size.
pub fn readout(value: &Value) -> String {
    let mut text = String::new();
    write(value, &mut text);
    text
}

fn write(value: &Value, out: &mut String) {
    match value {
        Value::Float(float) => out.push_str(&rounded(*float)),
        Value::String(text) => out.extend(text.to_str().chars().take(WIDTH)),
        Value::Bytes(bytes) => out.push_str(&format!("{} bytes", bytes.len())),
        Value::Tensor(tensor) => match tensor.shape() {
            [] => tensor.elements().for_each(|only| write(&only, out)),
            [_] => write_all("[]", tensor.elements().map(|it| (None, it)), out),
            shape => {
                let shape = Vec::from_iter(shape.iter().map(usize::to_string));
                out.push_str(&format!("{} {}", shape.join(" × "), tensor.dtype()));
            }
        },
        Value::Array(items) => write_all("[]", items.iter().map(|it| (None, it)), out),
        Value::Object(members) => {
            write_all("{}", members.iter().map(|(name, it)| (Some(name), it.clone())), out);
        }
        _ => out.push_str(&crate::DictForm::to_json(value)),
    }
}

fn write_all<'a>(
    brackets: &str,
    items: impl Iterator<Item = (Option<&'a str>, Value)>,
    out: &mut String,
) {
    out.push_str(&brackets[..1]);
    for (index, (name, item)) in items.enumerate() {
        out.push_str(if index > 0 { ", " } else { "" });
        if out.len() > WIDTH {
            out.push('…');
            break;
        }
        out.extend(name.into_iter().flat_map(|name| name.chars().take(WIDTH).chain(": ".chars())));
        write(&item, out);
    }
    out.push_str(&brackets[1..]);
}

/// Five digits, or all those before the point, which a timestamp needs.
fn rounded(float: f64) -> String {
    if float != 0.0 && float.is_finite() && !(1e-4..1e15).contains(&float.abs()) {
        return format!("{float:.3e}");
    }
    let decimals = (DIGITS - 1 - float.abs().max(0.1).log10().floor().min(20.0) as i32).max(0);
    let text = format!("{float:.*}", decimals as usize + usize::from(float.abs() < 0.1));
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').into() } else { text }
}
