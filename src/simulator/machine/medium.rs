//! What a machine holds: its folders and files, each both as cached and as durable.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;

use super::inode::{Fate, Inode, PAGE};

/// What a name in a folder stands for.
#[derive(Clone, Copy, PartialEq)]
enum Node {
    File(u64),
    Folder,
}

/// One atomic change to a folder: each name is set or removed.
type Relink = Vec<(String, Option<Node>)>;

#[derive(Clone, Default)]
struct NodeIndex {
    cached: BTreeMap<String, Node>,
    durable: BTreeMap<String, Node>,
    unsynced: Vec<Relink>,
}

fn relink(names: &mut BTreeMap<String, Node>, change: &Relink) {
    for (name, node) in change {
        match node {
            Some(node) => names.insert(name.clone(), *node),
            None => names.remove(name),
        };
    }
}

impl NodeIndex {
    fn change(&mut self, change: Relink) {
        relink(&mut self.cached, &change);
        self.unsynced.push(change);
    }
}

/// Every file and folder. Clones share what they have in common.
#[derive(Clone)]
pub(crate) struct Medium {
    folders: BTreeMap<PathBuf, Arc<NodeIndex>>,
    files: BTreeMap<u64, Arc<Inode>>,
    /// How many bytes the files may take, if there is a limit.
    pub(super) capacity: Option<usize>,
}

impl Medium {
    /// Holds only the folder `root`.
    pub(crate) fn new(root: &Path) -> Self {
        let folders = [(root.into(), Arc::default())].into();
        Self { folders, files: BTreeMap::new(), capacity: None }
    }

    /// Holds a durable copy, called `folder`, of the real folder `source`.
    pub(crate) fn holding(source: &Path, folder: &Path) -> io::Result<Self> {
        let mut medium = Self::new(Path::new("/"));
        let mut ancestors = Vec::from_iter(folder.ancestors());
        ancestors.reverse();
        ancestors[1..].iter().try_for_each(|path| medium.create_folder(path))?;
        let names = std::fs::read_dir(source)?.map(|entry| Ok(entry?.file_name()));
        for name in names.collect::<io::Result<BTreeSet<_>>>()? {
            let id = medium.create_file(&folder.join(&name))?;
            medium.file_mut(id).write(0, &std::fs::read(source.join(name))?);
            medium.file_mut(id).sync();
        }
        ancestors.iter().try_for_each(|path| medium.sync_folder(path))?;
        Ok(medium)
    }

    fn named_files(&self) -> impl Iterator<Item = u64> {
        let nodes = self.folders.values().flat_map(|folder| folder.cached.values());
        nodes.filter_map(|node| if let Node::File(id) = node { Some(*id) } else { None })
    }

    /// The lengths of the files that have names, added up.
    pub(crate) fn size(&self) -> usize {
        self.named_files().map(|id| self.file(id).len()).sum()
    }

    /// The space that files take. One that is `open` keeps its own when it is removed.
    pub(super) fn used(&self, open: &[u64]) -> usize {
        let mut ids = Vec::from_iter(self.named_files());
        ids.extend(open);
        ids.sort_unstable();
        ids.dedup();
        ids.into_iter().map(|id| self.file(id).space()).sum()
    }

    /// The space that is left, in whole pages.
    pub(super) fn room(&self, open: &[u64]) -> usize {
        let left = self.capacity.map(|capacity| capacity.saturating_sub(self.used(open)));
        left.unwrap_or(usize::MAX) / PAGE * PAGE
    }

    pub(crate) fn file(&self, id: u64) -> &Inode {
        &self.files[&id]
    }

    pub(crate) fn file_mut(&mut self, id: u64) -> &mut Inode {
        Arc::make_mut(self.files.get_mut(&id).unwrap())
    }

    fn folder_mut(&mut self, path: &Path) -> io::Result<&mut NodeIndex> {
        Ok(Arc::make_mut(self.folders.get_mut(path).ok_or(ErrorKind::NotFound)?))
    }

    fn parent_mut(&mut self, path: &Path) -> io::Result<(&mut NodeIndex, String)> {
        Ok((self.folder_mut(path.parent().unwrap())?, name_of(path)))
    }

    pub(crate) fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        Ok(self.folders.get(folder).ok_or(ErrorKind::NotFound)?.cached.keys().cloned().collect())
    }

    pub(crate) fn find(&self, path: &Path) -> io::Result<u64> {
        let folder = self.folders.get(path.parent().unwrap());
        match folder.and_then(|folder| folder.cached.get(&name_of(path))) {
            Some(Node::File(id)) => Ok(*id),
            _ => Err(ErrorKind::NotFound.into()),
        }
    }

    pub(super) fn create_folder(&mut self, path: &Path) -> io::Result<()> {
        if self.folders.contains_key(path) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        let (parent, name) = self.parent_mut(path)?;
        parent.change(vec![(name, Some(Node::Folder))]);
        self.folders.insert(path.into(), Arc::default());
        Ok(())
    }

    pub(super) fn create_file(&mut self, path: &Path) -> io::Result<u64> {
        let id = self.files.last_key_value().map_or(0, |(last, _)| last + 1);
        let (parent, name) = self.parent_mut(path)?;
        parent.change(vec![(name, Some(Node::File(id)))]);
        self.files.insert(id, Arc::default());
        Ok(id)
    }

    /// Within one folder.
    pub(crate) fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let file = Node::File(self.find(from)?);
        let (parent, name) = self.parent_mut(from)?;
        parent.change(vec![(name, None), (name_of(to), Some(file))]);
        Ok(())
    }

    pub(super) fn remove(&mut self, path: &Path) -> io::Result<()> {
        self.find(path)?;
        let (parent, name) = self.parent_mut(path)?;
        parent.change(vec![(name, None)]);
        Ok(())
    }

    /// What is not durable in the folder stays so under its new name.
    pub(super) fn rename_folder(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let moved = |(path, index): (&PathBuf, &Arc<NodeIndex>)| {
            Some((to.join(path.strip_prefix(from).ok()?), index.clone()))
        };
        let moved = Vec::from_iter(self.folders.iter().filter_map(moved));
        self.create_folder(to)?;
        self.folders.extend(moved);
        self.remove_folder(from)
    }

    /// If a power cut brings its name back, it is empty.
    pub(super) fn remove_folder(&mut self, path: &Path) -> io::Result<()> {
        self.folder_mut(path)?;
        self.folders.retain(|other, _| !other.starts_with(path));
        let (parent, name) = self.parent_mut(path)?;
        parent.change(vec![(name, None)]);
        Ok(())
    }

    pub(super) fn sync_folder(&mut self, path: &Path) -> io::Result<()> {
        let folder = self.folder_mut(path)?;
        folder.unsynced.drain(..).for_each(|change| relink(&mut folder.durable, &change));
        Ok(())
    }

    /// A checksum of every file's bytes.
    pub(crate) fn digest(&self) -> u32 {
        let mut digest = crc32fast::Hasher::new();
        self.files.values().flat_map(|file| file.pages()).for_each(|page| digest.update(page));
        digest.finalize()
    }

    /// What is there when the power returns.
    pub(crate) fn after_power_cut(&self, rng: &mut Rng) -> Self {
        let mut after = Self { folders: BTreeMap::new(), files: BTreeMap::new(), capacity: None };
        let mut reachable = Vec::from_iter(self.folders.keys().next().cloned());
        while let Some(path) = reachable.pop() {
            let index = self.folders.get(&path).cloned().unwrap_or_default();
            let NodeIndex { durable, unsynced, .. } = &*index;
            let (mut names, mut fate) = (durable.clone(), Fate::draw(rng, unsynced.len()));
            let kept = unsynced.iter().enumerate().filter(|(number, _)| fate.keeps(*number));
            kept.for_each(|(_, change)| relink(&mut names, change));
            for (name, node) in &names {
                let Node::File(id) = node else {
                    reachable.push(path.join(name));
                    continue;
                };
                after.files.insert(*id, Arc::new(self.file(*id).after_power_cut(rng)));
            }
            let folder = NodeIndex { cached: names.clone(), durable: names, unsynced: Vec::new() };
            after.folders.insert(path, Arc::new(folder));
        }
        // A file system does not give blocks away before it is sure that they are free.
        after.capacity = self.capacity.map(|capacity| capacity.max(after.used(&[])));
        after
    }
}

pub(crate) fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}
