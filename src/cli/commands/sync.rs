//! `scenelog sync`: its arguments, and what a build without the feature can do with them.

use std::path::PathBuf;
use std::time::Duration;

use crate::cli::prelude::{Access, Console, Outcome, units, with_store};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  scenelog sync run.scenelog s3://lab/runs/monday
  scenelog sync copy.scenelog s3://lab/runs/monday --latest --watch
  scenelog sync run.scenelog /mnt/nas/monday

If STORE does not exist, it becomes a replica. This also works beside a live writer. Credentials
come from the environment: AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION and AWS_ENDPOINT_URL,
or GOOGLE_APPLICATION_CREDENTIALS, or AZURE_STORAGE_ACCOUNT_NAME and AZURE_STORAGE_ACCOUNT_KEY.

It is safe to kill, and to run again. The exit status is 3 if all was exchanged, but the store's
scene may differ from that of the other replicas.")]
pub struct Sync {
    /// The store's folder
    pub(super) store: PathBuf,

    /// s3://BUCKET/PREFIX, gs://BUCKET/PREFIX, az://CONTAINER/PREFIX or a folder, for this scene
    /// alone [default: the one that the store last synced with]
    pub(super) url: Option<String>,

    /// Keep going, through any failure of the network, until interrupted
    #[arg(long)]
    pub(super) watch: bool,

    /// The longest pause between two rounds, such as 500ms or 1m [default: 1s]
    #[arg(long, value_name = "TIME", requires = "watch", value_parser = parse_pause)]
    pub(super) interval: Option<Duration>,

    /// Start a new replica from the remote's latest snapshot, without the history before that
    #[arg(long)]
    pub(super) latest: bool,

    /// Make the store forget its remote, so that prunes no longer wait for that. A store that has
    /// been pruned can then sync only with an unused remote
    #[arg(long, conflicts_with_all = ["url", "watch", "latest", "json"])]
    forget: bool,

    /// Print the summary as JSON; with --watch, a line for each change
    #[arg(long)]
    pub(super) json: bool,
}

fn parse_pause(text: &str) -> Result<Duration, String> {
    let pause = units::parse_age(text).ok().filter(|pause| !pause.is_zero());
    pause.ok_or_else(|| "expected a time above zero, such as 500ms, 10s or 1m".into())
}

impl Sync {
    pub fn run(self, console: &mut Console) -> Outcome {
        if !self.forget {
            return self.exchange(console);
        }
        let info = with_store(&self.store, Access::Write, console, |store, _| {
            let info = store.info();
            Ok(store.forget_remote().map(|_| info)?)
        })?;
        let Some(remote) = info.remote else { return console.summary("the store has no remote") };
        if remote.to_send > 0 {
            console
                .warn(format_args!("{} had not been sent", units::count(remote.to_send, "entry")));
        }
        console.summary(format_args!("forgot {}", remote.url))
    }

    #[cfg(not(feature = "sync"))]
    fn exchange(&self, _: &mut Console) -> Outcome {
        Err(crate::cli::failure::Failure::without_feature("sync"))
    }
}
