//! Runs scenelog beside its peers, and prints tables. docs/performance.md keeps some of their rows.
//!
//! A ratio is scenelog's figure divided by the other one, so higher is better for rates, and lower
//! for times and sizes. The page cache is warm, except for full packs, which scenelog drops from
//! it. A wrong result fails its row and the run.
//!
//! Everything has the workspace's release profile, but only the `scenelog` command allocates with
//! mimalloc. This is a package of its own, so that building or testing scenelog never compiles the
//! peers.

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
mod s3;
mod settings;
mod streams;
mod typing;
mod workload;

use std::time::Instant;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};

use crate::report::Report;
use crate::rows::Bench;
use crate::settings::{Row, Settings, Table};

fn main() -> Result<()> {
    if let Some(outcome) = child::run_if_asked() {
        return outcome;
    }
    let bench = Bench::new(Settings::parse())?;
    let settings = &bench.settings;
    let mut report = Report::default();
    let (began, mut done, mut failed) = (Instant::now(), Vec::new(), Vec::new());
    for row in settings.selected_rows() {
        eprintln!("{row}");
        let start = Instant::now();
        match bench.run(row, &mut report) {
            Ok(()) => done.push(row),
            // The other rows took minutes, so a failure does not take them along.
            Err(error) => {
                eprintln!("{row} failed: {error:#}");
                failed.push(format!("{row}: {error:#}"));
            }
        }
        eprintln!("{row} took {:.0?}", start.elapsed());
    }
    let rows = Row::value_variants();
    let is_whole = settings.selected_rows().count() == rows.len() && settings.is_standard();
    print_block("conditions", &report::conditions(settings, began.elapsed()), is_whole);
    for &table in Table::value_variants() {
        let is_complete = rows.iter().all(|row| row.table() != table || done.contains(row));
        if let Some(text) = report.markdown(table) {
            print_block(&table.to_string(), &text, is_complete && settings.is_standard());
        }
    }
    if let Some(path) = &settings.chart {
        std::fs::write(path, report.chart())
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    anyhow::ensure!(failed.is_empty(), "these rows failed:\n{}", failed.join("\n"));
    Ok(())
}

/// benches/update_docs.py reads only what stands between the comments.
fn print_block(name: &str, text: &str, is_for_docs: bool) {
    match is_for_docs {
        true => println!("<!-- {name} -->\n\n{text}\n<!-- /{name} -->\n"),
        false => println!("{text}"),
    }
}
