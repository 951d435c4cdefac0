//! The member `texts` of a snapshot's dict form, which has the runs of its graph's texts. A replica
//! needs them to place its peers' edits. vuer ignores them.

use crate::collections::Str;
use crate::message::char_ids::CharId;
use crate::scene::{SceneGraph, TextRun, TextRuns};
use crate::value::Value;

/// Runs can grow from counters and lengths up to this without overflow.
const MOST: u128 = 1 << 60;

fn number<T: TryFrom<i128>>(value: &Value) -> Option<T> {
    value.whole().filter(|whole| whole.unsigned_abs() <= MOST)?.try_into().ok()
}

fn run([author, counter, depth, len]: &[Value; 4]) -> Option<TextRun> {
    let id = CharId { author: number(author)?, counter: number(counter)? };
    let (depth, len) = (depth.whole()?.try_into().ok()?, number::<i64>(len)?);
    Some(TextRun { id, depth, len: len.unsigned_abs(), is_deleted: len < 0 })
}

impl SceneGraph {
    /// A key, a path and the runs for each text that has any. A run is its author, counter, depth and
    /// length, which is negative if it is deleted.
    #[doc(hidden)] // For the Python package; not part of the API.
    pub fn texts(&self) -> Vec<Value> {
        let numbers = |TextRun { id, depth, len, is_deleted }| -> [Value; 4] {
            let len = if is_deleted { -len.cast_signed() } else { len.cast_signed() };
            [id.author.into(), id.counter.into(), depth.into(), len.into()]
        };
        let texts =
            self.nodes().flat_map(|node| node.0.texts().map(move |text| (node.key(), text)));
        let text = |(key, (path, runs)): (&str, (&Str, &TextRuns))| {
            let runs = Value::Array(runs.to_vec().into_iter().flat_map(numbers).collect());
            Value::from([key.into(), path.as_str().into(), runs])
        };
        texts.map(text).collect()
    }

    /// The reverse of `texts`. `None` if they are not well formed.
    #[doc(hidden)] // For the Python package; not part of the API.
    pub fn add_texts(&mut self, texts: &Value) -> Option<()> {
        for text in texts.as_array()?.iter() {
            let [key, path, runs] = Vec::from_iter(text.as_array()?.iter()).try_into().ok()?;
            let numbers = Vec::from_iter(runs.as_array()?.iter());
            let (runs, []) = numbers.as_chunks() else { return None };
            let runs = TextRuns::checked(runs.iter().map(run).collect::<Option<Vec<_>>>()?)?;
            if let Some(node) = self.node_mut(&key.as_str()?) {
                node.data_mut().set_runs(&path.as_str()?.into(), runs);
            }
        }
        Some(())
    }
}
