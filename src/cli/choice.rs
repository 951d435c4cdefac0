//! The flags that choose episodes, and properties as people type them.

use super::failure::{Failure, Outcome};
use crate::{DictForm, Episode, EpisodeState, Value};

#[derive(clap::Args)]
pub struct Choice {
    /// Only the episodes with this property, such as success=true; may be repeated
    #[arg(long = "where", value_name = "NAME=VALUE", value_parser = parse_property)]
    pub filters: Vec<(String, Value)>,

    /// Only the episodes in these states: open, complete, interrupted, discarded
    #[arg(long = "state", value_name = "STATE", value_delimiter = ',')]
    pub states: Vec<EpisodeState>,
}

impl Choice {
    pub fn takes(&self, episode: &Episode) -> bool {
        (self.states.is_empty() || self.states.contains(&episode.state))
            && episode.matches(&self.filters)
    }
}

/// A value is JSON if it can be read so, and otherwise text. Python's words for the constants count.
pub fn parse_property(text: &str) -> Result<(String, Value), String> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE, such as success=true")?;
    let json = match value {
        "True" => "true",
        "False" => "false",
        "None" => "null",
        _ => value,
    };
    Ok((name.into(), Value::from_json(json).unwrap_or_else(|_| value.into())))
}

/// The id of the episode with this index.
pub fn find(episodes: &[Episode], index: u64) -> Outcome<String> {
    let found = episodes.iter().find(|episode| episode.index == index);
    found.map(|episode| episode.id.clone()).ok_or_else(|| {
        Failure::new(format_args!("there is no episode {index}"))
            .advise("`scenelog episodes` lists them")
    })
}
