//! Reading a Sixpack database. Nothing here writes, so a replica or a read-only user will do.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use redis::{Cmd, FromRedisValue, cmd};
use roaring::RoaringBitmap;

use super::assignments::{Family, bitmap};
use super::record::Record;
use crate::model::definition::Definition;
use crate::model::name::KpiName;
use crate::model::time::Day;
use crate::store::Prefix;
use crate::store::redis::{Endpoint, Link, unreachable};

const RESPONSE_TIME: Duration = Duration::from_secs(60);
const CLIENTS_A_PAGE: u64 = 10_000;

pub struct Source {
    link: Link,
    prefix: String,
}

/// The keys of an experiment's participations, or of its conversions under one KPI.
pub struct Series {
    stem: String,
    /// What stands between the alternative and the period.
    infix: &'static str,
}

impl Series {
    pub fn of(definition: &Definition, kpi: Option<&KpiName>) -> Self {
        let name = &definition.name;
        match kpi.map(KpiName::named) {
            None => Self {
                stem: format!("p:{name}"),
                infix: "",
            },
            Some(None) => Self {
                stem: format!("c:{name}"),
                infix: "users:",
            },
            Some(Some(kpi)) => Self {
                stem: format!("c:{name}/{kpi}"),
                infix: "users:",
            },
        }
    }

    fn key(&self, alternative: &str, period: &str) -> String {
        format!("{}:{alternative}:{}{period}", self.stem, self.infix)
    }
}

/// Python 2 stored whatever bytes it was sent.
fn text(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).into_owned()
}

impl Source {
    pub async fn open(endpoint: &Endpoint, prefix: &Prefix) -> Result<Self> {
        let link = Link::open(endpoint, RESPONSE_TIME)
            .await
            .map_err(|error| unreachable(endpoint, &error))?;
        link.query::<()>(&cmd("PING"))
            .await
            .map_err(|error| unreachable(endpoint, &error))?;
        let source = Self {
            link,
            prefix: format!("{}:", prefix.as_str()),
        };
        let place = format!("{endpoint} under `{}`", source.prefix);
        if source.ask("EXISTS", "format", |_| ()).await? {
            bail!(
                "the keys at {place} are Splitmap's, not Sixpack's; move them with backup and restore"
            );
        }
        ensure!(
            source.ask::<bool>("EXISTS", "e", |_| ()).await?,
            "there are no Sixpack experiments at {place}; check the database (Sixpack's default is /15) and \
             --from-prefix"
        );
        Ok(source)
    }

    async fn ask<T: FromRedisValue>(
        &self,
        name: &str,
        key: &str,
        rest: impl FnOnce(&mut Cmd),
    ) -> Result<T> {
        let mut command = cmd(name);
        let key = format!("{}{key}", self.prefix);
        rest(command.arg(&key));
        self.link
            .query(&command)
            .await
            .with_context(|| format!("cannot read Sixpack's key {key}"))
    }

    async fn members(&self, key: &str) -> Result<BTreeSet<String>> {
        Ok(self
            .ask::<Vec<Vec<u8>>>("SMEMBERS", key, |_| ())
            .await?
            .into_iter()
            .map(text)
            .collect())
    }

    async fn bitmap(&self, key: &str) -> Result<RoaringBitmap> {
        Ok(bitmap(
            self.ask::<Option<Vec<u8>>>("GET", key, |_| ())
                .await?
                .unwrap_or_default(),
        ))
    }

    pub async fn names(&self) -> Result<BTreeSet<String>> {
        self.members("e").await
    }

    pub async fn record(&self, name: &str) -> Result<Record> {
        let fields: Vec<(Vec<u8>, Vec<u8>)> =
            self.ask("HGETALL", &format!("e:{name}"), |_| ()).await?;
        let alternatives: Vec<Vec<u8>> = self
            .ask("LRANGE", &format!("e:{name}:alternatives"), |range| {
                _ = range.arg(0).arg(-1)
            })
            .await?;
        let winner: Option<Vec<u8>> = self.ask("GET", &format!("e:{name}:winner"), |_| ()).await?;
        Ok(Record {
            name: name.into(),
            fields: fields
                .into_iter()
                .map(|(field, value)| (text(field), text(value)))
                .collect(),
            alternatives: alternatives.into_iter().map(text).collect(),
            winner: winner.map(text),
            kpis: self
                .members(&format!("e:{name}:kpis"))
                .await?
                .into_iter()
                .collect(),
        })
    }

    pub async fn excluded(&self, name: &str) -> Result<RoaringBitmap> {
        self.bitmap(&format!("e:{name}:excluded")).await
    }

    pub async fn family(&self, definition: &Definition, series: &Series) -> Result<Family> {
        let mut arms = Vec::new();
        for alternative in &definition.alternatives {
            arms.push(self.bitmap(&series.key(&alternative.name, "all")).await?);
        }
        Ok(Family {
            arms,
            all: self.bitmap(&series.key("_all", "all")).await?,
        })
    }

    /// Those that Splitmap's calendar has.
    pub async fn days(&self, series: &Series) -> Result<BTreeSet<Day>> {
        let days = self.members(&format!("{}:days", series.stem)).await?;
        Ok(days.iter().filter_map(|day| day.parse().ok()).collect())
    }

    pub async fn on_day(&self, series: &Series, day: Day) -> Result<RoaringBitmap> {
        self.bitmap(&series.key("_all", &day.to_string())).await
    }

    pub async fn client_count(&self, name: &str) -> Result<u64> {
        self.ask("ZCARD", &format!("e:{name}:users"), |_| ()).await
    }

    /// A page of client ids with their internal ids, in the order of those.
    pub async fn clients(&self, name: &str, skip: u64) -> Result<Vec<(Vec<u8>, u32)>> {
        let page = |range: &mut Cmd| {
            _ = range
                .arg(skip)
                .arg(skip + CLIENTS_A_PAGE - 1)
                .arg("WITHSCORES")
        };
        self.ask("ZRANGE", &format!("e:{name}:users"), page).await
    }

    /// What has an `e:` key but is not among `names`: an experiment after a faulty reset, or `E/K`.
    pub async fn strays(&self, names: &BTreeSet<String>) -> Result<BTreeSet<String>> {
        let start = format!("{}e:", self.prefix);
        let pattern: String = start.chars().flat_map(|c| ['\\', c]).chain(['*']).collect();
        let mut strays = BTreeSet::new();
        let mut cursor = 0u64;
        loop {
            let scan = cmd("SCAN")
                .arg(cursor)
                .arg("MATCH")
                .arg(&pattern)
                .arg("COUNT")
                .arg(5000)
                .take();
            let keys: Vec<Vec<u8>>;
            (cursor, keys) = self
                .link
                .query(&scan)
                .await
                .context("cannot list Sixpack's keys")?;
            let owners = keys.into_iter().map(text).filter_map(|key| {
                key.strip_prefix(&start)?
                    .split(':')
                    .next()
                    .map(String::from)
            });
            strays.extend(owners.filter(|owner| !names.contains(owner)));
            if cursor == 0 {
                return Ok(strays);
            }
        }
    }
}
