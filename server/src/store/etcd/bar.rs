//! Keeps every sidecar off an etcd whose revision has fallen, until its restore has been finished.
//!
//! A new process cannot tell that the revision fell. Without this, a restart would issue old tokens.

use std::time::Duration;

use etcd_client::{Compare, CompareOp, Txn, TxnOp};
use tokio::time::{sleep, timeout};

use super::cluster::Cluster;
use super::fault::Fault;
use super::member::Member;
use super::stamp::{Stamp, Work};
use crate::store::{FORMAT, Revision};

const PATIENCE: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_secs(1);

/// Returns once a new process would refuse this etcd, or would give only tokens above `from`.
pub async fn until_barred(cluster: &Cluster, members: &[Member], from: Revision) {
    for member in members.iter().cycle() {
        match timeout(PATIENCE, bar(cluster, member, from)).await {
            Ok(Ok(true)) => return,
            _ => sleep(PAUSE).await,
        }
    }
}

async fn bar(cluster: &Cluster, member: &Member, from: Revision) -> Result<bool, Fault> {
    let mut kv = member.connect(None).await?.client.kv_client();
    let key = cluster.wire.format_key();
    // The delete changes nothing. It makes this a write, which no member answers from an old state.
    let look = [
        TxnOp::get(key.clone(), None),
        TxnOp::delete(cluster.wire.key(b"nothing"), None),
    ];
    let read = kv.txn(Txn::new().and_then(look)).await?;
    let (Some(header), Some(etcd_client::TxnOpResponse::Get(found))) =
        (read.header(), read.op_responses().into_iter().next())
    else {
        return Ok(false);
    };
    let entry = found.kvs().first();
    let stamp = entry.map(|it| Stamp::parse(it.value())).transpose();
    let format = match stamp {
        Ok(Some(Stamp {
            format,
            unfinished: None,
        })) => format,
        Ok(None) => cluster.known_format().unwrap_or(FORMAT),
        _ => return Ok(true),
    };
    // Another cluster may be serving somebody else, and is not this sidecar's to close.
    if !cluster.has_id(header.cluster_id()) {
        return Ok(false);
    }
    if header.revision() >= from {
        return Ok(true);
    }
    let unfinished = Some(Work::Restore);
    let unchanged = Compare::mod_revision(
        key.clone(),
        CompareOp::Equal,
        entry.map_or(0, |it| it.mod_revision()),
    );
    let mark = TxnOp::put(key, Stamp { format, unfinished }.to_string(), None);
    let marked = kv
        .txn(Txn::new().when([unchanged]).and_then([mark]))
        .await?
        .succeeded();
    if marked {
        tracing::error!(
            "no sidecar will serve this etcd until `leasegate admin restore` has run, with --above {from} or more"
        );
    }
    Ok(marked)
}
