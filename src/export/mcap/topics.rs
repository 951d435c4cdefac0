//! Topics, and safe names for those that come from users' text.

use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::file::File;
use crate::collections::Str;

/// With six folders, that leaves room for the fixed topics among MCAP's 65,535 channels.
pub(super) const MAX_IN_FOLDER: usize = 10_000;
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
    Number,
    Numbers,
    Points,
    Model,
}

/// How the keys of the recorder's input nodes begin.
pub(super) const INPUT: &str = "$input/";
/// And those of its files.
pub(super) const FILE: &str = "$file/";

#[derive(Default)]
pub(super) struct Topics {
    by_source: HashMap<(Kind, Str, Str), Rc<Topic>>,
    names: HashSet<String>,
    /// How many topics each folder has. With a limit for each, numbers cannot crowd images out.
    counts: HashMap<&'static str, usize>,
}

impl Topics {
    pub(super) fn has(&self, kind: Kind, node: &str, property: &str) -> bool {
        self.by_source.contains_key(&(kind, node.into(), property.into()))
    }
}

impl File<'_> {
    /// The topic of one property, or `None` if there are too many.
    pub(super) fn topic(&mut self, kind: Kind, node: &str, property: &str) -> Option<Rc<Topic>> {
        let (Topics { by_source, names, counts }, source) =
            (&mut self.topics, (kind, node.into(), property.into()));
        if let Some(topic) = by_source.get(&source) {
            return Some(topic.clone());
        }
        let folder = match kind {
            Kind::CompressedImage | Kind::RawImage => "images",
            Kind::Input => "input",
            Kind::Number | Kind::Numbers => "numbers",
            Kind::Points => "points",
            Kind::Model => "models",
        };
        let count = counts.entry(folder).or_default();
        if *count == MAX_IN_FOLDER {
            let kind =
                "values would need over 10,000 topics of one kind, and are only in /messages";
            self.omissions.add(kind, node, property);
            return None;
        }
        *count += 1;
        let owner = part(node.strip_prefix(INPUT).unwrap_or(node));
        let mut name = match kind {
            Kind::Input | Kind::Model => format!("/{folder}/{owner}"),
            _ => format!("/{folder}/{owner}/{}", part(property)),
        };
        while names.contains(&name) {
            name = format!("{name}_{}", *count);
        }
        names.insert(name.clone());
        let metadata = [("node".into(), node.into()), ("property".into(), property.into())].into();
        Some(by_source.entry(source).or_insert(Rc::new(Topic { name, metadata })).clone())
    }
}

/// Foxglove's message paths give most punctuation a meaning, and tools print names unescaped.
fn part(text: &str) -> String {
    let safe = |c: char| if c.is_alphanumeric() || c == '-' { c } else { '_' };
    if text.is_empty() { "_".into() } else { text.chars().take(MAX_PART_CHARS).map(safe).collect() }
}
