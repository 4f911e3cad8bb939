//! A recommendation's message: a headline, and the grounds that go on from it.

use std::fmt::{self, Display, Formatter};

use crate::analysis::recommendation::{
    Aim, Conclusion, ControlGrounds, Effect, Harm, Inflow, Merit, Objection, Purpose, Reasoning,
    Risk, RiskLimit, RunningGrounds, Wait,
};
use crate::model::definition::Role;
use crate::view::words::{counted, lift, percent, points};

/// What to do, in a few words.
pub fn headline(reasoning: &Reasoning) -> String {
    match &reasoning.winner {
        Some(winner) => format!("“{winner}” is the winner"),
        None => action(&reasoning.conclusion),
    }
}

/// Why, in one or more sentences. The first may start in lower case, to follow the headline.
pub fn grounds(reasoning: &Reasoning) -> String {
    let Reasoning {
        conclusion, winner, ..
    } = reasoning;
    let grounds = if winner.is_some() && winner.as_ref() != conclusion.alternative() {
        format!("that was the team's choice. The results say: {conclusion}")
    } else {
        reasons(conclusion)
    };
    grounds + &doubt(reasoning)
}

/// What follows the grounds, if anything.
fn doubt(reasoning: &Reasoning) -> String {
    match &reasoning.doubt {
        Some(concern) => format!(" But logins were uneven. {concern}"),
        None => String::new(),
    }
}

impl Display for Reasoning {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self.winner {
            Some(_) => write!(f, "{}: {}", headline(self), grounds(self)),
            None => write!(f, "{}{}", self.conclusion, doubt(self)),
        }
    }
}

impl Display for Conclusion {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        // A fault is told in whole sentences.
        let stop = if matches!(self, Self::FixSetup(_)) {
            '.'
        } else {
            ':'
        };
        write!(f, "{}{stop} {}", action(self), reasons(self))
    }
}

fn action(conclusion: &Conclusion) -> String {
    match conclusion {
        Conclusion::Ship { treatment, .. } => format!("Ship “{treatment}”"),
        Conclusion::KeepControl { control, .. } => format!("Keep “{control}”"),
        Conclusion::KeepRunning {
            traffic: Inflow::Flowing,
            ..
        } => "Keep running".into(),
        Conclusion::KeepRunning {
            traffic: Inflow::NotStarted,
            ..
        } => "Waiting for traffic".into(),
        Conclusion::KeepRunning {
            traffic: Inflow::Paused,
            ..
        } => "Resume to find out".into(),
        Conclusion::FixSetup(_) => "Fix the set-up first".into(),
    }
}

fn reasons(conclusion: &Conclusion) -> String {
    match conclusion {
        Conclusion::Ship { merit, risks, .. } => {
            let mut sentences = vec![format!("it is {merit}.")];
            sentences.extend(risks.iter().map(Risk::to_string));
            sentences.join(" ")
        }
        Conclusion::KeepControl { grounds, .. } => format!("{grounds}."),
        Conclusion::KeepRunning {
            grounds,
            wait: Some(wait),
            ..
        } => format!("{grounds}. {wait}"),
        Conclusion::KeepRunning {
            grounds,
            wait: None,
            ..
        } => format!("{grounds}."),
        Conclusion::FixSetup(fault) => fault.to_string(),
    }
}

impl Display for ControlGrounds {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Objection(objection) => objection.fmt(f),
            Self::AllWorse => f.write_str("every other alternative is worse"),
            Self::Finished(aim) => {
                write!(f, "the experiment has run its course, and {}", unmet(*aim))
            }
        }
    }
}

impl Display for RunningGrounds {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::HeldBack(objection) => objection.fmt(f),
            Self::NoParticipants => f.write_str("there are no participants yet"),
            Self::NoConversions => f.write_str("there are no conversions yet"),
            Self::TooEarly => f.write_str("it is too early for a verdict"),
            Self::NotYet(aim) => write!(f, "{} yet", unmet(*aim)),
        }
    }
}

fn unmet(aim: Aim) -> &'static str {
    match aim {
        Aim::Better => "no alternative is clearly better",
        Aim::WithinMargin => "no alternative is clearly within the margin",
    }
}

/// `the guardrail “refund” (+12.3%)`.
impl Display for Effect {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let role = if self.role == Role::Guardrail {
            "the guardrail "
        } else {
            ""
        };
        let figure = self
            .lift
            .map(|own| format!(" ({})", lift(own)))
            .unwrap_or_default();
        write!(f, "{role}“{}”{figure}", self.kpi)
    }
}

/// `better than control on “purchase” (+12.3%)`, or the same of a margin.
impl Display for Merit {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Self(effect) = self;
        match effect.margin {
            Some(margin) => write!(
                f,
                "no more than {} worse than control on {effect}",
                percent(margin)
            ),
            None => write!(f, "better than control on {effect}"),
        }
    }
}

impl Display for Objection {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Self {
            treatment,
            merit,
            harm,
        } = self;
        match merit {
            Some(merit) => write!(f, "“{treatment}” is {merit}, but {harm}"),
            None => write!(f, "“{treatment}” {harm}"),
        }
    }
}

/// What the treatment does, as in `looks worse on “purchase” (-4.0%)`.
impl Display for Harm {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Shown(effect) => match effect.margin {
                Some(margin) => write!(f, "is more than {} worse on {effect}", percent(margin)),
                None => write!(f, "is worse on {effect}"),
            },
            Self::Suspected(effect) => match effect.margin {
                Some(margin) => write!(f, "may be more than {} worse on {effect}", percent(margin)),
                None => write!(f, "looks worse on {effect}"),
            },
            Self::Awaited(effect) => write!(f, "has yet to be measured on {effect}"),
            Self::BehindOutliers { effect, outliers } => {
                write!(
                    f,
                    "looks worse on {effect} without {}",
                    counted(*outliers as u64, "outlier")
                )
            }
        }
    }
}

impl Display for Risk {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "The guardrail “{}” ", self.guardrail)?;
        match self.limit {
            RiskLimit::Relative(harm) => write!(f, "may still be up to {} worse.", percent(harm)),
            RiskLimit::Absolute(harm) => write!(f, "may still be up to {} worse.", points(harm)),
            RiskLimit::Unknown => f.write_str("has too little data to rule out any harm."),
        }
    }
}

impl Display for Wait {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self.purpose {
            Purpose::Plan => f.write_str("The plan calls for")?,
            Purpose::Conversions { until } => {
                write!(
                    f,
                    "All planned participants are in, and their conversions count through {until}"
                )?;
            }
            Purpose::Windows { until } => {
                write!(
                    f,
                    "A verdict waits for participants' windows to close, until at least {until}"
                )?;
            }
            Purpose::Gate => f.write_str("A verdict takes at least")?,
            Purpose::Margin(margin) => {
                write!(f, "Ruling out a harm of {} takes about", percent(margin))?
            }
            Purpose::Difference { lift: Some(lift) } => {
                write!(
                    f,
                    "Confirming a difference of {} takes about",
                    percent(lift)
                )?;
            }
            Purpose::Difference { lift: None } => f.write_str("A verdict takes about")?,
        }
        if self.participants > 0 {
            write!(f, " {}", counted(self.participants, "more participant"))?;
        }
        if let Some(days) = self.days {
            write!(f, " ({})", counted(days, "day"))?;
        }
        f.write_str(".")
    }
}
