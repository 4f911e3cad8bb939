//! The OpenAPI document, put together from what each file of the API says of its routes.

use actix_web::web::{self, Data, Json, ServiceConfig};
use serde_json::{Value, json};
use utoipa::openapi::path::{Parameter, ParameterBuilder, ParameterIn};
use utoipa::openapi::{OpenApi, Required};
use utoipa::{OpenApi as _, PartialSchema};

use super::problem::{MEDIA_TYPE, Problem};
use super::{
    PREFIX, backup, deliveries, document, events, experiments, library, lifecycle, plan, report,
    segments, slice_tables, team,
};
use crate::web::Site;
use crate::web::access::{Allowed, Read};

#[derive(utoipa::OpenApi)]
#[openapi(info(title = "Splitmap"), components(schemas(Problem)))]
struct Doc;

pub fn routes(config: &mut ServiceConfig) {
    let served = async |_: Allowed<Read>, site: Data<Site>| {
        Json(describe(&format!("{}{PREFIX}", site.base)))
    };
    config.service(web::resource("/openapi.json").get(served));
}

/// An optional query parameter.
pub fn query_parameter<T: PartialSchema>(name: &str, description: &str) -> Parameter {
    let parameter = ParameterBuilder::new()
        .name(name)
        .parameter_in(ParameterIn::Query);
    parameter
        .required(Required::False)
        .description(Some(description))
        .schema(Some(T::schema()))
        .build()
}

/// What each file says of its routes, with the tag of its operations.
fn parts() -> Vec<(&'static str, OpenApi)> {
    vec![
        ("Experiments", experiments::Doc::openapi()),
        ("Launching", lifecycle::Doc::openapi()),
        ("KPI library", library::Doc::openapi()),
        ("Reports", report::Doc::openapi()),
        ("Segments", segments::Doc::openapi()),
        ("Segments", slice_tables::Doc::openapi()),
        ("Deliveries", deliveries::Doc::openapi()),
        ("Events", events::Doc::openapi()),
        ("Planning", plan::Doc::openapi()),
        ("Team", team::Doc::openapi()),
        ("Operating", backup::Doc::openapi()),
    ]
}

fn describe(url: &str) -> Value {
    let mut whole = json!(Doc::openapi());
    for (tag, part) in parts() {
        let mut part = json!(part);
        for (path, item) in entries(&mut part["paths"]) {
            for (method, operation) in entries(item) {
                complete(operation, path, tag);
                whole["paths"][path][method] = operation.take();
            }
        }
        for (name, schema) in entries(&mut part["components"]["schemas"]) {
            whole["components"]["schemas"][name] = schema.take();
        }
    }
    let components = &mut whole["components"];
    if let Some(schemas) = components["schemas"].as_object_mut() {
        document::describe(schemas);
        library::describe(schemas);
    }
    components["responses"] = json!({ "Problem": {
        "description": "`detail` says what is wrong. A 429 or 503 comes with Retry-After.",
        "content": { MEDIA_TYPE: { "schema": { "$ref": "#/components/schemas/Problem" } } },
    }});
    components["securitySchemes"] = json!({ "password": {
        "type": "http",
        "scheme": "bearer",
        "description": "A key; or SPLITMAP_PASSWORD or SPLITMAP_READ_ONLY_PASSWORD, if the server has one.",
    }});
    whole["security"] = json!([{ "password": [] }, {}]);
    whole["servers"] = json!([{ "url": url }]);
    whole
}

/// Adds what holds for every route.
fn complete(operation: &mut Value, path: &str, tag: &str) {
    operation["tags"] = json!([tag]);
    for statuses in ["4XX", "5XX"] {
        operation["responses"][statuses] = json!({ "$ref": "#/components/responses/Problem" });
    }
    // An optional parameter that is empty counts as absent, since a form sends it so.
    for parameter in operation
        .get_mut("parameters")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
    {
        let says_so_already = parameter["schema"]["items"]["type"] == "string";
        if parameter["in"] == "query" && parameter["required"] != true && !says_so_already {
            parameter["allowEmptyValue"] = true.into();
        }
    }
    if path.contains("{name}") {
        let schema = json!({ "$ref": "#/components/schemas/ExperimentName" });
        let name = json!({ "name": "name", "in": "path", "required": true, "schema": schema });
        let others = operation["parameters"].as_array().into_iter().flatten();
        let others = others
            .filter(|other| other["name"] != "name" || other["in"] != "path")
            .cloned();
        operation["parameters"] = [name].into_iter().chain(others).collect();
    }
}

pub fn entries(object: &mut Value) -> impl Iterator<Item = (&String, &mut Value)> {
    object.as_object_mut().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn no_two_types_share_the_name_of_a_schema() {
        let mut seen = HashMap::new();
        for (name, schema) in parts()
            .into_iter()
            .flat_map(|(_, part)| part.components)
            .flat_map(|of| of.schemas)
        {
            assert_eq!(
                *seen.entry(name.clone()).or_insert(json!(schema)),
                json!(schema),
                "{name}"
            );
        }
    }

    #[test]
    fn every_reference_leads_somewhere() {
        let whole = describe("/");
        let text = whole.to_string();
        let targets: Vec<_> = text
            .split(r##""$ref":"#"##)
            .skip(1)
            .flat_map(|rest| rest.split('"').next())
            .collect();
        assert!(targets.contains(&"/components/schemas/Report"));
        for target in targets {
            assert!(whole.pointer(target).is_some(), "{target}");
        }
    }
}
