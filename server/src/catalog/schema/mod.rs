//! Table schemas, and the rules for making and changing them. Nothing here does I/O.

mod cast;
mod change;
mod condition;
mod directive;
mod literal;
mod options;
mod replace;
mod rulebook;
#[cfg(test)]
mod tests;
mod types;
mod usage;
mod validate;
mod value;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Deserializer, Serialize};

use crate::paimon::Call;
pub use change::Change;
pub use options::from_scalars;
use types::FIRST_SYSTEM_ID;
pub use types::{Atom, Field};
use validate::Fault;

/// The version of the schema file's format.
const FILE_VERSION: u32 = 3;

pub type Options = BTreeMap<String, String>;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum SchemaError {
    #[error("{0}")]
    Invalid(String),
    #[error("column {0:?} already exists")]
    ColumnExists(String),
    #[error("column {0:?} does not exist")]
    NoColumn(String),
}

/// The names of plug-ins that an operator allows in table options.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct Plugins {
    /// Let tables use this plug-in file format, such as lance; every client must have it
    #[arg(long, env = "LEASEGATE_ALLOW_FORMAT", value_name = "NAME,...", value_delimiter = ',', value_parser = plugin_name, conflicts_with = "upstream")]
    allow_format: Vec<String>,

    /// Let tables use this plug-in aggregate function
    #[arg(long, env = "LEASEGATE_ALLOW_FUNCTION", value_name = "NAME,...", value_delimiter = ',', value_parser = plugin_name, conflicts_with = "upstream")]
    allow_function: Vec<String>,

    /// Let tables use this plug-in file index
    #[arg(long, env = "LEASEGATE_ALLOW_INDEX", value_name = "NAME,...", value_delimiter = ',', value_parser = plugin_name, conflicts_with = "upstream")]
    allow_index: Vec<String>,
}

impl Plugins {
    /// Adds the file formats that pypaimon comes with, for a call that it makes.
    pub fn for_call(&self, call: &Call) -> Self {
        let mut plugins = self.clone();
        if call.is_from_python {
            let own = ["lance", "mosaic", "video", "vortex"];
            plugins.allow_format.extend(own.map(String::from));
        }
        plugins
    }
}

fn plugin_name(text: &str) -> Result<String, &'static str> {
    match text.split_whitespace().collect::<Vec<_>>()[..] {
        [name] => Ok(name.to_owned()),
        _ => Err("write names with commas between them"),
    }
}

/// Returns [`SchemaError::Invalid`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::catalog::schema::SchemaError::Invalid(format!($($message)+)));
        }
    };
}
use require;

/// Whether the whole text fits a regular expression.
macro_rules! fits {
    ($text:expr, $pattern:literal) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
            regex::Regex::new(concat!("^(?:", $pattern, ")$")).expect("a valid pattern")
        });
        PATTERN.is_match($text)
    }};
}
use fits;

/// A schema as the REST calls carry it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Definition {
    pub fields: Vec<Field>,
    #[serde(default, deserialize_with = "or_default")]
    pub partition_keys: Vec<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub primary_keys: Vec<String>,
    #[serde(default, deserialize_with = "options::from_scalars")]
    pub options: Options,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
}

/// One version of a branch's schema, as its `schema-N` file holds it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", from = "SchemaFile")]
pub struct Schema {
    version: u32,
    pub id: i64,
    #[serde(flatten)]
    pub definition: Definition,
    /// Never falls: a new column with a dropped one's id would read the old one's data.
    highest_field_id: i32,
    pub time_millis: i64,
}

/// Early versions of the file leave out fields, and imply other defaults.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SchemaFile {
    version: Option<u32>,
    id: i64,
    #[serde(flatten)]
    definition: Definition,
    highest_field_id: i32,
    time_millis: Option<i64>,
}

impl From<SchemaFile> for Schema {
    fn from(mut file: SchemaFile) -> Self {
        let (version, options) = (file.version.unwrap_or(1), &mut file.definition.options);
        for (until, option, default) in [(1, "bucket", "1"), (2, "file.format", "orc")] {
            if version <= until {
                options.entry(option.into()).or_insert(default.into());
            }
        }
        // It is where the table once was.
        options.remove(super::registered::PATH);
        Self {
            version: version.max(FILE_VERSION),
            id: file.id,
            definition: file.definition,
            highest_field_id: file.highest_field_id,
            time_millis: file.time_millis.unwrap_or(0),
        }
    }
}

/// Reads `null` as empty, as Paimon's clients mean it.
pub fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Default + Deserialize<'de>,
{
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

impl Schema {
    /// The first schema of a new table.
    pub fn first(
        mut definition: Definition,
        plugins: &Plugins,
        now_millis: i64,
    ) -> Result<Self, SchemaError> {
        for field in &mut definition.fields {
            directive::apply(field, &mut definition.options)?;
        }
        let highest_field_id = definition.settle_ids();
        definition.normalize()?;
        definition.check(plugins, &[])?;
        Ok(Self {
            version: FILE_VERSION,
            id: 0,
            definition,
            highest_field_id,
            time_millis: now_millis,
        })
    }

    /// The schema that follows this one: all of the changes, or none.
    pub fn altered(
        &self,
        changes: &[Change],
        has_snapshots: bool,
        plugins: &Plugins,
        now_millis: i64,
    ) -> Result<Self, SchemaError> {
        let mut next = self.clone();
        next.id += 1;
        next.time_millis = now_millis;
        let before = options::Before {
            options: self.options(),
            has_snapshots,
            faults: &validate::faults(&self.definition, plugins),
        };
        for change in changes {
            change.apply(&mut next, &before)?;
        }
        require!(
            next.highest_field_id < FIRST_SYSTEM_ID,
            "the table has run out of column ids"
        );
        next.definition.normalize()?;
        next.definition.check(plugins, before.faults)?;
        Ok(next)
    }

    pub fn options(&self) -> &Options {
        &self.definition.options
    }
}

impl Definition {
    /// Refuses any fault but those that the table already had. An earlier release may have stored
    /// several, and they are mended one at a time.
    fn check(&self, plugins: &Plugins, had: &[Fault]) -> Result<(), SchemaError> {
        let had: BTreeSet<_> = had.iter().map(|fault| &fault.message).collect();
        let mut faults = validate::faults(self, plugins).into_iter();
        let new = faults.find(|fault| !had.contains(&fault.message));
        new.map_or(Ok(()), |fault| Err(SchemaError::Invalid(fault.message)))
    }

    /// Whether Paimon keeps its data under snapshots, and so applies its rules for options.
    fn is_paimon_table(&self) -> bool {
        let kind = self.options.get("type");
        !kind.is_some_and(|it| fits!(it, "(?i)(format|object|lance|iceberg)-table"))
    }

    fn by_name(&self) -> BTreeMap<&str, &Field> {
        self.fields
            .iter()
            .map(|it| (it.name.as_str(), it))
            .collect()
    }

    /// The columns, then each nested row.
    fn rows(&self) -> impl Iterator<Item = &[Field]> {
        let nested = self.fields.iter().flat_map(|field| field.ty.rows());
        std::iter::once(self.fields.as_slice()).chain(nested)
    }

    /// Keeps the client's field ids if they are usable, and returns the highest. Older Python
    /// clients number each nested row from 0; no file refers to an id yet, so they can be replaced.
    fn settle_ids(&mut self) -> i32 {
        let mut ids = BTreeSet::new();
        let mut usable = |id| (0..FIRST_SYSTEM_ID).contains(&id) && ids.insert(id);
        if self.rows().flatten().all(|field| usable(field.id)) {
            return ids.last().copied().unwrap_or(-1);
        }
        let mut highest = -1;
        for field in &mut self.fields {
            highest += 1;
            field.id = highest;
            field.ty.number(&mut highest);
        }
        highest
    }

    /// Moves keys given as options to their place, and makes the primary key NOT NULL.
    fn normalize(&mut self) -> Result<(), SchemaError> {
        for (option, keys) in [
            ("primary-key", &mut self.primary_keys),
            ("partition", &mut self.partition_keys),
        ] {
            if let Some(list) = self.options.remove(option) {
                require!(
                    keys.is_empty(),
                    "the option '{option}' names keys that the schema already has"
                );
                *keys = options::names(&list).map(str::to_owned).collect();
            }
        }
        let nullable = options::is_on(&self.options, "primary-key.nullable");
        let keys: BTreeSet<_> = self.primary_keys.iter().collect();
        for field in &mut self.fields {
            if keys.contains(&field.name) {
                field.ty.nullable = nullable;
            }
        }
        Ok(())
    }
}
