//! What a recorder is told when it starts.

use std::sync::Arc;

pub struct Options {
    /// How much may wait for the disk, before events are merged.
    pub queue_bytes: usize,
    /// The version of vuer that the app runs, if that is known.
    pub vuer: Option<String>,
    /// The client that the app's vuer ships, which a page is taken for at first.
    pub shipped: Arc<Client>,
    /// The client of a page that names its version.
    pub named: Arc<Client>,
    /// Where the app serves its files. `None` if they are not to be stored.
    pub file_prefix: Option<String>,
    pub skip: Patterns,
}

/// One version of the program in a page. The Python package has the table of these.
#[derive(PartialEq)]
pub struct Client {
    /// The `pkgVersion` in its `INIT`, if it sends one.
    pub version: Option<String>,
    /// The `SET` of the scene that it gives itself before it connects.
    pub start: Vec<u8>,
    /// How many milliseconds one unit of its `ts` is.
    pub ts_unit: f64,
    pub quirks: Quirks,
}

/// Where an older client differs from the newest.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Quirks {
    /// `SET` drops the root's fields and lists that it lacks.
    pub(super) set_clears: bool,
    /// `ADD` searches only `children` for its parent, and takes a list's name for a key.
    pub(super) add_searches_children: bool,
    /// `UPSERT` without `to` searches only `children`.
    pub(super) upsert_searches_children: bool,
    /// `UPSERT` to an element does nothing.
    pub(super) upsert_needs_list: bool,
    /// `REMOVE` takes every match from the top of the first list that has one, and nothing else.
    pub(super) remove_searches_tops: bool,
    /// `REMOVE` takes the first of `children`, unless that has the key.
    pub(super) remove_takes_first: bool,
}

impl Quirks {
    /// `None` if any name is not that of a field.
    pub fn named(names: &[String]) -> Option<Self> {
        let mut quirks = Self::default();
        for name in names {
            *match name.as_str() {
                "set_clears" => &mut quirks.set_clears,
                "add_searches_children" => &mut quirks.add_searches_children,
                "upsert_searches_children" => &mut quirks.upsert_searches_children,
                "upsert_needs_list" => &mut quirks.upsert_needs_list,
                "remove_searches_tops" => &mut quirks.remove_searches_tops,
                "remove_takes_first" => &mut quirks.remove_takes_first,
                _ => return None,
            } = true;
        }
        Some(quirks)
    }
}

/// Names in which `*` stands for any text.
#[derive(Clone, Default)]
pub struct Patterns(pub Vec<String>);

impl Patterns {
    pub(super) fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| {
            let Some((first, rest)) = pattern.split_once('*') else { return pattern == name };
            let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
            let inner = name.strip_prefix(first).and_then(|name| name.strip_suffix(last));
            let after = |text: Option<_>, part| str::split_once(text?, part).map(|(_, rest)| rest);
            middle.split('*').fold(inner, after).is_some()
        })
    }
}
