//! The kinds of table, and the rules for those that are not Paimon's own. Nothing here does I/O.

use serde_json::json;

use crate::catalog::Result;
use crate::catalog::schema::{Definition, Options};
use crate::catalog::unserved::is_on;
use crate::rest::RestError;

const FILE_FORMATS: [&str; 6] = ["csv", "json", "mosaic", "orc", "parquet", "text"];

/// Has the catalog keep a format table's partitions.
pub const STORED_PARTITIONS: &str = "metastore.partitioned-table";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A table with snapshots, materialized or not.
    Paimon,
    /// A directory of files in one format.
    Format,
    /// A directory whose files are its rows.
    Object,
    /// A Lance or Iceberg table.
    Other,
}

fn lowercase(options: &Options, key: &str) -> Option<String> {
    options.get(key).map(|value| value.to_ascii_lowercase())
}

impl Kind {
    /// An unknown type is left for the rules of a Paimon table to refuse.
    pub fn of(options: &Options) -> Self {
        match lowercase(options, "type").as_deref() {
            Some("format-table") => Self::Format,
            Some("object-table") => Self::Object,
            Some("lance-table" | "iceberg-table") => Self::Other,
            _ => Self::Paimon,
        }
    }

    /// What messages call a registered table of this kind.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Paimon => "an external table",
            Self::Format => "a format table",
            Self::Object => "an object table",
            Self::Other => "a Lance or Iceberg table",
        }
    }
}

/// Clients show these columns for an object table, whichever it was created with.
pub fn set_object_columns(definition: &mut Definition) -> Result<()> {
    let columns = json!([
        {"name": "path", "type": "STRING NOT NULL"},
        {"name": "name", "type": "STRING NOT NULL"},
        {"name": "length", "type": "BIGINT NOT NULL"},
        {"name": "mtime", "type": "BIGINT NOT NULL"},
        {"name": "atime", "type": "BIGINT NOT NULL"},
        {"name": "owner", "type": "STRING"},
    ]);
    let columns = serde_json::from_value(columns);
    definition.fields = columns.map_err(|error| RestError::internal(error.to_string()))?;
    Ok(())
}

/// Java could not load a format table that breaks one of these rules, and so could not drop it.
pub fn check_format_table(table: &Definition, is_external: bool) -> Result<()> {
    let options = &table.options;
    let format = lowercase(options, "file.format");
    let by_engine = lowercase(options, "format-table.implementation").as_deref() == Some("engine");
    let why = match format.filter(|it| !FILE_FORMATS.contains(&it.as_str())) {
        Some(format) => format!(
            "'file.format' of a format table must be one of {}, not {format:?}",
            FILE_FORMATS.join(", ")
        ),
        None if is_on(options, STORED_PARTITIONS) && (is_external || by_engine) => format!(
            "'{STORED_PARTITIONS}' cannot be true for a format table with a 'path', \
             or with 'format-table.implementation' set to engine"
        ),
        None => return Ok(()),
    };
    Err(RestError::invalid(why))
}
