//! Every setting of an experiment and of a KPI, as people see it: its label, its hint and its kind.
//!
//! Forms, merging, History and refusals all work from these tables, so a new setting needs a row here
//! and a place in its form's template.

pub mod changes;
pub mod condition;
pub mod entries;
pub mod field;
pub mod refusals;

use super::fields::Choices;

pub struct Setting {
    /// Its name in the API's JSON.
    pub key: &'static str,
    /// Its name in a form.
    pub field: &'static str,
    pub label: &'static str,
    pub hint: &'static str,
    pub kind: Kind,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Text,
    /// Text, with the id of the page's list of suggestions.
    Name(&'static str),
    /// Markdown.
    Prose,
    /// Separated by commas.
    List,
    Whole,
    Number,
    Hours,
    /// A share that is typed as a percentage, with its rule and the words for that.
    Percent(fn(f64) -> bool, &'static str),
    /// The first choice is the default.
    Menu(Choices),
    /// A menu of `true` and `false`.
    Flag(Choices),
    /// With the word for what it tests.
    Condition(&'static str),
    Alternatives,
}

const fn setting(key: &'static str, label: &'static str, kind: Kind) -> Setting {
    Setting {
        key,
        field: key,
        label,
        hint: "",
        kind,
    }
}

impl Setting {
    const fn hint(self, hint: &'static str) -> Self {
        Self { hint, ..self }
    }

    const fn typed_as(self, field: &'static str) -> Self {
        Self { field, ..self }
    }
}

pub type Settings = &'static [Setting];

pub fn find(settings: Settings, key: &str) -> Option<&'static Setting> {
    settings.iter().find(|setting| setting.key == key)
}

pub const STOPPING: Choices = &[
    ("", "Planned if it has a size, else sequential"),
    ("planned", "Planned: look at any time, end at the size"),
    ("sequential", "Sequential: look at any time, with no end"),
    ("fixed", "Fixed: look once, at the end"),
];

pub const TRAFFIC: Setting = setting(
    "traffic_fraction",
    "Traffic",
    Kind::Percent(
        |share| share > 0.0 && share <= 1.0,
        "must be above 0 and at most 100 percent; to let nobody in, pause",
    ),
)
.typed_as("traffic")
.hint("The share of new clients who take part. If empty, requests may set it.");

pub const LEARNED: Setting = setting("learned", "What we learned", Kind::Prose)
    .hint("For whoever searches for this in a year. Markdown works.");

pub const EXPERIMENT: Settings = &[
    setting("description", "Description", Kind::Prose)
        .hint("The hypothesis, and what each alternative shows. Markdown works."),
    LEARNED,
    setting("project", "Project", Kind::Text),
    setting("owner", "Owner", Kind::Text),
    setting("tags", "Tags", Kind::List).hint("Separated by commas."),
    setting("alternatives", "Alternatives", Kind::Alternatives).typed_as("alternative"),
    TRAFFIC,
    setting(
        "readmit",
        "Clients who were left out",
        Kind::Flag(&[
            ("true", "Get in when traffic is raised"),
            ("false", "Stay out for good"),
        ]),
    ),
    setting("audience", "Audience", Kind::Condition("Attribute")),
    setting("layer", "Layer", Kind::Name("layers"))
        .hint("Experiments of one layer never share a client."),
    setting(
        "layer_share",
        "Layer share",
        Kind::Percent(
            |share| (0.0001..=1.0).contains(&share),
            "must be from 0.01 to 100 percent",
        ),
    )
    .hint("If empty, the whole layer."),
    setting("holdout", "Holdout", Kind::Name("holdouts"))
        .hint("An experiment of two alternatives. Clients in its first always get control here."),
    setting("unit", "Randomise by", Kind::Text)
        .hint("An attribute, such as account, whose clients all get one alternative."),
    setting("planned_size", "Planned participants", Kind::Whole)
        .hint("All alternatives together. Leave it empty to run without an end."),
    setting("stopping", "Stopping", Kind::Menu(STOPPING)),
    setting("exclude", "Exclusion", Kind::Condition("Attribute")),
    setting("attributes", "Context fields to keep", Kind::List)
        .hint("Separated by commas. They become attributes. Other clients need nothing here."),
    setting(
        "client_side",
        "Who sees it in the list of all flags",
        Kind::Flag(&[
            ("false", "Only trusted callers"),
            ("true", "Anyone, as web providers need"),
        ]),
    ),
];

/// What the library says of a KPI, beside its settings.
pub const LIBRARY: Settings = &[
    setting("description", "Description", Kind::Prose),
    setting(
        "default",
        "Add it to",
        Kind::Flag(&[
            ("false", "Experiments that name it"),
            ("true", "Every new experiment"),
        ]),
    ),
];

pub const KPI: Settings = &[
    setting(
        "role",
        "Role",
        Kind::Menu(&[
            ("", "Automatic"),
            ("primary", "Primary"),
            ("guardrail", "Guardrail"),
            ("secondary", "Secondary"),
        ]),
    ),
    setting(
        "direction",
        "Better is",
        Kind::Menu(&[("higher", "Higher"), ("lower", "Lower")]),
    ),
    setting(
        "metric",
        "Judge on",
        Kind::Menu(&[
            ("", "Automatic"),
            ("rate", "Share who convert"),
            ("value", "Value per participant"),
            ("count", "Events per participant"),
            ("value_per_conversion", "Average value of an event"),
            ("quantile", "A percentile of the values"),
            ("ratio", "Ratio to another event"),
        ]),
    ),
    setting("per", "Divided by", Kind::Name("events"))
        .hint("Another event, such as view. Each adds its value, or 1."),
    setting(
        "quantile",
        "Percentile",
        Kind::Percent(
            // Below 1, this is more likely the API's 0.95.
            |share| (0.01..1.0).contains(&share),
            "must be from 1 to below 100, such as 95",
        ),
    )
    .hint("50 is the median, and 95 the slow or large end."),
    setting("event", "Event", Kind::Name("events")).hint("If it is not the KPI's own name."),
    setting("where", "Filter", Kind::Condition("Property")),
    setting("minus", "Take off", Kind::Name("events"))
        .hint("An event, such as refund, whose values are subtracted."),
    setting("window_hours", "Window", Kind::Hours)
        .typed_as("window")
        .hint("Counts only this long from first exposure."),
    setting("after_hours", "Window opens after", Kind::Hours)
        .hint("For retention. Week 2 is 168, with a window of 336."),
    setting(
        "cap",
        "Cap",
        Kind::Percent(
            // Below the median, this is more likely the API's 0.99 than the 1st percentile.
            |share| (0.5..1.0).contains(&share),
            "must be a percentile from 50 to below 100, such as 99",
        ),
    )
    .hint("99 limits the largest 1% of totals, so that one huge order cannot decide."),
    setting(
        "margin",
        "Margin",
        Kind::Percent(
            |share| share > 0.0 && share < 1.0,
            "must be a percentage between 0 and 100, such as 1",
        ),
    )
    .hint("The harm that you can accept. 1 lets a 5% rate fall to 4.95%."),
    setting("max_value", "Largest value", Kind::Number).hint("Larger conversions are left out."),
    setting(
        "trusted_only",
        "Count conversions from",
        Kind::Flag(&[("false", "Anyone"), ("true", "Trusted callers only")]),
    ),
    setting(
        "tracking_checked",
        "Broken tracking",
        Kind::Flag(&[
            ("false", "Watch for it"),
            ("true", "Checked: trust the counts"),
        ]),
    ),
];
