//! Chooses the tracks of a block that get sections of their own, and writes those.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::directory::{Directory, ListedTrack, Section};
use super::gather::Gathered;
use super::heads::{Heads, sequence_of};
use crate::message::{Message, Operation};

/// A section costs about a hundred bytes, and some microseconds whenever the block is read. So a
/// track needs this many operations, and one of the three conditions below.
const LEAST_ROWS: usize = 16;
const MANY_ROWS: usize = 128;
const MANY_BYTES: usize = 2048;
const FEW_TRACKS: usize = 32;
/// In a block of few tracks and this many operations, every track gets a section. Reading a slow
/// stream would otherwise cost the whole skeleton.
const BUSY_BLOCK: usize = 2048;

/// One session's operations on one property.
struct Candidate<'a> {
    session: &'a str,
    first: &'a Operation,
    rows: usize,
    /// The last message that has one of them.
    last_entry: usize,
    first_lamport: u64,
}

/// What the sections hold of one message.
#[derive(Clone, Copy, Default)]
pub(crate) struct Taken<'a> {
    /// The index of the section that has its head.
    pub(crate) heads: Option<usize>,
    /// For each operation, the index of the track that has it.
    pub(crate) tracks: &'a [Option<u32>],
}

pub(crate) struct Split<'a> {
    messages: &'a [&'a Message],
    tracks: Vec<Candidate<'a>>,
    /// For each operation of the block, its track.
    op_tracks: Vec<Option<u32>>,
    /// For each track, its section of heads.
    track_heads: Vec<usize>,
}

/// Every track, and that of each operation that a section could hold.
fn candidates<'a>(messages: &[&'a Message]) -> (Vec<Candidate<'a>>, Vec<Option<u32>>) {
    let (mut all, mut op_tracks) = (Vec::<Candidate>::new(), Vec::with_capacity(messages.len()));
    let (mut indexes, mut next) = (HashMap::default(), 0);
    for (entry, message) in messages.iter().enumerate() {
        let (session, is_numbered) = (message.session_id(), sequence_of(message).is_some());
        for op in message.ops() {
            if !is_numbered || op.extras.is_some() || op.otype.is_structural() {
                op_tracks.push(None);
                continue;
            }
            // Tracks tend to come round in the same order.
            let is_own = |it: &Candidate| {
                it.first.key == op.key && it.first.path == op.path && it.session == session
            };
            let index = match all.get(next).is_some_and(is_own) {
                true => next,
                false => *indexes.entry((session, op.key(), op.path())).or_insert(all.len()),
            };
            if index == all.len() {
                let (last_entry, first_lamport) = (usize::MAX, u64::MAX);
                all.push(Candidate { session, first: op, rows: 0, last_entry, first_lamport });
            }
            let track = &mut all[index];
            // A track has one row for a message, so a second write stays in the skeleton.
            let is_first = std::mem::replace(&mut track.last_entry, entry) != entry;
            track.rows += usize::from(is_first);
            track.first_lamport = track.first_lamport.min(message.lamport_time());
            op_tracks.push(is_first.then_some(index as u32));
            next = index + 1;
        }
    }
    (all, op_tracks)
}

/// The first track of the set that `track` is in.
fn root(parents: &mut [usize], mut track: usize) -> usize {
    while parents[track] != track {
        parents[track] = parents[parents[track]];
        track = parents[track];
    }
    track
}

impl<'a> Split<'a> {
    /// `None` if no track is worth a section.
    pub(crate) fn of(messages: &'a [&'a Message]) -> Option<Self> {
        let ((all, mut op_tracks), mut tracks) = (candidates(messages), Vec::new());
        let (are_few, is_busy) = (all.len() <= FEW_TRACKS, op_tracks.len() >= BUSY_BLOCK);
        let indexes = Vec::from_iter(all.into_iter().map(|track| {
            let Candidate { rows, first, .. } = track;
            let is_dense = match are_few {
                true => rows >= LEAST_ROWS || is_busy,
                false => {
                    rows >= MANY_ROWS
                        || rows >= LEAST_ROWS && rows * first.value.size() >= MANY_BYTES
                }
            };
            is_dense.then(|| tracks.push(track)).map(|()| tracks.len() as u32 - 1)
        }));
        tracks.first()?;
        op_tracks.iter_mut().for_each(|own| *own = own.and_then(|index| indexes[index as usize]));
        let mut split = Self { messages, tracks, op_tracks, track_heads: Vec::new() };
        split.track_heads = split.share_heads();
        Some(split)
    }

    /// Each message, with the tracks of its operations.
    fn each(&self) -> impl Iterator<Item = (&'a Message, &[Option<u32>])> {
        self.messages.iter().scan(&self.op_tracks[..], |rest, message| {
            Some((*message, rest.split_off(..message.ops().len())?))
        })
    }

    /// Numbers the sections of heads. Tracks that have a message in common share one.
    fn share_heads(&self) -> Vec<usize> {
        let mut parents = Vec::from_iter(0..self.tracks.len());
        for (_, tracks) in self.each() {
            tracks.iter().flatten().map(|track| *track as usize).reduce(|a, b| {
                let (a, b) = (root(&mut parents, a), root(&mut parents, b));
                parents[a.max(b)] = a.min(b);
                a.min(b)
            });
        }
        let (mut heads, mut numbers) = (Vec::new(), 0..);
        for track in 0..parents.len() {
            let shared = heads.get(root(&mut parents, track)).copied();
            heads.extend(shared.or_else(|| numbers.next()));
        }
        heads
    }

    pub(crate) fn taken(&self) -> impl Iterator<Item = (&'a Message, Taken<'_>)> {
        self.each().map(|(message, tracks)| {
            let first = tracks.iter().flatten().next();
            (message, Taken { heads: first.map(|at| self.track_heads[*at as usize]), tracks })
        })
    }

    /// The block, up to its skeleton.
    pub(crate) fn encode(&self) -> Vec<u8> {
        let count = self.track_heads.iter().max().map_or(0, |last| last + 1);
        let mut heads = Vec::from_iter((0..count).map(|_| Heads::default()));
        let mut gathered = Vec::from_iter(self.tracks.iter().map(|_| Gathered::default()));
        let nodes = HashSet::from_iter(self.tracks.iter().map(|track| track.first.key()));
        let mut in_skeleton = BTreeSet::new();
        for (entry, (message, taken)) in self.taken().enumerate() {
            let mut row = 0;
            if let Some((index, sequence)) = taken.heads.zip(sequence_of(message)) {
                row = heads[index].entries.len();
                heads[index].push(entry, sequence, message);
            }
            for (op, track) in message.ops().iter().zip(taken.tracks) {
                match track {
                    Some(track) => gathered[*track as usize].add(row, op),
                    None if nodes.contains(op.key()) => {
                        in_skeleton
                            .insert((op.key(), (!op.otype.is_structural()).then(|| op.path())));
                    }
                    None => {}
                }
            }
        }
        let sections = gathered.into_iter().zip(&self.track_heads);
        let (summaries, sections): (Vec<_>, Vec<_>) =
            sections.map(|(own, at)| (own.summary(&heads[*at]), own.encode())).unzip();
        let heads = Vec::from_iter(heads.iter().map(Heads::encode));
        let mut directory = Directory {
            heads: heads.iter().map(|bytes| ("", Section::of(bytes))).collect(),
            in_skeleton: in_skeleton.into_iter().collect(),
            ..Directory::default()
        };
        for (index, (track, bytes)) in self.tracks.iter().zip(&sections).enumerate() {
            let (heads, summary) = (self.track_heads[index], summaries[index]);
            directory.heads[heads].0 = track.session;
            let (key, path, section) = (track.first.key(), track.first.path(), Section::of(bytes));
            let first_lamport = track.first_lamport;
            directory.tracks.push(ListedTrack {
                key,
                path,
                heads,
                first_lamport,
                section,
                summary,
            });
        }
        [vec![directory.encode()], heads, sections]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .concat()
    }
}
