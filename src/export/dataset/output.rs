//! The files of a dataset that is being written.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Field, Schema};

use crate::error::{Error, Result};
use crate::export::parquet::{ParquetWriter, refused};
use crate::platform::locks::Mutex;
use crate::storage::io::db::file_error;
use crate::storage::io::staging::Staging;
use crate::storage::io::{Access, Disk, File, Folder};

/// Files have this after their names until all are written, so that no pattern such as `**/*.parquet`
/// finds what a kill has left.
const SUFFIX: &str = ".partial";

/// Files are named by their paths within the dataset, with `/` between the parts.
pub(super) struct Output {
    staging: Staging,
    folders: Mutex<BTreeSet<String>>,
    files: Mutex<Vec<String>>,
}

pub(super) struct OutputFile {
    file: File,
    len: u64,
    /// Where it will be, for errors.
    pub(super) path: PathBuf,
}

fn split(name: &str) -> (&str, &str) {
    name.rsplit_once('/').unwrap_or(("", name))
}

impl Output {
    pub(super) fn new(disk: Arc<dyn Disk>, destination: &Path) -> Result<Self> {
        let (staging, folders) = (Staging::new(disk, destination)?, [String::new()].into());
        Ok(Self { staging, folders: Mutex::new(folders), files: Mutex::default() })
    }

    fn folder(&self, name: &str) -> Result<Folder> {
        Folder::new(self.staging.disk.clone(), &self.staging.path().join(name))
    }

    pub(super) fn create(&self, name: &str) -> Result<OutputFile> {
        let (path, mut folders) = (self.staging.destination.join(name), self.folders.lock());
        for folder in name.match_indices('/').map(|(end, _)| &name[..end]) {
            if folders.insert(folder.into()) {
                let created = self.staging.disk.create_folder(&self.staging.path().join(folder));
                created.map_err(|error| Error::io(&path, error))?;
            }
        }
        drop(folders);
        let (folder, own) = split(name);
        let file = self.folder(folder)?.open(&format!("{own}{SUFFIX}"), Access::Create)?;
        self.files.lock().push(name.into());
        Ok(OutputFile { file, len: 0, path })
    }

    /// Where another program can write the file `name`, once it has been created.
    pub(super) fn path_for_now(&self, name: &str) -> PathBuf {
        self.staging.path().join(format!("{name}{SUFFIX}"))
    }

    pub(super) fn write(&self, name: &str, mut bytes: Vec<u8>) -> Result<()> {
        let mut file = self.create(name)?;
        file.append(&mut bytes)?;
        file.sync()
    }

    pub(super) fn publish(self) -> Result<()> {
        for (folder, name) in self.files.lock().iter().map(|name| split(name)) {
            self.folder(folder)?.rename(&format!("{name}{SUFFIX}"), name)?;
        }
        self.folders.lock().iter().try_for_each(|folder| self.folder(folder)?.sync())?;
        self.staging.publish()
    }
}

impl OutputFile {
    /// Takes `bytes`.
    fn append(&mut self, bytes: &mut Vec<u8>) -> Result<()> {
        if !bytes.is_empty() {
            self.file.write(self.len, bytes).map_err(|error| file_error(&self.path, error))?;
            self.len += bytes.len() as u64;
            bytes.clear();
        }
        Ok(())
    }

    pub(super) fn sync(&self) -> Result<()> {
        self.file.sync_data().map_err(|error| file_error(&self.path, error))
    }
}

/// A Parquet file, whose first batch gives its schema.
pub(super) struct ParquetFile {
    file: OutputFile,
    writer: Option<ParquetWriter>,
    /// For the schema.
    pub(super) metadata: Vec<(String, String)>,
}

impl ParquetFile {
    pub(super) fn new(output: &Output, name: &str) -> Result<Self> {
        Ok(Self { file: output.create(name)?, writer: None, metadata: Vec::new() })
    }

    pub(super) fn write<'a>(
        &mut self,
        columns: impl IntoIterator<Item = (&'a str, ArrayRef)>,
    ) -> Result<()> {
        let field = |(name, array): (_, ArrayRef)| {
            (Field::new(name, array.data_type().clone(), true), array)
        };
        let (fields, arrays): (Vec<_>, _) = columns.into_iter().map(field).unzip();
        let metadata = std::collections::HashMap::from_iter(self.metadata.iter().cloned());
        let schema = Schema::new_with_metadata(fields, metadata);
        let batch = RecordBatch::try_new(schema.into(), arrays).map_err(refused)?;
        let writer =
            self.writer.take().map_or_else(|| ParquetWriter::new(batch.schema(), true), Ok)?;
        let writer = self.writer.insert(writer);
        writer.write(&batch)?;
        self.file.append(writer.bytes())
    }

    pub(super) fn end_row_group(&mut self) -> Result<()> {
        self.writer.iter_mut().try_for_each(ParquetWriter::end_row_group)
    }

    pub(super) fn finish(mut self) -> Result<()> {
        self.file
            .append(&mut self.writer.map(ParquetWriter::finish).transpose()?.unwrap_or_default())?;
        self.file.sync()
    }
}
