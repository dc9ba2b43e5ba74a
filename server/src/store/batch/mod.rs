//! Merges concurrent transactions into batches. `queue` has the rules; this is their driver.

mod backlog;
mod claims;
mod lane;
mod pace;
mod queue;
mod shape;
mod shares;
#[cfg(test)]
mod tests;

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::{OptionFuture, join_all};
use futures::stream::{FuturesUnordered, StreamExt};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, MissedTickBehavior};

use super::{
    Backend, BatchObserver, BatchReport, Caller, Changes, KeyRange, Op, Page, RAISE_KEY, Revision,
    SharedStore, Store, StoreError, StoreStatus, Txn, TxnResult,
};
use backlog::Entry;
use queue::{Batch, Queue, Waiting};

/// Backends keep shorter deadlines where they can. This one is for a disk that hangs.
const BACKEND_TIMEOUT: Duration = Duration::from_secs(10);
const SWEEP_INTERVAL: Duration = Duration::from_millis(100);

type Outcome = Result<TxnResult, StoreError>;
type Reply = oneshot::Sender<Outcome>;

impl Waiting for Reply {
    fn is_gone(&self) -> bool {
        self.is_closed()
    }
}

/// The [`Store`] over a [`Backend`].
pub struct Batcher {
    link: Arc<Link>,
    /// The driver empties this at once, into queues that are bounded.
    arrivals: mpsc::UnboundedSender<Entry<Reply>>,
}

struct Link {
    backend: Arc<dyn Backend>,
    observer: OnceLock<BatchObserver>,
}

impl Batcher {
    /// Spawns the driver on the current runtime. It ends when the store is dropped.
    pub fn start(backend: Arc<dyn Backend>) -> SharedStore {
        let queue = Queue::new(backend.limits());
        let (arrivals, inbox) = mpsc::unbounded_channel();
        let link = Arc::new(Link {
            backend,
            observer: OnceLock::new(),
        });
        // Weak, so that dropping the store frees its data directory there and then.
        tokio::spawn(drive(queue, inbox, Arc::downgrade(&link)));
        Arc::new(Self { link, arrivals })
    }
}

#[async_trait]
impl Store for Batcher {
    async fn txn(&self, txn: Txn) -> Outcome {
        let (caller, answer) = oneshot::channel();
        let sender = Caller::current();
        let entry = Entry {
            cost: shape::measure(&txn)?,
            txn,
            expires: sender.expiry(),
            sender: sender.id,
            caller,
        };
        let stopped = "the sidecar is shutting down";
        if self.arrivals.send(entry).is_err() {
            return Err(StoreError::Unavailable(stopped.into()));
        }
        let outcome = answer.await;
        outcome.unwrap_or_else(|_| Err(StoreError::Unknown(stopped.into())))
    }

    async fn range(
        &self,
        range: KeyRange,
        limit: usize,
        at: Option<Revision>,
    ) -> Result<Page, StoreError> {
        if limit == 0 || at.is_some_and(|revision| revision < 1) {
            let why = "a range read needs a limit and a revision of at least 1";
            return Err(StoreError::Rejected(why.into()));
        }
        let read = self.link.backend.range(range, limit, at);
        let page = tokio::time::timeout(BACKEND_TIMEOUT, read).await;
        page.unwrap_or_else(|_| Err(StoreError::Unavailable(no_answer())))
    }

    fn watch(&self, range: KeyRange, from: Revision) -> Changes {
        self.link.backend.watch(range, from)
    }

    async fn format(&self) -> Result<i64, StoreError> {
        self.link.backend.format().await
    }

    async fn advance(&self, count: usize) {
        if self.link.backend.limits().in_flight > 1 {
            let write = Arc::from([Txn::of([Op::Put(RAISE_KEY.into(), Default::default())])]);
            join_all((0..count).map(|_| self.link.commit(Arc::clone(&write)))).await;
        }
    }

    async fn status(&self) -> Result<StoreStatus, StoreError> {
        self.link.backend.status().await
    }

    async fn compact(&self, revision: Revision) -> Result<(), StoreError> {
        self.link.backend.compact(revision).await
    }

    fn stopped(&self) -> Option<super::Stopped> {
        self.link.backend.stopped()
    }

    fn observe(&self, observer: BatchObserver) {
        let _ = self.link.observer.set(observer);
    }
}

async fn drive(
    mut queue: Queue<Reply>,
    mut inbox: mpsc::UnboundedReceiver<Entry<Reply>>,
    link: Weak<Link>,
) {
    let mut flights = FuturesUnordered::new();
    let mut arrived = Vec::new();
    let mut rest_ends = None;
    let mut sweep = tokio::time::interval(SWEEP_INTERVAL);
    sweep.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            biased;
            Some((id, took)) = flights.next() => {
                if let Some(rest) = queue.time(id, took) {
                    rest_ends = Some(Box::pin(tokio::time::sleep(rest)));
                }
                queue.finish(id);
            }
            Some(()) = OptionFuture::from(rest_ends.as_mut()) => {
                rest_ends = None;
                queue.end_rest();
            }
            _ = sweep.tick(), if !queue.is_empty() => {
                for caller in queue.expire(Instant::now()) {
                    let why = "the request waited too long for its turn and was not sent";
                    let _ = caller.send(Err(StoreError::Unavailable(why.into())));
                }
            }
            count = inbox.recv_many(&mut arrived, 1024) => {
                if count == 0 {
                    return;
                }
                for entry in arrived.drain(..) {
                    if let Err((caller, error)) = queue.push(entry) {
                        let _ = caller.send(Err(error));
                    }
                }
            }
        }
        while let Some(batch) = queue.pop() {
            let Some(link) = link.upgrade() else { return };
            let (id, sent) = (batch.id, Instant::now());
            flights.push(tokio::spawn(run(link, batch)).map(move |_| (id, sent.elapsed())));
        }
    }
}

async fn run(link: Arc<Link>, batch: Batch<Reply>) {
    let outcomes = link.settle(batch.txns).await;
    drop(link);
    for (caller, outcome) in batch.callers.into_iter().zip(outcomes) {
        let _ = caller.send(outcome);
    }
}

impl Link {
    /// Commits a batch. Parts of it are sent again only if surely nothing was written.
    async fn settle(&self, txns: Arc<[Txn]>) -> Vec<Outcome> {
        let error = match self.commit(txns.clone()).await {
            Ok(results) => return results.into_iter().map(Ok).collect(),
            Err(error) => error,
        };
        match &error {
            StoreError::Rejected(_) if txns.len() > 1 => {
                let (front, back) = txns.split_at(txns.len() / 2);
                let mut outcomes = Box::pin(self.settle(front.into())).await;
                outcomes.extend(Box::pin(self.settle(back.into())).await);
                outcomes
            }
            // Reads and deletes need no space.
            StoreError::Full(_) if mixes_puts_with_others(&txns) => {
                let others = txns.iter().filter(|txn| !txn.has_put()).cloned().collect();
                let mut others = Box::pin(self.settle(others)).await.into_iter();
                let outcome = |txn: &Txn| (!txn.has_put()).then(|| others.next()).flatten();
                let outcomes = txns.iter().map(outcome);
                outcomes
                    .map(|outcome| outcome.unwrap_or_else(|| Err(error.clone())))
                    .collect()
            }
            _ => {
                let outcome = |txn: &Txn| match &error {
                    StoreError::Unknown(why) if txn.is_read_only() => {
                        Err(StoreError::Unavailable(why.clone()))
                    }
                    _ => Err(error.clone()),
                };
                txns.iter().map(outcome).collect()
            }
        }
    }

    async fn commit(&self, txns: Arc<[Txn]>) -> Result<Vec<TxnResult>, StoreError> {
        let started = Instant::now();
        let commit = tokio::time::timeout(BACKEND_TIMEOUT, self.backend.commit(txns.clone()));
        let results = commit.await;
        let results = results.unwrap_or_else(|_| Err(StoreError::Unknown(no_answer())));
        if let Some(observer) = self.observer.get() {
            observer(BatchReport {
                transactions: txns.len(),
                read_only: txns.iter().all(Txn::is_read_only),
                latency: started.elapsed(),
                error: results.as_ref().err(),
            });
        }
        results
    }
}

fn mixes_puts_with_others(txns: &[Txn]) -> bool {
    txns.iter().any(Txn::has_put) && !txns.iter().all(Txn::has_put)
}

fn no_answer() -> String {
    format!("no answer within {BACKEND_TIMEOUT:?}")
}
