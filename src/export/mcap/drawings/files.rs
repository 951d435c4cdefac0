//! Finding the stored file that an address means.

use std::borrow::Cow;
use std::collections::BTreeSet;

use percent_encoding::percent_decode_str;

use crate::export::mcap::scene::live;
use crate::export::mcap::topics::FILE;
use crate::{SceneGraph, Value};

/// The files of one scene.
#[derive(Clone, Copy)]
pub(super) struct Files<'a> {
    pub(super) graph: &'a SceneGraph,
    /// Those of all the files that it has ever had.
    pub(super) names: &'a BTreeSet<String>,
}

/// The bytes of a file that is given as bytes or as text.
pub(super) fn content(file: &Value) -> Cow<'_, [u8]> {
    match (file.as_bytes(), file.as_str()) {
        (Some(bytes), _) => bytes.into(),
        (_, text) => text.unwrap_or_default().into_owned().into_bytes().into(),
    }
}

/// An address without its query, and with its escapes undone.
fn path_of(address: &str) -> Cow<'_, str> {
    percent_decode_str(address.split(['?', '#']).next().unwrap_or_default()).decode_utf8_lossy()
}

/// In lower case.
pub(super) fn suffix_of(address: &str) -> String {
    path_of(address).rsplit_once('.').unwrap_or_default().1.to_lowercase()
}

fn normalised(path: &str) -> String {
    let mut steps = Vec::new();
    for step in path.split(['/', '\\']) {
        match step {
            "" | "." => {}
            ".." => _ = steps.pop(),
            _ => steps.push(step),
        }
    }
    steps.join("/")
}

/// The name in the workspace that an address leads to, on any host.
pub(super) fn name_of(address: &str) -> Option<String> {
    let path = path_of(address);
    let after_host = ["http://", "https://", "//"].iter().find_map(|it| path.strip_prefix(it));
    let path = normalised(after_host.map_or(Some(&*path), |rest| Some(rest.split_once('/')?.1))?);
    ["workspace/", "static/"].iter().find_map(|it| path.strip_prefix(it)).map(String::from)
}

impl<'a> Files<'a> {
    pub(super) fn named(self, name: &str) -> Option<&'a Value> {
        live(self.graph, &format!("{FILE}{name}"))?
            .property("data")
            .filter(|it| it.as_bytes().is_some())
    }

    /// The file that the URDF with the name `model` means. The recorder has stored the one that the
    /// page asked for, so of those whose names end alike, the nearest serves.
    pub(super) fn part_of(self, model: &str, address: &str) -> Option<&'a Value> {
        let (path, beside) =
            (path_of(address), |path| self.named(&normalised(&format!("{model}/../{path}"))));
        let nearest = |end: &str| {
            let end = format!("/{}", normalised(end));
            let alike = self.names.iter().filter(|name| name.ends_with(&end) || **name == end[1..]);
            let shared =
                |name: &str| name.bytes().zip(model.bytes()).take_while(|(a, b)| a == b).count();
            let stored = alike.filter_map(|name| Some((shared(name), self.named(name)?)));
            stored.max_by_key(|(shared, _)| *shared).map(|(_, file)| file)
        };
        match path.strip_prefix("package://") {
            Some(path) => nearest(path).or_else(|| nearest(path.split_once('/')?.1)),
            None => {
                beside(&path).or_else(|| self.named(&name_of(address)?)).or_else(|| nearest(&path))
            }
        }
    }
}
