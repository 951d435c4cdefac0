//! The columns of `scenelog log`.

use crate::cli::prelude::{Console, Outcome, escape, units};
use crate::{Entry, VectorClock};

/// A longer id pushes its own row out of line, and no other.
const MAX_ID_WIDTH: usize = 48;

/// Rows are printed as they are read, so a column widens when a row needs it to.
pub struct Table {
    widths: [usize; 3],
    started: bool,
}

impl Table {
    /// Wide enough for the position `last`, and for the ids of a store with this `have`.
    pub fn new(last: u64, have: &VectorClock) -> Self {
        let ids = have.iter().map(|(id, count)| id.chars().count() + 1 + count.to_string().len());
        let id_width = ids.max().unwrap_or(0).clamp(2, MAX_ID_WIDTH);
        Self { widths: [last.to_string().len().max(5), 4, id_width], started: false }
    }

    pub fn has_rows(&self) -> bool {
        self.started
    }

    pub fn print(&mut self, entry: &Entry, lines: Vec<String>, console: &mut Console) -> Outcome {
        let (position, id) = (entry.position.to_string(), escape::name(entry.message.id()));
        let time = units::time(entry.message.timestamp());
        self.widths[1] = self.widths[1].max(time.len()).max(8);
        self.widths[2] = self.widths[2].max(id.chars().count().min(MAX_ID_WIDTH));
        if !std::mem::replace(&mut self.started, true) {
            console.line(self.row(["ENTRY", "TIME", "ID"], "OPERATIONS"))?;
        }
        let mut cells = [&*position, &*time, &*id];
        lines.iter().try_for_each(|line| console.line(self.row(std::mem::take(&mut cells), line)))
    }

    fn row(&self, [position, time, id]: [&str; 3], rest: &str) -> String {
        let [position_width, time_width, id_width] = self.widths;
        format!("{position:>position_width$}  {time:time_width$}  {id:id_width$}  {rest}")
    }
}
