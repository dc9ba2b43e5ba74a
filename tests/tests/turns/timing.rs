//! The rules that depend on time or on one interleaving, on a paused clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use leasegate::catalog::Builtin;
use leasegate::catalog::warehouse::Warehouse;
use leasegate::lease::Leases;
use leasegate::metadata::Metadata;
use leasegate::paimon::{self, Adapter, Backend, Catalog, Commit, Identifier, LockRequest, Table};
use leasegate::rest::Origin;
use leasegate::store::{Op, SharedStore, StoreError, Txn, hooked, in_memory};
use leasegate::turns::Settings;
use leasegate_client::Clock;
use leasegate_tests::in_process::{OldHead, Unfenced, call};
use leasegate_tests::rest::{TURNS, new_table};
use serde_json::json;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

const SECOND: Duration = Duration::from_secs(1);

/// A table with turns, in an upstream.
struct Turns(Adapter, Arc<Unfenced>, Table);

fn name() -> Identifier {
    Identifier::parse("d", "t").unwrap()
}

fn commit_of(user: &str, id: i64) -> Commit {
    let body = json!({"snapshot": {"id": id, "commitUser": user}});
    Commit::parse(body.to_string().into()).unwrap()
}

impl Turns {
    async fn new() -> Self {
        Self::before(OldHead::Refuses).await
    }

    /// With a change to the default settings.
    async fn with(change: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = Settings::default();
        change(&mut settings);
        Self::on(in_memory(), OldHead::Refuses, settings).await
    }

    async fn before(old_head: OldHead) -> Self {
        Self::on(in_memory(), old_head, Settings::default()).await
    }

    async fn on(store: SharedStore, old_head: OldHead, settings: Settings) -> Self {
        let leases = Leases::start_with(store.clone(), Clock::tokio(), Duration::ZERO);
        let (metadata, files) = (Metadata::new(store), Warehouse::in_memory());
        let catalog = Builtin::open(metadata, leases.client(), files, false).await;
        let upstream = Arc::new(Unfenced::new(catalog.unwrap(), old_head));
        let routes = paimon::router(leases.clone(), Backend::Local(upstream.clone()), settings);
        let table = new_table("d", "t", &[TURNS]);
        for (path, body) in [("", json!({"name": "d"})), ("/d/tables", table)] {
            call(&routes, http::Method::POST, path, &body).await.ok();
        }
        let table = upstream.table(&Origin::default(), &name()).await.unwrap();
        let adapter = Adapter {
            leases,
            catalog: upstream.clone(),
            settings,
        };
        Self(adapter, upstream, table)
    }

    fn request(&self, user: &str) -> LockRequest {
        LockRequest {
            table_id: self.2.id.clone(),
            commit_user: user.into(),
        }
    }

    fn commit_as(&self, origin: Origin, user: &str, id: i64) -> JoinHandle<bool> {
        let (adapter, commit) = (self.0.clone(), commit_of(user, id));
        tokio::spawn(async move { adapter.commit(&origin, &name(), &commit).await.unwrap() })
    }

    async fn commit(&self, user: &str, id: i64) -> bool {
        self.commit_as(Origin::default(), user, id).await.unwrap()
    }

    /// Returns a second into a commit that takes the catalog three.
    async fn slow_commit(&self, origin: Origin, user: &str, id: i64) -> JoinHandle<bool> {
        *self.1.commit_takes.lock().unwrap() = 3 * SECOND;
        let commit = self.commit_as(origin, user, id);
        sleep(SECOND).await;
        commit
    }

    /// Returns a second into a commit whose read of the head takes two.
    async fn slow_to_read(&self, origin: Origin, user: &str, id: i64) -> JoinHandle<bool> {
        *self.1.head_takes.lock().unwrap() = 2 * SECOND;
        let commit = self.commit_as(origin, user, id);
        sleep(SECOND).await;
        commit
    }

    async fn lock(&self, user: &str) -> bool {
        self.lock_as(&Origin::default(), user).await
    }

    async fn lock_as(&self, origin: &Origin, user: &str) -> bool {
        let answer = self.0.acquire(origin, &name(), &self.request(user)).await;
        answer.unwrap().acquired
    }

    async fn renew(&self, origin: &Origin, user: &str) -> bool {
        let answer = self.0.renew(origin, &name(), &self.request(user)).await;
        answer.unwrap().acquired
    }

    async fn release(&self, origin: &Origin, user: &str) -> bool {
        self.0
            .release(origin, &name(), &self.request(user))
            .await
            .unwrap()
    }

    async fn holder(&self) -> Option<String> {
        Some(
            self.0
                .leases
                .check(&self.2.resource, 0)
                .await
                .unwrap()?
                .record
                .holder,
        )
    }
}

#[tokio::test(start_paused = true)]
async fn a_queued_commit_is_held_back_five_seconds_and_keeps_its_place() {
    let turns = Turns::with(|it| it.lease = 60 * SECOND).await;
    assert!(turns.lock("holder").await);
    let began = Instant::now();
    assert!(!turns.commit("first", 1).await);
    assert_eq!(began.elapsed().as_secs(), 5);

    assert!(!turns.lock("second").await);
    assert!(turns.release(&Origin::default(), "holder").await);
    sleep(SECOND).await;
    assert!(!turns.lock("second").await);
    assert!(turns.commit("first", 1).await);
    assert!(turns.lock("second").await);
}

#[tokio::test(start_paused = true)]
async fn commits_on_an_old_head_do_not_extend_a_turn() {
    let turns = Turns::new().await;
    assert!(turns.commit("fast", 1).await);
    for _ in 0..5 {
        assert!(!turns.commit("stuck", 1).await);
        sleep(SECOND).await;
        assert_eq!(turns.holder().await.as_deref(), Some("stuck"));
    }
    sleep(SECOND / 2).await;
    assert_eq!(turns.holder().await, None);
}

#[tokio::test(start_paused = true)]
async fn asking_again_extends_a_lease_until_the_maximum_hold() {
    for (max_hold, extends) in [(600 * SECOND, true), (Duration::ZERO, false)] {
        let turns = Turns::with(|it| it.max_hold = max_hold).await;
        assert!(turns.lock("a").await);
        sleep(4 * SECOND).await;
        assert_eq!(turns.lock("a").await, extends);
        sleep(4 * SECOND).await;
        assert_eq!(turns.holder().await.is_some(), extends);
    }
}

#[tokio::test(start_paused = true)]
async fn past_the_maximum_hold_a_live_lease_still_commits_and_ends() {
    let turns = Turns::with(|it| it.max_hold = Duration::ZERO).await;
    assert!(turns.lock("a").await);
    let commit = turns.slow_commit(Origin::default(), "a", 1).await;
    assert!(commit.await.unwrap());
    assert_eq!(turns.holder().await, None);
}

#[tokio::test(start_paused = true)]
async fn a_commit_whose_lease_has_passed_on_is_not_forwarded() {
    let turns = Turns::new().await;
    assert!(turns.lock("paused").await);
    *turns.1.head_takes.lock().unwrap() = 8 * SECOND;
    let paused = turns.commit_as(Origin::default(), "paused", 1);
    sleep(6 * SECOND).await;
    assert!(turns.lock("successor").await);
    assert!(!paused.await.unwrap());
    assert!(turns.commit("successor", 1).await);
}

#[tokio::test(start_paused = true)]
async fn a_grant_is_confirmed_before_its_commit_only_if_it_is_not_recent() {
    for (wait, confirmed) in [(SECOND / 4, false), (SECOND, true)] {
        let turns = Turns::new().await;
        assert!(turns.lock("a").await);
        *turns.1.commit_takes.lock().unwrap() = SECOND;
        let commit = turns.commit_as(Origin::default(), "b", 1);
        sleep(wait).await;
        assert!(turns.release(&Origin::default(), "a").await);
        sleep(SECOND / 2).await;
        let lease = turns
            .0
            .leases
            .inspect(&turns.2.resource)
            .await
            .unwrap()
            .unwrap();
        assert_eq!((&*lease.record.holder, !lease.is_new()), ("b", confirmed));
        assert!(commit.await.unwrap());
        assert_eq!(turns.holder().await, None);
    }
}

#[tokio::test(start_paused = true)]
async fn a_publication_ends_a_lease_that_its_writer_was_renewing() {
    let turns = Turns::with(|it| it.lease = 60 * SECOND).await;
    let commit = turns.slow_commit(Origin::default(), "a", 1).await;
    assert!(turns.renew(&Origin::default(), "a").await);
    assert!(commit.await.unwrap());
    assert_eq!(turns.holder().await, None);
}

#[tokio::test(start_paused = true)]
async fn a_late_release_does_not_end_an_adopted_lease() {
    // The shorter lease is renewed for the commit, over the adoption's beat.
    for lease in [60 * SECOND, 5 * SECOND] {
        let turns = Turns::with(|it| it.lease = lease).await;
        let origin = Origin::default();
        let commit = turns.slow_commit(origin.clone(), "a", 1).await;
        origin.gone.cancel();
        assert!(turns.lock("a").await);
        assert!(commit.await.unwrap());
        assert_eq!(turns.holder().await.as_deref(), Some("a"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_its_own_copy_overtakes_is_a_success() {
    let turns = Turns::new().await;
    let original = turns.slow_commit(Origin::default(), "a", 1).await;
    assert!(turns.commit("a", 1).await);
    assert!(original.await.unwrap());

    // This time the copy lands after the look for a replay; the lease is then free, or a rival's.
    for (id, rival) in [(2, None), (3, Some("rival"))] {
        let original = turns.slow_to_read(Origin::default(), "a", id).await;
        assert!(turns.commit("a", id).await);
        for _ in 0..3 {
            if let Some(rival) = rival {
                assert!(turns.lock(rival).await);
            }
            sleep(SECOND).await;
        }
        assert!(original.await.unwrap());
        assert_eq!(turns.holder().await.as_deref(), rival);
    }
}

#[tokio::test(start_paused = true)]
async fn an_error_for_a_commit_that_its_own_copy_overtook_is_not_passed_back() {
    let turns = Turns::before(OldHead::RefusesWithAnError).await;
    let original = turns.slow_commit(Origin::default(), "a", 1).await;
    assert!(turns.commit("a", 1).await);
    assert!(original.await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_catalog_with_no_history_judges_a_commit_that_was_overtaken_while_it_waited() {
    for (first, success) in [("a", true), ("rival", false)] {
        let turns = Turns::before(OldHead::JudgesReplays).await;
        let original = turns.slow_to_read(Origin::default(), "a", 1).await;
        assert!(turns.commit(first, 1).await);
        assert!(turns.commit("b", 2).await);
        assert_eq!(original.await.unwrap(), success);
        assert_eq!(turns.holder().await.is_none(), success);
    }
}

#[tokio::test(start_paused = true)]
async fn a_commit_whose_writer_has_hung_up_does_not_use_its_next_lease() {
    let (turns, origin) = (Turns::new().await, Origin::default());
    assert!(turns.lock("a").await);
    let late = turns.slow_to_read(origin.clone(), "a", 1).await;
    origin.gone.cancel();
    assert!(turns.lock("a").await);
    assert!(!late.await.unwrap());
    assert_eq!(turns.holder().await.as_deref(), Some("a"));
    assert!(turns.1.head(&origin, &turns.2).await.unwrap().is_none());
}

#[tokio::test(start_paused = true)]
async fn a_commit_whose_writer_has_hung_up_leaves_the_turn_to_its_retry() {
    let (turns, origin) = (Turns::new().await, Origin::default());
    assert!(turns.lock("a").await);
    let queued = turns.commit_as(origin.clone(), "b", 1);
    sleep(SECOND).await;
    let first = turns.slow_commit(Origin::default(), "a", 1).await;
    *turns.1.head_takes.lock().unwrap() = 2 * SECOND;
    assert!(first.await.unwrap());
    sleep(SECOND).await;
    assert_eq!(turns.holder().await.as_deref(), Some("b"));
    origin.gone.cancel();
    assert!(!turns.commit("b", 1).await);
    assert!(!turns.lock("rival").await);
    assert!(!queued.await.unwrap());
    assert_eq!(turns.holder().await.as_deref(), Some("b"));
    assert!(turns.commit("b", 2).await);
}

#[tokio::test(start_paused = true)]
async fn lease_calls_whose_writer_has_hung_up_take_extend_and_end_nothing() {
    let (turns, origin) = (Turns::new().await, Origin::default());
    *turns.1.head_takes.lock().unwrap() = 2 * SECOND;
    let hang_up = async {
        sleep(SECOND).await;
        origin.gone.cancel();
    };
    assert!(!tokio::join!(turns.lock_as(&origin, "a"), hang_up).0);
    assert_eq!(turns.holder().await, None);

    assert!(turns.lock("a").await);
    sleep(4 * SECOND).await;
    assert!(!turns.lock_as(&origin, "a").await);
    assert!(!turns.renew(&origin, "a").await);
    assert!(!turns.release(&origin, "a").await);
    assert!(!turns.lock("b").await);
    assert!(!turns.release(&origin, "b").await);
    sleep(SECOND * 3 / 2).await;
    assert_eq!(turns.holder().await, None);
    assert!(!turns.lock("c").await);
    assert!(turns.lock("b").await);
}

#[tokio::test(start_paused = true)]
async fn a_draining_sidecar_finishes_a_sent_commit_and_turns_a_queued_one_away() {
    let turns = Turns::new().await;
    let sent = turns.slow_commit(Origin::default(), "a", 1).await;
    let (origin, name, commit) = (Origin::default(), name(), commit_of("b", 1));
    let drain = async {
        sleep(SECOND).await;
        turns.0.leases.drain();
    };
    let (queued, ()) = tokio::join!(turns.0.commit(&origin, &name, &commit), drain);
    assert_eq!(queued.unwrap_err().status, 503);
    assert!(sent.await.unwrap());
    assert_eq!(turns.holder().await, None);
}

#[tokio::test(start_paused = true)]
async fn a_commit_asks_again_for_a_turn_that_the_store_did_not_confirm() {
    let lost = AtomicBool::new(false);
    let store = hooked(&in_memory(), move |store, txn: Txn| {
        let is_commit_lease =
            |key: &[u8]| key.starts_with(b"lease/upstream") && key.ends_with(b"/lease");
        let grants = |op: &Op| matches!(op, Op::Put(key, _) if is_commit_lease(key));
        let loses = txn.then.iter().any(grants) && !lost.swap(true, Ordering::Relaxed);
        async move {
            match store.txn(txn).await {
                _ if loses => Err(StoreError::Unknown("the link broke".into())),
                answer => answer,
            }
        }
    });
    let turns = Turns::on(store, OldHead::Refuses, Settings::default()).await;
    assert!(turns.commit("a", 1).await);
    assert_eq!(turns.holder().await, None);
}
