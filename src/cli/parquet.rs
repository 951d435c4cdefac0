//! A table as a Parquet file on standard output.

use arrow_array::RecordBatchReader;
use arrow_schema::ArrowError;

use super::console::Console;
use super::failure::{Failure, Outcome};
use crate::export::parquet::ParquetWriter;
use crate::{Error, Table};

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
    let (mut writer, mut rows) = (ParquetWriter::new(batches.schema(), false)?, 0);
    for batch in batches {
        let batch = batch.map_err(failure)?;
        writer.write(&batch)?;
        console.escaped(writer.bytes())?;
        rows += batch.num_rows() as u64;
        console.progress.set(rows);
    }
    console.escaped(&mut writer.finish()?).map(|()| rows)
}
