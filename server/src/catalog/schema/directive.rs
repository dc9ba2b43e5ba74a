//! SQL engines have no BLOB or VECTOR type, so they ask for one in a column's comment:
//! `__BLOB_FIELD; a photo` or `__VECTOR_FIELD;128; an embedding`. The catalog carries that out.

use super::types::{self, Atom, DataType, Field, Shape};
use super::{Options, SchemaError, options, require};

/// Each directive, and the option that lists its columns.
const DIRECTIVES: [(&str, &str); 4] = [
    ("__BLOB_FIELD", "blob-field"),
    ("__BLOB_DESCRIPTOR_FIELD", "blob-descriptor-field"),
    ("__BLOB_VIEW_FIELD", "blob-view-field"),
    ("__VECTOR_FIELD", "vector-field"),
];

pub fn is_directive(comment: Option<&str>) -> bool {
    let comment = comment.unwrap_or_default().trim_start();
    comment.starts_with("__BLOB") || comment.starts_with("__VECTOR")
}

/// Carries out the directive in a new column's comment, if there is one.
pub fn apply(field: &mut Field, options: &mut Options) -> Result<(), SchemaError> {
    let Some(comment) = field.description.take_if(|it| is_directive(Some(it))) else {
        return Ok(());
    };
    let (marker, mut rest) = split(&comment);
    let Some((_, option)) = DIRECTIVES.iter().find(|(known, _)| *known == marker) else {
        return Err(SchemaError::Invalid(format!(
            "unknown directive {marker:?} in the comment of column {:?}",
            field.name
        )));
    };
    let converted = match (*option, &mut field.ty.shape) {
        ("vector-field", Shape::Array(element)) => {
            let length;
            (length, rest) = split(rest);
            let vector = types::vector(element.clone(), length.parse().unwrap_or(0));
            field.ty.shape = vector.map_err(SchemaError::Invalid)?;
            true
        }
        ("vector-field", _) => false,
        ("blob-field", Shape::Array(inner) | Shape::Map(_, inner)) => make_blob(inner),
        _ => make_blob(&mut field.ty),
    };
    require!(
        converted,
        "{marker} does not apply to column {:?} of type {}",
        field.name,
        field.ty
    );
    field.description = Some(rest.to_owned()).filter(|it| !it.is_empty());
    let others = options::listed(options, option).filter(|name| *name != field.name);
    let list = others.chain([field.name.as_str()]).collect::<Vec<_>>();
    options.insert((*option).to_owned(), list.join(","));
    Ok(())
}

/// Takes a dropped column out of the options that only say how it is stored.
pub fn forget(column: &str, options: &mut Options) {
    let layout = format!("fields.{column}.map.");
    options.retain(|key, _| !key.starts_with(&layout));
    let others = ["video-frame-field", "blob.stored-descriptor-fields"];
    for option in DIRECTIVES
        .map(|(_, option)| option)
        .into_iter()
        .chain(others)
    {
        let others = options::listed(options, option).filter(|name| *name != column);
        match others.collect::<Vec<_>>().join(",") {
            list if list.is_empty() => options.remove(option),
            list => options.insert(option.to_owned(), list),
        };
    }
}

fn split(text: &str) -> (&str, &str) {
    let (first, rest) = text.split_once(';').unwrap_or((text, ""));
    (first.trim(), rest.trim())
}

fn make_blob(ty: &mut DataType) -> bool {
    let is_bytes = matches!(ty.atom(), Some(Atom::Binary | Atom::VarBinary | Atom::Blob));
    if is_bytes {
        ty.shape = Shape::Atom(Atom::Blob, "BLOB".into());
    }
    is_bytes
}
