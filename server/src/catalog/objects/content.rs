//! What a view and a function hold, and how that changes. Nothing here does I/O.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::catalog::Result;
use crate::catalog::schema::{Field, Options, from_scalars, or_default};
use crate::catalog::state::{FUNCTION, VIEW};
use crate::rest::{ResourceType, RestError};

/// What the catalog needs to know of a view or a function.
pub trait Object: Serialize + DeserializeOwned + Send + Sync {
    /// The entity's kind, which is also Paimon's word for it.
    const KIND: &str;
    const RESOURCE: ResourceType;
    type Change: DeserializeOwned + Clone + Send + Sync;

    /// Checks a new one, and fills in what the client may leave out.
    fn prepare(&mut self) -> Result<()>;
    fn apply(&mut self, change: Self::Change) -> Result<()>;
    fn options(&self) -> &Options;
    /// The reply to a get, but for the name and the audit fields.
    fn shown(&self, id: &str) -> Value;
}

#[derive(Serialize, Deserialize)]
pub struct View {
    fields: Vec<Field>,
    query: String,
    /// The query as each engine spells it.
    #[serde(default, deserialize_with = "or_default")]
    dialects: BTreeMap<String, String>,
    comment: Option<String>,
    #[serde(default, deserialize_with = "from_scalars")]
    options: Options,
}

#[derive(Clone, Deserialize)]
#[serde(tag = "action", rename_all = "camelCase")]
pub enum ViewChange {
    SetOption { key: String, value: String },
    RemoveOption { key: String },
    UpdateComment { comment: Option<String> },
    AddDialect { dialect: String, query: String },
    UpdateDialect { dialect: String, query: String },
    DropDialect { dialect: String },
}

impl Object for View {
    const KIND: &str = VIEW;
    const RESOURCE: ResourceType = ResourceType::View;
    type Change = ViewChange;

    fn prepare(&mut self) -> Result<()> {
        prepare_fields("column", &mut self.fields)
    }

    fn apply(&mut self, change: ViewChange) -> Result<()> {
        let dialects = Entries(&mut self.dialects, ResourceType::Dialect);
        match change {
            ViewChange::SetOption { key, value } => drop(self.options.insert(key, value)),
            ViewChange::RemoveOption { key } => drop(self.options.remove(&key)),
            ViewChange::UpdateComment { comment } => self.comment = comment,
            ViewChange::AddDialect { dialect, query } => dialects.add(dialect, query)?,
            ViewChange::UpdateDialect { dialect, query } => dialects.set(dialect, Some(query))?,
            ViewChange::DropDialect { dialect } => dialects.set(dialect, None)?,
        }
        Ok(())
    }

    fn options(&self) -> &Options {
        &self.options
    }

    fn shown(&self, id: &str) -> Value {
        json!({"id": id, "schema": self})
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Function {
    input_params: Option<Vec<Field>>,
    return_params: Option<Vec<Field>>,
    #[serde(default, deserialize_with = "or_default")]
    deterministic: bool,
    /// By engine.
    #[serde(default, deserialize_with = "or_default")]
    definitions: BTreeMap<String, Code>,
    comment: Option<String>,
    #[serde(default, deserialize_with = "from_scalars")]
    options: Options,
}

/// It is parsed because one that Java cannot read would fail the listing of all the others.
#[derive(Clone, Serialize, Deserialize)]
#[serde(
    tag = "type",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
pub enum Code {
    File {
        #[serde(default, deserialize_with = "or_default")]
        file_resources: Vec<Resource>,
        language: Option<String>,
        class_name: Option<String>,
        function_name: Option<String>,
    },
    Sql {
        definition: String,
    },
    Lambda {
        definition: String,
        language: Option<String>,
    },
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resource {
    resource_type: String,
    uri: String,
}

#[derive(Clone, Deserialize)]
#[serde(tag = "action", rename_all = "camelCase")]
pub enum FunctionChange {
    SetOption { key: String, value: String },
    RemoveOption { key: String },
    UpdateComment { comment: Option<String> },
    AddDefinition { name: String, definition: Code },
    UpdateDefinition { name: String, definition: Code },
    DropDefinition { name: String },
}

impl Object for Function {
    const KIND: &str = FUNCTION;
    const RESOURCE: ResourceType = ResourceType::Function;
    type Change = FunctionChange;

    fn prepare(&mut self) -> Result<()> {
        let lists = self.input_params.iter_mut();
        (lists.chain(&mut self.return_params)).try_for_each(|it| prepare_fields("parameter", it))
    }

    fn apply(&mut self, change: FunctionChange) -> Result<()> {
        use FunctionChange as Change;
        let code = Entries(&mut self.definitions, ResourceType::Definition);
        match change {
            Change::SetOption { key, value } => drop(self.options.insert(key, value)),
            Change::RemoveOption { key } => drop(self.options.remove(&key)),
            Change::UpdateComment { comment } => self.comment = comment,
            Change::AddDefinition { name, definition } => code.add(name, definition)?,
            Change::UpdateDefinition { name, definition } => code.set(name, Some(definition))?,
            Change::DropDefinition { name } => code.set(name, None)?,
        }
        Ok(())
    }

    fn options(&self) -> &Options {
        &self.options
    }

    fn shown(&self, id: &str) -> Value {
        let mut shown = json!(self);
        shown["uuid"] = id.into();
        shown
    }
}

/// A view's dialects or a function's definitions, and what errors call one.
struct Entries<'a, T>(&'a mut BTreeMap<String, T>, ResourceType);

impl<T> Entries<'_, T> {
    fn add(self, name: String, value: T) -> Result<()> {
        if self.0.contains_key(&name) {
            return Err(RestError::exists(self.1, name));
        }
        self.0.insert(name, value);
        Ok(())
    }

    /// Replaces or removes one that exists.
    fn set(self, name: String, value: Option<T>) -> Result<()> {
        if self.0.remove(&name).is_none() {
            return Err(RestError::not_found(self.1, name));
        }
        self.0.extend(value.map(|value| (name, value)));
        Ok(())
    }
}

fn prepare_fields(role: &str, fields: &mut [Field]) -> Result<()> {
    let mut seen = BTreeSet::new();
    for Field { name, .. } in &*fields {
        if name.trim().is_empty() || !seen.insert(name) {
            return Err(RestError::invalid(format!(
                "the {role} name {name:?} is blank or appears twice"
            )));
        }
    }
    if fields.iter().any(|field| field.id < 0) {
        let mut highest = -1;
        for field in fields {
            highest += 1;
            field.id = highest;
            field.ty.number(&mut highest);
        }
    }
    Ok(())
}
