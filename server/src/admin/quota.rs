//! Gives an etcd that has reached its quota room again.

use std::time::{Duration, Instant};

use etcd_client::{AlarmAction, AlarmOptions, AlarmType};

use super::etcd::ask;
use super::{Cluster, Error, Progress};
use crate::store::Report;

/// After this, what has been deleted so far is reclaimed.
const LONGEST_COLLECTION: Duration = Duration::from_secs(10);

pub struct Reclaimed {
    /// The size of the largest member.
    pub bytes_before: u64,
    pub bytes_after: u64,
    pub alarms_disarmed: usize,
}

/// Compacts, defragments one member at a time, disarms the alarm, and sees that a write passes.
pub async fn reclaim(cluster: &Cluster, progress: Progress) -> Result<Reclaimed, Error> {
    let mut client = cluster.client.clone();
    let statuses = cluster.statuses().await;
    let reached = |id| (statuses.iter()).any(|(_, it)| it.as_ref().is_ok_and(|it| it.id == id));
    let members = ask(client.member_list()).await?;
    // One that is down must not keep the others from writing again.
    let voters = members.members().iter().filter(|it| !it.is_learner());
    for member in voters.filter(|it| !reached(it.id())) {
        progress(&format!(
            "the member {} is down, or not in --etcd: it stays as large as it is, and may raise \
             the alarm again",
            member.name()
        ));
    }
    let bytes_before = largest(cluster).await;
    until_collected(cluster, progress).await?;

    let revision = cluster.revision().await?;
    progress(&format!("compacting up to revision {revision}"));
    cluster.compact(revision).await?;
    for ((url, member), (_, status)) in cluster.members.iter().zip(&statuses) {
        let Ok(mut member) = member.as_ref().map(|it| it.client.clone()) else {
            continue;
        };
        if status.as_ref().is_ok_and(|it| it.is_learner) {
            progress(&format!("{url} is a learner, and is left as it is"));
            continue;
        }
        wait_for_compaction(&mut member).await?;
        progress(&format!("defragmenting {url}"));
        ask(member.defragment()).await?;
    }
    let alarms = ask(client.alarm(AlarmAction::Get, AlarmType::None, None)).await?;
    let alarms = alarms.alarms().iter();
    let full: Vec<_> = alarms
        .filter(|it| it.alarm() == AlarmType::Nospace)
        .collect();
    for alarm in &full {
        let mut options = AlarmOptions::new();
        options.with_member(alarm.member_id());
        ask(client.alarm(AlarmAction::Deactivate, AlarmType::Nospace, Some(options))).await?;
    }

    let bytes_after = largest(cluster).await;
    cluster.try_write().await.map_err(|error| {
        let cause = error.to_string();
        match cause.contains("database space exceeded") {
            true => Error::Failed(format!(
                "etcd is still full, at {bytes_after} bytes: see that --etcd names every member; \
                 lower the sidecars' --metadata-retention and run this again once they have \
                 collected; or raise etcd's --quota-backend-bytes"
            )),
            false => error,
        }
    })?;
    Ok(Reclaimed {
        bytes_before,
        bytes_after,
        alarms_disarmed: full.len(),
    })
}

/// Nothing but deletes moves the revision of a full etcd. They free space only once they have been
/// compacted, so a sidecar that is collecting metadata is given time to finish.
async fn until_collected(cluster: &Cluster, progress: Progress) -> Result<(), Error> {
    let is_full = |(_, it): &(_, Result<Report, _>)| {
        it.as_ref()
            .is_ok_and(|it| it.alarms.iter().any(|it| it.contains("NOSPACE")))
    };
    let (mut revision, limit) = (
        cluster.revision().await?,
        Instant::now() + LONGEST_COLLECTION,
    );
    while Instant::now() < limit && cluster.statuses().await.iter().any(is_full) {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let before = std::mem::replace(&mut revision, cluster.revision().await?);
        if revision == before {
            break;
        }
        progress("waiting for the sidecars to finish deleting");
    }
    Ok(())
}

/// Only the member that was asked has finished compacting by the time that it answers. The others
/// have once the space in use stops falling.
async fn wait_for_compaction(member: &mut etcd_client::Client) -> Result<(), Error> {
    let mut before = i64::MAX;
    loop {
        let used = ask(member.status()).await?.raft_used_db_size();
        if used >= before {
            return Ok(());
        }
        before = used;
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

async fn largest(cluster: &Cluster) -> u64 {
    let statuses = cluster.statuses().await.into_iter();
    let sizes = statuses.filter_map(|(_, status)| Some(status.ok()?.size_bytes));
    sizes.max().unwrap_or(0)
}
