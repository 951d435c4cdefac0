//! The hardware and the versions that a run had.

use std::process::Command;
use std::time::Duration;

use crate::measure::proc_field;
use crate::settings::Settings;

const UNKNOWN: &str = "unknown";
const PYTHON_VERSIONS: &str = "from importlib.metadata import version\n\
    print(''.join(f', {name} {version(name)}' for name in ('rerun-sdk', 'mcap', 'pyarrow', 'pandas')))";

pub fn conditions(settings: &Settings, taken: Duration) -> String {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let processor = proc_field("/proc/cpuinfo", "model name").unwrap_or(UNKNOWN.into());
    let memory = proc_field("/proc/meminfo", "MemTotal")
        .and_then(|total| total.trim_end_matches(" kB").parse::<f64>().ok())
        .map_or(UNKNOWN.into(), |kibibytes| format!("{:.0} GiB", kibibytes / 1024.0 / 1024.0));
    let system = last_line(Command::new("uname").arg("-srm"));
    let disk = last_line(Command::new("df").arg("--output=fstype,source").arg(&settings.dir));
    let disk = disk.split_whitespace().collect::<Vec<_>>().join(" on ");
    let versions = ["redb", "fjall", "loro", "yrs", "automerge"].map(locked_version).join(", ");
    let (sqlite, rounds, slow) = (rusqlite::version(), settings.rounds(), settings.slow_rounds());
    let python = settings.python.as_ref();
    let packages =
        python.map(|python| last_line(Command::new(python).args(["-c", PYTHON_VERSIONS])));
    let packages = packages.filter(|packages| packages != UNKNOWN).unwrap_or_default();
    let minutes = taken.as_secs().div_ceil(60);
    let warning = match settings.quick || cfg!(debug_assertions) {
        true => "\n\n**A quick or debug run: these figures mean nothing.**",
        false => "",
    };
    format!(
        "Hardware: {processor}, {cores} cores, {memory} of memory; {disk}; {system}.\n\
         Peers: SQLite {sqlite}, {versions}{packages}.\n\
         Rounds: {rounds} ({slow} in the slow rows). The run took {minutes} min.{warning}\n"
    )
}

fn last_line(command: &mut Command) -> String {
    let output = command.output().map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&output).lines().last().unwrap_or(UNKNOWN).to_owned()
}

fn locked_version(package: &str) -> String {
    let heading = format!("name = \"{package}\"");
    let mut lines =
        include_str!("../../../../Cargo.lock").lines().skip_while(|line| *line != heading);
    let version = lines.nth(1).and_then(|line| line.split('"').nth(1));
    format!("{package} {}", version.unwrap_or(UNKNOWN))
}
