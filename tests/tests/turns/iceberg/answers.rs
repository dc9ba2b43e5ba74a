//! No commit that has landed, or still may, is told 409.

use super::*;

/// Each test runs on a table with turns, and on one without.
fn lakes() -> [Lake; 2] {
    let without = Lake::new();
    without.create("t", &[]);
    [Lake::new(), without]
}

#[tokio::test(start_paused = true)]
async fn a_repeat_of_a_landed_commit_succeeds_through_any_sidecar_and_is_not_sent() {
    for lake in lakes() {
        let first = lake.append("t", 1);
        assert_eq!(status(lake.commit(0, &first)).await, 200);
        assert_eq!(status(lake.commit(0, &lake.append("t", 2))).await, 200);
        lake.take_calls();
        assert_eq!(lake.commit(1, &first).await.unwrap().ok(), lake.load("t"));
        assert_eq!(
            (lake.take_calls(), lake.history("t")),
            ("GET".into(), vec![1, 2])
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_first_copy_that_lands_while_its_repeat_is_on_the_way_makes_that_succeed() {
    for lake in lakes() {
        let commit = lake.append("t", 1);
        lake.plan(&[Fault::Takes(SECOND / 2)], &[]);
        let repeat = lake.commit(1, &commit);
        assert_waits(&repeat).await;
        lake.directly(&table_path("t"), &commit);
        lake.directly(&table_path("t"), &lake.append("t", 2));
        assert_eq!(status(repeat).await, 200);
        assert_eq!(
            (lake.history("t"), lake.holders().await),
            (vec![1, 2], vec![])
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_first_copy_that_lands_while_its_repeat_is_queued_makes_that_succeed() {
    let lake = Lake::new();
    lake.give_turn_to(9).await;
    let commit = lake.append("t", 1);
    let repeat = lake.commit(1, &commit);
    assert_waits(&repeat).await;
    lake.directly(&table_path("t"), &commit);
    assert_eq!(status(repeat).await, 200);
    assert_eq!(lake.holders().await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn whatever_the_catalog_says_of_a_commit_that_landed_it_succeeds() {
    let said = [400, 404, 409, 500, 502, 503, 504].map(Fault::LandsAndSays);
    for fault in said.into_iter().chain([Fault::LandsSilently]) {
        for (lake, patience) in lakes().into_iter().zip([2, 140]) {
            lake.plan(&[fault], &[]);
            let (status, seconds) = timed(lake.commit(0, &lake.append("t", 1))).await;
            assert!(
                status == 200 && seconds <= patience,
                "{status} after {seconds} s"
            );
            assert_eq!((lake.history("t"), lake.holders().await), (vec![1], vec![]));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_unknown_outcome_is_500_and_comes_before_java_gives_up() {
    let said = [
        (502, 502),
        (503, 503),
        (504, 504),
        (408, 408),
        (307, 307),
        (409, 500),
        (500, 409),
    ];
    let said = said.map(|(status, code)| Fault::Says(status, code));
    for fault in said.into_iter().chain([Fault::Takes(1000 * SECOND)]) {
        for lake in lakes() {
            lake.plan(&[fault], &[]);
            let (began, commit) = (Instant::now(), lake.commit(0, &lake.append("t", 1)));
            fails(commit.await.unwrap(), 500, "outcome unknown");
            assert!(began.elapsed() < 180 * SECOND);
            assert_eq!(lake.holders().await, [""; 0]);
            assert!(lake.take_calls().matches("GET").count() <= 10);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_409_that_the_table_does_not_explain_is_sent_again_and_never_passed_back() {
    const KEYED: Headers = &[JAVA, ("idempotency-key", "+key")];
    for lake in lakes() {
        // Java believes the code in the body.
        lake.plan(&[Fault::Says(409, 409), Fault::Says(400, 409)], &[]);
        let commit = lake.post(0, &table_path("t"), KEYED, &lake.append("t", 1));
        assert_eq!(status(commit).await, 200);
        assert_eq!(lake.take_calls(), "GET POST+key GET POST GET POST");

        lake.plan(&[Fault::Says(409, 409); 3], &[]);
        fails(
            lake.commit(0, &lake.append("t", 2)).await.unwrap(),
            500,
            "no reason",
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_refusal_that_no_load_can_check_is_500() {
    for (said, load) in [(409, 503), (409, 403), (409, 404), (400, 503), (400, 401)] {
        for lake in lakes() {
            lake.plan(&[Fault::LandsAndSays(said)], &[Fault::None]);
            lake.plan(&[], &[Fault::Says(load, load); 9]);
            fails(
                lake.commit(0, &lake.append("t", 1)).await.unwrap(),
                500,
                "outcome unknown",
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_catalogs_other_refusals_come_back_in_its_own_words() {
    for lake in lakes() {
        lake.plan(&[Fault::Says(401, 401)], &[Fault::Says(401, 401); 2]);
        fails(
            lake.commit(0, &lake.append("t", 1)).await.unwrap(),
            401,
            "as planned",
        );
        let missing = lake.post(0, &table_path("missing"), &[JAVA], &lake.append("t", 1));
        fails(missing.await.unwrap(), 404, "no such table");
        for requirement in [
            json!({"type": "assert-current-schema-id", "current-schema-id": 7}),
            json!({"type": "assert-table-uuid", "uuid": "another"}),
        ] {
            let mut commit = lake.append("t", 1);
            commit["requirements"][0] = requirement;
            fails(
                lake.commit(0, &commit).await.unwrap(),
                409,
                "a requirement fails",
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_load_that_fails_first_stops_no_commit() {
    let lake = Lake::new();
    lake.plan(&[], &[Fault::Says(503, 503); 2]);
    assert_eq!(status(lake.commit(0, &lake.append("t", 1))).await, 200);
    lake.plan(
        &[],
        &[Fault::None, Fault::Says(503, 503), Fault::Says(503, 503)],
    );
    fails(
        lake.commit(0, &lake.stale(2)).await.unwrap(),
        409,
        "a requirement fails",
    );
}

#[tokio::test(start_paused = true)]
async fn another_snapshot_with_the_same_id_is_neither_acknowledged_nor_refused() {
    for lake in lakes() {
        let other = append(&lake.load("t"), "main", 1, 2);
        lake.directly(&table_path("t"), &lake.append("t", 1));
        fails(
            lake.commit(0, &other).await.unwrap(),
            500,
            "another manifest list",
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_repeat_of_a_create_with_data_succeeds_and_a_rivals_is_refused() {
    let lake = Lake::new();
    let create = |id| {
        let mut commit = append(
            &json!({"metadata": {"last-sequence-number": 0}}),
            "main",
            id,
            1,
        );
        commit["requirements"] = json!([{"type": "assert-create"}]);
        lake.post(0, &table_path("new"), &[JAVA], &commit)
    };
    assert_eq!(
        [status(create(1)).await, status(create(1)).await],
        [200, 200]
    );
    fails(create(2).await.unwrap(), 409, "the table exists");
}

#[tokio::test(start_paused = true)]
async fn a_repeat_that_finds_its_table_renamed_is_not_refused() {
    // Other sidecars know of the first copy by its turn.
    for (lake, sidecar) in lakes().into_iter().zip([1, 0]) {
        let (first, late) = (lake.append("t", 1), lake.append("t", 2));
        assert_eq!(status(lake.commit(0, &first)).await, 200);
        let name = |name| json!({"namespace": ["d"], "name": name});
        lake.directly(
            "/v1/tables/rename",
            &json!({"source": name("t"), "destination": name("new")}),
        );
        sleep(SECOND).await;
        for refusal in [404, 409] {
            fails(
                lake.commit(sidecar, &first).await.unwrap(),
                500,
                "renamed or dropped",
            );
            assert_eq!(status(lake.commit(sidecar, &late)).await, refusal);
            lake.create("t", &[]);
        }
    }
}
