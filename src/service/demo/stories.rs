//! What happens in each simulated experiment.

use crate::model::definition::Role;

/// The KPI that the stories share through the library. Every other step tracks an event of its KPI's name.
pub const REVENUE: &str = "revenue";

pub struct Story {
    pub name: &'static str,
    pub project: &'static str,
    pub description: &'static str,
    pub alternatives: &'static [&'static str],
    pub days: i64,
    pub clients: i64,
    /// A funnel: a client who misses one step takes none after it.
    pub steps: &'static [Step],
}

pub struct Step {
    pub kpi: &'static str,
    pub role: Role,
    /// By alternative.
    pub chances: &'static [f64],
    /// The median value, if it has one.
    pub value: Option<f64>,
}

pub const STORIES: &[Story] = &[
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
                kpi: REVENUE,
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
                kpi: REVENUE,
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
