//! What is known of some entries' stamps without reading them. Each block of history stores this, and
//! docs/format.md has the bytes.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::episodes;
use super::span::{Span, merge};
use super::tracks::{self, TrackSpan};
use super::unit::likely_time;
use crate::collections::Str;
use crate::ledger::Record;
use crate::message::{Message, Operation};
use crate::platform::wall_clock::band;

/// In milliseconds. A longer gap between stamps ends a span, so that an outlier widens none.
pub(crate) const GAP: f64 = 60_000.0;
/// A block keeps only this many of the widest gaps in a list of spans, beside those between bands.
const MOST_GAPS: usize = 3;
/// The same limit for the joined summary of several blocks.
const MOST_JOINED_GAPS: usize = 64;
/// A block lists at most this many sections of a session.
const MOST_SECTIONS: usize = 16;

/// Successive entries of one session, marks and episodes aside, with no step of over `GAP` either way.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Section {
    pub(super) first_lamport: u64,
    /// This is 0 if it stands for more sections than a block lists, or for unknown ones.
    pub(super) entries: u64,
    pub(super) first: f64,
    pub(super) last: f64,
}

impl Section {
    pub(super) fn map(self, time: impl Fn(f64) -> f64) -> Self {
        Self { first: time(self.first), last: time(self.last), ..self }
    }

    fn join(all: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut joined = Vec::<Self>::new();
        for next in all {
            match joined.last_mut() {
                Some(own)
                    if own.entries.min(next.entries) > 0
                        && (likely_time(next.first) - likely_time(own.last)).abs() <= GAP =>
                {
                    (own.last, own.entries) = (next.last, own.entries.saturating_add(next.entries));
                }
                _ => joined.push(next),
            }
        }
        joined
    }

    fn all_of(messages: &[&Message]) -> Vec<Self> {
        let is_label = |op: &Operation| op.is_mark() || episodes::is_node(op.key());
        let is_mark = |message: &Message| message.ops().last().is_some_and(is_label);
        let mut all = Self::join(messages.iter().filter(|m| !is_mark(m)).map(|message| {
            let (first_lamport, stamp) = (message.lamport_time(), message.timestamp());
            Self { first_lamport, entries: 1, first: stamp, last: stamp }
        }));
        if all.len() > MOST_SECTIONS {
            all = vec![Self { entries: 0, ..all[0] }];
        }
        all
    }
}

/// A summary of one session's stamps, in the message order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SessionStamps {
    pub(super) first_lamport: u64,
    pub(super) last_lamport: u64,
    /// The Lamport time of the first entry that is stamped before the one that it follows.
    pub(super) step_back: Option<u64>,
    /// The stamps before that entry, and the others. Each span lies in one band.
    pub(super) opening: Vec<Span>,
    pub(super) rest: Vec<Span>,
    pub(super) sections: Vec<Section>,
    pub(super) track_spans: Vec<TrackSpan>,
}

/// How far `next` is after `last`, if they may be joined.
fn gap(last: &Span, next: &Span) -> Option<f64> {
    (band(last.earliest) == band(next.earliest))
        .then(|| likely_time(next.earliest) - likely_time(last.latest))
}

fn coarsen(spans: &mut Vec<Span>, most_gaps: usize) {
    let close = |spans: &mut _, width| merge(spans, |a, b| gap(a, b).is_some_and(|g| g <= width));
    close(spans, GAP);
    let mut gaps = Vec::from_iter(spans.windows(2).filter_map(|pair| gap(&pair[0], &pair[1])));
    gaps.sort_by(|a, b| b.total_cmp(a));
    gaps.get(most_gaps).inspect(|width| close(spans, **width));
}

fn spans_of(messages: &[&Message]) -> Vec<Span> {
    let mut spans = Vec::<Span>::new();
    for next in messages.iter().map(|message| Span::at(message.timestamp())) {
        match spans.last_mut() {
            Some(last) if gap(last, &next).is_some_and(|gap| gap.abs() <= GAP) => {
                *last = last.joined(next);
            }
            _ => spans.push(next),
        }
    }
    coarsen(&mut spans, MOST_GAPS);
    spans
}

/// The bounds of the likely times in `spans`.
fn extent<'a>(spans: impl IntoIterator<Item = &'a Span>) -> Option<Span> {
    spans.into_iter().map(|span| span.map(likely_time)).reduce(Span::joined)
}

/// Whether nothing in `next` is earlier than anything in `before`.
fn follows(before: Option<Span>, next: Option<Span>) -> bool {
    before.zip(next).is_none_or(|(before, next)| before.latest <= next.earliest)
}

impl SessionStamps {
    fn of(mut messages: Vec<&Message>) -> Option<Self> {
        messages.sort_by(|a, b| a.key().cmp(b.key()));
        let time = |message: &Message| likely_time(message.timestamp());
        let opening = messages.chunk_by(|a, b| time(a) <= time(b)).next()?;
        let rest = &messages[opening.len()..];
        Some(Self {
            first_lamport: messages.first()?.lamport_time(),
            last_lamport: messages.last()?.lamport_time(),
            step_back: rest.first().map(|message| message.lamport_time()),
            opening: spans_of(opening),
            rest: spans_of(rest),
            sections: Section::all_of(&messages),
            track_spans: tracks::sample(&messages),
        })
    }

    fn joined(mut writers: Vec<&Self>) -> Option<Self> {
        writers.sort_by_key(|writer| writer.first_lamport);
        let (first, others) = writers.split_first()?;
        let (mut all, mut opening) = (Self::clone(first), extent(&first.opening));
        for next in others {
            if all.step_back.is_none() && follows(opening, extent(&next.opening)) {
                (all.step_back, opening) = (next.step_back, extent(&next.opening));
                all.opening.extend(&next.opening);
            } else {
                all.step_back.get_or_insert(next.first_lamport);
                all.rest.extend(&next.opening);
            }
            // Where entries came late, the sections of the two are mixed.
            if next.first_lamport < all.last_lamport {
                let sound =
                    all.sections.partition_point(|own| own.first_lamport < next.first_lamport);
                let mixed = all.sections.split_off(sound.saturating_sub(1));
                let first = mixed.first().or(next.sections.first());
                all.sections.extend(first.map(|first| Section { entries: 0, ..*first }));
            }
            let later = next.sections.iter().filter(|own| own.first_lamport >= all.last_lamport);
            all.sections.extend(later);
            all.last_lamport = all.last_lamport.max(next.last_lamport);
            all.rest.extend(&next.rest);
            all.track_spans.extend(&next.track_spans);
        }
        coarsen(&mut all.opening, MOST_JOINED_GAPS);
        coarsen(&mut all.rest, MOST_JOINED_GAPS);
        let (sections, track_spans) = (Section::join(all.sections), tracks::join(all.track_spans));
        Some(Self { sections, track_spans, ..all })
    }

    /// Whether any of its entries may have one of these Lamport times.
    pub(crate) fn meets(&self, lamports: &Range<u64>) -> bool {
        self.first_lamport < lamports.end && lamports.start <= self.last_lamport
    }

    pub(super) fn spans(&self) -> impl Iterator<Item = &Span> {
        self.opening.iter().chain(&self.rest)
    }
}

/// A summary of the stamps of entries that arrived one after another.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Stamps {
    /// Whether none is stamped before the one that arrived before it.
    pub(crate) is_ordered: bool,
    /// Sorted by session.
    pub(crate) writers: Vec<(Str, SessionStamps)>,
}

impl Stamps {
    pub(crate) fn of<'a>(records: impl IntoIterator<Item = &'a Record>) -> Self {
        let messages = Vec::from_iter(records.into_iter().map(|record| &record.message));
        let mut sessions = BTreeMap::<_, Vec<_>>::new();
        for own in messages.chunk_by(|a, b| a.key().session_id == b.key().session_id) {
            sessions.entry(&own[0].key().session_id).or_default().extend(own);
        }
        let writer = |(id, own): (&Str, _)| Some((id.clone(), SessionStamps::of(own)?));
        Self {
            is_ordered: messages.is_sorted_by_key(|message| likely_time(message.timestamp())),
            writers: sessions.into_iter().filter_map(writer).collect(),
        }
    }

    /// The summary of all the entries of `parts`, which are in the order of arrival.
    pub(crate) fn joined<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let (mut sessions, mut is_ordered, mut before) = (BTreeMap::<_, Vec<_>>::new(), true, None);
        for part in parts {
            let own = extent(part.spans());
            is_ordered &= part.is_ordered && follows(before, own);
            before = own.or(before);
            part.writers.iter().for_each(|(id, one)| sessions.entry(id).or_default().push(one));
        }
        let writer = |(id, own): (&Str, _)| Some((id.clone(), SessionStamps::joined(own)?));
        Self { is_ordered, writers: sessions.into_iter().filter_map(writer).collect() }
    }

    pub(super) fn spans(&self) -> impl Iterator<Item = &Span> {
        self.writers.iter().flat_map(|(_, writer)| writer.spans())
    }
}
