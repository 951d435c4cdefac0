//! Runs scenelog beside its peers, and prints the tables of docs/performance.md.

mod child;
mod contestants;
mod follower;
#[path = "../../common/generate.rs"]
mod generate;
mod measure;
mod offline;
mod plain;
mod report;
mod rows;
mod settings;
mod workload;

use std::time::Instant;

use anyhow::{Context, Result};
use clap::Parser;

use crate::report::Report;
use crate::rows::Bench;
use crate::settings::Settings;

fn main() -> Result<()> {
    if let Some(outcome) = child::run_if_asked() {
        return outcome;
    }
    let bench = Bench::new(Settings::parse())?;
    let settings = &bench.settings;
    let mut report = Report::default();
    let mut failed = Vec::new();
    for row in settings.selected_rows() {
        eprintln!("{row}");
        let start = Instant::now();
        // The other rows took minutes, so a failure does not take them along.
        if let Err(error) = bench.run(row, &mut report) {
            eprintln!("{row} failed: {error:#}");
            report.failures.push(format!("`{row}` failed: {error:#}"));
            failed.push(row.to_string());
        }
        eprintln!("{row} took {:.0?}", start.elapsed());
    }
    println!("{}\n", report::conditions(settings));
    print!("{}", report.markdown());
    if let Some(path) = &settings.chart {
        std::fs::write(path, report.chart())
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    anyhow::ensure!(failed.is_empty(), "failed rows: {}", failed.join(", "));
    Ok(())
}
