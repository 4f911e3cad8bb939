//! What the OpenAPI document says of the model's own types, which know nothing of it.

use serde::Serialize;
use serde_json::json;
use utoipa::openapi::schema::{KnownFormat, ObjectBuilder, SchemaFormat, Type};
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

use crate::model::condition::Condition;
use crate::model::definition::{Direction, Metric, Role, Status, Stopping};
use crate::model::edit::{HistoryAction, HistoryEntry};
use crate::model::experiment::Origin;
use crate::model::name::{
    AlternativeName, AttributeName, AttributeValue, ChunkKey, ClientId, EventId, ExperimentName,
    KeyName, KpiName, Label, LayerName, ProjectName,
};
use crate::model::scope::Scope;
use crate::model::time::{DateOrder, Day, Granularity, Timestamp, Zone};

/// Gives a type a schema under its own name.
macro_rules! schema {
    ($type:ident, $schema:expr) => {
        impl PartialSchema for $type {
            fn schema() -> RefOr<Schema> {
                $schema.into()
            }
        }

        impl ToSchema for $type {}
    };
}

/// Gives an enum the schema of its variants' words. It does not compile while a variant is left out.
macro_rules! choice {
    ($type:ident, [$($variant:ident),+], $description:expr) => {
        const _: fn($type) = |($($type::$variant)|+)| ();
        schema!($type, one_of(&[$($type::$variant),+]).description::<&str>($description));
    };
}

fn text(description: &str) -> ObjectBuilder {
    ObjectBuilder::new()
        .schema_type(Type::String)
        .description(Some(description))
}

fn formatted(format: KnownFormat, description: &str) -> ObjectBuilder {
    text(description).format(Some(SchemaFormat::KnownFormat(format)))
}

fn one_of(variants: &[impl Serialize]) -> ObjectBuilder {
    let words = variants.iter().map(|variant| json!(variant));
    ObjectBuilder::new()
        .schema_type(Type::String)
        .enum_values(Some(words))
}

const A_NAME: &str = "Follows the rule for an experiment's name.";
const ANY_TEXT: &str = "Any text of 1 to 256 bytes.";

schema!(KeyName, text(A_NAME));
choice!(Scope, [Read, Export, Write, Track, Admin], None);
schema!(
    ExperimentName,
    text(
        "1 to 128 bytes, first a letter or digit, without control characters or any of `: / { }`."
    )
);
schema!(
    AlternativeName,
    text(
        "Follows the rule for an experiment's name. One from a file may also hold `/`, and start with a sign other than `_`."
    )
);
schema!(
    KpiName,
    text("Follows the rule for an experiment's name; the unnamed KPI is `_default`.")
);
schema!(AttributeName, text(A_NAME));
schema!(ProjectName, text(A_NAME));
schema!(LayerName, text(A_NAME));
schema!(
    ChunkKey,
    text("What the user calls one part of their delivered data, such as `2026-01`.")
);
schema!(ClientId, text(ANY_TEXT));
schema!(AttributeValue, text(ANY_TEXT));
schema!(
    Label,
    text("An owner or a tag: any text of 1 to 256 bytes.")
);
schema!(
    EventId,
    text("The caller's name for one conversion: any text of 1 to 256 bytes.")
);
schema!(
    Day,
    formatted(
        KnownFormat::Date,
        "A calendar day from 1971 to 2099, written `2026-01-28`."
    )
);
schema!(
    Timestamp,
    formatted(
        KnownFormat::DateTime,
        "An instant to the second, written as RFC 3339 in UTC."
    )
);

choice!(Status, [Draft, Running, Paused, Archived], None);
choice!(
    Stopping,
    [Sequential, Planned, Fixed],
    Some(
        "`sequential` may be looked at any time. So may `planned`, which also ends at `planned_size` with a final\n\
          test, and so needs far fewer participants. `fixed` may be looked at once, at the end."
    )
);
choice!(Role, [Primary, Secondary, Guardrail], None);
choice!(Direction, [Higher, Lower], Some("Which way is better."));
choice!(
    Metric,
    [Rate, Value, Count, ValuePerConversion, Ratio, Quantile],
    Some(
        "What decides: the share who convert, the value or the events per participant, the mean value of an event,\n\
          one event's total over another's, or a quantile of the events' values."
    )
);
choice!(
    Origin,
    [Live, Import],
    Some("Where an experiment's participants come from.")
);
choice!(
    HistoryAction,
    [Created, Edited, Reset, Delivered, Removed],
    None
);
choice!(
    Granularity,
    [Day, Week, Month, Year],
    Some("How long the periods of a series are.")
);
choice!(
    DateOrder,
    [MonthFirst, DayFirst],
    Some("How to read `01/02/2024`.")
);

/// Gives each type the schema of its namesake in [`shapes`].
macro_rules! shaped {
    ($($type:ident),+) => {$(
        impl PartialSchema for $type {
            fn schema() -> RefOr<Schema> {
                shapes::$type::schema()
            }
        }

        impl ToSchema for $type {
            fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
                shapes::$type::schemas(schemas);
            }
        }
    )+};
}

shaped!(Zone, Condition, HistoryEntry);

/// Types that exist only to derive a schema from.
#[expect(dead_code)]
mod shapes {
    use std::collections::BTreeMap;

    use serde_json::Value;
    use utoipa::ToSchema;

    use crate::model::edit::HistoryAction;
    use crate::model::name::{AttributeName, AttributeValue};
    use crate::model::time::Timestamp;

    /// An IANA time zone, such as `Europe/Stockholm`.
    #[derive(ToSchema)]
    #[schema(example = "Europe/Stockholm")]
    pub struct Zone(String);

    /// Entries that must all hold: `{"country": ["SE", "NO"], "plan": {"not": ["free"]}, "age": {"gte": 18}}`.
    #[derive(ToSchema)]
    pub struct Condition(BTreeMap<AttributeName, Requirement>);

    /// What a condition asks of one value.
    #[derive(serde::Serialize, ToSchema)]
    #[serde(untagged)]
    pub enum Requirement {
        OneOf(Vec<AttributeValue>),
        Within(Bounds),
    }

    /// A missing value passes `not`, and fails the others.
    #[derive(Default, serde::Serialize, ToSchema)]
    #[serde(default, deny_unknown_fields)]
    pub struct Bounds {
        #[serde(skip_serializing_if = "Option::is_none")]
        not: Option<Vec<AttributeValue>>,
        /// The value, read as a number, is at least this.
        #[serde(skip_serializing_if = "Option::is_none")]
        gte: Option<f64>,
        /// The value, read as a number, is at most this.
        #[serde(skip_serializing_if = "Option::is_none")]
        lte: Option<f64>,
    }

    #[derive(ToSchema)]
    pub struct HistoryEntry {
        at: Timestamp,
        /// Who made the change. Null for one from before names were kept.
        actor: Option<String>,
        action: HistoryAction,
        changes: Vec<Change>,
        /// The report as it stood before a reset, or the choice of a winner. It keeps the form that it had then.
        #[schema(value_type = Option<Object>, nullable = false)]
        report: Option<Value>,
    }

    #[derive(ToSchema)]
    pub struct Change {
        /// A path such as `kpis.refund.direction`.
        field: String,
        old: Value,
        new: Value,
    }
}
