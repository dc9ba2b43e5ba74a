//! Gives an etcd that has reached its quota room again.

use etcd_client::{AlarmAction, AlarmOptions, AlarmType};

use super::etcd::ask;
use super::{Cluster, Error, Progress};

pub struct Reclaimed {
    /// The size of the largest member.
    pub bytes_before: i64,
    pub bytes_after: i64,
    pub alarms_disarmed: usize,
}

/// Compacts, defragments one member at a time, disarms the alarm, and sees that a write passes.
pub async fn reclaim(cluster: &Cluster, progress: Progress) -> Result<Reclaimed, Error> {
    let mut client = cluster.client.clone();
    let statuses = cluster.statuses().await;
    let reached = |id| (statuses.iter()).any(|(_, it)| it.as_ref().is_ok_and(|it| it.id == id));
    let members = ask(client.member_list()).await?;
    // One that is down must not keep the others from writing again.
    for member in members.members().iter().filter(|it| !reached(it.id())) {
        progress(&format!(
            "the member {} is down, or not in --etcd: it stays as large as it is, and may raise \
             the alarm again",
            member.name()
        ));
    }
    let bytes_before = largest(cluster).await;

    let revision = cluster.revision().await?;
    progress(&format!("compacting up to revision {revision}"));
    cluster.compact(revision).await?;
    for (url, member) in &cluster.members {
        let Ok(mut member) = member.clone() else {
            continue;
        };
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
                "etcd is still full, at {bytes_after} bytes: see that --etcd names every member, \
                 or raise etcd's --quota-backend-bytes"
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
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
    }
}

async fn largest(cluster: &Cluster) -> i64 {
    let statuses = cluster.statuses().await.into_iter();
    let sizes = statuses.filter_map(|(_, status)| Some(status.ok()?.size_bytes));
    sizes.max().unwrap_or(0)
}
