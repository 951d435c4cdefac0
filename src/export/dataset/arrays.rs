//! Arrow arrays of values that are not a table's own.

use std::sync::{Arc, LazyLock};

use arrow_array::{ArrayRef, BinaryArray, Int64Array, make_array};

use super::image::{Geometry, Image};
use crate::error::Result;
use crate::export::parquet::refused;
use crate::query::columns::cells::{Cells, Unfit};
use crate::query::columns::types::{Type, Typing};
use crate::query::table::arrow;
use crate::storage::archive::Archive;
use crate::storage::blobs::{BlobResolver, Packs};
use crate::value::Value;

/// These values have no blob references.
static NO_BLOBS: LazyLock<BlobResolver> = LazyLock::new(|| Archive::scratch(Packs::new()).resolver);

pub(super) fn of_cells(cells: Cells) -> Result<ArrayRef> {
    arrow::array(cells).map(make_array).map_err(refused)
}

pub(super) fn of_integers(numbers: impl Iterator<Item = u64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(numbers.map(|number| number as i64)))
}

/// The type that holds all of `values`.
pub(super) fn type_of<'a>(values: impl IntoIterator<Item = &'a Value>) -> Result<Type> {
    let (mut of, blobs) = (Type::Null, &*NO_BLOBS);
    values.into_iter().try_for_each(|value| Typing::exact(blobs).fit(&mut of, value))?;
    Ok(of)
}

pub(super) fn of_values<'a>(
    values: impl IntoIterator<Item = &'a Value>,
    of: &Type,
) -> Result<ArrayRef> {
    let (mut cells, blobs) = (Cells::new(of), &*NO_BLOBS);
    values.into_iter().try_for_each(|value| cells.push(value, blobs)).map_err(
        |unfit| match unfit {
            Unfit::Read(error) => error,
            Unfit::Type => refused("a value does not fit its column"),
        },
    )?;
    of_cells(cells)
}

/// Each frame as a file. The error has the index of the frame at fault, and the cause.
pub(super) fn of_frames(frames: &[Value], geometry: Geometry) -> Result<ArrayRef, (usize, String)> {
    let image = |(at, frame): (usize, _)| {
        let image =
            Some(frame).filter(|it: &&Value| !it.is_null()).map(|it| Image::like(it, geometry));
        image.transpose().map_err(|cause| (at, cause))
    };
    let images = frames.iter().enumerate().map(image).collect::<Result<Vec<_>, _>>()?;
    let files = images.iter().enumerate().map(|(at, image)| {
        image.as_ref().map(Image::to_file).transpose().map_err(|cause| (at, cause))
    });
    Ok(Arc::new(BinaryArray::from_iter(files.collect::<Result<Vec<_>, _>>()?)))
}
