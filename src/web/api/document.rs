//! An experiment as the API shows it, and the bodies that create and change one.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::definition::DefinitionBody;
use super::extract::typed;
use super::openapi::entries;
use crate::model::Invalid;
use crate::model::definition::{Definition, Stopping, require};
use crate::model::experiment::{Experiment, Origin};
use crate::model::id::ETag;
use crate::model::time::{Timestamp, Zone};

#[derive(Serialize, ToSchema)]
#[schema(as = Experiment)]
pub struct Document {
    #[serde(flatten)]
    definition: DefinitionBody,
    #[serde(flatten)]
    state: ReadOnly,
}

/// The fields that the server sets. A body may hold them, so that a document can be sent back as it came. They change nothing.
#[derive(Serialize, ToSchema)]
struct ReadOnly {
    /// The fraction in force: `traffic_fraction`, else the last that a request gave, else 1.
    effective_traffic_fraction: f64,
    origin: Origin,
    created_at: Timestamp,
    /// The same as the `ETag` header, quotes included.
    etag: String,
}

const READ_ONLY: [&str; 4] = ["effective_traffic_fraction", "origin", "created_at", "etag"];

pub fn quoted(etag: ETag) -> String {
    format!("\"{etag}\"")
}

impl From<Experiment> for Document {
    fn from(experiment: Experiment) -> Self {
        let state = ReadOnly {
            effective_traffic_fraction: experiment.traffic_fraction(),
            origin: experiment.origin,
            created_at: experiment.created_at,
            etag: quoted(experiment.etag),
        };
        Self {
            definition: experiment.definition.into(),
            state,
        }
    }
}

/// The fields of a definition that a body gives.
#[derive(Deserialize)]
#[serde(from = "Map<String, Value>")]
pub struct Fields(Map<String, Value>);

impl From<Map<String, Value>> for Fields {
    fn from(mut fields: Map<String, Value>) -> Self {
        fields.retain(|field, _| !READ_ONLY.contains(&field.as_str()));
        Self(fields)
    }
}

impl Fields {
    pub fn into_definition(mut self, timezone: &Zone) -> Result<Definition, Invalid> {
        self.0
            .entry("readmit")
            .or_insert(Definition::USUAL_READMIT.into());
        self.0.entry("timezone").or_insert(json!(timezone));
        let has_planned_size = self
            .0
            .get("planned_size")
            .is_some_and(|size| !size.is_null());
        self.0
            .entry("stopping")
            .or_insert(json!(Stopping::usual(has_planned_size)));
        definition(self.0.into())
    }

    /// A new draft with the settings of `original`, and these fields over them.
    pub fn copy(&self, original: &Definition) -> Result<Definition, Invalid> {
        require(self.0.contains_key("name"), "name", "is required")?;
        self.patch(&original.copied_as(original.name.clone()))
    }

    /// Applies the fields as a JSON merge patch (RFC 7396).
    pub fn patch(&self, current: &Definition) -> Result<Definition, Invalid> {
        let mut document = json!(DefinitionBody::from(current.clone()));
        // Merging would drop a misspelled field whose value is null, and report success.
        for field in self.0.keys() {
            require(
                document.get(field).is_some(),
                field,
                "an experiment has no such field",
            )?;
        }
        json_patch::merge(&mut document, &self.0.clone().into());
        definition(document)
    }
}

fn definition(document: Value) -> Result<Definition, Invalid> {
    for field in ["name", "alternatives"] {
        require(!document[field].is_null(), field, "is required")?;
    }
    typed::<DefinitionBody>(document).map(Definition::from)
}

/// Derives the schemas of the document and of both bodies from the definition's, so none can drift.
pub fn describe(schemas: &mut Map<String, Value>) {
    let mut new = schemas.remove("Definition").unwrap_or_default();
    let read_only = schemas.remove("ReadOnly").unwrap_or_default();
    for field in READ_ONLY {
        new["properties"][field] = read_only["properties"][field].clone();
        new["properties"][field]["readOnly"] = true.into();
    }
    let mut shown = new.clone();
    let mut patch = new.clone();
    shown["required"] = properties(&mut new)
        .map(|(field, _)| field.clone())
        .collect();
    // A later release may add fields, and a client that validates must not break on them.
    shown["additionalProperties"] = true.into();

    new["properties"]["readmit"]["default"] = Definition::USUAL_READMIT.into();
    new["examples"] =
        json!([{ "name": "checkout", "alternatives": [{ "name": "old" }, { "name": "new" }] }]);

    let mut kpi = schemas["KpiSettings"].clone();
    for (_, schema) in properties(&mut kpi) {
        allow_null(schema);
    }
    allow_null(&mut kpi);
    patch["properties"]["kpis"]["additionalProperties"] = kpi;
    let mut requirement = json!({ "$ref": "#/components/schemas/Requirement" });
    allow_null(&mut requirement);
    for condition in ["exclude", "audience"] {
        patch["properties"][condition] =
            json!({ "type": "object", "additionalProperties": requirement });
    }
    for (_, schema) in properties(&mut patch) {
        allow_null(schema);
    }
    patch["required"] = json!([]);
    patch["description"] = "The fields to change. Null gives a field its default.".into();
    patch["examples"] =
        json!([{ "status": "paused" }, { "kpis": { "refund": { "direction": "lower" } } }]);

    let derived = [
        ("Experiment", shown),
        ("NewExperiment", new),
        ("ExperimentPatch", patch),
    ];
    schemas.extend(derived.map(|(name, schema)| (name.into(), schema)));
}

fn properties(schema: &mut Value) -> impl Iterator<Item = (&String, &mut Value)> {
    entries(&mut schema["properties"])
}

fn allow_null(schema: &mut Value) {
    *schema = json!({ "anyOf": [schema.take(), { "type": "null" }] });
}
