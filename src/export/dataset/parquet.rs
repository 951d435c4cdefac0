//! A dataset as a folder of Parquet files with one schema.

use std::collections::BTreeSet;
use std::iter::repeat_n;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, StringArray};

use super::arrays;
use super::kind::Kind;
use super::output::{Output, ParquetFile};
use super::plan::{Plan, Planned};
use crate::Value;
use crate::error::Result;
use crate::platform::parallel::{all_cores, for_each_on};
use crate::query::columns::types::Type;
use crate::query::table::request::TIME;
use crate::storage::random_token;

const OWN_COLUMNS: [&str; 4] = ["episode_index", "episode_id", "frame_index", TIME];
/// An episode's properties are repeated in each row, but only this many bytes of that at a time.
const LABEL_BYTES: usize = 8 << 20;

/// A property of the episodes, as a column.
struct Label<'a> {
    property: &'a str,
    column: String,
    of: Type,
}

/// DuckDB and Spark ignore the case of names.
fn labels<'a>(plan: &'a Plan) -> Result<Vec<Label<'a>>> {
    let mut taken = BTreeSet::from(OWN_COLUMNS.map(String::from));
    if let Some(column) = plan.columns.iter().find(|it| !taken.insert(it.name.to_lowercase())) {
        let cause = "the dataset already has a column of that name, in upper or lower case";
        return Err(column.fault(cause));
    }
    let all = || plan.episodes.iter().map(|own| &own.episode.properties);
    let mut labels = Vec::new();
    for property in BTreeSet::from_iter(all().flat_map(|own| own.iter().map(|(name, _)| name))) {
        let mut column = property.to_owned();
        while !taken.insert(column.to_lowercase()) {
            column.insert_str(0, "episode_");
        }
        let of = arrays::type_of(all().filter_map(|own| own.get(property)))?;
        labels.extend((of != Type::Null).then_some(Label { property, column, of }));
    }
    Ok(labels)
}

fn write_episode(
    plan: &Plan,
    own: &Planned,
    labels: &[Label],
    file: &mut ParquetFile,
) -> Result<()> {
    let value = |label: &Label| own.episode.properties.get(label.property).unwrap_or(&Value::Null);
    let step =
        (LABEL_BYTES / labels.iter().map(|it| value(it).size()).sum::<usize>().max(1)).max(1);
    plan.read(own, |rows, times, cells| {
        let count = times.len();
        let mut columns: Vec<ArrayRef> = vec![
            arrays::of_integers(repeat_n(own.number, count)),
            Arc::new(StringArray::from_iter_values(repeat_n(&own.episode.id, count))),
            arrays::of_integers(rows.clone()),
            Arc::new(Float64Array::from(times)),
        ];
        for (at, (kind, cells)) in plan.kinds.iter().zip(cells).enumerate() {
            columns.push(match kind {
                Kind::Values(_) => arrays::of_cells(cells)?,
                Kind::Image(geometry) => arrays::of_frames(&cells.into_values(), *geometry)
                    .map_err(|(row, cause)| {
                        plan.fault_in_row(own, at, rows.start + row as u64, cause)
                    })?,
            });
        }
        for (first, count) in (0..count).step_by(step).map(|first| (first, step.min(count - first)))
        {
            let names = OWN_COLUMNS.into_iter().chain(plan.columns.iter().map(|it| &*it.name));
            let mut batch =
                Vec::from_iter(names.zip(columns.iter().map(|it| it.slice(first, count))));
            for label in labels {
                batch.push((
                    &label.column,
                    arrays::of_values(repeat_n(value(label), count), &label.of)?,
                ));
            }
            file.write(batch)?;
        }
        Ok(())
    })
}

pub(super) fn write(plan: &Plan, output: &Output) -> Result<()> {
    // With this in their names, the files of several exports can share a folder.
    let (labels, token) = (labels(plan)?, random_token());
    let files = plan.files(plan.rows_for_a_file(|_| true));
    for_each_on(all_cores(), files.into_iter(), |(number, episodes)| {
        let mut file = ParquetFile::new(output, &format!("part-{token:016x}-{number:05}.parquet"))?;
        episodes.iter().try_for_each(|own| write_episode(plan, own, &labels, &mut file))?;
        file.finish()
    })
}
