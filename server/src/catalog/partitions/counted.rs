//! Counts a Paimon table's partitions from its manifests, so that a commit has nothing to record.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::tz::TimeZone;
use tokio::sync::Semaphore;

use super::keys::Keys;
use super::partition::{Partition, sort};
use super::value::moment;
use crate::catalog::aside::aside;
use crate::catalog::cache::Recent;
use crate::catalog::manifests::{BASE, DELTA, Entry, ManifestError, Manifests};
use crate::catalog::records::Statistics;
use crate::catalog::schema::Schema;
use crate::catalog::state::{Branch, field, sibling};
use crate::catalog::{Builtin, Result};
use crate::paimon::Identifier;
use crate::rest::RestError;

/// Beyond this, clients count for themselves.
const MAX_COUNTED: usize = 200_000;

/// By the partition's binary row.
type Sums = BTreeMap<Vec<u8>, Statistics>;

pub struct Cache {
    manifests: Recent<Sums>,
    pub(super) lists: Recent<Vec<Partition>>,
    /// Bounds the memory of the lists that are being made.
    pub(super) counting: Semaphore,
}

impl Default for Cache {
    fn default() -> Self {
        Self {
            manifests: Recent::default(),
            lists: Recent::default(),
            counting: Semaphore::new(2),
        }
    }
}

impl Cache {
    pub(super) fn keep(&self, version: String, list: Vec<Partition>) -> Arc<Vec<Partition>> {
        let bytes = list.iter().map(Partition::bytes).sum();
        self.lists.insert(version, list, bytes)
    }
}

/// Clients take 501 as the sign to read the files themselves.
pub fn left_to_client(why: impl std::fmt::Display) -> RestError {
    RestError::unsupported(format!("the catalog cannot list these partitions: {why}"))
}

/// The branches whose partitions a read of `own` sees. Of two with a partition, the first counts.
fn branches_read<'a>(own: &'a str, schema: &'a Schema) -> Vec<&'a str> {
    let option = |key: &str| {
        let value = schema.options().get(key).map(String::as_str);
        value.filter(|value| !value.trim().is_empty())
    };
    if option("chain-table.enabled").is_some_and(|it| it.eq_ignore_ascii_case("true")) {
        let chain =
            option("scan.fallback-snapshot-branch").zip(option("scan.fallback-delta-branch"));
        return match chain {
            Some((snapshot, delta)) if ![snapshot, delta].contains(&own) => {
                vec![own, snapshot, delta]
            }
            _ => vec![own],
        };
    }
    let order = [
        option("scan.primary-branch"),
        Some(own),
        option("scan.fallback-branch"),
    ];
    order.into_iter().flatten().collect()
}

/// Changes with any of the heads.
pub fn version(branches: &[Branch], keys: &Keys) -> String {
    let head = |branch: &Branch| {
        let list = |name| field::<String>(branch.head.as_ref()?, name);
        (branch.entity.id.clone(), list(BASE), list(DELTA))
    };
    format!("{:?} {keys:?}", Vec::from_iter(branches.iter().map(head)))
}

fn of_file(entry: &Entry) -> Statistics {
    let sign = if entry.is_added { 1 } else { -1 };
    Statistics {
        record_count: entry.row_count.saturating_mul(sign),
        file_size_in_bytes: entry.file_size.saturating_mul(sign),
        file_count: sign,
        last_file_creation_time: entry.created_millis,
        total_buckets: entry.total_buckets,
    }
}

/// A manifest has the writer's time of day, and no zone. Paimon's readers assume their own.
fn as_instant(local_millis: i64, zone: &TimeZone) -> i64 {
    let instant = moment(local_millis, 0).and_then(|local| zone.to_timestamp(local).ok());
    instant.map_or(local_millis, |instant| instant.as_millisecond())
}

fn check_count(sums: &Sums) -> Result<()> {
    match sums.len() {
        ..=MAX_COUNTED => Ok(()),
        _ => Err(left_to_client("there are over 200,000")),
    }
}

fn refusal(error: ManifestError) -> RestError {
    match error {
        ManifestError::Warehouse(error) => error.into(),
        // One that is missing may have expired since the head was read.
        other => left_to_client(other),
    }
}

impl Builtin {
    /// The branch, its schema, and all the branches that a read of it sees.
    pub(super) async fn heads_read(
        &self,
        name: &Identifier,
    ) -> Result<(Branch, Schema, Vec<Branch>)> {
        // Takes in what others wrote. The second read has a head and a schema of one moment.
        self.settled(name).await?;
        let (own, current) = self.load_with_schema(name).await?;
        let mut branches = Vec::new();
        for branch in branches_read(name.branch_or_main(), &current.schema) {
            branches.push(match branch == name.branch_or_main() {
                true => own.clone(),
                false => self.settled(&sibling(name, branch)).await?,
            });
        }
        Ok((own, current.schema, branches))
    }

    /// Every partition that the manifests name, in order. Some may have lost all their files.
    pub(super) async fn counted(
        &self,
        branches: &[Branch],
        keys: &Keys,
    ) -> Result<Arc<Vec<Partition>>> {
        let version = version(branches, keys);
        if let Some(counted) = self.partitions.lists.get(&version) {
            return Ok(counted);
        }
        let _permit = self.partitions.counting.acquire().await;
        if let Some(counted) = self.partitions.lists.get(&version) {
            return Ok(counted);
        }
        let mut sums = Vec::new();
        for branch in branches {
            sums.push(self.sums(branch).await?);
        }
        let zone = self.writer_zone.or_own();
        let counted = aside(|| name_all(first_with_files(sums)?, keys, &zone)).await?;
        Ok(self.partitions.keep(version, counted))
    }

    async fn sums(&self, branch: &Branch) -> Result<Sums> {
        let manifests = Manifests {
            warehouse: &self.warehouse,
            table_dir: &branch.table_record.dir,
        };
        let mut all = Sums::new();
        let Some(head) = &branch.head else {
            return Ok(all);
        };
        for name in manifests.of(head).await.map_err(refusal)? {
            let sums = self.sums_of(manifests, &name).await?;
            aside(|| {
                for (row, sum) in sums.iter() {
                    match all.get_mut(row) {
                        Some(earlier) => earlier.add(sum),
                        None => drop(all.insert(row.clone(), *sum)),
                    }
                }
            })
            .await;
            check_count(&all)?;
        }
        Ok(all)
    }

    /// A manifest never changes, and most of a snapshot's were its parent's too.
    async fn sums_of(&self, manifests: Manifests<'_>, name: &str) -> Result<Arc<Sums>> {
        let key = manifests.key(name);
        if let Some(sums) = self.partitions.manifests.get(&key) {
            return Ok(sums);
        }
        let mut sums = Sums::new();
        let read = manifests.entries(name, |entry| {
            let file = of_file(&entry);
            if sums.len() <= MAX_COUNTED {
                sums.entry(entry.partition).or_default().add(&file);
            }
        });
        read.await.map_err(refusal)?;
        check_count(&sums)?;
        let bytes = sums.keys().map(|row| row.len() + 100).sum();
        Ok(self.partitions.manifests.insert(key, sums, bytes))
    }
}

fn first_with_files(branches: Vec<Sums>) -> Result<Sums> {
    let mut all = Sums::new();
    for (row, sum) in branches.into_iter().flatten() {
        let earlier = all.entry(row).or_insert(sum);
        if earlier.file_count <= 0 && sum.file_count > 0 {
            *earlier = sum;
        }
    }
    check_count(&all).map(|()| all)
}

fn name_all(sums: Sums, keys: &Keys, zone: &TimeZone) -> Result<Vec<Partition>> {
    let mut partitions = Vec::new();
    for (row, mut statistics) in sums {
        let values = match keys.decode(&row) {
            Ok(values) => values,
            // The table may have had other columns before it was replaced.
            Err(_) if statistics.file_count <= 0 => continue,
            Err(why) => return Err(left_to_client(why)),
        };
        statistics.last_file_creation_time = as_instant(statistics.last_file_creation_time, zone);
        partitions.push(Partition {
            id: keys.id(&values),
            values,
            statistics,
            record: None,
        });
    }
    sort(&mut partitions);
    Ok(partitions)
}
