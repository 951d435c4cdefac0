//! The flags that choose a range of history.

use super::failure::Outcome;
use super::{choice, units};
use crate::{Moment, Store, Time};

#[derive(clap::Args)]
pub struct HistoryRange {
    /// Start with entry N
    #[arg(long, value_name = "N", group = "start")]
    from: Option<u64>,

    /// End with entry N
    #[arg(long, value_name = "N", group = "end")]
    to: Option<u64>,

    /// Start at this time: a number as in the messages' `timestamp`, or as in 2026-03-01T14:30:00Z
    #[arg(long, value_name = "TIME", group = "start", value_parser = units::parse_query_time)]
    #[arg(allow_negative_numbers = true)]
    from_time: Option<Time>,

    /// End at this time
    #[arg(long, value_name = "TIME", group = "end", value_parser = units::parse_query_time)]
    #[arg(allow_negative_numbers = true)]
    to_time: Option<Time>,

    /// Start with the mark that has this label
    #[arg(long, value_name = "LABEL", group = "start")]
    from_mark: Option<String>,

    /// End with the first mark after the start that has this label
    #[arg(long, value_name = "LABEL", group = "end")]
    to_mark: Option<String>,

    /// Start with the episode that has this index
    #[arg(long, value_name = "N", group = "start")]
    from_episode: Option<u64>,

    /// End with the episode that has this index
    #[arg(long, value_name = "N", group = "end")]
    to_episode: Option<u64>,

    /// Take just the episode that has this index
    #[arg(long, value_name = "N", conflicts_with_all = ["start", "end"])]
    episode: Option<u64>,
}

impl HistoryRange {
    pub fn ends(&self, store: &Store) -> Outcome<(Option<Moment>, Option<Moment>)> {
        let names_episode = self.episode.or(self.from_episode).or(self.to_episode).is_some();
        let episodes = if names_episode { store.episodes()? } else { Vec::new() };
        let moment = |entry: Option<u64>, time: Option<Time>, label: &Option<String>, episode| {
            let id = self.episode.or(episode).map(|index| choice::find(&episodes, index));
            let other = label.clone().map(Moment::Mark).or(id.transpose()?.map(Moment::Episode));
            Outcome::Ok(entry.map(Moment::Entry).or(time.map(Moment::from)).or(other))
        };
        let from = moment(self.from, self.from_time, &self.from_mark, self.from_episode)?;
        Ok((from, moment(self.to, self.to_time, &self.to_mark, self.to_episode)?))
    }
}
