//! Table options: which may change, and how they follow the columns that they name.

use std::collections::BTreeMap;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{Options, SchemaError, require};

/// They decide how the existing files are laid out or merged.
const FIXED_ONCE_WRITTEN: [&str; 21] = [
    "aggregation.remove-record-on-delete",
    "blob-descriptor-field",
    "blob-field",
    "blob-view-field",
    "bucket-function.type",
    "bucket-key",
    "data-evolution.enabled",
    "data-file.path-directory",
    "dynamic-bucket.initial-buckets",
    "force-lookup",
    "index-file-in-data-file-dir",
    "merge-engine",
    "partial-update.remove-record-on-delete",
    "partial-update.remove-record-on-sequence-group",
    "partition",
    "pk-clustering-override",
    "primary-key",
    "primary-key.nullable",
    "row-tracking.enabled",
    "rowkind.field",
    "sequence.snapshot-ordering",
];

/// Their values are lists of columns.
pub const COLUMN_LISTS: [&str; 5] = [
    "bucket-key",
    "sequence.field",
    "rowkind.field",
    "record-level.time-field",
    "vector-field",
];

/// Python sends whatever the user put in the dictionary: numbers and booleans too.
pub fn from_scalars<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Options, D::Error> {
    let given = Option::<BTreeMap<String, Value>>::deserialize(deserializer)?;
    let entries = given.into_iter().flatten();
    entries
        .map(|(key, value)| match scalar(value) {
            Some(text) => Ok((key, text)),
            None => Err(D::Error::custom(format!("option {key:?} must be a string"))),
        })
        .collect()
}

pub fn from_scalar<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    scalar(Value::deserialize(deserializer)?)
        .ok_or_else(|| D::Error::custom("an option's value must be a string"))
}

fn scalar(value: Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => None,
    }
}

pub fn is_on(options: &Options, key: &str) -> bool {
    options.get(key).is_some_and(|value| is_true(value))
}

fn is_true(value: &str) -> bool {
    value.eq_ignore_ascii_case("true")
}

/// The items of a comma-separated list.
pub fn names(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|it| !it.is_empty())
}

pub fn listed<'a>(options: &'a Options, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    names(options.get(key).map_or("", String::as_str))
}

/// Whether `key` may take this value, or be removed, on a table that had the options `old`.
pub fn check_change(
    old: &Options,
    key: &str,
    value: Option<&str>,
    has_snapshots: bool,
) -> Result<(), SchemaError> {
    let before = old.get(key).map(String::as_str);
    if before == value {
        return Ok(());
    }
    let is_plain = |kind: Option<&str>| kind.is_none_or(|it| it.eq_ignore_ascii_case("table"));
    require!(
        key != "type" || (is_plain(before) && is_plain(value)),
        "a table's 'type' cannot change"
    );
    if !has_snapshots {
        return Ok(());
    }
    require!(
        !FIXED_ONCE_WRITTEN.contains(&key),
        "the option '{key}' cannot change once the table has a snapshot"
    );
    let (was_on, turns_on) = (before.is_some_and(is_true), value.is_some_and(is_true));
    match key {
        "bucket" => {
            let is_dynamic = |count: Option<&str>| count.is_none_or(|it| it.trim() == "-1");
            require!(
                is_dynamic(before) == is_dynamic(value),
                "'bucket' cannot change to or from -1, its default, once the table has a snapshot"
            );
        }
        "deletion-vectors.enabled" => {
            require!(
                was_on == turns_on || is_on(old, "deletion-vectors.modifiable"),
                "changing '{key}' can duplicate rows: compact fully, then set 'deletion-vectors.modifiable'"
            );
        }
        "ignore-delete" | "ignore-update-before" => {
            require!(
                turns_on || !was_on,
                "'{key}' cannot be turned off once the table has a snapshot"
            );
        }
        "clustering.columns" => {
            require!(
                !old.contains_key("pk-clustering-override"),
                "'{key}' cannot change while 'pk-clustering-override' is set"
            );
        }
        _ => {}
    }
    Ok(())
}

/// Splits `fields.COLUMNS.SETTING`.
pub fn per_column(key: &str) -> Option<(&str, &str)> {
    key.strip_prefix("fields.")?.split_once('.')
}

/// Whether a primary-key index is built on the column.
pub fn is_indexed(options: &Options, column: &str) -> bool {
    options.iter().any(|(key, list)| {
        key.starts_with("pk-")
            && key.ends_with(".index.columns")
            && names(list).any(|name| name == column)
    })
}

pub fn rename_column(options: &mut Options, from: &str, to: &str) {
    let renamed = |list: &str| {
        if !names(list).any(|name| name == from) {
            return list.to_owned();
        }
        let names = names(list).map(|name| if name == from { to } else { name });
        names.collect::<Vec<_>>().join(",")
    };
    let entries = std::mem::take(options).into_iter();
    *options = entries
        .map(|(key, value)| match per_column(&key) {
            Some((columns, setting)) => {
                let key = format!("fields.{}.{setting}", renamed(columns));
                match setting {
                    "sequence-group" => (key, renamed(&value)),
                    _ => (key, value),
                }
            }
            None if COLUMN_LISTS.contains(&key.as_str()) => (key, renamed(&value)),
            None => (key, value),
        })
        .collect();
}
