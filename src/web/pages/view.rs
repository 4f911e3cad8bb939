//! What a reader has chosen to look at. All of it is in the URL, so a link shows a colleague the same.

use std::future::{Ready, ready};

use actix_web::body::MessageBody;
use actix_web::dev::{Payload, ServiceRequest, ServiceResponse};
use actix_web::middleware::Next;
use actix_web::{FromRequest, HttpRequest};

use super::failure::Failure;
use super::fields::spelling;
use super::frame::{redirect, with_query};
use crate::analysis::{KpiReport, Report};
use crate::model::Invalid;
use crate::model::name::{AttributeName, KpiName};
use crate::model::slice::{AsOf, DayRange, Segment, Slice};
use crate::model::time::Granularity;
use crate::view::scoreboard::by_role;
use crate::view::words::listed;
use crate::web::query::Query;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct View {
    pub segments: Vec<Segment>,
    pub days: DayRange,
    pub as_of: Option<AsOf>,
    pub period: Granularity,
    /// The KPI whose details are shown.
    pub kpi: Option<KpiName>,
    pub by: Option<AttributeName>,
    pub steps: Vec<KpiName>,
}

impl View {
    fn new(query: &Query) -> Result<Self, Invalid> {
        let Slice {
            kpis,
            days,
            segments,
            as_of,
        } = query.slice()?;
        let period = query.period()?.unwrap_or_default();
        let kpi = kpis.into_iter().next();
        Ok(Self {
            segments,
            days,
            as_of,
            period,
            kpi,
            by: query.one("by")?,
            steps: query.all("step")?,
        })
    }

    /// Every KPI, of the participants in view.
    pub fn slice(&self) -> Slice {
        Slice {
            kpis: Vec::new(),
            days: self.days,
            segments: self.segments.clone(),
            as_of: self.as_of,
        }
    }

    /// Refuses a KPI that the report does not have, where [`Self::focus`] would show another.
    pub fn check_kpi(&self, report: &Report) -> Result<(), Invalid> {
        let names = || report.kpis.iter().map(|kpi| &kpi.name);
        let Some(unknown) = self
            .kpi
            .as_ref()
            .filter(|&kpi| names().all(|name| name != kpi))
        else {
            return Ok(());
        };
        let known = match names().count() {
            0 => "none".into(),
            _ => listed(names(), "and"),
        };
        let detail = format!("there is none called “{unknown}”; this experiment has {known}");
        Err(Invalid::new("KPI", detail))
    }

    /// The KPI that was chosen, or else the one that matters most.
    pub fn focus<'a>(&self, report: &'a Report) -> Option<&'a KpiReport> {
        let chosen = report
            .kpis
            .iter()
            .find(|kpi| Some(&kpi.name) == self.kpi.as_ref());
        chosen.or(by_role(report).first().copied())
    }

    /// Only what picks participants.
    pub fn filters(&self) -> Self {
        Self {
            segments: self.segments.clone(),
            days: self.days,
            as_of: self.as_of,
            ..Self::default()
        }
    }

    pub fn without_days(&self) -> Self {
        Self {
            days: DayRange::default(),
            ..self.clone()
        }
    }

    pub fn pairs(&self) -> Vec<(&'static str, String)> {
        let segments = self
            .segments
            .iter()
            .map(|segment| ("segment", segment.to_string()));
        let singles = [
            ("from", self.days.from.map(String::from)),
            ("to", self.days.to.map(String::from)),
            ("as_of", self.as_of.as_ref().map(AsOf::to_string)),
            (
                "period",
                (self.period != Granularity::default()).then(|| spelling(self.period)),
            ),
            ("kpi", self.kpi.as_ref().map(KpiName::to_string)),
            ("by", self.by.as_ref().map(AttributeName::to_string)),
        ];
        let singles = singles
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)));
        segments
            .chain(singles)
            .chain(self.steps.iter().map(|step| ("step", step.to_string())))
            .collect()
    }

    /// The URL of this view on a page.
    pub fn on(&self, path: &str) -> String {
        with_query(path, self.pairs())
    }
}

impl FromRequest for View {
    type Error = Failure;
    type Future = Ready<Result<Self, Failure>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(Self::new(&Query::new(request.query_string().as_bytes())).map_err(Failure::from))
    }
}

/// Sends a form's query on to a URL worth sharing: without its empty fields, and with the filter's
/// `attribute` and `value` as one more `segment`.
pub async fn shorten_url(
    query: Query,
    request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> actix_web::Result<ServiceResponse> {
    let kept = query
        .0
        .iter()
        .filter(|(name, value)| !value.is_empty() && name != "attribute" && name != "value");
    let mut pairs: Vec<_> = kept
        .map(|(name, value)| (name.as_str(), value.as_str()))
        .collect();
    if pairs.len() == query.0.len()
        || !request.method().is_safe()
        || request.match_pattern().is_none()
    {
        return Ok(next.call(request).await?.map_into_boxed_body());
    }
    let segment = query
        .text("attribute")
        .zip(query.text("value"))
        .map(|(name, value)| format!("{name}:{value}"));
    pairs.extend(
        segment
            .as_deref()
            .map(|segment| ("segment", segment))
            .filter(|added| !pairs.contains(added)),
    );
    let url = with_query(request.path(), pairs);
    Ok(request.into_response(redirect(url)))
}
