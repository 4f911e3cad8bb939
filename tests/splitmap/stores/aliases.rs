//! Steps with two ids.

use super::*;

on_every_store!(
    either_id_finds_the_row_that_one_of_them_took,
    another_user_of_a_device_gets_a_row_of_their_own,
    two_users_never_share_a_row,
    a_pair_without_a_participant_and_a_look_record_no_alias,
    an_exclusion_follows_a_login_and_gives_way_to_a_participant,
    aliases_are_forgotten_and_purged,
    the_largest_batch_of_pairs_is_applied,
    a_survey_tells_what_a_look_would_and_brings_changed_documents,
);

impl Subject {
    /// Each alias, written as `ada 0 user` or `phone 0 anonymous`.
    pub(super) fn aliases(&self) -> Vec<String> {
        let page = self.wait(self.store.scan(&self.name, &Key::aliases(), None));
        let aliases = Alias::in_page(&self.name, &page).unwrap();
        let written = aliases.iter().map(|(client, alias)| {
            let role = if alias.is_user { "user" } else { "anonymous" };
            format!("{client} {} {role}", alias.id)
        });
        let mut written: Vec<_> = written.collect();
        written.sort();
        written
    }
}

fn link(user: &str, anonymous: &str) -> Step {
    paired(step(user, StepAction::Link), anonymous)
}

fn either_id_finds_the_row_that_one_of_them_took(backend: Backend) {
    let x = Subject::new(backend);
    let outcomes = x.append(vec![
        arrive("phone", B),
        paired(arrive("ada", A), "phone"),
        arrive("ada", A),
    ]);
    assert_eq!(outcomes, [(B, true), (B, false), (B, false)]);
    // This batch adds nothing to the journal.
    assert_eq!(x.append(vec![link("ada", "laptop")]), [(B, false)]);
    let outcomes = x.append(vec![
        arrive("laptop", A),
        convert("laptop", Some(event(1))),
        convert("ada", Some(event(1))),
    ]);
    assert_eq!(outcomes, [(B, false), (B, true), (B, false)]);

    assert_eq!(x.listed(0..9), ["0 phone"]);
    assert_eq!(x.client("phone"), Some(Client::new(0, B)));
    let alias = Client {
        is_alias: true,
        ..Client::new(0, B)
    };
    assert_eq!([x.client("ada"), x.client("laptop")], [Some(alias); 2]);
    assert_eq!(
        x.snapshot().journal,
        bytes(&["\0\0\0\0\x02phone", "\0\0\0\0\x02laptop"])
    );
}

fn another_user_of_a_device_gets_a_row_of_their_own(backend: Backend) {
    let x = Subject::new(backend);
    x.append(vec![paired(arrive("ada", B), "kiosk")]);
    let outcomes = x.append(vec![
        paired(convert("bo", None), "kiosk"),
        paired(arrive("bo", A), "kiosk"),
        arrive("kiosk", A),
    ]);
    assert_eq!(outcomes, [(Sticky::Unknown, false), (A, true), (B, false)]);
    assert_eq!(x.listed(0..9), ["0 ada", "1 bo"]);
    assert_eq!(
        x.aliases(),
        ["ada 0 user", "bo 1 user", "kiosk 0 anonymous"]
    );
}

fn two_users_never_share_a_row(backend: Backend) {
    let x = Subject::new(backend);
    x.append(vec![paired(arrive("ada", B), "cy")]);
    let outcomes = x.append(vec![
        paired(arrive("bo", A), "ada"),
        // The id that was taken for ada's device is a user's own.
        paired(arrive("cy", A), "tablet"),
    ]);
    assert_eq!(outcomes, [(A, true), (A, true)]);
    assert_eq!(x.listed(0..9), ["0 ada", "1 bo", "2 cy"]);

    // Where both ids have a row, each keeps it, and together they use the user's.
    x.append(vec![arrive("phone", A)]);
    let outcomes = x.append(vec![paired(arrive("ada", A), "phone"), arrive("phone", B)]);
    assert_eq!(outcomes, [(B, false), (A, false)]);
    assert_eq!(
        x.append(vec![paired(arrive("di", B), "phone")]),
        [(B, true)]
    );
}

fn a_pair_without_a_participant_and_a_look_record_no_alias(backend: Backend) {
    let x = Subject::new(backend);
    let outcomes = x.append(vec![
        link("bo", "tablet"),
        arrive("phone", B),
        paired(step("ada", StepAction::Look), "phone"),
    ]);
    assert_eq!(outcomes, [(Sticky::Unknown, false), (B, true), (B, false)]);
    assert!(x.aliases().is_empty());
}

fn an_exclusion_follows_a_login_and_gives_way_to_a_participant(backend: Backend) {
    let x = Subject::new(backend);
    let outcomes = x.append(vec![
        arrive("phone", Sticky::Excluded),
        paired(arrive("ada", A), "phone"),
        arrive("laptop", B),
        link("ada", "laptop"),
        arrive("ada", A),
    ]);
    let expected = [
        (Sticky::Excluded, true),
        (Sticky::Excluded, true),
        (B, true),
        (B, false),
        (B, false),
    ];
    assert_eq!(outcomes, expected);
    assert_eq!(x.client("ada").map(|client| client.id), Some(2));
}

fn aliases_are_forgotten_and_purged(backend: Backend) {
    let x = Subject::new(backend);
    x.append(vec![
        paired(arrive("ada", B), "phone"),
        link("ada", "laptop"),
    ]);
    x.write(vec![Write::forget_aliases(["phone".parse().unwrap()])]);
    assert_eq!(x.client("phone"), None);
    assert_eq!(x.aliases(), ["ada 0 user", "laptop 0 anonymous"]);

    assert!(x.purge(x.take_lease(), Purge::Clients));
    assert_eq!(x.client("laptop"), None);
    assert!(x.aliases().is_empty());
}

fn the_largest_batch_of_pairs_is_applied(backend: Backend) {
    let x = Subject::new(backend);
    let pair = |number| paired(arrive(&format!("u{number}"), B), &format!("d{number}"));
    let outcomes = x.append((0..Batch::MOST_STEPS).map(pair).collect());
    assert_eq!(outcomes, [(B, true); Batch::MOST_STEPS]);
    assert_eq!(x.client("d999").map(|client| client.id), Some(999));
}

fn a_survey_tells_what_a_look_would_and_brings_changed_documents(backend: Backend) {
    let x = Subject::new(backend);
    x.append(vec![
        arrive("phone", A),
        link("ada", "phone"),
        paired(arrive("bo", B), "laptop"),
        arrive("cy", B),
        arrive("out", Sticky::Excluded),
        arrive("tablet", Sticky::Excluded),
        link("cy", "tablet"),
        arrive("di", A),
    ]);
    let ids = [
        "new", "phone", "ada", "bo", "laptop", "cy", "out", "tablet", "di",
    ];
    let asked = [
        ("x", Some(id(1))),
        ("x", Some(id(2))),
        ("x", None),
        ("gone", None),
    ];
    let asked = asked.map(|(name, had)| (name.parse().unwrap(), had));

    let found = x.wait(x.store.survey(&asked, &ids.map(|id| id.parse().unwrap())));

    let found = Vec::from_iter(found.into_iter().map(Result::unwrap));
    let changed = Latest::Changed(x.experiment.clone().into());
    assert_eq!(
        Vec::from_iter(found.iter().map(|found| found.latest.clone())),
        [Latest::Same, changed.clone(), changed, Latest::Gone]
    );
    let known = BTreeMap::from_iter(found[0].ids.clone());
    assert_eq!(
        Vec::from_iter(known.keys().copied()),
        [1, 2, 3, 4, 5, 6, 7, 8]
    );
    let remembered = |place| known.get(&place).copied().unwrap_or(Remembered::NOTHING);
    for (place, client) in ids.into_iter().enumerate() {
        let own = remembered(place);
        assert_eq!(
            own.arm(),
            x.client(client).and_then(|row| row.sticky.arm()),
            "{client}"
        );
        let look = step(client, StepAction::Look);
        assert_eq!(
            own.sticky(None),
            x.append(vec![look.clone()])[0].0,
            "{client}"
        );
        for (other, anonymous) in ids
            .into_iter()
            .enumerate()
            .filter(|&(other, _)| other != place)
        {
            assert_eq!(
                own.sticky(Some(remembered(other))),
                x.append(vec![paired(look.clone(), anonymous)])[0].0,
                "{client} with {anonymous}"
            );
        }
    }
}
