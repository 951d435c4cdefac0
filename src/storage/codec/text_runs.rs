//! The runs of a node's texts.

use super::bytes::{Corrupt, Result};
use super::columns::Column;
use super::decode::Decoder;
use super::encode::Encoder;
use crate::collections::ordered_map::OrderedMap;
use crate::message::char_ids::CharId;
use crate::scene::{TextRun, TextRuns};

/// Where the previous run ended. The next is stored as differences from that.
#[derive(Default)]
struct End {
    author: u64,
    counter: u64,
    depth: u64,
}

impl End {
    fn pass(&mut self, len: u64) {
        (self.counter, self.depth) = (self.counter.wrapping_add(len), self.depth.wrapping_add(len));
    }
}

impl Encoder {
    pub(super) fn texts(&mut self, texts: &OrderedMap<TextRuns>) {
        let out = &mut self.io;
        out.count(texts.len());
        for (path, runs) in texts.iter() {
            self.fields.write(out, path);
            out.count(runs.count());
            let mut end = End::default();
            for TextRun { id, depth, len, is_deleted } in runs.iter() {
                out.delta(Column::Sessions, &mut end.author, id.author.into());
                out.delta(Column::Counters, &mut end.counter, id.counter);
                out.delta(Column::Integers, &mut end.depth, depth);
                out.varint(Column::Shapes, 2 * len + u64::from(is_deleted));
                end.pass(len);
            }
        }
    }
}

impl Decoder<'_> {
    pub(super) fn texts(&mut self) -> Result<OrderedMap<TextRuns>> {
        let count = self.io.count()?;
        self.map(count, |Self { io: input, fields, .. }| {
            let (path, mut end, mut runs) = (fields.read_name(input)?, End::default(), Vec::new());
            for _ in 0..input.count()? {
                let author = input.delta(Column::Sessions, &mut end.author)? as u32;
                let id =
                    CharId { author, counter: input.delta(Column::Counters, &mut end.counter)? };
                let depth = input.delta(Column::Integers, &mut end.depth)?;
                let size = input.varint(Column::Shapes)?;
                runs.push(TextRun { id, depth, len: size / 2, is_deleted: size % 2 == 1 });
                end.pass(size / 2);
            }
            Ok((
                path,
                TextRuns::checked(runs).ok_or_else(|| Corrupt::new("a text's runs are invalid"))?,
            ))
        })
    }
}
