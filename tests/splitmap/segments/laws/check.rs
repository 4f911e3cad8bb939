//! Asks for a random slice, and compares each answer with a scan of the rows.

use std::collections::BTreeMap;

use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use serde_json::{Value, json};

use super::{ARMS, ATTRIBUTES, DAYS, KPIS, Person, WEEKS, World};
use crate::segments::{ask, client, each, list};

impl World {
    /// A random slice as a query, and the people in it.
    fn slice(&mut self) -> (String, Vec<Person>) {
        let (mut query, mut people) = (String::new(), self.people());
        for (at, (name, values)) in ATTRIBUTES.into_iter().enumerate() {
            let chosen: Vec<_> = values
                .iter()
                .copied()
                .filter(|_| self.random.random_bool(0.3))
                .collect();
            query.extend(
                chosen
                    .iter()
                    .map(|value| format!("&segment={name}:{value}")),
            );
            people.retain(|person| {
                chosen.is_empty() || person.values[at].is_some_and(|own| chosen.contains(&own))
            });
        }
        let mut days = [(); 2].map(|()| self.random.random_range(0..DAYS.len()));
        days.sort_unstable();
        if self.random.random_bool(0.4) {
            query += &format!("&from={}", DAYS[days[0]]);
            people.retain(|person| person.day >= days[0]);
            people.iter_mut().for_each(|person| {
                person
                    .conversions
                    .retain(|conversion| conversion.1 >= days[0])
            });
        }
        if self.random.random_bool(0.4) {
            query += &format!("&to={}", DAYS[days[1]]);
            people.retain(|person| person.day <= days[1]);
        }
        (query, people)
    }

    pub(super) fn check(&mut self) {
        let (query, people) = self.slice();
        let (server, kpi) = (&self.server, *KPIS.choose(&mut self.random).unwrap());
        let get = |question: &str| ask(server, &format!("{question}&kpi={kpi}{query}")).ok();
        assert_eq!(
            reported(&get("report?")),
            counted(people.iter(), kpi),
            "{query}"
        );

        let grouped = |answer: &Value, field: &str| -> BTreeMap<_, _> {
            let groups = list(answer).iter();
            groups
                .map(|group| {
                    (
                        group[field].as_str().map(String::from),
                        reported(&group["report"]),
                    )
                })
                .collect()
        };
        let scanned = |key: &dyn Fn(&Person) -> Option<&'static str>| -> BTreeMap<_, _> {
            let group = |own| counted(people.iter().filter(|person| key(person) == own), kpi);
            people
                .iter()
                .map(key)
                .map(|own| (own.map(String::from), group(own)))
                .collect()
        };
        let by = self.random.random_range(0..2);
        let breakdown = get(&format!("breakdown?by={}", ATTRIBUTES[by].0));
        assert_eq!(
            grouped(&breakdown["segments"], "value"),
            scanned(&|person| person.values[by]),
            "{query}"
        );
        assert_eq!(
            grouped(&get("cohorts?")["cohorts"], "period"),
            scanned(&|person| Some(WEEKS[person.day])),
            "{query}"
        );

        let mut steps = KPIS;
        steps.shuffle(&mut self.random);
        let funnel = get(&format!("funnel?step={}", steps.join("&step=")));
        for done in 1..=steps.len() {
            let did =
                |person: &Person, step: &&str| person.conversions.iter().any(|own| own.0 == *step);
            let left = people
                .iter()
                .filter(|person| steps[..done].iter().all(|step| did(person, step)));
            let left = ARMS.map(|arm| left.clone().filter(|person| person.arm == arm).count());
            assert_eq!(
                each(&funnel["steps"][done - 1]["alternatives"], "/participants"),
                json!(left),
                "{query}"
            );
        }

        let named =
            |person: &Person| Some(person.client.clone()).filter(|client| !client.starts_with('~'));
        let expected = people
            .iter()
            .map(|person| json!({"client_id": named(person), "alternative": person.arm}));
        assert_eq!(
            sorted(list(&get("participants?limit=1000")["participants"]).to_vec()),
            sorted(expected),
            "{query}"
        );
        if let Some(person) = people
            .choose(&mut self.random)
            .filter(|person| named(person).is_some())
        {
            let found = &client(server, "GET", &person.client)["experiments"][0];
            let values = ATTRIBUTES.map(|(name, _)| found["attributes"][name].as_str());
            assert_eq!(
                (values, found["exposed_at"].as_str()),
                (person.values, Some(DAYS[person.day]))
            );
        }
    }
}

fn sorted(values: impl IntoIterator<Item = Value>) -> Vec<String> {
    let mut texts: Vec<_> = values.into_iter().map(|value| value.to_string()).collect();
    texts.sort();
    texts
}

/// Participants, converters and the sum of values, by alternative.
fn reported(report: &Value) -> Value {
    let figures = |arm: &Value| {
        json!([
            arm["participants"],
            arm["converters"],
            arm["magnitudes"]["sum"].as_f64().unwrap_or(0.0)
        ])
    };
    list(&report["kpis"][0]["alternatives"])
        .iter()
        .map(figures)
        .collect()
}

fn counted<'a>(people: impl Iterator<Item = &'a Person> + Clone, kpi: &str) -> Value {
    let figures = |arm| {
        let total = |person: &Person| {
            person
                .conversions
                .iter()
                .filter(|own| own.0 == kpi)
                .map(|own| own.2)
                .sum()
        };
        let totals: Vec<u32> = people
            .clone()
            .filter(|person| person.arm == arm)
            .map(total)
            .collect();
        json!([
            totals.len(),
            totals.iter().filter(|&&total| total > 0).count(),
            f64::from(totals.iter().sum::<u32>())
        ])
    };
    json!(ARMS.map(figures))
}
