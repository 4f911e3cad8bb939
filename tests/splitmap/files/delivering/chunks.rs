//! Files that come as several chunks give what they give in one call, or are refused.

use std::sync::Arc;

use serde_json::{Value, json};

use super::assert_says;
use crate::files::{arm, assert_estimates, assert_notes, counts, folder, table};
use crate::formats::unpacked;
use crate::segments::assert_verified;
use crate::support::http::Answer;
use crate::support::server::totals;
use crate::support::{Backend, Server, fixture};

on_every_store!(
    an_event_id_printed_as_a_float_is_the_tracked_one,
    labelled_orders_may_not_move_the_exposures_of_another_chunk,
    attributes_and_covariates_may_not_be_lost_to_another_chunks_exposures,
);

const ASSIGNED: &str = "client=user&alternative=arm";
const ORDERS: &str = "client=user&kpi=buy&event_id=order";
const JOINED: &str = "--client user --alternative arm --kpi buy --event-id order";
const USERS: &str = "user,arm\nada,control\nbo,new\n";

fn upload(server: &Server, chunk: &str, options: &str, file: &str) -> Answer {
    server.upload("x", &format!("chunk={chunk}&{options}"), file)
}

fn activate(server: &Server, chunk: &str, version: &Value) -> Answer {
    let path = format!("/experiments/x/deliveries/{chunk}/active");
    server.api("PUT", &path, &json!({"version": version["id"]}))
}

fn bought(server: &Server) -> f64 {
    totals(&server.report("x", ""), "buy").sum
}

fn an_event_id_printed_as_a_float_is_the_tracked_one(backend: Backend) {
    let server = Server::start(backend);
    server.enrol("x", "ada", "a", "");
    for order in ["5001", "5002", "5003.0", "5004.0", "500000", "5005.1"] {
        server.convert("x", "ada", &format!("&kpi=buy&value=100&event_id={order}"));
    }
    let rows = "ada,5001.0,2\nada,5002.0,0\nada,5003.0,4\nada,5004.0,0\nada,5e+05,8\nada,5005.10,16\nada,,0";
    let version = upload(&server, "1", ORDERS, &format!("user,order,buy\n{rows}\n")).ok();
    assert_eq!(version["collections"][0]["supersedes"], 5);
    assert_eq!(version["collections"][0]["used"], 4);
    assert_eq!(bought(&server), 130.0);

    // The greatest key wins, in whichever spelling.
    upload(&server, "0", ORDERS, "user,order,buy\nada,5001,1000\n").ok();
    assert_eq!(bought(&server), 130.0);
    upload(&server, "2", ORDERS, "user,order,buy\nada,5001,3\n").ok();
    assert_eq!(bought(&server), 131.0);
    assert_verified(&server);
}

#[test]
fn only_a_whole_number_has_several_spellings_as_an_event_id() {
    for (one, other, sum) in [
        ("5001", "5001.0", 5.0),
        ("5001.0", "5001.00", 5.0),
        ("5001", "\"5001,0\"", 5.0),
        ("-7", "-7.0", 5.0),
        ("0", "0.0", 5.0),
        ("12345678901234567890", "12345678901234567890.00", 5.0),
        ("5001.1", "5001.10", 10.0),
        ("5", "\"5,000\"", 10.0),
        ("A1", "A1.0", 10.0),
        ("1.2", "1.2.0", 10.0),
    ] {
        let orders = format!("user,order,buy\nbo,{one},5\nbo,{other},5\n");
        let files = folder(&[("users.csv", USERS), ("orders.csv", &orders)]);
        let report = files.report(&format!("users.csv orders.csv {JOINED}"));
        assert_eq!(totals(&report, "buy").sum, sum, "{other}");
    }
    let rounded = "user,order,buy\nbo,9007199254740996.0,5\n";
    folder(&[("users.csv", USERS), ("orders.csv", rounded)])
        .assert_refused(&format!("users.csv orders.csv {JOINED}"), &["rounded"]);
}

#[test]
fn a_later_file_cancels_and_corrects_orders_as_a_later_chunk_does() {
    let orders = "user,order,buy\nada,1,10\nada,2,20\nbo,3,40\nbo,4,80\nbo,4,0\n";
    let changes = "user,order,buy\nada,1.0,0\nbo,3,45\nbo,4,80\nbo,2,0\n";
    let files = folder(&[
        ("users.csv", USERS),
        ("orders.csv", orders),
        ("changes.csv", changes),
        ("open.csv", "user,order,buy,day\nbo,3,0,2026-01-01\n"),
        ("paid.csv", "user,order,buy,day\nbo,3,7,2026-01-02\n"),
    ]);
    let report = files.report(&format!("users.csv orders.csv changes.csv {JOINED}"));
    assert_estimates(&report, [20.0, 125.0], 1e-12);
    assert_notes(&report, "cancels or corrects by their event id: 2.");

    let server = Server::start(Backend::Embedded);
    upload(&server, "users", ASSIGNED, USERS).ok();
    upload(&server, "1", ORDERS, orders).ok();
    upload(&server, "2", ORDERS, changes).ok();
    assert_estimates(&server.report("x", ""), [20.0, 125.0], 1e-12);

    files.assert_refused(
        &format!("users.csv changes.csv orders.csv {JOINED}"),
        &["name changes.csv last"],
    );
    for settled in ["--time day", "--where buy!=0"] {
        let report = files.report(&format!("users.csv open.csv paid.csv {JOINED} {settled}"));
        assert_eq!(totals(&report, "buy").sum, 7.0);
    }
}

#[test]
fn a_mean_of_filled_cells_takes_no_version_without_its_zeros() {
    let server = Server::start(Backend::Embedded);
    let file = "user,arm,score\n1,control,0\n2,control,6\n3,control,\n4,new,0\n5,new,9\n6,new,\n";
    let score = |chunk, more: &str, file| {
        upload(&server, chunk, &format!("{ASSIGNED}&kpi=score{more}"), file)
    };
    let first = score("1", "&empty=zero", file).ok();
    score("1", "&empty=missing", file).ok();
    let blanks = "user,arm,score\n7,control,\n8,new,4\n";
    let answers = "user,arm,score\n1,control,0\n2,control,1\n4,new,1\n";
    for refusal in [
        score("1", "&empty=zero", file),
        score("1", "", file),
        score("1", "&empty=missing", answers),
        score("2", "&empty=zero", blanks),
        activate(&server, "1", &first),
    ] {
        assert_says(&refusal, 409, "--empty score=missing");
    }
    assert_estimates(&server.report("x", ""), [3.0, 4.5], 1e-12);

    let judge_by = |metric: &str| {
        let settings = json!({"kpis": {"score": {"metric": metric}}});
        server.api("PATCH", "/experiments/x", &settings).ok();
    };
    judge_by("value");
    score("1", "&empty=zero", file).ok();
    assert_estimates(&server.report("x", ""), [2.0, 3.0], 1e-12);
    // A team may want the mean of the amounts that are not 0.
    judge_by("value_per_conversion");
    score("1", "&empty=zero", file).ok();
    assert_estimates(&server.report("x", ""), [6.0, 9.0], 1e-12);
}

#[test]
fn chunks_have_one_currency_for_each_kpi() {
    let server = Server::start(Backend::Embedded);
    upload(&server, "users", ASSIGNED, USERS).ok();
    let order = |chunk, more: &str, amount: &str| {
        let options = format!("client=user&kpi=buy{more}");
        upload(
            &server,
            chunk,
            &options,
            &format!("user,buy\nbo,{amount}\n"),
        )
    };
    order("1", "", "$5").ok();
    order("2", "", "-$2").ok();
    order("3", "", "7").ok();
    let expected = "in $ in the chunk 1, and in kr in the chunk 4";
    assert_says(&order("4", "", "50 kr"), 409, expected);
    let staged = order("4", "&stage=true", "50 kr").ok();
    assert_says(&activate(&server, "4", &staged), 409, expected);
    let log = |event: &str| {
        let file = format!("user,event,sum\nbo,{event},€3\n");
        upload(&server, "5", "client=user&event=event&value=sum", &file)
    };
    assert_says(&log("buy"), 409, "in € in the chunk 5");
    log("tip").ok();
    assert_eq!(bought(&server), 10.0);
}

fn labelled_orders_may_not_move_the_exposures_of_another_chunk(backend: Backend) {
    let server = Server::start(backend);
    let dated = format!("{ASSIGNED}&time=day");
    let labelled = format!("{dated}&kpi=buy");
    let users = "user,arm,day\nada,control,2026-01-05T12:00:00Z\nbo,new,2026-01-05T12:00:00Z\n";
    let timely = "user,arm,day,buy\nada,control,2026-01-05,2\nbo,new,2026-01-06,4\n";
    let early = format!("{timely}bo,new,2026-01-01,100\n");
    let first = upload(&server, "users", &dated, users).ok();
    upload(&server, "orders", &labelled, timely).ok();
    assert_eq!(bought(&server), 6.0);

    let remedy = "without --alternative";
    assert_says(&upload(&server, "orders", &labelled, &early), 409, remedy);
    let undated = format!("{ASSIGNED}&kpi=buy");
    assert_says(&upload(&server, "orders", &undated, timely), 409, remedy);

    // So it is when the orders come first.
    activate(&server, "users", &Value::Null).ok();
    upload(&server, "orders", &labelled, &early).ok();
    assert_says(&upload(&server, "users", &dated, users), 409, remedy);
    assert_says(&activate(&server, "users", &first), 409, remedy);

    upload(&server, "orders", "client=user&time=day&kpi=buy", &early).ok();
    activate(&server, "users", &first).ok();
    assert_eq!(bought(&server), 6.0);
    assert_verified(&server);
}

#[test]
fn a_log_whose_next_day_has_only_exposures_is_taken() {
    let server = Server::start(Backend::Embedded);
    let options = format!("{ASSIGNED}&time=day&event=event&exposure=saw&value=sum");
    let header = "user,arm,day,event,sum";
    let first = "ada,control,2026-01-05,saw,\nbo,new,2026-01-05,saw,\nbo,new,2026-01-05,buy,5";
    for (chunk, rows) in [("1", first), ("2", "bo,new,2026-01-06,saw,")] {
        upload(&server, chunk, &options, &format!("{header}\n{rows}\n")).ok();
    }
    assert_eq!(bought(&server), 5.0);
}

fn attributes_and_covariates_may_not_be_lost_to_another_chunks_exposures(backend: Backend) {
    let server = Server::start(backend);
    let file = "user,arm,buy,land,before\nada,control,5,SE,3\nbo,new,7,DK,4\n";
    let with = |chunk, more: &str| upload(&server, chunk, &format!("{ASSIGNED}{more}"), file);
    with("b", "").ok();
    let remedy = "in one call";
    assert_says(&with("c", "&kpi=buy&attribute=land"), 409, "land");
    assert_says(&with("c", "&kpi=buy&pre=buy=before"), 409, "--pre");
    let staged = with("c", "&kpi=buy&attribute=land&stage=true").ok();
    assert_says(&activate(&server, "c", &staged), 409, remedy);

    with("b", "&attribute=land").ok();
    activate(&server, "c", &staged).ok();
    // Of undated exposures, that of the least key holds.
    assert_says(&with("a", ""), 409, remedy);
    with("d", "").ok();
    let swedes = totals(&server.report("x", "segment=land:SE"), "buy");
    assert_eq!((swedes.participants, swedes.sum), (1, 5.0));
}

#[test]
fn daily_chunks_may_repeat_the_attributes_of_those_who_return_or_gain_a_column() {
    let server = Server::start(Backend::Embedded);
    // Each day has 10 participants, of whom 2 came the day before.
    let day = |number: usize, more: &str| {
        let file = table("user,arm,day,buy,land,plan", 10, |at| {
            let user = 8 * number + at;
            let land = if user == 16 { "" } else { "SE" };
            format!("{user},{},2026-01-0{number},1,{land},free", arm(user))
        });
        let options = format!("{ASSIGNED}&time=day&kpi=buy&attribute=land{more}");
        upload(&server, &number.to_string(), &options, &file).ok()
    };
    day(1, "");
    day(2, "");
    assert_notes(&day(3, "&attribute=plan"), "has that column: 2.");
    let participants = |query| server.report("x", query)["participants"].take();
    assert_eq!(
        ["", "segment=land:SE", "segment=plan:free"].map(participants),
        [26, 25, 8]
    );
    assert_eq!(counts(&server.report("x", "")), [(13, 13); 2]);
}

#[test]
fn a_chunk_of_format_1_shows_by_its_facts_that_it_has_no_attributes() {
    let store = unpacked(&fixture("format-1/embedded.tar.gz"));
    let server = Server::on(Arc::new(store), &[], &[]);
    let query = format!("chunk=more&{ASSIGNED}&attribute=land");
    let deliver = |row: &str| server.upload("email", &query, &format!("user,arm,land\n{row}\n"));
    assert_says(&deliver("bo,new,SE"), 409, "in one call");
    deliver("gil,new,SE").ok();
    assert_eq!(server.report("email", "segment=land:SE")["participants"], 1);
}

/// Each KPI's sum and converters, which one call and two chunks must agree on.
fn in_two_parts(kpis: [&str; 2], first: &str, second: &str) -> [(f64, u64); 2] {
    let [one, other] = kpis;
    let [first, second] = [first, second].map(|rows| format!("user,order,{one},{other}\n{rows}\n"));
    let files = folder(&[("users.csv", USERS), ("1.csv", &first), ("2.csv", &second)]);
    let report = files.report(&format!("users.csv 1.csv 2.csv {JOINED} --kpi {other}"));
    let server = Server::start(Backend::Embedded);
    upload(&server, "users", ASSIGNED, USERS).ok();
    for (chunk, file) in [("1", &first), ("2", &second)] {
        upload(&server, chunk, &format!("{ORDERS}&kpi={other}"), file).ok();
    }
    let figures = |report: &Value| {
        kpis.map(|kpi| {
            let own = totals(report, kpi);
            (own.sum, own.converters)
        })
    };
    assert_eq!(figures(&server.report("x", "")), figures(&report));
    figures(&report)
}

#[test]
fn a_return_in_a_ledger_does_not_cancel_its_sale() {
    let sales = "ada,1,10,0\nbo,2,20,0";
    for (later, bought) in [
        ("ada,1,0,10", (30.0, 2)),
        ("ada,1.0,0,10\nbo,3,40,0", (70.0, 2)),
        ("ada,1,0,10\nbo,2,0,0", (10.0, 1)),
    ] {
        assert_eq!(
            in_two_parts(["buy", "returns"], sales, later),
            [bought, (10.0, 1)]
        );
    }
}

#[test]
fn a_later_export_may_say_that_an_order_was_refunded() {
    let kpis = ["buy", "refunded"];
    for (later, bought) in [("ada,1,10,1", 30.0), ("ada,1,0,1", 20.0)] {
        let [buy, refunded] = in_two_parts(kpis, "ada,1,10,0\nbo,2,20,0", later);
        assert_eq!((buy.0, refunded.1), (bought, 1));
    }
    let files = |unpaid: &str| {
        let [first, second] =
            [unpaid, "5,1"].map(|cells| format!("user,order,buy,refunded\nbo,1,{cells}\n"));
        folder(&[("users.csv", USERS), ("1.csv", &first), ("2.csv", &second)])
    };
    let words = format!("users.csv 1.csv 2.csv {JOINED} --kpi refunded");
    files("0,0").assert_refused(&words, &["name 1.csv last", "otherwise empty those cells"]);
    assert_eq!(totals(&files(",").report(&words), "buy").sum, 5.0);
}

/// One row for each of the users, of whom every third buys for 5.
fn month(number: usize, users: std::ops::Range<usize>) -> String {
    table("user,arm,day,buy,land", users.len(), |at| {
        let user = users.start + at;
        let spent = if user.is_multiple_of(3) { 5 } else { 0 };
        format!("{user},{},2026-0{number}-05,{spent},SE", arm(user))
    })
}

#[test]
fn a_list_of_participants_with_their_results_keeps_its_exposures_beside_later_assignments() {
    let january = month(1, 0..12);
    let february = table("user,arm,day", 12, |at| {
        format!("{},{},2026-02-05", at + 6, arm(at))
    });
    let server = Server::start(Backend::Embedded);
    let dated = format!("{ASSIGNED}&time=day");
    upload(&server, "1", &format!("{dated}&kpi=buy"), &january).ok();
    upload(&server, "2", &dated, &february).ok();
    let report = folder(&[("1.csv", january), ("2.csv", february)])
        .report("1.csv 2.csv --client user --alternative arm --time day --kpi buy");
    for report in [report, server.report("x", "")] {
        assert_eq!(counts(&report), [(2, 9); 2]);
    }
}

#[test]
fn a_later_month_may_add_an_attribute_and_each_may_rename_it() {
    for (time, later, returning) in [("&time=day", 2..14, 10), ("", 10..30, 2)] {
        let server = Server::start(Backend::Embedded);
        let options = format!("{ASSIGNED}&kpi=buy{time}");
        upload(&server, "1", &options, &month(1, 0..12)).ok();
        let added = upload(
            &server,
            "2",
            &format!("{options}&attribute=land"),
            &month(2, later.clone()),
        );
        assert_notes(&added.ok(), &format!("has that column: {returning}."));
        assert_eq!(server.report("x", "")["participants"], later.end);
    }
    for time in ["&time=day", ""] {
        let server = Server::start(Backend::Embedded);
        for attribute in ["land", "market=land"] {
            let options = format!("{ASSIGNED}&kpi=buy{time}&attribute={attribute}");
            upload(&server, "1", &options, &month(1, 0..12)).ok();
            upload(&server, "2", &options, &month(2, 2..14)).ok();
        }
        assert_eq!(server.report("x", "segment=market:SE")["participants"], 14);
    }
}

#[test]
fn a_sign_fits_the_codes_that_it_can_stand_for() {
    for (amounts, other) in [
        (["$3", "2 USD", "US$4"], "R$8"),
        (["EUR 3", "€2", "4 EUR"], "£8"),
        (["3 kr", "2 SEK", "4 kr"], "8 NOK"),
    ] {
        let server = Server::start(Backend::Embedded);
        upload(&server, "users", ASSIGNED, USERS).ok();
        let order = |chunk, amount| {
            upload(
                &server,
                chunk,
                "client=user&kpi=buy",
                &format!("user,buy\nbo,{amount}\n"),
            )
        };
        for (chunk, amount) in ["1", "2", "3"].into_iter().zip(amounts) {
            order(chunk, amount).ok();
        }
        assert_says(&order("4", other), 409, "one currency");
        assert_eq!(bought(&server), 9.0);

        let file = format!("arm,buy\ncontrol,0\nnew,{}\n", amounts.join("\nnew,"));
        let files = folder(&[("a.csv", &file), ("b.csv", &format!("{file}new,{other}\n"))]);
        assert_eq!(
            totals(&files.report("a.csv --alternative arm --kpi buy"), "buy").sum,
            9.0
        );
        files.assert_refused("b.csv --alternative arm --kpi buy", &["another currency"]);
    }
}
