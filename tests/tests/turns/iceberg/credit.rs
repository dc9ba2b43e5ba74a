//! What a writer that never comes back can cost the others.

use super::*;

const NEW_PYTHON: Headers = &[
    ("user-agent", "PyIceberg/0.12.0"),
    ("x-leasegate-client", "c"),
];
const OLD_PYTHON: Headers = &[
    ("user-agent", "PyIceberg/0.11.1"),
    ("x-leasegate-client", "c"),
];

impl Lake {
    /// For how many seconds the table stands still after a refused commit whose writer gives up.
    async fn waste(
        &self,
        sidecar: usize,
        headers: Headers,
        operation: &str,
        id: i64,
        attempt: u32,
    ) -> u64 {
        let mut commit = append(&self.load("t"), "main", id, attempt);
        commit["updates"][0]["snapshot"]["summary"]["operation"] = operation.into();
        let rival = || {
            self.append(
                "t",
                -self.load("t")["metadata"]["last-sequence-number"]
                    .as_i64()
                    .unwrap(),
            )
        };
        self.directly(&table_path("t"), &rival());
        assert_eq!(
            status(self.post(sidecar, &table_path("t"), headers, &commit)).await,
            409
        );
        let (status, seconds) = timed(self.commit(0, &rival())).await;
        assert_eq!(status, 200);
        seconds
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_writer_that_is_known_to_retry_gets_a_whole_turn() {
    for (headers, operation, attempt, seconds) in [
        (&[JAVA][..], "append", 1, 5),
        (NEW_PYTHON, "append", 0, 5),
        (&[JAVA], "overwrite", 1, 1),
        (&[JAVA], "replace", 2, 1),
        (&[JAVA], "append", 2, 5),
        (NEW_PYTHON, "delete", 0, 1),
        (OLD_PYTHON, "append", 0, 1),
        (&[], "append", 2, 1),
    ] {
        let waste = Lake::new().waste(0, headers, operation, 1, attempt).await;
        assert_eq!(waste, seconds, "{headers:?} {operation} {attempt}");
    }
}

#[tokio::test(start_paused = true)]
async fn writers_that_give_up_waste_a_bounded_share_of_the_time_through_any_sidecars() {
    for (headers, operation, attempt, percent) in [
        (&[JAVA][..], "overwrite", 1, 10),
        (&[JAVA], "append", 1, 10),
        (&[], "append", 1, 10),
        // These have been seen to come back. The last does so just too late, each time.
        (&[JAVA], "overwrite", 2, 20),
        (&[JAVA], "append", 2, 20),
        (OLD_PYTHON, "append", 0, 20),
    ] {
        let (lake, began, mut wasted) = (Lake::new(), Instant::now(), 0);
        for id in (1..).take_while(|_| began.elapsed() < 100 * SECOND) {
            wasted += lake
                .waste(id as usize % 2, headers, operation, id, attempt)
                .await;
            sleep(SECOND / 2).await;
        }
        assert!(
            (percent - 1..=percent).contains(&wasted),
            "{wasted} s for {headers:?} {operation}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_queue_of_such_writers_wastes_one_short_turn() {
    let lake = Lake::new();
    lake.give_turn_to(1).await;
    let quit = |id: i64| lake.post(id as usize % 2, &table_path("t"), &[], &lake.stale(id));
    let quitters = Vec::from_iter((2..10).map(quit));
    assert_waits(&quitters[0]).await;
    assert_eq!(
        status(lake.commit(0, &append(&lake.load("t"), "main", 1, 2))).await,
        200
    );
    assert_eq!(timed(lake.commit(0, &lake.append("t", 10))).await, (200, 1));
    for quitter in quitters {
        assert_eq!(status(quitter).await, 409);
    }
}

#[tokio::test(start_paused = true)]
async fn a_writer_that_has_come_back_gets_its_turn_although_the_table_gives_no_credit() {
    // Java's attempt shows to any sidecar. Any other client's shows to the one that refused it.
    for (headers, sidecar, attempt) in [(&[JAVA][..], 1, 2), (NEW_PYTHON, 0, 0), (&[], 0, 0)] {
        let lake = Lake::new();
        lake.give_turn_to(9).await;
        sleep(TURN).await;
        assert_eq!(lake.waste(0, headers, "append", 1, 1).await, 0);
        assert_eq!(lake.waste(sidecar, headers, "append", 1, attempt).await, 5);
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_that_retries_with_a_new_snapshot_is_known_by_its_id() {
    let lake = Lake::new();
    let commit = |body: Value| lake.post(1, &table_path("t"), OLD_PYTHON, &body);
    assert_eq!(status(commit(lake.stale(1))).await, 409);
    let rival = lake.commit(0, &lake.append("t", 2));
    assert_waits(&rival).await;
    assert_eq!(timed(commit(lake.append("t", 3))).await, (200, 0));
    assert_eq!((status(rival).await, lake.history("t")), (409, vec![3]));
}

#[tokio::test(start_paused = true)]
async fn one_dead_writer_does_not_shut_out_a_program_that_retries_by_itself() {
    let lake = Lake::new();
    lake.give_turn_to(9).await;
    sleep(TURN).await;
    assert_eq!(lake.waste(0, OLD_PYTHON, "append", 1, 0).await, 0);
    assert_eq!(lake.waste(0, OLD_PYTHON, "append", 2, 0).await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_compaction_that_overran_its_short_turn_gets_a_whole_one_through_any_sidecar() {
    for headers in [&[JAVA][..], NEW_PYTHON, &[]] {
        let lake = Lake::new();
        assert_eq!(lake.waste(0, headers, "replace", 1, 1).await, 1);
        assert_eq!(lake.waste(0, &[JAVA], "overwrite", 2, 2).await, 1);
        assert_eq!(lake.waste(1, headers, "replace", 1, 0).await, 5);
    }
}

#[tokio::test(start_paused = true)]
async fn conflicting_overwrites_cost_no_appender_its_turn() {
    let lake = Lake::new();
    for (id, attempt, seconds) in [(1, 1, 1), (2, 2, 1), (3, 2, 0)] {
        assert_eq!(
            lake.waste(0, &[JAVA], "overwrite", id, attempt).await,
            seconds
        );
    }
    assert_eq!(lake.waste(1, &[JAVA], "append", 4, 1).await, 5);
}
