//! Entities that mirror an external catalog.

use leasegate_client::Acquire;
use leasegate_client::metadata::{Entity, Mirrored, Refusal::*};
use leasegate_tests::process::until;
use leasegate_tests::sdk::{is_held, path};

use crate::pair::{Pair, on_both_stores};

on_both_stores!(
    two_repairs_of_one_mirror_both_succeed,
    a_best_effort_alter_yields_to_a_holder_only_if_it_writes_or_stays,
    an_alter_cannot_orphan_a_dropped_mirror,
    a_mirrors_drop_waits_for_its_lease,
    a_mirrors_drop_follows_a_renamed_ancestor,
    a_renamed_mirror_survives_a_drop_of_its_old_name,
    late_mirror_writes_spare_a_recreated_name,
);

async fn two_repairs_of_one_mirror_both_succeed(pair: Pair) {
    let read = pair.add("t:x").await;
    let late = pair.a.alter_best_effort(&read, "a");
    let (late, first) = pair.race(late, pair.b.alter_best_effort(&read, "b")).await;
    assert_eq!(late, Ok(Mirrored::Skipped(Conflict)));
    assert!(matches!(first, Ok(Mirrored::Written(entity)) if entity.version == 2));
    pair.assert_stored(&["t:x v2 b"]).await;
}

async fn a_best_effort_alter_yields_to_a_holder_only_if_it_writes_or_stays(pair: Pair) {
    for (name, writes) in [("t:idle", false), ("t:written", true)] {
        let read = pair.add(name).await;
        let guard = pair.hold(&read).await;
        let impatient = pair.a.with_lease(Acquire::new(""));
        let skipped = impatient.alter_best_effort(&read, "impatient").await;
        assert_eq!(skipped, Ok(Mirrored::Skipped(LeaseHeld)));

        let holder = async {
            until("the alter to queue", async || pair.waiters().await == 1).await;
            if writes {
                let holder = pair.b.with_token(guard.token());
                holder.alter(&read, "holder").await.unwrap();
            }
            guard.release().await.unwrap();
        };
        let bare = Entity::reference(read.path.clone(), &read.id, read.version);
        let (mirrored, ()) = tokio::join!(pair.a.alter_best_effort(&bare, "mirror"), holder);
        let expected = match writes {
            true => Mirrored::Skipped(Conflict),
            false => Mirrored::Written(pair.b.get(&read.path).await.unwrap()),
        };
        assert_eq!(mirrored, Ok(expected));
        assert!(!is_held(&pair.leases, &read.lease_resource, 0).await);
    }
    pair.assert_stored(&["t:idle v2 mirror", "t:written v2 holder"])
        .await;
}

async fn an_alter_cannot_orphan_a_dropped_mirror(pair: Pair) {
    let read = pair.add("t:x").await;
    let altered = pair.b.alter(&read, "before the call").await.unwrap();
    let rival = pair.b.alter(&altered, "during the call");
    let (dropped, rival) = pair.race(pair.a.drop_mirror(&read), rival).await;
    assert_eq!((dropped, rival.unwrap().version), (Ok(true), 3));
    pair.assert_stored(&[]).await;
}

async fn a_mirrors_drop_waits_for_its_lease(pair: Pair) {
    let read = pair.add("t:x").await;
    let guard = pair.hold(&read).await;
    let holder = async {
        until("the drop to queue", async || pair.waiters().await == 1).await;
        pair.b
            .with_token(guard.token())
            .alter(&read, "b")
            .await
            .unwrap();
        guard.release().await.unwrap();
    };
    assert_eq!(tokio::join!(pair.a.drop_mirror(&read), holder).0, Ok(true));
    pair.assert_stored(&[]).await;
}

async fn a_mirrors_drop_follows_a_renamed_ancestor(pair: Pair) {
    let (schema, read, to) = (
        pair.add("s:a").await,
        pair.add("s:a/t:x").await,
        path("s:b"),
    );
    let (dropped, _) = pair
        .race(pair.a.drop_mirror(&read), pair.b.rename(&schema, &to))
        .await;
    assert_eq!(dropped, Ok(true));
    pair.assert_stored(&["s:b v2"]).await;
}

async fn a_renamed_mirror_survives_a_drop_of_its_old_name(pair: Pair) {
    let (read, to) = (pair.add("t:1").await, path("t:2"));
    pair.add("t:1/tag:kept").await;
    let (dropped, _) = pair
        .race(pair.a.drop_mirror(&read), pair.b.rename(&read, &to))
        .await;
    assert_eq!(dropped, Ok(false));
    pair.assert_stored(&["t:2 v2", "t:2/tag:kept v1"]).await;
}

async fn late_mirror_writes_spare_a_recreated_name(pair: Pair) {
    let read = pair.add("t:x").await;
    let recreate = async {
        pair.b.drop(&read).await.unwrap();
        pair.b.create(&read.path, "new").await.unwrap();
    };
    assert_eq!(
        pair.race(pair.a.drop_mirror(&read), recreate).await.0,
        Ok(false)
    );
    let late = pair.a.alter_best_effort(&read, "old").await;
    assert_eq!(late, Ok(Mirrored::Skipped(NotFound)));
    pair.assert_stored(&["t:x v1 new"]).await;
}
