//! Which changes of an experiment's findings are worth a message. What is new is told at once, and what
//! comes back must last first, so a verdict that wavers does not flood.

use serde::{Deserialize, Serialize};

use super::Millis;
use super::judgement::{Alarm, Findings, Verdict};
use crate::model::name::KpiName;

/// How long a verdict that was told, or a warning that has gone, is no news.
const MEMORY: Millis = 24 * 3_600_000;
/// How often the wait for a verdict that comes back may double.
const MOST_DOUBLINGS: usize = 4;

/// What the team has heard of an experiment's results since its last reset.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Told {
    verdict: Verdict,
    /// The verdicts that were told within [`MEMORY`], and when.
    recent: Vec<(Verdict, Millis)>,
    /// A verdict that is held back, and since when it has stood.
    held: Option<(Verdict, Millis)>,
    warnings: Vec<ToldWarning>,
}

/// Without its alternative, which may be another each time for the same fault.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct ToldWarning {
    code: String,
    kpi: Option<KpiName>,
    gone_since: Option<Millis>,
}

/// What to tell now.
#[derive(Debug, Default, PartialEq)]
pub struct News<'a> {
    /// The verdict that was told last, if the present one is to be told.
    pub replaces: Option<Verdict>,
    pub warnings: Vec<&'a Alarm>,
}

impl ToldWarning {
    fn is(&self, alarm: &Alarm) -> bool {
        self.code == alarm.code && self.kpi == alarm.kpi
    }
}

impl Told {
    /// Whether a verdict waits to be told, if it lasts.
    pub fn holds_back(&self) -> bool {
        self.held.is_some()
    }

    /// `settling` is how long a verdict that comes back must stand, the first time.
    pub fn advance<'a>(
        &mut self,
        findings: &'a Findings,
        now: Millis,
        settling: Millis,
    ) -> News<'a> {
        News {
            replaces: self.advance_verdict(&findings.verdict, now, settling),
            warnings: self.advance_warnings(&findings.warnings, now),
        }
    }

    fn advance_verdict(
        &mut self,
        verdict: &Verdict,
        now: Millis,
        settling: Millis,
    ) -> Option<Verdict> {
        let held = self.held.take().filter(|(held, _)| held == verdict);
        if *verdict == self.verdict {
            return None;
        }
        self.recent.retain(|(_, at)| now < at + MEMORY);
        let times_told = self
            .recent
            .iter()
            .filter(|(told, _)| told == verdict)
            .count();
        // A team may act on the last message. No flood comes of this, since a decision's return waits.
        let withdraws = self.verdict.decides() && !verdict.decides();
        if times_told > 0 && !withdraws {
            let since = held.map_or(now, |(_, since)| since);
            if now < since + (settling << (times_told - 1).min(MOST_DOUBLINGS)) {
                self.held = Some((verdict.clone(), since));
                return None;
            }
        }
        self.recent.push((verdict.clone(), now));
        Some(std::mem::replace(&mut self.verdict, verdict.clone()))
    }

    fn advance_warnings<'a>(&mut self, alarms: &'a [Alarm], now: Millis) -> Vec<&'a Alarm> {
        self.warnings
            .retain(|told| told.gone_since.is_none_or(|since| now < since + MEMORY));
        for told in &mut self.warnings {
            let stands = alarms.iter().any(|alarm| told.is(alarm));
            told.gone_since = (!stands).then(|| told.gone_since.unwrap_or(now));
        }
        let mut raised = Vec::new();
        for alarm in alarms {
            if !self.warnings.iter().any(|told| told.is(alarm)) {
                self.warnings.push(ToldWarning {
                    code: alarm.code.clone(),
                    kpi: alarm.kpi.clone(),
                    gone_since: None,
                });
                raised.push(alarm);
            }
        }
        raised
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Millis = 60_000;

    fn findings(action: &str, codes: &[&str]) -> Findings {
        let alarm = |code: &&str| Alarm {
            code: (*code).into(),
            message: String::new(),
            kpi: None,
            alternative: None,
            blocking: false,
        };
        Findings {
            verdict: Verdict {
                action: action.into(),
                alternative: None,
            },
            message: String::new(),
            participants: 0,
            warnings: codes.iter().map(alarm).collect(),
        }
    }

    /// The minutes at which anything is told, of one round a minute.
    fn told_at(minutes: u64, at: impl Fn(u64) -> Findings) -> Vec<u64> {
        let mut told = Told::default();
        (0..minutes)
            .filter(|&minute| {
                told.advance(&at(minute), minute * MINUTE, 30 * MINUTE) != News::default()
            })
            .collect()
    }

    fn either(ships: bool) -> Findings {
        findings(if ships { "ship" } else { "keep_running" }, &[])
    }

    #[test]
    fn a_verdict_that_wavers_is_told_once_each_way_and_again_when_it_has_settled() {
        let told = told_at(600, |minute| either(minute % 2 == 1 || minute > 100));
        assert_eq!(told, [1, 2, 131]);
    }

    #[test]
    fn the_wait_doubles_for_a_verdict_that_keeps_coming_back() {
        let told = told_at(1400, |minute| either(minute / 45 % 2 == 1));
        assert_eq!(told, [45, 90, 165, 180]);
    }

    #[test]
    fn a_decision_is_withdrawn_at_once_however_often_it_was_before() {
        let action = |minute| match minute {
            1 | 100 | 200.. => "fix_setup",
            _ => "ship",
        };
        let told = told_at(300, |minute| findings(action(minute), &[]));
        assert_eq!(told, [0, 1, 32, 100, 161, 200]);
    }

    #[test]
    fn a_new_verdict_is_told_at_once_while_another_is_held_back() {
        let actions = ["ship", "keep_running", "ship", "fix_setup"];
        assert_eq!(
            told_at(4, |minute| findings(actions[minute as usize], &[])),
            [0, 1, 3]
        );
    }

    #[test]
    fn a_warning_is_news_again_only_after_a_day_without_it() {
        let stands = |minute| matches!(minute, 5..10 | 20..2000 | 3500..);
        let told = told_at(4000, |minute| {
            findings(
                "keep_running",
                if stands(minute) { &["outlier"] } else { &[] },
            )
        });
        assert_eq!(told, [5, 3500]);
    }
}
