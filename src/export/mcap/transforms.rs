//! Frames as Foxglove's transforms: each change once, and what a seek needs beside.
//!
//! After a seek, Foxglove may have only the last message of each topic. So a frame that drops out of
//! `/tf` is repeated on `/tf_rest/N`, where each message holds all the frames of its tier. A full tier
//! spills into the next, which is four times as large. A change thus costs a few repeats for each tier,
//! however large the scene, and frames that keep moving together cost none.

use std::mem::{replace, take};

use foxglove::Encode;
use foxglove::messages::{FrameTransform, FrameTransforms, Timestamp};

use super::clock::LogTime;
use super::file::File;
use super::frames::{Frames, Id, Parent};
use super::pose::Pose;
use super::protobuf;
use super::topics::Topic;
use crate::Result;

/// The first frame that is placed.
const ROOT: Id = 0;
const TIER_GROWTH: usize = 4;
/// In nanoseconds. The tiers count on the order of messages, so a transform that is no further behind
/// the last one is logged after it. It keeps its own `timestamp`.
const JITTER: u64 = 1_000_000_000;

/// A frame as `/tf` last had it.
#[derive(Clone, Copy)]
struct Sent {
    link: (Parent, Pose),
    /// A repeat keeps it, and so adds no sample, and compresses well.
    timestamp: Option<Timestamp>,
}

#[derive(Default)]
pub(super) struct Transforms {
    /// How many are on `/tf`.
    pub(super) count: u64,
    sent: Vec<Sent>,
    /// The frames in the last message on `/tf`.
    moving: Vec<Id>,
    tiers: Vec<Vec<Id>>,
    /// The log time of that message.
    last: Option<u64>,
}

impl Transforms {
    /// Writes those of the `touched` frames that have changed.
    pub(super) fn write(
        &mut self,
        file: &mut File,
        at: LogTime,
        frames: &Frames,
        touched: Vec<Id>,
    ) -> Result<()> {
        let (mut changed, mut resting) = (Vec::with_capacity(touched.len()), Vec::new());
        for id in touched {
            if self.sent.len() <= id {
                let unsent = Sent { link: (Parent::Nowhere, Pose::default()), timestamp: None };
                self.sent.resize(id + 1, unsent);
            }
            let (link, sent) = (frames.link(id), &mut self.sent[id]);
            if link != sent.link {
                // With an old parent here and a new one there, the tiers could spell a cycle.
                resting.extend((link.0 != sent.link.0 && sent.timestamp.is_some()).then_some(id));
                *sent = Sent { link, timestamp: at.timestamp() };
                changed.push(id);
            }
        }
        if changed.is_empty() {
            return Ok(());
        }
        let near = self.last.filter(|last| last.saturating_sub(at.log_time) <= JITTER);
        let at = near.map_or(at, |last| at.after(last));
        self.last = Some(at.log_time);
        changed.sort_unstable();
        self.count += changed.len() as u64;
        let before = replace(&mut self.moving, changed);
        if before != self.moving {
            resting.extend(before.into_iter().filter(|id| self.moving.binary_search(id).is_err()));
        }
        for tier in self.settle(resting) {
            let topic = Topic::fixed(format!("/tf_rest/{tier}"));
            // Rerun's converter fails on a message without transforms. The root's is in no cycle.
            let ids = Some(&self.tiers[tier][..]).filter(|ids| !ids.is_empty()).unwrap_or(&[ROOT]);
            self.message(file, &topic, at, frames, ids)?;
        }
        self.message(file, &Topic::fixed("/tf"), at, frames, &self.moving)
    }

    /// Puts frames into the first tier that can hold them and all the tiers before it. Returns that tier
    /// and those that it has emptied, whose last messages no longer fit the rest.
    fn settle(&mut self, mut ids: Vec<Id>) -> Vec<usize> {
        let (mut changed, mut tier, mut room) = (Vec::new(), 0, TIER_GROWTH);
        while !ids.is_empty() {
            if tier == self.tiers.len() {
                self.tiers.push(Vec::new());
            }
            let held = take(&mut self.tiers[tier]);
            ids.extend(&held);
            ids.sort_unstable();
            ids.dedup();
            if ids.len() <= room {
                self.tiers[tier] = take(&mut ids);
            }
            if self.tiers[tier].len() + held.len() > 0 {
                changed.push(tier);
            }
            (tier, room) = (tier + 1, room * TIER_GROWTH);
        }
        changed
    }

    /// Writes a `FrameTransforms`, by hand because its type would take two strings for each frame.
    fn message(
        &self,
        file: &mut File,
        to: &Topic,
        at: LogTime,
        frames: &Frames,
        ids: &[Id],
    ) -> Result<()> {
        // Parents come first, so that a reader meets no cycle on its way from the tree before.
        let mut ids = ids.to_vec();
        ids.sort_by_key(|id| frames.depth(*id));
        let mut stamp = (None, Vec::new());
        file.write(to, at, FrameTransforms::get_schema, |out| {
            for id in ids {
                let Sent { link: (parent, pose), timestamp } = self.sent[id];
                if timestamp != stamp.0 {
                    stamp.1.clear();
                    stamp.0 = timestamp;
                    // A `Vec` always has room.
                    let _ = FrameTransform { timestamp, ..Default::default() }.encode(&mut stamp.1);
                }
                protobuf::begin(out, 1, 0);
                let start = out.len();
                out.extend_from_slice(&stamp.1);
                protobuf::bytes(out, 2, frames.name(parent).as_bytes());
                protobuf::bytes(out, 3, frames.name(Parent::Frame(id)).as_bytes());
                protobuf::doubles(out, 4, pose.translation.to_array());
                protobuf::doubles(out, 5, pose.rotation.to_array());
                protobuf::end(out, start);
            }
        })
    }
}
