//! The three `commit-lock` calls.

use leasegate_tests::process::until;
use serde_json::json;

use crate::rest::{LEASE, Table};
use crate::rig::{Mode, NO_WAIT, Rig};

in_both_modes!(
    a_grant_carries_the_head_and_contention_is_an_answer,
    only_the_owner_renews_or_releases_and_nothing_revives_a_lease,
    a_lease_keeps_its_length_when_the_option_changes,
    a_lease_follows_a_rename_but_not_a_new_table_of_the_same_name,
    a_hung_job_that_keeps_renewing_loses_its_lease_after_the_maximum_hold,
);

async fn a_grant_carries_the_head_and_contention_is_an_answer(mode: Mode) {
    let (rig, table) = Rig::with_turns(mode, &[]).await;
    let grant = table.lock("a").await.ok();
    assert!(grant["expiresAtMillis"].as_i64().unwrap() > 1_700_000_000_000);
    let expires = &grant["expiresAtMillis"];
    assert_eq!(
        grant,
        json!({"acquired": true, "commitUser": "a", "expiresAtMillis": expires, "leaseMillis": 5000, "snapshot": null})
    );

    table.set_option(LEASE, "10m").await;
    let commit = table.prepare("a").await;
    assert!(table.send(&commit).await.success());
    assert_eq!(table.lock("b").await.ok()["snapshot"], commit["snapshot"]);
    let refusal = json!({"acquired": false, "commitUser": null, "expiresAtMillis": 0, "leaseMillis": 0, "snapshot": null});
    assert_eq!(table.lock("a").await.ok(), refusal);

    let lease = rig.lease().await;
    assert!(table.lock("b").await.acquired());
    assert_eq!(rig.lease().await, lease);
}

async fn only_the_owner_renews_or_releases_and_nothing_revives_a_lease(mode: Mode) {
    let (rig, table) = Rig::with_turns(mode, NO_WAIT).await;
    assert!(!table.renew("a").await.acquired());
    assert!(table.lock("a").await.acquired());
    assert!(table.renew("a").await.acquired());

    assert!(!table.renew("b").await.acquired());
    assert!(!table.lock("b").await.acquired());
    assert_eq!(table.release("b").await.ok()["released"], false);
    assert_eq!(
        (rig.holder().await.as_deref(), rig.queue().await.len()),
        (Some("a"), 0)
    );

    for released in [true, false] {
        assert_eq!(table.release("a").await.ok()["released"], released);
    }
    assert!(!table.renew("a").await.acquired());
    assert_eq!(rig.holder().await, None);
}

async fn a_lease_keeps_its_length_when_the_option_changes(mode: Mode) {
    let (rig, table) = Rig::with_turns(mode, NO_WAIT).await;
    table.set_option(LEASE, "123457").await;
    assert_eq!(table.lock("a").await.ok()["leaseMillis"], 123_457);
    assert!(rig.lease().await.unwrap().ttl.as_millis() > 123_457 * 102 / 100);

    table.set_option(LEASE, "200s").await;
    assert_eq!(table.renew("a").await.ok()["leaseMillis"], 123_457);
    assert_eq!(table.lock("a").await.ok()["leaseMillis"], 123_457);
    table.release("a").await.ok();
    assert_eq!(table.lock("a").await.ok()["leaseMillis"], 200_000);
}

async fn a_lease_follows_a_rename_but_not_a_new_table_of_the_same_name(mode: Mode) {
    let rig = Rig::start(mode, NO_WAIT).await;
    let (api, old) = (rig.api(0), rig.table_with_turns().await);
    assert!(old.lock("a").await.acquired());
    api.rename("d", "t", "u").await.ok();
    for name in ["u", "u%24branch_main"] {
        let renamed = Table {
            path: format!("/databases/d/tables/{name}"),
            ..old.clone()
        };
        assert!(renamed.renew("a").await.acquired());
        assert!(!renamed.commit("b").await.success());
    }

    api.rename("d", "u", "t").await.ok();
    api.delete(&old.path).await.ok();
    let new = rig.table_with_turns().await;
    assert!(new.commit("b").await.success());
    for answer in [
        old.lock("a").await,
        old.renew("a").await,
        old.commit("a").await,
    ] {
        answer.fails_for("TABLE", 404, &old.id);
    }
}

async fn a_hung_job_that_keeps_renewing_loses_its_lease_after_the_maximum_hold(mode: Mode) {
    let (rig, table) =
        Rig::with_turns(mode, &["--commit-lease=3s", "--commit-max-hold=500ms"]).await;
    assert!(table.lock("hung").await.acquired());
    let token = rig.lease().await.unwrap().token;
    until("a refused renewal", async || {
        !table.renew("hung").await.acquired()
    })
    .await;

    // Asking anew does not extend it either.
    until("the end of the lease", async || {
        table.renew("hung").await.ok();
        table.lock("hung").await.ok();
        rig.lease().await.is_none_or(|lease| lease.token != token)
    })
    .await;
    assert!(rig.sidecar(0).log().contains("--commit-max-hold"));
}
