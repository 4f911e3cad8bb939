//! The order of precedence in docs/tracking.md, rule by rule.
//!
//! Every request is from `ada`. Worked out in Python, her hash for the experiment `x` picks `b`, and her
//! hash for traffic is 0.127 of its range.

use std::time::Duration;

use super::*;
use crate::facts::journal::{self, Event, push_record};
use crate::model::name::AlternativeName;
use crate::model::time::Zone;
use crate::store::StepOutcome;

const A: Arm = Arm(0);
const B: Arm = Arm(1);
/// 2026-01-02T00:00:00Z
const NOW: i64 = 1_767_312_000;

/// One request, and all that its decision depends on.
#[derive(Clone)]
struct Case {
    experiment: Option<Experiment>,
    request: Request,
    policy: Policy,
}

fn names(names: &[&str]) -> Vec<AlternativeName> {
    names.iter().map(|name| name.parse().unwrap()).collect()
}

fn answer(alternative: &str, participating: bool) -> Answer {
    Answer {
        alternative: alternative.parse().unwrap(),
        participating,
        repeated: false,
    }
}

/// A trusted request to a running experiment of `a` and `b`, which has had a `buy` without a value.
fn case(intent: Intent) -> Case {
    let definition = Definition::new("x".parse().unwrap(), names(&["a", "b"]), Zone::default());
    let mut experiment = Experiment::new(definition, Origin::Live, Timestamp::from_epoch(0));
    let purchase = buy();
    experiment
        .observed
        .add_conversion(&purchase.kpi, purchase.metric())
        .unwrap();
    let request = Request {
        experiment: "x".parse().unwrap(),
        client: "ada".parse().unwrap(),
        anonymous: None,
        trusted: true,
        intent,
    };
    let policy = Policy {
        enabled: true,
        public_may_create: false,
        ignores_everyone: false,
        robots: "bot".parse().unwrap(),
        ignored: Vec::new(),
        timezone: Zone::default(),
        timeout: Duration::ZERO,
    };
    Case {
        experiment: Some(experiment),
        request,
        policy,
    }
}

fn arriving(arrival: Arrival) -> Case {
    case(Intent::Participate(arrival))
}

fn converting(goal: Goal) -> Case {
    case(Intent::Convert(goal))
}

fn forcing(alternative: &str, record_force: bool) -> Case {
    arriving(Arrival {
        force: alternative.parse().ok(),
        record_force,
        ..Arrival::default()
    })
}

fn buy() -> Goal {
    Goal {
        kpi: "buy".parse().unwrap(),
        value: None,
        event: None,
        time: None,
        age_seconds: 0,
    }
}

impl Case {
    fn with(mut self, change: impl FnOnce(&mut Definition)) -> Self {
        change(&mut self.experiment.as_mut().unwrap().definition);
        self
    }

    fn public(mut self) -> Self {
        self.request.trusted = false;
        self
    }

    fn before_creation(self) -> Self {
        Self {
            experiment: None,
            ..self
        }
    }

    fn decide(&self) -> Result<Decision, Refusal> {
        decide(
            self.experiment.as_ref(),
            &self.request,
            None,
            &self.policy,
            Timestamp::from_epoch(NOW),
        )
    }

    #[track_caller]
    fn refusal(&self) -> Refusal {
        self.decide().err().expect("a refusal")
    }

    /// The answer that needs no store, and so records nothing.
    #[track_caller]
    fn answer(&self) -> Answer {
        let Ok(Decision::Answer(answer)) = self.decide() else {
            panic!("no answer without the store")
        };
        answer
    }

    #[track_caller]
    fn ask(&self) -> (Step, Reply) {
        let Ok(Decision::Ask { step, reply, .. }) = self.decide() else {
            panic!("the store is not asked")
        };
        (step, reply)
    }

    /// What the store is to remember of a new client, and whether an excluded one is let in.
    #[track_caller]
    fn admission(&self) -> (Sticky, bool) {
        let StepAction::Arrive { sticky, readmit } = self.ask().0.action else {
            panic!("no arrival")
        };
        (sticky, readmit)
    }

    /// The answer once the store has said this of the client.
    #[track_caller]
    fn answer_for(&self, sticky: Sticky) -> Result<Answer, Refusal> {
        self.ask().1.answer(
            &self.experiment.as_ref().unwrap().definition,
            StepOutcome {
                sticky,
                recorded: true,
            },
        )
    }

    /// The event that the step would put in the journal.
    #[track_caller]
    fn recorded(&self) -> Event {
        let mut entry = Vec::new();
        push_record(&mut entry, 0, Sticky::In(B), &self.ask().0.record);
        journal::events(self.experiment.as_ref().unwrap(), &[entry])
            .unwrap()
            .remove(0)
    }

    #[track_caller]
    fn after_learning(mut self) -> Self {
        assert!(matches!(self.decide(), Ok(Decision::Learn)));
        learn(
            self.experiment.as_mut().unwrap(),
            &self.request,
            Timestamp::from_epoch(NOW),
        )
        .unwrap();
        self
    }
}

#[test]
fn a_new_client_is_assigned_by_hash_and_a_returning_one_keeps_their_alternative() {
    let case = arriving(Arrival::default());
    assert_eq!(case.admission(), (Sticky::In(B), false));
    assert_eq!(case.answer_for(Sticky::In(B)), Ok(answer("b", true)));
    assert_eq!(case.answer_for(Sticky::In(A)), Ok(answer("a", true)));
    assert_eq!(case.answer_for(Sticky::Excluded), Ok(answer("a", false)));
}

#[test]
fn a_bot_comes_before_a_force_which_comes_before_the_switch_the_winner_and_a_pause() {
    let won = |definition: &mut Definition| definition.winner = "b".parse().ok();
    let paused = |definition: &mut Definition| definition.status = Status::Paused;
    let bot = |force: &str| {
        arriving(Arrival {
            ignored: true,
            force: force.parse().ok(),
            ..Arrival::default()
        })
    };
    let switched_off = |mut case: Case| {
        case.policy.enabled = false;
        case
    };
    let visit = arriving(Arrival::default());

    assert_eq!(bot("b").answer(), answer("a", false));
    assert_eq!(bot("a").with(won).answer(), answer("b", false));
    assert_eq!(
        switched_off(forcing("b", true)).answer(),
        answer("b", false)
    );
    assert_eq!(forcing("a", true).with(won).answer(), answer("a", false));
    assert_eq!(
        switched_off(visit.clone().with(won)).answer(),
        answer("a", false)
    );
    assert_eq!(
        visit.clone().with(won).with(paused).answer(),
        answer("b", false)
    );
    assert_eq!(visit.with(paused).answer(), answer("a", false));
}

#[test]
fn a_force_is_recorded_only_when_asked_and_then_even_outside_the_traffic() {
    assert_eq!(forcing("a", false).answer(), answer("a", false));
    assert_eq!(forcing("unknown", true).admission(), (Sticky::In(B), false));

    let recorded = forcing("a", true).with(|definition| definition.traffic_fraction = Some(0.0));
    assert_eq!(recorded.admission(), (Sticky::In(A), true));
    assert_eq!(recorded.answer_for(Sticky::In(B)), Ok(answer("a", false)));
}

#[test]
fn a_prefetch_only_looks() {
    let case = arriving(Arrival {
        prefetch: true,
        ..Arrival::default()
    });
    assert!(matches!(case.ask().0.action, StepAction::Look));
    assert_eq!(case.answer_for(Sticky::Unknown), Ok(answer("b", false)));
}

#[test]
fn a_callers_fraction_counts_only_if_they_are_trusted_and_the_team_has_set_none() {
    let asking = |fraction| {
        arriving(Arrival {
            traffic_fraction: Some(fraction),
            ..Arrival::default()
        })
    };
    assert_eq!(
        asking(0.12).after_learning().admission().0,
        Sticky::Excluded
    );
    assert_eq!(asking(0.13).after_learning().admission().0, Sticky::In(B));
    assert_eq!(asking(0.12).public().admission().0, Sticky::In(B));
    assert_eq!(
        asking(1.0)
            .with(|definition| definition.traffic_fraction = Some(0.12))
            .admission()
            .0,
        Sticky::Excluded
    );
}

#[test]
fn alternatives_may_be_reordered_but_not_changed() {
    let naming = |given| {
        arriving(Arrival {
            alternatives: names(given),
            ..Arrival::default()
        })
    };
    assert_eq!(naming(&["b", "a"]).admission().0, Sticky::In(B));
    assert_eq!(naming(&["a"]).refusal(), Refusal::TooFewAlternatives);
    assert_eq!(
        naming(&["a", "a"]).refusal(),
        Refusal::OtherAlternatives("a, b".into())
    );
    assert_eq!(
        naming(&["a", "b", "c"]).refusal(),
        Refusal::OtherAlternatives("a, b".into())
    );
}

#[test]
fn only_a_sound_request_from_a_trusted_person_creates_an_experiment() {
    let arrival = Arrival {
        alternatives: names(&["red", "blue"]),
        weights: vec![1.0, 3.0],
        ..Arrival::default()
    };
    let first = |arrival| arriving(arrival).before_creation();

    let Ok(Decision::Create(created)) = first(arrival.clone()).decide() else {
        panic!("nothing is created")
    };
    assert_eq!(created.definition.weights().collect::<Vec<_>>(), [1.0, 3.0]);
    assert_eq!(
        first(arrival.clone()).public().refusal(),
        Refusal::Untrusted("experiment")
    );
    assert_eq!(
        first(Arrival {
            ignored: true,
            ..arrival.clone()
        })
        .answer(),
        answer("red", false)
    );
    assert!(matches!(
        first(Arrival {
            weights: vec![1.0],
            ..arrival
        })
        .refusal(),
        Refusal::Invalid(_)
    ));
    assert_eq!(
        first(Arrival::default()).refusal(),
        Refusal::TooFewAlternatives
    );
    assert_eq!(
        converting(buy()).before_creation().refusal(),
        Refusal::UnknownExperiment
    );
}

#[test]
fn the_public_can_neither_record_a_force_nor_date_an_event() {
    let time = Some(WrittenTime::Instant(Timestamp::from_epoch(NOW - 60)));
    assert_eq!(
        forcing("a", true).public().refusal(),
        Refusal::Untrusted("record_force")
    );
    assert_eq!(
        arriving(Arrival {
            time,
            ..Arrival::default()
        })
        .public()
        .refusal(),
        Refusal::Untrusted("datetime")
    );
    assert_eq!(
        converting(Goal { time, ..buy() }).public().refusal(),
        Refusal::Untrusted("datetime")
    );
}

#[test]
fn a_participant_converts_during_a_pause_but_not_after_archiving() {
    let paused = converting(buy()).with(|definition| definition.status = Status::Paused);
    assert_eq!(paused.answer_for(Sticky::In(B)), Ok(answer("b", true)));
    assert_eq!(
        paused.answer_for(Sticky::Unknown),
        Err(Refusal::NotParticipating)
    );
    assert_eq!(
        paused.answer_for(Sticky::Excluded),
        Err(Refusal::NotParticipating)
    );
    assert_eq!(
        paused
            .with(|definition| definition.status = Status::Archived)
            .refusal(),
        Refusal::Archived
    );
}

#[test]
fn an_imported_experiment_takes_no_tracking() {
    for mut case in [arriving(Arrival::default()), converting(buy())] {
        case.experiment.as_mut().unwrap().origin = Origin::Import;
        assert_eq!(case.refusal(), Refusal::Imported);
    }
}

#[test]
fn a_new_attribute_or_a_first_value_is_learned_once_and_then_recorded() {
    let attributes = vec![("country".parse().unwrap(), "SE".parse().unwrap())];
    let Event::Exposure(exposure) = arriving(Arrival {
        attributes,
        ..Arrival::default()
    })
    .after_learning()
    .recorded() else {
        panic!("no exposure")
    };
    assert_eq!(&*exposure.traits.attributes[0].1, "SE");
    assert_eq!(exposure.moment.day(), "2026-01-02".parse().ok());

    let Event::Conversion(_, conversion) = converting(Goal {
        value: Some(9.5),
        ..buy()
    })
    .public()
    .after_learning()
    .recorded() else {
        panic!("no conversion")
    };
    assert_eq!(
        (conversion.value, conversion.public, conversion.clocked),
        (Some(9.5), true, true)
    );
}

#[test]
fn only_a_trusted_caller_may_repeat_an_event_id_that_is_taken() {
    let order = converting(Goal {
        event: "order-1".parse().ok(),
        ..buy()
    });
    let asks_again = |case: Case| matches!(case.decide(), Ok(Decision::Ask { again: Some(_), .. }));
    assert!(asks_again(order.clone()));
    assert!(!asks_again(order.public()));
}
