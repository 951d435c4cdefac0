//! A property's samples, as the columns of a `Series`.

use pyo3::prelude::*;
use pyo3::types::PyByteArray;
use scenelog::{Dtype, Sample, Value};

use crate::output::{Output, ToPython, list};

/// An array, where there is numpy and the values allow one. Otherwise a list.
pub enum Column {
    Array((Dtype, Vec<usize>, Vec<u8>)),
    List(Vec<Value>),
}

impl Column {
    fn of(values: Vec<Value>, has_numpy: bool) -> Self {
        has_numpy.then(|| Value::stack(&values)).flatten().map_or(Self::List(values), Self::Array)
    }
}

impl ToPython for Column {
    fn to_python<'py>(&self, py: Python<'py>) -> Output<'py> {
        match self {
            Self::List(values) => list(py, values),
            Self::Array((dtype, shape, data)) => {
                let fields = (dtype.as_str(), shape, PyByteArray::new(py, data));
                py.import("scenelog.arrays")?.call_method1("_from_bytes", fields)
            }
        }
    }
}

/// The positions, the times and the values.
pub fn columns(series: scenelog::Series, has_numpy: bool) -> scenelog::Result<Vec<Column>> {
    let [mut positions, mut times, mut values] = <[Vec<Value>; 3]>::default();
    for sample in series {
        let Sample { position, timestamp, value, .. } = sample?;
        positions.push(position.into());
        times.push(timestamp.into());
        values.push(value);
    }
    let mut columns = [positions, times, values].map(|column| Column::of(column, has_numpy));
    if let Column::Array((dtype, ..)) = &mut columns[0] {
        // An empty column of positions must be of integers too.
        *dtype = Dtype::Int64;
    }
    Ok(columns.into())
}
