//! Failures that other catalogs have had. Each test names the public report that it retells.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use futures::future::join_all;
use leasegate_tests::cli::exits;
use leasegate_tests::process::{PATIENCE, eventually, until};
use leasegate_tests::proxy::Proxy;
use leasegate_tests::tripwire::Tripwire;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::rest::{Api, LEASE, Table};
use crate::rig::{Mode, NO_WAIT, Rig};

in_both_modes!(
    a_slow_compaction_commits_beside_fast_writers,
    each_acknowledged_commit_is_there_once_though_writers_and_sidecars_are_killed,
    a_commit_whose_reply_was_lost_is_applied_once_and_its_replay_succeeds,
    a_dead_holders_lease_is_listed_and_can_be_revoked_or_left_to_expire,
    commits_on_one_base_have_one_winner_and_an_outage_looks_different,
);

/// Paimon #10489.
async fn a_slow_compaction_commits_beside_fast_writers(mode: Mode) {
    let rig = Rig::on_etcd(mode, 2, &["--commit-lease=20s"]).await;
    let table = rig.table_with_turns().await;
    let (compacted, commits) = (Cell::new(false), Cell::new(0));
    let fast = async |index: usize| {
        let (table, user) = (table.through(rig.api(index)), format!("fast-{index}"));
        let mut attempts = 0;
        while attempts > 0 || !compacted.get() {
            attempts += 1;
            assert!(attempts <= 11, "{user} ran out of retries");
            if table.commit(&user).await.success() {
                attempts = 0;
                commits.set(commits.get() + 1);
                sleep(Duration::from_millis(200)).await;
            }
        }
    };
    let compaction = async {
        for attempt in [1, 2] {
            let commit = table.prepare("compaction").await;
            sleep(Duration::from_secs(3)).await;
            if attempt == 1 {
                let overtaken =
                    async || table.head().await["id"].as_i64() >= commit["snapshot"]["id"].as_i64();
                until("a rival's commit", overtaken).await;
            }
            let success = table.send(&commit).await.success();
            assert_eq!(success, attempt == 2);
        }
        compacted.set(true);
    };
    tokio::join!(join_all((0..4).map(fast)), compaction);
    assert_eq!(table.head().await["id"], commits.get() + 1);
}

/// Commits once, through any sidecar that answers, and gives the snapshot's uuid.
async fn commit_through_outages(rig: &Rig, table: &Table, user: &str) -> Value {
    let any = || table.through(rig.api(fastrand::usize(..3)));
    let mut in_doubt = None;
    loop {
        let commit = match in_doubt.take() {
            Some(commit) => Ok(commit),
            None => any()
                .try_head()
                .await
                .map(|head| table.prepare_on(&head, user)),
        };
        if let Ok(commit) = commit {
            let answer = any().send(&commit).await;
            match answer.status {
                0 | 500 | 503 => in_doubt = Some(commit),
                _ if answer.success() => return commit["snapshot"]["uuid"].clone(),
                _ => continue,
            }
        }
        sleep(Duration::from_millis(20)).await;
    }
}

/// Paimon #5762.
async fn each_acknowledged_commit_is_there_once_though_writers_and_sidecars_are_killed(mode: Mode) {
    fastrand::seed(5762);
    let rig = Rig::on_etcd(mode, 3, &["--commit-lease=1s"]).await;
    let table = rig.table_with_turns().await;
    let acknowledged = RefCell::new(Vec::new());
    let reached = async |count: usize| {
        while acknowledged.borrow().len() < count {
            sleep(Duration::from_millis(10)).await;
        }
    };
    let writer = async |index: usize| {
        let work = async {
            for _ in 0..2 {
                let uuid = commit_through_outages(&rig, &table, &format!("w{index}")).await;
                acknowledged.borrow_mut().push(uuid);
            }
        };
        let death = if index.is_multiple_of(8) {
            fastrand::usize(1..100)
        } else {
            usize::MAX
        };
        tokio::select! {
            () = work => {}
            () = reached(death) => {}
        }
    };
    let killer = async {
        for round in 0..4 {
            reached(round * 25 + fastrand::usize(1..25)).await;
            rig.sidecar(fastrand::usize(..3)).restart().await;
        }
    };
    let all = async { tokio::join!(join_all((0..64).map(writer)), killer) };
    timeout(4 * PATIENCE, all)
        .await
        .expect("the writers to finish");

    let (history, acknowledged) = (table.history().await, acknowledged.take());
    assert!(acknowledged.len() >= 2 * 56);
    let count =
        |field: &str, value: &Value| history.iter().filter(|it| it[field] == *value).count();
    for uuid in &acknowledged {
        assert_eq!(count("uuid", uuid), 1, "{uuid}");
    }
    // A commit that was refused must not have landed too. Only an upstream, which no lease can
    // fence, may still apply the commit of a sidecar that was killed.
    for index in (0..64).filter(|_| mode == Mode::BuiltIn) {
        assert!(count("commitUser", &json!(format!("w{index}"))) <= 2);
    }
}

pub async fn first_commit_lands(table: &Table) {
    let landed = async || table.head().await["id"].as_i64();
    eventually("the commit to land", landed).await;
}

/// Iceberg #15050.
async fn a_commit_whose_reply_was_lost_is_applied_once_and_its_replay_succeeds(mode: Mode) {
    let rig = Rig::on_etcd(mode, 2, &[]).await;
    let table = rig.table_with_turns().await;
    let lossy = Proxy::to(rig.sidecar(0).http_address()).await;
    lossy.lose_replies();
    let (commit, unheard) = (table.prepare("a").await, table.through(Api(lossy.url())));
    tokio::select! {
        answer = unheard.send(&commit) => panic!("a reply came: {answer:?}"),
        () = first_commit_lands(&table) => {}
    }
    until("another commit", async || table.commit("b").await.success()).await;

    assert!(table.through(rig.api(1)).send(&commit).await.success());
    assert_eq!(table.committers().await, ["a", "b"]);
}

/// Iceberg #15050, one layer down.
#[tokio::test]
async fn a_commit_whose_reply_from_etcd_was_lost_is_unknown_and_never_refused() {
    let rig = Rig::on_etcd(Mode::BuiltIn, 1, NO_WAIT).await;
    let table = rig.table_with_turns().await;
    let wire = Tripwire::to(rig.deployment.etcd().address(0)).await;
    let deaf = rig.builder.clone().etcd(wire.url()).start().await;
    let (commit, through_deaf) = (table.prepare("a").await, table.through(deaf.api()));
    wire.arm(commit["snapshot"]["uuid"].as_str().unwrap());
    let break_off = async {
        first_commit_lands(&table).await;
        wire.reset();
    };
    let (answer, ()) = tokio::join!(through_deaf.send(&commit), break_off);
    // The sidecar may find out by itself, once it hears from etcd again.
    if answer.status == 200 {
        assert!(answer.success());
    } else {
        answer.fails(500, "outcome unknown");
    }
    assert!(table.send(&commit).await.success());

    let commit = table.prepare("b").await;
    eventually("a new connection", async || {
        through_deaf.try_head().await.ok()
    })
    .await;
    wire.arm(commit["snapshot"]["uuid"].as_str().unwrap());
    through_deaf
        .send(&commit)
        .await
        .fails(500, "outcome unknown");
    assert_eq!(table.committers().await, ["a", "b"]);
}

/// Iceberg #2301. A holder has no connection to lose, so to a sidecar a killed one is a silent one.
async fn a_dead_holders_lease_is_listed_and_can_be_revoked_or_left_to_expire(mode: Mode) {
    let (rig, table) = Rig::with_turns(mode, NO_WAIT).await;
    assert!(table.lock("dead").await.acquired());
    let listed = exits(rig.sidecar(0), 0, "list").await.stdout;
    assert!(
        listed
            .lines()
            .any(|line| line.contains("table d.t") && line.contains("dead")),
        "{listed}"
    );

    let lease = rig.lease().await.unwrap();
    let revoke = format!("revoke {} --token {} --now", lease.resource, lease.token);
    exits(rig.sidecar(0), 0, &revoke).await;
    assert!(!table.renew("dead").await.acquired());
    assert!(table.commit("next").await.success());

    table.set_option(LEASE, "500ms").await;
    assert!(table.lock("dead too").await.acquired());
    table.set_option(LEASE, "10m").await;
    until("the lease to expire", async || {
        table.commit("next").await.success()
    })
    .await;
}

/// Lakekeeper #1147.
async fn commits_on_one_base_have_one_winner_and_an_outage_looks_different(mode: Mode) {
    let rig = Rig::on_etcd(mode, 2, &["--commit-lease=10m", "--commit-wait=300ms"]).await;
    let (plain, with_turns) = (
        rig.api(0).create_table("plain", &[]).await,
        rig.table_with_turns().await,
    );
    for table in [&plain, &with_turns] {
        let commit = async |index: usize| {
            let commit = table.prepare_on(&Value::Null, &format!("w{index}"));
            table.through(rig.api(index)).send(&commit).await.success()
        };
        let answers = join_all((0..32).map(commit)).await;
        assert_eq!(answers.iter().filter(|success| **success).count(), 1);
        assert_eq!(table.history().await.len(), 1);
    }

    let commit = with_turns.prepare("late").await;
    rig.deployment.etcd().kill_all();
    let (committed, locked) = tokio::join!(with_turns.send(&commit), with_turns.lock("late"));
    committed.fails(503, "unavailable");
    locked.fails(503, "unavailable");
    if mode == Mode::Upstream {
        assert!(plain.commit("late").await.success());
    }
}

/// Runs 1,000 rounds, eight at a time, each with its lane's own database.
async fn a_thousand_times(round: impl AsyncFn(&str, usize)) {
    let lane = async |lane: usize| {
        for number in 0..125 {
            round(&format!("lane{lane}"), number).await;
        }
    };
    join_all((0..8).map(lane)).await;
}

/// Gravitino #10474.
#[tokio::test]
async fn dropping_a_database_while_a_table_is_created_in_it_leaves_no_orphan() {
    let rig = Rig::on_etcd(Mode::BuiltIn, 2, &[]).await;
    a_thousand_times(async |database, number| {
        let (one, other, path) = (
            rig.api(number),
            rig.api(number + 1),
            format!("/databases/{database}"),
        );
        one.create_database(database).await;
        assert_eq!(
            other.get(&format!("{path}/tables")).await.ok()["tables"],
            json!([])
        );
        let drop = async {
            sleep(Duration::from_millis(fastrand::u64(..20))).await;
            one.delete(&path).await
        };
        let (dropped, created) = tokio::join!(drop, other.try_create_table(database, "t", &[]));
        dropped.ok();
        if created.status != 200 {
            created.fails_for("DATABASE", 404, database);
        }
    })
    .await;
    assert_eq!(rig.api(0).get("/tables").await.ok()["tables"], json!([]));
    assert_eq!(
        rig.api(1).get("/databases").await.ok()["databases"],
        json!(["d"])
    );
}

/// Gravitino #10474.
#[tokio::test]
async fn of_two_renames_to_one_name_one_wins() {
    let rig = Rig::on_etcd(Mode::BuiltIn, 2, &[]).await;
    a_thousand_times(async |database, number| {
        let (one, other) = (rig.api(0), rig.api(1));
        if number == 0 {
            one.create_database(database).await;
            one.try_create_table(database, "a", &[]).await.ok();
            one.try_create_table(database, "b", &[]).await.ok();
        }
        let (a, b) = tokio::join!(
            one.rename(database, "a", "c"),
            other.rename(database, "b", "c")
        );
        let (won, lost, winner, loser) = if a.status == 200 {
            (a, b, "a", "b")
        } else {
            (b, a, "b", "a")
        };
        won.ok();
        lost.fails(409, "exists");
        let tables = one.get(&format!("/databases/{database}/tables")).await.ok();
        assert_eq!(tables["tables"], json!([loser, "c"]));
        other.rename(database, "c", winner).await.ok();
    })
    .await;
}
