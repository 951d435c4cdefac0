//! `scenelog diff`.

use std::path::PathBuf;

use crate::{ChangeKind, DictForm, NodeChange, Object, SceneNode, Value};

use super::moves::{self, Row};
use super::{Access, Console, Extent, Outcome, escape, preview, with_store};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  scenelog diff run.scenelog 100 200
  scenelog diff run.scenelog 41 42 --json     # what entry 42 did

`+` marks what was added, `-` what was removed, and `~` what changed.")]
pub struct Diff {
    /// The store's folder
    store: PathBuf,

    /// Compare the scene after this many entries...
    from: u64,

    /// ...with the scene after this many
    to: u64,

    /// Do not cut long values
    #[arg(long)]
    full: bool,

    /// Print a JSON array of the changed nodes: key, kind, before, after, moved, reordered,
    /// retagged, revived
    #[arg(long)]
    json: bool,
}

impl Diff {
    pub fn run(self, console: &mut Console) -> Outcome {
        let [before, after] = with_store(&self.store, Access::Read, console, |store, console| {
            console.progress.start("replaying", Extent::Unknown);
            Ok(store.graphs_to_compare(self.from, self.to)?)
        })?;
        let rows = moves::rows(&before, &after);
        if self.json {
            return console.json(&Value::Array(rows.iter().map(|row| self.dict(row)).collect()));
        }
        if rows.is_empty() {
            return console.summary("no node differs");
        }
        rows.iter().try_for_each(|row| self.print(row, console))
    }

    /// Looking backwards, a tombstone that turns into a node has only been removed in between.
    fn came_back(&self, row: &Row) -> bool {
        self.from < self.to && row.kind == ChangeKind::Added && row.before.is_some()
    }

    fn print(&self, row: &Row, console: &mut Console) -> Outcome {
        let Some(node) = row.after.or(row.before) else { return Ok(()) };
        let (sign, _) = spell(row.kind);
        console.line(format!(
            "{sign} {}  <{}>",
            escape::name(node.key()),
            escape::name(node.tag())
        ))?;
        let details = match row.kind {
            ChangeKind::Removed => return Ok(()),
            // A tombstone that comes back brings all of its properties.
            ChangeKind::Added => {
                let back = self.came_back(row).then(|| "(came back after a removal)".into());
                let properties = node.properties().map(|(path, value)| (path, None, Some(value)));
                let properties = properties.map(|property| self.property(property));
                Vec::from_iter(back.into_iter().chain(tag(row)).chain(properties))
            }
            _ => self.details(row),
        };
        details.iter().try_for_each(|line| console.line(format!("    {line}")))
    }

    fn details(&self, row: &Row) -> Vec<String> {
        let mut lines = Vec::from_iter(row.moved.map(|parents| {
            let [from, to] = parents.map(|key| key.map_or("(unattached)".into(), escape::name));
            format!("~ moved from {from} to {to}")
        }));
        let properties = row.change.iter().flat_map(NodeChange::properties);
        lines.extend(properties.map(|property| self.property(property)).chain(tag(row)));
        if let (Some(before), Some(after)) = (row.before, row.after) {
            for (sign, one, other) in [('+', after, before), ('-', before, after)] {
                let keys = preview::names(moves::children_only_in(one, other), self.full);
                lines.extend((!keys.is_empty()).then(|| format!("{sign} children: {keys}")));
            }
        }
        lines.extend(row.reordered().map(|orders| {
            let [old, new] = orders.map(|keys| preview::names(keys, self.full));
            format!("~ children in another order: {old} → {new}")
        }));
        if row.after.is_none_or(SceneNode::is_deleted) {
            lines.push("(removed at both positions)".into());
        } else if lines.is_empty() {
            lines.push("(only its times differ)".into());
        }
        lines
    }

    fn property(&self, (path, before, after): (&str, Option<&Value>, Option<&Value>)) -> String {
        let path = escape::name(path);
        match (before, after) {
            (Some(old), Some(new)) => {
                format!("~ {path} = {}", preview::change(old, new, self.full))
            }
            (None, Some(new)) => format!("+ {path} = {}", preview::value(new, self.full)),
            (_, None) => format!("- {path}"),
        }
    }

    fn dict(&self, row: &Row) -> Object {
        let moved = row.moved.map(|[from, to]| Object::from([("from", from), ("to", to)]));
        Object::from([
            ("key", Value::from(row.key())),
            ("kind", spell(row.kind).1.into()),
            ("before", row.before.map(SceneNode::to_value).into()),
            ("after", row.after.map(SceneNode::to_value).into()),
            ("moved", moved.into()),
            ("reordered", row.reordered().is_some().into()),
            ("retagged", row.old_tag().is_some().into()),
            ("revived", self.came_back(row).into()),
        ])
    }
}

fn tag(row: &Row) -> Option<String> {
    row.old_tag().map(|tag| format!("~ tag was {}", escape::name(tag)))
}

fn spell(kind: ChangeKind) -> (char, &'static str) {
    match kind {
        ChangeKind::Added => ('+', "added"),
        ChangeKind::Removed => ('-', "removed"),
        _ => ('~', "changed"),
    }
}
