//! Table options: which may change, and how they follow the columns that they name.

use std::collections::BTreeMap;
use std::ops::Bound;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::rulebook::{self, Setting};
use super::validate::Fault;
use super::{Options, SchemaError, require};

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

/// The keys from `start` on.
pub fn from(start: &str) -> (Bound<&str>, Bound<&str>) {
    (Bound::Included(start), Bound::Unbounded)
}

/// A pattern may hold one `*`.
pub fn is_like(key: &str, pattern: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => key.strip_prefix(start).is_some_and(|it| it.ends_with(end)),
        None => key == pattern,
    }
}

/// The options that a line of `options.txt` is about. Of several spellings, Java reads the first.
pub fn of<'a>(options: &'a Options, setting: &Setting) -> Vec<(&'a str, &'a str)> {
    let found: Vec<_> = match setting.keys[0] {
        pattern if pattern.contains('*') => {
            (options.iter().filter(|(key, _)| is_like(key, pattern))).collect()
        }
        _ => Vec::from_iter(
            setting
                .keys
                .iter()
                .find_map(|key| options.get_key_value(*key)),
        ),
    };
    (found.into_iter().map(|(key, value)| (&**key, &**value))).collect()
}

/// The table as it was before the request: a change cannot grant itself permission.
pub struct Before<'a> {
    pub options: &'a Options,
    pub has_snapshots: bool,
    pub faults: &'a [Fault],
}

impl Before<'_> {
    /// Whether the table has a fault that only a change of frozen options, such as `key`, can mend.
    fn is_stuck_on(&self, key: &str) -> bool {
        let is_frozen = |key: &&str| {
            ["bucket", "deletion-vectors.enabled"].contains(key)
                || rulebook::find(key).is_some_and(|it| it.fixed || it.stays_on)
        };
        let is_stuck =
            |fault: &Fault| fault.keys.contains(&key) && fault.keys.iter().all(is_frozen);
        self.faults.iter().any(is_stuck)
    }
}

/// Whether `key` may take this value, or be removed.
pub fn check_change(table: &Before, key: &str, value: Option<&str>) -> Result<(), SchemaError> {
    const WRITTEN: &str = "once the table has been written to";
    let old = table.options;
    let before = old.get(key).map(String::as_str);
    if before == value {
        return Ok(());
    }
    require!(
        key != "type" || is_same_type(before, value),
        "a table's 'type' cannot change"
    );
    if !table.has_snapshots || table.is_stuck_on(key) {
        return Ok(());
    }
    let setting = rulebook::find(key);
    require!(
        !setting.is_some_and(|it| it.fixed),
        "the option '{key}' cannot change {WRITTEN}"
    );
    let (was_on, turns_on) = (before.is_some_and(is_true), value.is_some_and(is_true));
    require!(
        turns_on || !was_on || !setting.is_some_and(|it| it.stays_on),
        "'{key}' cannot be turned off {WRITTEN}"
    );
    match key {
        "bucket" => {
            let is_dynamic = |count: Option<&str>| count.is_none_or(|it| it.trim() == "-1");
            require!(
                is_dynamic(before) == is_dynamic(value),
                "'bucket' cannot change to or from -1, its default, {WRITTEN}"
            );
        }
        "deletion-vectors.enabled" => {
            require!(
                was_on == turns_on || is_on(old, "deletion-vectors.modifiable"),
                "changing '{key}' can duplicate rows: compact fully, then set 'deletion-vectors.modifiable'"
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

pub fn is_same_type(one: Option<&str>, other: Option<&str>) -> bool {
    (one.unwrap_or("table")).eq_ignore_ascii_case(other.unwrap_or("table"))
}

/// Splits `fields.COLUMNS.SETTING`.
fn per_column(key: &str) -> Option<(&str, &str)> {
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
            None if rulebook::find(&key).is_some_and(|it| it.renamed) => (key, renamed(&value)),
            None => (key, value),
        })
        .collect();
}
