//! What every page of one experiment has: its title, actions, tabs and filters.

use super::action::Command;
use super::filters::FilterFields;
use super::frame::{Frame, Link};
use super::view::View;
use crate::analysis::{KpiReport, Report};
use crate::model::definition::Status;
use crate::model::experiment::{Experiment, Origin};
use crate::model::slice::DayRange;
use crate::view::markdown;
use crate::view::number::percentage;
use crate::view::scoreboard::by_role;
use crate::view::words::counted;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tab {
    Results,
    Breakdown,
    Funnel,
    Timing,
    Deliveries,
    History,
}

impl Tab {
    const ALL: [Self; 6] = [
        Self::Results,
        Self::Breakdown,
        Self::Funnel,
        Self::Timing,
        Self::Deliveries,
        Self::History,
    ];

    /// The tab whose path ends so.
    pub fn at(path: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|tab| tab.names().1 == path)
    }

    /// Its label, and its path below the experiment's.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Results => ("Results", ""),
            Self::Breakdown => ("Breakdown", "breakdown"),
            Self::Funnel => ("Funnel", "funnel"),
            Self::Timing => ("Timing", "timing"),
            Self::Deliveries => ("Deliveries", "deliveries"),
            Self::History => ("History", "history"),
        }
    }
}

pub struct Head {
    pub experiment: Experiment,
    /// Of the results, with a final slash.
    pub url: String,
    pub view: View,
    pub filter: FilterFields,
    /// Of everyone in view, on a page that counts them.
    pub participants: Option<u64>,
    tab: Tab,
}

impl Head {
    pub fn new(frame: &Frame, experiment: Experiment, tab: Tab, view: View) -> Self {
        Self {
            url: frame.site.experiment(experiment.name()),
            experiment,
            filter: FilterFields::of(&view),
            view,
            participants: None,
            tab,
        }
    }

    /// This page, without its query.
    pub fn here(&self) -> String {
        format!("{}{}", self.url, self.tab.names().1)
    }

    /// This page, with something else in view.
    pub fn link(&self, change: impl FnOnce(&mut View)) -> String {
        let mut view = self.view.clone();
        change(&mut view);
        view.on(&self.here())
    }

    /// The filters follow the reader from tab to tab.
    pub fn tabs(&self) -> Vec<Link> {
        let link = |tab: Tab| {
            let (label, path) = tab.names();
            Link::new(
                label,
                self.view.filters().on(&format!("{}{path}", self.url)),
            )
            .current(tab == self.tab)
        };
        Tab::ALL.map(link).into()
    }

    /// For each KPI, the link that puts it in focus.
    pub fn kpis(&self, report: &Report, anchor: &str) -> Vec<Link> {
        let link = |kpi: &KpiReport| {
            let current = self
                .view
                .focus(report)
                .is_some_and(|focus| focus.name == kpi.name);
            Link::new(
                &kpi.name,
                self.link(|view| view.kpi = Some(kpi.name.clone())) + anchor,
            )
            .current(current)
        };
        by_role(report).into_iter().map(link).collect()
    }

    /// For each filter in force, the link that removes it.
    pub fn chips(&self) -> Vec<Link> {
        let segments = self.view.segments.iter().map(|segment| {
            let without = self.link(|view| view.segments.retain(|other| other != segment));
            Link::new(
                format!("{} is {}", segment.attribute, segment.value),
                without,
            )
        });
        let days = match self.view.days {
            DayRange {
                from: Some(from),
                to: Some(to),
            } => Some(format!("Exposed {from} to {to}")),
            DayRange {
                from: Some(from),
                to: None,
            } => Some(format!("Exposed from {from}")),
            DayRange { from: None, to } => to.map(|to| format!("Exposed up to {to}")),
        };
        let days = days.map(|days| Link::new(days, self.view.without_days().on(&self.here())));
        let as_of = self.view.as_of.map(|as_of| {
            Link::new(
                format!("As of {as_of}"),
                self.link(|view| view.as_of = None),
            )
        });
        segments.chain(days).chain(as_of).collect()
    }

    pub fn status(&self) -> &'static str {
        status_name(self.experiment.definition.status)
    }

    pub fn facts(&self) -> Vec<String> {
        let definition = &self.experiment.definition;
        let fraction = self.experiment.traffic_fraction();
        let stopped = definition.alternatives.iter().filter(|own| own.stopped);
        let stopped: Vec<&str> = stopped.map(|own| &*own.name).collect();
        let facts = [
            definition
                .winner
                .as_ref()
                .map(|winner| format!("Winner: {winner}")),
            (!stopped.is_empty()).then(|| format!("Stopped: {}", stopped.join(", "))),
            self.participants
                .map(|participants| counted(participants, "participant")),
            (fraction < 1.0).then(|| format!("{}% of traffic", percentage(fraction))),
            (self.experiment.origin == Origin::Import).then(|| "Imported".into()),
        ];
        facts.into_iter().flatten().collect()
    }

    /// As HTML, if it belongs in that place. Only a short one goes under the title, above the results.
    pub fn description(&self, under_title: bool) -> Option<String> {
        let text = self.experiment.definition.description.trim();
        let is_short = text.len() <= 240 && !text.contains('\n');
        (!text.is_empty() && is_short == under_title).then(|| markdown::to_html(text))
    }

    /// As HTML.
    pub fn learned(&self) -> Option<String> {
        let text = self.experiment.definition.learned.trim();
        (!text.is_empty()).then(|| markdown::to_html(text))
    }

    pub fn toggle(&self) -> Option<Command> {
        [Command::Pause, Command::Resume]
            .into_iter()
            .find(|action| action.suits(&self.experiment))
    }

    pub fn actions(&self) -> Vec<Command> {
        let all = [
            Command::Launch,
            Command::Ramp,
            Command::Stop,
            Command::Winner,
            Command::Reopen,
            Command::Remove,
            Command::Archive,
            Command::Reset,
            Command::Delete,
        ];
        all.into_iter()
            .filter(|action| action.suits(&self.experiment))
            .collect()
    }
}

pub fn status_name(status: Status) -> &'static str {
    match status {
        Status::Draft => "draft",
        Status::Running => "running",
        Status::Paused => "paused",
        Status::Archived => "archived",
    }
}
