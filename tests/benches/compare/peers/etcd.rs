//! etcd used directly, through its leader.

use async_trait::async_trait;
use etcd_client::{Client, Compare, CompareOp, Error, LockOptions, Txn, TxnOp};
use futures::future::join_all;
use leasegate::cli::bench::load::Worker;
use leasegate_tests::etcd::Etcd;

use crate::testbed::Testbed;

/// What each client does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    /// Grant, Lock, Unlock, revoke.
    OwnTtl,
    /// Grant, Lock, revoke: revoking deletes the lock's key too.
    OwnTtlNoUnlock,
    /// Lock and Unlock, on a lease that the client keeps.
    LongLived,
    /// The same, with all clients on one name.
    Contend,
    Get,
    /// Compare a key's revision and put a body of this size.
    Swap(usize),
}

impl Use {
    pub fn name(self) -> &'static str {
        match self {
            Self::OwnTtl => "etcd Lock, own TTL",
            Self::OwnTtlNoUnlock => "etcd Lock, own TTL, ended by revoke",
            Self::LongLived | Self::Contend => "etcd Lock, long-lived lease",
            Self::Get => "etcd get",
            Self::Swap(_) => "etcd, a transaction each",
        }
    }

    pub async fn workers(self, etcd: &Etcd, count: usize, connections: usize) -> Vec<Direct> {
        let leader = etcd.leader().await;
        let connections = join_all((0..connections).map(|_| etcd.client(leader))).await;
        let worker = async |index: usize| {
            let key = if self == Self::Contend {
                "peer/shared".into()
            } else {
                format!("peer/{index}")
            };
            let mut client = connections[index % connections.len()].clone();
            let (mut lease, mut revision) = (0, 0);
            match self {
                // It outlasts the run, so etcd is spared the keep-alives.
                Self::LongLived | Self::Contend => {
                    lease = client.lease_grant(3600, None).await.unwrap().id()
                }
                Self::Get | Self::Swap(_) => {
                    revision = client
                        .put(&*key, "holder", None)
                        .await
                        .unwrap()
                        .header()
                        .unwrap()
                        .revision()
                }
                Self::OwnTtl | Self::OwnTtlNoUnlock => {}
            }
            Direct {
                usage: self,
                client,
                key,
                lease,
                revision,
            }
        };
        join_all((0..count).map(worker)).await
    }

    /// Records its operations a second, unless the peers are left out. Each try has a new etcd of
    /// so many members, since the history that another subject left would slow it.
    pub async fn rate(self, testbed: &Testbed, metric: &str, members: usize) {
        let (options, mut best) = (&testbed.options, 0.0_f64);
        if !testbed.peers() {
            return;
        }
        for connections in &options.etcd_connections {
            let etcd = Etcd::start(members).await;
            let workers = self.workers(&etcd, options.clients, *connections).await;
            let tally = testbed.load(self.name(), workers, options.warm_up).await;
            best = best.max(tally.rate());
        }
        testbed.record(metric, self.name(), best);
    }
}

pub struct Direct {
    usage: Use,
    client: Client,
    key: String,
    lease: i64,
    revision: i64,
}

impl Direct {
    async fn lock(&mut self, lease: i64) -> Result<(), Error> {
        let locked = self
            .client
            .lock(&*self.key, Some(LockOptions::new().with_lease(lease)))
            .await?;
        if self.usage != Use::OwnTtlNoUnlock {
            self.client.unlock(locked.key()).await?;
        }
        Ok(())
    }

    async fn confirmed(&mut self) -> Result<bool, Error> {
        match self.usage {
            Use::OwnTtl | Use::OwnTtlNoUnlock => {
                let lease = self.client.lease_grant(10, None).await?.id();
                self.lock(lease).await?;
                self.client.lease_revoke(lease).await.map(|_| true)
            }
            Use::LongLived | Use::Contend => self.lock(self.lease).await.map(|()| true),
            Use::Get => Ok(self.client.get(&*self.key, None).await?.count() == 1),
            Use::Swap(size) => {
                let unchanged = Compare::mod_revision(&*self.key, CompareOp::Equal, self.revision);
                let txn = Txn::new().when([unchanged]).and_then([TxnOp::put(
                    &*self.key,
                    vec![b'x'; size],
                    None,
                )]);
                let swapped = self.client.txn(txn).await?;
                self.revision = swapped.header().map_or(0, |header| header.revision());
                Ok(swapped.succeeded())
            }
        }
    }
}

#[async_trait]
impl Worker for Direct {
    async fn once(&mut self) -> Result<(), String> {
        let confirmed = self.confirmed().await.map_err(|error| error.to_string())?;
        confirmed
            .then_some(())
            .ok_or_else(|| format!("{} was not as expected", self.key))
    }
}
