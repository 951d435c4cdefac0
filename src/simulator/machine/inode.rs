//! One file: the page cache, the disk under it, and the changes between the two.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use fastrand::Rng;

pub(super) const PAGE: usize = 4096;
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
pub(super) struct Fate<'a> {
    rng: &'a mut Rng,
    /// Of the first `until` changes, this many in 8 reach the disk.
    chance: u8,
    until: usize,
    /// This one is lost regardless.
    lost: Option<usize>,
    tearing: bool,
}

impl<'a> Fate<'a> {
    pub(super) fn draw(rng: &'a mut Rng, changes: usize) -> Self {
        let (chance, until, lost) = match rng.u8(..8) {
            0 => (0, 0, None),
            1 => (8, changes, None),
            2 => (8, rng.usize(..=changes), None),
            3 => (8, changes, Some(rng.usize(..changes.max(1)))),
            _ => (rng.u8(2..8), changes, None),
        };
        Self { chance, until, lost, tearing: rng.bool(), rng }
    }

    pub(super) fn keeps(&mut self, index: usize) -> bool {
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
pub(crate) struct Inode {
    cached: Image,
    durable: Image,
    unsynced: Vec<Change>,
    /// How many of the cached pages are no holes.
    allocated: usize,
}

impl Inode {
    pub(crate) fn len(&self) -> usize {
        self.cached.len
    }

    /// The bytes that it takes on the disk.
    pub(crate) fn space(&self) -> usize {
        self.allocated * PAGE
    }

    /// How many of `len` bytes can be written at `offset` with `room` bytes of new pages.
    pub(super) fn fitting(&self, offset: usize, len: usize, room: usize) -> usize {
        let pages = offset / PAGE..(offset + len).div_ceil(PAGE);
        let mut holes = pages.filter(|at| self.cached.pages.get(*at).is_none_or(Option::is_none));
        holes.nth(room / PAGE).map_or(len, |page| (page * PAGE).saturating_sub(offset))
    }

    pub(crate) fn read(&self, mut offset: usize, mut out: &mut [u8]) -> io::Result<()> {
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

    pub(crate) fn set_len(&mut self, len: usize) {
        let dropped = self.cached.pages.get(len.div_ceil(PAGE)..).unwrap_or_default();
        self.allocated -= dropped.iter().flatten().count();
        self.cached.set_len(len);
        self.unsynced.push(Change::Len(len));
    }

    pub(crate) fn write(&mut self, mut offset: usize, mut data: &[u8]) {
        while !data.is_empty() {
            let (part, rest) = data.split_at(data.len().min(PAGE - offset % PAGE));
            if offset + part.len() > self.len() {
                self.set_len(offset + part.len());
            }
            let page = &mut self.cached.pages[offset / PAGE];
            self.allocated += usize::from(page.is_none());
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

    pub(super) fn after_power_cut(&self, rng: &mut Rng) -> Self {
        let mut after = self.clone();
        after.settle(rng);
        after.cached = after.durable.clone();
        after.allocated = after.cached.pages.iter().flatten().count();
        after
    }

    pub(super) fn pages(&self) -> impl Iterator<Item = &[u8; PAGE]> {
        self.cached.pages.iter().map(bytes_of)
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
