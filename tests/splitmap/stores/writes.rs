//! The second half of "compare, then write": each kind of write, and reading it back.

use super::*;

on_every_store!(
    a_string_is_set_replaced_and_deleted,
    a_list_is_read_in_ranges_and_its_items_are_replaced,
    a_list_is_cut_and_grows_again,
    fields_are_set_and_removed_and_members_are_added,
    a_scan_gives_every_field_of_a_hash_of_several_pages,
    the_writes_of_one_commit_apply_in_order,
    trimming_drops_the_oldest_entries,
    a_swap_puts_the_staged_rollups_in_place_of_all_others,
    clients_are_added_listed_by_range_and_forgotten,
    a_mark_makes_a_conversion_a_repeat_until_it_is_taken_away,
    a_removed_experiment_leaves_no_history_or_lease_to_its_successor,
);

const NOTHING: [&str; 0] = [];

fn a_string_is_set_replaced_and_deleted(backend: Backend) {
    let x = Subject::new(backend);
    x.write(vec![
        put("p:a:2026", "1"),
        put("p:a:2026-01", "2"),
        put("p:a:2026", "3"),
    ]);
    assert_eq!(
        [x.value("p:a:2026"), x.value("p:a:2026-01"), x.value("p:a")],
        ["3", "2", ""]
    );
    x.write(vec![Write::Delete(key("p:a:2026"))]);
    assert_eq!(x.value("p:a:2026"), "");
    assert_eq!(x.keys(Area::Rollups), ["p:a:2026-01"]);
}

fn a_list_is_read_in_ranges_and_its_items_are_replaced(backend: Backend) {
    let x = Subject::new(backend);
    let list = "f:live:p:undated";
    x.write(vec![push(list, 0, &["a", "b", "c"]), push(list, 3, &["d"])]);
    x.write(vec![push(list, 4, &["e", "f"])]);
    assert_eq!(x.items(list, 1..5), ["b", "c", "d", "e"]);
    assert_eq!(x.items(list, 5..u64::MAX), ["f"]);
    assert_eq!(x.items(list, 2..2), NOTHING);
    assert_eq!(x.items(list, 6..9), NOTHING);

    let replace = |at, item: &str| Write::Replace {
        key: key(list),
        at,
        item: item.into(),
    };
    x.write(vec![replace(0, "A"), replace(2, "CC"), replace(5, "F")]);
    assert_eq!(x.items(list, 0..9), ["A", "b", "CC", "d", "e", "F"]);
    assert_eq!(x.keys(Area::Facts), [list]);
    assert_eq!(x.keys(Area::Rollups), NOTHING);
}

fn a_list_is_cut_and_grows_again(backend: Backend) {
    let x = Subject::new(backend);
    let list = "c:a:vals:all";
    x.write(vec![push(list, 0, &["a", "b", "c"]), push(list, 3, &["d"])]);
    x.write(vec![push(list, 4, &["e", "f"])]);
    let cut = |length: u64| Write::Truncate {
        key: key(list),
        length: length.try_into().unwrap(),
    };
    x.write(vec![cut(4)]);
    assert_eq!(x.items(list, 0..9), ["a", "b", "c", "d"]);
    let replace = Write::Replace {
        key: key(list),
        at: 0,
        item: "A".into(),
    };
    x.write(vec![cut(2), replace]);
    x.write(vec![push(list, 2, &["g", "h"])]);
    assert_eq!(x.items(list, 0..9), ["A", "b", "g", "h"]);
}

fn fields_are_set_and_removed_and_members_are_added(backend: Backend) {
    let x = Subject::new(backend);
    x.write(vec![
        set_fields("i:country", &[("SE", "1"), ("NO", "2")]),
        Write::Members(Key::kpis(), bytes(&["b", "a"])),
    ]);
    x.write(vec![
        set_fields("i:country", &[("SE", ""), ("DK", "3")]),
        Write::Members(Key::kpis(), bytes(&["a", "c"])),
    ]);
    assert_eq!(
        x.read(Read::Fields(key("i:country"), bytes(&["SE", "NO", "DK"]))),
        ["", "2", "3"]
    );
    assert_eq!(x.read(Read::Fields(key("i:country"), Vec::new())), NOTHING);
    assert_eq!(x.members("e:kpis"), ["a", "b", "c"]);
    assert_eq!(x.keys(Area::Rollups), ["e:kpis", "i:country"]);
}

fn a_scan_gives_every_field_of_a_hash_of_several_pages(backend: Backend) {
    let x = Subject::new(backend);
    let fields: BTreeMap<_, _> = (0..12_000)
        .map(|number| (format!("f{number}"), format!("v{number}")))
        .collect();
    let pairs: Vec<_> = fields
        .iter()
        .map(|(field, value)| (field.as_str(), value.as_str()))
        .collect();
    x.write(vec![
        set_fields("i:plan", &pairs),
        set_fields("i:plans", &[("other", "1")]),
    ]);
    assert_eq!(x.scan("i:plan"), fields);
    assert_eq!(x.scan("i:absent"), BTreeMap::new());
}

fn the_writes_of_one_commit_apply_in_order(backend: Backend) {
    let x = Subject::new(backend);
    let list = "c:a:vals:all";
    x.write(vec![push(list, 0, &["old", "older"])]);
    x.write(vec![
        Write::Delete(key(list)),
        push(list, 0, &["new"]),
        set_fields("i:plan", &[("free", "1")]),
        Write::Delete(key("i:plan")),
    ]);
    assert_eq!(x.items(list, 0..9), ["new"]);
    assert_eq!(x.keys(Area::Rollups), [list]);
}

fn trimming_drops_the_oldest_entries(backend: Backend) {
    let x = Subject::new(backend);
    for client in ["ada", "bob", "cyd"] {
        x.append(vec![arrive(client, A)]);
    }
    x.write(vec![Write::Trim {
        entries: 2,
        bytes: 16,
    }]);
    assert_eq!(x.snapshot().journal, bytes(&["\x02\0\0\0\x01cyd"]));
    assert_eq!(x.backlog().journal_bytes, 8);
}

fn a_swap_puts_the_staged_rollups_in_place_of_all_others(backend: Backend) {
    let x = Subject::new(backend);
    let lease = x.take_lease();
    x.write(vec![
        put("p:a:all", "old"),
        put("p:b:all", "old"),
        push("f:live:p:undated", 0, &["fact"]),
    ]);
    x.write(vec![
        put("p:a:all", "new").staged(),
        set_fields("i:plan", &[("free", "new")]).staged(),
    ]);
    assert_eq!(x.value("p:a:all"), "old");
    assert_eq!(x.keys(Area::Staged), ["s:i:plan", "s:p:a:all"]);

    assert!(x.commit(held(lease), vec![Write::Swap]));
    assert_eq!([x.value("p:a:all"), x.value("p:b:all")], ["new", ""]);
    assert_eq!(x.keys(Area::Rollups), ["i:plan", "p:a:all"]);
    assert_eq!(x.items("f:live:p:undated", 0..1), ["fact"]);
}

fn clients_are_added_listed_by_range_and_forgotten(backend: Backend) {
    let x = Subject::new(backend);
    x.write(vec![
        add_clients(0, &["ada", "bo", "cy"], B),
        add_clients(5, &["åsa"], Sticky::Excluded),
        Write::NextId(6),
    ]);
    assert_eq!(x.client("åsa"), Some(Client::new(5, Sticky::Excluded)));
    let listed = x.wait(x.store.client_ids(&x.name, &[4..9, 3..3, 1..3]));
    assert_eq!(
        listed.iter().map(|(id, _)| *id).collect::<Vec<_>>(),
        [5, 1, 2]
    );

    x.write(vec![
        Write::Forget("ada".parse().unwrap(), 0),
        Write::Forget("cy".parse().unwrap(), 2),
    ]);
    assert_eq!(x.listed(0..9), ["1 bo", "5 åsa"]);
    assert_eq!(x.client("ada"), None);
    x.append(vec![arrive("ada", A)]);
    assert_eq!(x.client("ada"), Some(Client::new(6, A)));
}

fn a_mark_makes_a_conversion_a_repeat_until_it_is_taken_away(backend: Backend) {
    let x = Subject::new(backend);
    x.append(vec![arrive("ada", A)]);
    x.write(vec![Write::Marks(vec![event(1).mark(0), event(2).mark(0)])]);
    x.write(vec![Write::Unmark(vec![
        event(2).mark(0),
        event(3).mark(0),
    ])]);
    assert_eq!(
        x.marks(&[1, 2, 3].map(|number| event(number).mark(0))),
        [true, false, false]
    );
    assert!(x.marks(&[]).is_empty());
    let outcomes = x.append(vec![
        convert("ada", Some(event(1))),
        convert("ada", Some(event(2))),
    ]);
    assert_eq!(outcomes, [(A, false), (A, true)]);
}

fn a_removed_experiment_leaves_no_history_or_lease_to_its_successor(backend: Backend) {
    let x = Subject::new(backend);
    let lease = x.take_lease();
    x.write(vec![push("e:history", 0, &["created"]), Write::NextId(4)]);
    assert_eq!(x.items("e:history", 0..9), ["created"]);
    assert!(x.commit(held(lease), vec![Write::Remove]));
    assert_eq!(x.wait(x.store.names()), []);
    assert_eq!(x.wait(x.store.experiment(&x.name)), None);

    assert!(x.create(&x.experiment));
    assert_eq!(x.items("e:history", 0..9), NOTHING);
    assert_eq!(x.snapshot().next_id, 0);
    assert!(!x.commit(held(lease), Vec::new()));
}
