//! One-step changes to an experiment, each with a page that says what it does and asks first.

mod words;

use actix_web::http::StatusCode;
use actix_web::web::{Bytes, Path};
use askama::Template;
use serde::Deserialize;

use super::failure::{Failure, PageResult};
use super::fields::{field, parse, spelling, word};
use super::form::draft::Draft;
use super::frame::{Frame, Named, show};
use super::offers::Offers;
use super::settings::entries::{Entries, Entry, agreed, lines};
use super::settings::field::Field;
use super::settings::{EXPERIMENT, LEARNED, TRAFFIC};
use crate::model::Invalid;
use crate::model::definition::{Definition, Role, Status, require};
use crate::model::experiment::{Experiment, Origin};
use crate::model::name::{ExperimentName, KpiName};
use crate::model::removal::Names;
use crate::service::error::{Error, Result};
use crate::service::experiments::Reshuffle;
use crate::service::experiments::launch::Check;
use crate::view::number::percentage;
use crate::web::access::{Allowed, Write};
use crate::web::query::Query;

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Command {
    Launch,
    Pause,
    Resume,
    Ramp,
    /// Stops one alternative.
    Stop,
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
    /// What else could become the primary KPI.
    offers: Offers,
    /// The experiments that name this one as their holdout, if the action concerns them.
    members: Vec<ExperimentName>,
    /// Before a launch.
    checks: Vec<Check>,
    /// What was learned, as it is stored or was typed.
    entries: Entries,
    refusal: Option<String>,
}

impl Command {
    pub fn path(self) -> String {
        spelling(self)
    }

    pub fn is_final(self) -> bool {
        matches!(
            self,
            Self::Stop | Self::Remove | Self::Archive | Self::Reset | Self::Delete
        )
    }

    /// Nobody's other edit should hold up a pause, and a second click on one changes nothing. So it is done
    /// each time that it is sent.
    fn is_repeatable(self) -> bool {
        matches!(self, Self::Pause | Self::Resume)
    }

    /// Whether to offer it.
    pub fn suits(self, experiment: &Experiment) -> bool {
        let Definition { status, winner, .. } = &experiment.definition;
        let assigns = experiment.origin == Origin::Live && winner.is_none();
        match self {
            Self::Launch => *status == Status::Draft,
            Self::Stop => {
                let treatments = experiment.definition.open_weights().skip(1);
                assigns
                    && matches!(status, Status::Running | Status::Paused)
                    && treatments.filter(|&weight| weight > 0.0).count() > 1
            }
            Self::Winner | Self::Reset if *status == Status::Draft => false,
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
        let etag = if self.is_repeatable() {
            None
        } else {
            Some(fields.required("etag")?)
        };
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
                let reshuffle = match field(fields, "choice") {
                    "keep" => Reshuffle::No,
                    _ => Reshuffle::Yes,
                };
                allowed
                    .experiments()
                    .reset(allowed.actor(), name, etag, reshuffle)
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
            Self::Pause | Self::Resume
                if !matches!(definition.status, Status::Running | Status::Paused) =>
            {
                return Err(Error::Refused(
                    "the experiment is neither running nor paused".into(),
                ));
            }
            Self::Launch if definition.status != Status::Draft => {
                return Err(Error::Refused("it has been launched already".into()));
            }
            Self::Stop => {
                let arm = definition
                    .arm(choice)
                    .ok_or_else(|| missing("Alternative"))?;
                definition.alternatives[arm.index()].stopped = true;
            }
            Self::Pause => definition.status = Status::Paused,
            Self::Launch | Self::Resume => definition.status = Status::Running,
            Self::Archive => definition.status = Status::Archived,
            Self::Ramp => {
                let share = TRAFFIC.read(&Entry::Text(choice.into()), &Default::default(), "")?;
                definition.traffic_fraction = share.as_f64();
            }
            Self::Winner => {
                definition.winner =
                    Some(parse("Winner", choice)?.ok_or_else(|| missing("Winner"))?);
                if let Some(learned) = fields.texts(LEARNED.field).next() {
                    definition.learned = lines(learned);
                }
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
        let draft = Draft::of(&self.experiment);
        draft.kpis.into_iter().map(|row| row.name).collect()
    }

    async fn new(
        frame: Frame,
        allowed: &Allowed<Write>,
        name: &ExperimentName,
        action: Command,
        fields: &Query,
    ) -> Result<Self> {
        let experiment = allowed.experiments().get(name).await?;
        let choice = match field(fields, "choice") {
            "" if action == Command::Ramp => percentage(experiment.traffic_fraction()),
            choice => choice.into(),
        };
        let offers = if action == Command::Primary && experiment.origin == Origin::Live {
            Offers::load(allowed).await?
        } else {
            Offers::default()
        };
        let mut checks = Vec::new();
        if action == Command::Launch {
            checks = allowed.experiments().launch_checks(name).await?;
        }
        let mut members = Vec::new();
        if action.for_members().is_some() {
            let definitions = allowed.experiments().holdout_members(name).await?;
            members.extend(definitions.into_iter().map(|member| member.name));
        }
        let mut entries = Entries::default();
        entries.set(LEARNED.key, notes(&experiment.definition, fields));
        Ok(Self {
            members,
            checks,
            entries,
            url: frame.site.experiment(name),
            frame,
            experiment,
            action,
            choice,
            offers,
            refusal: None,
        })
    }

    fn learned(&self) -> Field<'_> {
        Field::new(EXPERIMENT, &self.entries, LEARNED.key)
    }

    /// Its own KPIs, and then what could become one, each with a note.
    fn candidates(&self) -> Vec<(String, String)> {
        let own = self.kpis();
        let mut offers = self.offers.all();
        offers.retain(|offer| !own.contains(&offer.name.to_string()));
        let offers = offers
            .into_iter()
            .map(|offer| (offer.name.to_string(), offer.note));
        own.into_iter()
            .map(|kpi| (kpi, String::new()))
            .chain(offers)
            .collect()
    }
}

/// What was learned, for a page that may be shown again. Nobody's words are dropped: where a colleague has
/// written meanwhile too, it has both.
fn notes(definition: &Definition, fields: &Query) -> String {
    let now = lines(&definition.learned);
    let Some(typed) = fields.texts(LEARNED.field).next().map(lines) else {
        return now;
    };
    let began = lines(field(fields, "began"));
    let merged = agreed(&typed, &began, &now).cloned();
    merged.unwrap_or_else(|| format!("{now}\n\n{typed}"))
}

pub async fn ask(
    frame: Frame,
    allowed: Allowed<Write>,
    Named(name): Named,
    chosen: Path<Chosen>,
    fields: Query,
) -> PageResult {
    let question = Question::new(frame, &allowed, &name, chosen.action, &fields).await?;
    show(StatusCode::OK, &question)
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
    let Err(error) = action.perform(&allowed, &name, &fields).await else {
        let url = match action {
            Command::Delete => frame.site.home(),
            _ => frame.site.experiment(&name),
        };
        return Ok(frame.done(url, action.success()));
    };
    let mut failure = Failure::from(error);
    if failure.status.is_server_error() {
        // The page for that offers to send the form again.
        return Err(failure);
    }
    if failure.status == StatusCode::PRECONDITION_FAILED {
        failure.message += " Nothing was done. Look at its history, or confirm to go ahead.";
    }
    let mut question = Question::new(frame, &allowed, &name, action, &fields).await?;
    question.refusal = Some(failure.message);
    show(failure.status, &question)
}
