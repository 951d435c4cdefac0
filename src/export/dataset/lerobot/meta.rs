//! The features, the tasks and the paths of a LeRobot dataset, and the files under `meta/` that say so.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};

use super::feature::{Content, Feature};
use super::stats::{NAMES, Stats};
use super::video::Encoder;
use crate::error::Result;
use crate::export::dataset::arrays;
use crate::export::dataset::kind::Kind;
use crate::export::dataset::output::{Output, ParquetFile};
use crate::export::dataset::plan::{Plan, Planned};
use crate::query::columns::types::Type;
use crate::{DictForm, Dtype, Object, Value};

/// The features that follow the user's.
const OWN_FEATURES: [&str; 5] =
    ["timestamp", "frame_index", "episode_index", "index", "task_index"];
/// How many files a folder has.
const CHUNK: u64 = 1000;
const FILE: &str = "chunk-{chunk_index:03d}/file-{file_index:03d}";
/// LeRobot reads the tasks with pandas, and takes their text from the index.
const PANDAS_INDEX: &str = r#"{"index_columns": ["task"], "column_indexes": [], "columns": [
{"name": "task_index", "field_name": "task_index", "pandas_type": "int64", "numpy_type": "int64", "metadata": null},
{"name": "task", "field_name": "task", "pandas_type": "unicode", "numpy_type": "object", "metadata": null}]}"#;

pub(super) fn numbered(folder: &str, number: u64, extension: &str) -> String {
    format!("{folder}/chunk-{:03}/file-{:03}.{extension}", number / CHUNK, number % CHUNK)
}

fn task(own: &Planned) -> Option<Cow<'_, str>> {
    let task = own.episode.properties.get("task").filter(|task| !task.is_null())?;
    Some(task.as_str().unwrap_or_else(|| task.to_json().into()))
}

/// Makes its lists take any length, as LeRobot's own do.
fn loosen(of: &mut Type) {
    if let Type::List(list) = of {
        list.shortest = 0;
        loosen(&mut list.item);
    }
}

/// Writes `rows`, which all have the same names.
pub(super) fn write_rows(file: &mut ParquetFile, rows: &[Vec<(String, Value)>]) -> Result<()> {
    let column = |(at, (name, _)): (usize, &'_ (String, Value))| {
        let values = || rows.iter().map(move |row| &row[at].1);
        let mut of = arrays::type_of(values())?;
        loosen(&mut of);
        Ok((name.clone(), arrays::of_values(values(), &of)?))
    };
    let columns =
        rows.first().into_iter().flatten().enumerate().map(column).collect::<Result<Vec<_>>>()?;
    file.write(columns.iter().map(|(name, array)| (&**name, array.clone())))
}

pub(super) struct Layout<'a> {
    pub(super) features: Vec<Feature>,
    pub(super) fps: u64,
    /// Each with its index.
    tasks: HashMap<Cow<'a, str>, u64>,
}

impl<'a> Layout<'a> {
    pub(super) fn new(plan: &'a Plan) -> Result<Self> {
        let fps = plan.options.rate as u64;
        let encoders =
            if plan.kinds.iter().any(Kind::is_camera) { Encoder::installed()? } else { Vec::new() };
        let (mut features, mut taken) =
            (Vec::new(), HashSet::from_iter(OWN_FEATURES.map(String::from)));
        for (at, (column, kind)) in plan.columns.iter().zip(&plan.kinds).enumerate() {
            let given = plan.options.names.iter().rfind(|(name, _)| *name == column.name);
            let content = match kind {
                Kind::Image(it) if kind.is_camera() => {
                    Content::Video(*it, Encoder::choose(&encoders, *it, fps)?)
                }
                Kind::Image(frame) => Content::Depth(*frame),
                Kind::Values(of) => Content::of_values(&column.name, of, given.map(|it| &it.1))
                    .map_err(|cause| plan.fault(&plan.episodes[0], at, cause))?,
            };
            let feature =
                Feature::new(&column.name, content).map_err(|cause| column.fault(cause))?;
            // Some file systems ignore case.
            if !taken.insert(feature.name.to_lowercase()) {
                let cause = format!("the dataset already has a feature {:?}", feature.name);
                return Err(column.fault(cause));
            }
            features.push(feature);
        }
        features.extend(OWN_FEATURES.map(|name| {
            let dtype = if name == OWN_FEATURES[0] { Dtype::Float32 } else { Dtype::Int64 };
            Feature { name: name.into(), content: Content::scalar(dtype) }
        }));
        let mut tasks = HashMap::default();
        for own in &plan.episodes {
            let next = tasks.len() as u64;
            tasks.entry(task(own).unwrap_or_default()).or_insert(next);
        }
        Ok(Self { features, fps, tasks })
    }

    pub(super) fn task_of(&self, own: &Planned) -> u64 {
        self.tasks.get(&task(own).unwrap_or_default()).copied().unwrap_or(0)
    }

    pub(super) fn cameras(&self) -> impl Iterator<Item = &str> {
        let cameras = self.features.iter().filter(|it| matches!(it.content, Content::Video(..)));
        cameras.map(|feature| &*feature.name)
    }

    /// Each feature's statistics for this many rows, with none added yet.
    pub(super) fn stats(&self, rows: u64) -> Vec<Option<Stats>> {
        let stats = |(vectors, width)| Stats::new(width, rows.saturating_mul(vectors));
        self.features.iter().map(|feature| feature.vectors().map(stats)).collect()
    }

    /// Each feature that has statistics, with their values by name.
    fn named_stats<'s>(
        &'s self,
        stats: &'s [Option<Stats>],
        rows: u64,
    ) -> impl Iterator<Item = (&'s str, impl Iterator<Item = (&'static str, Value)>)> {
        self.features.iter().zip(stats).filter_map(move |(feature, stats)| {
            let values = stats.as_ref()?.values(rows, feature.is_image());
            Some((&*feature.name, NAMES.into_iter().zip(values)))
        })
    }

    /// The row under `meta/episodes` for an episode in the files with this number, which begin with
    /// the row `first`.
    pub(super) fn row(
        &self,
        own: &Planned,
        (file, first): (u64, u64),
        stats: &[Option<Stats>],
    ) -> Vec<(String, Value)> {
        let (length, properties) = (own.rows.end - own.rows.start, own.episode.properties.clone());
        let place = |folder: &str| {
            [("chunk_index", file / CHUNK), ("file_index", file % CHUNK)]
                .map(|(name, index)| (format!("{folder}/{name}"), Value::from(index)))
        };
        let seconds = |row: u64| Value::from((row - first) as f64 / self.fps as f64);
        let fields = [
            ("episode_index", Value::from(own.number)),
            ("tasks", [&*task(own).unwrap_or_default()].into()),
            ("length", length.into()),
            ("dataset_from_index", own.rows.start.into()),
            ("dataset_to_index", own.rows.end.into()),
            ("scenelog/id", own.episode.id.as_str().into()),
            ("scenelog/start", own.start.into()),
            ("scenelog/properties", Value::from(properties).to_json().into()),
        ];
        let mut row = Vec::from_iter(fields.map(|(name, value)| (name.into(), value)));
        row.extend(["data", "meta/episodes"].into_iter().flat_map(place));
        for folder in self.cameras().map(|camera| format!("videos/{camera}")) {
            row.extend(place(&folder));
            row.push((format!("{folder}/from_timestamp"), seconds(own.rows.start)));
            row.push((format!("{folder}/to_timestamp"), seconds(own.rows.end)));
        }
        for (feature, values) in self.named_stats(stats, length) {
            row.extend(values.map(|(name, value)| (format!("stats/{feature}/{name}"), value)));
        }
        row
    }

    /// Writes the files that are about the whole dataset, and returns any warning.
    pub(super) fn finish(
        &self,
        plan: &Plan,
        output: &Output,
        stats: &[Option<Stats>],
    ) -> Result<Option<String>> {
        let mut tasks = Vec::from_iter(&self.tasks);
        tasks.sort_by_key(|(_, index)| **index);
        let row = |(task, index): (&Cow<str>, &u64)| {
            vec![("task_index".into(), Value::from(*index)), ("task".into(), Value::from(&**task))]
        };
        let mut file = ParquetFile::new(output, "meta/tasks.parquet")?;
        file.metadata.push(("pandas".into(), PANDAS_INDEX.into()));
        write_rows(&mut file, &Vec::from_iter(tasks.into_iter().map(row)))?;
        file.finish()?;

        let write = |name, object: Object| output.write(name, Value::from(object).to_json().into());
        let stats = self.named_stats(stats, plan.rows());
        write(
            "meta/stats.json",
            stats.map(|(name, own)| (name, Object::from_iter(own))).collect(),
        )?;
        let features = self.features.iter().map(|feature| (&feature.name, feature.info(self.fps)));
        let video_path = self.cameras().next().map(|_| format!("videos/{{video_key}}/{FILE}.mp4"));
        let info = [
            ("codebase_version", Value::from("v3.0")),
            ("robot_type", plan.options.robot_type.clone().into()),
            ("total_episodes", plan.episodes.len().into()),
            ("total_frames", plan.rows().into()),
            ("total_tasks", self.tasks.len().into()),
            ("chunks_size", CHUNK.into()),
            // LeRobot's defaults, which its tools use when they add to a dataset.
            ("data_files_size_in_mb", 100.into()),
            ("video_files_size_in_mb", 200.into()),
            ("fps", self.fps.into()),
            ("splits", Object::from([("train", format!("0:{}", plan.episodes.len()))]).into()),
            ("data_path", format!("data/{FILE}.parquet").into()),
            ("video_path", video_path.into()),
            ("features", Object::from_iter(features).into()),
        ];
        write("meta/info.json", info.into())?;
        let count = plan.episodes.iter().filter(|own| task(own).is_none()).count();
        Ok((count > 0)
            .then(|| format!("some episodes ({count}) have no `task`, so theirs is empty")))
    }
}
