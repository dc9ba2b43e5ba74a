//! Who waits for whom.

use std::sync::atomic::{AtomicBool, Ordering};

use leasegate::store::{StoreError, hooked};
use leasegate_tests::rest::LEASE;

use super::*;

#[tokio::test(start_paused = true)]
async fn stale_writers_keep_their_turns_in_order_of_arrival() {
    let lake = Lake::new();
    lake.give_turn_to(1).await;
    let mut queue = Vec::new();
    for id in 2..=4 {
        queue.push((id, lake.commit(id as usize % 2, &lake.append("t", id))));
        assert_waits(&queue.last().unwrap().1).await;
    }
    assert_eq!(
        status(lake.commit(1, &append(&lake.load("t"), "main", 1, 2))).await,
        200
    );
    for (id, first_attempt) in queue {
        fails(
            first_attempt.await.unwrap(),
            409,
            "another writer committed first",
        );
        assert_eq!(lake.holders().await, [format!("snapshot {id}")]);
        let retry = lake.commit(0, &append(&lake.load("t"), "main", id, 2));
        assert_eq!(timed(retry).await, (200, 0));
    }
    assert_eq!(
        (lake.history("t"), lake.holders().await),
        (vec![1, 2, 3, 4], vec![])
    );
}

#[tokio::test(start_paused = true)]
async fn an_uncontended_commit_costs_one_load_and_a_retry_in_its_turn_none() {
    let lake = Lake::new();
    assert_eq!(status(lake.commit(0, &lake.append("t", 1))).await, 200);
    assert_eq!(lake.take_calls(), "GET POST");
    lake.give_turn_to(2).await;
    lake.take_calls();
    assert_eq!(
        status(lake.commit(0, &append(&lake.load("t"), "main", 2, 2))).await,
        200
    );
    assert_eq!(lake.take_calls(), "POST");
}

#[tokio::test(start_paused = true)]
async fn one_lease_covers_every_branch_and_name_of_a_table_and_no_other_table() {
    let lake = Lake::new();
    lake.give_turn_to(1).await;
    let name = |name| json!({"namespace": ["d"], "name": name});
    lake.directly(
        "/v1/tables/rename",
        &json!({"source": name("t"), "destination": name("new")}),
    );
    let on_a_branch = append(&lake.load("new"), "audit", 2, 1);
    let queued = lake.post(1, &table_path("new"), &[JAVA], &on_a_branch);
    assert_waits(&queued).await;

    lake.create("t", &[TURNS]);
    assert_eq!(timed(lake.commit(0, &lake.append("t", 3))).await, (200, 0));
    let set = json!({"updates": [{"action": "set-properties", "updates": {"a": "b"}}]});
    assert_eq!(
        timed(lake.post(0, &table_path("new"), &[JAVA], &set)).await,
        (200, 0)
    );
    assert_eq!(timed(queued).await, (200, 5));
}

#[tokio::test(start_paused = true)]
async fn a_table_takes_turns_only_if_it_asks_however_that_is_typed() {
    for (properties, holders) in [
        (&[][..], 0),
        (&[(TURNS.0, "false")], 0),
        (&[(TURNS.0, " TRUE ")], 1),
        (&[TURNS, (LEASE, "soon")], 1),
    ] {
        let lake = Lake::new();
        lake.create("t", properties);
        assert_eq!(status(lake.commit(0, &lake.stale(1))).await, 409);
        assert_eq!(lake.holders().await.len(), holders, "{properties:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn when_its_wait_runs_out_a_stale_commit_is_refused_and_any_other_is_sent_on() {
    let lake = Lake::new();
    lake.create("t", &[TURNS, (LEASE, "10m")]);
    lake.give_turn_to(1).await;
    assert_eq!(timed(lake.commit(1, &lake.stale(2))).await, (409, 50));
    assert_eq!(timed(lake.commit(1, &lake.append("t", 3))).await, (200, 50));
    assert_eq!(
        (lake.history("t"), lake.holders().await),
        (vec![3], vec!["snapshot 1".into()])
    );
}

#[tokio::test(start_paused = true)]
async fn stale_commits_do_not_extend_their_writers_turn() {
    let lake = Lake::new();
    let stale = lake.stale(1);
    assert_eq!(status(lake.commit(0, &stale)).await, 409);
    let next = tokio::spawn(timed(lake.commit(1, &lake.append("t", 2))));
    for _ in 0..4 {
        sleep(SECOND).await;
        assert_eq!(status(lake.commit(0, &stale)).await, 409);
    }
    assert_eq!(next.await.unwrap(), (200, 5));
}

#[tokio::test(start_paused = true)]
async fn a_slow_catalog_keeps_its_commits_turn_and_a_refusal_for_good_ends_it() {
    let lake = Lake::new();
    lake.plan(&[Fault::Takes(20 * SECOND)], &[]);
    let slow = lake.commit(0, &lake.append("t", 1));
    assert_waits(&slow).await;
    assert_eq!(timed(lake.commit(1, &lake.append("t", 2))).await, (409, 19));
    assert_eq!(status(slow).await, 200);

    lake.plan(&[Fault::Says(403, 403)], &[]);
    fails(
        lake.commit(1, &append(&lake.load("t"), "main", 2, 2))
            .await
            .unwrap(),
        403,
        "as planned",
    );
    assert_eq!(lake.holders().await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn the_commit_of_a_writer_that_hung_up_in_the_queue_is_never_sent() {
    let lake = Lake::new();
    lake.give_turn_to(1).await;
    let queued = lake.commit(1, &lake.append("t", 2));
    assert_waits(&queued).await;
    queued.abort();
    sleep(100 * SECOND).await;
    assert_eq!((lake.history("t"), lake.holders().await), (vec![], vec![]));
}

#[tokio::test(start_paused = true)]
async fn commits_go_on_without_turns_while_the_store_is_away() {
    let is_away = Arc::new(AtomicBool::new(true));
    let flag = is_away.clone();
    let lake = Lake::on(hooked(&in_memory(), move |store, txn| {
        let is_away = flag.load(Ordering::Relaxed);
        async move {
            if is_away {
                sleep(4 * SECOND).await;
                return Err(StoreError::Unavailable("away".into()));
            }
            store.txn(txn).await
        }
    }));
    assert_eq!(timed(lake.commit(0, &lake.append("t", 1))).await, (200, 4));
    let second = lake.append("t", 2);
    for _copy in 0..2 {
        assert_eq!(timed(lake.commit(0, &second)).await, (200, 0));
    }
    assert_eq!(timed(lake.commit(0, &lake.stale(3))).await, (409, 0));
    is_away.store(false, Ordering::Relaxed);
    sleep(10 * SECOND).await;
    lake.give_turn_to(4).await;
}

#[tokio::test(start_paused = true)]
async fn the_list_names_the_table_and_the_job() {
    let lake = Lake::new();
    let mut commit = lake.stale(7);
    commit["updates"][0]["snapshot"]["summary"]["spark.app.id"] = "é".repeat(900).into();
    assert_eq!(status(lake.commit(0, &commit)).await, 409);
    let mut page = lake
        .leases
        .client()
        .list("iceberg/", 10, None)
        .await
        .unwrap();
    let lease = page.resources.remove(0).lease.unwrap();
    assert_eq!(lease.label, "Iceberg table d.t");
    assert_eq!(lease.holder, format!("{}, snapshot 7", "é".repeat(100)));
}
