//! From the file system up to checksummed bytes. Nothing here knows what those bytes mean.
//!
//! `disk` is the interface to a file system, which `os` and `memory` implement. `folder` works on
//! one store's files, by their `names`. A redb file (`db`) holds items, cut into checksummed rows
//! (`row`). A `volume` holds checksummed chunks (`chunk`), and `volumes` tracks all of a store's.
//! `claims` are the locks by which its writers know of each other. `staging` makes an export's
//! folder.

mod backend;
pub(crate) mod chunk;
pub(crate) mod claims;
pub(crate) mod db;
pub(crate) mod disk;
mod file_cache;
pub(crate) mod folder;
mod identity;
pub(super) mod memory;
pub(crate) mod names;
pub(crate) mod os;
pub(crate) mod reserve;
pub(super) mod row;
pub(crate) mod staging;
pub(crate) mod volume;
pub(crate) mod volumes;

pub(crate) use self::chunk::{Chunk, ChunkLocation, Content};
pub(crate) use self::db::{Db, Mode, RedbHeader};
pub(crate) use self::disk::{Access, Disk, File};
pub(crate) use self::folder::{Folder, Lock, RETRY_PAUSE, WRITER_TIMEOUT};
pub(crate) use self::names::{Role, VolumeName};
pub(crate) use self::os::RealDisk;
pub(crate) use self::row::{Item, Kind, Row};
pub(crate) use self::volume::{Appender, Tip, Volume};
pub(crate) use self::volumes::{IsDropped, Pace, Volumes};
