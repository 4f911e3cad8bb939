//! Who takes part in an experiment, how many requests each rule turned away, and whom it is a holdout for.

use askama::Template;
use askama::filters::HtmlSafe;
use serde_json::json;

use super::frame::{Frame, Link};
use super::head::status_name;
use super::settings::condition;
use crate::model::definition::{Definition, Status};
use crate::model::experiment::Experiment;
use crate::service::error::Result;
use crate::service::turned_away::TurnedAway;
use crate::view::number::percentage;
use crate::view::words::{count, counted};
use crate::web::access::{Allowed, Read};

#[derive(Template)]
#[template(path = "experiment/admission.html")]
pub struct Admission {
    frame: Frame,
    rules: Vec<Rule>,
    /// A draft has turned nobody away yet.
    has_counts: bool,
    /// The experiments that name this one as their holdout.
    members: Vec<Definition>,
    /// Its first alternative, which those hold out.
    held_out: String,
}

impl HtmlSafe for Admission {}

struct Rule {
    title: &'static str,
    link: Option<Link>,
    words: String,
    turned_away: u64,
    /// Which part of it those requests failed.
    detail: String,
}

impl Admission {
    pub async fn load(
        frame: &Frame,
        allowed: &Allowed<Read>,
        experiment: &Experiment,
    ) -> Result<Self> {
        let definition = &experiment.definition;
        let experiments = allowed.experiments();
        let mut own = rules(frame, definition, &TurnedAway::default());
        if !own.is_empty() {
            own = rules(
                frame,
                definition,
                &experiments.turned_away(&definition.name).await?,
            );
        }
        let mut members = Vec::new();
        // Finding them reads every experiment.
        if !experiment.named_by.is_empty() {
            members = experiments.holdout_members(&definition.name).await?;
        }
        Ok(Self {
            frame: frame.clone(),
            rules: own,
            has_counts: definition.status != Status::Draft,
            members,
            held_out: definition.alternatives[0].name.to_string(),
        })
    }

    /// For an experiment that nobody has got into.
    pub fn warning(&self) -> Option<String> {
        let worst = self.rules.iter().max_by_key(|rule| rule.turned_away)?;
        (worst.turned_away > 0).then(|| {
            format!(
                "Nobody has taken part yet, and the rule “{}” has turned away {}. See that it fits what your code sends.",
                worst.title,
                counted(worst.turned_away, "request")
            )
        })
    }
}

fn rules(frame: &Frame, definition: &Definition, turned_away: &TurnedAway) -> Vec<Rule> {
    let rule = |title, link, words: String, turned_away| Rule {
        title,
        link,
        words,
        turned_away,
        detail: String::new(),
    };
    let mut rules = Vec::new();
    let audience = condition::rows(&json!(definition.audience));
    if !audience.is_empty() {
        let failed = turned_away.by_attribute.iter();
        let failed = failed.map(|(name, &requests)| format!("{} by {name}", count(requests)));
        rules.push(Rule {
            detail: failed.collect::<Vec<_>>().join(", "),
            ..rule(
                "Audience",
                None,
                condition::words(&audience),
                turned_away.audience,
            )
        });
    }
    if let Some(unit) = &definition.unit {
        let words = format!("Each {unit} gets one alternative, so a request must name its {unit}");
        rules.push(rule("Randomised by", None, words, turned_away.no_unit));
    }
    if let Some(layer) = &definition.layer {
        let link = Link::new(layer, format!("{}/layers", frame.site.base));
        let share = percentage(definition.layer_share.unwrap_or(1.0));
        let words = format!("gives it {share}% of its clients");
        rules.push(rule("Layer", Some(link), words, turned_away.layer));
    }
    if let Some(holdout) = &definition.holdout {
        let link = Link::new(holdout, frame.site.experiment(holdout));
        let words = "keeps some clients on control, also after a winner".into();
        rules.push(rule("Holdout", Some(link), words, turned_away.holdout));
    }
    rules
}

/// What a holdout's member serves to those who are not held out.
fn serves(member: &Definition) -> String {
    match (&member.winner, member.status) {
        (Some(winner), _) if *winner == member.alternatives[0].name => "Kept control".into(),
        (Some(winner), _) => format!("Shipped “{winner}”"),
        (None, Status::Running) => "Still testing".into(),
        (None, Status::Draft) => "Not launched yet".into(),
        (None, status) => format!("No winner; {}", status_name(status)),
    }
}
