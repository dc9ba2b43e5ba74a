//! The rules that depend on time or on one interleaving, on a paused clock.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use leasegate_client::Clock;
use serde_json::json;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use super::*;
use crate::lease::keys::LeaseKeys;
use crate::store::hooked::hooked;
use crate::store::{Op, SharedStore, StoreError, Txn, in_memory};

const SECOND: Duration = Duration::from_secs(1);

/// Like an upstream: it knows no leases, and refuses a replay as it does any commit on an old head.
#[derive(Default)]
struct Plain {
    snapshots: Mutex<Vec<Snapshot>>,
    /// How long the next read of the head and the next commit take.
    head_takes: Mutex<Duration>,
    commit_takes: Mutex<Duration>,
    kind: Kind,
}

/// Other ways in which an upstream meets a commit on an old head.
#[derive(Clone, Copy, Default, PartialEq)]
enum Kind {
    #[default]
    Usual,
    RefusesWithAnError,
    /// It serves no old snapshots, but knows a replay when it is sent one.
    JudgesReplays,
}

async fn spend(time: &Mutex<Duration>) {
    let time = std::mem::take(&mut *time.lock().unwrap());
    sleep(time).await;
}

#[async_trait]
impl Catalog for Plain {
    fn fences(&self) -> bool {
        false
    }

    async fn table(&self, _: &Origin, name: &Identifier) -> Result<Table, RestError> {
        let options = [(rules::LOCK_OPTION.into(), "true".into())].into();
        Ok(Table {
            name: name.clone(),
            id: "id".into(),
            resource: "r".into(),
            options,
        })
    }

    async fn head(&self, _: &Origin, _: &Table) -> Result<Option<Snapshot>, RestError> {
        let head = self.snapshots.lock().unwrap().last().cloned();
        spend(&self.head_takes).await;
        Ok(head)
    }

    async fn history(&self, _: &Origin, _: &Table, id: i64) -> Result<History, RestError> {
        if self.kind == Kind::JudgesReplays {
            return Ok(History::Unavailable);
        }
        Ok(History::Published(
            self.snapshots.lock().unwrap()[id as usize - 1].clone(),
        ))
    }

    async fn publish(
        &self,
        _: &Origin,
        _: &Table,
        commit: &Commit,
        _: i64,
    ) -> Result<Outcome, RestError> {
        spend(&self.commit_takes).await;
        let mut snapshots = self.snapshots.lock().unwrap();
        if !commit.follows(snapshots.last()) {
            let known = snapshots.iter().any(|it| it.same_as(&commit.snapshot));
            return match self.kind {
                Kind::RefusesWithAnError => Err(RestError::exists(ResourceType::Snapshot, "it")),
                Kind::JudgesReplays if known => Ok(Outcome::Published),
                _ => Ok(Outcome::Stale),
            };
        }
        snapshots.push(commit.snapshot.clone());
        Ok(Outcome::Published)
    }
}

struct Rig(Adapter, Arc<Plain>);

fn name() -> Identifier {
    Identifier::parse("d", "t").unwrap()
}

fn request(user: &str) -> LockRequest {
    LockRequest {
        table_id: "id".into(),
        commit_user: user.into(),
    }
}

impl Rig {
    fn new(settings: Settings) -> Self {
        Self::before(Kind::Usual, settings)
    }

    fn before(kind: Kind, settings: Settings) -> Self {
        Self::on(in_memory(), kind, settings)
    }

    fn on(store: SharedStore, kind: Kind, settings: Settings) -> Self {
        let leases = Leases::start_with(store, Clock::tokio(), Duration::ZERO);
        let catalog = Arc::new(Plain {
            kind,
            ..Plain::default()
        });
        let adapter = Adapter {
            leases,
            catalog: catalog.clone(),
            settings,
        };
        Self(adapter, catalog)
    }

    fn commit_as(&self, origin: Origin, user: &str, id: i64) -> JoinHandle<bool> {
        let body = json!({"snapshot": {"id": id, "commitUser": user}}).to_string();
        let (adapter, commit) = (self.0.clone(), Commit::parse(body.into()).unwrap());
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

    async fn lock(&self, user: &str) -> bool {
        self.0
            .acquire(&Origin::default(), &name(), &request(user))
            .await
            .unwrap()
            .acquired
    }

    async fn release(&self, origin: &Origin, user: &str) -> bool {
        self.0
            .release(origin, &name(), &request(user))
            .await
            .unwrap()
    }

    async fn holder(&self) -> Option<String> {
        Some(self.0.leases.check("r").await.unwrap()?.record.holder)
    }
}

#[tokio::test(start_paused = true)]
async fn a_queued_commit_is_held_back_five_seconds_and_keeps_its_place() {
    let rig = Rig::new(Settings {
        lease: 60 * SECOND,
        ..Settings::default()
    });
    assert!(rig.lock("holder").await);
    let began = Instant::now();
    assert!(!rig.commit("first", 1).await);
    assert_eq!(began.elapsed().as_secs(), 5);

    assert!(!rig.lock("second").await);
    assert!(
        rig.0
            .release(&Origin::default(), &name(), &request("holder"))
            .await
            .unwrap()
    );
    sleep(SECOND).await;
    assert!(!rig.lock("second").await);
    assert!(rig.commit("first", 1).await);
    assert!(rig.lock("second").await);
}

#[tokio::test(start_paused = true)]
async fn commits_on_an_old_head_do_not_extend_a_turn() {
    let rig = Rig::new(Settings::default());
    assert!(rig.commit("fast", 1).await);
    for _ in 0..5 {
        assert!(!rig.commit("stuck", 1).await);
        sleep(SECOND).await;
        assert_eq!(rig.holder().await.as_deref(), Some("stuck"));
    }
    sleep(SECOND / 2).await;
    assert_eq!(rig.holder().await, None);
}

#[tokio::test(start_paused = true)]
async fn asking_again_extends_a_lease_until_the_maximum_hold() {
    for (max_hold, extends) in [(600 * SECOND, true), (Duration::ZERO, false)] {
        let rig = Rig::new(Settings {
            max_hold,
            ..Settings::default()
        });
        assert!(rig.lock("a").await);
        sleep(4 * SECOND).await;
        assert_eq!(rig.lock("a").await, extends);
        sleep(4 * SECOND).await;
        assert_eq!(rig.holder().await.is_some(), extends);
    }
}

#[tokio::test(start_paused = true)]
async fn past_the_maximum_hold_a_live_lease_still_commits_and_ends() {
    let rig = Rig::new(Settings {
        max_hold: Duration::ZERO,
        ..Settings::default()
    });
    assert!(rig.lock("a").await);
    assert!(
        rig.slow_commit(Origin::default(), "a", 1)
            .await
            .await
            .unwrap()
    );
    assert_eq!(rig.holder().await, None);
}

#[tokio::test(start_paused = true)]
async fn a_commit_whose_lease_has_passed_on_is_not_forwarded() {
    let rig = Rig::new(Settings::default());
    assert!(rig.lock("paused").await);
    *rig.1.head_takes.lock().unwrap() = 8 * SECOND;
    let paused = rig.commit_as(Origin::default(), "paused", 1);
    sleep(6 * SECOND).await;
    assert!(rig.lock("successor").await);
    assert!(!paused.await.unwrap());
    assert!(rig.commit("successor", 1).await);
}

#[tokio::test(start_paused = true)]
async fn a_grant_is_confirmed_before_its_commit_only_if_it_is_not_recent() {
    for (wait, confirmed) in [(SECOND / 4, false), (SECOND, true)] {
        let rig = Rig::new(Settings::default());
        assert!(rig.lock("a").await);
        *rig.1.commit_takes.lock().unwrap() = SECOND;
        let commit = rig.commit_as(Origin::default(), "b", 1);
        sleep(wait).await;
        assert!(rig.release(&Origin::default(), "a").await);
        sleep(SECOND / 2).await;
        let lease = rig.0.leases.inspect("r").await.unwrap().unwrap();
        assert_eq!((&*lease.record.holder, !lease.is_new()), ("b", confirmed));
        assert!(commit.await.unwrap());
        assert_eq!(rig.holder().await, None);
    }
}

#[tokio::test(start_paused = true)]
async fn a_publication_ends_a_lease_that_its_writer_was_renewing() {
    let rig = Rig::new(Settings {
        lease: 60 * SECOND,
        ..Settings::default()
    });
    let commit = rig.slow_commit(Origin::default(), "a", 1).await;
    assert!(
        rig.0
            .renew(&Origin::default(), &name(), &request("a"))
            .await
            .unwrap()
            .acquired
    );
    assert!(commit.await.unwrap());
    assert_eq!(rig.holder().await, None);
}

#[tokio::test(start_paused = true)]
async fn a_late_release_does_not_end_an_adopted_lease() {
    // The shorter lease is renewed for the commit, over the adoption's beat.
    for lease in [60 * SECOND, 5 * SECOND] {
        let rig = Rig::new(Settings {
            lease,
            ..Settings::default()
        });
        let origin = Origin::default();
        let commit = rig.slow_commit(origin.clone(), "a", 1).await;
        origin.gone.cancel();
        assert!(rig.lock("a").await);
        assert!(commit.await.unwrap());
        assert_eq!(rig.holder().await.as_deref(), Some("a"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_its_own_copy_overtakes_is_a_success() {
    let rig = Rig::new(Settings::default());
    let original = rig.slow_commit(Origin::default(), "a", 1).await;
    assert!(rig.commit("a", 1).await);
    assert!(original.await.unwrap());

    // This time the copy lands after the look for a replay; the lease is then free, or a rival's.
    for (id, rival) in [(2, None), (3, Some("rival"))] {
        *rig.1.head_takes.lock().unwrap() = 2 * SECOND;
        let original = rig.commit_as(Origin::default(), "a", id);
        sleep(SECOND).await;
        assert!(rig.commit("a", id).await);
        for _ in 0..3 {
            if let Some(rival) = rival {
                assert!(rig.lock(rival).await);
            }
            sleep(SECOND).await;
        }
        assert!(original.await.unwrap());
        assert_eq!(rig.holder().await.as_deref(), rival);
    }
}

#[tokio::test(start_paused = true)]
async fn an_error_for_a_commit_that_its_own_copy_overtook_is_not_passed_back() {
    let rig = Rig::before(Kind::RefusesWithAnError, Settings::default());
    let original = rig.slow_commit(Origin::default(), "a", 1).await;
    assert!(rig.commit("a", 1).await);
    assert!(original.await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_catalog_with_no_history_judges_a_commit_that_was_overtaken_while_it_waited() {
    for (first, success) in [("a", true), ("rival", false)] {
        let rig = Rig::before(Kind::JudgesReplays, Settings::default());
        *rig.1.head_takes.lock().unwrap() = 2 * SECOND;
        let original = rig.commit_as(Origin::default(), "a", 1);
        sleep(SECOND).await;
        assert!(rig.commit(first, 1).await);
        assert!(rig.commit("b", 2).await);
        assert_eq!(original.await.unwrap(), success);
        assert_eq!(rig.holder().await.is_none(), success);
    }
}

#[tokio::test(start_paused = true)]
async fn a_commit_whose_writer_has_hung_up_does_not_use_its_next_lease() {
    let (rig, origin) = (Rig::new(Settings::default()), Origin::default());
    assert!(rig.lock("a").await);
    *rig.1.head_takes.lock().unwrap() = 2 * SECOND;
    let late = rig.commit_as(origin.clone(), "a", 1);
    sleep(SECOND).await;
    origin.gone.cancel();
    assert!(rig.lock("a").await);
    assert!(!late.await.unwrap());
    assert_eq!(rig.holder().await.as_deref(), Some("a"));
    assert!(rig.1.snapshots.lock().unwrap().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_commit_whose_writer_has_hung_up_leaves_the_turn_to_its_retry() {
    let (rig, origin) = (Rig::new(Settings::default()), Origin::default());
    assert!(rig.lock("a").await);
    let queued = rig.commit_as(origin.clone(), "b", 1);
    sleep(SECOND).await;
    let first = rig.slow_commit(Origin::default(), "a", 1).await;
    *rig.1.head_takes.lock().unwrap() = 2 * SECOND;
    assert!(first.await.unwrap());
    sleep(SECOND).await;
    assert_eq!(rig.holder().await.as_deref(), Some("b"));
    origin.gone.cancel();
    assert!(!rig.commit("b", 1).await);
    assert!(!rig.lock("rival").await);
    assert!(!queued.await.unwrap());
    assert_eq!(rig.holder().await.as_deref(), Some("b"));
    assert!(rig.commit("b", 2).await);
}

#[tokio::test(start_paused = true)]
async fn lease_calls_whose_writer_has_hung_up_take_extend_and_end_nothing() {
    let (rig, origin) = (Rig::new(Settings::default()), Origin::default());
    let (name, a) = (name(), request("a"));
    *rig.1.head_takes.lock().unwrap() = 2 * SECOND;
    let hang_up = async {
        sleep(SECOND).await;
        origin.gone.cancel();
    };
    let (answer, ()) = tokio::join!(rig.0.acquire(&origin, &name, &a), hang_up);
    assert!(!answer.unwrap().acquired);
    assert_eq!(rig.holder().await, None);

    assert!(rig.lock("a").await);
    sleep(4 * SECOND).await;
    assert!(!rig.0.acquire(&origin, &name, &a).await.unwrap().acquired);
    assert!(!rig.0.renew(&origin, &name, &a).await.unwrap().acquired);
    assert!(!rig.release(&origin, "a").await);
    assert!(!rig.lock("b").await);
    assert!(!rig.release(&origin, "b").await);
    sleep(SECOND * 3 / 2).await;
    assert_eq!(rig.holder().await, None);
    assert!(!rig.lock("c").await);
    assert!(rig.lock("b").await);
}

#[tokio::test(start_paused = true)]
async fn a_draining_sidecar_finishes_a_sent_commit_and_turns_a_queued_one_away() {
    let rig = Rig::new(Settings::default());
    let sent = rig.slow_commit(Origin::default(), "a", 1).await;
    let body = json!({"snapshot": {"id": 1, "commitUser": "b"}}).to_string();
    let (origin, name, commit) = (
        Origin::default(),
        name(),
        Commit::parse(body.into()).unwrap(),
    );
    let drain = async {
        sleep(SECOND).await;
        rig.0.leases.drain();
    };
    let (queued, ()) = tokio::join!(rig.0.commit(&origin, &name, &commit), drain);
    assert_eq!(queued.unwrap_err().status, 503);
    assert!(sent.await.unwrap());
    assert_eq!(rig.holder().await, None);
}

#[tokio::test(start_paused = true)]
async fn a_commit_asks_again_for_a_turn_that_the_store_did_not_confirm() {
    let lost = AtomicBool::new(false);
    let store = hooked(&in_memory(), move |store, txn: Txn| {
        let lease = LeaseKeys::new("r").lease();
        let grants = |op: &Op| matches!(op, Op::Put(key, _) if *key == lease);
        let loses = txn.then.iter().any(grants) && !lost.swap(true, Ordering::Relaxed);
        async move {
            match store.txn(txn).await {
                _ if loses => Err(StoreError::Unknown("the link broke".into())),
                answer => answer,
            }
        }
    });
    let rig = Rig::on(store, Kind::Usual, Settings::default());
    assert!(rig.commit("a", 1).await);
    assert_eq!(rig.holder().await, None);
}

#[tokio::test(start_paused = true)]
async fn a_long_name_is_cut_to_a_label_between_characters() {
    let rig = Rig::new(Settings::default());
    let name = Identifier::parse(&"é".repeat(600), "t").unwrap();
    let locked = rig
        .0
        .acquire(&Origin::default(), &name, &request("a"))
        .await;
    assert!(locked.unwrap().acquired);
    let lease = rig.0.leases.check("r").await.unwrap().unwrap();
    assert_eq!(lease.record.label.len(), 1023);
}
