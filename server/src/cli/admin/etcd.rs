//! The admin commands that need etcd.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::json;

use crate::admin::{self, Cluster, Directory};
use crate::cli::exit::{Exit, Failure, Outcome};
use crate::cli::output::{Output, note, table};
use crate::cli::store::EtcdFlags;
use crate::metadata::Share;
use crate::store::{Report, version_trouble};

pub async fn connect(flags: &EtcdFlags) -> Result<Cluster, Failure> {
    Ok(Cluster::connect(&flags.config().map_err(Failure::usage)?).await?)
}

fn mebibytes(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}

/// A write is refused a little before it would pass the mark, so this speaks up early.
fn crowding(member: &Report) -> Option<String> {
    let (used, mark) = (
        member.used_bytes * 100 / member.quota_bytes?,
        Share::Metadata as u64,
    );
    (used + 15 >= mark).then(|| {
        format!(
            "{used}% of etcd's quota is in use, and metadata is refused at {mark}%: if `admin \
             reclaim` does not lower that, lower --metadata-retention or raise the quota"
        )
    })
}

/// The answer is no if a member is down or has an alarm.
pub async fn status(flags: &EtcdFlags, out: Output) -> Outcome {
    let cluster = connect(flags).await?;
    let (revision, format) = (cluster.revision().await?, cluster.format().await?);
    let (mut rows, mut members, mut healthy) = (Vec::new(), Vec::new(), true);
    let mut warnings = BTreeSet::new();
    for (url, status) in cluster.statuses().await {
        match status {
            Ok(it) => {
                healthy &= it.alarms.is_empty();
                members.push(json!({
                    "endpoint": url,
                    "version": it.version,
                    "size_bytes": it.size_bytes,
                    "used_bytes": it.used_bytes,
                    "alarms": it.alarms,
                    "quota_bytes": it.quota_bytes,
                    "learner": it.is_learner,
                }));
                warnings.extend(version_trouble(&it.version));
                let (size, used) = (mebibytes(it.size_bytes), mebibytes(it.used_bytes));
                let quota = it
                    .quota_bytes
                    .map(|quota| format!(" of {}", mebibytes(quota)));
                let used = used + &quota.unwrap_or_default();
                warnings.extend(crowding(&it));
                let role = if it.is_learner { " (learner)" } else { "" };
                rows.push([
                    url.into(),
                    it.version + role,
                    size,
                    used,
                    it.alarms.join(", "),
                ]);
            }
            Err(cause) => {
                // It has answered a read, and only keeps its status from this user.
                healthy &= cause.contains("permission denied");
                members.push(json!({"endpoint": url, "error": cause}));
                rows.push([url.into(), "-".into(), "-".into(), "-".into(), cause]);
            }
        }
    }
    warnings.iter().for_each(|warning| note(warning));
    let rows = table(["MEMBER", "VERSION", "SIZE", "IN USE", "TROUBLE"], &rows);
    let number = format.as_ref().and_then(|text| text.parse::<i64>().ok());
    let json = json!({"revision": revision, "format": number, "members": members});
    let format = format.as_deref().unwrap_or("none");
    let text = format!("revision {revision}\n{rows}\nformat {format}");
    out.print(&text, &json)?;
    Ok(Exit::answer(healthy))
}

/// Make room in a full etcd: compact it for all its users, defragment each member, disarm the alarm
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  leasegate admin reclaim --etcd etcd-0:2379,etcd-1:2379,etcd-2:2379"
)]
pub struct Reclaim {
    #[command(flatten)]
    etcd: EtcdFlags,
}

impl Reclaim {
    pub async fn run(self, out: Output) -> Outcome {
        let cluster = connect(&self.etcd).await?;
        let done = admin::reclaim(&cluster, note).await?;
        let mut members = cluster.statuses().await.into_iter();
        if let Some(warning) = members.find_map(|(_, it)| crowding(&it.ok()?)) {
            note(&warning);
        }
        let (before, after) = (mebibytes(done.bytes_before), mebibytes(done.bytes_after));
        let json = json!({
            "bytes_before": done.bytes_before,
            "bytes_after": done.bytes_after,
            "alarms_disarmed": done.alarms_disarmed,
        });
        let text = format!("etcd went from {before} to {after}, and takes writes");
        out.print(&text, &json)?;
        Ok(Exit::YES)
    }
}

/// Move a stopped sidecar's embedded store to etcd, with its metadata and with tokens still rising
#[derive(clap::Args)]
#[command(after_help = "Example:\n  leasegate admin move --from leasegate-data --etcd etcd-0:2379")]
pub struct Move {
    /// The data directory. No sidecar will serve it afterwards
    #[arg(long, env = "LEASEGATE_FROM", value_name = "DIR")]
    from: PathBuf,
    /// Compact etcd, for all its users, while its revision is raised
    #[arg(long, env = "LEASEGATE_COMPACT")]
    compact: bool,
    #[command(flatten)]
    etcd: EtcdFlags,
}

impl Move {
    pub async fn run(self, out: Output) -> Outcome {
        let to = connect(&self.etcd).await?;
        let from = Directory::open_existing(&self.from)?;
        let (compact, progress) = (self.compact, note);
        let done = admin::Move { compact, progress }.run(&from, &to).await?;
        let (keys, revision, format) = (done.keys, done.revision, done.format);
        let text = format!(
            "moved {keys} keys of format {format}, and new tokens are above {revision}; start the sidecars with --etcd"
        );
        let json = json!({
            "keys": keys,
            "revision": revision,
            "format": format,
            "leases_cleared": done.leases_cleared,
        });
        out.print(&text, &json)?;
        Ok(Exit::YES)
    }
}
