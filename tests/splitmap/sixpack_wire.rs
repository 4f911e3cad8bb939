//! Recordings of Sixpack 2.7.0, replayed.

use serde_json::Value;

use crate::support::http::escape;
use crate::support::{Backend, Server, fixture, json_fixture};

on_every_store!(every_recorded_request_gets_sixpacks_answer,);

fn every_recorded_request_gets_sixpacks_answer(backend: Backend) {
    let server = Server::with(
        backend,
        &[],
        &[("SIXPACK_CONFIG_IGNORE_IPS", "203.0.113.9")],
    );
    let cases = json_fixture("wire-cases.json");
    assert_eq!(cases.as_array().unwrap().len(), 82);
    for case in cases.as_array().unwrap() {
        let (name, expected) = (
            case["name"].as_str().unwrap(),
            case.get("instead").unwrap_or(case),
        );
        for path in case["setup"].as_array().into_iter().flatten() {
            server.tracking.get(path.as_str().unwrap()).ok();
        }
        let mut headers: Vec<_> = pairs(&case["request_headers"]).collect();
        let form: Vec<_> = pairs(&case["form"])
            .map(|(field, value)| format!("{field}={}", escape(value)))
            .collect();
        headers.extend(
            case.get("form")
                .map(|_| ("content-type", "application/x-www-form-urlencoded")),
        );
        let port = if case["port"] == "tracking" {
            &server.tracking
        } else {
            &server.dashboard
        };
        let answer = port.send(
            case["method"].as_str().unwrap(),
            case["path"].as_str().unwrap(),
            &headers,
            form.join("&").as_bytes(),
        );

        assert_eq!(
            answer.status,
            expected["status"],
            "{name}: {}",
            answer.text()
        );
        let media_type = |header: &str| header.split(';').next().unwrap().to_owned();
        if let Some(content_type) = expected["content_type"].as_str() {
            assert_eq!(
                media_type(answer.header("content-type")),
                media_type(content_type),
                "{name}"
            );
        }
        for (header, value) in pairs(&expected["headers"]) {
            let cors = header.starts_with("access-control") && !answer.header(header).is_empty();
            assert!(
                cors || answer.header(header) == value,
                "{name}: {header} is {:?}",
                answer.header(header)
            );
        }
        match &expected["body"] {
            Value::Null => {}
            Value::String(_) if case["method"] == "OPTIONS" => {}
            Value::String(csv) if answer.header("content-type").starts_with("text/csv") => {
                assert_eq!(&answer.text(), csv, "{name}")
            }
            Value::String(script) => {
                let ((callback, found), (expected_callback, expected)) =
                    (jsonp(&answer.text()), jsonp(script));
                assert_eq!(callback, expected_callback);
                assert_holds(&found, &expected, name);
            }
            body => assert_holds(&answer.json(), body, name),
        }
    }
}

fn pairs(object: &Value) -> impl Iterator<Item = (&str, &str)> {
    object
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, value)| (name.as_str(), value.as_str().unwrap()))
}

fn jsonp(script: &str) -> (String, Value) {
    let (callback, json) = script.strip_suffix(')').unwrap().split_once('(').unwrap();
    (callback.into(), serde_json::from_str(json).unwrap())
}

/// More fields are fine, as are another time of creation, version, and order of experiments and KPIs.
pub fn assert_holds(found: &Value, expected: &Value, at: &str) {
    match expected {
        Value::Object(fields) => {
            for (field, expected) in fields {
                let found = found
                    .get(field)
                    .unwrap_or_else(|| panic!("{at} lacks {field}"));
                if field != "created_at" && field != "version" {
                    assert_holds(found, expected, &format!("{at}.{field}"));
                }
            }
        }
        Value::Array(expected) => {
            let (mut found, mut expected) = (found.as_array().unwrap().clone(), expected.clone());
            if at.ends_with(".experiments") || at.ends_with(".kpis") {
                for items in [&mut found, &mut expected] {
                    items.sort_by_key(|item| item.get("name").unwrap_or(item).to_string());
                }
            }
            assert_eq!(found.len(), expected.len(), "{at}");
            found
                .iter()
                .zip(&expected)
                .for_each(|(found, expected)| assert_holds(found, expected, &format!("{at}[]")));
        }
        Value::Number(number) => {
            let number = number.as_f64().unwrap();
            assert!(
                found
                    .as_f64()
                    .is_some_and(|found| (found - number).abs() <= 1e-12 * number.abs()),
                "{at}: {found} for {number}"
            );
        }
        _ => assert_eq!(found, expected, "{at}"),
    }
}

#[test]
fn clients_get_the_alternatives_that_sixpack_gave_them() {
    let server = Server::start(Backend::Embedded);
    let rows: Vec<[String; 4]> = csv::Reader::from_path(fixture("assignments.csv"))
        .unwrap()
        .deserialize()
        .map(Result::unwrap)
        .collect();
    assert_eq!(rows.len(), 1000);
    for [experiment, alternatives, client, expected] in rows {
        let alternatives: String = alternatives
            .split('|')
            .map(|name| format!("&alternatives={}", escape(name)))
            .collect();
        let path = format!(
            "/participate?experiment={}&client_id={}{alternatives}",
            escape(&experiment),
            escape(&client)
        );
        assert_eq!(
            server.tracking.get(&path).ok()["alternative"]["name"],
            expected,
            "{path}"
        );
    }
}
