//! A volume: a file of chunks that grows only at its end.
//!
//! The snapshot says how much of it counts. So a reader needs no lock, reads only what it asks for,
//! and never meets a torn write.

use std::fmt::Display;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::chunk::{Chunk, ChunkLocation, Content};
use super::db::file_error;
use super::disk::{Access, File};
use super::memory::read_vec;
use super::names::{Role, VolumeName};
use super::reserve::JOURNAL_SHARE;
use super::volumes::{PinnedFile, Volumes};
use crate::error::{Error, Result};

const MAGIC: &[u8; 8] = b"scenelog";
/// The magic, the store's id and the volume's number.
pub(crate) const HEADER: u64 = 24;
const SHORT_READ: u64 = 1 << 20;

/// Small chunks are gathered up to this size before they are written.
const BUFFER: usize = 256 << 10;
/// A commit's sync may have to wait for other files' unsynced bytes, so a volume never has many
/// more than this.
const SYNC_EVERY: u64 = 2 << 20;

/// How much of a volume counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Tip {
    pub(crate) len: u64,
    /// The CRC-32 of its chunks' checksums.
    pub(crate) digest: u32,
}

impl Tip {
    pub(crate) const EMPTY: Self = Self { len: HEADER, digest: 0 };

    fn add(&mut self, chunk: &Chunk) {
        let mut digest = crc32fast::Hasher::new_with_initial(self.digest);
        digest.update(&chunk.checksum.to_le_bytes());
        *self = Self { len: self.len + chunk.len() as u64, digest: digest.finalize() };
    }
}

/// The id of the store whose volume starts with `bytes`.
pub(crate) fn store_of(bytes: &[u8]) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.strip_prefix(MAGIC)?.first_chunk()?))
}

/// A handle on a volume, which opens the file when it is needed. While the handle lives, the writer
/// keeps the file readable.
pub(crate) struct Volume {
    volumes: Arc<Volumes>,
    pub(crate) name: VolumeName,
    pub(crate) pinned: Arc<PinnedFile>,
}

impl Volumes {
    fn volume(self: &Arc<Self>, name: VolumeName, is_listed: bool) -> Arc<Volume> {
        Arc::new(Volume { volumes: self.clone(), name, pinned: self.register(name, is_listed) })
    }

    /// A volume that the snapshot or the journal names. A writer may ask for each only once.
    pub(crate) fn existing(self: &Arc<Self>, role: Role, number: u64) -> Arc<Volume> {
        self.volume(VolumeName { number, role }, true)
    }

    /// Starts a volume with a new number.
    pub(crate) fn create(self: &Arc<Self>, role: Role) -> Result<Appender> {
        let volume = self.volume(VolumeName { number: self.take_number(), role }, false);
        let (file, buffer) = (self.folder().replace(&volume.name.to_string())?, volume.header());
        Ok(Appender { volume, file, tip: Tip::EMPTY, buffer, synced: 0, durable: 0 })
    }
}

impl Volume {
    pub(crate) fn path(&self) -> PathBuf {
        self.volumes.folder().path_of(&self.name.to_string())
    }

    pub(crate) fn store(&self) -> u64 {
        self.volumes.store()
    }

    pub(crate) fn damaged(&self, place: impl Display, cause: impl Display) -> Error {
        Error::damaged(&self.path(), place, cause)
    }

    pub(crate) fn file(&self) -> Result<File> {
        self.volumes.file(self.name, &self.pinned)
    }

    fn header(&self) -> Vec<u8> {
        [*MAGIC, self.store().to_le_bytes(), self.name.number.to_le_bytes()].concat()
    }

    fn bytes_in(&self, file: &File, span: &Range<u64>) -> Result<Vec<u8>> {
        let failed = |error| file_error(&self.path(), error);
        let len = span.end.saturating_sub(span.start);
        let check_len = || match file.len().map_err(failed)? {
            0 => Err(self.damaged("its start", "it is empty")),
            whole if whole < span.end => Err(self.damaged("its end", "it is cut short")),
            _ => Ok(()),
        };
        // A short read takes little longer than this check, and fails by itself.
        if !(1..=SHORT_READ).contains(&len) {
            check_len()?;
        }
        read_vec(file, span.start, len).or_else(|error| check_len().and(Err(failed(error))))
    }

    fn check_in(&self, file: &File, len: u64) -> Result<()> {
        let header = self.bytes_in(file, &(0..HEADER))?;
        let cause = match store_of(&header) {
            _ if header == self.header() => return self.bytes_in(file, &(len..len)).map(drop),
            None => "it is not a volume",
            Some(store) if store != self.store() => {
                "it and snapshot.redb belong to different stores"
            }
            Some(_) => "it is another of the store's files",
        };
        Err(self.damaged("its start", cause))
    }

    /// Checks that the file is this volume, and has `len` bytes at least.
    pub(crate) fn check(&self, len: u64) -> Result<()> {
        self.check_in(&self.file()?, len)
    }

    /// The bytes `span`, unchecked.
    pub(crate) fn bytes(&self, span: &Range<u64>) -> Result<Vec<u8>> {
        self.bytes_in(&self.file()?, span)
    }

    /// The error for a bad chunk. If the whole file is the wrong one, it says that instead.
    fn bad_chunk(&self, offset: u64, cause: &str) -> Error {
        let place = format_args!("the chunk at byte {offset}");
        self.check(HEADER).err().unwrap_or_else(|| self.damaged(place, cause))
    }

    /// Checks and decodes the chunk that fills `span`.
    pub(crate) fn read_at<T, E: Display>(
        &self,
        span: &Range<u64>,
        content: Content,
        decode: impl FnOnce(Chunk) -> Result<T, E>,
    ) -> Result<T> {
        let bytes = self.bytes(span).map_err(|error| self.check(HEADER).err().unwrap_or(error))?;
        let chunk = Chunk::read(self.store(), &bytes);
        match chunk.filter(|chunk| chunk.holds(content) && chunk.len() == bytes.len()) {
            Some(chunk) => decode(chunk).map_err(|e| self.bad_chunk(span.start, &e.to_string())),
            None => Err(self.bad_chunk(span.start, "its checksum is wrong")),
        }
    }

    /// Checks the chunk at `location`, and decodes its payload.
    pub(crate) fn read<T, E: Display>(
        &self,
        location: &ChunkLocation,
        content: Content,
        decode: impl FnOnce(&[u8]) -> Result<T, E>,
    ) -> Result<T> {
        self.read_at(&location.span, content, |chunk| match chunk.checksum == location.checksum {
            true => decode(chunk.payload).map_err(|cause| cause.to_string()),
            false => Err(FROM_A_COPY.into()),
        })
    }

    /// The bytes `span` of the chunk that starts at `chunk`. They have a checksum of their own.
    pub(crate) fn read_part(
        &self,
        chunk: u64,
        span: &Range<u64>,
        checksum: u32,
    ) -> Result<Vec<u8>> {
        let bytes = self.bytes(span).map_err(|error| self.check(HEADER).err().unwrap_or(error))?;
        let is_sound = crc32fast::hash(&bytes) == checksum;
        if is_sound { Ok(bytes) } else { Err(self.bad_chunk(chunk, "its checksum is wrong")) }
    }

    /// Calls `visit` with every chunk up to `tip`. If this fails, the caller must discard what it
    /// has seen.
    pub(crate) fn scan(
        &self,
        tip: Tip,
        mut visit: impl FnMut(Chunk) -> Result<(), String>,
    ) -> Result<()> {
        self.check(tip.len)?;
        let (bytes, mut found) = (self.bytes(&(0..tip.len))?, Tip::EMPTY);
        while found.len < tip.len {
            let chunk = Chunk::read(self.store(), &bytes[found.len as usize..]);
            let chunk = chunk.ok_or_else(|| self.bad_chunk(found.len, "its checksum is wrong"))?;
            visit(chunk).map_err(|cause| self.bad_chunk(found.len, &cause))?;
            found.add(&chunk);
        }
        if found == tip { Ok(()) } else { Err(self.damaged("its start", FROM_A_COPY)) }
    }

    /// Checks every chunk up to `tip`.
    pub(crate) fn verify(&self, tip: Tip) -> Result<()> {
        self.scan(tip, |_| Ok(()))
    }

    /// Continues the volume at `tip`, and cuts off whatever follows it. `None` if the file is
    /// missing or is not this volume. That is reported, and the file is left for salvage.
    pub(crate) fn resume(self: &Arc<Self>, tip: Tip) -> Result<Option<Appender>> {
        let folder = self.volumes.folder();
        folder.check_still_ours()?;
        let file = folder.try_open(&self.name.to_string(), Access::Write)?;
        let file = file.ok_or_else(|| folder.missing(&self.name.to_string()));
        let file = match file.and_then(|file| self.check_in(&file, tip.len).map(|()| file)) {
            Err(damage @ Error::Damaged { .. }) => {
                self.volumes.report(self.name, damage);
                return Ok(None);
            }
            file => folder.reserve().backing(file?, JOURNAL_SHARE),
        };
        let cut = |len| if len > tip.len { file.set_len(tip.len) } else { Ok(()) };
        file.len().and_then(cut).map_err(|error| file_error(&self.path(), error))?;
        let (volume, buffer) = (self.clone(), Vec::new());
        Ok(Some(Appender { volume, file, tip, buffer, synced: tip.len, durable: tip.len }))
    }
}

pub(crate) const FROM_A_COPY: &str = "it and snapshot.redb come from different checkpoints";

/// Adds chunks to a volume. Dropping it without `finish` discards them.
pub(crate) struct Appender {
    volume: Arc<Volume>,
    file: File,
    tip: Tip,
    /// The bytes before `tip` that are not written yet.
    buffer: Vec<u8>,
    synced: u64,
    /// The length that was durable before, to which a drop cuts the file back.
    durable: u64,
}

impl Appender {
    pub(crate) fn volume(&self) -> &Arc<Volume> {
        &self.volume
    }

    pub(crate) fn len(&self) -> u64 {
        self.tip.len
    }

    pub(crate) fn add(&mut self, content: Content, payload: &[u8]) -> Result<ChunkLocation> {
        let (chunk, start) = (Chunk::new(self.volume.store(), content, payload), self.tip.len);
        self.put(&chunk.head())?;
        self.put(payload)?;
        self.tip.len = start;
        self.tip.add(&chunk);
        Ok(ChunkLocation { span: start..self.tip.len, checksum: chunk.checksum })
    }

    /// Adds raw bytes, which must add up to whole chunks. The tip's digest does not cover them.
    pub(crate) fn put(&mut self, bytes: &[u8]) -> Result<()> {
        if self.buffer.len() + bytes.len() <= BUFFER {
            self.buffer.extend(bytes);
            self.tip.len += bytes.len() as u64;
            return Ok(());
        }
        self.flush()?;
        for piece in bytes.chunks(SYNC_EVERY as usize) {
            if self.tip.len - self.synced >= SYNC_EVERY {
                self.sync()?;
            }
            self.file.write(self.tip.len, piece).map_err(|e| file_error(&self.volume.path(), e))?;
            self.tip.len += piece.len() as u64;
        }
        Ok(())
    }

    /// Makes the chunks so far readable, though not durable.
    pub(crate) fn flush(&mut self) -> Result<()> {
        if !self.buffer.is_empty() {
            let written = self.file.write(self.tip.len - self.buffer.len() as u64, &self.buffer);
            written.map_err(|error| file_error(&self.volume.path(), error))?;
            self.buffer.clear();
        }
        Ok(())
    }

    fn sync(&mut self) -> Result<()> {
        self.synced = self.tip.len;
        self.file.sync_data().map_err(|error| file_error(&self.volume.path(), error))
    }

    /// Makes all of it durable, and a new file's name too.
    pub(crate) fn finish(mut self) -> Result<(Arc<Volume>, Tip)> {
        self.flush()?;
        self.sync()?;
        if self.durable == 0 {
            self.volume.volumes.folder().sync()?;
        }
        // The file that was open for reading may have been replaced by a copy of itself.
        self.volume.volumes.keep_open(self.volume.name, &self.file, None);
        self.durable = self.tip.len;
        Ok((self.volume.clone(), self.tip))
    }
}

impl Drop for Appender {
    fn drop(&mut self) {
        // This only frees space, which on a full disk is needed at once.
        if self.durable < self.tip.len && !std::thread::panicking() {
            let _ = self.file.set_len(self.durable);
        }
    }
}
