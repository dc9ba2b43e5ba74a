use async_trait::async_trait;
use futures::StreamExt;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, advance};

use super::*;

const TTL: Duration = Duration::from_secs(9);
/// The TTL less its drift margin.
const SAFE: Duration = Duration::from_millis(8810);

type Reply = oneshot::Sender<Result<Verdict, Error>>;

/// Hands each call to the test, which answers when it likes.
struct Remote {
    renewals: mpsc::UnboundedSender<(u32, Reply)>,
    releases: mpsc::UnboundedSender<()>,
    patience: Option<Duration>,
}

#[async_trait]
impl Renewer for Remote {
    async fn renew(&self, attempt: u32) -> Result<Verdict, Error> {
        let (reply, answer) = oneshot::channel();
        self.renewals.send((attempt, reply)).unwrap();
        answer.await.unwrap()
    }

    async fn release(&self) -> Result<(), Error> {
        let _ = self.releases.send(());
        Ok(())
    }

    fn patience(&self) -> Option<Duration> {
        self.patience
    }
}

struct Server {
    renewals: mpsc::UnboundedReceiver<(u32, Reply)>,
    releases: mpsc::UnboundedReceiver<()>,
    start: Instant,
}

impl Server {
    async fn renewal(&mut self) -> Reply {
        self.renewals.recv().await.unwrap().1
    }
}

fn held(patience: Option<Duration>) -> (Guard, Server) {
    let (renewals, renewals_seen) = mpsc::unbounded_channel();
    let (releases, releases_seen) = mpsc::unbounded_channel();
    let clock = Clock::tokio();
    let grant = Grant::new(Lease::new("r", "h", 7, TTL), clock.now());
    let remote = Remote {
        renewals,
        releases,
        patience,
    };
    let server = Server {
        renewals: renewals_seen,
        releases: releases_seen,
        start: Instant::now(),
    };
    (Guard::start(grant, remote, clock), server)
}

#[tokio::test(start_paused = true)]
async fn it_renews_every_third_of_the_ttl_counted_from_each_send() {
    let (guard, mut server) = held(None);
    let mut events = guard.renewals();
    for round in 1..=5 {
        let reply = server.renewal().await;
        assert_eq!(server.start.elapsed(), TTL / 3 * round);
        advance(Duration::from_secs(1)).await;
        reply.send(Ok(Verdict::Renewed(TTL))).unwrap();
        let left = SAFE - Duration::from_secs(1);
        assert_eq!(events.next().await, Some(Renewal::Renewed(left)));
    }
    guard.release().await.unwrap();
    assert_eq!(
        events.collect::<Vec<_>>().await,
        [Renewal::Ended(Ended::Released)]
    );
    assert_eq!(server.releases.recv().await, Some(()));
    assert_eq!(server.releases.recv().await, None);
}

#[tokio::test(start_paused = true)]
async fn silence_loses_the_lease_before_its_ttl() {
    let (guard, mut server) = held(None);
    let mut unanswered = server.renewal().await;
    assert_eq!(guard.lost().await, Ended::Expired);
    assert_eq!(server.start.elapsed(), SAFE);
    unanswered.closed().await;
    assert_eq!(guard.check(), Err(Error::lost("r", Ended::Expired)));
}

#[tokio::test(start_paused = true)]
async fn errors_are_retried_and_a_refusal_ends_it_at_once() {
    let (guard, mut server) = held(None);
    let mut events = guard.renewals();
    let down = Error::Unavailable("down".into());
    server.renewal().await.send(Err(down.clone())).unwrap();
    assert_eq!(events.next().await, Some(Renewal::Retrying(down)));
    assert!(guard.is_held());
    server.renewal().await.send(Ok(Verdict::Refused)).unwrap();
    assert_eq!(events.next().await, Some(Renewal::Ended(Ended::Refused)));
    assert!(server.start.elapsed() < TTL / 2);
    drop(guard);
    assert_eq!(server.releases.recv().await, None);
}

#[tokio::test(start_paused = true)]
async fn an_unanswered_attempt_gets_company_but_not_a_crowd() {
    let (guard, mut server) = held(Some(Duration::from_secs(1)));
    let mut attempts = Vec::new();
    for expected in 0..3 {
        let (attempt, reply) = server.renewals.recv().await.unwrap();
        assert_eq!(attempt, expected);
        attempts.push(reply);
    }
    advance(Duration::from_secs(2)).await;
    assert!(server.renewals.is_empty());
    attempts.remove(1).send(Ok(Verdict::Renewed(TTL))).unwrap();
    // The second attempt was sent at 4 s, and it is now 7 s.
    let left = SAFE - Duration::from_secs(3);
    assert_eq!(guard.renewals().next().await, Some(Renewal::Renewed(left)));
}

#[tokio::test(start_paused = true)]
async fn cancelling_is_immediate_and_a_late_reply_changes_nothing() {
    let (guard, mut server) = held(None);
    let reply = server.renewal().await;
    let events = guard.renewals();
    events.cancel();
    assert!(!guard.is_held());
    let _ = reply.send(Ok(Verdict::Renewed(TTL)));
    assert_eq!(
        events.collect::<Vec<_>>().await,
        [Renewal::Ended(Ended::Cancelled)]
    );
    drop(guard);
    assert_eq!(server.releases.recv().await, Some(()));
    assert!(server.renewals.recv().await.is_none());
}

#[tokio::test(start_paused = true)]
async fn abandoning_releases_nothing() {
    let (guard, mut server) = held(None);
    let lost = guard.lost();
    guard.abandon();
    assert_eq!(lost.await, Ended::Cancelled);
    assert_eq!(server.releases.recv().await, None);
}

#[tokio::test(start_paused = true)]
async fn work_that_was_paused_past_the_deadline_takes_no_further_step() {
    let (guard, _server) = held(None);
    let mut wrote = false;
    let work = async {
        advance(TTL).await;
        wrote = true;
    };
    assert_eq!(
        guard.protect(work).await,
        Err(Error::lost("r", Ended::Expired))
    );
    assert!(!wrote);
}
