//! One partition, and how what is stored about it combines with its files. Nothing here does I/O.

use serde::ser::{Serialize, Serializer};
use serde_json::json;

use super::keys::Keys;
use crate::catalog::records::{PartitionRecord, Statistics};

/// Paimon's value for a figure that nobody has measured.
pub const UNKNOWN: i64 = -1;

#[derive(Debug, Clone)]
pub struct Partition {
    pub id: String,
    pub values: Vec<String>,
    pub statistics: Statistics,
    pub record: Option<Box<PartitionRecord>>,
}

/// Lists go from the last id to the first, so that the newest dates come first.
pub fn sort(partitions: &mut [Partition]) {
    partitions.sort_by(|a, b| b.id.cmp(&a.id));
}

/// Mostly one or none. But null and a blank are two partitions with one name.
pub fn named<'a>(partitions: &'a [Partition], id: &str) -> &'a [Partition] {
    let rest = &partitions[partitions.partition_point(|it| it.id.as_str() > id)..];
    &rest[..rest.partition_point(|it| it.id == id)]
}

impl Partition {
    pub fn has_files(&self) -> bool {
        self.statistics.file_count > 0
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        let record = self.record.as_ref().map_or(0, |_| 300 + self.id.len());
        size_of::<Self>() + 2 * self.id.len() + 40 * self.values.len() + record
    }

    pub fn to_json<'a>(&'a self, keys: &'a Keys) -> impl Serialize {
        #[derive(serde::Serialize)]
        struct Shown<'b> {
            spec: InOrder<'b>,
            #[serde(flatten)]
            statistics: Statistics,
            #[serde(flatten)]
            rest: serde_json::Value,
        }
        let rest = self.record.as_ref().map_or(json!({"done": false}), |it| {
            json!({
                "done": it.is_done,
                "createdAt": it.created_millis, "createdBy": it.created_by,
                "updatedAt": it.updated_millis, "updatedBy": it.updated_by,
            })
        });
        Shown {
            spec: InOrder(keys, &self.values),
            statistics: self.statistics,
            rest,
        }
    }
}

/// Clients make a partition's name from its columns in the order in which they come.
struct InOrder<'a>(&'a Keys, &'a [String]);

impl Serialize for InOrder<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.names().zip(self.1))
    }
}

impl Statistics {
    pub fn all(figure: i64) -> Self {
        Self {
            record_count: figure,
            file_size_in_bytes: figure,
            file_count: figure,
            last_file_creation_time: figure,
            total_buckets: UNKNOWN,
        }
    }

    /// Adds files, or with negative figures takes them away.
    pub fn add(&mut self, more: &Self) {
        self.record_count = self.record_count.saturating_add(more.record_count);
        self.file_size_in_bytes = self
            .file_size_in_bytes
            .saturating_add(more.file_size_in_bytes);
        self.file_count = self.file_count.saturating_add(more.file_count);
        self.last_file_creation_time =
            (self.last_file_creation_time).max(more.last_file_creation_time);
        self.total_buckets = more.total_buckets;
    }

    /// Takes in a writer's report, in which a figure may be unknown.
    pub fn report(&mut self, report: &Self, replaces: bool) {
        let take = |own: &mut i64, reported: i64, combine: fn(i64, i64) -> i64| match *own {
            _ if reported < 0 => {}
            0.. if !replaces => *own = combine(*own, reported),
            _ => *own = reported,
        };
        let sum = i64::saturating_add;
        take(&mut self.record_count, report.record_count, sum);
        take(&mut self.file_size_in_bytes, report.file_size_in_bytes, sum);
        take(&mut self.file_count, report.file_count, sum);
        let time = report.last_file_creation_time;
        take(&mut self.last_file_creation_time, time, i64::max);
    }
}

/// When the newest file was made that the manifests name, be it deleted since.
pub fn newest_file(counted: &[Partition]) -> i64 {
    let times = counted
        .iter()
        .map(|it| it.statistics.last_file_creation_time);
    times.max().unwrap_or(UNKNOWN)
}

impl PartitionRecord {
    /// What still holds, given what the manifests say of the partition.
    ///
    /// Clients drop a Paimon table's partition by a commit, and tell the catalog nothing. So once a
    /// partition has had files, it lasts only as long as they do.
    pub fn given(self, counted: &[Partition]) -> Option<Self> {
        if counted.iter().any(Partition::has_files) {
            return self.is_done.then_some(Self {
                is_created: false,
                empty_since: None,
                ..self
            });
        }
        (newest_file(counted) <= self.empty_since?).then_some(self)
    }
}
