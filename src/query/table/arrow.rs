//! A table as Arrow's record batches.

use std::sync::Arc;

use arrow_array::{Float64Array, RecordBatch, RecordBatchReader, make_array};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, NullBufferBuilder};
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType, Field, Schema, SchemaRef};

use super::api::Table;
use super::reader::Reader;
use super::request::TIME;
use crate::query::columns::cells::{Cells, Data};
use crate::value::Dtype;
use crate::wire::form::DictForm;

type Result<T> = std::result::Result<T, ArrowError>;

impl Table {
    /// Its rows as Arrow's record batches. `time` is `Float64`. Numbers keep their type, lists of one
    /// length and tensors are fixed-size lists, and objects are structs. Values that have no type in
    /// common are JSON.
    ///
    /// # Errors
    /// A failure to read history.
    pub fn batches(&self) -> crate::Result<Batches> {
        let reader = Reader::new(&self.plan, |_, of| Some(of.clone()))?;
        let types = self.plan.columns.iter().map(|own| data_type(&Cells::new(&own.survey.of).data));
        let fields =
            self.column_names().skip(1).zip(types).map(|(name, of)| Field::new(name, of, true));
        let fields = [Field::new(TIME, DataType::Float64, false)].into_iter().chain(fields);
        Ok(Batches {
            _table: self.clone(),
            reader,
            schema: Schema::new(Vec::from_iter(fields)).into(),
        })
    }
}

/// The batches from [`Table::batches`]. It ends after an error. A failure to read history is an
/// `ExternalError` that holds an [`Error`](crate::Error).
pub struct Batches {
    /// Keeps the files open.
    _table: Table,
    reader: Reader,
    schema: SchemaRef,
}

opaque_debug!(Batches, schema);

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let times = self.reader.next().map_err(|error| ArrowError::ExternalError(error.into()));
        Some(times.transpose()?.and_then(|times| {
            let columns = self.reader.take_cells().map(|cells| array(cells).map(make_array));
            let columns = [Ok(Arc::new(Float64Array::from(times)) as _)].into_iter().chain(columns);
            RecordBatch::try_new(self.schema.clone(), columns.collect::<Result<_>>()?)
        }))
    }
}

impl RecordBatchReader for Batches {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

fn data_type(data: &Data) -> DataType {
    let item = |items: &Cells| Arc::new(Field::new_list_field(data_type(&items.data), true));
    match data {
        Data::Null => DataType::Null,
        Data::Numbers(dtype, _) => match dtype {
            Dtype::Bool => DataType::Boolean,
            Dtype::Int8 => DataType::Int8,
            Dtype::Int16 => DataType::Int16,
            Dtype::Int32 => DataType::Int32,
            Dtype::Int64 => DataType::Int64,
            Dtype::Uint8 => DataType::UInt8,
            Dtype::Uint16 => DataType::UInt16,
            Dtype::Uint32 => DataType::UInt32,
            Dtype::Uint64 => DataType::UInt64,
            Dtype::Float16 => DataType::Float16,
            Dtype::Float32 => DataType::Float32,
            Dtype::Float64 => DataType::Float64,
        },
        Data::Bytes { is_text: false, .. } => DataType::Binary,
        Data::Bytes { .. } | Data::Values(_) => DataType::Utf8,
        // Few readers take a fixed size of 0. A message has too few items to pass an `i32`.
        Data::Fixed(len @ 1.., items) => DataType::FixedSizeList(item(items), *len as i32),
        Data::Fixed(_, items) | Data::Lists { items, .. } => DataType::List(item(items)),
        Data::Objects(members) => {
            let field = |(name, own): &(crate::collections::Str, Cells)| {
                Field::new(name.as_str(), data_type(&own.data), true)
            };
            DataType::Struct(members.iter().map(field).collect())
        }
    }
}

fn offsets(ends: Vec<usize>) -> Result<Buffer> {
    let offset = |end| i32::try_from(end).map_err(|_| ArrowError::OffsetOverflowError(end));
    [0].into_iter().chain(ends).map(offset).collect::<Result<Vec<_>>>().map(Buffer::from_vec)
}

fn null_buffer(len: usize, nulls: &[usize]) -> Option<NullBuffer> {
    let mut builder = NullBufferBuilder::new_with_len(len);
    nulls.iter().for_each(|index| builder.set_bit(*index, false));
    builder.finish()
}

/// Numbers and bytes are handed over without a copy.
pub(crate) fn array(Cells { len, nulls, data }: Cells) -> Result<ArrayData> {
    let has_validity = !matches!(data, Data::Null);
    let nulls = null_buffer(len, &nulls).filter(|_| has_validity);
    let builder = ArrayData::builder(data_type(&data)).len(len).nulls(nulls).align_buffers(true);
    let builder = match data {
        Data::Null => builder,
        Data::Numbers(Dtype::Bool, bytes) => builder
            .add_buffer(BooleanBuffer::from_iter(bytes.iter().map(|it| *it != 0)).into_inner()),
        Data::Numbers(dtype, mut bytes) => {
            if cfg!(target_endian = "big") {
                bytes.chunks_mut(dtype.size()).for_each(<[u8]>::reverse);
            }
            builder.add_buffer(Buffer::from_vec(bytes))
        }
        Data::Bytes { ends, bytes, .. } => {
            builder.buffers(vec![offsets(ends)?, Buffer::from_vec(bytes)])
        }
        Data::Fixed(0, items) => {
            builder.add_buffer(offsets(vec![0; len])?).add_child_data(array(*items)?)
        }
        Data::Fixed(_, items) => builder.add_child_data(array(*items)?),
        Data::Lists { ends, items } => {
            builder.add_buffer(offsets(ends)?).add_child_data(array(*items)?)
        }
        Data::Objects(members) => builder
            .child_data(members.into_iter().map(|(_, own)| array(own)).collect::<Result<_>>()?),
        Data::Values(values) => {
            let mut json = Vec::new();
            let ends = values.iter().map(|value| {
                value.write_json(&mut json);
                json.len()
            });
            builder.add_buffer(offsets(ends.collect())?).add_buffer(Buffer::from_vec(json))
        }
    };
    builder.build()
}
