//! The rules that depend on time or on one interleaving, on a paused clock.

use std::sync::Mutex;

use async_trait::async_trait;
use leasegate_client::Clock;
use serde_json::json;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use super::*;
use crate::paimon::{Commit, History, Outcome, Snapshot};

const SECOND: Duration = Duration::from_secs(1);

/// Like an upstream: it knows no leases, and refuses a replay as it does any commit on an old head.
#[derive(Default)]
struct Plain {
    snapshots: Mutex<Vec<Snapshot>>,
    /// How long the next read of the head and the next commit take.
    head_takes: Mutex<Duration>,
    commit_takes: Mutex<Duration>,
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

    async fn table(&self, _: &Caller, name: &Identifier) -> Result<Table, RestError> {
        let options = [(rules::LOCK_OPTION.into(), "true".into())].into();
        Ok(Table {
            name: name.clone(),
            id: "id".into(),
            resource: "r".into(),
            options,
        })
    }

    async fn head(&self, _: &Caller, _: &Table) -> Result<Option<Snapshot>, RestError> {
        let head = self.snapshots.lock().unwrap().last().cloned();
        spend(&self.head_takes).await;
        Ok(head)
    }

    async fn history(&self, _: &Caller, _: &Table, id: i64) -> Result<History, RestError> {
        Ok(History::Published(
            self.snapshots.lock().unwrap()[id as usize - 1].clone(),
        ))
    }

    async fn publish(
        &self,
        _: &Caller,
        _: &Table,
        commit: &Commit,
        _: i64,
    ) -> Result<Outcome, RestError> {
        spend(&self.commit_takes).await;
        let mut snapshots = self.snapshots.lock().unwrap();
        if !commit.follows(snapshots.last()) {
            return Ok(Outcome::Stale);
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
        let leases = Leases::start_with(crate::store::in_memory(), Clock::tokio(), Duration::ZERO);
        let catalog = Arc::<Plain>::default();
        Self(Adapter::new(leases, catalog.clone(), settings), catalog)
    }

    fn commit_as(&self, caller: Caller, user: &str, id: i64) -> JoinHandle<bool> {
        let body = json!({"snapshot": {"id": id, "commitUser": user}}).to_string();
        let (adapter, commit) = (self.0.clone(), Commit::parse(body.into()).unwrap());
        tokio::spawn(async move { adapter.commit(&caller, &name(), &commit).await.unwrap() })
    }

    async fn commit(&self, user: &str, id: i64) -> bool {
        self.commit_as(Caller::default(), user, id).await.unwrap()
    }

    /// Returns a second into a commit that takes the catalog three.
    async fn slow_commit(&self, caller: Caller, user: &str, id: i64) -> JoinHandle<bool> {
        *self.1.commit_takes.lock().unwrap() = 3 * SECOND;
        let commit = self.commit_as(caller, user, id);
        sleep(SECOND).await;
        commit
    }

    async fn lock(&self, user: &str) -> bool {
        self.0
            .acquire(&Caller::default(), &name(), &request(user))
            .await
            .unwrap()
            .acquired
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
            .release(&Caller::default(), &name(), &request("holder"))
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
        rig.slow_commit(Caller::default(), "a", 1)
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
    let paused = rig.commit_as(Caller::default(), "paused", 1);
    sleep(6 * SECOND).await;
    assert!(rig.lock("successor").await);
    assert!(!paused.await.unwrap());
    assert!(rig.commit("successor", 1).await);
}

#[tokio::test(start_paused = true)]
async fn a_publication_ends_a_lease_that_its_writer_was_renewing() {
    let rig = Rig::new(Settings {
        lease: 60 * SECOND,
        ..Settings::default()
    });
    let commit = rig.slow_commit(Caller::default(), "a", 1).await;
    assert!(
        rig.0
            .renew(&Caller::default(), &name(), &request("a"))
            .await
            .unwrap()
            .acquired
    );
    assert!(commit.await.unwrap());
    assert_eq!(rig.holder().await, None);
}

#[tokio::test(start_paused = true)]
async fn a_late_release_does_not_end_an_adopted_lease() {
    let rig = Rig::new(Settings {
        lease: 60 * SECOND,
        ..Settings::default()
    });
    let caller = Caller::default();
    let commit = rig.slow_commit(caller.clone(), "a", 1).await;
    caller.gone.cancel();
    assert!(rig.lock("a").await);
    assert!(commit.await.unwrap());
    assert_eq!(rig.holder().await.as_deref(), Some("a"));
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_its_own_copy_overtakes_is_a_success() {
    let rig = Rig::new(Settings::default());
    let original = rig.slow_commit(Caller::default(), "a", 1).await;
    assert!(rig.commit("a", 1).await);
    assert!(original.await.unwrap());

    // This time the copy lands after the look for a replay; the lease is then free, or a rival's.
    for (id, rival) in [(2, None), (3, Some("rival"))] {
        *rig.1.head_takes.lock().unwrap() = 2 * SECOND;
        let original = rig.commit_as(Caller::default(), "a", id);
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
