//! Makes a store that came from a backup safe to serve: its tokens outrank all earlier ones, and
//! no earlier holder still believes in its lease.

use std::path::Path;
use std::time::Duration;

use super::directory::BARRED;
use super::{Directory, Error, Progress};
use crate::lease::Leftovers;
use crate::store::{Op, Revision};

pub struct Restore {
    /// No token that was ever issued is higher.
    pub above: Revision,
    /// No lease that may have been held had a longer TTL.
    pub longest_ttl: Duration,
    /// Whether etcd may be compacted while its revision is raised.
    pub compact: bool,
    pub progress: Progress,
}

pub struct Restored {
    pub format: i64,
    pub revision: Revision,
    pub leases_cleared: u64,
}

pub(super) async fn leftovers_in(directory: &Directory) -> Result<Leftovers, Error> {
    let (mut found, mut range) = (Leftovers::default(), Leftovers::keys());
    loop {
        let entries = directory.next(&mut range).await?;
        if entries.is_empty() {
            return Ok(found);
        }
        entries.iter().for_each(|it| found.add(&it.key, &it.value));
    }
}

/// Returns once every holder's own deadline has passed.
pub(super) async fn wait_out(longest_ttl: Duration, progress: Progress) {
    if !longest_ttl.is_zero() {
        let shown = humantime::format_duration(longest_ttl);
        progress(&format!("waiting {shown} for the old leases to run out"));
        tokio::time::sleep(longest_ttl).await;
    }
}

impl Restore {
    pub async fn embedded(&self, path: &Path) -> Result<Restored, Error> {
        const WHY: &str = "is being restored: run `leasegate admin restore` to its end";
        let directory = Directory::open(path)?;
        if directory.status().await?.revision <= 1 {
            (self.progress)("the store is empty, so it starts without metadata");
        }
        let bar = Op::Put(BARRED.into(), WHY.into());
        directory.write([bar]).await?;
        let directory = directory.raise(self.above)?;
        let leftovers = leftovers_in(&directory).await?;
        wait_out(leftovers.longest_ttl.max(self.longest_ttl), self.progress).await;
        let finish = [
            Op::DeleteRange(Leftovers::keys()),
            Op::Delete(BARRED.into()),
        ];
        directory.write(finish).await?;
        Ok(Restored {
            format: directory.format().await?,
            revision: directory.status().await?.revision,
            leases_cleared: leftovers.leases,
        })
    }

    #[cfg(feature = "etcd")]
    pub async fn etcd(&self, cluster: &super::Cluster) -> Result<Restored, Error> {
        use super::mark::Mark;
        use crate::store::Work;

        let found = cluster.stamp().await?;
        match found.unfinished() {
            None | Some(Work::Restore) => {}
            Some(Work::Move) => {
                let why = "a move to this etcd is unfinished: run `leasegate admin move` again";
                return Err(Error::Refused(why.into()));
            }
        }
        let compact = cluster
            .plan_raise(self.above, self.compact, self.progress)
            .await?;
        if cluster.is_empty().await? {
            (self.progress)("etcd holds no lease or metadata under this prefix");
        }
        let mark = Mark::set(cluster, &found, Work::Restore, self.progress).await?;
        cluster.raise(self.above, compact, self.progress).await?;
        let mut leftovers = Leftovers::default();
        let add = |key: &[u8], value: &[u8]| leftovers.add(key, value);
        cluster.scan(Leftovers::keys(), add).await?;
        wait_out(leftovers.longest_ttl.max(self.longest_ttl), self.progress).await;
        mark.clear(&Leftovers::keys()).await?;
        Ok(Restored {
            format: found.format(),
            revision: mark.lift(found.format()).await?,
            leases_cleared: leftovers.leases,
        })
    }
}
