use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use super::{Branch, Error, Head, Layout, TableName, View};

const CHAIN: [(&str, &str); 3] = [
    ("chain-table.enabled", "true"),
    ("scan.fallback-snapshot-branch", "snapshot"),
    ("scan.fallback-delta-branch", "delta"),
];
const PAIR: [(&str, &str); 1] = [("scan.fallback-branch", "old")];

/// Pins `name`, giving its branches these heads in turn. 0 is an empty branch.
fn view(name: &str, options: &[(&str, &str)], heads: &[i64]) -> Result<View, Error> {
    let name: TableName = name.parse()?;
    let options: BTreeMap<_, _> = options
        .iter()
        .map(|(key, value)| (key.to_string(), value.to_string()))
        .collect();
    let mut heads = heads.iter().map(|&id| {
        (id > 0).then(|| Head {
            id,
            uuid: Some(format!("u{id}")),
        })
    });
    let layout = Layout::of(&name, &options)?
        .map(|name| Branch::pinned(name.clone(), heads.next().unwrap()));
    Ok(View {
        table: name.without_branch(),
        table_id: Some("id".into()),
        layout,
    })
}

fn reads(view: &View) -> Vec<(&str, Option<i64>)> {
    let mut reads = Vec::new();
    view.layout()
        .map(|branch| reads.push((branch.name(), branch.snapshot_id())));
    reads
}

#[test]
fn a_named_snapshot_outranks_the_pin_of_its_own_branch_alone() {
    let pair = view("d.t", &PAIR, &[3, 2]).unwrap();
    assert_eq!(reads(&pair), [("main", Some(3)), ("old", Some(2))]);
    assert_eq!(
        reads(&pair.at_snapshot(1).unwrap()),
        [("main", Some(1)), ("old", Some(2))]
    );
    assert_eq!(
        reads(&pair.at_branch_snapshot("old", 1).unwrap()),
        [("main", Some(3)), ("old", Some(1))]
    );
}

#[test]
fn a_tag_replaces_the_pin_because_paimon_takes_only_one_of_them() {
    let tagged = view("d.t", &[], &[3])
        .unwrap()
        .with_option("scan.tag-name", "g")
        .unwrap();
    assert_eq!(
        json!(tagged.single().unwrap().options()),
        json!({"scan.tag-name": "g"})
    );
}

#[test]
fn a_snapshot_that_was_never_published_cannot_be_named() {
    let plain = view("d.t", &[], &[3]).unwrap();
    assert!(matches!(plain.at_snapshot(4), Err(Error::NotFound(_))));
    assert!(matches!(
        plain.with_option("scan.version", "4"),
        Err(Error::NotFound(_))
    ));
    assert!(matches!(plain.at_snapshot(0), Err(Error::Invalid(_))));
    assert!(matches!(
        view("d.t", &[], &[0]).unwrap().at_snapshot(1),
        Err(Error::NotFound(_))
    ));
}

#[test]
fn a_branch_that_is_asked_for_by_name_is_a_plain_view() {
    for (name, branch) in [("d.t$branch_delta", "delta"), ("d.t$branch_main", "main")] {
        assert_eq!(
            view(name, &CHAIN, &[2]).unwrap().single().unwrap().name(),
            branch
        );
    }
}

#[test]
fn a_primary_branch_is_read_before_main() {
    let pair = view("d.t", &[("scan.primary-branch", "new")], &[1, 2]).unwrap();
    assert_eq!(reads(&pair), [("new", Some(1)), ("main", Some(2))]);
    assert!(
        pair.single()
            .unwrap_err()
            .to_string()
            .contains("scan.primary-branch")
    );
}

#[test]
fn a_chain_table_refuses_a_single_branch_scan_even_if_only_main_has_data() {
    let message = view("d.t", &CHAIN, &[1, 0, 0])
        .unwrap()
        .single()
        .unwrap_err()
        .to_string();
    assert!(
        message.contains("d.t") && message.contains("chain-table.enabled"),
        "{message}"
    );
}

#[test]
fn a_chain_table_without_both_branches_is_not_read_as_main_alone() {
    assert!(matches!(
        view("d.t", &CHAIN[..2], &[1]),
        Err(Error::Misconfigured(_))
    ));
}

#[test]
fn a_reader_option_cannot_change_which_branches_are_read() {
    let chain = view("d.t", &CHAIN, &[1, 2, 3]).unwrap();
    for key in [
        "branch",
        "chain-table.enabled",
        "scan.fallback-branch",
        "scan.fallback-delta-branch",
    ] {
        assert!(
            matches!(chain.with_option(key, "x"), Err(Error::Invalid(_))),
            "{key}"
        );
    }
}

#[test]
fn the_written_form_is_stable() {
    let chain = view("d.t", &CHAIN, &[1, 0, 2])
        .unwrap()
        .with_option("read.batch-size", "8")
        .unwrap();
    let branch = |name, identifier, id: i64| {
        json!({"name": name, "identifier": identifier, "head": {"id": id, "uuid": format!("u{id}")},
               "snapshot_id": id, "options": {"read.batch-size": "8", "scan.snapshot-id": id.to_string()}})
    };
    let empty = json!({"name": "snapshot", "identifier": "d.t$branch_snapshot",
                       "head": null, "snapshot_id": null, "options": null});
    let written = json!({"version": 1, "database": "d", "table": "t", "table_id": "id", "view": {
        "kind": "chain",
        "main": branch("main", "d.t", 1),
        "group": {"snapshot": empty, "delta": branch("delta", "d.t$branch_delta", 2)},
    }});
    assert_eq!(json!(chain), written);
}

#[test]
fn a_written_chain_that_was_flattened_or_unpinned_is_not_read_back() {
    let written = json!(view("d.t", &CHAIN, &[1, 2, 3]).unwrap());
    let edits: [fn(&mut serde_json::Value); 5] = [
        |view| view["kind"] = json!("fallback"),
        |view| view["group"] = view["group"]["snapshot"].clone(),
        |view| {
            *view =
                json!({"kind": "fallback", "preferred": view["main"], "fallback": view["group"]})
        },
        |view| view["group"]["delta"]["options"] = json!({}),
        |view| view["group"]["delta"] = json!({"name": "delta", "identifier": "d.t$branch_delta"}),
    ];
    for edit in edits {
        let mut edited = written.clone();
        edit(&mut edited["view"]);
        assert!(
            serde_json::from_value::<View>(edited.clone()).is_err(),
            "{edited}"
        );
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_series_of_changes_loses_the_chain_group_or_a_pin(
        heads in [0..4i64, 0..4, 0..4],
        changes in prop::collection::vec(
            ("main|snapshot|delta|", "scan\\.snapshot-id|scan\\.tag-name|branch|[a-z]{0,3}", "[0-4]|\\PC{0,3}"),
            0..6,
        ),
    ) {
        let mut chain = view("d.t", &CHAIN, &heads).unwrap();
        for (branch, key, value) in changes {
            let changed = match &*branch {
                "" => chain.with_option(&key, &value),
                branch => chain.with_branch_option(branch, &key, &value),
            };
            chain = changed.unwrap_or(chain);
            prop_assert_eq!(&serde_json::from_value::<View>(json!(chain)).unwrap(), &chain);
        }
        let Layout::Chain { main, group } = chain.layout() else { panic!("{chain:?}") };
        let branches = [main, &group.snapshot, &group.delta];
        prop_assert_eq!(branches.map(Branch::name), ["main", "snapshot", "delta"]);
        for (branch, head) in branches.into_iter().zip(heads) {
            let pins = branch.options().map(|options| options.keys().filter(|key| key.starts_with("scan.")).count());
            prop_assert_eq!(pins, (head > 0).then_some(1));
        }
    }

    #[test]
    fn a_table_name_is_refused_or_reads_back_as_the_same_object(text in "([a.$/ é]|\\$branch_|main){0,7}") {
        if let Ok(name) = text.parse::<TableName>() {
            let again: TableName = name.to_string().parse().unwrap();
            prop_assert_eq!((again.database(), again.object()), (name.database(), name.object()));
            prop_assert!(!["", ".", ".."].contains(&name.table()) && !name.table().contains('$'));
        }
    }
}
