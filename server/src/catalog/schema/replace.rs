//! The schema of a table that `CREATE OR REPLACE` gives other columns and options.

use std::collections::BTreeMap;

use super::types::{DataType, FIRST_SYSTEM_ID, Field, Shape};
use super::{Definition, Plugins, Schema, SchemaError, cast, require};

impl Schema {
    /// The schema that follows this one when the table is replaced. Its data is deleted with that.
    ///
    /// Paimon takes the client's field ids, which start from 0 again. Here a column keeps its id if
    /// it keeps its name and can read its old values, and otherwise gets a new one. So a rollback to
    /// a snapshot from before never shows one column's values under another's name.
    pub fn replaced(
        &self,
        definition: Definition,
        plugins: &Plugins,
        now_millis: i64,
    ) -> Result<Self, SchemaError> {
        let mut next = Self::first(definition, plugins, now_millis)?;
        let (old, new) = (&self.definition, &mut next.definition);
        require!(
            old.is_paimon_table() && new.is_paimon_table(),
            "only a Paimon table can be replaced, and only by one: drop it and create it again"
        );
        // Expiry finds the old files by reading their partitions with the newest schema.
        let (before, after) = (old.by_name(), new.by_name());
        let is_alike = |key: &String| match (before.get(&**key), after.get(&**key)) {
            (Some(Field { ty: old, .. }), Some(Field { ty: new, .. })) => {
                old.is("text") && new.is("text")
                    || old.atom() == new.atom() && old.size() == new.size()
            }
            _ => false,
        };
        require!(
            old.partition_keys == new.partition_keys && old.partition_keys.iter().all(is_alike),
            "a replaced table keeps its partition keys, {:?}, and their types: to change them, drop it and create it again",
            old.partition_keys
        );
        next.id = self.id + 1;
        next.highest_field_id = self.highest_field_id;
        inherit_ids(&mut new.fields, &old.fields, &mut next.highest_field_id);
        require!(
            next.highest_field_id < FIRST_SYSTEM_ID,
            "the table has run out of column ids"
        );
        Ok(next)
    }
}

fn inherit_ids(new: &mut [Field], old: &[Field], highest: &mut i32) {
    let old: BTreeMap<_, _> = old.iter().map(|field| (&field.name, field)).collect();
    for field in new {
        match old.get(&field.name) {
            Some(old) if inherits(&mut field.ty, &old.ty, highest) => field.id = old.id,
            _ => {
                *highest += 1;
                field.id = *highest;
                field.ty.number(highest);
            }
        }
    }
}

/// If `new` can read `old`'s values, numbers the fields within it.
fn inherits(new: &mut DataType, old: &DataType, highest: &mut i32) -> bool {
    match (&mut new.shape, &old.shape) {
        (Shape::Row(new), Shape::Row(old)) => {
            inherit_ids(new, old, highest);
            true
        }
        (Shape::Array(new), Shape::Array(old)) => inherits(new, old, highest),
        (Shape::Map(new_key, new), Shape::Map(old_key, old)) => {
            new_key == old_key && inherits(new, old, highest)
        }
        _ => cast::can_cast(old, new, false),
    }
}
