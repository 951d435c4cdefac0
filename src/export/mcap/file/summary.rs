//! The end of a file: its index, its statistics and its footer.

use mcap::records::{AttachmentIndex, ChunkIndex, DataEnd, Footer, Statistics, SummaryOffset, op};

use super::{record, seal};
use crate::Result;

#[derive(Default)]
pub(super) struct Summary {
    /// Their records, as are `channels` and `chunks`.
    pub(super) schemas: Vec<u8>,
    pub(super) schema_count: u16,
    pub(super) channels: Vec<u8>,
    pub(super) attachments: Vec<AttachmentIndex>,
    /// The earliest and the latest log time.
    pub(super) times: Option<(u64, u64)>,
    chunks: Vec<u8>,
    chunk_count: u32,
    /// How many messages each channel has.
    counts: Vec<u64>,
}

impl Summary {
    pub(super) fn count(&mut self, channel: u16, time: u64) {
        let channel = usize::from(channel);
        self.counts.resize(self.counts.len().max(channel + 1), 0);
        self.counts[channel] += 1;
        let (start, end) = self.times.unwrap_or((time, time));
        self.times = Some((start.min(time), end.max(time)));
    }

    pub(super) fn add_chunk(&mut self, index: &ChunkIndex) -> Result<()> {
        self.chunk_count += 1;
        record(&mut self.chunks, op::CHUNK_INDEX, index, &[])
    }

    /// All that follows the last chunk, which ends at `offset`.
    pub(super) fn encode(self, offset: u64) -> Result<Vec<u8>> {
        let (message_start_time, message_end_time) = self.times.unwrap_or_default();
        let counted = Statistics {
            message_count: self.counts.iter().sum(),
            schema_count: self.schema_count,
            channel_count: self.counts.len() as u32,
            attachment_count: self.attachments.len() as u32,
            metadata_count: 0,
            chunk_count: self.chunk_count,
            message_start_time,
            message_end_time,
            channel_message_counts: (0..=u16::MAX).zip(self.counts).collect(),
        };
        let (mut statistics, mut attachments, mut offsets, mut end) = Default::default();
        record(&mut statistics, op::STATISTICS, &counted, &[])?;
        for index in &self.attachments {
            record(&mut attachments, op::ATTACHMENT_INDEX, index, &[])?;
        }

        // A checksum of 0 stands for none. Each chunk and attachment has its own.
        record(&mut end, op::DATA_END, &DataEnd { data_section_crc: 0 }, &[])?;
        let start = end.len();
        for (group_opcode, group) in [
            (op::SCHEMA, self.schemas),
            (op::CHANNEL, self.channels),
            (op::STATISTICS, statistics),
            (op::CHUNK_INDEX, self.chunks),
            (op::ATTACHMENT_INDEX, attachments),
        ] {
            let (group_start, group_length) = (offset + end.len() as u64, group.len() as u64);
            let place = SummaryOffset { group_opcode, group_start, group_length };
            record(&mut offsets, op::SUMMARY_OFFSET, &place, &[])?;
            end.extend(group);
        }
        let footer = Footer {
            summary_start: offset + start as u64,
            summary_offset_start: offset + end.len() as u64,
            summary_crc: 0,
        };
        end.extend(offsets);
        record(&mut end, op::FOOTER, &footer, &[])?;
        seal(&mut end, start);
        end.extend(mcap::MAGIC);
        Ok(end)
    }
}
