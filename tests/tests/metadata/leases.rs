//! An entity's lease binds every writer, and `update` uses it to take turns.

use std::cell::Cell;
use std::convert::Infallible;
use std::time::Duration;

use futures::future::join_all;
use leasegate::lease::keys::LeaseKeys;
use leasegate::store::{KeyRange, Op, Txn};
use leasegate_client::metadata::{Entity, Error, Refusal::*, UpdateError};
use leasegate_client::{Acquire, Guard};
use leasegate_tests::assert_matches;
use leasegate_tests::cli::assert_says;
use leasegate_tests::process::{PATIENCE, until};
use leasegate_tests::sdk::{current, is_held, path};

use crate::gate::Fault;
use crate::pair::{Pair, on_both_stores, refusal};

on_both_stores!(
    a_lease_binds_every_kind_of_write,
    an_import_cannot_use_the_same_token_on_another_entity,
    a_lease_taken_after_the_read_still_binds,
    a_lease_that_expires_after_the_read_is_lost,
    an_ancestors_rename_and_drop_ignore_leases_below,
    a_slow_update_beside_eight_fast_ones_succeeds_on_its_second_attempt,
    an_update_that_fails_under_the_lease_frees_it,
    an_update_that_loses_its_lease_takes_another,
    an_update_in_doubt_abandons_its_lease,
);

async fn lease(pair: &Pair, entity: &Entity) -> Guard {
    let acquire = Acquire::new(&entity.lease_resource).wait(Duration::from_secs(30));
    pair.leases.acquire(acquire).await.unwrap()
}

async fn a_lease_binds_every_kind_of_write(pair: Pair) {
    let (read, other, to) = (
        pair.add("t:x").await,
        pair.add("t:other").await,
        path("t:y"),
    );
    let (foreign, guard) = (lease(&pair, &other).await, lease(&pair, &read).await);
    for (token, why) in [(0, LeaseHeld), (foreign.token(), LeaseLost)] {
        let rival = pair.b.with_token(token);
        assert_eq!(refusal(rival.alter(&read, "b").await), why);
        assert_eq!(refusal(rival.import_over(&read, "b").await), why);
        assert_eq!(refusal(rival.rename(&read, &to).await), why);
        assert_eq!(refusal(rival.drop_cascade(&read).await), why);
    }
    assert_eq!(refusal(pair.b.import(&read.path, "b").await), LeaseHeld);
    pair.assert_stored(&["t:other v1", "t:x v1"]).await;

    let holder = pair.a.with_token(guard.token());
    holder.alter(&read, "a").await.unwrap();
    let read = holder.import_over(&read, "a").await.unwrap();
    let read = holder.rename(&read, &to).await.unwrap();
    assert_eq!(refusal(pair.b.alter(&read, "b").await), LeaseHeld);
    holder.drop(&read).await.unwrap();
    assert_eq!(refusal(holder.import_over(&read, "a").await), NotFound);
    pair.assert_stored(&["t:other v1"]).await;
}

/// Leases both entities in one revision, as a batch of grants does, and gives their one token.
async fn lease_together(pair: &Pair, entities: [&Entity; 2]) -> i64 {
    let acquire = Acquire::new(&entities[0].lease_resource).ttl(Duration::from_secs(600));
    pair.leases.grant(acquire).await.unwrap();
    let keys = entities.map(|entity| LeaseKeys::new(&entity.lease_resource).lease());
    let first = || pair.store.range(KeyRange::prefix(keys[0].clone()), 1, None);
    let record = first().await.unwrap().entries.remove(0).value;
    let puts = keys.clone().map(|key| Op::Put(key, record.clone()));
    pair.store.txn(Txn::when([]).then(puts)).await.unwrap();
    first().await.unwrap().entries[0].mod_revision
}

async fn an_import_cannot_use_the_same_token_on_another_entity(pair: Pair) {
    let (a, b) = (pair.add("s:a").await, pair.add("s:b").await);
    let (ours, theirs) = (pair.add("s:a/t:x").await, pair.add("s:b/t:x").await);
    let holder = pair
        .a
        .with_token(lease_together(&pair, [&ours, &theirs]).await);
    let moved = pair.b.rename(&a, &path("s:c")).await.unwrap();
    let usurper = pair.b.rename(&b, &a.path).await.unwrap();

    let named = holder.with_request_id("r");
    assert_eq!(refusal(named.import_over(&ours, "stale").await), NotFound);
    let unnamed = holder.import(&ours.path, "stale").await.unwrap_err();
    assert_says(&unnamed.to_string(), &["must give the id"]);

    // The path leads to our entity again, yet a late copy of the refused import stays refused.
    pair.b.rename(&usurper, &b.path).await.unwrap();
    pair.b.rename(&moved, &a.path).await.unwrap();
    assert_eq!(refusal(named.import_over(&ours, "stale").await), NotFound);
    holder.import_over(&ours, "ours").await.unwrap();
    holder.import_over(&theirs, "theirs").await.unwrap();
    let stored = ["s:a v3", "s:a/t:x v2 ours", "s:b v3", "s:b/t:x v2 theirs"];
    pair.assert_stored(&stored).await;
}

async fn a_lease_taken_after_the_read_still_binds(pair: Pair) {
    let read = pair.add("t:x").await;
    let (late, _guard) = pair
        .race(pair.a.alter(&read, "a"), lease(&pair, &read))
        .await;
    assert_eq!(refusal(late), LeaseHeld);
    pair.assert_stored(&["t:x v1"]).await;
}

/// The successor writes nothing, so only the fence can stop the old holder.
async fn a_lease_that_expires_after_the_read_is_lost(pair: Pair) {
    let read = pair.add("t:x").await;
    let acquire = Acquire::new(&read.lease_resource).ttl(Duration::from_secs(2));
    let guard = pair.leases.acquire(acquire.wait(PATIENCE)).await.unwrap();
    let holder = pair.a.with_token(guard.token());
    let succeed = async {
        guard.abandon();
        lease(&pair, &read).await
    };
    let (late, _successor) = pair.race(holder.alter(&read, "a"), succeed).await;
    assert_eq!(refusal(late), LeaseLost);
    pair.assert_stored(&["t:x v1"]).await;
}

async fn an_ancestors_rename_and_drop_ignore_leases_below(pair: Pair) {
    let (schema, table) = (pair.add("s:a").await, pair.add("s:a/t:x").await);
    let guard = lease(&pair, &table).await;
    let holder = pair.a.with_token(guard.token());
    let schema = pair.b.rename(&schema, &path("s:b")).await.unwrap();
    let table = holder.get_by_id(&table.id).await.unwrap();
    let table = holder.alter(&table, "a").await.unwrap();
    pair.b.drop_cascade(&schema).await.unwrap();
    assert_eq!(refusal(holder.alter(&table, "late").await), NotFound);
    pair.assert_stored(&[]).await;
}

fn add_one(entity: &Entity) -> Result<String, Infallible> {
    let count: u64 = str::from_utf8(&entity.body).unwrap().parse().unwrap();
    Ok((count + 1).to_string())
}

async fn a_slow_update_beside_eight_fast_ones_succeeds_on_its_second_attempt(pair: Pair) {
    let counter = path("counter:c");
    pair.a.create(&counter, "0").await.unwrap();
    let (attempts, finished, updates) = (Cell::new(0), Cell::new(false), Cell::new(1));

    // An attempt lasts until it is overtaken, or until all eight rivals are stuck behind it.
    let slowly = async |read: Entity| {
        attempts.set(attempts.get() + 1);
        until("the rivals", || async {
            let overtaken = pair.a.get(&counter).await.unwrap().version > read.version;
            let stuck = attempts.get() > 1 && pair.waiters().await == 8;
            overtaken || stuck
        })
        .await;
        add_one(&read)
    };
    let slow = async {
        pair.a.update(&counter, slowly).await.unwrap();
        finished.set(true);
    };
    let fast = async |sidecar: usize| {
        while !finished.get() {
            let quickly = |read| async move { add_one(&read) };
            [&pair.a, &pair.b][sidecar % 2]
                .update(&counter, quickly)
                .await
                .unwrap();
            updates.set(updates.get() + 1);
        }
    };
    tokio::join!(slow, join_all((0..8).map(fast)));

    assert_eq!(attempts.get(), 2);
    let stored = format!("counter:c v{} {}", updates.get() + 1, updates.get());
    pair.assert_stored(&[&stored]).await;
}

/// Runs an update whose first attempt is overtaken, and whose later ones are `later`.
async fn overtaken_update<F: Future<Output = Result<&'static str, &'static str>>>(
    pair: &Pair,
    later: impl Fn(Entity) -> F,
) -> Result<Entity, UpdateError<&'static str>> {
    let later = &later;
    let change = |read: Entity| async move {
        if read.version > 1 {
            return later(read).await;
        }
        pair.b.alter(&read, "rival").await.unwrap();
        Ok("overtaken")
    };
    pair.a.update(&path("t:x"), change).await
}

async fn an_update_that_fails_under_the_lease_frees_it(pair: Pair) {
    let entity = pair.add("t:x").await;
    let failed = overtaken_update(&pair, |_| async { Err("no") }).await;
    assert_eq!(failed, Err(UpdateError::Change("no")));
    assert!(!is_held(&pair.leases, &entity.lease_resource, 0).await);
    pair.assert_stored(&["t:x v2 rival"]).await;
}

async fn an_update_that_loses_its_lease_takes_another(pair: Pair) {
    let resource = pair.add("t:x").await.lease_resource;
    let revoked = Cell::new(false);
    let updated = overtaken_update(&pair, |_| async {
        if revoked.replace(true) {
            return Ok("under the second lease");
        }
        let lease = current(&pair.leases, &resource).await;
        pair.leases
            .revoke_now(&resource, lease.token)
            .await
            .unwrap();
        Ok("under the lost lease")
    });
    updated.await.unwrap();
    pair.assert_stored(&["t:x v3 under the second lease"]).await;
}

async fn an_update_in_doubt_abandons_its_lease(mut pair: Pair) {
    let resource = pair.add("t:x").await.lease_resource;
    pair.a = pair.connect(&[0], Duration::ZERO).metadata();
    let updated = overtaken_update(&pair, |_| async {
        pair.gate.on_next_write(Fault::LoseReply);
        Ok("in doubt")
    });
    let updated = updated.await;
    assert_matches!(&updated, Err(UpdateError::Metadata(e)) if Error::is_unknown(e));
    assert!(is_held(&pair.leases, &resource, 0).await);
    pair.assert_stored(&["t:x v3 in doubt"]).await;
}
