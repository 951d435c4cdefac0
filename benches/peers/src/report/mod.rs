//! The results, and their Markdown.

mod chart;
mod conditions;
mod unit;

pub use self::chart::Panel;
pub use self::conditions::conditions;
pub use self::unit::{Unit, grouped, rounded};
use crate::settings::{Row, Table};

#[derive(Default)]
pub struct Report {
    /// The row that is running.
    pub row: Option<Row>,
    /// The table of workloads, headings first.
    pub workloads: Vec<Vec<String>>,
    pub panels: Vec<Panel>,
    works: Vec<Work>,
}

/// One figure of scenelog's, and those that it is compared with. A `None` was not run.
pub struct Work {
    row: Option<Row>,
    name: String,
    unit: Unit,
    ours: Option<f64>,
    others: Vec<(String, Option<f64>)>,
}

impl Work {
    pub fn against(&mut self, name: &str, theirs: impl Into<Option<f64>>) {
        self.others.push((name.into(), theirs.into()));
    }

    /// A line for each comparison, or one if there is none.
    fn lines(&self) -> Vec<Vec<String>> {
        let show = |figure: Option<f64>| figure.map_or("not run".into(), |f| self.unit.show(f));
        let compared = |(name, theirs): &(String, Option<f64>)| {
            let ratio = self.ours.zip(*theirs).map(|(ours, theirs)| rounded(ours / theirs));
            [name.clone(), show(*theirs), ratio.unwrap_or_default()]
        };
        let row = self.row.map(|row| format!("`{row}`")).unwrap_or_default();
        let mut start = [row, self.name.clone(), show(self.ours)];
        let alone = self.others.is_empty().then(Default::default);
        let ends = self.others.iter().map(compared).chain(alone);
        ends.map(|end| [std::mem::take(&mut start), end].concat()).collect()
    }
}

impl Report {
    pub fn work(&mut self, name: &str, unit: Unit, ours: impl Into<Option<f64>>) -> &mut Work {
        let (index, name, ours) = (self.works.len(), name.into(), ours.into());
        self.works.push(Work { row: self.row, name, unit, ours, others: Vec::new() });
        &mut self.works[index]
    }

    /// Nothing, if none of its rows has a figure.
    pub fn markdown(&self, table: Table) -> Option<String> {
        let headings = ["Row", "Work", "scenelog", "Against", "Its figure", "Ratio"];
        let works = self.works.iter().filter(|work| work.row.map(Row::table) == Some(table));
        let headings = [headings.map(String::from).to_vec()].into_iter();
        let rows = match table {
            Table::Workloads => self.workloads.clone(),
            _ => headings.chain(works.flat_map(Work::lines)).collect(),
        };
        (rows.len() > 1).then(|| {
            let mut lines = Vec::from_iter(rows.iter().map(|r| format!("| {} |\n", r.join(" | "))));
            lines.insert(1, format!("|{}\n", "---|".repeat(rows[0].len())));
            lines.concat()
        })
    }

    pub fn chart(&self) -> String {
        chart::draw(&self.panels)
    }
}
