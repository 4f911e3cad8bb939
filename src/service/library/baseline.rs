//! Reading the tracked events from which a KPI's baseline is measured.

use super::Library;
use crate::analysis::baseline::{Baseline, Question};
use crate::model::Invalid;
use crate::model::definition::KpiSettings;
use crate::model::feed::Feed;
use crate::model::name::KpiName;
use crate::model::time::Timestamp;
use crate::service::blocking;
use crate::service::error::Result;
use crate::service::reader::consistently;

impl Library {
    /// The library's settings for the name, or else those of a KPI that reads the event of that name.
    pub async fn settings(&self, name: &KpiName) -> Result<KpiSettings> {
        let entry = self.find(name).await?;
        Ok(entry.map(|entry| entry.kpi.settings).unwrap_or_default())
    }

    /// The KPI lately, among the people who have the event `among`, or else any.
    pub async fn baseline(
        &self,
        name: &KpiName,
        settings: &KpiSettings,
        among: Option<&KpiName>,
    ) -> Result<Baseline> {
        settings.validate(name, "")?;
        consistently(|| {
            self.measure(Question {
                name: name.clone(),
                settings: settings.clone(),
                among: among.cloned(),
                now: Timestamp::now(),
            })
        })
        .await
    }

    async fn measure(&self, question: Question) -> Result<Baseline> {
        let state = self.log.state().await?;
        let from = question.start();
        let names: Vec<KpiName> = match &question.among {
            Some(event) => vec![event.clone()],
            None => state.outlines().into_keys().collect(),
        };
        let mut sightings = Vec::new();
        for name in names {
            sightings.push(self.log.events(&state, &Feed::whole(name), from).await?);
        }
        let mut feeds = Vec::new();
        for feed in question.settings.feeds(&question.name).iter() {
            feeds.push((feed.clone(), self.log.events(&state, feed, from).await?));
        }
        let links = self.ledgers.links(&state).await?;
        let baseline = blocking(move || {
            let feeds = feeds
                .iter()
                .map(|(feed, rows)| (feed.clone(), rows.chunks().collect()));
            let sightings = sightings.iter().flat_map(|rows| rows.iter());
            question.answer(sightings, feeds.collect(), &links)
        });
        Ok(baseline.await.map_err(Invalid::from)?)
    }
}
