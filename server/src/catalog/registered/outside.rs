//! The schema id of a Paimon table outside the warehouse, where the catalog may not look.
//!
//! Writers label their data files with it, and no client sends it. With too low an id, readers
//! take the columns that were added since for empty.

use crate::catalog::Result;
use crate::catalog::schema::{Definition, Options};
use crate::rest::RestError;

const SCHEMA_ID: &str = "external.schema-id";

pub fn stated_schema_id(options: &Options) -> Result<Option<i64>> {
    let Some(text) = options.get(SCHEMA_ID) else {
        return Ok(None);
    };
    match text.trim().parse::<u32>() {
        Ok(id) => Ok(Some(id.into())),
        Err(_) => Err(RestError::invalid(format!(
            "'{SCHEMA_ID}' must be the number of the table's newest schema file, not {text:?}"
        ))),
    }
}

pub fn first_schema_id(location: &str, table: &Definition) -> Result<i64> {
    if let Some(id) = stated_schema_id(&table.options)? {
        return Ok(id);
    }
    if has_evolved(table) {
        return Err(RestError::invalid(format!(
            "the columns of the table at {location} have changed since it was made, and outside \
             its warehouse the catalog cannot see which schema file is the newest: through the \
             table's own catalog, set '{SCHEMA_ID}' to the number of that file plus one"
        )));
    }
    tracing::warn!(
        ?location,
        "a table outside the warehouse is taken to have its first schema; \
         if it has a later one, set '{SCHEMA_ID}' before anyone writes to it"
    );
    Ok(0)
}

/// A new table's ids count from 0 and rise within each row. A drop or a move may show in them; a
/// rename, or a column added at the end, never does.
fn has_evolved(table: &Definition) -> bool {
    let mut rows = vec![table.fields.as_slice()];
    rows.extend(table.fields.iter().flat_map(|field| field.ty.rows()));
    let count: usize = rows.iter().map(|row| row.len()).sum();
    let is_past = |id| usize::try_from(id).is_ok_and(|id| id >= count);
    (rows.iter())
        .any(|row| !row.is_sorted_by_key(|it| it.id) || row.iter().any(|it| is_past(it.id)))
}
