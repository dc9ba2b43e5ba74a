//! The rules that relate options to single columns, which a line of a rule table cannot say.
//! An option gives one fault at most: its key may be long, and each message repeats it.

use std::collections::BTreeSet;

use super::rulebook::Family;
use super::types::{DataType, Field, Shape};
use super::validate::{Faults, Table};

const DEFAULT_FUNCTION: &str = "fields.default-aggregate-function";

pub fn check(table: &Table, faults: &mut Faults) {
    let covered = file_indexes(table);
    for (key, value) in &table.definition.options {
        let checked = if key.starts_with("fields") {
            per_column(table, key, value)
        } else if let Some(rest) = key.strip_prefix("file-index.") {
            file_index(table, &covered, rest, value)
        } else {
            Ok(())
        };
        if let Err(why) = checked {
            faults.add(format!("the option '{key}' {why}"));
        }
    }
    keys(table, faults);
    files(table, faults);
    functions(table, faults);
    let ways = [
        "blob-descriptor-field",
        "blob-view-field",
        "video-frame-field",
    ];
    for (first, second) in [(0, 1), (0, 2), (1, 2)].map(|(a, b)| (ways[a], ways[b])) {
        if let Some(name) = table
            .listed(first)
            .intersection(&table.listed(second))
            .next()
        {
            let message = format!("column {name:?} cannot be in both '{first}' and '{second}'");
            faults.blame(vec![first, second], message);
        }
    }
    let mut indexed = BTreeSet::new();
    for (key, _) in table.matching("pk-*.index.columns") {
        for name in table.listed(key) {
            if !indexed.insert(name) {
                faults.add(format!(
                    "column {name:?} can have only one primary-key index"
                ));
            }
        }
    }
    for name in table.listed("clustering.columns") {
        let field = table.columns.get(name);
        if field.is_some_and(|it| it.ty.any(&|part| part.is("spatial"))) {
            faults.add(format!(
                "'clustering.columns' cannot name the spatial column {name:?}"
            ));
        }
    }
}

fn column<'a>(table: &Table<'a>, name: &str) -> Result<&'a DataType, String> {
    let field = table.columns.get(name).copied();
    field
        .map(|it| &it.ty)
        .ok_or_else(|| format!("needs the column {name:?}"))
}

fn unfit(name: &str, ty: &DataType) -> String {
    format!("cannot apply to column {name:?}, of type {}", ty.outline())
}

/// Java takes every key that starts with `fields` for `fields.COLUMNS.SETTING`.
fn per_column(table: &Table, key: &str, value: &str) -> Result<(), String> {
    let mut parts = key.splitn(3, '.').skip(1);
    let names = parts.next().ok_or("must go on with a dot and a column")?;
    let setting = parts.next().unwrap_or_default();
    let count = if setting == "map.storage-layout" {
        1
    } else {
        usize::MAX
    };
    for name in names
        .splitn(count, ',')
        .filter(|it| *it != "default-aggregate-function")
    {
        let ty = column(table, name)?;
        let is_fit = match (setting, &ty.shape) {
            ("map.storage-layout", Shape::Map(key, values)) => {
                !value.eq_ignore_ascii_case("shared-shredding")
                    || key.is("varchar") && !key.nullable && !values.any(&|it| it.is("blob|vector"))
            }
            ("map.storage-layout", _) => false,
            (_, Shape::Row(_)) => !setting.contains('.'),
            _ => true,
        };
        if !is_fit {
            return Err(unfit(name, ty));
        }
    }
    Ok(())
}

/// The column of an indexed `MAP[KEY]`.
fn map_of(item: &str) -> Option<&str> {
    Some(item.strip_suffix(']')?.split_once('[')?.0)
}

/// Each file index, with each column or map that it covers.
fn file_indexes<'a>(table: &Table<'a>) -> BTreeSet<(&'a str, &'a str)> {
    let mut covered = BTreeSet::new();
    for (key, _) in table.matching("file-index.*.columns") {
        let index = key.split('.').nth(1).unwrap_or_default();
        for item in table.listed(key) {
            covered.extend([(index, item), (index, map_of(item).unwrap_or(item))]);
        }
    }
    covered
}

/// `rest` is `INDEX.columns` or `INDEX.COLUMN.SETTING`.
fn file_index(
    table: &Table,
    covered: &BTreeSet<(&str, &str)>,
    rest: &str,
    value: &str,
) -> Result<(), String> {
    let Some(index) = rest.strip_suffix(".columns") else {
        let [index, name, _] = rest.split('.').collect::<Vec<_>>()[..] else {
            return Ok(());
        };
        return match covered.contains(&(index, name)) {
            true => Ok(()),
            false => Err(format!("needs {name:?} in 'file-index.{index}.columns'")),
        };
    };
    let types = Family::Index.types(index, table.plugins);
    let types = types.map_err(|known| format!("must name an index: {known}"))?;
    for item in value.trim_end_matches(',').split(',').map(str::trim) {
        let name = map_of(item).unwrap_or(item);
        let ty = column(table, name)?;
        let is_fit = match &ty.shape {
            _ if name == item => ty.is(types),
            Shape::Map(key, values) => {
                let layout = table.get(&format!("fields.{name}.map.storage-layout"));
                let is_whole = layout.is_none_or(|it| it.eq_ignore_ascii_case("default"));
                key.is("text") && values.is(types) && is_whole
            }
            _ => false,
        };
        if !is_fit {
            return Err(unfit(name, ty));
        }
    }
    Ok(())
}

fn keys(table: &Table, faults: &mut Faults) {
    let primary = &table.definition.primary_keys;
    let partition = &table.definition.partition_keys;
    let partition: BTreeSet<_> = partition.iter().map(String::as_str).collect();
    if !primary.is_empty() && primary.iter().all(|key| partition.contains(&**key)) {
        faults.add("the primary key needs a column that is not a partition key".into());
    }
    if primary.is_empty() && table.is_set("bucket-key") && table.listed("bucket-key").is_empty() {
        faults.blame(vec!["bucket-key"], "'bucket-key' must name a column".into());
    }
    for name in table.listed("bucket-key") {
        if partition.contains(name) || !(primary.is_empty() || table.is_key(name)) {
            let message = format!(
                "'bucket-key' column {name:?} must be in the primary key, if there is one, and not a partition key"
            );
            faults.blame(vec!["bucket-key"], message);
        }
    }
    for name in table.listed("sequence.field") {
        if table
            .get(&format!("fields.{name}.aggregate-function"))
            .is_some()
        {
            faults.add(format!(
                "'sequence.field' column {name:?} cannot be aggregated"
            ));
        }
        if !primary.is_empty() && table.is_in_blob_file(table.columns[name]) {
            faults.add(format!(
                "'sequence.field' cannot name the BLOB column {name:?}"
            ));
        }
    }
}

/// Each column must go to a kind of file that can hold it.
fn files(table: &Table, faults: &mut Faults) {
    let mut ordinary = 0;
    for field in &table.definition.fields {
        let Field { name, ty, .. } = field;
        if !ty.is_blob() && ty.any(&|part| part.is("blob")) {
            faults.add(format!(
                "column {name:?} may hold a BLOB only as itself, an array's element or a map's value"
            ));
        }
        let is_apart = ty.is("vector") && table.get("vector.file.format").is_some();
        ordinary += usize::from(!is_apart && !ty.is_blob());
        let key = match is_apart {
            true => "vector.file.format",
            false if table.is_in_blob_file(field) => continue,
            false => "file.format",
        };
        let format = table.get(key).unwrap_or("parquet");
        let types = Family::Format.types(format, table.plugins).unwrap_or("any");
        if ty.any(&|part| !part.is(types)) {
            faults.add(format!(
                "the '{key}' {format} cannot hold column {name:?}, of type {ty}"
            ));
        }
    }
    if ordinary == 0 {
        faults.add("a table needs a column besides its BLOBs and vectors".into());
    }
    if ordinary > 1 && table.is("file.format", "text") {
        faults.add("the 'file.format' text holds only one column".into());
    }
}

/// The columns that order a partial update's sequence groups, and those that they protect.
fn groups<'a>(table: &Table<'a>, faults: &mut Faults) -> [BTreeSet<&'a str>; 2] {
    const REMOVING: &str = "partial-update.remove-record-on-sequence-group";
    let (mut ordering, mut protected) = (BTreeSet::new(), BTreeSet::new());
    for (key, value) in table.matching("fields.*.sequence-group") {
        let own = key.split('.').nth(1).unwrap_or_default().split(',');
        let mut wrong = None;
        for name in own {
            let is_blob = column(table, name).is_ok_and(|ty| ty.is_blob());
            wrong = wrong.or((table.is_key(name) || is_blob).then_some(name));
            ordering.insert(name);
        }
        for name in value.trim_end_matches(',').split(',') {
            let is_free = protected.insert(name) && !table.is_key(name) && !name.is_empty();
            wrong = wrong.or((!is_free).then_some(name));
        }
        if let Some(name) = wrong {
            faults.add(format!(
                "the option '{key}' cannot name {name:?}: a column is in one group at most, a key in none, and a BLOB orders none"
            ));
        }
    }
    let mut removing = table.get(REMOVING).into_iter().flat_map(|it| it.split(','));
    if let Some(name) = removing.find(|name| !ordering.contains(name)) {
        let message = format!("'{REMOVING}' needs the option 'fields.{name}.sequence-group'");
        faults.blame(vec![REMOVING], message);
    }
    [ordering, protected]
}

fn functions(table: &Table, faults: &mut Faults) {
    let is_partial = table.is("merge-engine", "partial-update");
    let merges = is_partial || table.is("merge-engine", "aggregation");
    if !merges || table.definition.primary_keys.is_empty() {
        return;
    }
    let [ordering, protected] = match is_partial {
        true => groups(table, faults),
        false => [table.listed("sequence.field"), BTreeSet::new()],
    };
    let mut unknown = BTreeSet::new();
    for Field { name, ty, .. } in &table.definition.fields {
        let own = format!("fields.{name}.aggregate-function");
        let mut given = [own.as_str(), DEFAULT_FUNCTION].into_iter();
        let Some((key, function)) = given.find_map(|key| Some((key, table.get(key)?))) else {
            continue;
        };
        let why = match Family::Function.types(function, table.plugins) {
            Err(known) if unknown.insert(key.to_owned()) => {
                format!("must be {known}, not {function:?}")
            }
            Err(_) => continue,
            Ok(_) if table.is_key(name) || ordering.contains(&**name) => continue,
            Ok(types) if !ty.is(types) => format!("is {function}, which {}", unfit(name, ty)),
            Ok(_)
                if is_partial
                    && function != "last_non_null_value"
                    && !protected.contains(&**name) =>
            {
                format!("needs column {name:?} to be in a 'fields.*.sequence-group'")
            }
            Ok(_) => continue,
        };
        faults.add(format!("the option '{key}' {why}"));
    }
}
