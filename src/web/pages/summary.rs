//! What the list says of each experiment, worked out so that a large one does not hold up the page.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};

use super::failure::Failure;
use crate::analysis::{Periods, Report};
use crate::model::experiment::Experiment;
use crate::model::id::ETag;
use crate::model::limits;
use crate::model::name::ExperimentName;
use crate::model::slice::Slice;
use crate::model::time::Granularity;
use crate::service::error::{Error, Result};
use crate::service::reports::Reports;
use crate::view::advice::Advice;
use crate::view::traffic::Sparkline;

/// How long the list waits for reports. Those that take longer finish for its next reader.
const LONGEST_WAIT: Duration = Duration::from_millis(400);
/// Reports at a time: the small ones pass a large one, and tracking keeps most of the processors.
const REPORTS_AT_ONCE: usize = 2;
/// A report that outlasted that wait is not made again until this many times as long has passed.
const REST: u32 = 20;

#[derive(Clone)]
pub struct Summary {
    pub advice: Advice,
    pub participants: Option<u64>,
    pub sparkline: Option<Sparkline>,
}

/// The latest summary of each experiment.
pub struct Summaries {
    slots: Mutex<HashMap<ExperimentName, watch::Receiver<Slot>>>,
    turns: Arc<Semaphore>,
}

/// Its sender lives for as long as a report is being made.
#[derive(Clone)]
struct Slot {
    /// A summary of other settings, or from before a reset, would mislead.
    etag: ETag,
    summary: Option<Summary>,
    rests_until: Instant,
}

impl Default for Summaries {
    fn default() -> Self {
        Self {
            slots: Mutex::default(),
            turns: Semaphore::new(REPORTS_AT_ONCE).into(),
        }
    }
}

impl Summaries {
    /// Each experiment's summary, and whether it is from an earlier visit.
    pub async fn of(&self, reports: &Reports, experiments: &[&Experiment]) -> Vec<(Summary, bool)> {
        let deadline = (Instant::now() + LONGEST_WAIT).into();
        let slots: Vec<_> = experiments
            .iter()
            .map(|experiment| self.refresh(reports, experiment))
            .collect();
        let mut summaries = Vec::new();
        for mut slot in slots {
            let is_fresh = matches!(
                tokio::time::timeout_at(deadline, slot.changed()).await,
                Ok(Ok(()))
            );
            summaries.push((
                slot.borrow()
                    .summary
                    .clone()
                    .unwrap_or_else(Summary::pending),
                !is_fresh,
            ));
        }
        summaries
    }

    /// Starts a report unless one is under way or resting. The slot changes when it is done.
    fn refresh(&self, reports: &Reports, experiment: &Experiment) -> watch::Receiver<Slot> {
        let mut slots = self.slots.lock();
        // Only deleted experiments can make them this many.
        if slots.len() > limits::EXPERIMENTS {
            slots.clear();
        }
        let mut slot = Slot {
            etag: experiment.etag,
            summary: None,
            rests_until: Instant::now(),
        };
        if let Some(last) = slots
            .get_mut(experiment.name())
            .filter(|last| last.borrow().etag == experiment.etag)
        {
            slot = last.borrow_and_update().clone();
            if last.has_changed().is_ok() || Instant::now() < slot.rests_until {
                return last.clone();
            }
        }
        let (sender, receiver) = watch::channel(slot);
        slots.insert(experiment.name().clone(), receiver.clone());
        let reports = reports.clone();
        let experiment = experiment.clone();
        let turns = self.turns.clone();
        actix_web::rt::spawn(async move {
            let _turn = turns.acquire().await;
            let started = Instant::now();
            let report = reports
                .report(
                    experiment.name(),
                    &Slice::default(),
                    Periods::at_least(Granularity::Day),
                )
                .await;
            let rest = if started.elapsed() > LONGEST_WAIT {
                started.elapsed() * REST
            } else {
                Duration::ZERO
            };
            let summary = Some(Summary::new(report));
            sender.send_replace(Slot {
                etag: experiment.etag,
                summary,
                rests_until: Instant::now() + rest,
            });
        });
        receiver
    }
}

impl Summary {
    fn new(report: Result<Report>) -> Self {
        match report {
            Ok(report) => Self {
                advice: Advice::of(&report).unwrap_or(Self::pending().advice),
                participants: Some(report.participants),
                sparkline: Sparkline::new(&report.alternatives),
            },
            Err(error) => Self::unreadable(error),
        }
    }

    pub fn unreadable(error: Error) -> Self {
        Self::saying("warn", "Cannot be read", Failure::from(error).message)
    }

    fn pending() -> Self {
        Self::saying(
            "open",
            "Still counting",
            "Open it, or reload in a moment.".into(),
        )
    }

    fn saying(tone: &'static str, headline: &str, grounds: String) -> Self {
        Self {
            advice: Advice {
                tone,
                headline: headline.into(),
                grounds,
            },
            participants: None,
            sparkline: None,
        }
    }
}
