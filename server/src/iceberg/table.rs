//! What one load of a table, with all its snapshots, proves about a commit. No I/O happens here.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use serde_json::Value;

use super::commit::{Change, own_properties};
use crate::turns::Options;

#[derive(Deserialize)]
struct Loaded {
    metadata: Metadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Metadata {
    format_version: i64,
    table_uuid: Option<String>,
    last_sequence_number: Option<i64>,
    next_row_id: Option<i64>,
    current_snapshot_id: Option<i64>,
    refs: Option<HashMap<String, Entry>>,
    snapshots: Option<Vec<Entry>>,
    properties: Option<Value>,
    current_schema_id: Option<i64>,
    last_column_id: Option<i64>,
    last_partition_id: Option<i64>,
    default_spec_id: Option<i64>,
    default_sort_order_id: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Entry {
    snapshot_id: i64,
    parent_snapshot_id: Option<i64>,
    manifest_list: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Verdict {
    /// Nothing shows that the catalog would refuse it, so it may still land.
    #[default]
    Open,
    /// Another requirement than its base fails. The catalog's own words for that are the better ones.
    Unmet,
    /// It is absent, and was built on what the table no longer is.
    Stale(String),
    Landed,
    /// Neither a success nor a refusal would be true.
    Unclear(String),
}

/// The default is that of a table which does not exist.
#[derive(Debug, Default)]
pub struct Finding {
    pub verdict: Verdict,
    /// `None` unless this is the table that the commit is for.
    pub uuid: Option<String>,
    pub properties: Options,
    /// Whether the catalog is Nessie, whose loads have only the newest snapshot.
    pub hides_history: bool,
}

impl Finding {
    pub fn of(change: &Change, loaded: &[u8]) -> Result<Self, serde_json::Error> {
        let Loaded { metadata: table } = serde_json::from_slice(loaded)?;
        let uuid = table.table_uuid.as_deref().map(str::to_ascii_lowercase);
        let differs =
            (change.uuid().zip(uuid.as_ref())).is_some_and(|(own, theirs)| own != *theirs);
        let is_another = differs || change.creates_its_table();
        let verdict = match table.presence(change) {
            Some(verdict) => verdict,
            None if is_another => Verdict::Unmet,
            None if table.is_behind(change) => Verdict::Open,
            None => match table.staleness(change) {
                Some(why) => Verdict::Stale(why),
                None if table.fails(change) => Verdict::Unmet,
                None => Verdict::Open,
            },
        };
        Ok(Self {
            verdict,
            hides_history: (table.properties.as_ref())
                .is_some_and(|it| it.get("nessie.commit.id").is_some()),
            uuid: uuid.filter(|_| !is_another),
            properties: table
                .properties
                .as_ref()
                .map(own_properties)
                .unwrap_or_default(),
        })
    }
}

impl Metadata {
    /// `None` if the table has none of the commit's snapshots.
    fn presence(&self, change: &Change) -> Option<Verdict> {
        let snapshots = || self.snapshots.iter().flatten();
        let added: HashMap<_, _> = change.added().map(|it| (it.snapshot_id, it)).collect();
        let mut is_present = false;
        for theirs in snapshots() {
            let Some(own) = added.get(&theirs.snapshot_id) else {
                continue;
            };
            let list = theirs
                .manifest_list
                .as_deref()
                .and_then(|it| it.rsplit('/').next());
            if list
                .zip(own.list_name())
                .is_some_and(|(theirs, own)| theirs != own)
            {
                let id = own.snapshot_id;
                return Some(Verdict::Unclear(format!(
                    "the table has a snapshot {id} with another manifest list"
                )));
            }
            is_present = true;
        }
        // One that has expired since is still its successor's parent.
        let parents: HashSet<_> = snapshots().filter_map(|it| it.parent_snapshot_id).collect();
        (is_present || added.keys().any(|id| parents.contains(id))).then_some(Verdict::Landed)
    }

    /// Whether this is a cache's or a replica's copy, from before the table that the writer saw.
    fn is_behind(&self, change: &Change) -> bool {
        let has = |id| {
            self.snapshots
                .iter()
                .flatten()
                .any(|it| it.snapshot_id == id)
        };
        change.added().take(1).any(|first| {
            let numbers = first.sequence_number.zip(self.last_sequence_number);
            numbers.is_some_and(|(own, last)| own > last.saturating_add(1))
                && first.parent_snapshot_id.is_some_and(|parent| !has(parent))
        })
    }

    fn head(&self, name: &str) -> Option<i64> {
        let by_ref = self.refs.as_ref().and_then(|refs| refs.get(name));
        let current = self
            .current_snapshot_id
            .filter(|id| name == "main" && *id != -1);
        by_ref.map(|it| it.snapshot_id).or(current)
    }

    fn staleness(&self, change: &Change) -> Option<String> {
        let show = |id: Option<i64>| id.map_or("no snapshot".into(), |id| format!("snapshot {id}"));
        for (_, it) in change
            .requirements()
            .filter(|(kind, _)| kind == "assert-ref-snapshot-id")
        {
            let (Some(name), Ok(base)) = (
                it["ref"].as_str(),
                Option::<i64>::deserialize(&it["snapshot-id"]),
            ) else {
                continue;
            };
            if base != self.head(name) {
                return Some(format!(
                    "it was built on {}, and {name} is at {}",
                    show(base),
                    show(self.head(name))
                ));
            }
        }
        // All branches share these counters. Catalogs let a snapshot with no parent take any number.
        let first = change.added().next()?;
        let numbers = first.sequence_number.zip(self.last_sequence_number);
        let is_counted = self.format_version > 1 && first.parent_snapshot_id.is_some();
        if let Some((own, last)) = numbers.filter(|(own, last)| is_counted && own <= last) {
            return Some(format!(
                "its sequence number is {own}, and the table has reached {last}"
            ));
        }
        let rows = first.first_row_id.zip(self.next_row_id);
        let (own, next) = rows.filter(|(own, next)| self.format_version > 2 && own < next)?;
        Some(format!(
            "its first row id is {own}, and the table has reached {next}"
        ))
    }

    fn fails(&self, change: &Change) -> bool {
        change.requirements().any(|(kind, it)| {
            let field = kind.strip_prefix("assert-").unwrap_or_default();
            let actual = match field {
                "current-schema-id" => self.current_schema_id,
                "last-assigned-field-id" => self.last_column_id,
                "last-assigned-partition-id" => self.last_partition_id,
                "default-spec-id" => self.default_spec_id,
                "default-sort-order-id" => self.default_sort_order_id,
                _ => None,
            };
            actual
                .zip(it[field].as_i64())
                .is_some_and(|(actual, wanted)| actual != wanted)
        })
    }
}

/// The verdict on a whole commit, from those on its tables. Each comes with whether the commit adds
/// a snapshot there, since no other change can be seen to have landed.
pub fn together<'a>(tables: impl Iterator<Item = (bool, &'a Verdict)> + Clone) -> Verdict {
    let any =
        |wanted: fn(&Verdict) -> bool| tables.clone().map(|it| it.1).find(|it| wanted(it)).cloned();
    if let Some(unclear) = any(|it| matches!(it, Verdict::Unclear(_))) {
        return unclear;
    }
    if any(|it| *it == Verdict::Landed).is_some() {
        return match tables
            .clone()
            .all(|(adds, it)| !adds || *it == Verdict::Landed)
        {
            true => Verdict::Landed,
            false => Verdict::Unclear("only some of its tables show the transaction".into()),
        };
    }
    let refusal = any(|it| matches!(it, Verdict::Stale(_))).or(any(|it| *it == Verdict::Unmet));
    refusal.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Of snapshot 9, with number 3, on snapshot 2 of `main`, after one edit to it and one to the table.
    fn verdict(commit: (&str, Value), table: (&str, Value)) -> Verdict {
        let mut change = json!({
            "requirements": [
                {"type": "assert-table-uuid", "uuid": "AB"},
                {"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": 2},
                {"type": "assert-current-schema-id", "current-schema-id": 0},
            ],
            "updates": [{"action": "add-snapshot", "snapshot": {
                "snapshot-id": 9, "parent-snapshot-id": 2, "sequence-number": 3, "first-row-id": 5, "manifest-list": "s3a://b/9",
            }}],
        });
        let mut metadata = json!({
            "format-version": 3, "table-uuid": "ab", "last-sequence-number": 2, "next-row-id": 5, "current-schema-id": 0,
            "current-snapshot-id": 2, "refs": {"main": {"snapshot-id": 2}}, "snapshots": [{"snapshot-id": 2}],
        });
        for (json, (pointer, value)) in [(&mut change, commit), (&mut metadata, table)] {
            if (pointer, &value) != (AS_IT_IS.0, &AS_IT_IS.1) {
                *json.pointer_mut(pointer).unwrap() = value;
            }
        }
        let loaded = json!({"metadata": metadata}).to_string();
        Finding::of(&serde_json::from_value(change).unwrap(), loaded.as_bytes())
            .unwrap()
            .verdict
    }

    const AS_IT_IS: (&str, Value) = ("", Value::Null);

    #[test]
    fn a_commit_is_stale_only_if_its_base_or_a_counter_has_moved() {
        for (table, why) in [
            (
                ("/refs/main/snapshot-id", json!(4)),
                "main is at snapshot 4",
            ),
            (("/last-sequence-number", json!(3)), "sequence number is 3"),
            (("/next-row-id", json!(6)), "first row id is 5"),
        ] {
            assert!(
                matches!(verdict(AS_IT_IS, table), Verdict::Stale(it) if it.contains(why)),
                "{why}"
            );
        }
        let on_nothing = ("/requirements/1/snapshot-id", Value::Null);
        assert!(matches!(verdict(on_nothing, AS_IT_IS), Verdict::Stale(_)));
        let no_parent = ("/updates/0/snapshot/parent-snapshot-id", Value::Null);
        for (commit, table) in [
            (AS_IT_IS, AS_IT_IS),
            (AS_IT_IS, ("/refs", Value::Null)),
            (no_parent, ("/last-sequence-number", json!(3))),
            (
                ("/updates/0/snapshot/sequence-number", json!(0)),
                ("/format-version", json!(1)),
            ),
            (("/requirements/1/snapshot-id", json!("2")), AS_IT_IS),
            (
                ("/requirements/2/type", json!("assert-something-new")),
                ("/current-schema-id", json!(1)),
            ),
        ] {
            assert_eq!(verdict(commit, table), Verdict::Open);
        }
        for table in [
            ("/current-schema-id", json!(1)),
            ("/table-uuid", json!("cd")),
        ] {
            assert_eq!(verdict(AS_IT_IS, table), Verdict::Unmet);
        }
    }

    #[test]
    fn a_load_from_before_the_commits_base_proves_nothing() {
        let older = json!({"format-version": 2, "last-sequence-number": 1, "current-snapshot-id": 1, "snapshots": [{"snapshot-id": 1}]});
        assert_eq!(verdict(AS_IT_IS, ("", older)), Verdict::Open);
    }

    #[test]
    fn a_commit_has_landed_if_its_snapshot_or_that_ones_child_is_there() {
        let with = |snapshot| verdict(AS_IT_IS, ("/snapshots/0", snapshot));
        assert_eq!(
            with(json!({"snapshot-id": 9, "manifest-list": "s3://b/9"})),
            Verdict::Landed
        );
        assert_eq!(
            with(json!({"snapshot-id": 4, "parent-snapshot-id": 9})),
            Verdict::Landed
        );
        assert!(matches!(
            with(json!({"snapshot-id": 9, "manifest-list": "s3://b/x"})),
            Verdict::Unclear(_)
        ));
    }

    #[test]
    fn a_transaction_that_some_tables_show_is_neither_landed_nor_stale() {
        let (stale, landed) = (&Verdict::Stale("x".into()), &Verdict::Landed);
        let of = |tables: [(bool, &Verdict); 2]| together(tables.into_iter());
        assert!(matches!(
            of([(true, stale), (true, landed)]),
            Verdict::Unclear(_)
        ));
        assert_eq!(&of([(false, stale), (true, landed)]), landed);
        assert_eq!(&of([(true, &Verdict::Open), (true, stale)]), stale);
    }
}
