//! What a dataset is asked to hold.

use std::io::ErrorKind;
use std::ops::ControlFlow;
use std::sync::Arc;

use crate::error::{Error, Malformed, Result};
use crate::storage::io::{Disk, RealDisk};
use crate::value::named_enum::named_enum;
use crate::{Column, Episode, EpisodeState, TableOptions, Value};

/// The most frames a second that the video encoder takes.
const MOST_FPS: f64 = 1000.0;

named_enum! {
    /// The layout of a dataset. It prints and parses in lower case.
    pub enum DatasetFormat {
        /// A folder of Parquet files that read as one table.
        Parquet = "parquet",
        /// LeRobotDataset v3.0. Cameras need the program `ffmpeg`.
        LeRobot = "lerobot",
    }
}

impl DatasetFormat {
    fn unknown(name: String) -> Malformed {
        Malformed::new("format", format!("expected parquet or lerobot, found {name:?}"))
    }
}

type Progress = Arc<dyn Fn(u64, u64) -> ControlFlow<()> + Send + Sync>;

/// Options for [`export_dataset`](crate::export_dataset).
#[derive(Clone)]
#[must_use]
pub struct DatasetOptions {
    pub(super) rate: f64,
    pub(super) format: DatasetFormat,
    states: Vec<EpisodeState>,
    filters: Vec<(String, Value)>,
    pub(super) max_age: Option<f64>,
    pub(super) held: Vec<String>,
    pub(super) names: Vec<(String, Vec<String>)>,
    pub(super) robot_type: Option<String>,
    progress: Option<Progress>,
    pub(crate) disk: Arc<dyn Disk>,
}

opaque_debug!(DatasetOptions, rate, format, states, filters, max_age);

impl DatasetOptions {
    /// The complete episodes, as Parquet, with this many rows a second.
    pub fn new(hertz: f64) -> Self {
        let (filters, max_age, held, names, robot_type, progress) = Default::default();
        let (format, states) = (DatasetFormat::Parquet, vec![EpisodeState::Complete]);
        let (rate, disk) = (hertz, Arc::new(RealDisk));
        Self { rate, format, states, filters, max_age, held, names, robot_type, progress, disk }
    }

    /// The layout.
    pub fn format(self, format: DatasetFormat) -> Self {
        Self { format, ..self }
    }

    /// Takes the episodes in these states, rather than the complete ones.
    pub fn states(self, states: impl IntoIterator<Item = EpisodeState>) -> Self {
        Self { states: states.into_iter().collect(), ..self }
    }

    /// Takes only the episodes whose property `name` has this value. Each call narrows the choice.
    pub fn filter(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.filters.push((name.into(), value.into()));
        self
    }

    /// Leaves out an episode if a stream has a gap of over this many milliseconds. The default is ten
    /// of that stream's periods.
    pub fn max_age(self, milliseconds: f64) -> Self {
        Self { max_age: Some(milliseconds), ..self }
    }

    /// Holds the last value of this column, even if it looks like a stream, as a slider may.
    pub fn hold(mut self, column: impl Into<String>) -> Self {
        self.held.push(column.into());
        self
    }

    /// For LeRobot, names each number of this column, such as its joints. A dict's are its keys.
    pub fn names(
        mut self,
        column: impl Into<String>,
        names: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.names.push((column.into(), names.into_iter().map(Into::into).collect()));
        self
    }

    /// For LeRobot, the kind of robot.
    pub fn robot_type(self, name: impl Into<String>) -> Self {
        Self { robot_type: Some(name.into()), ..self }
    }

    /// Calls `report` often, from any thread, with the rows written and their total. The total is 0
    /// until it is known. A break ends the export with an [`Io`](Error::Io) error, and leaves nothing.
    pub fn progress(
        self,
        report: impl Fn(u64, u64) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> Self {
        Self { progress: Some(Arc::new(report)), ..self }
    }

    pub(super) fn report(&self, rows: u64, total: u64) -> Result<()> {
        match self.progress.as_ref().is_some_and(|report| report(rows, total).is_break()) {
            true => Err(Error::io("-", ErrorKind::Interrupted.into())),
            false => Ok(()),
        }
    }

    pub(super) fn takes(&self, episode: &Episode) -> bool {
        self.states.contains(&episode.state) && episode.matches(&self.filters)
    }

    /// Whether it has been judged unfit, rather than just not yet been ended or labelled.
    pub(super) fn refuses(&self, episode: &Episode) -> bool {
        let differs = |(name, wanted): &(String, Value)| {
            episode.properties.get(name).is_some_and(|own| !own.equivalent(wanted))
        };
        let is_discarded = episode.state == EpisodeState::Discarded;
        is_discarded && !self.states.contains(&episode.state) || self.filters.iter().any(differs)
    }

    pub(super) fn check(&self, columns: &[Column]) -> Result<()> {
        let table = TableOptions::new().rate(self.rate);
        self.max_age.into_iter().fold(table, TableOptions::max_age).check(columns)?;
        let is_unknown = |name: &&String| columns.iter().all(|column| column.name != **name);
        let named = self.names.iter().map(|(column, _)| column);
        let (field, cause) =
            match (self.held.iter().find(is_unknown), named.into_iter().find(is_unknown)) {
                (Some(name), _) => ("hold", format!("there is no column {name:?}")),
                (_, Some(name)) => ("names", format!("there is no column {name:?}")),
                _ if self.format == DatasetFormat::LeRobot
                    && (self.rate.fract() != 0.0 || self.rate > MOST_FPS) =>
                {
                    (
                        "rate",
                        format!(
                            "LeRobot needs a whole number up to {MOST_FPS}, found {}",
                            self.rate
                        ),
                    )
                }
                _ => return Ok(()),
            };
        Err(Malformed::new(field, cause).into())
    }
}
