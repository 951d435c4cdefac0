//! `scenelog diff`.

use std::path::PathBuf;

use crate::cli::prelude::{Access, Console, Outcome, escape, preview, with_store};
use crate::scene::diff::children_only_in;
use crate::{ChangeKind, DictForm, NodeChange, Object, SceneNode, Value};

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
        let changes = with_store(&self.store, Access::Read, console, |store, console| {
            console.progress.spin("replaying");
            Ok(store.diff_with_moves(self.from, self.to)?)
        })?;
        if self.json {
            return console
                .json(&Value::Array(changes.iter().map(|change| self.dict(change)).collect()));
        }
        if changes.is_empty() {
            return console.summary("no node differs");
        }
        changes.iter().try_for_each(|change| self.print(change, console))
    }

    /// Looking backwards, a tombstone that turns into a node has only been removed in between.
    fn came_back(&self, change: &NodeChange) -> bool {
        self.from < self.to && change.kind() == ChangeKind::Added && change.before.is_some()
    }

    fn print(&self, change: &NodeChange, console: &mut Console) -> Outcome {
        let Some(node) = change.after.as_ref().or(change.before.as_ref()) else { return Ok(()) };
        let (sign, _) = spell(change.kind());
        console.line(format!(
            "{sign} {}  <{}>",
            escape::name(node.key()),
            escape::name(node.tag())
        ))?;
        let details = match change.kind() {
            ChangeKind::Removed => return Ok(()),
            // A tombstone that comes back brings all of its properties.
            ChangeKind::Added => {
                let back = self.came_back(change).then(|| "(came back after a removal)".into());
                let properties = node.properties().map(|(path, value)| (path, None, Some(value)));
                let properties = properties.map(|property| self.property(property));
                Vec::from_iter(back.into_iter().chain(tag(change)).chain(properties))
            }
            _ => self.details(change),
        };
        details.iter().try_for_each(|line| console.line(format!("    {line}")))
    }

    fn details(&self, change: &NodeChange) -> Vec<String> {
        let mut lines = Vec::from_iter(change.moved.as_ref().map(|parents| {
            let [from, to] = parents
                .each_ref()
                .map(|key| key.as_deref().map_or("(unattached)".into(), escape::name));
            format!("~ moved from {from} to {to}")
        }));
        let properties = change.properties();
        lines.extend(properties.map(|property| self.property(property)).chain(tag(change)));
        if let (Some(before), Some(after)) = (&change.before, &change.after) {
            for (sign, one, other) in [('+', after, before), ('-', before, after)] {
                let keys = preview::names(children_only_in(one, Some(other)), self.full);
                lines.extend((!keys.is_empty()).then(|| format!("{sign} children: {keys}")));
            }
        }
        lines.extend(change.reordered().map(|orders| {
            let [old, new] = orders.map(|keys| preview::names(keys, self.full));
            format!("~ children in another order: {old} → {new}")
        }));
        if change.after.as_ref().is_none_or(SceneNode::is_deleted) {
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

    fn dict(&self, change: &NodeChange) -> Object {
        let moved =
            change.moved.clone().map(|[from, to]| Object::from([("from", from), ("to", to)]));
        Object::from([
            ("key", Value::from(&*change.key)),
            ("kind", spell(change.kind()).1.into()),
            ("before", change.before.as_ref().map(SceneNode::to_value).into()),
            ("after", change.after.as_ref().map(SceneNode::to_value).into()),
            ("moved", moved.into()),
            ("reordered", change.reordered().is_some().into()),
            ("retagged", old_tag(change).is_some().into()),
            ("revived", self.came_back(change).into()),
        ])
    }
}

/// The tag before, if it has changed.
fn old_tag(change: &NodeChange) -> Option<&str> {
    let (old, new) = (change.before.as_ref()?.tag(), change.after.as_ref()?.tag());
    (old != new).then_some(old)
}

fn tag(change: &NodeChange) -> Option<String> {
    old_tag(change).map(|tag| format!("~ tag was {}", escape::name(tag)))
}

fn spell(kind: ChangeKind) -> (char, &'static str) {
    match kind {
        ChangeKind::Added => ('+', "added"),
        ChangeKind::Removed => ('-', "removed"),
        ChangeKind::Changed => ('~', "changed"),
    }
}
