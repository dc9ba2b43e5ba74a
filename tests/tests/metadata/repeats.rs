//! Writes whose outcome was unknown, repeated through the other sidecar.

use std::time::Duration;

use leasegate_client::metadata::Refusal::*;
use leasegate_tests::sdk::path;
use tokio::sync::oneshot;

use crate::gate::Fault;
use crate::pair::{Pair, fails_saying, on_both_stores, refusal};

on_both_stores!(
    the_sdk_repeats_each_write_elsewhere_and_it_is_applied_once,
    a_repeat_gets_the_first_answer_after_the_entity_has_moved_on,
    a_copy_that_is_overtaken_by_its_repeat_is_not_applied,
    a_refused_write_cannot_be_applied_by_a_late_copy,
    a_request_id_names_one_request,
);

async fn the_sdk_repeats_each_write_elsewhere_and_it_is_applied_once(pair: Pair) {
    let lossy = || {
        pair.gate.on_next_write(Fault::LoseReply);
        pair.connect(&[0, 1], Duration::from_secs(5)).metadata()
    };
    let entity = lossy().create(&path("t:x"), "1").await.unwrap();
    let entity = lossy().alter(&entity, "2").await.unwrap();
    let entity = lossy().import(&entity.path, "3").await.unwrap();
    let entity = lossy().rename(&entity, &path("t:y")).await.unwrap();
    assert_eq!(pair.b.get(&entity.path).await.unwrap(), entity);
    pair.assert_stored(&["t:y v4 3"]).await;
    pair.gate.take_seen();
    lossy().drop(&entity).await.unwrap();
    assert_eq!(pair.writes().len(), 1, "the first sidecar took the drop");
    pair.assert_stored(&[]).await;
}

async fn a_repeat_gets_the_first_answer_after_the_entity_has_moved_on(pair: Pair) {
    let (read, to) = (pair.a.create(&path("t:x"), "1").await.unwrap(), path("t:y"));
    let (a, b) = (pair.a.with_request_id("r"), pair.b.with_request_id("r"));
    let first = a.rename(&read, &to).await.unwrap();
    pair.b
        .drop(&pair.b.alter(&first, "2").await.unwrap())
        .await
        .unwrap();
    assert_eq!(b.rename(&read, &to).await, Ok(first));
    pair.assert_stored(&[]).await;
}

async fn a_copy_that_is_overtaken_by_its_repeat_is_not_applied(pair: Pair) {
    let t = pair.add("t:x").await.path;
    let (a, b) = (pair.a.with_request_id("r"), pair.b.with_request_id("r"));
    let (late, first) = pair.race(a.import(&t, "once"), b.import(&t, "once")).await;
    assert_eq!(late, first);
    pair.assert_stored(&["t:x v2 once"]).await;
}

async fn a_refused_write_cannot_be_applied_by_a_late_copy(pair: Pair) {
    let read = pair.add("t:x").await;
    let (divert, diverted) = oneshot::channel();
    pair.gate.on_next_write(Fault::Divert(divert));
    let hasty = pair
        .connect(&[0], Duration::ZERO)
        .metadata()
        .with_request_id("r");
    assert!(hasty.alter(&read, "late").await.unwrap_err().is_unknown());

    let guard = pair.hold(&read).await;
    let repeat = pair.b.with_request_id("r");
    assert_eq!(refusal(repeat.alter(&read, "late").await), LeaseHeld);
    guard.release().await.unwrap();

    // Everything that the first copy read is true again.
    assert!(
        !pair
            .store
            .txn(diverted.await.unwrap())
            .await
            .unwrap()
            .succeeded
    );
    assert_eq!(refusal(repeat.alter(&read, "late").await), LeaseHeld);
    pair.assert_stored(&["t:x v1"]).await;
}

async fn a_request_id_names_one_request(pair: Pair) {
    let named = pair.a.with_request_id("r");
    named.create(&path("t:x"), "1").await.unwrap();
    fails_saying(named.create(&path("t:y"), "1").await, "different request");
    pair.assert_stored(&["t:x v1 1"]).await;
}
