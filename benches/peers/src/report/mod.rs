//! The results, and their Markdown.

mod chart;
mod conditions;
mod unit;

pub use self::chart::Panel;
pub use self::conditions::conditions;
pub use self::unit::{Unit, grouped, rounded};

#[derive(Default)]
pub struct Report {
    pub lines: Vec<Line>,
    /// The table of workload files, headings first.
    pub files: Vec<Vec<String>>,
    pub panels: Vec<Panel>,
    pub failures: Vec<String>,
}

/// A bound on the ratio of scenelog's figure to the other.
#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
    Below(f64),
    None,
}

/// One comparison. A figure that is `None` was not run.
pub struct Line {
    pub work: String,
    pub unit: Unit,
    pub ours: Option<f64>,
    pub against: String,
    pub theirs: Option<f64>,
    pub target: Target,
}

/// Adds the lines that share one figure of scenelog's.
pub struct Work<'a> {
    report: &'a mut Report,
    name: String,
    unit: Unit,
    ours: Option<f64>,
}

impl Work<'_> {
    pub fn against(&mut self, name: &str, theirs: impl Into<Option<f64>>, target: Target) {
        let (work, against, theirs) = (self.name.clone(), name.into(), theirs.into());
        let line = Line { work, unit: self.unit, ours: self.ours, against, theirs, target };
        self.report.lines.push(line);
    }
}

impl Line {
    fn ratio(&self) -> Option<f64> {
        Some(self.ours? / self.theirs?)
    }

    /// The target and the verdict, in words.
    fn judge(&self) -> (String, &'static str) {
        let ratio = self.ratio();
        let (target, met) = match self.target {
            Target::AtLeast(bound) => (format!("≥ {bound}"), ratio.map(|ratio| ratio >= bound)),
            Target::AtMost(bound) => (format!("≤ {bound}"), ratio.map(|ratio| ratio <= bound)),
            Target::Below(bound) => (format!("< {bound}"), ratio.map(|ratio| ratio < bound)),
            Target::None => return (String::new(), ""),
        };
        (target, met.map_or("not run", |met| if met { "met" } else { "**missed**" }))
    }
}

impl Report {
    pub fn work(&mut self, name: &str, unit: Unit, ours: impl Into<Option<f64>>) -> Work<'_> {
        Work { report: self, name: name.into(), unit, ours: ours.into() }
    }

    pub fn markdown(&self) -> String {
        let mut blocks = Vec::new();
        if !self.lines.is_empty() {
            blocks.push(table(&self.comparisons()));
        }
        if !self.files.is_empty() {
            blocks.push(table(&self.files));
        }
        blocks.extend(self.failures.iter().map(|failure| format!("{failure}\n")));
        blocks.join("\n")
    }

    pub fn chart(&self) -> String {
        chart::draw(&self.panels)
    }

    fn comparisons(&self) -> Vec<Vec<String>> {
        let headings = ["Work", "scenelog", "Against", "Its figure", "Ratio", "Target", "Result"];
        let mut rows = vec![headings.map(String::from).to_vec()];
        let mut last_work = "";
        for line in &self.lines {
            let show = |figure: Option<f64>| figure.map_or("not run".into(), |f| line.unit.show(f));
            let (work, ours) = match std::mem::replace(&mut last_work, &line.work) == line.work {
                true => (String::new(), String::new()),
                false => (line.work.clone(), show(line.ours)),
            };
            let (against, theirs) = (line.against.clone(), show(line.theirs));
            let ratio = line.ratio().map(rounded).unwrap_or_default();
            let (target, verdict) = line.judge();
            rows.push(vec![work, ours, against, theirs, ratio, target, verdict.into()]);
        }
        rows
    }
}

fn table(rows: &[Vec<String>]) -> String {
    let mut lines: Vec<_> = rows.iter().map(|row| format!("| {} |\n", row.join(" | "))).collect();
    lines.insert(1, format!("|{}\n", "---|".repeat(rows[0].len())));
    lines.concat()
}
