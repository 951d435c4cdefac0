//! Topics, and safe names for those that come from users' text.

use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};

/// Well short of MCAP's 65,535 channels, so that the fixed topics always fit.
const MAX_NAMED: usize = 10_000;
const MAX_PART_CHARS: usize = 64;

pub(super) struct Topic {
    pub(super) name: String,
    pub(super) metadata: BTreeMap<String, String>,
}

impl Topic {
    pub(super) fn fixed(name: impl Into<String>) -> Self {
        Self { name: name.into(), metadata: BTreeMap::new() }
    }
}

/// What a topic carries. Each has one schema, so a property that changes its kind gets two topics.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    CompressedImage,
    RawImage,
    Input,
}

/// How the keys of the recorder's input nodes begin.
pub(super) const INPUT: &str = "$input/";

#[derive(Default)]
pub(super) struct Topics {
    by_source: HashMap<(Kind, String, String), Rc<Topic>>,
    names: HashSet<String>,
    /// How many messages have found no topic left.
    refused: u64,
}

impl Topics {
    /// The topic of one property, or `None` if there are too many.
    pub(super) fn of(&mut self, kind: Kind, node: &str, property: &str) -> Option<Rc<Topic>> {
        let source = (kind, node.to_owned(), property.to_owned());
        if let Some(topic) = self.by_source.get(&source) {
            return Some(topic.clone());
        }
        if self.names.len() == MAX_NAMED {
            self.refused += 1;
            return None;
        }
        let owner = part(node.strip_prefix(INPUT).unwrap_or(node));
        let mut name = match kind {
            Kind::Input => format!("/input/{owner}"),
            _ => format!("/images/{owner}/{}", part(property)),
        };
        while self.names.contains(&name) {
            name = format!("{name}_{}", self.names.len() + 1);
        }
        self.names.insert(name.clone());
        let metadata = [("node".into(), node.into()), ("property".into(), property.into())].into();
        Some(self.by_source.entry(source).or_insert(Rc::new(Topic { name, metadata })).clone())
    }

    pub(super) fn warning(&self) -> Option<String> {
        (self.refused > 0).then(|| {
            format!(
                "images and input would need over {MAX_NAMED} topics, so some ({}) are only in \
                 /messages",
                self.refused
            )
        })
    }
}

/// Foxglove's message paths give most punctuation a meaning, and tools print names unescaped.
fn part(text: &str) -> String {
    let safe = |c: char| if c.is_alphanumeric() || c == '-' { c } else { '_' };
    if text.is_empty() { "_".into() } else { text.chars().take(MAX_PART_CHARS).map(safe).collect() }
}
