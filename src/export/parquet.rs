//! Record batches as the bytes of a Parquet file.

use std::fmt::Display;
use std::io;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::{Compression, Encoding, Type, ZstdLevel};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;

use crate::error::{Error, Result};

/// A row group stays in memory until it is written.
const ROW_GROUP_BYTES: usize = 32 << 20;

/// It writes to memory, and its caller takes the bytes from there.
pub(crate) struct ParquetWriter(ArrowWriter<Vec<u8>>);

/// For what Arrow or Parquet refuses.
pub(crate) fn refused(cause: impl Display) -> Error {
    Error::io("-", io::Error::other(cause.to_string()))
}

impl ParquetWriter {
    /// For a `dataset`, it keeps to the encodings that every reader has, and takes bytes for images,
    /// which are compressed already.
    pub(crate) fn new(schema: SchemaRef, is_dataset: bool) -> Result<Self> {
        let mut properties =
            WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default()));
        for column in ArrowSchemaConverter::new().convert(&schema).map_err(refused)?.columns() {
            let (path, of) = (|| column.path().clone(), column.physical_type());
            let is_float = matches!(of, Type::FLOAT | Type::DOUBLE);
            let is_binary = of == Type::BYTE_ARRAY && column.logical_type_ref().is_none();
            // A dictionary only costs time on measured numbers and on images.
            properties = properties.set_column_dictionary_enabled(path(), !is_float && !is_binary);
            if is_float && !is_dataset {
                properties = properties.set_column_encoding(path(), Encoding::BYTE_STREAM_SPLIT);
            } else if is_binary && is_dataset {
                properties = properties.set_column_compression(path(), Compression::UNCOMPRESSED);
            }
        }
        let pairs =
            schema.metadata().iter().map(|(key, it)| KeyValue::new(key.clone(), it.clone()));
        let properties = properties.set_key_value_metadata(Some(pairs.collect())).build();
        ArrowWriter::try_new(Vec::new(), schema, Some(properties)).map(Self).map_err(refused)
    }

    pub(crate) fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.0.write(batch).map_err(refused)?;
        if self.0.memory_size() >= ROW_GROUP_BYTES { self.end_row_group() } else { Ok(()) }
    }

    pub(crate) fn end_row_group(&mut self) -> Result<()> {
        self.0.flush().map_err(refused)
    }

    /// The bytes so far, for the caller to take.
    pub(crate) fn bytes(&mut self) -> &mut Vec<u8> {
        self.0.inner_mut()
    }

    /// The last bytes.
    pub(crate) fn finish(self) -> Result<Vec<u8>> {
        self.0.into_inner().map_err(refused)
    }
}
