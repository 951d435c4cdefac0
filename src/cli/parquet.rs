//! A table as a Parquet file on standard output.

use arrow_array::RecordBatchReader;
use arrow_schema::{ArrowError, DataType};
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::{Compression, Encoding, Type, ZstdLevel};
use parquet::file::properties::WriterProperties;

use super::console::Console;
use super::failure::{Failure, Outcome};
use crate::{Error, Table};

/// A row group stays in memory until it is written.
const ROW_GROUP_BYTES: usize = 32 << 20;

fn failure(error: ArrowError) -> Failure {
    match error {
        ArrowError::ExternalError(own) => {
            own.downcast::<Error>().map_or_else(Failure::new, |it| (*it).into())
        }
        other => Failure::new(other),
    }
}

/// Returns how many rows there were.
pub fn write(table: &Table, console: &mut Console) -> Outcome<u64> {
    let batches = table.batches()?;
    let schema = batches.schema();
    let mut properties =
        WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default()));
    // A dictionary only costs time on measured numbers and on images.
    for column in ArrowSchemaConverter::new().convert(&schema).map_err(Failure::new)?.columns() {
        let path = || column.path().clone();
        let is_float = matches!(column.physical_type(), Type::FLOAT | Type::DOUBLE);
        let is_binary = schema
            .field_with_name(&path().parts()[0])
            .is_ok_and(|it| *it.data_type() == DataType::Binary);
        properties = properties.set_column_dictionary_enabled(path(), !is_float && !is_binary);
        if is_float {
            properties = properties.set_column_encoding(path(), Encoding::BYTE_STREAM_SPLIT);
        }
    }
    let mut writer =
        ArrowWriter::try_new(Vec::new(), schema, Some(properties.build())).map_err(Failure::new)?;
    let mut rows = 0;
    for batch in batches {
        let batch = batch.map_err(failure)?;
        writer.write(&batch).map_err(Failure::new)?;
        if writer.memory_size() >= ROW_GROUP_BYTES {
            writer.flush().map_err(Failure::new)?;
        }
        console.escaped(writer.inner_mut())?;
        rows += batch.num_rows() as u64;
        console.progress.set(rows);
    }
    console.escaped(&mut writer.into_inner().map_err(Failure::new)?).map(|()| rows)
}
