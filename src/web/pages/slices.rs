//! The pages that cut an experiment's participants into groups: breakdown, timing and funnel.

use std::cmp::Reverse;

use actix_web::http::StatusCode;
use actix_web::web::Data;
use askama::Template;

use super::failure::Outcome;
use super::frame::{Frame, Link, Named, show};
use super::head::{Head, Tab};
use super::view::View;
use crate::engine::Engine;
use crate::model::name::{AttributeName, KpiName};
use crate::model::slice::Slice;
use crate::model::time::Granularity;
use crate::report::{KpiReport, Report};
use crate::segments::breakdown::{BreakdownSegment, SegmentKind};
use crate::segments::heterogeneity::Heterogeneity;
use crate::view::chart::Chart;
use crate::view::slices::{self, FunnelDetail, Groups, Part};
use crate::view::table::Table;

/// No series is shown on these pages, and yearly ones cost the least.
const SERIES: Granularity = Granularity::Year;
/// How many KPIs a funnel has before the reader chooses.
const SUGGESTED_STEPS: usize = 3;

#[derive(Template)]
#[template(path = "experiment/breakdown.html")]
struct Breakdown {
    frame: Frame,
    head: Head,
    attributes: Vec<Link>,
    shown: Option<Shown>,
}

#[derive(Template)]
#[template(path = "experiment/timing.html")]
struct Timing {
    frame: Frame,
    head: Head,
    shown: Option<Shown>,
    delays: Option<(Chart, Table)>,
}

#[derive(Template)]
#[template(path = "experiment/funnel.html")]
struct Funnel<'a> {
    frame: Frame,
    head: Head,
    kpis: Vec<&'a str>,
    /// With an empty one to fill in, while a KPI is left.
    steps: Vec<&'a str>,
    detail: Option<FunnelDetail<'a>>,
}

/// Groups compared on one KPI, and links to the other KPIs.
struct Shown {
    kpi: KpiName,
    kpis: Vec<Link>,
    groups: Groups,
}

impl Shown {
    /// `None` without a group or a KPI.
    fn new(head: &Head, kind: &str, parts: Vec<Part>, tests: &[Heterogeneity]) -> Option<Self> {
        let report: &Report = parts.first()?.2;
        let kpi = head.view.focus(report)?.name.clone();
        Some(Self { kpis: head.kpis(report, ""), groups: Groups::new(kind, parts, &kpi, tests), kpi })
    }
}

pub async fn breakdown(frame: Frame, engine: Data<Engine>, Named(name): Named, view: View) -> Outcome {
    let head = Head::new(&frame, engine.experiment(&name).await?, Tab::Breakdown, view);
    let known = &head.experiment.observed.attributes;
    let by = head.view.by.as_ref().or(known.first());
    let link = |name: &AttributeName| {
        Link::new(name, head.link(|view| view.by = Some(name.clone()))).current(Some(name) == by)
    };
    let attributes = known.iter().map(link).collect();
    let mut shown = None;
    if let Some(by) = by {
        let breakdown = engine.breakdown(&name, by, &head.view.slice(), SERIES).await?;
        let parts = breakdown.segments.iter().map(|segment| part(&head, segment)).collect();
        shown = Shown::new(&head, "segments", parts, &breakdown.heterogeneity);
    }
    show(StatusCode::OK, &Breakdown { frame, head, attributes, shown })
}

fn part<'a>(head: &Head, BreakdownSegment { kind, value, report }: &'a BreakdownSegment) -> Part<'a> {
    let results =
        View { segments: report.segments.clone(), kpi: head.view.kpi.clone(), ..head.view.filters() };
    match value {
        Some(value) => (value.to_string(), Some(results.on(&head.url)), report),
        None if *kind == SegmentKind::Other => ("Other values".into(), None, report),
        None => ("Unknown".into(), None, report),
    }
}

pub async fn timing(frame: Frame, engine: Data<Engine>, Named(name): Named, view: View) -> Outcome {
    let head = Head::new(&frame, engine.experiment(&name).await?, Tab::Timing, view);
    let cohorts = engine.cohorts(&name, &head.view.slice(), Granularity::Week).await?;
    let weeks = cohorts
        .cohorts
        .iter()
        .map(|week| (week.period.as_deref().unwrap_or("Undated").into(), None, &week.report));
    let shown = Shown::new(&head, "weeks", weeks.collect(), &cohorts.heterogeneity);
    let mut delays = None;
    if let Some(shown) = &shown {
        let slice = Slice { kpis: vec![shown.kpi.clone()], ..head.view.slice() };
        delays = engine.delays(&name, &slice).await?.kpis.first().and_then(slices::delays);
    }
    show(StatusCode::OK, &Timing { frame, head, shown, delays })
}

pub async fn funnel(frame: Frame, engine: Data<Engine>, Named(name): Named, view: View) -> Outcome {
    let head = Head::new(&frame, engine.experiment(&name).await?, Tab::Funnel, view);
    let report = engine.report(&name, &head.view.slice(), SERIES).await?;
    // A funnel narrows, so the KPI that most people reach is likely its first step.
    let mut kpis: Vec<&KpiReport> = report.kpis.iter().collect();
    kpis.sort_by_key(|kpi| Reverse(kpi.alternatives.iter().map(|arm| arm.converters).sum::<u64>()));
    let mut steps = head.view.steps.clone();
    if steps.is_empty() {
        steps.extend(kpis.iter().take(SUGGESTED_STEPS).map(|kpi| kpi.name.clone()));
    }
    let funnel =
        if steps.is_empty() { None } else { Some(engine.funnel(&name, &steps, &head.view.slice()).await?) };
    let page = Funnel {
        frame,
        head,
        steps: steps.iter().map(|step| &**step).chain((steps.len() < kpis.len()).then_some("")).collect(),
        kpis: kpis.iter().map(|kpi| &*kpi.name).collect(),
        detail: funnel.as_ref().map(|funnel| FunnelDetail::new(funnel, report.stopping)),
    };
    show(StatusCode::OK, &page)
}
