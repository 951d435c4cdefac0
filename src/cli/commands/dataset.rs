//! `scenelog dataset`.

use std::path::PathBuf;

use super::table::Columns;
use crate::cli::choice::Choice;
use crate::cli::prelude::{Console, Outcome};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  scenelog dataset runs/*.scenelog --out cube --rate 30 -c q robot q -c image head frame
  scenelog dataset rig.scenelog --out cube --rate 30 --format lerobot --where success=true \\
      -c observation.state robot q -c action robot target -c head head frame --names action=waist,elbow,grip

It takes the complete episodes, unless --state says otherwise. One in which a stream pauses or stops is
left out, with a warning. The dataset appears whole or not at all.")]
pub struct Dataset {
    /// The stores' folders
    #[arg(required = true, value_name = "STORE")]
    stores: Vec<PathBuf>,

    /// The dataset's folder, which must not exist
    #[arg(short, long, value_name = "FOLDER")]
    out: PathBuf,

    #[command(flatten)]
    columns: Columns,

    /// Give this many rows a second
    #[arg(long, value_name = "HZ", allow_negative_numbers = true)]
    rate: f64,

    /// What to write; for cameras, lerobot needs the program ffmpeg
    #[arg(long, value_parser = ["parquet", "lerobot"], default_value = "parquet")]
    format: String,

    #[command(flatten)]
    choice: Choice,

    /// Leave an episode out if a stream has a longer gap [default: ten of that stream's periods]
    #[arg(long, value_name = "MS", allow_negative_numbers = true)]
    max_age: Option<f64>,

    /// Hold this column's last value, even if it looks like a stream; may be repeated
    #[arg(long, value_name = "COLUMN")]
    hold: Vec<String>,

    /// For lerobot, the name of each number in a column; may be repeated
    #[arg(long, value_name = "COLUMN=NAME,...", value_parser = parse_names)]
    names: Vec<(String, Vec<String>)>,

    /// For lerobot, the kind of robot
    #[arg(long, value_name = "NAME")]
    robot_type: Option<String>,

    /// Print the report as JSON: episodes, rows, leftOut, stalest
    #[arg(long)]
    json: bool,
}

fn parse_names(text: &str) -> Result<(String, Vec<String>), String> {
    let (column, names) = text.split_once('=').ok_or("expected COLUMN=NAME,NAME,...")?;
    Ok((column.into(), names.split(',').map(|name| name.trim().into()).collect()))
}

impl Dataset {
    #[cfg(not(feature = "parquet"))]
    pub fn run(self, _: &mut Console) -> Outcome {
        Err(crate::cli::failure::Failure::without_feature("Parquet"))
    }

    #[cfg(feature = "parquet")]
    pub fn run(self, console: &mut Console) -> Outcome {
        use crate::cli::prelude::{Total, escape, units};
        use crate::{DatasetOptions, Gap, LeftOut, Object, Value};

        let Choice { filters, states } = self.choice;
        let options = DatasetOptions::new(self.rate).format(self.format.parse()?);
        let options = if states.is_empty() { options } else { options.states(states) };
        let options = filters.into_iter().fold(options, |it, (name, value)| it.filter(name, value));
        let options = self.max_age.into_iter().fold(options, DatasetOptions::max_age);
        let options = self.hold.into_iter().fold(options, DatasetOptions::hold);
        let options =
            self.names.into_iter().fold(options, |it, (column, all)| it.names(column, all));
        let options = self.robot_type.into_iter().fold(options, DatasetOptions::robot_type);
        console.progress.start("writing rows", Total::Entries(Some(0)));
        let show = console.progress.setter();
        let options = options.progress(move |rows, total| {
            show(rows, Some(total));
            std::ops::ControlFlow::Continue(())
        });
        let report = crate::export_dataset(&self.stores, &self.out, &self.columns.0, &options)?;
        report.left_out.iter().for_each(|own| console.warn(format_args!("left out {own}")));
        report.warnings.iter().for_each(|warning| console.warn(warning));
        if self.json {
            let about = |store: &PathBuf, episode: u64, column: Option<&str>, last| {
                let store = ("store", Value::from(&*store.to_string_lossy()));
                Object::from([store, ("episode", episode.into()), ("column", column.into()), last])
            };
            let left_out =
                report.left_out.iter().map(|LeftOut { store, episode, column, reason }| {
                    about(store, *episode, column.as_deref(), ("reason", reason.as_str().into()))
                });
            let stalest =
                report.stalest.iter().map(|Gap { store, episode, column, milliseconds }| {
                    about(store, *episode, Some(column), ("milliseconds", (*milliseconds).into()))
                });
            return console.fields([
                ("episodes", report.episodes.into()),
                ("rows", report.rows.into()),
                ("leftOut", Vec::from_iter(left_out).into()),
                ("stalest", Vec::from_iter(stalest).into()),
            ]);
        }
        let (episodes, rows) =
            (units::count(report.episodes, "episode"), units::count(report.rows, "row"));
        console.summary(format_args!("{} holds {episodes}, in {rows}", self.out.display()))?;
        let stalest =
            |gap: &Gap| format!("{} {:.0} ms", escape::name(&gap.column), gap.milliseconds);
        let stalest = Vec::from_iter(report.stalest.iter().map(stalest)).join(", ");
        console.summary(format_args!("stalest samples: {stalest}"))
    }
}
