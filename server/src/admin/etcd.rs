//! A plain connection to etcd. A sidecar's store would not do: it batches writes into one revision,
//! and stops at the mark that these commands set.

use std::time::Duration;

use etcd_client::{Client, CompactionOptions, GetOptions, KvClient, ResponseHeader};
use futures::stream::{self, StreamExt, TryStreamExt};

use super::{Error, Progress};
use crate::store::{
    Connection, EtcdConfig, FORMAT, FORMAT_KEY, KeyRange, RAISE_KEY, Report, Revision, Stamp, Work,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A defragmentation rewrites the whole database.
const CALL_TIMEOUT: Duration = Duration::from_secs(300);
const DENIED: &str = "permission denied";
const PAGE: i64 = 1000;
const WRITES_AT_ONCE: usize = 256;
const WRITES_A_ROUND: Revision = 50_000;
/// About 100 MB of history, against a default quota of 2 GiB.
const MOST_UNCOMPACTED: Revision = 1_000_000;

/// The format key, as it was read.
pub(super) struct Found {
    /// `None` if no sidecar has used the prefix.
    pub stamp: Option<Stamp>,
    pub written: Revision,
    pub read: Revision,
}

impl Found {
    pub fn format(&self) -> i64 {
        self.stamp.map_or(FORMAT, |stamp| stamp.format)
    }

    pub fn unfinished(&self) -> Option<Work> {
        self.stamp?.unfinished
    }
}

pub struct Cluster {
    pub(super) prefix: String,
    /// Each endpoint, with its connection or why it has none.
    pub(super) members: Vec<(String, Result<Connection, String>)>,
    /// Of a member that has a quorum behind it.
    pub(super) client: Client,
}

pub(super) async fn ask<T>(
    call: impl Future<Output = Result<T, etcd_client::Error>>,
) -> Result<T, Error> {
    within(CALL_TIMEOUT, call).await.map_err(|cause| {
        let hint = match &cause {
            _ if cause.contains("database space exceeded") => {
                "; `leasegate admin reclaim` makes room"
            }
            _ if cause.contains(DENIED) => "; this takes etcd's root user",
            _ => "",
        };
        Error::Failed(format!("etcd: {cause}{hint}"))
    })
}

async fn within<T>(
    limit: Duration,
    call: impl Future<Output = Result<T, etcd_client::Error>>,
) -> Result<T, String> {
    match tokio::time::timeout(limit, call).await {
        Ok(answer) => answer.map_err(crate::store::describe_etcd_error),
        Err(_) => Err(format!("no answer within {limit:?}")),
    }
}

pub(super) fn revision(header: Option<&ResponseHeader>) -> Result<Revision, Error> {
    let headless = || Error::Failed("etcd's answer has no header".into());
    header.map(ResponseHeader::revision).ok_or_else(headless)
}

impl Cluster {
    pub async fn connect(config: &EtcdConfig) -> Result<Self, Error> {
        let prefix = config.full_prefix()?;
        let key = &format!("{prefix}{FORMAT_KEY}");
        let reach = config.members()?.into_iter().map(async |member| {
            let connect = async {
                let mut connection = member.connect(None).await?;
                match connection.client.get(key.as_str(), None).await {
                    Err(error) if error.to_string().contains("learner") => Ok((connection, false)),
                    read => read.map(|_| (connection, true)),
                }
            };
            (member.url.clone(), within(CONNECT_TIMEOUT, connect).await)
        });
        let members = futures::future::join_all(reach).await;
        let mut reached = members.iter().filter_map(|(_, it)| it.as_ref().ok());
        let client = reached.find_map(|(it, serves)| serves.then(|| it.client.clone()));
        let members = Vec::from_iter(
            members
                .into_iter()
                .map(|(url, it)| (url, it.map(|it| it.0))),
        );
        let Some(client) = client else {
            let each = (members.into_iter())
                .map(|(url, it)| url + ": " + &it.err().unwrap_or("it is a learner".into()));
            let each = each.collect::<Vec<_>>().join("; ");
            let hint = match &each {
                it if it.contains("user name is empty") => "; give --etcd-user and its password",
                it if it.contains(DENIED) => "; this user may not read under --etcd-prefix",
                _ => "",
            };
            return Err(Error::Failed(format!(
                "no etcd member can serve ({each}){hint}"
            )));
        };
        Ok(Self {
            prefix,
            members,
            client,
        })
    }

    pub(super) fn kv(&self) -> KvClient {
        let kv = self.client.kv_client();
        kv.max_decoding_message_size(usize::MAX)
    }

    pub(super) fn key(&self, key: impl AsRef<[u8]>) -> Vec<u8> {
        [self.prefix.as_bytes(), key.as_ref()].concat()
    }

    pub async fn revision(&self) -> Result<Revision, Error> {
        let read = ask(self.kv().get(self.key(FORMAT_KEY), None)).await?;
        revision(read.header())
    }

    /// What the format key holds, whether or not this Leasegate knows it.
    pub async fn format(&self) -> Result<Option<String>, Error> {
        let read = ask(self.kv().get(self.key(FORMAT_KEY), None)).await?;
        let stamp = read.kvs().first().map(|entry| Stamp::parse(entry.value()));
        Ok(stamp.map(|stamp| stamp.map_or_else(|found| found, |stamp| stamp.to_string())))
    }

    /// Refuses data of an unknown format.
    pub(super) async fn stamp(&self) -> Result<Found, Error> {
        let read = ask(self.kv().get(self.key(FORMAT_KEY), None)).await?;
        let entry = read.kvs().first();
        let stamp = entry.map(|entry| Stamp::parse(entry.value())).transpose();
        let stamp = stamp.map_err(|found| {
            Error::Refused(format!(
                "etcd holds data of format {found}, which needs a newer Leasegate"
            ))
        })?;
        Ok(Found {
            stamp,
            written: entry.map_or(0, |entry| entry.mod_revision()),
            read: revision(read.header())?,
        })
    }

    /// Each endpoint, with its status or why it gave none.
    pub(crate) async fn statuses(&self) -> Vec<(&str, Result<Report, String>)> {
        let each = self.members.iter().map(|(url, connection)| async move {
            let status = async {
                let report = connection.as_ref().map_err(String::clone)?.report();
                let report = tokio::time::timeout(CONNECT_TIMEOUT, report).await;
                let report = report.map_err(|_| format!("no answer within {CONNECT_TIMEOUT:?}"))?;
                report.map_err(|fault| fault.to_string())
            };
            (url.as_str(), status.await)
        });
        futures::future::join_all(each).await
    }

    /// Whether nothing but the format's key lies under the prefix.
    pub(super) async fn is_empty(&self) -> Result<bool, Error> {
        let options = GetOptions::new().with_prefix().with_limit(2);
        let read = ask(self.kv().get(self.key(""), Some(options.with_keys_only()))).await?;
        Ok(read.kvs().iter().all(|it| it.key() == self.key(FORMAT_KEY)))
    }

    pub(super) async fn scan(
        &self,
        mut range: KeyRange,
        mut visit: impl FnMut(&[u8], &[u8]),
    ) -> Result<(), Error> {
        loop {
            let options = GetOptions::new().with_range(self.key(&range.end));
            let (start, options) = (self.key(&range.start), options.with_limit(PAGE));
            let read = ask(self.kv().get(start, Some(options))).await?;
            for entry in read.kvs() {
                let key = &entry.key()[self.prefix.len()..];
                visit(key, entry.value());
                range = range.after(key);
            }
            if !read.more() {
                return Ok(());
            }
        }
    }

    /// Fails if etcd takes no writes. It leaves nothing behind.
    pub(super) async fn try_write(&self) -> Result<(), Error> {
        ask(self.kv().put(self.key(RAISE_KEY), "", None)).await?;
        ask(self.kv().delete(self.key(RAISE_KEY), None)).await?;
        Ok(())
    }

    /// Returns once the space is free.
    pub(super) async fn compact(&self, revision: Revision) -> Result<(), Error> {
        let options = CompactionOptions::new().with_physical();
        match ask(self.kv().compact(revision, Some(options))).await {
            Err(error) if error.to_string().contains("has been compacted") => Ok(()),
            compacted => compacted.map(drop),
        }
    }

    /// Whether a raise will compact. It refuses one that could fill etcd, before anything is changed.
    pub(super) async fn plan_raise(
        &self,
        target: Revision,
        compact: bool,
        progress: Progress,
    ) -> Result<bool, Error> {
        let writes = target - self.revision().await?;
        // There is nothing to forget before revision 1, so this only asks whether the user may.
        let is_denied = compact
            && match self.compact(1).await {
                Err(error) if error.to_string().contains(DENIED) => true,
                asked => asked.map(|()| false)?,
            };
        let remedy = match (compact, is_denied) {
            (true, false) => return Ok(true),
            (true, true) => "run this as etcd's root user, who alone may compact",
            (false, _) => "give --compact, which forgets the history of all of this etcd's users",
        };
        if writes > MOST_UNCOMPACTED {
            return Err(Error::Refused(format!(
                "raising etcd's revision to {target} takes {writes} writes, whose history could \
                 fill it: {remedy}"
            )));
        }
        if is_denied {
            progress("this etcd user may not compact, and so small a raise does not need to");
        }
        Ok(false)
    }

    /// A running etcd's revision rises by one with each write, and in no other way.
    pub(super) async fn raise(
        &self,
        target: Revision,
        compact: bool,
        progress: Progress,
    ) -> Result<(), Error> {
        loop {
            let reached = self.revision().await?;
            if reached >= target {
                return Ok(());
            }
            progress(&format!("raising etcd's revision: {reached} of {target}"));
            if compact {
                self.compact(reached).await?;
            }
            let write = async |_| ask(self.kv().put(self.key(RAISE_KEY), "", None)).await;
            let writes = stream::iter(0..WRITES_A_ROUND.min(target - reached)).map(write);
            let writes = writes.buffer_unordered(WRITES_AT_ONCE);
            writes.try_for_each(async |_| Ok(())).await?;
        }
    }
}
