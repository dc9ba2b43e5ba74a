//! The commit loop on the real lease service, with scripted steps and a paused clock.

use std::collections::VecDeque;
use std::time::Duration;

use leasegate_client::commit::{Attempt, Commit, Committer, Error, Leased, Outcome, Policy};
use leasegate_tests::assert_matches;
use tokio::time::{Instant, sleep, timeout};

use crate::link::{Fault, Service, TTL, request};

/// What one attempt does.
#[derive(Clone)]
enum Plan {
    Ends(Outcome<(), &'static str>),
    FailsToRead,
    FailsToPrepare,
    /// The link goes down for longer than the TTL while it prepares.
    ExpiresWhilePreparing,
    /// Its lease is revoked, and noticed, while it publishes. The store answers with a conflict.
    RevokedWhilePublishing,
    HangsWhilePreparing,
    HangsWhilePublishing,
}

const PUBLISHES: Plan = Plan::Ends(Outcome::Published(()));
const CONFLICTS: Plan = Plan::Ends(Outcome::Conflict);

struct Script {
    service: Service,
    plans: VecDeque<Plan>,
    /// Each step, with a `+` if the service showed a lease at the time.
    steps: Vec<String>,
    tokens: Vec<i64>,
}

impl Script {
    fn new(service: &Service, plans: impl Into<VecDeque<Plan>>) -> Self {
        Self {
            service: service.clone(),
            plans: plans.into(),
            steps: Vec::new(),
            tokens: Vec::new(),
        }
    }

    async fn note(&mut self, step: &str) {
        let mark = if self.service.holder().await.is_some() {
            "+"
        } else {
            ""
        };
        self.steps.push(format!("{step}{mark}"));
    }

    fn story(&self) -> String {
        self.steps.join(" ")
    }
}

impl Commit for Script {
    type Head = Plan;
    type Prepared = Plan;
    type Output = ();
    type Error = &'static str;

    async fn read_head(&mut self) -> Result<Plan, &'static str> {
        self.note("read").await;
        match self.plans.pop_front().expect("one attempt too many") {
            Plan::FailsToRead => Err("cannot read"),
            plan => Ok(plan),
        }
    }

    async fn prepare(&mut self, plan: Plan, attempt: &Attempt) -> Result<Plan, &'static str> {
        self.tokens.push(attempt.token());
        match plan {
            Plan::FailsToPrepare => return Err("cannot prepare"),
            Plan::HangsWhilePreparing => std::future::pending().await,
            Plan::ExpiresWhilePreparing => {
                self.service.set(Fault::Swallow);
                sleep(TTL * 2).await;
                self.service.set(Fault::None);
            }
            _ => {}
        }
        Ok(plan)
    }

    async fn publish(&mut self, plan: &Plan, attempt: &Attempt) -> Outcome<(), &'static str> {
        self.note("publish").await;
        match plan {
            Plan::Ends(outcome) => outcome.clone(),
            Plan::RevokedWhilePublishing => {
                self.service.revoke(attempt.token()).await;
                attempt.guard().unwrap().lost().await;
                Outcome::Conflict
            }
            Plan::HangsWhilePublishing => std::future::pending().await,
            _ => Outcome::Published(()),
        }
    }

    async fn clean_up(&mut self, _: Plan) {
        self.note("clean").await;
    }
}

/// A new service, and a script on it.
fn scripted(plans: impl Into<VecDeque<Plan>>) -> (Service, Script) {
    let service = Service::start();
    let script = Script::new(&service, plans);
    (service, script)
}

/// Runs the loop to its publication, and gives the number of attempts.
async fn attempts(script: &mut Script, policy: Policy) -> u32 {
    let committer = committer(&script.service, policy);
    committer.run(script).await.unwrap().attempts
}

fn committer(service: &Service, policy: Policy) -> Committer<Leased> {
    Committer::new(
        Leased::new(service.client.clone(), request("writer")),
        policy,
    )
}

#[tokio::test(start_paused = true)]
async fn the_policy_says_which_attempts_hold_a_lease_from_before_the_read() {
    for (policy, story) in [
        (Policy::Always, "read+ publish+ clean read+ publish+"),
        (Policy::OnRetry, "read publish clean read+ publish+"),
        (Policy::Never, "read publish clean read publish"),
    ] {
        let (service, mut script) = scripted([CONFLICTS, PUBLISHES]);
        assert_eq!(attempts(&mut script, policy).await, 2);
        assert_eq!(script.story(), story);
        assert_eq!(service.holder().await, None);
        assert_eq!(service.take_sent().is_empty(), policy == Policy::Never);
    }
}

#[tokio::test(start_paused = true)]
async fn each_attempt_has_its_own_lease_and_none_is_held_during_the_backoff() {
    let (service, mut script) = scripted([CONFLICTS, PUBLISHES]);
    let committer = committer(&service, Policy::Always).backoff(TTL, TTL);
    let between = async {
        sleep(TTL / 4).await;
        service
            .direct
            .acquire(request("rival"))
            .await
            .expect("the lease was kept")
            .token()
    };
    let (done, rival) = tokio::join!(committer.run(&mut script), between);
    done.unwrap();
    assert!(script.tokens[0] < rival && rival < script.tokens[1]);
}

#[tokio::test(start_paused = true)]
async fn waiting_for_a_busy_lease_uses_no_retry() {
    let (service, mut script) = scripted([PUBLISHES]);
    let rival = service.rival("rival").await;
    let committer = committer(&service, Policy::Always).retries(0);
    let (done, ()) = tokio::join!(committer.run(&mut script), async {
        sleep(TTL * 5).await;
        rival.release().await.unwrap();
    });
    assert_eq!(done.unwrap().attempts, 1);
}

#[tokio::test(start_paused = true)]
async fn the_wait_ends_at_the_timeout_naming_the_holder_and_not_the_earlier_conflict() {
    let service = Service::start();
    let _rival = service.rival("compaction").await;
    let (mut script, started) = (Script::new(&service, [CONFLICTS]), Instant::now());
    let error = committer(&service, Policy::OnRetry)
        .timeout(TTL * 3)
        .run(&mut script)
        .await
        .unwrap_err();
    assert_matches!(error, Error::NoLease { attempts: 2, .. });
    assert!(error.to_string().contains("compaction"), "{error}");
    assert_eq!(started.elapsed().as_secs(), TTL.as_secs() * 3);
}

#[tokio::test(start_paused = true)]
async fn a_failed_acquisition_does_no_work_and_shares_the_budget_with_conflicts() {
    let (service, mut script) = scripted([CONFLICTS]);
    let refused = Leased::new(
        service.client.clone(),
        request("writer").ttl(Duration::ZERO),
    );
    let error = Committer::new(refused, Policy::OnRetry)
        .retries(3)
        .run(&mut script)
        .await
        .unwrap_err();
    assert_matches!(error, Error::NoLease { attempts: 4, .. });
    assert_eq!(script.story(), "read publish clean");
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_sat_out_until_the_timeout_and_then_named() {
    let (service, mut script) = scripted([PUBLISHES]);
    service.set(Fault::Refuse);
    let committer = committer(&service, Policy::Always).timeout(TTL * 3);
    let error = committer.run(&mut script).await.unwrap_err();
    assert!(error.to_string().contains("connection refused"), "{error}");

    let (done, ()) = tokio::join!(committer.run(&mut script), async {
        sleep(TTL * 2).await;
        service.set(Fault::None);
    });
    assert_eq!(
        (done.unwrap().attempts, &*script.story()),
        (1, "read+ publish+")
    );
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_is_lost_while_preparing_publishes_nothing_and_is_retried() {
    let (_, mut script) = scripted([Plan::ExpiresWhilePreparing, PUBLISHES]);
    assert_eq!(attempts(&mut script, Policy::Always).await, 2);
    assert_eq!(script.story(), "read+ clean read+ publish+");
}

#[tokio::test(start_paused = true)]
async fn the_last_error_names_a_lost_lease_and_not_a_conflict() {
    for last in [
        Plan::ExpiresWhilePreparing,
        Plan::RevokedWhilePublishing,
        Plan::Ends(Outcome::Fenced),
    ] {
        let (service, mut script) = scripted([CONFLICTS, last]);
        let ended = committer(&service, Policy::Always)
            .retries(1)
            .run(&mut script)
            .await;
        assert_eq!(ended, Err(Error::LeaseLost { attempts: 2 }));
        assert_eq!(script.story().matches("clean").count(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn conflicts_end_with_the_retries_or_the_timeout() {
    let service = Service::start();
    let committer = committer(&service, Policy::Always);
    let ended = committer
        .clone()
        .retries(2)
        .run(&mut Script::new(&service, [CONFLICTS; 3]))
        .await;
    assert_eq!(ended, Err(Error::Conflict { attempts: 3 }));

    let (committer, started) = (
        committer.retries(u32::MAX).backoff(TTL, Duration::MAX),
        Instant::now(),
    );
    let ended = committer
        .timeout(TTL * 10)
        .run(&mut Script::new(&service, [CONFLICTS; 5]))
        .await;
    assert_matches!(ended, Err(Error::Conflict { attempts: 4..=5 }));
    assert!(started.elapsed() <= TTL * 10);
}

#[tokio::test(start_paused = true)]
async fn a_failed_step_is_not_retried_and_frees_the_lease() {
    for (plan, cause, story) in [
        (Plan::FailsToRead, "cannot read", "read+"),
        (Plan::FailsToPrepare, "cannot prepare", "read+"),
        (
            Plan::Ends(Outcome::Failed("forbidden")),
            "forbidden",
            "read+ publish+ clean",
        ),
    ] {
        let (service, mut script) = scripted([plan]);
        assert_eq!(
            committer(&service, Policy::Always).run(&mut script).await,
            Err(Error::Failed(cause))
        );
        assert_eq!((&*script.story(), service.holder().await), (story, None));
    }
}

/// The lease is neither released nor renewed.
async fn assert_abandoned(service: &Service) {
    sleep(TTL / 2).await;
    assert!(service.holder().await.is_some(), "the lease was released");
    sleep(TTL * 2).await;
    assert_eq!(service.holder().await, None, "the lease is still renewed");
}

#[tokio::test(start_paused = true)]
async fn an_unknown_outcome_is_reported_with_no_retry_no_clean_up_and_no_release() {
    let (service, mut script) = scripted([Plan::Ends(Outcome::Unknown("timed out"))]);
    assert_eq!(
        committer(&service, Policy::Always).run(&mut script).await,
        Err(Error::Unknown("timed out"))
    );
    assert_eq!(script.story(), "read+ publish+");
    assert_abandoned(&service).await;
}

#[tokio::test(start_paused = true)]
async fn a_dropped_loop_releases_its_lease_unless_it_was_publishing() {
    let (service, mut script) = scripted([Plan::HangsWhilePreparing, Plan::HangsWhilePublishing]);
    let committer = committer(&service, Policy::Always);
    timeout(TTL, committer.run(&mut script)).await.unwrap_err();
    service.client.flush().await;
    assert_eq!(service.holder().await, None);

    timeout(TTL, committer.run(&mut script)).await.unwrap_err();
    assert_abandoned(&service).await;
}

#[tokio::test(start_paused = true)]
async fn the_single_attempt_holds_the_lease_and_never_tries_again() {
    let (service, mut script) = scripted([CONFLICTS]);
    assert_eq!(
        committer(&service, Policy::OnRetry).once(&mut script).await,
        Err(Error::Conflict { attempts: 1 })
    );
    assert_eq!(script.story(), "read+ publish+ clean");
}

#[tokio::test(start_paused = true)]
async fn the_loop_can_run_on_another_task() {
    let done = tokio::spawn(async { attempts(&mut scripted([PUBLISHES]).1, Policy::Always).await });
    assert_eq!(done.await.unwrap(), 1);
}
