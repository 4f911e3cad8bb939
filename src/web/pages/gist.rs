//! What the list says of each experiment, worked out so that a large one does not hold up the page.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};

use super::failure::Failure;
use crate::analysis::{Periods, Report};
use crate::model::experiment::Experiment;
use crate::model::limits;
use crate::model::name::ExperimentName;
use crate::model::slice::Slice;
use crate::model::time::Granularity;
use crate::model::token::Token;
use crate::service::Engine;
use crate::service::error::{Error, Result};
use crate::view::advice::Advice;
use crate::view::plots::Sparkline;

/// How long the list waits for reports. Those that take longer finish for its next reader.
const PATIENCE: Duration = Duration::from_millis(400);
/// Reports at a time: the small ones pass a large one, and tracking keeps most of the processors.
const LANES: usize = 2;
/// A report that outlasted the patience is not made again until this many times as long has passed.
const REST: u32 = 20;

#[derive(Clone)]
pub struct Gist {
    pub advice: Advice,
    pub participants: Option<u64>,
    pub sparkline: Option<Sparkline>,
}

/// The latest gist of each experiment.
pub struct Gists {
    slots: Mutex<HashMap<ExperimentName, watch::Receiver<Slot>>>,
    lanes: Arc<Semaphore>,
}

/// Its sender lives for as long as a report is being made.
#[derive(Clone)]
struct Slot {
    /// A gist of other settings, or from before a reset, would mislead.
    etag: Token,
    gist: Option<Gist>,
    rests_until: Instant,
}

impl Default for Gists {
    fn default() -> Self {
        Self { slots: Mutex::default(), lanes: Semaphore::new(LANES).into() }
    }
}

impl Gists {
    /// Each experiment's gist, and whether it is from an earlier visit.
    pub async fn of(&self, engine: &Engine, experiments: &[&Experiment]) -> Vec<(Gist, bool)> {
        let deadline = (Instant::now() + PATIENCE).into();
        let slots: Vec<_> = experiments.iter().map(|experiment| self.refresh(engine, experiment)).collect();
        let mut gists = Vec::new();
        for mut slot in slots {
            let is_fresh = matches!(tokio::time::timeout_at(deadline, slot.changed()).await, Ok(Ok(())));
            gists.push((slot.borrow().gist.clone().unwrap_or_else(Gist::pending), !is_fresh));
        }
        gists
    }

    /// Starts a report unless one is under way or resting. The slot changes when it is done.
    fn refresh(&self, engine: &Engine, experiment: &Experiment) -> watch::Receiver<Slot> {
        let mut slots = self.slots.lock();
        // Only deleted experiments can make them this many.
        if slots.len() > limits::EXPERIMENTS {
            slots.clear();
        }
        let mut slot = Slot { etag: experiment.etag, gist: None, rests_until: Instant::now() };
        if let Some(last) =
            slots.get_mut(experiment.name()).filter(|last| last.borrow().etag == experiment.etag)
        {
            slot = last.borrow_and_update().clone();
            if last.has_changed().is_ok() || Instant::now() < slot.rests_until {
                return last.clone();
            }
        }
        let (sender, receiver) = watch::channel(slot);
        slots.insert(experiment.name().clone(), receiver.clone());
        let (engine, experiment, lanes) = (engine.clone(), experiment.clone(), self.lanes.clone());
        actix_web::rt::spawn(async move {
            let _lane = lanes.acquire().await;
            let started = Instant::now();
            let report = engine
                .report(experiment.name(), &Slice::default(), Periods::at_least(Granularity::Day))
                .await;
            let rest = if started.elapsed() > PATIENCE { started.elapsed() * REST } else { Duration::ZERO };
            let gist = Some(Gist::new(report));
            sender.send_replace(Slot { etag: experiment.etag, gist, rests_until: Instant::now() + rest });
        });
        receiver
    }
}

impl Gist {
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
        Self::saying("open", "Still counting", "Open it, or reload in a moment.".into())
    }

    fn saying(tone: &'static str, headline: &str, grounds: String) -> Self {
        Self {
            advice: Advice { tone, headline: headline.into(), grounds },
            participants: None,
            sparkline: None,
        }
    }
}
