//! Copying a Sixpack database into a store, one whole experiment at a time.
//!
//! An experiment stays invisible until its last commit, so an interrupted copy leaves nothing that a
//! second run must reconcile.

mod assignments;
mod record;
mod repair;
mod source;

use anyhow::Result;
use indicatif::ProgressBar;

use self::assignments::{Assignments, Dating};
use self::record::Record;
pub use self::repair::Repairs;
use self::repair::{Oddity, Repair};
use self::source::Series;
pub use self::source::Source;
use crate::facts::block::Packer;
use crate::facts::journal::Sticky;
use crate::model::definition::{Metric, Status};
use crate::model::experiment::Experiment;
use crate::model::fact::KpiId;
use crate::model::name::KpiName;
use crate::model::time::Zone;
use crate::model::{Invalid, limits};
use crate::service::Actor;
use crate::service::experiments::Experiments;
use crate::service::experiments::copying::{Incoming, Start};

pub enum Migration {
    Copied {
        participants: u64,
        repairs: Repairs,
    },
    /// An earlier run copied it.
    AlreadyThere,
    LeftOut(String),
}

/// Copies one experiment, whose days Sixpack counted in `zone`.
pub async fn copy(
    source: &Source,
    experiments: &Experiments,
    name: &str,
    zone: &Zone,
    progress: &ProgressBar,
) -> Result<Migration> {
    let record = source.record(name).await?;
    let mut repairs = Repairs::default();
    let experiment = match record.experiment(zone, &mut repairs) {
        Ok(experiment) => experiment,
        Err(cause) => return Ok(Migration::LeftOut(cause.to_string())),
    };
    let family = source
        .family(
            &experiment.definition,
            &Series::of(&experiment.definition, None),
        )
        .await?;
    let assignments = Assignments::new(&family, source.excluded(name).await?, &mut repairs);
    let Some(next_id) = u32::try_from(assignments.next_id())
        .ok()
        .filter(|next| *next <= limits::CLIENTS)
    else {
        return Ok(Migration::LeftOut(format!(
            "it has more than {} clients",
            limits::CLIENTS
        )));
    };
    let incoming = match experiments
        .begin_copy(&Actor::CommandLine, &experiment)
        .await?
    {
        Start::Began(incoming) => *incoming,
        Start::Taken(holder) if record.is_copied_as(&holder) => return Ok(Migration::AlreadyThere),
        Start::Taken(_) => {
            return Ok(Migration::LeftOut(
                "the store has another experiment of that name".into(),
            ));
        }
    };
    let mut copy = Copying {
        source,
        progress,
        assignments: &assignments,
        incoming,
        experiment,
        packer: Packer::default(),
        repairs,
    };
    copy.clients().await?;
    copy.facts(&record).await?;
    let repairs = copy.publish(next_id).await?;
    Ok(Migration::Copied {
        participants: assignments.participants(),
        repairs,
    })
}

struct Copying<'a> {
    source: &'a Source,
    progress: &'a ProgressBar,
    assignments: &'a Assignments,
    incoming: Incoming,
    experiment: Experiment,
    packer: Packer,
    repairs: Repairs,
}

impl Copying<'_> {
    fn announce(&self, stage: &str, steps: u64) {
        self.progress
            .set_message(format!("{}: {stage}", self.experiment.name()));
        self.progress.set_length(steps);
        self.progress.set_position(0);
    }

    async fn clients(&mut self) -> Result<()> {
        // Archiving deletes the ids, and any that Sixpack gave out later start again from 0.
        if self.experiment.definition.status == Status::Archived {
            return Ok(());
        }
        let name = self.experiment.name();
        self.announce("clients", self.source.client_count(name).await?);
        let mut read = 0;
        let mut last_id = None;
        let mut idle = 0;
        let mut unusable = 0;
        let mut named = 0;
        loop {
            let page = self.source.clients(name, read).await?;
            if page.is_empty() {
                break;
            }
            read += page.len() as u64;
            let mut clients = Vec::new();
            for (text, id) in page {
                let sticky = self.assignments.sticky(id);
                if sticky == Sticky::Unknown || last_id.replace(id) == Some(id) {
                    idle += 1;
                } else if let Some(client) = str::from_utf8(&text)
                    .ok()
                    .and_then(|text| text.parse().ok())
                {
                    clients.push((client, id, sticky));
                } else {
                    unusable += 1;
                }
            }
            named += clients.len() as u64;
            self.incoming.add_clients(clients).await?;
            self.progress.set_position(read);
        }
        self.repairs.count(None, Oddity::NeverParticipated, idle);
        self.repairs.count(None, Oddity::UnusableId, unusable);
        self.repairs.count(
            None,
            Oddity::NoId,
            self.assignments.clients() - named - unusable,
        );
        Ok(())
    }

    async fn facts(&mut self, record: &Record) -> Result<()> {
        self.assignments.pack_exclusions(&mut self.packer);
        self.date(self.assignments.exposures(), None).await?;
        self.conversions(&KpiName::unnamed()).await?;
        for text in &record.kpis {
            match text.parse() {
                Ok(kpi) => self.conversions(&kpi).await?,
                Err(cause) => self
                    .repairs
                    .push(Repair::Kpi(text.clone(), Invalid::new("kpi", cause))),
            }
        }
        Ok(())
    }

    async fn conversions(&mut self, kpi: &KpiName) -> Result<()> {
        let definition = &self.experiment.definition;
        let family = self
            .source
            .family(definition, &Series::of(definition, Some(kpi)))
            .await?;
        let converters = self
            .assignments
            .conversions(kpi, &family, &mut self.repairs);
        if converters.is_empty() {
            return Ok(());
        }
        match self.experiment.observed.add_conversion(kpi, Metric::Rate) {
            Ok(id) => self.date(converters, Some(id)).await?,
            Err(cause) => self.repairs.push(Repair::Kpi(kpi.to_string(), cause)),
        }
        Ok(())
    }

    async fn date(&mut self, mut dating: Dating<'_>, kpi: Option<KpiId>) -> Result<()> {
        let name = kpi.map(|kpi| &self.experiment.observed.kpi(kpi).name);
        let series = Series::of(&self.experiment.definition, name);
        let days = self.source.days(&series).await?;
        self.announce(
            &format!("days of {}", name.map_or("participation", |name| name)),
            days.len() as u64,
        );
        for day in days {
            dating.add_day(
                day,
                &self.source.on_day(&series, day).await?,
                kpi,
                &mut self.packer,
            );
            self.progress.inc(1);
        }
        for (oddity, clients) in dating.finish(kpi, &mut self.packer) {
            self.repairs.count(name, oddity, clients);
        }
        Ok(())
    }

    async fn publish(self, next_id: u32) -> Result<Repairs> {
        self.announce("rollups", 1);
        self.incoming
            .publish(&self.experiment, self.packer, next_id)
            .await?;
        Ok(self.repairs)
    }
}
