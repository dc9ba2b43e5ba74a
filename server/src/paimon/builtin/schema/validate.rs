//! What every stored schema must satisfy. Java checks the same when it loads a table, so a schema
//! that broke these rules would make the table unusable.

use std::collections::BTreeSet;

use super::options::{self, COLUMN_LISTS};
use super::types::{Atom, Field, MAX_DEPTH};
use super::{Definition, SchemaError, cast, require};

type Checked = Result<(), SchemaError>;

const SYSTEM_COLUMNS: [&str; 5] = [
    "_SEQUENCE_NUMBER",
    "_VALUE_KIND",
    "_LEVEL",
    "_ROW_ID",
    "rowkind",
];

/// Options with a fixed set of values, the default first.
const CHOICES: [(&str, &[&str]); 3] = [
    ("type", &["table", "materialized-table"]),
    (
        "merge-engine",
        &["deduplicate", "partial-update", "aggregation", "first-row"],
    ),
    (
        "changelog-producer",
        &["none", "input", "full-compaction", "lookup"],
    ),
];

pub fn check(table: &Definition) -> Checked {
    columns(table)?;
    table.rows().try_for_each(row)?;
    keys(table, "primary key", &table.primary_keys)?;
    keys(table, "partition key", &table.partition_keys)?;
    named_columns(table)?;
    settings(table)?;
    buckets(table)?;
    chain(table)
}

fn columns(table: &Definition) -> Checked {
    require!(!table.fields.is_empty(), "a table needs a column");
    for Field { name, ty, .. } in &table.fields {
        require!(
            !SYSTEM_COLUMNS.contains(&name.as_str()) && !name.starts_with("_KEY_"),
            "the column name {name:?} is reserved by Paimon"
        );
        require!(
            ty.depth() <= MAX_DEPTH,
            "column {name:?} is nested more than {MAX_DEPTH} levels deep"
        );
    }
    Ok(())
}

fn row(fields: &[Field]) -> Checked {
    let mut seen = BTreeSet::new();
    for field in fields {
        let Field { name, ty, .. } = field;
        require!(!name.trim().is_empty(), "a column's name cannot be blank");
        require!(seen.insert(name), "column {name:?} appears twice");
        if let Some(value) = &field.default_value {
            require!(
                cast::is_default_for(ty, value),
                "{value:?} cannot be the default of column {name:?}, of type {ty}"
            );
        }
    }
    Ok(())
}

fn keys(table: &Definition, role: &str, names: &[impl AsRef<str>]) -> Checked {
    let (columns, mut seen) = (table.by_name(), BTreeSet::new());
    for name in names.iter().map(AsRef::as_ref) {
        require!(seen.insert(name), "the {role} names {name:?} twice");
        let Some(Field { ty, .. }) = columns.get(name) else {
            return Err(SchemaError::Invalid(format!(
                "the {role} names {name:?}, which is not a column"
            )));
        };
        require!(
            !matches!(
                ty.atom(),
                None | Some(Atom::Variant | Atom::Blob | Atom::Spatial)
            ),
            "column {name:?}, of type {ty}, cannot be in the {role}"
        );
    }
    Ok(())
}

fn named_columns(table: &Definition) -> Checked {
    let columns = table.by_name();
    for (key, value) in &table.options {
        let (in_key, in_value) = match options::per_column(key) {
            Some((named, "sequence-group")) => (named, value.as_str()),
            Some((named, _)) => (named, ""),
            None if COLUMN_LISTS.contains(&key.as_str()) => ("", value.as_str()),
            None => continue,
        };
        for name in options::names(in_key).chain(options::names(in_value)) {
            require!(
                columns.contains_key(name),
                "the option '{key}' needs the column {name:?}"
            );
        }
    }
    Ok(())
}

fn choice(table: &Definition, key: &str, default: &str) -> String {
    let value = table.options.get(key).map_or(default, String::as_str);
    value.to_ascii_lowercase()
}

fn number(table: &Definition, key: &str, default: i32) -> Result<i32, SchemaError> {
    table.options.get(key).map_or(Ok(default), |value| {
        value.trim().parse().map_err(|_| {
            SchemaError::Invalid(format!("'{key}' must be a whole number, not {value:?}"))
        })
    })
}

fn settings(table: &Definition) -> Checked {
    for key in ["path", "branch"] {
        require!(
            !table.options.contains_key(key),
            "the option '{key}' cannot be stored: the catalog decides where a table's files are"
        );
    }
    for (key, allowed) in CHOICES {
        let value = choice(table, key, allowed[0]);
        require!(
            allowed.contains(&value.as_str()),
            "'{key}' must be one of {}, not {value:?}",
            allowed.join(", ")
        );
    }
    let least = number(table, "snapshot.num-retained.min", 10)?;
    require!(
        (1..=number(table, "snapshot.num-retained.max", i32::MAX)?).contains(&least),
        "'snapshot.num-retained.min', which is {least}, must be from 1 to 'snapshot.num-retained.max'"
    );
    if table.primary_keys.is_empty() {
        require!(
            choice(table, "changelog-producer", "none") == "none",
            "'changelog-producer' needs a primary key"
        );
        for key in ["primary-key.nullable", "streaming-read-overwrite"] {
            require!(
                !options::is_on(&table.options, key),
                "'{key}' needs a primary key"
            );
        }
    } else {
        let is_partition = |key| table.partition_keys.contains(key);
        require!(
            !table.primary_keys.iter().all(is_partition),
            "the primary key needs a column that is not a partition key"
        );
        require!(
            !options::is_on(&table.options, "row-tracking.enabled"),
            "'row-tracking.enabled' is for tables without a primary key"
        );
    }
    require!(
        !options::is_on(&table.options, "data-evolution.enabled")
            || options::is_on(&table.options, "row-tracking.enabled"),
        "'data-evolution.enabled' needs 'row-tracking.enabled'"
    );
    Ok(())
}

fn buckets(table: &Definition) -> Checked {
    let key: Vec<_> = options::listed(&table.options, "bucket-key").collect();
    keys(table, "'bucket-key'", &key)?;
    let keyed = !table.primary_keys.is_empty();
    match number(table, "bucket", -1)? {
        -1 => {
            require!(key.is_empty(), "'bucket-key' needs a 'bucket' count");
        }
        // Paimon's "postpone" mode.
        -2 if keyed => {}
        count => {
            require!(count > 0, "'bucket' must be positive or -1, not {count}");
            require!(
                keyed || !key.is_empty(),
                "a table with a 'bucket' count needs a primary key or a 'bucket-key'"
            );
        }
    }
    for name in key.into_iter().map(str::to_owned) {
        require!(
            !keyed || (table.primary_keys.contains(&name) && !table.partition_keys.contains(&name)),
            "'bucket-key' column {name:?} must be in the primary key and not a partition key"
        );
    }
    Ok(())
}

fn chain(table: &Definition) -> Checked {
    if !options::is_on(&table.options, "chain-table.enabled") {
        return Ok(());
    }
    let has = |key: &str| table.options.contains_key(key);
    let producer = choice(table, "changelog-producer", "none");
    let chain_keys = options::listed(&table.options, "chain-table.chain-partition-keys");
    let chain_keys: Vec<_> = chain_keys.map(str::to_owned).collect();
    for (met, need) in [
        (!table.primary_keys.is_empty(), "a primary key"),
        (!table.partition_keys.is_empty(), "a partition key"),
        (number(table, "bucket", -1)? > 0, "a 'bucket' count"),
        (has("sequence.field"), "'sequence.field'"),
        (
            has("partition.timestamp-pattern"),
            "'partition.timestamp-pattern'",
        ),
        (
            has("partition.timestamp-formatter"),
            "'partition.timestamp-formatter'",
        ),
        (
            producer == "none" || producer == "input",
            "a 'changelog-producer' of none or input",
        ),
        (
            table.partition_keys.ends_with(&chain_keys),
            "'chain-table.chain-partition-keys' to be the last partition keys",
        ),
    ] {
        require!(met, "'chain-table.enabled' needs {need}");
    }
    Ok(())
}
