//! A request to commit, as far as turns need to read it. Its body is sent on as it came.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use serde::Deserialize;
use serde_json::Value;

use super::route::{Kind, Matched};
use super::{Identifier, TURNS_PROPERTY};
use crate::rest::{RestError, parse_json};
use crate::turns::{self, Options};

/// Of a transaction. Each costs a load at every look.
const MOST_TABLES: usize = 1000;
const OWN: [&str; 2] = [TURNS_PROPERTY, turns::LEASE_OPTION];

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Snapshot {
    pub snapshot_id: i64,
    pub parent_snapshot_id: Option<i64>,
    pub sequence_number: Option<i64>,
    pub first_row_id: Option<i64>,
    pub manifest_list: Option<String>,
    summary: Option<BTreeMap<String, Value>>,
}

impl Snapshot {
    pub fn says(&self, key: &str) -> Option<&str> {
        self.summary.as_ref()?.get(key)?.as_str()
    }

    /// The name of its manifest list's file, which is new for each attempt.
    pub fn list_name(&self) -> Option<&str> {
        self.manifest_list.as_deref()?.rsplit('/').next()
    }
}

#[derive(Debug, Deserialize)]
struct Update {
    action: String,
    snapshot: Option<Snapshot>,
    /// Of `set-properties`.
    updates: Option<Value>,
}

/// What a commit does to one table.
#[derive(Debug, Deserialize)]
pub struct Change {
    identifier: Option<Identifier>,
    requirements: Option<Vec<Value>>,
    updates: Option<Vec<Update>>,
    #[serde(skip)]
    pub name: Identifier,
    /// Where the table is loaded.
    #[serde(skip)]
    pub path: String,
}

impl Change {
    fn updates(&self, action: &'static str) -> impl Iterator<Item = &Update> {
        let updates = self.updates.iter().flatten();
        updates.filter(move |it| it.action.eq_ignore_ascii_case(action))
    }

    /// The snapshots that it adds.
    pub fn added(&self) -> impl Iterator<Item = &Snapshot> {
        self.updates("add-snapshot").flat_map(|it| &it.snapshot)
    }

    pub fn adds(&self) -> bool {
        self.added().next().is_some()
    }

    /// That of the table which it is for, in lower case.
    pub fn uuid(&self) -> Option<String> {
        let (_, asserted) = self
            .requirements()
            .find(|(kind, _)| kind == "assert-table-uuid")?;
        Some(asserted["uuid"].as_str()?.to_ascii_lowercase())
    }

    /// Each with its type, in lower case.
    pub fn requirements(&self) -> impl Iterator<Item = (String, &Value)> {
        let kind = |it: &Value| it["type"].as_str().unwrap_or_default().to_ascii_lowercase();
        self.requirements
            .iter()
            .flatten()
            .map(move |it| (kind(it), it))
    }

    pub fn creates_its_table(&self) -> bool {
        self.requirements().any(|(kind, _)| kind == "assert-create")
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Transaction {
    table_changes: Vec<Change>,
}

/// A commit that adds a snapshot.
pub struct Commit {
    pub path: String,
    pub body: Bytes,
    pub changes: Vec<Arc<Change>>,
    pub is_transaction: bool,
}

impl Commit {
    /// `None` if it adds no snapshot.
    pub fn parse(matched: &Matched, path: &str, body: &Bytes) -> Result<Option<Self>, RestError> {
        let is_transaction = matched.kind == Kind::Transaction;
        let mut changes = match is_transaction {
            true => parse_json::<Transaction>(body)?.table_changes,
            false => vec![parse_json(body)?],
        };
        for change in &mut changes {
            (change.name, change.path) = match (is_transaction, change.identifier.take()) {
                (false, _) => (matched.name.clone(), path.to_owned()),
                (true, Some(name)) => (name.clone(), format!("{}{}", matched.catalog, name.path())),
                (true, None) => {
                    return Err(RestError::invalid(
                        "bad request body: a table change has no identifier",
                    ));
                }
            };
            let mut set = change.updates("set-properties").flat_map(|it| &it.updates);
            set.try_for_each(check_properties)?;
        }
        if !changes.iter().any(Change::adds) {
            return Ok(None);
        }
        if changes.len() > MOST_TABLES {
            let message = format!(
                "the transaction has {} tables, and the limit is {MOST_TABLES}",
                changes.len()
            );
            return Err(RestError::invalid(message));
        }
        Ok(Some(Self {
            path: path.to_owned(),
            body: body.clone(),
            changes: changes.into_iter().map(Arc::new).collect(),
            is_transaction,
        }))
    }

    pub fn added(&self) -> impl Iterator<Item = &Snapshot> {
        self.changes.iter().flat_map(|it| it.added())
    }

    /// That of its first snapshot, which is the same in each of its writer's attempts.
    pub fn id(&self) -> i64 {
        self.added().next().map_or(0, |it| it.snapshot_id)
    }
}

/// Whether a body that was sent to an unknown route adds a snapshot even so.
pub fn adds_a_snapshot(body: &[u8]) -> bool {
    let mut changes = parse_json(body).map_or(Vec::new(), |it: Transaction| it.table_changes);
    changes.extend(parse_json::<Change>(body));
    changes.iter().any(Change::adds)
}

/// Those of a table's properties that are Leasegate's.
pub fn own_properties(properties: &Value) -> Options {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    OWN.into_iter()
        .filter_map(|key| Some((key.into(), text(properties.get(key)?))))
        .collect()
}

pub fn check_properties(properties: &Value) -> Result<(), RestError> {
    let mut keys = properties.as_object().into_iter().flat_map(|it| it.keys());
    let is_misspelt = |key: &&String| {
        key.trim().to_lowercase().starts_with("leasegate.") && !OWN.contains(&key.as_str())
    };
    if let Some(key) = keys.find(is_misspelt) {
        let message = format!(
            "there is no table property {key:?}: Leasegate's are {}",
            OWN.join(" and ")
        );
        return Err(RestError::invalid(message));
    }
    turns::check_options(TURNS_PROPERTY, &own_properties(properties)).map_err(RestError::invalid)
}
