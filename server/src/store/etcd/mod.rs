//! The etcd backend.

mod bar;
mod cluster;
mod config;
mod failover;
mod fault;
mod member;
mod report;
mod stamp;
mod watch;
mod wire;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use etcd_client::TxnResponse;
use tokio_util::task::AbortOnDropHandle;

use super::{
    Backend, Changes, FORMAT, KeyRange, Limits, OpenError, Page, Revision, Stopped, StoreError,
    StoreStatus, Txn, TxnResult,
};
use cluster::{Cluster, Effect, State, Stop};
pub use config::{DEFAULT_PREFIX, EtcdConfig};
use fault::{Fault, NO_SPACE};
pub(crate) use member::Connection;
pub(crate) use report::{Report, version_trouble};
pub use stamp::{FORMAT_KEY, Stamp, Work};
use wire::{Form, Wire};

/// The cause of a failed call, for people.
pub fn describe_etcd_error(error: etcd_client::Error) -> String {
    match Fault::from(error) {
        Fault::NoSpace => "database space exceeded".into(),
        Fault::Final(StoreError::Compacted) => "that revision has been compacted".into(),
        fault => fault.to_string(),
    }
}

pub struct Etcd {
    link: Arc<Link>,
    /// Set from a refusal for lack of space until there is space again.
    full: AtomicBool,
    /// What was last said about the member in use.
    warned: tokio::sync::Mutex<Option<String>>,
}

/// Watches share it, so they outlive the store.
struct Link {
    cluster: Arc<Cluster>,
    _supervisor: AbortOnDropHandle<()>,
}

impl Etcd {
    /// Waits until a member has answered, or each has failed once.
    pub async fn open(config: EtcdConfig) -> Result<Self, OpenError> {
        let (prefix, members) = (config.full_prefix()?, config.members()?);
        let place = format!("etcd, under {prefix:?},");
        let cluster = Arc::new(Cluster::new(Wire { prefix }, failover::searching(&members)));
        let supervisor = tokio::spawn(failover::supervise(cluster.clone(), members));
        let link = Arc::new(Link {
            cluster,
            _supervisor: AbortOnDropHandle::new(supervisor),
        });
        let mut states = link.cluster.state.subscribe();
        let tried = states.wait_for(|state| match state {
            State::Searching { faults, .. } => faults.iter().all(|(_, fault)| fault.is_some()),
            _ => true,
        });
        match tried.await.as_deref() {
            Ok(State::Stopped(Stop::Format(found))) => {
                let found = found.clone();
                return Err(OpenError::Format { place, found });
            }
            Ok(State::Stopped(reason)) => return Err(OpenError::Etcd(reason.to_string())),
            Ok(State::Searching { faults, .. }) => {
                let why = cluster::describe(faults);
                if faults
                    .iter()
                    .any(|(_, f)| matches!(f, Some(Fault::Denied(_))))
                {
                    return Err(OpenError::Etcd(why));
                }
                tracing::warn!("{why}; nothing is granted until one can");
            }
            _ => {}
        }
        let full = AtomicBool::new(false);
        let warned = Default::default();
        Ok(Self { link, full, warned })
    }

    fn wire(&self) -> &Wire {
        &self.link.cluster.wire
    }

    async fn send(
        &self,
        effect: Effect,
        request: impl Fn() -> etcd_client::Txn + Sync,
    ) -> Result<TxnResponse, Fault> {
        let (cluster, request) = (&self.link.cluster, &request);
        let call = cluster.call(effect, |session| async move {
            let floor = cluster.floor();
            let response = session.kv().txn(request()).await?;
            cluster.vet(response.header(), floor)?;
            Ok(response)
        });
        call.await
    }

    async fn write(&self, batch: &[Txn], form: Form) -> Result<TxnResponse, StoreError> {
        if self.full.load(Ordering::Relaxed) {
            // Asking first, with a request that changes nothing, gives a refusal beyond doubt.
            let needs_space = batch.iter().any(Txn::has_put);
            let trial = || self.wire().envelope(Vec::new(), needs_space);
            let cluster = &self.link.cluster;
            let trial = cluster.call(Effect::Repeatable, |session| async move {
                Ok(session.kv().txn(trial()).await?)
            });
            trial.await?;
            self.full.fetch_and(!needs_space, Ordering::Relaxed);
        }
        let before = self.link.cluster.floor();
        let request = || self.wire().request(batch, form);
        match self.send(Effect::Write, request).await {
            Err(Fault::NoSpace) => {
                self.full.store(true, Ordering::Relaxed);
                match self.range(KeyRange::prefix(FORMAT_KEY), 1, None).await {
                    Ok(page) if page.revision == before => Err(Fault::NoSpace.into()),
                    _ => Err(StoreError::Unknown(NO_SPACE.into())),
                }
            }
            outcome => Ok(outcome?),
        }
    }
}

/// Not for a write that met [`Fault::NoSpace`].
impl From<Fault> for StoreError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::NotApplied(why) => Self::Unavailable(why),
            Fault::InDoubt(why) => Self::Unknown(why),
            Fault::NoSpace => Self::Full(NO_SPACE.into()),
            Fault::Denied(why) => Self::Unavailable(format!("etcd denies this sidecar: {why}")),
            Fault::Final(error) => error,
        }
    }
}

#[async_trait]
impl Backend for Etcd {
    fn limits(&self) -> Limits {
        Limits::ETCD
    }

    async fn commit(&self, batch: Arc<[Txn]>) -> Result<Vec<TxnResult>, StoreError> {
        let form = Form::of(&batch);
        let response = if batch.iter().all(Txn::is_read_only) {
            let request = || self.wire().request(&batch, form);
            self.send(Effect::Repeatable, request).await?
        } else {
            self.write(&batch, form).await?
        };
        let results = self.wire().results(&batch, form, &response);
        results.ok_or_else(|| StoreError::Unknown("etcd's answer does not fit the request".into()))
    }

    async fn range(
        &self,
        range: KeyRange,
        limit: usize,
        at: Option<Revision>,
    ) -> Result<Page, StoreError> {
        let (cluster, wire, range) = (&self.link.cluster, self.wire(), &range);
        let call = cluster.call(Effect::Repeatable, |session| async move {
            let options = wire.range(range, limit).with_revision(at.unwrap_or(0));
            let floor = cluster.floor();
            let mut read = session
                .kv()
                .get(wire.key(&range.start), Some(options))
                .await?;
            cluster.vet(read.header(), floor)?;
            Ok(Page {
                more: read.more(),
                revision: at.unwrap_or(read.header().map_or(0, |header| header.revision())),
                entries: read.take_kvs().into_iter().map(|e| wire.entry(e)).collect(),
            })
        });
        Ok(call.await?)
    }

    fn watch(&self, range: KeyRange, from: Revision) -> Changes {
        watch::watch(self.link.clone(), range, from)
    }

    async fn format(&self) -> Result<i64, StoreError> {
        let cluster = &self.link.cluster;
        if cluster.known_format() == Some(FORMAT) {
            return Ok(FORMAT);
        }
        let call = cluster.call(Effect::Repeatable, |session| async move {
            Ok(failover::probe(cluster, &session.connection.client)
                .await?
                .format)
        });
        Ok(call.await?)
    }

    /// The size is that of the member in use.
    async fn status(&self) -> Result<StoreStatus, StoreError> {
        let cluster = &self.link.cluster;
        let call = cluster.call(Effect::Repeatable, |session| async move {
            failover::probe(cluster, &session.connection.client).await?;
            match session.connection.report().await {
                Err(Fault::Denied(why)) => Ok(Err(why)),
                report => report.map(Ok),
            }
        });
        let report = call.await?;
        let warning = match &report {
            Ok(report) => version_trouble(&report.version),
            Err(why) => Some(format!(
                "etcd shows this sidecar neither its status ({why}) nor its /metrics, so its size \
                 is not known, and metadata can fill it"
            )),
        };
        let before = std::mem::replace(&mut *self.warned.lock().await, warning.clone());
        if let Some(warning) = warning.filter(|it| Some(it) != before.as_ref()) {
            tracing::warn!("{warning}");
        }
        let report = report.unwrap_or_default();
        Ok(StoreStatus {
            revision: cluster.floor(),
            size_bytes: report.size_bytes,
            used_bytes: Some(report.used_bytes).filter(|bytes| *bytes > 0),
            quota_bytes: report.quota_bytes,
            alarms: report.alarms,
        })
    }

    fn stopped(&self) -> Option<Stopped> {
        let cluster = &self.link.cluster;
        let State::Stopped(reason) = &*cluster.state.borrow() else {
            return None;
        };
        Some(Stopped {
            reason: reason.to_string(),
            restart_is_safe: cluster.restart_is_safe.load(Ordering::Relaxed),
        })
    }

    async fn compact(&self, revision: Revision) -> Result<(), StoreError> {
        let call = self
            .link
            .cluster
            .call(Effect::Repeatable, |session| async move {
                Ok(session.kv().compact(revision, None).await?)
            });
        match call.await {
            Ok(_) | Err(Fault::Final(StoreError::Compacted)) => Ok(()),
            Err(Fault::Denied(_)) => Err(StoreError::Rejected(
                "etcd lets only its root user compact: start etcd with --auto-compaction-retention instead".into(),
            )),
            Err(fault) => Err(fault.into()),
        }
    }
}
