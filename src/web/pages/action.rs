//! One-step changes to an experiment, each with a page that says what it does and asks first.

use actix_web::http::StatusCode;
use actix_web::web::{Bytes, Path};
use askama::Template;
use serde::Deserialize;

use super::draft::Draft;
use super::failure::{Failure, PageResult};
use super::fields::{field, parse, spelling, traffic, word};
use super::frame::{Frame, Named, redirect, show};
use crate::model::Invalid;
use crate::model::definition::{Definition, Role, Status, require};
use crate::model::experiment::{Experiment, Origin};
use crate::model::name::{ExperimentName, KpiName};
use crate::model::removal::Names;
use crate::service::error::Result;
use crate::view::number::percentage;
use crate::web::access::{Allowed, Write};
use crate::web::query::Query;

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Command {
    Pause,
    Resume,
    Ramp,
    Winner,
    /// Takes the winner back.
    Reopen,
    /// Chooses the KPI that decides.
    Primary,
    /// Says that odd counts are real.
    Confirm,
    /// Removes KPIs and attributes.
    Remove,
    Archive,
    Reset,
    Delete,
}

#[derive(Deserialize)]
pub struct Chosen {
    action: Command,
}

#[derive(Template)]
#[template(path = "experiment/action.html")]
struct Question {
    frame: Frame,
    url: String,
    experiment: Experiment,
    action: Command,
    /// The winner, the KPI, the percentage of traffic, or `public` for the names that public callers added.
    choice: String,
    refusal: Option<String>,
}

impl Command {
    pub fn path(self) -> String {
        spelling(self)
    }

    pub fn label(self) -> &'static str {
        self.words().0
    }

    fn question(self) -> &'static str {
        self.words().1
    }

    fn consequence(self) -> &'static str {
        self.words().2
    }

    fn words(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Pause => (
                "Pause",
                "Pause this experiment?",
                "Every client gets control, and nobody new takes part. Participants' conversions still count.",
            ),
            Self::Resume => (
                "Resume",
                "Resume this experiment?",
                "Participants get their alternatives again.",
            ),
            Self::Ramp => (
                "Change traffic",
                "How much traffic should take part?",
                "Participants keep their alternatives whatever you choose. Clients who are left out get control, and \
                 are not counted.",
            ),
            Self::Winner => (
                "Pick a winner",
                "Which alternative wins?",
                "From now on every client gets it, and the results stay as they are now.",
            ),
            Self::Reopen => (
                "Clear the winner",
                "Clear the winner?",
                "Participants go back to their own alternatives, and counting goes on. What they did while everyone \
                 saw the winner will count too, so the results will carry a warning. A reset gives a clean start.",
            ),
            Self::Primary => (
                "Make it primary",
                "Which KPI should decide?",
                "Choose the one that the change was meant to improve, and not the one that looks best now.",
            ),
            Self::Confirm => (
                "Confirm",
                "Are these counts real?",
                "Lost events look just like a huge effect. Confirm only once you have seen that every alternative sends \
                 its events. Splitmap then trusts the counts, and stops checking them.",
            ),
            Self::Remove => (
                "Remove names",
                "Which KPIs and attributes should be removed?",
                "Their conversions, values and settings are deleted, from every delivery too, and their places are \
                 freed. Code that still sends one adds it anew.",
            ),
            Self::Archive => (
                "Archive",
                "Archive this experiment?",
                "Its reports stay. Its client ids are released, so it can never resume or take deliveries.",
            ),
            Self::Reset => (
                "Reset",
                "Reset this experiment?",
                "All its participants, conversions and deliveries are deleted, and it runs again with the same settings.",
            ),
            Self::Delete => (
                "Delete",
                "Delete this experiment?",
                "Its settings, results and history are deleted. Code that still asks for it creates it anew.",
            ),
        }
    }

    pub fn is_final(self) -> bool {
        matches!(
            self,
            Self::Remove | Self::Archive | Self::Reset | Self::Delete
        )
    }

    /// Whether to offer it.
    pub fn suits(self, experiment: &Experiment) -> bool {
        let Definition { status, winner, .. } = &experiment.definition;
        let assigns = experiment.origin == Origin::Live && winner.is_none();
        match self {
            Self::Pause => assigns && *status == Status::Running,
            Self::Resume => *status == Status::Paused,
            Self::Ramp => assigns && *status != Status::Archived,
            Self::Winner => winner.is_none(),
            Self::Reopen => winner.is_some(),
            Self::Remove => !experiment.names().is_empty(),
            Self::Archive => *status != Status::Archived,
            Self::Primary | Self::Confirm | Self::Reset | Self::Delete => true,
        }
    }

    async fn perform(
        self,
        allowed: &Allowed<Write>,
        name: &ExperimentName,
        fields: &Query,
    ) -> Result<()> {
        let etag = Some(fields.required("etag")?);
        match self {
            Self::Remove => {
                let names = Names {
                    kpis: fields.all("kpi")?.into_iter().collect(),
                    attributes: fields.all("attribute")?.into_iter().collect(),
                };
                require(!names.is_empty(), "Names", "choose at least one")?;
                allowed
                    .experiments()
                    .remove_names(allowed.actor(), name, etag, &names)
                    .await
            }
            Self::Reset => {
                allowed
                    .experiments()
                    .reset(allowed.actor(), name, etag)
                    .await
            }
            Self::Delete => {
                allowed
                    .experiments()
                    .delete(allowed.actor(), name, etag)
                    .await
            }
            _ => allowed
                .experiments()
                .edit(allowed.actor(), name, etag, |definition| {
                    self.edit(definition, fields)
                })
                .await
                .map(drop),
        }
    }

    fn edit(self, definition: &mut Definition, fields: &Query) -> Result<()> {
        let choice = field(fields, "choice");
        let missing = |label| Invalid::new(label, "must be given");
        match self {
            Self::Pause => definition.status = Status::Paused,
            Self::Resume => definition.status = Status::Running,
            Self::Archive => definition.status = Status::Archived,
            Self::Ramp => {
                definition.traffic_fraction =
                    Some(traffic(choice)?.ok_or_else(|| missing("Traffic"))?)
            }
            Self::Winner => {
                definition.winner = Some(parse("Winner", choice)?.ok_or_else(|| missing("Winner"))?)
            }
            Self::Reopen => definition.winner = None,
            Self::Primary => {
                let kpi = definition
                    .kpis
                    .entry(parse("KPI", choice)?.ok_or_else(|| missing("KPI"))?)
                    .or_default();
                kpi.role = Some(Role::Primary);
                kpi.direction =
                    word("Better is", field(fields, "direction"))?.unwrap_or(kpi.direction);
            }
            Self::Confirm => {
                let kpis: Vec<KpiName> = fields.all("choice")?;
                require(!kpis.is_empty(), "KPI", "choose at least one")?;
                for kpi in kpis {
                    definition.kpis.entry(kpi).or_default().tracking_checked = true;
                }
            }
            Self::Remove | Self::Reset | Self::Delete => {}
        }
        Ok(())
    }
}

impl Question {
    /// Those that have conversions or settings.
    fn kpis(&self) -> Vec<String> {
        let draft = Draft::of(&self.experiment.definition, &self.experiment.observed);
        draft.kpis.into_iter().map(|row| row.name).collect()
    }

    fn new(frame: Frame, experiment: Experiment, action: Command, fields: &Query) -> Self {
        let choice = match field(fields, "choice") {
            "" if action == Command::Ramp => percentage(experiment.traffic_fraction()),
            choice => choice.into(),
        };
        Self {
            url: frame.site.experiment(experiment.name()),
            frame,
            experiment,
            action,
            choice,
            refusal: None,
        }
    }
}

pub async fn ask(
    frame: Frame,
    allowed: Allowed<Write>,
    Named(name): Named,
    chosen: Path<Chosen>,
    fields: Query,
) -> PageResult {
    show(
        StatusCode::OK,
        &Question::new(
            frame,
            allowed.experiments().get(&name).await?,
            chosen.action,
            &fields,
        ),
    )
}

pub async fn perform(
    frame: Frame,
    allowed: Allowed<Write>,
    Named(name): Named,
    chosen: Path<Chosen>,
    body: Bytes,
) -> PageResult {
    let action = chosen.action;
    let fields = Query::new(&body);
    let error = match action.perform(&allowed, &name, &fields).await {
        Ok(()) if action == Command::Delete => return Ok(redirect(frame.site.home())),
        Ok(()) => return Ok(redirect(frame.site.experiment(&name))),
        Err(error) => error,
    };
    let Failure {
        status,
        mut message,
    } = error.into();
    if status == StatusCode::PRECONDITION_FAILED {
        message += " Nothing was done. Look at its history, or confirm to go ahead.";
    }
    let question = Question::new(
        frame,
        allowed.experiments().get(&name).await?,
        action,
        &fields,
    );
    show(
        status,
        &Question {
            refusal: Some(message),
            ..question
        },
    )
}
