//! What every store does alike.

use futures::future::join_all;
use leasegate::store::{
    self, Compare, Event, KeyRange, KeyValue, Op, OpResult, SharedStore, StoreError, Txn,
};
use leasegate_tests::assert_matches;
use leasegate_tests::etcd::Etcd;

use crate::model::{concurrent_writes_act_as_if_in_order, random_transactions_match_a_model};
use crate::{assert_compacted, bytes, events_until, next_item, put, read, under, write};

macro_rules! on_every_store {
    ($($test:ident),* $(,)?) => {
        mod in_memory {
            $(#[tokio::test(start_paused = true)]
            async fn $test() {
                super::$test(super::store::in_memory()).await;
            })*
        }
        mod embedded {
            $(#[tokio::test]
            async fn $test() {
                let dir = tempfile::tempdir().unwrap();
                super::$test(super::store::open_embedded(&dir).unwrap()).await;
            })*
        }
        mod etcd {
            $(#[tokio::test]
            async fn $test() {
                let etcd = super::Etcd::start(1).await;
                super::$test(etcd.store().await).await;
            })*
        }
    };
}

on_every_store!(
    revisions_rise_only_with_a_change,
    a_step_sees_the_steps_before_it,
    one_of_many_racers_wins,
    a_thousand_writes_and_reads_at_once_each_get_their_own_answer,
    bad_transactions_are_rejected_and_harm_no_other,
    the_largest_transactions_pass,
    pages_at_a_revision_ignore_later_writes,
    a_watch_gives_each_change_in_its_range_once_and_in_order,
    a_watch_that_is_read_late_misses_nothing,
    compacted_history_says_so,
    random_transactions_match_a_model,
    concurrent_writes_act_as_if_in_order,
);

async fn revisions_rise_only_with_a_change(store: SharedStore) {
    let created = write(&store, "k", "1").await;
    let modified = write(&store, "k", "2").await;
    assert_eq!(modified, created + 1);
    let idle = Txn::of([Op::Delete(bytes("absent")), Op::Get(bytes("k"))]);
    let idle = store.txn(idle).await.unwrap();
    let entry = KeyValue {
        key: bytes("k"),
        value: bytes("2"),
        create_revision: created,
        mod_revision: modified,
    };
    assert_eq!(
        idle.results,
        [OpResult::Deleted(0), OpResult::Got(vec![entry])]
    );
    assert_eq!(idle.revision, modified);
    assert_eq!(store.txn(Txn::default()).await.unwrap().revision, modified);
    let status = store.status().await.unwrap();
    assert!(status.revision == modified && status.size_bytes > 0);
}

async fn a_step_sees_the_steps_before_it(store: SharedStore) {
    let get = || Op::Get(bytes("k"));
    let result = store.txn(Txn::of([get(), put("k", "v"), get()])).await;
    let result = result.unwrap();
    assert_eq!(result.got(0), None);
    assert_eq!(result.got(2).unwrap().mod_revision, result.revision);
}

async fn one_of_many_racers_wins(store: SharedStore) {
    let claim = |racer| {
        let claim = Txn::when([Compare::Empty(under("seat/"))]);
        store.txn(claim.then([put(format!("seat/{racer}"), "")]))
    };
    let results = join_all((0..40).map(claim)).await;
    let won = results
        .into_iter()
        .filter(|r| r.as_ref().unwrap().succeeded);
    assert_eq!(won.count(), 1);
}

async fn a_thousand_writes_and_reads_at_once_each_get_their_own_answer(store: SharedStore) {
    let store = &store;
    let revisions = join_all((0..1000).map(|key| write(store, key, key * 2))).await;
    assert!(revisions[999] - revisions[0] < 100, "they were not batched");
    let checks = revisions.iter().enumerate().map(|(key, revision)| {
        let wanted = revision + key as i64 % 2;
        let check = Txn::when([Compare::ModRevision(bytes(key), wanted)]);
        store.txn(check.otherwise([Op::Get(bytes(key))]))
    });
    for (key, result) in join_all(checks).await.into_iter().enumerate() {
        let result = result.unwrap();
        assert_eq!(result.succeeded, key % 2 == 0);
        let value = result.got(0).map(|entry| entry.value.clone());
        assert_eq!(value, (key % 2 == 1).then(|| bytes(key * 2)));
    }
}

async fn bad_transactions_are_rejected_and_harm_no_other(store: SharedStore) {
    for (bad, cause) in [
        (Txn::of([put("k", "1"), put("k", "2")]), "twice"),
        (
            Txn::of([Op::DeleteRange(under("k")), put("k", "")]),
            "twice",
        ),
        (Txn::of((0..129).map(|key| put(key, ""))), "128"),
        (Txn::of([put("k", "x".repeat(2 << 20))]), "bytes"),
        (Txn::of([Op::GetRange(under("k"), 0)]), "at least one"),
    ] {
        let (outcome, _) = tokio::join!(store.txn(bad), write(&store, "good", ""));
        assert_matches!(&outcome, Err(StoreError::Rejected(why)) if why.contains(cause));
    }
    assert_eq!(read(&store, "k").await, None);
}

async fn the_largest_transactions_pass(store: SharedStore) {
    let absent = || Vec::from_iter((0..128).map(|key| Compare::absent(bytes(key))));
    let wide_read = Txn::when(absent()).then((0..128).map(|key| Op::Get(bytes(key))));
    assert!(store.txn(wide_read).await.unwrap().succeeded);
    let wide = Txn::when(absent()).then((0..128).map(|key| put(key, "")));
    let (wide, _) = tokio::join!(store.txn(wide), write(&store, "beside", ""));
    assert!(wide.unwrap().succeeded);

    let first = write(&store, "first", "").await;
    let value = "x".repeat(1_560_000);
    let writes = (0..4).map(|key| write(&store, format!("big/{key}"), &value));
    let last = join_all(writes).await.into_iter().max().unwrap();
    let all = store.txn(Txn::of([Op::GetRange(under("big/"), usize::MAX)]));
    assert_matches!(&all.await.unwrap().results[0], OpResult::Got(all) if all.len() == 4);
    let mut changes = store.watch(under("big/"), first);
    assert_eq!(events_until(&mut changes, last).await.len(), 4);
}

async fn pages_at_a_revision_ignore_later_writes(store: SharedStore) {
    for key in ["p", "p/1", "p/2", "p/3", "p/4", "p/5", "q"] {
        write(&store, key, "old").await;
    }
    let first = store.range(under("p/"), 2, None).await.unwrap();
    assert!(first.more && first.entries.len() == 2);
    let later = [
        put("p/21", ""),
        put("p/22", ""),
        put("p/4", "new"),
        Op::Delete(bytes("p/3")),
    ];
    let now = store.txn(Txn::of(later)).await.unwrap().revision;

    let at = Some(first.revision);
    let second = store.range(under("p/").after(b"p/2"), 2, at).await.unwrap();
    let seen = Vec::from_iter(second.entries.iter().map(|e| (&e.key[..], &e.value[..])));
    assert_eq!(seen, [(&b"p/3"[..], &b"old"[..]), (b"p/4", b"old")]);
    assert_eq!((second.more, second.revision), (true, first.revision));
    let third = store.range(under("p/").after(b"p/4"), 1, at).await.unwrap();
    assert!(!third.more && third.entries.len() == 1);

    let backwards = KeyRange {
        start: bytes("q"),
        end: bytes("p"),
    };
    assert_eq!(store.range(backwards, 9, None).await.unwrap().entries, []);
    let future = store.range(under("p/"), 1, Some(now + 1)).await;
    assert_matches!(future, Err(StoreError::Rejected(_)));
}

async fn a_watch_gives_each_change_in_its_range_once_and_in_order(store: SharedStore) {
    write(&store, "w/before", "").await;
    let first = write(&store, "w/a", "1").await;
    let mut changes = store.watch(under("w/"), first);
    let mut ahead = store.watch(under("w/"), first + 3);
    write(&store, "x", "").await;
    let both = Txn::of([put("w/b", "2"), Op::Delete(bytes("w/a"))]);
    store.txn(both).await.unwrap();
    let last = write(&store, "w/b", "3").await;
    let put_event = |key, value, create_revision, mod_revision| {
        Event::Put(KeyValue {
            key: bytes(key),
            value: bytes(value),
            create_revision,
            mod_revision,
        })
    };
    let expected = [
        put_event("w/a", "1", first, first),
        put_event("w/b", "2", first + 2, first + 2),
        Event::Delete {
            key: bytes("w/a"),
            revision: first + 2,
        },
        put_event("w/b", "3", first + 2, last),
    ];
    assert_eq!(events_until(&mut changes, last).await, expected);
    assert_eq!(events_until(&mut ahead, last).await, expected[3..]);
}

async fn a_watch_that_is_read_late_misses_nothing(store: SharedStore) {
    let first = write(&store, "w/first", "").await;
    let mut changes = store.watch(under("w/"), first);
    events_until(&mut changes, first).await;
    for round in 0..400 {
        write(&store, "w/k", round).await;
    }
    assert_eq!(events_until(&mut changes, first + 400).await.len(), 400);
}

async fn compacted_history_says_so(store: SharedStore) {
    let old = write(&store, "k", "1").await;
    write(&store, "k", "2").await;
    let deleted = store.txn(Txn::of([Op::Delete(bytes("k"))])).await;
    let deleted = deleted.unwrap().revision;
    for _ in 0..2 {
        store.compact(deleted).await.unwrap();
    }
    let page = store.range(under("k"), 1, Some(old)).await;
    assert_eq!(page, Err(StoreError::Compacted));
    for from in [old, deleted] {
        let mut changes = store.watch(under("k"), from);
        assert_compacted(&mut changes).await;
        assert_eq!(next_item(&mut changes).await, None);
    }
    let listed = store.range(under("k"), 1, Some(deleted)).await.unwrap();
    let mut changes = store.watch(under("k"), listed.revision + 1);
    let last = write(&store, "k", "3").await;
    assert_eq!(events_until(&mut changes, last).await.len(), 1);
}
