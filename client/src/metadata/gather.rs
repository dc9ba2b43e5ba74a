//! Sends the small alters that begin at one moment in one call. A call costs more than an alter.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::future::join_all;
use leasegate_proto::v1::metadata_service_client::MetadataServiceClient;
use leasegate_proto::v1::{AlterEachRequest, AlterOutcome, AlterRequest};
use leasegate_proto::{ERROR_DOMAIN, MAX_ALTERS};
use tokio::sync::oneshot;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use super::wire::{Call, Reply, timed};
use crate::trace;
use crate::transport::Channel;

/// A full call of these stays within a sidecar's limit of 2 MiB.
const SMALL: usize = 16 << 10;

type Answer = Result<Reply, Status>;
/// With `None`, the alter was not made, and its caller sends it alone.
type Waiting = (AlterRequest, oneshot::Sender<Option<Answer>>);

/// For one connection.
pub(crate) struct Gatherer {
    channel: Channel,
    waiting: Mutex<Vec<Waiting>>,
    /// Whether the sidecar is too old to have AlterEach.
    is_unserved: AtomicBool,
}

impl Gatherer {
    pub fn new(channel: Channel) -> Arc<Self> {
        Arc::new(Self {
            channel,
            waiting: Mutex::default(),
            is_unserved: AtomicBool::new(false),
        })
    }

    fn waiting(&self) -> MutexGuard<'_, Vec<Waiting>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn call(self: Arc<Self>, call: Call) -> Answer {
        // A call belongs to one trace only.
        if let Call::Alter(alter) = &call
            && size(alter) <= SMALL
            && !self.is_unserved.load(Ordering::Relaxed)
            && trace::traceparent(&tracing::Span::current()).is_empty()
        {
            let stopped = |_| Some(Err(Status::unknown("the runtime is stopping")));
            if let Some(answer) = self.join(alter.clone()).await.unwrap_or_else(stopped) {
                return answer;
            }
        }
        call.over(self.channel.clone()).await
    }

    /// Nothing waits for company: it is whoever has come by the time that the task runs.
    fn join(self: &Arc<Self>, alter: AlterRequest) -> oneshot::Receiver<Option<Answer>> {
        let (caller, answer) = oneshot::channel();
        let mut waiting = self.waiting();
        waiting.push((alter, caller));
        if waiting.len() == 1 {
            drop(waiting);
            tokio::spawn(Round(Some(self.clone())).send_all());
        }
        answer
    }

    async fn send(&self, group: Vec<Waiting>) {
        let (alters, callers): (Vec<_>, Vec<_>) = group.into_iter().unzip();
        let answers = match alters.len() {
            1 => vec![None],
            _ => self.alter_each(alters).await,
        };
        for (caller, answer) in callers.into_iter().zip(answers) {
            let _ = caller.send(answer);
        }
    }

    async fn alter_each(&self, alters: Vec<AlterRequest>) -> Vec<Option<Answer>> {
        let count = alters.len();
        let mut grpc = MetadataServiceClient::new(self.channel.clone());
        let sent = grpc.alter_each(timed(AlterEachRequest { alters })).await;
        let for_all = match sent.map(|it| it.into_inner().outcomes) {
            Ok(outcomes) if outcomes.len() == count => {
                return outcomes.into_iter().map(answer).map(Some).collect();
            }
            Ok(_) => Some(Err(Status::unknown("the reply does not match the call"))),
            Err(status) if status.code() == Code::Unimplemented => {
                self.is_unserved.store(true, Ordering::Relaxed);
                None
            }
            // That may be for one of them only.
            Err(status) if status.code() == Code::PermissionDenied => None,
            Err(status) => Some(Err(status)),
        };
        vec![for_all; count]
    }
}

/// The task that is to send those who wait. If its runtime ends first, it empties the list, or no
/// later alter would start another.
struct Round(Option<Arc<Gatherer>>);

impl Round {
    async fn send_all(mut self) {
        // Tokio runs a new task ahead of those that are ready, which may have alters too.
        tokio::task::yield_now().await;
        let Some(gatherer) = self.0.take() else {
            return;
        };
        let all = std::mem::take(&mut *gatherer.waiting());
        let mut all = all.into_iter().filter(|(_, caller)| !caller.is_closed());
        let groups = std::iter::from_fn(|| {
            Some(Vec::from_iter(all.by_ref().take(MAX_ALTERS))).filter(|it| !it.is_empty())
        });
        join_all(groups.map(|group| gatherer.send(group))).await;
    }
}

impl Drop for Round {
    fn drop(&mut self) {
        let left = self.0.take().map(|it| std::mem::take(&mut *it.waiting()));
        for (_, caller) in left.unwrap_or_default() {
            let _ = caller.send(None);
        }
    }
}

/// At least what it takes on the wire, but for a few bytes.
fn size(alter: &AlterRequest) -> usize {
    let path = alter
        .path
        .iter()
        .map(|it| it.kind.len() + it.name.len() + 12);
    path.sum::<usize>() + alter.id.len() + alter.body.len() + alter.request_id.len()
}

/// What Alter would have answered.
fn answer(outcome: AlterOutcome) -> Answer {
    if outcome.code == 0 {
        return Ok(Reply::Entity(outcome.entity));
    }
    let details = ErrorDetails::with_error_info(outcome.reason, ERROR_DOMAIN, []);
    Err(Status::with_error_details(
        outcome.code.into(),
        outcome.message,
        details,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transport::{Dialer, Security};

    #[test]
    fn a_runtime_that_ends_leaves_nobody_waiting() {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .build()
            .unwrap();
        let entered = runtime.enter();
        let dialer = Dialer::new("127.0.0.1:1", &Security::default()).unwrap();
        let gatherer = Gatherer::new(dialer.dial());
        let mut answer = gatherer.join(AlterRequest::default());
        drop(entered);
        drop(runtime);
        assert!(matches!(answer.try_recv(), Ok(None)) && gatherer.waiting().is_empty());
    }
}
