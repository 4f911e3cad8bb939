//! The flags of commands that open a store themselves, without a server.

use crate::service::Services;
use crate::store::{Location, Options, Prefix};

pub const DEFAULT_FOLDER: &str = "./splitmap-data";

#[derive(clap::Args)]
pub struct Target {
    /// Where to write: a folder for the embedded store, or a Redis URL
    #[arg(long, env = "SPLITMAP_STORE", value_name = "DIR|URL", default_value = DEFAULT_FOLDER, hide_env_values = true)]
    pub store: Location,
    #[command(flatten)]
    pub keys: PrefixFlag,
}

#[derive(clap::Args)]
pub struct PrefixFlag {
    /// What every Redis key of the store starts with
    #[arg(long, env = "SPLITMAP_PREFIX", default_value = Prefix::DEFAULT)]
    pub prefix: Prefix,
}

impl Target {
    /// Creates the store if there is none.
    pub async fn open(&self) -> anyhow::Result<Services> {
        let options = Options {
            prefix: self.keys.prefix.clone(),
            ..Options::default()
        };
        Ok(Services::new(self.store.open(&options).await?))
    }
}
