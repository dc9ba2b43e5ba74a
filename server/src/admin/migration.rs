//! The move from the embedded store to etcd.

use super::directory::BARRED;
use super::mark::Mark;
use super::restore::{leftovers_in, wait_out};
use super::{Cluster, Directory, Error, Progress};
use crate::lease::Leftovers;
use crate::store::{FORMAT_KEY, KeyRange, KeyValue, Op, Revision, Work};

/// A request of several keys stays under this. One key alone fits in etcd's 1.5 MiB.
const REQUEST_BYTES: usize = 512 << 10;
const MOVED: &str = "was moved to etcd, and its tokens would repeat etcd's: start with --etcd";
const IN_USE: &str = "etcd already holds leases or metadata under this prefix: stop the sidecars \
                      that use it, and give an --etcd-prefix that is empty";

pub struct Move {
    /// Whether etcd may be compacted while its revision is raised.
    pub compact: bool,
    pub progress: Progress,
}

pub struct Moved {
    pub format: i64,
    pub keys: u64,
    pub revision: Revision,
    pub leases_cleared: u64,
}

impl Move {
    /// Leases stay behind: a token is a revision, and cannot be carried to another store.
    pub async fn run(&self, from: &Directory, to: &Cluster) -> Result<Moved, Error> {
        let refuse = |why: &str| Err(Error::Refused(why.into()));
        let found = to.stamp().await?;
        let unfinished = found.unfinished();
        match (unfinished, from.bar().await?) {
            (Some(Work::Restore), _) => return refuse("a restore of this etcd is unfinished"),
            // It stopped between its last two steps.
            (Some(Work::Move), Some(why)) if why.ends_with(MOVED) => {}
            (_, Some(why)) => return refuse(&why),
            (None, None) if !to.is_empty().await? => return refuse(IN_USE),
            _ => {}
        }
        let highest = from.status().await?.revision;
        let compact = to.plan_raise(highest, self.compact, self.progress).await?;
        let mark = Mark::set(to, &found, Work::Move, self.progress).await?;
        // A sidecar may have been idle on this prefix, and written before it saw the mark.
        if unfinished.is_none() && !to.is_empty().await? {
            mark.lift(found.format()).await?;
            return refuse(IN_USE);
        }
        to.raise(highest, compact, self.progress).await?;

        // What an interrupted move left: the directory may have been served since.
        let everything = KeyRange::prefix("");
        let before_mark = KeyRange {
            start: "".into(),
            end: FORMAT_KEY.into(),
        };
        mark.clear(&before_mark).await?;
        mark.clear(&everything.after(FORMAT_KEY.as_bytes())).await?;

        (self.progress)("copying the metadata");
        let keys = copy(from, &mark).await?;
        let leftovers = leftovers_in(from).await?;
        wait_out(leftovers.longest_ttl, self.progress).await;
        mark.check().await?;
        from.write([Op::Put(BARRED.into(), MOVED.into())]).await?;
        let format = from.format().await?;
        Ok(Moved {
            format,
            keys,
            revision: mark.lift(format).await?,
            leases_cleared: leftovers.leases,
        })
    }
}

async fn copy(from: &Directory, to: &Mark<'_>) -> Result<u64, Error> {
    let (mut range, leases, mut copied) = (KeyRange::prefix(""), Leftovers::keys(), 0);
    loop {
        let mut entries = from.next(&mut range).await?;
        if entries.is_empty() {
            return Ok(copied);
        }
        entries.retain(|entry| !leases.contains(&entry.key) && entry.key != BARRED);
        copied += entries.len() as u64;
        let mut rest = &entries[..];
        while !rest.is_empty() {
            let (request, later) = rest.split_at(fitting(rest));
            to.put(request).await?;
            rest = later;
        }
    }
}

/// How many of the entries go in one request: at least one.
fn fitting(entries: &[KeyValue]) -> usize {
    let totals = entries.iter().scan(0, |total, entry| {
        *total += entry.key.len() + entry.value.len();
        Some(*total)
    });
    let fitting = totals.take_while(|total| *total <= REQUEST_BYTES);
    fitting.count().max(1)
}
