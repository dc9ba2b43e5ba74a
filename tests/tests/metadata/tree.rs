//! Reading and reshaping the tree, with no rival about.

use leasegate::metadata::{self as inner, Location, Segment};
use leasegate::store::Op;
use leasegate_client::metadata::{List, Metadata, Path, Refusal::*};
use leasegate_client::{Error, metadata};
use leasegate_tests::assert_matches;
use leasegate_tests::sdk::path;

use crate::pair::{Pair, fails_saying, on_both_stores, refusal};

on_both_stores!(
    parents_are_made_only_when_asked_for,
    any_text_is_a_name_and_lists_in_order,
    large_bodies_shorten_a_page,
    history_shows_each_version_and_stores_a_body_once,
    a_move_is_one_small_transaction_and_ids_follow_it,
    the_reserved_subtree_can_only_be_read,
    a_transaction_spans_entities_and_a_commit_takes_two_round_trips,
);

async fn pages(metadata: &Metadata, mut list: List) -> Vec<Vec<String>> {
    let mut pages = Vec::new();
    loop {
        let page = metadata.list(&list).await.unwrap();
        pages.push(page.entities.iter().map(|e| e.path.name().into()).collect());
        match page.next {
            Some(next) => list = list.page(next),
            None => return pages,
        }
    }
}

async fn parents_are_made_only_when_asked_for(pair: Pair) {
    pair.a.create(&path("s:a"), "kept").await.unwrap();
    let deep = path("s:a/s:b/s:c/t:x");
    let error = pair.a.create(&deep, "x").await.unwrap_err();
    assert_eq!(
        error,
        metadata::Error::Refused(NotFound, "s:a/s:b does not exist".into())
    );
    assert_eq!(refusal(pair.a.import(&deep, "x").await), NotFound);
    assert_eq!(refusal(pair.a.list(&List::new(&deep)).await), NotFound);
    pair.a.with_parents().import(&deep, "x").await.unwrap();
    let stored = [
        "s:a v1 kept",
        "s:a/s:b v1",
        "s:a/s:b/s:c v1",
        "s:a/s:b/s:c/t:x v1 x",
    ];
    pair.assert_stored(&stored).await;
}

async fn any_text_is_a_name_and_lists_in_order(pair: Pair) {
    let parent = pair.add("s:s").await.path;
    let names = ["\0", "%2F", "../n", "a", "a/b", "ab", "表"];
    for name in names.iter().rev() {
        pair.a
            .create(&parent.child("t", *name), *name)
            .await
            .unwrap();
    }
    pair.a.create(&parent.child("t/a", "b"), "").await.unwrap();
    assert_eq!(
        pair.b.get(&parent.child("t", "a/b")).await.unwrap().body,
        "a/b"
    );

    let (all, pages) = (List::new(&parent), |list| pages(&pair.b, list));
    let tables = all.clone().kind("t");
    let by_three = pages(tables.clone().page_size(3)).await;
    assert_eq!(by_three, names.chunks(3).collect::<Vec<_>>());
    assert_eq!(pages(tables.name_prefix("a")).await, [["a", "a/b", "ab"]]);
    assert_eq!(pages(all.page_size(1)).await.len(), 8);
    assert_eq!(pages(List::new(&Path::root())).await, [["s"]]);
}

async fn large_bodies_shorten_a_page(pair: Pair) {
    for name in ["t:1", "t:2", "t:3"] {
        pair.a.create(&path(name), vec![7; 900_000]).await.unwrap();
    }
    let all = List::new(&Path::root());
    assert_eq!(pages(&pair.b, all.clone()).await, [&["1", "2"][..], &["3"]]);
    assert_eq!(
        pair.b.list(&all).await.unwrap().entities[1].body,
        vec![7; 900_000]
    );
    assert_eq!(
        pages(&pair.b, all.without_bodies()).await,
        [["1", "2", "3"]]
    );
}

async fn history_shows_each_version_and_stores_a_body_once(pair: Pair) {
    let entity = pair.a.create(&path("t:old"), "first").await.unwrap();
    let entity = pair.a.alter(&entity, "second").await.unwrap();
    let mut entity = pair.a.rename(&entity, &path("t:new")).await.unwrap();
    let copies = pair.keys().await.into_values();
    let copies = copies.filter(|value| value.windows(6).any(|bytes| bytes == b"second"));
    assert_eq!(copies.count(), 1);

    for _ in 0..100 {
        entity = pair.a.alter(&entity, "").await.unwrap();
    }
    let history = async |page: Option<&str>| pair.b.history(&entity.path, page).await.unwrap();
    let newest = history(None).await;
    assert!(
        newest
            .entities
            .iter()
            .map(|e| e.version)
            .eq((4..=103).rev())
    );
    let oldest = history(newest.next.as_deref()).await;
    let line = |e: &metadata::Entity| format!("{} {} {}", e.version, e.path, e.body.escape_ascii());
    let lines: Vec<_> = oldest.entities.iter().map(line).collect();
    assert_eq!(lines, ["3 t:new second", "2 t:old second", "1 t:old first"]);
    assert_eq!(oldest.next, None);

    pair.collect().await;
    assert_eq!(history(None).await.entities, [entity]);
}

async fn a_move_is_one_small_transaction_and_ids_follow_it(pair: Pair) {
    let (schema, leaf) = (pair.add("s:a").await, pair.add("s:a/t:x/c:c").await);
    let catalog = pair.add("c:c").await;
    assert_eq!(pair.b.get_by_id(&leaf.id).await.unwrap(), leaf);
    fails_saying(
        pair.a.rename(&schema, &path("s:a/t:x/s:a")).await,
        "under itself",
    );

    pair.gate.take_seen();
    pair.a.rename(&schema, &path("c:c/s:b")).await.unwrap();
    assert_eq!(
        pair.writes()
            .iter()
            .map(|txn| txn.then.len())
            .collect::<Vec<_>>(),
        [6]
    );
    assert_eq!(
        pair.b.get_by_id(&leaf.id).await.unwrap().path,
        path("c:c/s:b/t:x/c:c")
    );
    assert_eq!(refusal(pair.b.get(&leaf.path).await), NotFound);

    pair.a.drop_cascade(&catalog).await.unwrap();
    assert_eq!(refusal(pair.b.get_by_id(&leaf.id).await), NotFound);
    assert_eq!(refusal(pair.b.get_by_id("../root").await), NotFound);
}

async fn the_reserved_subtree_can_only_be_read(pair: Pair) {
    let reserved = inner::Path::root().child("leasegate.own", "x");
    pair.inner.ensure(&reserved.child("t", "x")).await.unwrap();
    let read = pair.b.get(&path("leasegate.own:x/t:x")).await.unwrap();
    let (outside, inside) = (pair.add("t:x").await, path("leasegate.own:x/t:y"));
    for error in [
        pair.b.create(&inside, "").await.unwrap_err(),
        pair.b.import(&read.path, "").await.unwrap_err(),
        pair.b.alter(&read, "").await.unwrap_err(),
        pair.b.rename(&read, &path("t:y")).await.unwrap_err(),
        pair.b.rename(&outside, &inside).await.unwrap_err(),
        pair.b.drop(&read).await.unwrap_err(),
    ] {
        assert_matches!(error, metadata::Error::Call(Error::Denied(_)));
    }
    let stored = ["leasegate%2Eown:x v1", "leasegate%2Eown:x/t:x v1", "t:x v1"];
    pair.assert_stored(&stored).await;
}

async fn a_transaction_spans_entities_and_a_commit_takes_two_round_trips(pair: Pair) {
    let inner = &pair.inner;
    let mut txn = inner.begin();
    let table = txn
        .create(
            &Location::root(),
            Segment::new("leasegate.own", "t"),
            "table",
        )
        .unwrap();
    let head = txn
        .create(&table, Segment::new("branch", "main"), "0")
        .unwrap();
    assert!(inner.commit(txn).await.unwrap().succeeded);
    let paths = [table.location.path, head.location.path];
    let stale = inner.get(&paths[1]).await.unwrap();

    pair.gate.take_seen();
    let view = inner.read(&paths, &[]).await.unwrap();
    let [table, head] = [0, 1].map(|i| view.lookups[i].clone().found().unwrap());
    assert_eq!([&table.body, &head.body], ["table", "0"]);
    let publish = |head: &inner::Entity, snapshot: &'static str| {
        let mut txn = inner.begin();
        txn.unchanged(&table);
        txn.alter(head, snapshot).unwrap();
        txn.then([Op::Put(head.attachment(snapshot), snapshot.into())]);
        inner.commit(txn)
    };
    assert!(publish(&head, "1").await.unwrap().succeeded);
    assert_eq!(pair.gate.take_seen().len(), 2);
    assert!(!publish(&stale, "2").await.unwrap().succeeded);
    let attached = pair
        .store
        .range(head.attachments(""), 9, None)
        .await
        .unwrap();
    assert_eq!(
        attached
            .entries
            .iter()
            .map(|e| &e.value)
            .collect::<Vec<_>>(),
        ["1"]
    );

    let mut txn = inner.begin();
    txn.drop_tree(&table);
    assert!(inner.commit(txn).await.unwrap().succeeded);
    pair.assert_stored(&[]).await;
}
