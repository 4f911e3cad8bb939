//! The pages that cut an experiment's participants into groups: breakdown, timing and funnel.

use std::cmp::Reverse;

use actix_web::http::StatusCode;
use askama::Template;

use super::failure::{Failure, PageResult};
use super::frame::{Frame, Link, Named, show};
use super::head::{Head, Tab};
use super::view::View;
use crate::analysis::segments::breakdown::BreakdownSegment;
use crate::analysis::segments::heterogeneity::Heterogeneity;
use crate::analysis::{KpiReport, Periods, Report};
use crate::model::name::{AttributeName, KpiName};
use crate::model::slice::Slice;
use crate::model::time::Granularity;
use crate::service::error::{Error, Result};
use crate::view::chart::Chart;
use crate::view::periods::period_title;
use crate::view::slices::{self, FunnelDetail, Groups, Part};
use crate::view::table::Table;
use crate::web::access::{Allowed, Read};

/// How many KPIs a funnel has before the reader chooses.
const SUGGESTED_STEPS: usize = 3;

#[derive(Template)]
#[template(path = "experiment/breakdown.html")]
struct Breakdown {
    frame: Frame,
    head: Head,
    warnings: Vec<String>,
    attributes: Vec<Link>,
    shown: Option<Shown>,
}

#[derive(Template)]
#[template(path = "experiment/timing.html")]
struct Timing {
    frame: Frame,
    head: Head,
    warnings: Vec<String>,
    shown: Option<Shown>,
    delays: Option<(Chart, Table)>,
}

#[derive(Template)]
#[template(path = "experiment/funnel.html")]
struct Funnel<'a> {
    frame: Frame,
    head: Head,
    warnings: Vec<String>,
    kpis: Vec<&'a str>,
    /// With an empty one to fill in, while a KPI is left.
    steps: Vec<&'a str>,
    refusal: Option<String>,
    detail: Option<FunnelDetail<'a>>,
}

/// Groups compared on one KPI, and links to the other KPIs.
struct Shown {
    kpis: Vec<Link>,
    groups: Groups,
}

/// No series is shown on these pages, and yearly ones cost the least.
fn series() -> Periods {
    Periods::at_least(Granularity::Year)
}

/// The report on everyone in view, which has the experiment's alarms and says which KPIs there are.
async fn overview(allowed: &Allowed<Read>, head: &Head) -> Result<Report> {
    let report = allowed
        .reports()
        .report(head.experiment.name(), &head.view.slice(), series())
        .await?;
    head.view.check_kpi(&report)?;
    Ok(report)
}

fn warnings(report: &Report) -> Vec<String> {
    report
        .warnings
        .iter()
        .map(|warning| warning.message())
        .collect()
}

/// The KPI in focus, and the participants in view on that KPI alone.
fn focus(head: &Head, report: &Report) -> Option<(KpiName, Slice)> {
    let kpi = head.view.focus(report)?.name.clone();
    Some((
        kpi.clone(),
        Slice {
            kpis: vec![kpi],
            ..head.view.slice()
        },
    ))
}

impl Shown {
    /// `None` without a group.
    fn new(
        kind: &str,
        kpi: KpiName,
        kpis: Vec<Link>,
        parts: Vec<Part>,
        tests: &[Heterogeneity],
    ) -> Option<Self> {
        (!parts.is_empty()).then(|| Self {
            kpis,
            groups: Groups::new(kind, parts, &kpi, tests),
        })
    }
}

pub async fn breakdown(
    frame: Frame,
    allowed: Allowed<Read>,
    Named(name): Named,
    view: View,
) -> PageResult {
    let head = Head::new(
        &frame,
        allowed.experiments().get(&name).await?,
        Tab::Breakdown,
        view,
    );
    // A unit's values are ids, and each is in one alternative, so they compare nothing.
    let unit = head.experiment.definition.unit.as_ref();
    let observed = head.experiment.observed.attributes.iter();
    let known: Vec<_> = observed.filter(|&name| Some(name) != unit).collect();
    let by = head.view.by.as_ref().or(known.first().copied());
    let link = |name: &AttributeName| {
        Link::new(name, head.link(|view| view.by = Some(name.clone()))).current(Some(name) == by)
    };
    let attributes = known.into_iter().map(link).collect();
    let report = overview(&allowed, &head).await?;
    let mut shown = None;
    if let Some((by, (kpi, slice))) = by.zip(focus(&head, &report)) {
        let breakdown = allowed
            .reports()
            .breakdown(&name, by, &slice, series())
            .await?;
        let parts = breakdown
            .segments
            .iter()
            .map(|segment| part(&head, segment))
            .collect();
        shown = Shown::new(
            "segments",
            kpi,
            head.kpis(&report, ""),
            parts,
            &breakdown.heterogeneity,
        );
    }
    show(
        StatusCode::OK,
        &Breakdown {
            frame,
            head,
            warnings: warnings(&report),
            attributes,
            shown,
        },
    )
}

fn part<'a>(head: &Head, segment: &'a BreakdownSegment) -> Part<'a> {
    let results = View {
        segments: segment.report.segments.clone(),
        kpi: head.view.kpi.clone(),
        ..head.view.filters()
    };
    (
        segment.title().to_string(),
        segment.value.as_ref().map(|_| results.on(&head.url)),
        &segment.report,
    )
}

pub async fn timing(
    frame: Frame,
    allowed: Allowed<Read>,
    Named(name): Named,
    view: View,
) -> PageResult {
    let head = Head::new(
        &frame,
        allowed.experiments().get(&name).await?,
        Tab::Timing,
        view,
    );
    let report = overview(&allowed, &head).await?;
    let mut shown = None;
    let mut delays = None;
    if let Some((kpi, slice)) = focus(&head, &report) {
        let cohorts = allowed.reports().cohorts(&name, &slice, None).await?;
        let weeks = cohorts
            .cohorts
            .iter()
            .map(|week| (period_title(&week.title().to_string()), None, &week.report))
            .collect();
        shown = Shown::new(
            "weeks",
            kpi,
            head.kpis(&report, ""),
            weeks,
            &cohorts.heterogeneity,
        );
        delays = allowed
            .reports()
            .delays(&name, &slice)
            .await?
            .kpis
            .first()
            .and_then(slices::delays);
    }
    show(
        StatusCode::OK,
        &Timing {
            frame,
            head,
            warnings: warnings(&report),
            shown,
            delays,
        },
    )
}

pub async fn funnel(
    frame: Frame,
    allowed: Allowed<Read>,
    Named(name): Named,
    view: View,
) -> PageResult {
    let head = Head::new(
        &frame,
        allowed.experiments().get(&name).await?,
        Tab::Funnel,
        view,
    );
    let report = overview(&allowed, &head).await?;
    // A funnel narrows, so the KPI that most people reach is likely its first step.
    let mut kpis: Vec<&KpiReport> = report.kpis.iter().collect();
    kpis.sort_by_key(|kpi| {
        Reverse(
            kpi.alternatives
                .iter()
                .map(|arm| arm.converters)
                .sum::<u64>(),
        )
    });
    let mut steps = head.view.steps.clone();
    if steps.is_empty() {
        steps.extend(
            kpis.iter()
                .take(SUGGESTED_STEPS)
                .map(|kpi| kpi.name.clone()),
        );
    }
    let mut funnel = None;
    let mut refusal = None;
    let mut status = StatusCode::OK;
    if !steps.is_empty() {
        match allowed
            .reports()
            .funnel(&name, &steps, &head.view.slice())
            .await
        {
            Ok(found) => funnel = Some(found),
            Err(error @ Error::Invalid(_)) => {
                refusal = Some(Failure::from(error).message);
                status = StatusCode::BAD_REQUEST;
            }
            Err(error) => return Err(error.into()),
        }
    }
    let page = Funnel {
        frame,
        head,
        warnings: warnings(&report),
        steps: steps
            .iter()
            .map(|step| &**step)
            .chain((steps.len() < kpis.len()).then_some(""))
            .collect(),
        kpis: kpis.iter().map(|kpi| &*kpi.name).collect(),
        refusal,
        detail: funnel
            .as_ref()
            .map(|funnel| FunnelDetail::new(funnel, report.test)),
    };
    show(status, &page)
}
