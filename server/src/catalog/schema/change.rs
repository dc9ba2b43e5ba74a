//! The changes of an `ALTER TABLE`, each applied to the schema that the one before it left.

use serde::Deserialize;

use super::types::{DataType, Field, MAX_DEPTH, Shape};
use super::{Definition, Options, Schema, SchemaError, cast, directive, options, require};

#[derive(Debug, Clone, Deserialize)]
#[serde(
    tag = "action",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
pub enum Change {
    SetOption {
        key: String,
        #[serde(deserialize_with = "options::from_scalar")]
        value: String,
    },
    RemoveOption {
        key: String,
    },
    UpdateComment {
        comment: Option<String>,
    },
    AddColumn {
        field_names: Vec<String>,
        data_type: DataType,
        comment: Option<String>,
        r#move: Option<Move>,
    },
    RenameColumn {
        field_names: Vec<String>,
        new_name: String,
    },
    DropColumn {
        field_names: Vec<String>,
    },
    UpdateColumnType {
        field_names: Vec<String>,
        new_data_type: DataType,
        #[serde(default)]
        keep_nullability: bool,
    },
    UpdateColumnNullability {
        field_names: Vec<String>,
        new_nullability: bool,
    },
    UpdateColumnComment {
        field_names: Vec<String>,
        new_comment: Option<String>,
    },
    UpdateColumnDefaultValue {
        field_names: Vec<String>,
        new_default_value: Option<String>,
    },
    UpdateColumnPosition {
        r#move: Move,
    },
    DropPrimaryKey,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Move {
    field_name: String,
    reference_field_name: Option<String>,
    r#type: Position,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Position {
    First,
    After,
    Before,
    Last,
}

// The refusals that start with a capital have the words that Paimon's own suite looks for.
impl Change {
    pub(super) fn apply(
        &self,
        schema: &mut Schema,
        before: &options::Before,
    ) -> Result<(), SchemaError> {
        let old = before.options;
        let table = &mut schema.definition;
        match self {
            Self::SetOption { key, value } => {
                // Engines send the keys back as options, unchanged.
                let is_unchanged = match key.as_str() {
                    "primary-key" => options::names(value).eq(&table.primary_keys),
                    "partition" => options::names(value).eq(&table.partition_keys),
                    "type" => options::is_same_type(old.get(key).map(|it| &**it), Some(value)),
                    _ => false,
                };
                if !is_unchanged {
                    options::check_change(before, key, Some(value))?;
                    table.options.insert(key.clone(), value.clone());
                }
            }
            Self::RemoveOption { key } => {
                options::check_change(before, key, None)?;
                table.options.remove(key);
            }
            Self::UpdateComment { comment } => table.comment.clone_from(comment),
            Self::AddColumn {
                field_names,
                data_type,
                comment,
                r#move,
            } => add(schema, field_names, data_type, comment, r#move.as_ref())?,
            Self::RenameColumn {
                field_names,
                new_name,
            } => rename(table, field_names, new_name)?,
            Self::DropColumn { field_names } => drop_column(table, field_names)?,
            Self::UpdateColumnType {
                field_names,
                new_data_type,
                keep_nullability,
            } => retype(table, old, field_names, new_data_type, *keep_nullability)?,
            Self::UpdateColumnNullability {
                field_names: path,
                new_nullability,
            } => {
                require!(
                    !(*new_nullability && is_among(path, &table.primary_keys)),
                    "Cannot change nullability of primary key column {:?}",
                    path[0]
                );
                let ty = find_type(&mut table.fields, path)?;
                set_nullable(ty, *new_nullability, old, path)?;
            }
            Self::UpdateColumnComment {
                field_names,
                new_comment,
            } => {
                require!(
                    !directive::is_directive(new_comment.as_deref()),
                    "a comment directive applies only to a new column"
                );
                find(&mut table.fields, field_names)?.0.description = new_comment.clone();
            }
            Self::UpdateColumnDefaultValue {
                field_names,
                new_default_value,
            } => find(&mut table.fields, field_names)?.0.default_value = new_default_value.clone(),
            Self::UpdateColumnPosition { r#move } => {
                let name = &r#move.field_name;
                require!(
                    r#move.reference_field_name.as_ref() != Some(name),
                    "column {name:?} cannot move next to itself"
                );
                let field = table.fields.remove(position(&table.fields, name, &[])?);
                table.fields.insert(r#move.index(&table.fields)?, field);
            }
            Self::DropPrimaryKey => {
                require!(
                    !before.has_snapshots,
                    "the primary key cannot be dropped once the table has been written to"
                );
                table.primary_keys.clear();
            }
        }
        Ok(())
    }
}

impl Move {
    fn index(&self, others: &[Field]) -> Result<usize, SchemaError> {
        let reference = || match &self.reference_field_name {
            Some(name) => position(others, name, &[]),
            None => Err(SchemaError::Invalid(
                "a move BEFORE or AFTER needs `referenceFieldName`".into(),
            )),
        };
        Ok(match self.r#type {
            Position::First => 0,
            Position::Before => reference()?,
            Position::After => reference()? + 1,
            Position::Last => others.len(),
        })
    }
}

fn add(
    schema: &mut Schema,
    path: &[String],
    ty: &DataType,
    comment: &Option<String>,
    place: Option<&Move>,
) -> Result<(), SchemaError> {
    // Or one request could nest column in column until the stack overflows.
    require!(
        path.len() <= MAX_DEPTH,
        "a column cannot be nested more than {MAX_DEPTH} levels deep"
    );
    let table = &mut schema.definition;
    let (row, name) = find_row(&mut table.fields, path)?;
    if row.iter().any(|field| field.name == name) {
        return Err(SchemaError::ColumnExists(path.join(".")));
    }
    require!(
        ty.nullable,
        "new column {name:?} cannot be NOT NULL: existing rows have no value for it"
    );
    require!(
        path.len() == 1 || !directive::is_directive(comment.as_deref()),
        "a comment directive cannot apply to nested column {name:?}"
    );
    schema.highest_field_id += 1;
    let mut field = Field {
        id: schema.highest_field_id,
        name: name.to_owned(),
        ty: ty.clone(),
        description: comment.clone(),
        default_value: None,
    };
    directive::apply(&mut field, &mut table.options)?;
    field.ty.number(&mut schema.highest_field_id);
    let index = match place {
        Some(place) => place.index(row)?,
        None if path.len() == 1
            && options::is_on(&table.options, "add-column-before-partition") =>
        {
            let is_partition = |field: &Field| table.partition_keys.contains(&field.name);
            row.iter().position(is_partition).unwrap_or(row.len())
        }
        None => row.len(),
    };
    row.insert(index, field);
    Ok(())
}

fn rename(table: &mut Definition, path: &[String], to: &str) -> Result<(), SchemaError> {
    check_is_free(table, path, "renamed")?;
    let (row, from) = find_row(&mut table.fields, path)?;
    let index = position(row, from, path)?;
    if row.iter().any(|field| field.name == to) {
        return Err(SchemaError::ColumnExists(to.to_owned()));
    }
    row[index].name = to.to_owned();
    if path.len() == 1 {
        require!(
            !row[index].ty.is_blob(),
            "BLOB column {from:?} cannot be renamed"
        );
        for key in table.primary_keys.iter_mut().filter(|key| *key == from) {
            *key = to.to_owned();
        }
        options::rename_column(&mut table.options, from, to);
    }
    Ok(())
}

fn drop_column(table: &mut Definition, path: &[String]) -> Result<(), SchemaError> {
    check_is_free(table, path, "dropped")?;
    require!(
        !is_among(path, &table.primary_keys),
        "primary key column {:?} cannot be dropped",
        path[0]
    );
    let (row, name) = find_row(&mut table.fields, path)?;
    row.remove(position(row, name, path)?);
    require!(
        !row.is_empty(),
        "Cannot drop all fields in table or row: {name:?} is its last column"
    );
    if path.len() == 1 {
        directive::forget(name, &mut table.options);
    }
    Ok(())
}

fn retype(
    table: &mut Definition,
    old: &Options,
    path: &[String],
    to: &DataType,
    keep_nullability: bool,
) -> Result<(), SchemaError> {
    check_is_free(table, path, "given another type")?;
    require!(
        !is_among(path, &table.primary_keys),
        "primary key column {:?} cannot be given another type",
        path[0]
    );
    let ty = find_type(&mut table.fields, path)?;
    let lossy = !options::is_on(old, "disable-explicit-type-casting");
    require!(
        !ty.is_blob() && cast::can_cast(ty, to, lossy),
        "Column type {}[{ty}] cannot be converted to {to} without losing information.",
        path.join(".")
    );
    if !keep_nullability {
        set_nullable(ty, to.nullable, old, path)?;
    }
    ty.shape = to.shape.clone();
    Ok(())
}

fn set_nullable(
    ty: &mut DataType,
    nullable: bool,
    options: &Options,
    path: &[String],
) -> Result<(), SchemaError> {
    const GUARD: &str = "alter-column-null-to-not-null.disabled";
    let allowed = options.contains_key(GUARD) && !options::is_on(options, GUARD);
    require!(
        nullable || !ty.nullable || allowed,
        "column {:?} may hold nulls; to make it NOT NULL, first set '{GUARD}' to false",
        path.join(".")
    );
    ty.nullable = nullable;
    Ok(())
}

/// Directory names and index files refer to a column by name and type.
fn check_is_free(table: &Definition, path: &[String], fate: &str) -> Result<(), SchemaError> {
    if let [name] = path {
        require!(
            !table.partition_keys.contains(name),
            "Cannot update partition column: [{name}] cannot be {fate}"
        );
        require!(
            !options::is_indexed(&table.options, name),
            "indexed column {name:?} cannot be {fate}"
        );
    }
    Ok(())
}

fn is_among(path: &[String], keys: &[String]) -> bool {
    matches!(path, [name] if keys.contains(name))
}

fn position(row: &[Field], name: &str, path: &[String]) -> Result<usize, SchemaError> {
    let found = row.iter().position(|field| field.name == name);
    found.ok_or_else(|| match path {
        [] => SchemaError::NoColumn(name.to_owned()),
        _ => SchemaError::NoColumn(path.join(".")),
    })
}

/// The innermost field on a path, and how many steps into its arrays and maps the path goes on.
fn find<'a>(
    mut row: &'a mut [Field],
    path: &[String],
) -> Result<(&'a mut Field, usize), SchemaError> {
    require!(!path.is_empty(), "`fieldNames` must name a column");
    let mut rest = path;
    loop {
        let field = &mut row[position(row, &rest[0], path)?];
        rest = &rest[1..];
        let containers = count_containers(&field.ty);
        if rest.len() <= containers {
            return Ok((field, rest.len()));
        }
        rest = &rest[containers..];
        row = match &mut step_in(&mut field.ty, containers).shape {
            Shape::Row(fields) => fields,
            _ => return Err(SchemaError::NoColumn(path.join("."))),
        };
    }
}

fn find_type<'a>(row: &'a mut [Field], path: &[String]) -> Result<&'a mut DataType, SchemaError> {
    let (field, steps) = find(row, path)?;
    Ok(step_in(&mut field.ty, steps))
}

/// The row in which a path's last name is, or would be, and that name.
fn find_row<'a, 'p>(
    columns: &'a mut Vec<Field>,
    path: &'p [String],
) -> Result<(&'a mut Vec<Field>, &'p str), SchemaError> {
    match path {
        [] => Err(SchemaError::Invalid(
            "`fieldNames` must name a column".into(),
        )),
        [name] => Ok((columns, name)),
        [parent @ .., name] => match &mut find_type(columns, parent)?.shape {
            Shape::Row(fields) => Ok((fields, name)),
            _ => Err(SchemaError::Invalid(format!(
                "column {:?} is not a ROW",
                parent.join(".")
            ))),
        },
    }
}

fn count_containers(ty: &DataType) -> usize {
    match &ty.shape {
        Shape::Array(inner) | Shape::Map(_, inner) => 1 + count_containers(inner),
        _ => 0,
    }
}

fn step_in(ty: &mut DataType, steps: usize) -> &mut DataType {
    (0..steps).fold(ty, |ty, _| {
        ty.content_mut().expect("the containers were counted")
    })
}
