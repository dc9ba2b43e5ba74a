//! Creates and drops partitions, and marks them done.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use super::keys::{Keys, Spec};
use super::list::Specs;
use super::partition::{Partition, UNKNOWN, named, newest_file};
use super::source::Source;
use super::stored::{BATCH, Count, Edit, Stored};
use crate::catalog::aside::aside;
use crate::catalog::records::{PartitionRecord, Statistics};
use crate::catalog::state::{Attempts, no_table};
use crate::catalog::{Builtin, Result};
use crate::paimon::{Call, Identifier};
use crate::rest::{Reply, ResourceType, RestError};

const MAX_SPECS: usize = 100_000;
const MAX_NAME_BYTES: usize = 1024;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Create {
    partition_specs: Vec<Spec>,
    ignore_if_exists: Option<bool>,
    partition_statistics: Option<Vec<Report>>,
    replace_statistics: Option<bool>,
}

#[derive(Deserialize)]
struct Report {
    spec: Spec,
    #[serde(flatten)]
    statistics: Statistics,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Remove {
    partition_specs: Vec<Spec>,
    ignore_if_not_exists: Option<bool>,
}

/// A partition that a request names.
struct Target<'a> {
    spec: &'a Spec,
    id: String,
    values: Vec<String>,
    /// What the manifests say of it.
    counted: &'a [Partition],
}

impl Target<'_> {
    fn has_files(&self) -> bool {
        self.counted.iter().any(Partition::has_files)
    }

    fn exists(&self, record: Option<&PartitionRecord>) -> bool {
        self.has_files() || record.is_some_and(|record| record.is_created)
    }
}

/// One request's partitions, each once.
struct Change<'a> {
    catalog: &'a Builtin,
    name: &'a Identifier,
    call: &'a Call,
    source: &'a Source,
    targets: Vec<Target<'a>>,
    /// One that the request names twice.
    repeated: Option<String>,
}

impl<'a> Change<'a> {
    fn add(&mut self, specs: &'a [Spec], counted: &'a [Partition]) -> Result<()> {
        if specs.len() > MAX_SPECS {
            return Err(RestError::invalid(
                "one call may change at most 100,000 partitions",
            ));
        }
        let mut seen = BTreeSet::new();
        for spec in specs {
            let values = self.source.values(spec)?;
            let id = self.source.keys.id(&values);
            if id.len() > MAX_NAME_BYTES {
                return Err(RestError::invalid(
                    "a partition's name may have at most 1,024 bytes",
                ));
            }
            if seen.insert(id.clone()) {
                let counted = named(counted, &id);
                self.targets.push(Target {
                    spec,
                    id,
                    values,
                    counted,
                });
            } else {
                self.repeated = Some(id);
            }
        }
        Ok(())
    }

    /// The record to store for a partition that the caller has just changed.
    fn touched(&self, target: &Target, record: Option<PartitionRecord>) -> PartitionRecord {
        let (now, user) = (self.catalog.now_millis(), &self.call.user);
        let record = record.unwrap_or_else(|| PartitionRecord {
            values: target.values.clone(),
            empty_since: (!target.has_files()).then(|| newest_file(target.counted)),
            created_millis: now,
            created_by: user.clone(),
            ..PartitionRecord::default()
        });
        PartitionRecord {
            updated_millis: now,
            updated_by: user.clone(),
            ..record
        }
    }

    /// Replaces each target's record by what `edit` makes of it, and gives the targets that existed
    /// and those that did not. If `edit` refuses one, nothing is changed.
    async fn apply(
        &self,
        edit: impl Fn(&Target, Option<PartitionRecord>) -> Result<Option<PartitionRecord>>,
    ) -> Result<[Vec<&'a Spec>; 2]> {
        // They take several transactions, so all are tried first.
        if self.targets.len() > BATCH {
            let mut added = 0;
            for batch in self.targets.chunks(BATCH) {
                let plan = self.plan(batch, &edit).await?;
                let is_new = |edit: &&Edit| !edit.was_stored && edit.record.is_some();
                added += plan.edits.iter().filter(is_new).count() as u64;
                plan.count.check_room(added)?;
            }
        }
        let [mut existed, mut missing] = [Vec::new(), Vec::new()];
        for (index, batch) in self.targets.chunks(BATCH).enumerate() {
            let plan = self
                .store(batch, &edit)
                .await
                .map_err(|error| match index {
                    0 => error,
                    _ => RestError::unknown(format!("only some partitions were changed: {error}")),
                })?;
            for (target, exists) in batch.iter().zip(plan.existed) {
                if exists { &mut existed } else { &mut missing }.push(target.spec);
            }
        }
        Ok([existed, missing])
    }

    async fn store(
        &self,
        batch: &[Target<'_>],
        edit: &impl Fn(&Target, Option<PartitionRecord>) -> Result<Option<PartitionRecord>>,
    ) -> Result<Plan> {
        let (catalog, mut attempts) = (self.catalog, Attempts::default());
        let mut owner = self.source.owner.clone();
        loop {
            attempts.next().await?;
            let plan = self.plan(batch, edit).await?;
            let (stored, txn) = (
                Stored {
                    catalog,
                    owner: &owner,
                },
                catalog.metadata.begin(),
            );
            if plan.edits.is_empty() || stored.write(txn, plan.count, &plan.edits).await?.is_some()
            {
                return Ok(plan);
            }
            let now = catalog.find(owner.path.clone()).await?;
            owner = now
                .filter(|now| now.id == owner.id)
                .ok_or_else(|| no_table(self.name))?;
        }
    }

    async fn plan(
        &self,
        batch: &[Target<'_>],
        edit: &impl Fn(&Target, Option<PartitionRecord>) -> Result<Option<PartitionRecord>>,
    ) -> Result<Plan> {
        let ids = Vec::from_iter(batch.iter().map(|target| target.id.as_str()));
        let (count, records) = self.source.stored(self.catalog).get(&ids).await?;
        let (mut edits, mut existed) = (Vec::new(), Vec::new());
        for (target, stored) in batch.iter().zip(records) {
            let standing = (stored.clone()).and_then(|it| self.source.standing(it, target.counted));
            existed.push(target.exists(standing.as_ref()));
            let record = edit(target, standing)?;
            if record != stored {
                let (id, was_stored) = (target.id.clone(), stored.is_some());
                edits.push(Edit {
                    id,
                    was_stored,
                    record,
                });
            }
        }
        Ok(Plan {
            count,
            edits,
            existed,
        })
    }
}

/// Puts each day's hours in place of the day, which `mark_partition_done` may name alone.
fn whole(mut specs: Vec<Spec>, keys: &Keys, counted: &[Partition]) -> Vec<Spec> {
    let mut prefixes = BTreeSet::new();
    specs.retain(|spec| keys.prefix(spec).map(|it| prefixes.insert(it)).is_none());
    for prefix in prefixes {
        let before = &counted[..counted.partition_point(|it| it.id >= prefix)];
        let within = before
            .iter()
            .rev()
            .take_while(|it| it.id.starts_with(&prefix));
        specs.extend(
            within
                .filter(|it| it.has_files())
                .map(|it| keys.spec(&it.values)),
        );
    }
    specs
}

struct Plan {
    count: Count,
    edits: Vec<Edit>,
    /// For each target.
    existed: Vec<bool>,
}

impl Builtin {
    /// Also has dropped partitions forgotten, if nobody's listing has and they begin to add up.
    async fn before_change(&self, name: &Identifier) -> Result<(Source, Arc<Vec<Partition>>)> {
        let source = self.source(name).await?;
        let counted = self.counted_if_possible(&source).await?;
        if !counted.is_empty() && source.stored(self).get(&[]).await?.0.is_crowded() {
            self.listing(&source).await?;
        }
        Ok((source, counted))
    }

    fn change<'a>(
        &'a self,
        name: &'a Identifier,
        call: &'a Call,
        source: &'a Source,
    ) -> Change<'a> {
        Change {
            catalog: self,
            name,
            call,
            source,
            targets: Vec::new(),
            repeated: None,
        }
    }

    pub(crate) async fn create_partitions(&self, name: &Identifier, call: &Call) -> Result<Reply> {
        let request: Create = call.json()?;
        let (source, counted) = self.before_change(name).await?;
        self.need_format_2("creating a partition").await?;
        let mut change = self.change(name, call, &source);
        aside(|| change.add(&request.partition_specs, &counted)).await?;
        let is_strict = request.ignore_if_exists == Some(false);
        if let Some(id) = change.repeated.as_ref().filter(|_| is_strict) {
            return Err(RestError::exists(ResourceType::Partition, id));
        }
        let mut reports = BTreeMap::new();
        for report in request.partition_statistics.iter().flatten() {
            reports.insert(
                source.keys.id(&source.values(&report.spec)?),
                report.statistics,
            );
        }
        let ids = BTreeSet::from_iter(change.targets.iter().map(|target| &target.id));
        if let Some(id) = reports.keys().find(|id| !ids.contains(id)) {
            return Err(RestError::invalid(format!(
                "there are statistics for {id:?}, which is not among the partitionSpecs"
            )));
        }
        let replaces = request.replace_statistics == Some(true);
        let applied = change.apply(|target, record| {
            // A Paimon table's figures are those of its files.
            let report = reports.get(&target.id).filter(|_| source.is_format_table());
            match target.exists(record.as_ref()) {
                true if is_strict => {
                    return Err(RestError::exists(ResourceType::Partition, &target.id));
                }
                true if report.is_none() => return Ok(record),
                _ => {}
            }
            let mut record = change.touched(target, record);
            record.is_created = true;
            if let Some(report) = report {
                let statistics = record.statistics.get_or_insert(Statistics::all(UNKNOWN));
                statistics.report(report, replaces);
            }
            Ok(Some(record))
        });
        let [existed, created] = applied.await?;
        Reply::json(&json!({"created": created, "existed": existed}))
    }

    pub(crate) async fn drop_partitions(&self, name: &Identifier, call: &Call) -> Result<Reply> {
        let request: Remove = call.json()?;
        let (source, counted) = self.before_change(name).await?;
        let mut change = self.change(name, call, &source);
        aside(|| change.add(&request.partition_specs, &counted)).await?;
        let is_strict = request.ignore_if_not_exists == Some(false);
        let applied = change.apply(|target, record| {
            if target.has_files() {
                return Err(RestError::invalid(format!(
                    "the partition {:?} has files, and only a commit can drop those: \
                     use ALTER TABLE DROP PARTITION, or the client's dropPartitions",
                    target.id
                )));
            }
            if is_strict && !target.exists(record.as_ref()) {
                return Err(RestError::not_found(ResourceType::Partition, &target.id));
            }
            Ok(None)
        });
        let [dropped, missing] = applied.await?;
        Reply::json(&json!({"dropped": dropped, "missing": missing}))
    }

    /// Served on format 1 too, where a refusal would stop a streaming job. An older sidecar does
    /// not read these keys, and deletes them with their branch.
    pub(crate) async fn mark_partitions(&self, name: &Identifier, call: &Call) -> Result<Reply> {
        let Specs { specs } = call.json()?;
        let (source, counted) = self.before_change(name).await?;
        let specs = aside(|| whole(specs, &source.keys, &counted)).await;
        let mut change = self.change(name, call, &source);
        aside(|| change.add(&specs, &counted)).await?;
        let applied = change.apply(|target, record| {
            let mut record = change.touched(target, record);
            record.is_done = true;
            Ok(Some(record))
        });
        applied.await.map(|_| Reply::empty())
    }
}
