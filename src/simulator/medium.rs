//! What a machine holds: the page cache, the disk under it, and the changes between the two.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;

const PAGE: usize = 4096;
const SECTOR: usize = 512;
static ZEROS: [u8; PAGE] = [0; PAGE];

/// `None` is a hole.
type Page = Option<Arc<[u8; PAGE]>>;

fn bytes_of(page: &Page) -> &[u8; PAGE] {
    page.as_deref().unwrap_or(&ZEROS)
}

/// One version of a file. Bytes past `len` are zero.
#[derive(Clone, Default)]
struct Image {
    len: usize,
    pages: Vec<Page>,
}

impl Image {
    fn set_len(&mut self, len: usize) {
        self.pages.resize(len.div_ceil(PAGE), None);
        if len < self.len
            && let Some(Some(last)) = self.pages.get_mut(len / PAGE)
        {
            Arc::make_mut(last)[len % PAGE..].fill(0);
        }
        self.len = len;
    }

    fn apply(&mut self, change: &Change) {
        match change {
            Change::Len(len) => self.set_len(*len),
            Change::Page(index, page) if *index < self.pages.len() => {
                let len = std::mem::replace(&mut self.len, usize::MAX);
                self.pages[*index] = page.clone();
                self.set_len(len);
            }
            Change::Page(..) => {}
        }
    }
}

/// A change that the disk may or may not have seen. A write past the end is one of each kind.
#[derive(Clone)]
enum Change {
    Len(usize),
    Page(usize, Page),
}

/// How a power cut treats the changes to one file or folder.
struct Fate<'a> {
    rng: &'a mut Rng,
    /// Of the first `until` changes, this many in 8 reach the disk.
    chance: u8,
    until: usize,
    /// This one is lost regardless.
    lost: Option<usize>,
    tearing: bool,
}

impl<'a> Fate<'a> {
    fn draw(rng: &'a mut Rng, changes: usize) -> Self {
        let (chance, until, lost) = match rng.u8(..8) {
            0 => (0, 0, None),
            1 => (8, changes, None),
            2 => (8, rng.usize(..=changes), None),
            3 => (8, changes, Some(rng.usize(..changes.max(1)))),
            _ => (rng.u8(2..8), changes, None),
        };
        Self { chance, until, lost, tearing: rng.bool(), rng }
    }

    fn keeps(&mut self, index: usize) -> bool {
        index < self.until && Some(index) != self.lost && self.rng.u8(..8) < self.chance
    }

    /// Part of `new` over `old`: some sectors, or all on one side of a byte.
    fn tear(&mut self, old: &Page, new: &Page) -> Page {
        let (mut torn, new) = (*bytes_of(old), bytes_of(new));
        let mut land = |from: usize, to: usize| torn[from..to].copy_from_slice(&new[from..to]);
        // Headers and short rows lie at the start of a page.
        let within = if self.rng.bool() { SECTOR } else { PAGE };
        match (self.rng.u8(..3), self.rng.usize(..within)) {
            (0, byte) => land(0, byte),
            (1, byte) => land(byte, PAGE),
            _ => {
                (0..PAGE)
                    .step_by(SECTOR)
                    .filter(|_| self.rng.bool())
                    .for_each(|at| land(at, at + SECTOR));
            }
        }
        Some(Arc::new(torn))
    }
}

#[derive(Clone, Default)]
pub(super) struct Inode {
    cached: Image,
    durable: Image,
    unsynced: Vec<Change>,
}

impl Inode {
    pub(super) fn len(&self) -> usize {
        self.cached.len
    }

    /// Whether a write there needs space that the file does not have yet.
    pub(super) fn has_hole(&self, offset: usize, len: usize) -> bool {
        let mut pages = offset / PAGE..(offset + len).div_ceil(PAGE);
        pages.any(|index| self.cached.pages.get(index).is_none_or(Option::is_none))
    }

    pub(super) fn read(&self, mut offset: usize, mut out: &mut [u8]) -> io::Result<()> {
        if offset.saturating_add(out.len()) > self.len() {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        while !out.is_empty() {
            let page = &bytes_of(&self.cached.pages[offset / PAGE])[offset % PAGE..];
            let (part, rest) = out.split_at_mut(page.len().min(out.len()));
            part.copy_from_slice(&page[..part.len()]);
            (offset, out) = (offset + part.len(), rest);
        }
        Ok(())
    }

    pub(super) fn set_len(&mut self, len: usize) {
        self.cached.set_len(len);
        self.unsynced.push(Change::Len(len));
    }

    pub(super) fn write(&mut self, mut offset: usize, mut data: &[u8]) {
        while !data.is_empty() {
            let (part, rest) = data.split_at(data.len().min(PAGE - offset % PAGE));
            if offset + part.len() > self.len() {
                self.set_len(offset + part.len());
            }
            let page = &mut self.cached.pages[offset / PAGE];
            let bytes = Arc::make_mut(page.get_or_insert_with(|| Arc::new(ZEROS)));
            bytes[offset % PAGE..][..part.len()].copy_from_slice(part);
            self.unsynced.push(Change::Page(offset / PAGE, page.clone()));
            (offset, data) = (offset + part.len(), rest);
        }
    }

    pub(super) fn sync(&mut self) {
        self.unsynced.drain(..).for_each(|change| self.durable.apply(&change));
    }

    /// As Linux does: pages that were not written count as clean, and no later sync writes them.
    pub(super) fn fail_sync(&mut self, rng: &mut Rng) {
        self.settle(rng);
        self.unsynced.push(Change::Len(self.len()));
    }

    /// Some of the unsynced changes reach the disk, and the others never will.
    fn settle(&mut self, rng: &mut Rng) {
        let mut fate = Fate::draw(rng, self.unsynced.len());
        for (number, mut change) in self.unsynced.drain(..).enumerate() {
            if !fate.keeps(number) {
                continue;
            }
            if let Change::Page(index, page) = &mut change
                && let Some(old) = self.durable.pages.get(*index)
                && fate.tearing
                && fate.rng.u8(..3) == 0
            {
                *page = fate.tear(old, page);
            }
            self.durable.apply(&change);
        }
    }
}

/// What a name in a folder stands for.
#[derive(Clone, Copy, PartialEq)]
enum Node {
    File(u64),
    Folder,
}

/// One atomic change to a folder: each name is set or removed.
type Relink = Vec<(String, Option<Node>)>;

#[derive(Clone, Default)]
struct Directory {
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

impl Directory {
    fn change(&mut self, change: Relink) {
        relink(&mut self.cached, &change);
        self.unsynced.push(change);
    }
}

/// Every file and folder. Clones share what they have in common.
#[derive(Clone)]
pub(super) struct Medium {
    folders: BTreeMap<PathBuf, Arc<Directory>>,
    files: BTreeMap<u64, Arc<Inode>>,
}

impl Medium {
    /// Holds only the folder `root`.
    pub(super) fn new(root: &Path) -> Self {
        Self { folders: [(root.into(), Arc::default())].into(), files: BTreeMap::new() }
    }

    pub(super) fn file(&self, id: u64) -> &Inode {
        &self.files[&id]
    }

    pub(super) fn file_mut(&mut self, id: u64) -> &mut Inode {
        Arc::make_mut(self.files.get_mut(&id).unwrap())
    }

    fn folder_mut(&mut self, path: &Path) -> io::Result<&mut Directory> {
        Ok(Arc::make_mut(self.folders.get_mut(path).ok_or(ErrorKind::NotFound)?))
    }

    fn parent_mut(&mut self, path: &Path) -> io::Result<(&mut Directory, String)> {
        Ok((self.folder_mut(path.parent().unwrap())?, name_of(path)))
    }

    pub(super) fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        Ok(self.folders.get(folder).ok_or(ErrorKind::NotFound)?.cached.keys().cloned().collect())
    }

    pub(super) fn find(&self, path: &Path) -> io::Result<u64> {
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
    pub(super) fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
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

    pub(super) fn sync_folder(&mut self, path: &Path) -> io::Result<()> {
        let folder = self.folder_mut(path)?;
        folder.unsynced.drain(..).for_each(|change| relink(&mut folder.durable, &change));
        Ok(())
    }

    /// A checksum of every file's bytes.
    pub(super) fn digest(&self) -> u32 {
        let mut digest = crc32fast::Hasher::new();
        let pages = self.files.values().flat_map(|file| &file.cached.pages);
        pages.for_each(|page| digest.update(bytes_of(page)));
        digest.finalize()
    }

    /// What is there when the power returns.
    pub(super) fn after_power_cut(&self, rng: &mut Rng) -> Self {
        let mut after = Self { folders: BTreeMap::new(), files: BTreeMap::new() };
        let mut reachable = Vec::from_iter(self.folders.keys().next().cloned());
        while let Some(path) = reachable.pop() {
            let Directory { durable, unsynced, .. } = &*self.folders[&path];
            let (mut names, mut fate) = (durable.clone(), Fate::draw(rng, unsynced.len()));
            let kept = unsynced.iter().enumerate().filter(|(number, _)| fate.keeps(*number));
            kept.for_each(|(_, change)| relink(&mut names, change));
            for (name, node) in &names {
                let Node::File(id) = node else {
                    reachable.push(path.join(name));
                    continue;
                };
                let mut file = self.file(*id).clone();
                file.settle(rng);
                file.cached = file.durable.clone();
                after.files.insert(*id, Arc::new(file));
            }
            let folder = Directory { cached: names.clone(), durable: names, unsynced: Vec::new() };
            after.folders.insert(path, Arc::new(folder));
        }
        after
    }
}

pub(super) fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}
