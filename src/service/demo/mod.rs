//! Simulated experiments for `--demo`. They are seeded, and arrive through the ordinary tracking path.

mod stories;

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rand_distr::{Distribution, Exp1, StandardNormal};

use self::stories::{REVENUE, STORIES, Step, Story};
use super::error::Error;
use super::tracking::{Arrival, Intent, Policy, Request};
use super::{Actor, Services};
use crate::model::assignment::choose;
use crate::model::definition::{Definition, Direction, KpiSettings, Metric, Role};
use crate::model::event::{EventTime, TrackedEvent};
use crate::model::library::LibraryKpi;
use crate::model::name::{ClientId, KpiName};
use crate::model::time::{Timestamp, WrittenTime};

/// The experiment of the example shop.
pub const SHOP: &str = "shop-headline";

const DAY: i64 = 86_400;
const VISITS_AT_ONCE: usize = 4000;

/// One simulated client's exposure, and what they did after it.
struct Visit {
    exposure: Request,
    events: Vec<TrackedEvent>,
}

/// Leaves a store that has any experiment as it is.
pub async fn fill(services: &Services, policy: &Policy) -> anyhow::Result<()> {
    if !services.experiments.all().await?.is_empty() {
        tracing::info!("the store is not empty, so the demo adds nothing to it");
        return Ok(());
    }
    let policy = Policy {
        enabled: true,
        timeout: Duration::from_secs(120),
        ..policy.clone()
    };
    let tracker = services.tracking.tracker(Arc::new(policy));
    let now = Timestamp::now().epoch();
    let mut visitors = 0..0;
    for (seed, story) in (1..).zip(STORIES) {
        // An event counts in every experiment, so each story has visitors of its own.
        visitors = visitors.end..visitors.end + story.clients;
        let definition = story.definition(tracker.policy());
        let start = now - story.days * DAY;
        if !create(services, definition.clone(), Timestamp::from_epoch(start)).await? {
            // Another node is filling the store too.
            continue;
        }
        if seed == 1 {
            share_revenue(services).await?;
        }
        let mut random = StdRng::seed_from_u64(seed);
        let visits: Vec<_> = (0..story.clients)
            .map(|place| story.visit(&definition, visitors.start, place, start, &mut random))
            .collect();
        for visits in visits.chunks(VISITS_AT_ONCE) {
            let exposures = visits.iter().map(|visit| visit.exposure.clone());
            try_join_all(exposures.map(|exposure| tracker.track(exposure))).await?;
            let events = visits.iter().flat_map(|visit| visit.events.clone());
            try_join_all(events.map(|event| tracker.track_event(event))).await?;
        }
    }
    Ok(())
}

/// Creates the shop's experiment, unless it exists.
pub async fn open_shop(services: &Services, policy: &Policy) -> Result<(), Error> {
    let alternatives = vec![name("plain"), name("promise")];
    let kpis = [kpi(REVENUE, Role::Primary), kpi("cart", Role::Secondary)];
    let definition = Definition {
        description: "The headline of the example shop. Its participants are you.".into(),
        project: Some(name("shop")),
        kpis: kpis.into_iter().collect(),
        ..Definition::new(name(SHOP), alternatives, policy.timezone.clone())
    };
    create(services, definition, Timestamp::now()).await?;
    Ok(())
}

/// Says whether the name was free.
async fn create(services: &Services, definition: Definition, at: Timestamp) -> Result<bool, Error> {
    let experiments = &services.experiments;
    match experiments
        .create_at(&Actor::CommandLine, definition, at)
        .await
    {
        Ok(_) => Ok(true),
        Err(Error::NameTaken(_)) => Ok(false),
        Err(error) => Err(error),
    }
}

async fn share_revenue(services: &Services) -> Result<(), Error> {
    let library = &services.library;
    if library.find(&name(REVENUE)).await?.is_none() {
        let shared = LibraryKpi {
            settings: revenue(),
            description: "The total of a participant's purchases.".into(),
            default: false,
        };
        library
            .put(&Actor::CommandLine, &name(REVENUE), shared, None)
            .await?;
    }
    Ok(())
}

fn revenue() -> KpiSettings {
    KpiSettings {
        event: Some(name("purchase")),
        metric: Some(Metric::Value),
        ..KpiSettings::default()
    }
}

fn kpi(kpi: &str, role: Role) -> (KpiName, KpiSettings) {
    let mut settings = match kpi {
        REVENUE => revenue(),
        _ => KpiSettings::default(),
    };
    settings.role = Some(role);
    if role == Role::Guardrail {
        settings.direction = Direction::Lower;
    }
    (name(kpi), settings)
}

fn name<T: FromStr>(text: &str) -> T {
    text.parse().ok().expect("the demo's names follow the rule")
}

impl Story {
    fn definition(&self, policy: &Policy) -> Definition {
        let alternatives = self.alternatives.iter().map(|text| name(text)).collect();
        Definition {
            description: format!("**Simulated data.** {}", self.description),
            project: Some(name(self.project)),
            tags: vec![name("simulated")],
            kpis: self
                .steps
                .iter()
                .map(|step| kpi(step.kpi, step.role))
                .collect(),
            ..Definition::new(name(self.name), alternatives, policy.timezone.clone())
        }
    }

    /// Visitors are numbered from `first_number`, and `place` is this one's turn among them.
    fn visit(
        &self,
        definition: &Definition,
        first_number: i64,
        place: i64,
        start: i64,
        random: &mut StdRng,
    ) -> Visit {
        let number = first_number + place;
        let visitor: ClientId = name(&format!("visitor-{number}"));
        let arm = choose(definition, None, &visitor).map_or(0, |arm| arm.index());
        let length = self.days * DAY;
        // Traffic swells and ebbs over each week.
        let share = (place as f64 + random.random::<f64>()) / self.clients as f64;
        let swell =
            (share * self.days as f64 / 7.0 * std::f64::consts::TAU).sin() * 0.3 * DAY as f64;
        let mut second = (share * length as f64 + swell) as i64;
        let at = |second| Timestamp::from_epoch(start + second);

        let mut pick = |values: &[&str]| name(values[random.random_range(0..values.len())]);
        let attributes = vec![
            (
                name("country"),
                pick(&["US", "US", "US", "DE", "DE", "GB", "SE", "BR"]),
            ),
            (
                name("device"),
                pick(&["mobile", "mobile", "mobile", "desktop", "desktop", "tablet"]),
            ),
        ];
        let exposure = Request {
            experiment: definition.name.clone(),
            client: visitor.clone(),
            anonymous: None,
            trusted: true,
            intent: Intent::Participate(Arrival {
                time: Some(WrittenTime::Instant(at(second))),
                attributes,
                ..Arrival::default()
            }),
        };
        let mut events = Vec::new();
        for step in self.steps {
            let (wait, size): (f64, f64) = (Exp1.sample(random), StandardNormal.sample(random));
            second += (wait * wait * 3.0 * 3600.0) as i64;
            if !random.random_bool(step.chances[arm]) || second > length {
                break;
            }
            events.push(step.event(&visitor, at(second), size));
        }
        if number % 3 == 0 {
            log_in(&mut events, &name(&format!("user-{number}")));
        }
        Visit { exposure, events }
    }
}

/// The visitor logs in at their first event. The later ones know only the user, as a payment's webhook does.
fn log_in(events: &mut [TrackedEvent], user: &ClientId) {
    if let Some(first) = events.first_mut() {
        first.anonymous = Some(first.client.clone());
    }
    for event in events {
        event.client = user.clone();
    }
}

impl Step {
    /// `size` is a standard normal draw, for the value.
    fn event(&self, visitor: &ClientId, at: Timestamp, size: f64) -> TrackedEvent {
        let (kpi, settings) = kpi(self.kpi, self.role);
        TrackedEvent {
            client: visitor.clone(),
            anonymous: None,
            name: settings.event.unwrap_or(kpi),
            time: EventTime::Given(at),
            value: self
                .value
                .map(|median| (median * (0.6 * size).exp() * 100.0).round() / 100.0),
            id: None,
            properties: Vec::new(),
            public: false,
            everywhere: false,
        }
    }
}
