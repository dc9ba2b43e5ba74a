//! The stores: one conformance suite for all, and then what can go wrong with each.

mod bad_disk;
mod batcher;
mod conformance;
mod embedded;
mod etcd_access;
mod etcd_failover;
mod etcd_state;
mod model;

use bytes::Bytes;
use futures::StreamExt;
use leasegate::store::{Changes, Event, KeyRange, Op, Revision, SharedStore, StoreError, Txn};
use leasegate_tests::process::{PATIENCE, eventually};

fn bytes(text: impl ToString) -> Bytes {
    text.to_string().into()
}

fn put(key: impl ToString, value: impl ToString) -> Op {
    Op::Put(bytes(key), bytes(value))
}

fn under(prefix: &str) -> KeyRange {
    KeyRange::prefix(bytes(prefix))
}

async fn try_write(
    store: &SharedStore,
    key: impl ToString,
    value: impl ToString,
) -> Result<Revision, StoreError> {
    Ok(store.txn(Txn::of([put(key, value)])).await?.revision)
}

async fn write(store: &SharedStore, key: impl ToString, value: impl ToString) -> Revision {
    try_write(store, key, value).await.unwrap()
}

async fn write_eventually(store: &SharedStore, key: &str) -> Revision {
    eventually("a write", async || try_write(store, key, "").await.ok()).await
}

async fn read(store: &SharedStore, key: impl ToString) -> Option<String> {
    let result = store.txn(Txn::of([Op::Get(bytes(key))])).await.unwrap();
    Some(String::from_utf8(result.got(0)?.value.to_vec()).unwrap())
}

async fn next_item(changes: &mut Changes) -> Option<Result<Vec<Event>, StoreError>> {
    let item = tokio::time::timeout(PATIENCE, changes.next()).await;
    item.expect("the watch went silent")
}

/// Reads a watch as far as the revision `last`.
async fn events_until(changes: &mut Changes, last: Revision) -> Vec<Event> {
    let mut events = Vec::<Event>::new();
    while events.last().is_none_or(|event| event.revision() < last) {
        let item = next_item(changes).await.unwrap().unwrap();
        let before = events.last().map_or(0, Event::revision);
        assert!(
            item[0].revision() > before,
            "a revision was split or repeated"
        );
        events.extend(item);
    }
    events
}

async fn assert_compacted(changes: &mut Changes) {
    assert_eq!(next_item(changes).await, Some(Err(StoreError::Compacted)));
}
