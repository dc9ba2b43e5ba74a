//! A catalog that shows no history, such as Nessie.

use leasegate::store::{StoreError, hooked};

use super::*;

fn nessie(store: SharedStore, properties: &[(&str, &str)]) -> Lake {
    let lake = Lake::on(store);
    lake.create("t", properties);
    lake.catalog.tables.lock().unwrap().hides_history = true;
    lake
}

fn lakes() -> [Lake; 2] {
    [nessie(in_memory(), &[TURNS]), nessie(in_memory(), &[])]
}

#[tokio::test(start_paused = true)]
async fn a_repeat_of_a_commit_that_was_overtaken_succeeds_and_a_stale_commit_is_refused() {
    for lake in lakes() {
        let (first, stale) = (lake.append("t", 1), lake.append("t", 3));
        assert_eq!(status(lake.commit(0, &first)).await, 200);
        assert_eq!(status(lake.commit(0, &lake.append("t", 2))).await, 200);
        sleep(1000 * SECOND).await;
        for sidecar in [1, 0] {
            assert_eq!(status(lake.commit(sidecar, &first)).await, 200);
            assert_eq!(status(lake.commit(sidecar, &stale)).await, 409);
        }
        sleep(1300 * SECOND).await;
        assert_eq!(lake.holders().await, [""; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_repeat_of_a_commit_whose_first_copy_went_unanswered_is_never_refused() {
    for lake in lakes() {
        let first = lake.append("t", 1);
        lake.plan(&[Fault::Says(504, 504)], &[]);
        assert_eq!(status(lake.commit(0, &first)).await, 500);
        lake.directly(&table_path("t"), &first);
        lake.stale(2);
        fails(lake.commit(1, &first).await.unwrap(), 500, "another copy");
    }
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_leaves_no_receipt_is_not_sent() {
    let away = hooked(&in_memory(), |_, _| async {
        Err(StoreError::Unavailable("away".into()))
    });
    let lake = nessie(away, &[TURNS]);
    fails(
        lake.commit(0, &lake.append("t", 1)).await.unwrap(),
        500,
        "receipts",
    );
    assert!(!lake.take_calls().contains("POST"));
}

/// Nessie would take them all, and each would erase the one before.
#[tokio::test(start_paused = true)]
async fn of_the_first_commits_to_an_empty_table_only_one_is_sent() {
    let lake = nessie(in_memory(), &[]);
    let create =
        |name, properties| lake.directly("/v1/namespaces/d/tables", &new_table(name, properties));
    create("t", &[TURNS]);
    let commits = [1, 2, 3, 4].map(|id| lake.commit(id as usize % 2, &lake.append("t", id)));
    let mut statuses = futures::future::join_all(commits.map(status)).await;
    statuses.sort();
    assert_eq!(statuses, [200, 409, 409, 409]);
    assert_eq!(lake.take_calls().matches("POST").count(), 1);

    create("t", &[]);
    assert_eq!(status(lake.commit(0, &lake.stale(5))).await, 409);
    assert_eq!(lake.take_calls(), "GET");
}

#[tokio::test(start_paused = true)]
async fn a_commit_whose_table_could_not_be_loaded_has_a_receipt_too() {
    for failure in [401, 429, 503] {
        let lake = nessie(in_memory(), &[TURNS]);
        let first = lake.append("t", 1);
        lake.plan(&[], &[Fault::Says(failure, failure)]);
        assert_eq!(status(lake.commit(0, &first)).await, 200);
        lake.stale(2);
        assert_eq!(status(lake.commit(1, &first)).await, 200);
    }
}
