//! The rules of turns, as writers that know nothing of leases meet them.

use leasegate_tests::cli::assert_says;
use serde_json::{Value, json};

use crate::rest::{LEASE, TURNS, Table};
use crate::rig::{Mode, NO_WAIT, PATIENT, Rig};

in_both_modes!(
    a_commit_on_the_head_is_published_and_ends_its_lease,
    a_commit_on_an_old_head_keeps_the_turn_so_that_its_retry_wins,
    queued_commits_get_their_turns_in_arrival_order_across_sidecars,
    a_replay_succeeds_and_leaves_every_lease_alone,
    an_older_client_is_judged_by_its_snapshot_id_alone,
    a_table_without_the_option_has_no_turns,
    the_flag_gives_every_table_turns,
    an_unused_turn_lapses_and_is_logged_with_the_option_that_lengthens_it,
    a_writer_that_hangs_up_in_the_queue_loses_its_place,
);

async fn a_commit_on_the_head_is_published_and_ends_its_lease(mode: Mode) {
    let (rig, table) = Rig::with_turns(mode, NO_WAIT).await;
    for user in ["a", "b", "a"] {
        assert!(table.commit(user).await.success());
        assert_eq!(rig.holder().await, None);
    }
    assert_eq!(table.committers().await, ["a", "b", "a"]);
}

async fn a_commit_on_an_old_head_keeps_the_turn_so_that_its_retry_wins(mode: Mode) {
    let (rig, table) = Rig::with_turns(mode, NO_WAIT).await;
    let overtaken = table.prepare("slow").await;
    assert!(table.commit("fast").await.success());

    assert!(!table.send(&overtaken).await.success());
    assert_eq!(rig.holder().await.as_deref(), Some("slow"));
    assert!(!table.commit("fast").await.success());
    assert!(table.commit("slow").await.success());
    assert!(table.commit("fast").await.success());
    assert_eq!(table.committers().await, ["fast", "slow", "fast"]);
}

async fn attempts(table: Table, user: &str) -> usize {
    for attempt in 1..=11 {
        if table.commit(user).await.success() {
            return attempt;
        }
    }
    panic!("{user} ran out of retries");
}

async fn queued_commits_get_their_turns_in_arrival_order_across_sidecars(mode: Mode) {
    let rig = Rig::on_etcd(mode, 2, PATIENT).await;
    let table = rig.table_with_turns().await;
    assert!(table.lock("first").await.acquired());
    let users = ["z", "m", "x", "a"];
    let mut writers = Vec::new();
    for (index, user) in users.into_iter().enumerate() {
        writers.push(tokio::spawn(attempts(table.through(rig.api(index)), user)));
        rig.wait_for_queue(&users[..=index]).await;
    }
    assert!(table.commit("first").await.success());
    for writer in writers {
        assert_eq!(writer.await.unwrap(), 2);
    }
    assert_eq!(table.committers().await, ["first", "z", "m", "x", "a"]);
}

async fn a_replay_succeeds_and_leaves_every_lease_alone(mode: Mode) {
    let (rig, table) = Rig::with_turns(mode, NO_WAIT).await;
    let mut landed = Vec::new();
    for _ in 0..2 {
        landed.push(table.prepare("a").await);
        assert!(table.send(landed.last().unwrap()).await.success());
    }
    for (holder, serves_no_history) in [("a", false), ("b", false), ("a", true), ("b", true)] {
        rig.upstream.state().serves_no_history = serves_no_history;
        assert!(table.lock(holder).await.acquired());
        let lease = rig.lease().await;
        for commit in &landed {
            assert!(table.send(commit).await.success());
        }
        assert_eq!(rig.lease().await, lease);
        assert_eq!(rig.queue().await, [""; 0]);
        table.release(holder).await.ok();
    }
    assert_eq!(table.head().await["id"], 2);

    for mut forged in landed {
        forged["snapshot"]["totalRecordCount"] = json!(7);
        assert!(!table.send(&forged).await.success());
    }
}

async fn an_older_client_is_judged_by_its_snapshot_id_alone(mode: Mode) {
    let (_rig, table) = Rig::with_turns(mode, NO_WAIT).await;
    assert!(table.commit("new").await.success());

    let mut commit = table.prepare("old").await;
    commit["baseSnapshotUuid"] = Value::Null;
    assert!(!table.send(&commit).await.success());
    commit.as_object_mut().unwrap().remove("baseSnapshotUuid");
    for (id, success) in [(1, false), (3, false), (2, true)] {
        commit["snapshot"]["id"] = json!(id);
        assert_eq!(table.send(&commit).await.success(), success, "id {id}");
    }
}

async fn a_table_without_the_option_has_no_turns(mode: Mode) {
    let rig = Rig::start(mode, NO_WAIT).await;
    let table = rig.api(0).create_table("t", &[]).await;
    let overtaken = table.prepare("slow").await;
    assert!(table.commit("fast").await.success());
    assert!(!table.send(&overtaken).await.success());
    assert!(table.commit("fast").await.success());
    table.lock("slow").await.fails(400, TURNS.0);

    table.set_option(TURNS.0, "true").await;
    assert!(!table.send(&overtaken).await.success());
    assert_eq!(rig.holder().await.as_deref(), Some("slow"));
}

async fn the_flag_gives_every_table_turns(mode: Mode) {
    let rig = Rig::start(mode, &[NO_WAIT, &["--turns"]].concat()).await;
    let table = rig.api(0).create_table("t", &[]).await;
    assert!(table.lock("a").await.acquired());
    assert!(!table.commit("b").await.success());
}

async fn an_unused_turn_lapses_and_is_logged_with_the_option_that_lengthens_it(mode: Mode) {
    let (rig, table) = Rig::with_turns(mode, PATIENT).await;
    let overtaken = table.prepare("sluggard").await;
    assert!(table.commit("fast").await.success());
    table.set_option(LEASE, "300 ms").await;
    assert!(!table.send(&overtaken).await.success());
    table.set_option(LEASE, "10 min").await;

    assert!(table.commit("fast").await.success());
    let line = rig.sidecar(0).says("lapsed").await;
    assert_says(&line, &["sluggard", "d.t", LEASE, "300ms"]);
}

async fn a_writer_that_hangs_up_in_the_queue_loses_its_place(mode: Mode) {
    let (rig, table) = Rig::with_turns(mode, PATIENT).await;
    assert!(table.lock("a").await.acquired());
    let gone = tokio::spawn(attempts(table.clone(), "gone"));
    rig.wait_for_queue(&["gone"]).await;
    gone.abort();
    rig.wait_for_queue(&[]).await;

    assert!(table.commit("a").await.success());
    assert!(table.commit("b").await.success());
    assert_eq!(table.committers().await, ["a", "b"]);
}
