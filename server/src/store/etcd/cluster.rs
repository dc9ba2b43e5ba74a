//! Which member serves this sidecar now, and whether the cluster can still be trusted.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use etcd_client::{KvClient, ResponseHeader};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use super::fault::Fault;
use super::member::Connection;
use super::stamp::{Stamp, Work};
use super::wire::Wire;
use crate::store::{FORMAT, Revision, StoreError, UPGRADE_HINT};

/// Calls wait this far into an outage, which covers an election. After that they fail at once.
const PATIENCE: Duration = Duration::from_secs(3);
const CALL_TIMEOUT: Duration = Duration::from_secs(4);
/// What a call still gets once its member or that member's leader has been replaced.
const GRACE: Duration = Duration::from_millis(250);
pub const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// The use of one member, for as long as it answers under one leader.
pub struct Session {
    pub url: String,
    pub connection: Arc<Connection>,
    pub term: u64,
    pub ended: CancellationToken,
    /// Asks for the member to be probed now.
    pub doubt: Notify,
}

impl Session {
    pub fn kv(&self) -> KvClient {
        (self.connection.client)
            .kv_client()
            .max_decoding_message_size(usize::MAX)
    }
}

#[derive(Clone)]
pub enum State {
    Serving(Arc<Session>),
    Searching {
        since: Instant,
        /// For each member, why its last probe failed.
        faults: Vec<(String, Option<Fault>)>,
    },
    /// For good: only a restart helps.
    Stopped(Stop),
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum Stop {
    #[error(
        "etcd's revision fell from {from} to {to}, so it was restored or replaced and fencing \
         numbers could repeat: follow the restore runbook, then restart this sidecar"
    )]
    RevisionFell { from: Revision, to: Revision },
    #[error(
        "etcd's cluster id changed from {from:x} to {to:x}, so it was restored or the endpoints \
         belong to different clusters: put that right, then restart this sidecar"
    )]
    OtherCluster { from: u64, to: u64 },
    #[error("etcd holds data of format {0}, which needs a newer Leasegate")]
    Format(String),
    #[error(
        "etcd's format fell from {from} to {to}, so it was restored or changed by hand: follow \
         the restore runbook, then restart this sidecar"
    )]
    FormatFell { from: i64, to: i64 },
    #[error(
        "this etcd is marked as waiting for `leasegate admin {0}`: start this sidecar again once \
         that command has run to its end"
    )]
    Unfinished(Work),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// It does no harm to run it twice.
    Repeatable,
    Write,
}

pub struct Cluster {
    pub wire: Wire,
    pub state: watch::Sender<State>,
    highest_revision: AtomicI64,
    /// 0 until etcd has answered.
    highest_format: AtomicI64,
    id: OnceLock<u64>,
    /// Set once it has stopped, and a new process would do no harm.
    pub restart_is_safe: AtomicBool,
}

impl Cluster {
    pub fn new(wire: Wire, state: State) -> Self {
        Self {
            wire,
            state: watch::Sender::new(state),
            highest_revision: AtomicI64::new(0),
            highest_format: AtomicI64::new(0),
            id: OnceLock::new(),
            restart_is_safe: AtomicBool::new(false),
        }
    }

    /// No linearizable request that starts now may be answered with a lower revision.
    pub fn floor(&self) -> Revision {
        self.highest_revision.load(Ordering::SeqCst)
    }

    pub fn saw(&self, revision: Revision) {
        self.highest_revision.fetch_max(revision, Ordering::SeqCst);
    }

    /// Checks the answer to a linearizable request that started at `floor`.
    pub fn vet(&self, header: Option<&ResponseHeader>, floor: Revision) -> Result<(), Fault> {
        let header = header.ok_or_else(|| Fault::InDoubt("the answer has no header".into()))?;
        let (revision, id) = (header.revision(), header.cluster_id());
        let known_id = *self.id.get_or_init(|| id);
        if revision < floor {
            return Err(self.stop(Stop::RevisionFell {
                from: floor,
                to: revision,
            }));
        }
        if id != known_id {
            return Err(self.stop(Stop::OtherCluster {
                from: known_id,
                to: id,
            }));
        }
        self.saw(revision);
        Ok(())
    }

    pub fn has_id(&self, id: u64) -> bool {
        self.id.get() == Some(&id)
    }

    pub fn known_format(&self) -> Option<i64> {
        Some(self.highest_format.load(Ordering::SeqCst)).filter(|format| *format > 0)
    }

    /// Checks the format key's value, from a read that started when `known` was known.
    pub fn vet_format(&self, value: &[u8], known: Option<i64>) -> Result<i64, Fault> {
        let stamp = Stamp::parse(value).map_err(|found| self.stop(Stop::Format(found)))?;
        let format = stamp.format;
        if let Some(work) = stamp.unfinished {
            return Err(self.stop(Stop::Unfinished(work)));
        }
        if let Some(from) = known.filter(|known| *known > format) {
            return Err(self.stop(Stop::FormatFell { from, to: format }));
        }
        match self.highest_format.fetch_max(format, Ordering::SeqCst) {
            0 if format < FORMAT => tracing::info!("{UPGRADE_HINT}"),
            1 if format > 1 => tracing::info!("the store has been upgraded to format {format}"),
            _ => {}
        }
        Ok(format)
    }

    pub fn stop(&self, reason: Stop) -> Fault {
        let fault = Fault::InDoubt(reason.to_string());
        if self.enter(State::Stopped(reason)) {
            tracing::error!(reason = %fault, "stopped serving");
        }
        fault
    }

    /// Changes the state, unless the sidecar has stopped.
    pub fn enter(&self, next: State) -> bool {
        self.state.send_if_modified(|state| {
            let running = !matches!(state, State::Stopped(_));
            if running {
                *state = next;
            }
            running
        })
    }

    pub fn is_stopped(&self) -> bool {
        matches!(*self.state.borrow(), State::Stopped(_))
    }

    /// The member to use, or why there is none.
    pub async fn session(&self) -> Result<Arc<Session>, StoreError> {
        let mut states = self.state.subscribe();
        loop {
            let (since, faults) = match states.borrow_and_update().clone() {
                State::Serving(session) => return Ok(session),
                State::Stopped(reason) => return Err(StoreError::Unavailable(reason.to_string())),
                State::Searching { since, faults } => (since, faults),
            };
            if timeout_at(since + PATIENCE, states.changed())
                .await
                .is_err()
            {
                return Err(StoreError::Unavailable(describe(&faults)));
            }
        }
    }

    /// Makes a request, and makes it again only where that cannot apply a write twice.
    pub async fn call<T, F>(
        &self,
        effect: Effect,
        request: impl Fn(Arc<Session>) -> F,
    ) -> Result<T, Fault>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        let last_try = Instant::now() + PATIENCE;
        loop {
            let session = self.session().await.map_err(Fault::Final)?;
            let replaced = async {
                session.ended.cancelled().await;
                sleep(GRACE).await;
            };
            let outcome = tokio::select! {
                biased;
                outcome = request(session.clone()) => outcome,
                () = replaced => Err(Fault::InDoubt("it or its leader was lost".into())),
                () = sleep(CALL_TIMEOUT) => {
                    Err(Fault::InDoubt(format!("no answer within {CALL_TIMEOUT:?}")))
                }
            };
            let (why, in_doubt) = match outcome {
                Err(Fault::NotApplied(why)) => (why, false),
                // Authentication was turned on, or the password changed: a new login may pass.
                Err(Fault::Denied(why)) if !why.contains("permission denied") => (why, false),
                Err(Fault::InDoubt(why)) => (why, effect == Effect::Write),
                settled => return settled,
            };
            session.doubt.notify_one();
            let why = format!("etcd at {}: {why}", session.url);
            if in_doubt {
                return Err(Fault::InDoubt(why));
            }
            if Instant::now() >= last_try {
                return Err(Fault::NotApplied(why));
            }
            sleep(RETRY_PAUSE).await;
        }
    }
}

pub fn describe(faults: &[(String, Option<Fault>)]) -> String {
    let each = faults.iter().map(|(url, fault)| match fault {
        Some(fault) => format!("{url}: {fault}"),
        None => format!("{url}: no answer yet"),
    });
    let each = each.collect::<Vec<_>>().join("; ");
    format!("no etcd member can serve ({each})")
}
