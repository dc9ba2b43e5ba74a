//! Finds all that is wrong with a schema. Java checks most of it whenever it loads a table, and the
//! rest when it writes, so a schema with a fault makes the table unusable.

use std::collections::{BTreeMap, BTreeSet};

use super::condition::Clause;
use super::rulebook::{self, RULES, SETTINGS};
use super::types::{Field, MAX_DEPTH};
use super::value::{self, Kind};
use super::{Definition, Plugins, literal, options, usage};

const SYSTEM_COLUMNS: [&str; 5] = [
    "_SEQUENCE_NUMBER",
    "_VALUE_KIND",
    "_LEVEL",
    "_ROW_ID",
    "rowkind",
];

pub struct Fault {
    /// The same for as long as the fault lasts, whatever else changes.
    pub message: String,
    /// The options of the rule tables that take part in it.
    pub keys: Vec<&'static str>,
}

/// A schema under examination.
pub struct Table<'a> {
    pub definition: &'a Definition,
    pub plugins: &'a Plugins,
    pub columns: BTreeMap<&'a str, &'a Field>,
    primary_keys: BTreeSet<&'a str>,
    inline_blobs: BTreeSet<&'a str>,
    /// Options under today's keys. One with a bad value counts as not set, so that removing it never
    /// brings another fault to light.
    valid: BTreeMap<&'a str, &'a str>,
}

/// The faults found so far.
#[derive(Default)]
pub struct Faults(Vec<Fault>);

impl Faults {
    pub fn add(&mut self, message: String) {
        self.blame(Vec::new(), message);
    }

    pub fn blame(&mut self, keys: Vec<&'static str>, message: String) {
        self.0.push(Fault { message, keys });
    }
}

pub fn faults(definition: &Definition, plugins: &Plugins) -> Vec<Fault> {
    let table = &Table::new(definition, plugins);
    let mut faults = Faults::default();
    columns(table, &mut faults);
    keys(table, "primary key", &definition.primary_keys, &mut faults);
    keys(
        table,
        "partition key",
        &definition.partition_keys,
        &mut faults,
    );
    values(table, &mut faults);
    if definition.is_paimon_table() {
        rules(table, &mut faults);
        usage::check(table, &mut faults);
    }
    faults.0
}

impl<'a> Table<'a> {
    fn new(definition: &'a Definition, plugins: &'a Plugins) -> Self {
        let given = &definition.options;
        let mut table = Self {
            definition,
            plugins,
            columns: definition.by_name(),
            primary_keys: definition.primary_keys.iter().map(String::as_str).collect(),
            inline_blobs: BTreeSet::new(),
            valid: (given.iter().map(|(key, value)| (&**key, &**value))).collect(),
        };
        let mut seen = BTreeSet::new();
        for setting in SETTINGS.iter().filter(|it| seen.insert(it.keys[0])) {
            for (key, value) in options::of(given, setting) {
                let key = match setting.keys[..] {
                    [_] => key,
                    _ => setting.keys[0],
                };
                match setting.kind.check(value, &table) {
                    Ok(()) => table.valid.insert(key, value),
                    Err(_) => table.valid.remove(key),
                };
            }
        }
        let inline = ["blob-descriptor-field", "blob-view-field"].map(|key| table.listed(key));
        table.inline_blobs = inline.into_iter().flatten().collect();
        table
    }

    /// The valid options whose keys fit a pattern, which may hold one `*`.
    pub fn matching(&self, pattern: &str) -> Vec<(&'a str, &'a str)> {
        let start = pattern.split('*').next().unwrap_or_default();
        let from_start = self.valid.range::<str, _>(options::from(start));
        let near = from_start.take_while(|(key, _)| key.starts_with(start));
        let found = near.filter(|(key, _)| options::is_like(key, pattern));
        found.map(|(key, value)| (*key, *value)).collect()
    }

    pub fn get(&self, key: &str) -> Option<&'a str> {
        self.valid.get(key).copied()
    }

    pub fn is_set(&self, pattern: &str) -> bool {
        !self.matching(pattern).is_empty()
    }

    /// The value or else the default. An option by level or by column has several.
    pub fn values(&self, pattern: &str) -> Vec<&'a str> {
        let setting = rulebook::find(pattern);
        let given = self.matching(pattern).into_iter().map(|(_, value)| value);
        let given: Vec<_> = match setting.map(|it| &it.kind) {
            Some(Kind::Levels(_)) => given.filter_map(value::levels).flatten().collect(),
            _ => given.collect(),
        };
        match setting.and_then(|it| it.default) {
            Some(default) if given.is_empty() => match rulebook::find(default) {
                Some(_) => self.values(default),
                None => vec![default],
            },
            _ => given,
        }
    }

    pub fn is(&self, key: &str, value: &str) -> bool {
        (self.values(key).iter()).any(|it| it.eq_ignore_ascii_case(value))
    }

    pub fn listed(&self, key: &str) -> BTreeSet<&'a str> {
        options::names(self.get(key).unwrap_or_default()).collect()
    }

    pub fn is_key(&self, column: &str) -> bool {
        self.primary_keys.contains(column)
    }

    pub fn is_in_blob_file(&self, field: &Field) -> bool {
        field.ty.is_blob() && !self.inline_blobs.contains(field.name.as_str())
    }
}

fn columns(table: &Table, faults: &mut Faults) {
    let definition = table.definition;
    if definition.fields.is_empty() && definition.is_paimon_table() {
        faults.add("a table needs a column".into());
    }
    for Field { name, ty, .. } in &definition.fields {
        let is_reserved = SYSTEM_COLUMNS.contains(&name.as_str()) || name.starts_with("_KEY_");
        if is_reserved && definition.is_paimon_table() {
            faults.add(format!("the column name {name:?} is reserved by Paimon"));
        }
        if ty.depth() > MAX_DEPTH {
            faults.add(format!(
                "column {name:?} is nested more than {MAX_DEPTH} levels deep"
            ));
        }
    }
    for row in definition.rows() {
        let mut seen = BTreeSet::new();
        for field in row {
            let Field { name, ty, .. } = field;
            if name.trim().is_empty() {
                faults.add("a column's name cannot be blank".into());
            }
            if !seen.insert(name) {
                faults.add(format!("column {name:?} appears twice"));
            }
            let default = field.default_value.as_ref();
            if let Some(value) = default.filter(|it| !literal::is_default_for(ty, it)) {
                faults.add(format!(
                    "{value:?} cannot be the default of column {name:?}, of type {ty}"
                ));
            }
        }
    }
}

fn keys(table: &Table, role: &str, names: &[String], faults: &mut Faults) {
    let mut seen = BTreeSet::new();
    for name in names {
        faults.add(match table.columns.get(name.as_str()) {
            _ if !seen.insert(name) => format!("the {role} names {name:?} twice"),
            None => format!("the {role} names {name:?}, which is not a column"),
            Some(Field { ty, .. }) if ty.atom().is_none() || ty.is("variant|blob|spatial") => {
                format!("column {name:?}, of type {ty}, cannot be in the {role}")
            }
            Some(_) => continue,
        });
    }
}

fn values(table: &Table, faults: &mut Faults) {
    let given = &table.definition.options;
    for key in ["path", "branch"] {
        if given.contains_key(key) {
            faults.add(format!(
                "the option '{key}' cannot be stored: the catalog decides where a table's files are"
            ));
        }
    }
    for setting in SETTINGS.iter() {
        // Other types of table share no more than the spelling of values.
        let is_read = table.definition.is_paimon_table()
            || matches!(setting.kind, Kind::Plain(..) | Kind::Choice { .. })
                && setting.when.0.is_empty();
        let found = options::of(given, setting);
        if found.is_empty() || !is_read || !setting.when.holds(table) {
            continue;
        }
        for (key, value) in found {
            if let Err(why) = setting.kind.check(value, table) {
                faults.blame(vec![setting.keys[0]], format!("the option '{key}' {why}"));
            }
        }
    }
}

fn rules(table: &Table, faults: &mut Faults) {
    for rule in RULES.iter().filter(|rule| rule.when.holds(table)) {
        for need in rule.needs.0.iter().filter(|need| !need.holds(table)) {
            let keys = rule.when.0.iter().chain([need]).flat_map(Clause::keys);
            let refusal = rule
                .wording
                .map_or_else(|| rule.when.refusal(need), str::to_owned);
            faults.blame(keys.collect(), refusal);
        }
    }
}
