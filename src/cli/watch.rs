//! The flags of `splitmap serve` for watching and webhooks.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use clap::value_parser;
use url::Url;

use crate::model::name::ExperimentName;
use crate::service::watch::{Receiver, WatchSettings};
use crate::web::Site;
use crate::web::webhook::{SigningSecret, Webhook};

#[derive(clap::Args)]
pub struct WatchFlags {
    /// Post here when a recommendation changes, a warning appears or the team changes an experiment; may be
    /// repeated. The variable takes URLs with spaces between them
    #[arg(
        long,
        env = "SPLITMAP_WEBHOOK",
        value_name = "URL",
        value_delimiter = ' ',
        hide_env_values = true
    )]
    webhook: Vec<String>,
    /// Signs webhooks: Base64, after an optional whsec_. Prefer the variable
    #[arg(
        long,
        env = "SPLITMAP_WEBHOOK_SECRET",
        value_name = "SECRET",
        hide_env_values = true
    )]
    webhook_secret: Option<String>,
    /// Where people open the dashboard, such as https://ab.example.com, for the links in webhooks
    #[arg(long, env = "SPLITMAP_PUBLIC_URL", value_name = "URL")]
    public_url: Option<String>,
    /// How often experiments with news are judged
    #[arg(long, env = "SPLITMAP_WATCH_SECONDS", value_name = "SECONDS", default_value_t = 60, value_parser = value_parser!(u64).range(1..=86_400))]
    watch_seconds: u64,
}

/// No refusal repeats the text, which may be a secret.
fn http_url(text: &str, flag: &str) -> anyhow::Result<Url> {
    let url = Url::parse(text).ok();
    url.filter(|url| matches!(url.scheme(), "http" | "https"))
        .with_context(|| format!("{flag} takes a URL that starts with https:// or http://"))
}

impl WatchFlags {
    pub fn settings(&self, site: &Site) -> anyhow::Result<WatchSettings> {
        let secret = self
            .webhook_secret
            .as_deref()
            .map(str::parse::<SigningSecret>);
        let secret = secret
            .transpose()
            .map_err(|fault| anyhow!("SPLITMAP_WEBHOOK_SECRET {fault}"))?;
        let mut urls = BTreeSet::new();
        for text in self.webhook.iter().filter(|text| !text.is_empty()) {
            urls.insert(http_url(text, "--webhook")?);
        }
        let receiver = |url| Arc::new(Webhook::new(url, secret.clone())) as Arc<dyn Receiver>;

        let public_url = self
            .public_url
            .as_deref()
            .map(|text| http_url(text, "--public-url"));
        // It may be given with the base path or without.
        let root = public_url.transpose()?.map(|url| {
            let url = url.as_str().trim_end_matches('/');
            url.strip_suffix(site.base.as_str())
                .unwrap_or(url)
                .to_owned()
        });
        let site = site.clone();
        let links = move |name: &ExperimentName| {
            Some(format!("{}{}", root.as_ref()?, site.experiment(name)))
        };
        Ok(WatchSettings {
            interval: Duration::from_secs(self.watch_seconds),
            receivers: urls.into_iter().map(receiver).collect(),
            links: Arc::new(links),
        })
    }
}
