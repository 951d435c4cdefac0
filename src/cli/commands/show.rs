//! `scenelog show`.

use std::collections::HashSet;
use std::path::PathBuf;

use crate::cli::prelude::{Access, Console, Failure, Outcome, escape, preview, units, with_store};
use crate::{SceneGraph, SceneNode, Time};

/// Deeper nodes state their depth instead, or a long chain would take quadratic output.
const MAX_INDENT: usize = 24;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  scenelog show run.scenelog
  scenelog show run.scenelog --at 100 --node arm
  scenelog show run.scenelog --at-time 2026-03-01T14:30:00Z --json")]
pub struct Show {
    /// The store's folder
    store: PathBuf,

    /// The scene that the first N entries give
    #[arg(long, value_name = "N")]
    at: Option<u64>,

    /// The scene at time T: a number as in `timestamp`, or an RFC 3339 time
    #[arg(long, value_name = "T", conflicts_with = "at", allow_negative_numbers = true)]
    #[arg(value_parser = units::parse_query_time)]
    at_time: Option<Time>,

    /// Start from this node instead of the root
    #[arg(long, value_name = "KEY")]
    node: Option<String>,

    /// Draw at most N levels below the first node
    #[arg(long, value_name = "N")]
    depth: Option<usize>,

    /// Also draw removed and unattached nodes
    #[arg(long, conflicts_with = "node")]
    all: bool,

    /// Do not cut long values
    #[arg(long)]
    full: bool,

    /// Print vuer's SceneGraph dict, or with --node its SceneNode dict
    #[arg(long, conflicts_with = "depth")]
    json: bool,
}

impl Show {
    pub fn run(self, console: &mut Console) -> Outcome {
        let graph = with_store(&self.store, Access::Read, console, |store, console| {
            console.progress.spin("replaying");
            Ok(match (self.at, self.at_time) {
                (Some(position), _) => store.graph_at(position)?,
                (_, Some(time)) => store.graph_at_time(time)?,
                _ => store.graph(),
            })
        })?;
        let mut tree = Tree { graph: &graph, options: &self, seen: HashSet::new() };
        if let Some(key) = &self.node {
            let node = graph.node(key).ok_or_else(|| {
                Failure::new(format_args!("the scene has no node {key:?}"))
                    .advise("`scenelog show --all` draws every node")
            })?;
            return if self.json { console.json(node) } else { tree.draw(node, "", console) };
        }
        if self.json {
            return console.json(&graph);
        }
        if let Some(root) = graph.node(graph.root_key()) {
            tree.draw(root, "", console)?;
        }
        if self.all {
            return tree.draw_the_rest(console);
        }
        match graph.node_count() - tree.seen.len() {
            0 => Ok(()),
            hidden => console.summary(format_args!(
                "not drawn without --all: {} removed or out of the root's reach",
                units::count(hidden as u64, "node")
            )),
        }
    }
}

struct Tree<'a> {
    graph: &'a SceneGraph,
    options: &'a Show,
    /// An imported graph may have cycles, or a node under two parents.
    seen: HashSet<&'a str>,
}

impl<'a> Tree<'a> {
    fn draw_the_rest(&mut self, console: &mut Console) -> Outcome {
        let graph = self.graph;
        let listed: HashSet<_> = graph.nodes().flat_map(SceneNode::children).collect();
        // What is left after the nodes that have no parent hangs in a cycle.
        for node in graph.nodes().filter(|node| !listed.contains(node.key())).chain(graph.nodes()) {
            if !self.seen.contains(node.key()) {
                self.draw(node, if node.is_deleted() { "" } else { "  (unattached)" }, console)?;
            }
        }
        Ok(())
    }

    fn draw(&mut self, top: &'a SceneNode, mut remark: &str, console: &mut Console) -> Outcome {
        let max_depth = self.options.depth.unwrap_or(usize::MAX);
        self.seen.insert(top.key());
        let mut stack = vec![(top, 0, true)];
        // For each level down to the current node, the line that runs on to its next sibling.
        let mut rails: Vec<&str> = Vec::new();
        while let Some((node, depth, is_last)) = stack.pop() {
            let children = self.graph.children(node.key());
            let children = children.filter(|child| self.options.all || !child.is_deleted());
            let children = Vec::from_iter(children.filter(|child| self.seen.insert(child.key())));
            let last_first = children.iter().rev().enumerate();
            stack.extend(last_first.map(|(index, child)| (*child, depth + 1, index == 0)));
            if depth > max_depth {
                continue;
            }

            let mut line = String::new();
            if depth > MAX_INDENT {
                line = format!("{}[depth {depth}] ", rails.concat());
            } else if depth > 0 {
                rails.truncate(depth - 1);
                line = rails.concat() + if is_last { "└─ " } else { "├─ " };
                rails.push(if is_last { "   " } else { "│  " });
            }
            line += &heading(node);
            line += std::mem::take(&mut remark);
            if depth == max_depth && !children.is_empty() {
                line += &format!("  (+{} below)", units::number(children.len() as u64));
            }
            console.line(line)?;

            let goes_on = !children.is_empty() && depth < max_depth.min(MAX_INDENT);
            let indent = rails.concat() + if goes_on { "│    " } else { "     " };
            for (path, value) in node.properties() {
                let value = preview::value(value, self.options.full);
                console.line(format!("{indent}{} = {value}", escape::name(path)))?;
            }
        }
        Ok(())
    }
}

fn heading(node: &SceneNode) -> String {
    let mut heading = format!("{}  <{}>", escape::name(node.key()), escape::name(node.tag()));
    let name = node.name();
    // A name that is a property is listed with the others.
    if !name.is_empty() && name != node.key() && node.property("name").is_none() {
        heading += &format!("  {}", preview::value(&(*name).into(), false));
    }
    if let Some(time) = node.deleted_at() {
        heading += &format!("  (removed at {})", units::time(time));
    }
    heading
}
