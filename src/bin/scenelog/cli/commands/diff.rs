//! `scenelog diff`.

use std::collections::HashSet;
use std::path::PathBuf;

use scenelog::{ChangeKind, DictForm, NodeChange, Object, SceneNode, Value};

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

    /// Print a JSON array of the changed nodes: key, kind, before, after
    #[arg(long)]
    json: bool,
}

impl Diff {
    pub fn run(self, console: &mut Console) -> Outcome {
        let changes = with_store(&self.store, Access::Read, console, |store, console| {
            console.progress.start("replaying", Extent::Unknown);
            Ok(store.diff(self.from, self.to)?)
        })?;
        if self.json {
            return console.json(&Value::Array(changes.iter().map(dict).collect()));
        }
        if changes.is_empty() {
            return console.summary("no node differs");
        }
        changes.iter().try_for_each(|change| self.print(change, console))
    }

    fn print(&self, change: &NodeChange, console: &mut Console) -> Outcome {
        let Some(node) = change.after.as_ref().or(change.before.as_ref()) else { return Ok(()) };
        let (sign, _) = spell(change.kind());
        console.line(format!(
            "{sign} {}  <{}>",
            escape::name(&change.key),
            escape::name(node.tag())
        ))?;
        let details = match change.kind() {
            ChangeKind::Removed => return Ok(()),
            // A tombstone that comes back brings all of its properties.
            ChangeKind::Added => {
                let properties = node.properties().map(|(path, value)| (path, None, Some(value)));
                Vec::from_iter(properties.map(|property| self.property(property)))
            }
            _ => self.details(change),
        };
        details.iter().try_for_each(|line| console.line(format!("    {line}")))
    }

    fn details(&self, change: &NodeChange) -> Vec<String> {
        let mut lines = Vec::from_iter(change.properties().map(|property| self.property(property)));
        if let (Some(before), Some(after)) = (&change.before, &change.after) {
            if before.tag() != after.tag() {
                lines.push(format!("~ tag was {}", escape::name(before.tag())));
            }
            lines.extend(self.children(before, after));
        }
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

    fn children(&self, before: &SceneNode, after: &SceneNode) -> Vec<String> {
        if before.children().eq(after.children()) {
            return Vec::new();
        }
        let only_in = |sign, one: &SceneNode, other: &SceneNode| {
            let others: HashSet<_> = other.children().collect();
            let keys =
                preview::names(one.children().filter(|key| !others.contains(key)), self.full);
            (!keys.is_empty()).then(|| format!("{sign} children: {keys}"))
        };
        match [only_in('+', after, before), only_in('-', before, after)] {
            [None, None] => vec!["~ children: in another order".into()],
            lines => lines.into_iter().flatten().collect(),
        }
    }
}

fn spell(kind: ChangeKind) -> (char, &'static str) {
    match kind {
        ChangeKind::Added => ('+', "added"),
        ChangeKind::Removed => ('-', "removed"),
        _ => ('~', "changed"),
    }
}

fn dict(change: &NodeChange) -> Object {
    let node = |node: &Option<SceneNode>| node.as_ref().map(SceneNode::to_value).into();
    Object::from([
        ("key", Value::from(&*change.key)),
        ("kind", spell(change.kind()).1.into()),
        ("before", node(&change.before)),
        ("after", node(&change.after)),
    ])
}
