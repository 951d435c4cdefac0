//! The runs of a node's texts.

use super::bytes::{Corrupt, Result};
use super::columns::Column;
use super::decode::Decoder;
use super::encode::Encoder;
use crate::collections::ordered_map::OrderedMap;
use crate::message::char_ids::CharId;
use crate::scene::{TextRun, TextRuns};

/// How many earlier ends the encoder compares a run with.
const MOST_SEARCHED: usize = 32;
const COLUMNS: [Column; 3] = [Column::Sessions, Column::Counters, Column::Integers];

/// An author, a counter and a depth.
type Start = [u64; 3];

/// Where a run would go on. One that an insert has cut does so after that insert's runs.
fn end_of([author, counter, depth]: Start, len: u64) -> Start {
    [author, counter.wrapping_add(len), depth.wrapping_add(len)]
}

impl Encoder {
    pub(super) fn texts(&mut self, texts: &OrderedMap<TextRuns>) {
        let out = &mut self.io;
        out.count(texts.len());
        for (path, runs) in texts.iter() {
            let (runs, mut ends) = (runs.to_vec(), Vec::<Start>::new());
            self.fields.write(out, path);
            out.count(runs.len());
            for TextRun { id, depth, len, is_deleted } in runs {
                let start = [id.author.into(), id.counter, depth];
                let back = ends.iter().rev().take(MOST_SEARCHED).position(|end| *end == start);
                let back = back.map_or(0, |index| index + 1);
                out.varint(Column::Keys, 2 * back as u64 + u64::from(is_deleted));
                let mut last = ends.last().copied().unwrap_or_default();
                for index in (0..3).filter(|_| back == 0) {
                    out.delta(COLUMNS[index], &mut last[index], start[index]);
                }
                out.varint(Column::Shapes, len);
                ends.truncate(ends.len() - back);
                ends.push(end_of(start, len));
            }
        }
    }
}

impl Decoder<'_> {
    pub(super) fn texts(&mut self) -> Result<OrderedMap<TextRuns>> {
        let (count, invalid) = (self.io.count()?, || Corrupt::new("a text's runs are invalid"));
        self.map(count, |Self { io: input, fields, .. }| {
            let (path, mut ends, mut runs) =
                (fields.read_name(input)?, Vec::<Start>::new(), Vec::new());
            for _ in 0..input.count()? {
                let code = input.varint(Column::Keys)?;
                let kept = (ends.len() as u64).checked_sub(code / 2).ok_or_else(invalid)? as usize;
                let mut start = ends.get(kept).or(ends.last()).copied().unwrap_or_default();
                for index in (0..3).filter(|_| code < 2) {
                    input.delta(COLUMNS[index], &mut start[index])?;
                }
                let ([author, counter, depth], len) = (start, input.varint(Column::Shapes)?);
                let id = CharId { author: author.try_into().map_err(|_| invalid())?, counter };
                runs.push(TextRun { id, depth, len, is_deleted: code % 2 == 1 });
                ends.truncate(kept);
                ends.push(end_of(start, len));
            }
            Ok((path, TextRuns::checked(runs).ok_or_else(invalid)?))
        })
    }
}
