//! Totals that count people more than once, whatever their rows are labelled.

use std::collections::BTreeMap;

use super::{arm, counts, folder, table};
use crate::analyze::outcome;

const ORDERS: &str = "--alternative arm --participants visitors --kpi orders";
const PEOPLE: u64 = 4000;
const TRAITS: [&[&str]; 3] = [
    &["2026-01-01", "2026-01-02", "2026-01-03", "2026-01-04"],
    &["phone", "pc", "phone", "pc", "phone", "pc", "tv", ""],
    &["US", "DE", "SE"],
];

struct Person {
    arm: &'static str,
    /// A day, a device that may be unknown, and a country.
    traits: [&'static str; 3],
    bought: bool,
}

fn people(seed: u64) -> impl Iterator<Item = Person> {
    (0..PEOPLE).map(move |at| {
        let bytes = xxhash_rust::xxh3::xxh3_64_with_seed(&at.to_le_bytes(), seed).to_le_bytes();
        let random = bytes.map(usize::from);
        Person {
            arm: arm(random[3]),
            traits: [0, 1, 2].map(|own| TRAITS[own][random[own] % TRAITS[own].len()]),
            bought: random[4] < 50,
        }
    })
}

/// As `GROUP BY` gives them, with each row's labels between its alternative and its figures.
fn grouped(seed: u64, labels: impl Fn(&Person) -> String) -> String {
    let mut groups = BTreeMap::<String, (u64, u64)>::new();
    for person in people(seed) {
        let key = format!("{},{}", person.arm, labels(&person));
        let (visitors, orders) = groups.entry(key).or_default();
        *visitors += 1;
        *orders += u64::from(person.bought);
    }
    let line = |(key, (visitors, orders))| format!("{key},{visitors},{orders}\n");
    groups.into_iter().map(line).collect()
}

/// Rows by the traits that `shown` marks with `#`. Any other word stands in the column as it is.
fn level(seed: u64, shown: [&str; 3]) -> String {
    grouped(seed, |person| {
        let label = |at: usize| {
            shown[at]
                .replace('#', person.traits[at])
                .replace('@', person.arm)
        };
        [0, 1, 2].map(label).join(",")
    })
}

fn file(seed: u64, levels: &[[&str; 3]]) -> String {
    let rows: String = levels.iter().map(|&shown| level(seed, shown)).collect();
    format!("arm,day,device,country,visitors,orders\n{rows}")
}

fn expected(seed: u64) -> [(u64, u64); 2] {
    [0, 1].map(|own| {
        let members = || people(seed).filter(|person| person.arm == arm(own));
        let buyers = members().filter(|person| person.bought);
        (buyers.count() as u64, members().count() as u64)
    })
}

#[test]
fn subtotals_are_refused_at_any_level_and_under_any_label() {
    let all = ["#", "#", "#"];
    let cases: [&[[&str; 3]]; 9] = [
        &[all, ["#", "#", ""], ["#", "", ""], ["", "", ""]],
        &[
            ["#", "", "#"],
            ["#", "", "Alle"],
            ["Alle", "", "#"],
            ["Alle", "", "Alle"],
        ],
        // Some devices are really unknown.
        &[["x", "#", "x"], ["x", "", "x"]],
        &[["#", "#", "x"], ["#", "", "x"]],
        &[all, ["#", "", "#"], ["#", "#", "Tutti"]],
        &[["#", "x", "x"], ["@ Total", "x", "x"]],
        &[["#", "x", "x"], ["@ yhteensä", "x", "x"]],
        &[["#", "x", "x"], ["Sub-total", "x", "x"]],
        &[["#", "x", "x"], ["Yhteensä", "x", "x"]],
    ];
    for levels in cases {
        folder(&[("a.csv", file(1, levels))]).assert_refused(&format!("a.csv {ORDERS}"), &[" up "]);
    }
    let files = folder(&[("a.csv", file(1, &[all, ["#", "#", "Tutti"]]))]);
    files.assert_refused(&format!("a.csv {ORDERS}"), &["--where 'country!=Tutti'"]);
    let report = files.report(&format!("a.csv {ORDERS} --where country!=Tutti"));
    assert_eq!(counts(&report), expected(1));
}

#[test]
fn so_is_an_alternative_that_is_all_the_others() {
    let [(a, b), (c, d)] = expected(1);
    let rows = format!(
        "arm,visitors,orders\ncontrol,{b},{a}\nnew,{d},{c}\nTutti,{},{}\n",
        b + d,
        a + c
    );
    folder(&[("a.csv", rows)]).assert_refused(&format!("a.csv {ORDERS}"), &["\"Tutti\" adds up"]);
}

#[test]
fn breakdowns_under_each_other_count_once() {
    let stacked = |column: &str, names: [&str; 3], breakdowns: usize| {
        let rows = (0..breakdowns)
            .map(|at| grouped(1, |person| format!("{},{}", names[at], person.traits[at])));
        format!(
            "arm,{column},segment,visitors,orders\n{}",
            rows.collect::<String>()
        )
    };
    let words = format!("a.csv {ORDERS}");
    for breakdowns in [2, 3] {
        let files = folder(&[(
            "a.csv",
            stacked("cut", ["day", "device", "country"], breakdowns),
        )]);
        files.assert_refused(&words, &["same participants", "--where cut=VALUE"]);
        let report = files.report(&format!("{words} --where cut=device"));
        assert_eq!(counts(&report), expected(1));
        folder(&[("a.csv", stacked("cut", ["x"; 3], breakdowns))])
            .assert_refused(&words, &["keep one breakdown"]);
    }
    // Those whose device is unknown are missing, so only the column's name tells.
    let all = stacked("dimension", ["day", "device", "country"], 3);
    let known: String = all
        .split_inclusive('\n')
        .filter(|line| !line.contains(",,"))
        .collect();
    folder(&[("a.csv", known)]).assert_refused(&words, &["--where dimension=VALUE"]);
}

#[test]
fn segments_that_do_not_overlap_add_up() {
    for seed in 0..5 {
        for shown in [
            ["#", "#", "#"],
            ["x", "#", "x"],
            ["x", "x", "#"],
            ["#", "x", "x"],
        ] {
            let report =
                folder(&[("a.csv", file(seed, &[shown]))]).report(&format!("a.csv {ORDERS}"));
            assert_eq!(counts(&report), expected(seed));
        }
    }
    let round = "arm,device,visitors,orders\ncontrol,pc,5000,500\ncontrol,phone,3000,300\ncontrol,tv,2000,200\n\
        new,pc,5000,600\nnew,phone,3000,360\nnew,tv,2000,240\n";
    let report = folder(&[("a.csv", round)]).report(&format!("a.csv {ORDERS}"));
    assert_eq!(counts(&report), [(1000, 10_000), (1200, 10_000)]);
}

fn daily(column: &str, visitors: &[u64]) -> String {
    table(
        &format!("day,arm,{column},orders"),
        2 * visitors.len(),
        |at| {
            format!(
                "2026-01-{:02},{},{},{}",
                1 + at / 2,
                arm(at),
                visitors[at / 2],
                10 + at / 2
            )
        },
    )
}

#[test]
fn a_running_total_may_dip_a_little() {
    let running = daily("visitors", &[98, 205, 301, 410, 409, 600, 707, 706]);
    let ramp = daily("visitors", &[98, 205, 301, 410, 371, 433, 398, 420]);
    let files = folder(&[("running.csv", running), ("ramp.csv", ramp)]);
    for time in ["", " --time day"] {
        let words = format!("running.csv {ORDERS}{time}");
        files.assert_refused(&words, &["--cumulative"]);
        assert_eq!(
            counts(&files.report(&format!("{words} --cumulative yes"))),
            [(17, 706); 2]
        );
        assert_eq!(
            counts(&files.report(&format!("ramp.csv {ORDERS}{time}"))),
            [(108, 2636); 2]
        );
    }
}

#[test]
fn a_column_named_like_a_running_total_needs_a_decision_from_its_second_day() {
    for column in ["cumulative_visitors", "cum_users", "VisitorsToDate"] {
        let files = folder(&[
            ("two.csv", daily(column, &[700, 810])),
            ("one.csv", daily(column, &[700])),
        ]);
        let options = format!("--alternative arm --participants {column} --kpi orders --time day");
        files.assert_refused(&format!("two.csv {options}"), &[column, "--cumulative"]);
        let latest = files.report(&format!("two.csv {options} --cumulative yes"));
        assert_eq!(counts(&latest), [(11, 810); 2]);
        assert_eq!(
            counts(&files.report(&format!("one.csv {options}"))),
            [(10, 700); 2]
        );
    }
}

#[test]
fn a_wave_of_half_the_participants_is_no_subtotal_unless_it_has_the_others_mean() {
    let waves = |control: f64, new: f64| {
        let rows = format!(
            "arm,wave,n,mean,sd\ncontrol,pilot,1234,4.1,9\ncontrol,second,4937,4.3,9.2\n\
             control,rest,6171,{control},8.8\nnew,pilot,1234,4.4,9\nnew,second,4937,4.5,9.4\nnew,rest,6171,{new},9.1\n"
        );
        folder(&[("a.csv", rows)])
    };
    let words = "a.csv --alternative arm --participants n --mean spend=mean --stddev spend=sd";
    assert_eq!(waves(4.0, 4.2).report(words)["participants"], 24_684);
    for (control, new) in [(4.3, 4.5), (4.26, 4.48)] {
        waves(control, new).assert_refused(words, &["\"rest\"", "add up the others"]);
    }
}

#[test]
fn a_name_may_end_in_total() {
    let products = |name: &str| {
        let rows = "arm,product,visitors,orders\ncontrol,Colgate Total,5234,212\ncontrol,#,3211,300\n\
            control,Crest,1211,100\nnew,Colgate Total,5311,261\nnew,#,3190,311\nnew,Crest,1190,111\n";
        folder(&[("a.csv", rows.replace('#', name))])
    };
    let words = format!("a.csv {ORDERS}");
    let report = products("Sensodyne").report(&words);
    assert_eq!(counts(&report), [(612, 9656), (683, 9691)]);
    products("Colgate").assert_refused(&words, &["Colgate Total", "--where product=VALUE"]);
    let each = "--where product=Colgate --where product=Crest --where";
    let files = products("Colgate");
    let mut command = files.command(&format!("analyze {words} --format json {each}"));
    let (chosen, _) = outcome(command.arg("product=Colgate Total")).unwrap();
    assert_eq!(
        counts(&serde_json::from_str(&chosen).unwrap()),
        counts(&report)
    );

    // These counts are too round for the figures alone to tell.
    let round = "arm,device,visitors,orders\ncontrol,pc,300,30\ncontrol,tv,200,20\ncontrol,Site total,500,50\n\
        new,pc,300,30\nnew,tv,200,20\nnew,Site total,500,50\n";
    folder(&[("a.csv", round)]).assert_refused(&words, &["Site total"]);
}

#[test]
fn the_subtotal_of_one_alternative_alone_is_refused() {
    let rows = "arm,device,visitors,orders\ncontrol,pc,310,30\ncontrol,tv,205,20\n\
        new,pc,301,33\nnew,tv,198,21\nnew,new Total,499,54\n";
    folder(&[("a.csv", rows)]).assert_refused(&format!("a.csv {ORDERS}"), &["device!=new Total"]);
}
