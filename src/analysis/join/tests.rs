use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use roaring::RoaringBitmap;

use super::*;
use crate::analysis::ledger::Row;
use crate::analysis::{Periods, Study};
use crate::facts::manifest::Rank;
use crate::model::definition::{Definition, KpiSettings};
use crate::model::event::EventTime;
use crate::model::experiment::Origin;
use crate::model::fact::{Arm, Exposure, Fact, Traits};
use crate::model::limits;
use crate::model::person::Link;
use crate::model::slice::Slice;
use crate::model::time::{Granularity, WrittenTime, Zone};
use crate::stats::comparison::Verdict;

/// That many days after 1 March 2025.
fn day(number: i64) -> Timestamp {
    Timestamp::from_epoch(1_740_830_400 + number * DAY_SECONDS)
}

fn link(anonymous: u64, user: u64, at: Timestamp) -> Link {
    Link {
        anonymous: PersonKey(anonymous),
        user: PersonKey(user),
        at: EventTime::Given(at),
    }
}

/// An experiment with the KPI `buy`, whose participants are all exposed on day 0.
struct World {
    experiment: Experiment,
    own: Ledger,
    keys: Vec<PersonKey>,
    links: Vec<Link>,
    events: Vec<EventRow>,
}

impl World {
    fn new() -> Self {
        let names = vec!["a".parse().unwrap(), "b".parse().unwrap()];
        let mut definition = Definition::new("x".parse().unwrap(), names, Zone::default());
        definition
            .kpis
            .insert("buy".parse().unwrap(), KpiSettings::default());
        Self {
            experiment: Experiment::new(definition, Origin::Live, day(0)),
            own: Ledger::default(),
            keys: Vec::new(),
            links: Vec::new(),
            events: Vec::new(),
        }
    }

    fn expose(&mut self, key: u64, arm: u8) {
        let exposure = Exposure {
            id: self.keys.len() as u32,
            arm: Arm(arm),
            moment: Zone::default()
                .locate(WrittenTime::Instant(day(0)))
                .unwrap(),
            traits: Traits::default(),
        };
        self.own.add(&Fact::Exposure(exposure), Rank::LIVE);
        self.keys.push(PersonKey(key));
    }

    fn buy(&mut self, key: u64, at: Timestamp, value: f64) {
        self.events.push(EventRow {
            person: PersonKey(key),
            time: EventTime::Given(at),
            value: Some(value),
            event: None,
            public: false,
            everywhere: false,
        });
    }

    fn matches(&mut self) -> Matches {
        self.own.settle(&[]);
        let feeds = vec![(Feed::whole("buy".parse().unwrap()), vec![&self.events[..]])];
        let links = resolved(&self.links);
        Matches::find(&self.experiment, &self.own, &self.keys, &links, feeds)
    }
}

fn resolved(all: &[Link]) -> Links {
    let mut links = Links::default();
    links.extend(all);
    links
}

#[test]
fn an_anonymous_id_goes_to_its_earliest_user_and_in_a_tie_to_the_least_key() {
    let links = [
        link(1, 30, day(1)),
        link(1, 20, day(1)),
        link(1, 10, day(2)),
    ];
    let links = resolved(&links);
    assert_eq!(links.person(PersonKey(1)), [PersonKey(20), PersonKey(1)]);
    assert_eq!(links.person(PersonKey(10)), [PersonKey(10)]);
}

#[test]
fn a_user_keeps_only_their_earliest_anonymous_ids() {
    let all: Vec<_> = (1..=150)
        .map(|id| link(id, 1000, day(-(id as i64))))
        .collect();
    let links = resolved(&all);
    assert_eq!(
        links.person(PersonKey(1000)).len(),
        1 + limits::ANONYMOUS_IDS
    );
    assert!(links.of(PersonKey(51)).is_some() && links.of(PersonKey(50)).is_none());
}

#[test]
fn history_is_the_28_days_before_the_exposure_by_the_links_known_then() {
    let mut world = World::new();
    world.expose(1, 0);
    world.links = vec![
        link(1, 10, day(-1)),
        link(2, 10, day(-2)),
        link(3, 10, day(1)),
    ];
    world.buy(1, day(-29), 1.0);
    world.buy(1, day(-28), 2.0);
    world.buy(10, day(-3), 4.0);
    world.buy(2, day(-2), 8.0);
    world.buy(3, day(-1), 16.0);
    world.buy(3, day(0), 32.0);
    let sum = |rows: &PackedRows| rows.unpacked().iter().filter_map(Row::value).sum::<f64>();
    let matches = world.matches().feeds.remove(0);
    assert_eq!((sum(&matches.history), sum(&matches.rows)), (14.0, 32.0));

    // A login in the exposure's own second may have followed it.
    world.links[0].at = EventTime::Given(day(0));
    assert_eq!(sum(&world.matches().feeds[0].history), 2.0);
}

/// People spend alike before and after. Some are known from before the test, and in `b` twice as many of
/// the others log in. Their orders in the test are tracked by device, and their earlier ones by user.
fn verdict_and_z_with_doubled_logins(seed: u64) -> (Verdict, f64) {
    let random = &mut StdRng::seed_from_u64(seed);
    let mut world = World::new();
    for number in 1..=1000 {
        let arm = u8::from(random.random_bool(0.5));
        let (device, user) = (number, 1_000_000 + number);
        world.expose(device, arm);
        let habit = random.random_range(10.0..100.0);
        world.buy(user, day(-5), habit + random.random_range(0.0..20.0));
        world.buy(device, day(2), habit + random.random_range(0.0..20.0));
        if random.random_bool(0.5) {
            world.links.push(link(device, user, day(-6)));
        } else if random.random_bool([0.4, 0.8][usize::from(arm)]) {
            world.links.push(link(device, user, day(1)));
        }
    }
    let matches = world.matches();
    let ledger = world.own.with(&world.experiment.observed, matches);
    let (nobody, slice) = (RoaringBitmap::new(), Slice::default());
    let study = Study::new(&world.experiment, &ledger, &nobody, &slice, day(5));
    let mut report = study
        .report(None, Periods::at_least(Granularity::Day))
        .unwrap();
    let mut kpi = report.kpis.remove(0);
    assert!(kpi.cuped, "seed {seed}");
    let versus = kpi
        .alternatives
        .remove(1)
        .value
        .unwrap()
        .versus_control
        .unwrap();
    (
        versus.verdict,
        versus.difference.unwrap() / versus.standard_error.unwrap(),
    )
}

#[test]
fn doubled_logins_cause_no_false_verdicts_with_cuped_on() {
    let runs: Vec<_> = (0..200).map(verdict_and_z_with_doubled_logins).collect();
    let verdicts = runs
        .iter()
        .filter(|(verdict, _)| *verdict != Verdict::Undecided);
    assert!(verdicts.count() < 10);
    // Without bias, the mean of 200 z-scores has a standard error of 0.07.
    let mean = runs.iter().map(|(_, z)| z).sum::<f64>() / 200.0;
    assert!(mean.abs() < 0.21, "{mean}");
}
