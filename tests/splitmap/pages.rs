//! The dashboard's pages, as HTML. tests/clients/dashboard.test.js uses them in a browser.

use std::collections::BTreeSet;

use regex::Regex;

use crate::support::http::{Answer, escape};
use crate::support::{Backend, Server, eventually, in_parallel};

on_every_store!(
    copies_of_a_form_are_done_once_and_other_fields_anew,
    the_first_page_shows_a_kpi_that_has_a_name,
    the_list_pages_through_200_experiments_while_tracking_goes_on,
);

fn unescape(html: &str) -> String {
    let entities = [
        ("&#60;", "<"),
        ("&#62;", ">"),
        ("&#34;", "\""),
        ("&#39;", "'"),
        ("&#38;", "&"),
    ];
    entities
        .iter()
        .fold(html.into(), |text: String, (entity, character)| {
            text.replace(entity, character)
        })
}

fn captures(pattern: &str, html: &str) -> Vec<String> {
    Regex::new(pattern)
        .unwrap()
        .captures_iter(html)
        .map(|found| unescape(&found[1]))
        .collect()
}

/// What a reader sees, with single spaces.
pub fn words(answer: &Answer) -> String {
    let text = Regex::new(r"(?s)<svg.*?</svg>|<[^>]*>")
        .unwrap()
        .replace_all(&answer.text(), " ")
        .into_owned();
    unescape(&text)
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

#[track_caller]
pub fn assert_says(answer: &Answer, status: u16, expected: &str) {
    let words = words(answer);
    assert!(
        answer.status == status && words.contains(expected),
        "{}, not {expected:?}: {words}",
        answer.status
    );
}

/// The fields that a browser would send from a page's inputs and menus, with these ones retyped.
pub fn filled(page: &Answer, typed: &[(&str, &str)]) -> String {
    let html = page.text();
    let inputs = Regex::new(r#"<input [^>]*?name="(\w+)" value="([^"]*)""#).unwrap();
    let menus = Regex::new(r#"<select name="(\w+)">.*?value="(\w*)" selected"#).unwrap();
    let shown = inputs
        .captures_iter(&html)
        .chain(menus.captures_iter(&html));
    let kept = shown.filter(|field| typed.iter().all(|(name, _)| *name != &field[1]));
    let mut form = url::form_urlencoded::Serializer::new(String::new());
    form.extend_pairs(kept.map(|field| (field[1].to_owned(), unescape(&field[2]))))
        .extend_pairs(typed)
        .finish()
}

/// `size` clients in `a` and in `b`, of whom this many convert.
fn fill(server: &Server, experiment: &str, size: usize, kpi: &str, converters: [usize; 2]) {
    let clients: Vec<_> = (0..size)
        .flat_map(|place| [(place, 0), (place, 1)])
        .collect();
    in_parallel(8, &clients, |&(place, arm)| {
        let client = format!("{place}-{arm}");
        server.enrol(experiment, &client, ["a", "b"][arm], "");
        if place < converters[arm] {
            server.convert(experiment, &client, &format!("&kpi={kpi}"));
        }
    });
}

fn listed(server: &Server, query: &str) -> Vec<String> {
    captures(
        r#"<h2><a href="[^"]*">([^<]*)"#,
        &server.dashboard.get(&format!("/?{query}")).text(),
    )
}

fn the_first_page_shows_a_kpi_that_has_a_name(backend: Backend) {
    let server = Server::start(backend);
    fill(&server, "x", 4, "signup", [1, 3]);

    let page = server.dashboard.get("/experiments/x/");
    assert_says(
        &page,
        200,
        "signup Primary Conversion rate a 25.00% 1 of 4 Control b 75.00% 3 of 4 +200.0%",
    );
    assert!(!words(&page).contains("_default"));
}

#[test]
fn fewer_refunds_lead_where_lower_is_better() {
    let server = Server::start(Backend::Embedded);
    fill(&server, "x", 1000, "refund", [100, 50]);
    assert_says(&server.dashboard.get("/experiments/x/"), 200, "Keep “a”");

    let form = filled(
        &server.dashboard.get("/experiments/x/edit"),
        &[("direction", "lower")],
    );
    assert_eq!(
        server
            .dashboard
            .post_form("/experiments/x/edit", &form)
            .status,
        303
    );

    let page = server.dashboard.get("/experiments/x/");
    assert_says(&page, 200, "Ship “b”");
    assert_says(&page, 200, "b 5.00% 50 of 1,000 -50.0%");
    assert_says(&page, 200, ">99.9% Better");
    eventually("the list agrees", || {
        words(&server.dashboard.get("/")).contains("Ship “b”")
    });
}

#[test]
fn nothing_to_compare_still_gives_a_page() {
    let server = Server::start(Backend::Embedded);
    server
        .dashboard
        .post_form("/new", "name=nobody&alternative=a&alternative=b&kpi=buy");
    fill(&server, "none", 100, "buy", [0, 0]);
    fill(&server, "all", 100, "buy", [100, 100]);
    fill(&server, "one", 100, "buy", [0, 30]);

    for (name, expected) in [
        ("nobody", "Waiting for traffic"),
        ("none", "There are no conversions yet"),
        ("all", "b 100.00% 100 of 100 0.00%"),
        ("one", "b 30.00% 30 of 100 +30.00 pp"),
    ] {
        let page = server.dashboard.get(&format!("/experiments/{name}/"));
        assert_says(&page, 200, expected);
        assert!(
            captures(r"(NaN|\binf\b)", &page.text()).is_empty(),
            "{name}"
        );
    }
}

fn the_list_pages_through_200_experiments_while_tracking_goes_on(backend: Backend) {
    let server = Server::start(backend);
    let names: Vec<_> = (0..200).map(|number| format!("x{number:03}")).collect();
    in_parallel(8, &names[1..], |name| server.participate(name, "ada", ""));
    fill(&server, "x000", 2500, "buy", [250, 250]);

    let pages = in_parallel(8, &[1, 2, 3, 4, 5, 6, 7, 8], |page| {
        server.participate("x001", &format!("reader {page}"), "");
        listed(&server, &format!("page={page}"))
    });
    assert!(pages.iter().all(|page| page.len() == 25));
    assert_eq!(pages.concat(), names);
    eventually("the large one is counted", || {
        words(&server.dashboard.get("/")).contains("5,000")
    });
    assert_eq!(listed(&server, "q=X199"), ["x199"]);
}

#[test]
fn an_experiment_both_paused_and_archived_is_listed_as_archived() {
    let server = Server::start(Backend::Embedded);
    for (name, actions) in [
        ("both", &["pause", "archive"][..]),
        ("paused", &["pause"]),
        ("running", &[]),
    ] {
        server.participate(name, "ada", "");
        actions
            .iter()
            .for_each(|action| server.act(name, action, ""));
    }

    assert_eq!(listed(&server, "status=archived"), ["both"]);
    assert_eq!(listed(&server, "status=paused"), ["paused"]);
    assert_eq!(listed(&server, "page=1"), ["paused", "running"]);
}

#[test]
fn every_link_form_and_asset_stays_under_the_base_path() {
    let server = Server::with(Backend::Embedded, &["--base-path", "/tools/ab"], &[]);
    let (name, markup) = ("50% off? #1 & <i> \"é\" %2F", escape("<i>'\"&"));
    for (client, day) in [("ada", 5), ("bo", 6)] {
        server.participate(
            name,
            client,
            &format!("&attr.a{markup}={markup}&datetime=2024-01-0{day}"),
        );
        server.convert(
            name,
            client,
            &format!("&kpi=k{markup}&value=2&datetime=2024-01-07"),
        );
    }

    let mut seen = BTreeSet::from(["/".to_owned(), "/client?id=ada".to_owned()]);
    let mut waiting: Vec<_> = seen.iter().cloned().collect();
    while let Some(path) = waiting.pop() {
        let answer = server.dashboard.get(&path);
        let html = answer.text();
        assert_eq!(answer.status, 200, "{path}");
        assert!(
            !html.contains("<i>") || !answer.header("content-type").contains("html"),
            "{path}"
        );
        for url in captures(r#"(?:href|src|action)="([^"\#][^"]*)""#, &html) {
            let is_inline = url.starts_with("data:");
            assert!(
                is_inline || url.starts_with("/tools/ab/"),
                "{url} on {path}"
            );
        }
        let links = captures(r#"href="/tools/ab(/api/[^"]*|[^"\#]*)"#, &html);
        waiting.extend(links.into_iter().filter(|link| seen.insert(link.clone())));
    }
    assert!(
        seen.iter().any(|path| path.ends_with("/actions/delete")),
        "{seen:?}"
    );

    let created = server
        .dashboard
        .post_form("/new", "name=a+b&alternative=a&alternative=b");
    assert_eq!(created.header("location"), "/tools/ab/experiments/a%20b/");
    for (from, to) in [
        ("", "/"),
        ("/?q=&tag=x", "/?tag=x"),
        ("/experiments/a%20b", "/experiments/a%20b/"),
    ] {
        assert_eq!(
            server.dashboard.get(from).header("location"),
            format!("/tools/ab{to}")
        );
    }
}

#[test]
fn a_stale_form_keeps_what_was_typed_and_the_other_edit() {
    let server = Server::start(Backend::Embedded);
    server.participate("x", "ada", "");
    let (path, opened) = (
        "/experiments/x/edit",
        server.dashboard.get("/experiments/x/edit"),
    );
    let also_opened = server.dashboard.get(path);
    server.convert("x", "ada", "&kpi=buy");
    let theirs = filled(&also_opened, &[("owner", "bo"), ("traffic", "7")]);
    assert_eq!(
        server.dashboard.post_form(path, &theirs).status,
        303,
        "traffic makes no form stale"
    );

    let conflict = server.dashboard.post_form(
        path,
        &filled(&opened, &[("project", "shop"), ("traffic", "50")]),
    );
    assert_says(&conflict, 412, "Traffic theirs 7% yours 50%");
    assert_eq!(
        server
            .dashboard
            .post_form(path, &filled(&conflict, &[]))
            .status,
        303
    );

    assert_says(
        &server.dashboard.get("/experiments/x/"),
        200,
        "50% of traffic shop bo",
    );
    assert_says(
        &server.dashboard.get("/experiments/x/history"),
        200,
        "Traffic 7% to 50%",
    );
}

#[test]
fn new_weights_for_a_running_test_are_refused_with_the_reason() {
    let server = Server::start(Backend::Embedded);
    server.participate("x", "ada", "");

    let form = filled(
        &server.dashboard.get("/experiments/x/edit"),
        &[("weight", "90"), ("weight", "10")],
    );
    let refused = server.dashboard.post_form("/experiments/x/edit", &form);

    assert_says(
        &refused,
        409,
        "weights cannot change once an experiment has clients",
    );
    assert!(filled(&refused, &[]).contains("weight=90"));
}

#[test]
fn a_stale_page_cannot_delete() {
    let server = Server::start(Backend::Embedded);
    server.participate("x", "ada", "");
    let path = "/experiments/x/actions/delete";
    let question = server.dashboard.get(path);
    assert_says(&question, 200, "This cannot be undone.");
    server.act("x", "description", "description=Keep+this");

    let again = server.dashboard.post_form(path, &filled(&question, &[]));
    assert_says(&again, 412, "Nothing was done.");
    assert_eq!(server.report("x", "")["participants"], 1);

    assert_eq!(
        server
            .dashboard
            .post_form(path, &filled(&again, &[]))
            .header("location"),
        "/"
    );
    assert_says(
        &server.dashboard.get("/experiments/x/"),
        404,
        "There is no experiment called x.",
    );
}

#[test]
fn a_filter_that_makes_no_sense_says_why() {
    let server = Server::start(Backend::Embedded);
    server.participate("x", "ada", "&attr.country=SE");

    for (query, status, expected) in [
        (
            "from=2026-02-02&to=2026-02-01",
            400,
            "must not be after “Up to and including”",
        ),
        ("segment=land:SE", 400, "this experiment has country"),
        ("kpi=revenu", 400, "there is none called “revenu”"),
        ("segment=country:se", 200, "Nobody matches these filters"),
    ] {
        assert_says(
            &server.dashboard.get(&format!("/experiments/x/?{query}")),
            status,
            expected,
        );
    }
}

#[test]
fn a_search_finds_archived_experiments_and_kpis_that_came_with_traffic() {
    let server = Server::start(Backend::Embedded);
    for name in ["apple", "Banana", "cherry"] {
        server.participate(name, "ada", "");
    }
    server.convert("Banana", "ada", "&kpi=refund");
    assert_eq!(listed(&server, "page=1"), ["apple", "Banana", "cherry"]);
    let first = server.dashboard.get("/api/v1/experiments?limit=2").ok();
    let path = format!(
        "/api/v1/experiments?cursor={}",
        first["next"].as_str().unwrap()
    );
    let after = server.dashboard.get(&path).ok();
    assert_eq!(after["experiments"][0]["name"], "cherry");

    server.act("Banana", "archive", "");
    assert_eq!(listed(&server, "q=refund"), ["Banana"]);
    assert!(listed(&server, "q=refund&status=running").is_empty());
}

#[test]
fn a_question_says_what_live_traffic_will_get() {
    let server = Server::start(Backend::Embedded);
    server.participate("x", "ada", "");
    let says = |action: &str, expected: &str| {
        let path = format!("/experiments/x/actions/{action}");
        assert_says(&server.dashboard.get(&path), 200, expected);
    };
    says("archive", "Afterwards Every client gets control, “a”.");

    server.act("x", "pause", "");
    server.act("x", "winner", "alternative_name=b");
    says("archive", "Afterwards Every client gets the winner, “b”.");
    says("reopen", "Afterwards Every client gets control, “a”.");
    says("reset", "the winner, “b”. Afterwards Clients are split");
    says("delete", "starts it anew, and clients are split");
}

#[test]
fn the_history_speaks_the_words_of_the_forms() {
    let server = Server::start(Backend::Embedded);
    server.participate("x", "ada", "");
    let edit = serde_json::json!({
        "status": "paused",
        "kpis": {"re.fund": {"direction": "lower", "window_hours": 48, "where": {"plan": ["pro"]}}},
        "exclude": {"age": {"lte": 17}},
    });
    server.api("PATCH", "/experiments/x", &edit).ok();

    let history = server.dashboard.get("/experiments/x/history");
    for expected in [
        "Paused",
        "Exclusion: age is at most set to 17",
        "KPI “re.fund” set up Better is of “re.fund” set to Lower",
        "Filter of “re.fund”: plan is one of set to pro",
        "Window of “re.fund” set to 48 h",
    ] {
        assert_says(&history, 200, expected);
    }
}

#[test]
fn weeks_have_dates_and_large_values_have_short_labels() {
    let server = Server::start(Backend::Embedded);
    for client in 1..=20 {
        let client_id = client.to_string();
        server.enrol("x", &client_id, "a", "&datetime=2026-01-01");
        let conversion = format!("&kpi=buy&datetime=2026-01-02&value={client}000000");
        server.convert("x", &client_id, &conversion);
    }
    for page in ["?period=week", "timing"] {
        let page = server.dashboard.get(&format!("/experiments/x/{page}"));
        assert_says(&page, 200, "Dec 29 – Jan 4, 2026");
    }
    let results = server.dashboard.get("/experiments/x/").text();
    assert!(results.contains(r#""middle">2M<"#), "{results}");
}

fn copies_of_a_form_are_done_once_and_other_fields_anew(backend: Backend) {
    let server = Server::start(backend);
    let create = |form: &str| server.dashboard.post_form("/new", form);
    let form = filled(
        &server.dashboard.get("/new"),
        &[("name", "x"), ("alternative", "a"), ("alternative", "b")],
    );
    let answers = in_parallel(4, &[&form; 4], |form| create(form));
    for answer in &answers {
        assert_eq!(answer.header("location"), "/experiments/x/");
    }

    // After Back, the same page may be sent with other fields.
    let taken = create(&form.replace("owner=", "owner=bo"));
    assert_says(&taken, 409, "already an experiment called “x”");
    let other = create(&form.replace("name=x", "name=y"));
    assert_eq!(other.header("location"), "/experiments/y/");
}
