//! Simulated experiments for `--demo`. They are seeded, and arrive through the ordinary tracking path.

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rand_distr::{Distribution, Exp1, StandardNormal};

use super::error::Error;
use super::tracking::{Arrival, Goal, Intent, Policy, Request};
use super::{Actor, Services};
use crate::model::assignment::choose;
use crate::model::definition::{Definition, Direction, KpiSettings, Role};
use crate::model::name::ClientId;
use crate::model::time::{Timestamp, WrittenTime};

const DAY: i64 = 86_400;
const REQUESTS_AT_ONCE: usize = 5000;

struct Story {
    name: &'static str,
    project: &'static str,
    description: &'static str,
    alternatives: &'static [&'static str],
    days: i64,
    clients: i64,
    /// A funnel: a client who misses one step takes none after it.
    steps: &'static [Step],
}

struct Step {
    kpi: &'static str,
    role: Role,
    /// By alternative.
    chances: &'static [f64],
    /// The median value, if it has one.
    value: Option<f64>,
}

const STORIES: &[Story] = &[
    Story {
        name: "demo-checkout",
        project: "shop",
        description: "Does a shorter checkout bring in more revenue?",
        alternatives: &["three-steps", "one-page", "express"],
        days: 35,
        clients: 24_000,
        steps: &[
            Step {
                kpi: "cart",
                role: Role::Secondary,
                chances: &[0.30, 0.33, 0.30],
                value: None,
            },
            Step {
                kpi: "revenue",
                role: Role::Primary,
                chances: &[0.30, 0.37, 0.31],
                value: Some(48.0),
            },
            Step {
                kpi: "refund",
                role: Role::Guardrail,
                chances: &[0.08, 0.06, 0.08],
                value: None,
            },
        ],
    },
    Story {
        name: "demo-pricing-page",
        project: "growth",
        description: "Which plan should the pricing page lead with?",
        alternatives: &["monthly-first", "yearly-first", "side-by-side"],
        days: 21,
        clients: 6000,
        steps: &[
            Step {
                kpi: "trial",
                role: Role::Primary,
                chances: &[0.11, 0.12, 0.11],
                value: None,
            },
            Step {
                kpi: "revenue",
                role: Role::Secondary,
                chances: &[0.40, 0.36, 0.40],
                value: Some(90.0),
            },
        ],
    },
    Story {
        name: "demo-signup-popup",
        project: "growth",
        description: "Does a popup on the first visit win more sign-ups than the link in the header?",
        alternatives: &["header-link", "popup"],
        days: 28,
        clients: 8000,
        steps: &[Step {
            kpi: "signup",
            role: Role::Primary,
            chances: &[0.14, 0.10],
            value: None,
        }],
    },
];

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
    for (seed, story) in (1..).zip(STORIES) {
        let definition = story.definition(tracker.policy());
        let start = now - story.days * DAY;
        let created_at = Timestamp::from_epoch(start);
        match services
            .experiments
            .create_at(&Actor::CommandLine, definition.clone(), created_at)
            .await
        {
            Ok(_) => {}
            // Another node is filling the store too.
            Err(Error::NameTaken(_)) => continue,
            Err(error) => return Err(error.into()),
        }
        let mut random = StdRng::seed_from_u64(seed);
        let requests: Vec<_> = (0..story.clients)
            .flat_map(|number| story.visit(&definition, number, start, &mut random))
            .collect();
        for requests in requests.chunks(REQUESTS_AT_ONCE) {
            try_join_all(
                requests
                    .iter()
                    .map(|request| tracker.track(request.clone())),
            )
            .await?;
        }
    }
    Ok(())
}

fn name<T: FromStr>(text: &str) -> T {
    text.parse().ok().expect("the demo's names follow the rule")
}

impl Story {
    fn definition(&self, policy: &Policy) -> Definition {
        let alternatives = self.alternatives.iter().map(|text| name(text)).collect();
        let settings = |step: &Step| {
            let direction = if step.role == Role::Guardrail {
                Direction::Lower
            } else {
                Direction::Higher
            };
            (
                name(step.kpi),
                KpiSettings {
                    role: Some(step.role),
                    direction,
                    ..KpiSettings::default()
                },
            )
        };
        Definition {
            description: format!("**Simulated data.** {}", self.description),
            project: Some(name(self.project)),
            tags: vec![name("simulated")],
            kpis: self.steps.iter().map(settings).collect(),
            ..Definition::new(name(self.name), alternatives, policy.timezone.clone())
        }
    }

    /// One client's exposure and conversions.
    fn visit(
        &self,
        definition: &Definition,
        number: i64,
        start: i64,
        random: &mut StdRng,
    ) -> Vec<Request> {
        let client: ClientId = name(&format!("visitor-{number}"));
        let arm = choose(definition, None, &client).map_or(0, |arm| arm.index());
        let length = self.days * DAY;
        // Traffic swells and ebbs over each week.
        let share = (number as f64 + random.random::<f64>()) / self.clients as f64;
        let swell =
            (share * self.days as f64 / 7.0 * std::f64::consts::TAU).sin() * 0.3 * DAY as f64;
        let mut second = (share * length as f64 + swell) as i64;
        let at = |second| Some(WrittenTime::Instant(Timestamp::from_epoch(start + second)));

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
        let mut intents = vec![Intent::Participate(Arrival {
            time: at(second),
            attributes,
            ..Arrival::default()
        })];
        for step in self.steps {
            let (wait, size): (f64, f64) = (Exp1.sample(random), StandardNormal.sample(random));
            second += (wait * wait * 3.0 * 3600.0) as i64;
            if !random.random_bool(step.chances[arm]) || second > length {
                break;
            }
            let value = step
                .value
                .map(|median| (median * (0.6 * size).exp() * 100.0).round() / 100.0);
            intents.push(Intent::Convert(Goal {
                kpi: name(step.kpi),
                value,
                event: None,
                time: at(second),
                age_seconds: 0,
            }));
        }
        let request = |intent| Request {
            experiment: definition.name.clone(),
            client: client.clone(),
            anonymous: None,
            trusted: true,
            intent,
        };
        intents.into_iter().map(request).collect()
    }
}
