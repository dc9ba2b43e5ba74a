//! Rights over Paimon's routes.

use std::sync::Arc;

use axum::extract::Request;
use serde::Deserialize;

use super::Caller;
use super::rest::{may_be_read_otherwise, peek, spend_one};
use super::rights::{Right, Space};
use super::tokens::Token;
use crate::paimon::narrow::{DEFAULT_DATABASE, Lookup, Visibility};
use crate::paimon::route::{Action, Matched, Scope};
use crate::rest::{Budget, ResourceType, RestError};

#[derive(Deserialize)]
struct Object {
    database: String,
    object: String,
}

#[derive(Deserialize)]
struct NewDatabase {
    name: String,
}

#[derive(Deserialize)]
struct NewObject {
    identifier: Object,
    /// In a `register`.
    path: Option<String>,
}

#[derive(Deserialize)]
struct Rename {
    source: Object,
    destination: Object,
}

/// Counts a request that writes, or takes a commit lease, against the caller's rate.
pub fn spend_write(caller: &Caller, request: &Request) -> Result<(), RestError> {
    if caller.quotas().is_none() {
        return Ok(());
    }
    let writes = match Matched::find(request.method().as_str(), request.uri().path())? {
        Some(Matched { spec, .. }) => {
            spec.action == Action::Write || spec.pattern.ends_with("/commit-lock")
        }
        None => !request.method().is_safe(),
    };
    if writes { spend_one(caller) } else { Ok(()) }
}

/// Refuses the request unless the caller may make it. A body that is read is put back.
pub async fn check(
    caller: &Caller,
    request: &mut Request,
    upstream: bool,
    bodies: &Budget,
) -> Result<(), RestError> {
    if caller.may(Right::Write, Space::Paimon, &[]) {
        return Ok(());
    }
    let require = |right, name: &[&str]| {
        (caller.require(right, Space::Paimon, name)).map_err(super::gate::rest_error)
    };
    let path = request.uri().path();
    let Some(matched) = Matched::find(request.method().as_str(), path)? else {
        // Nobody knows what it would touch.
        return require(Right::Write, &[]);
    };
    if upstream && path.split('/').any(may_be_read_otherwise) {
        return require(Right::Write, &[]);
    }
    let right = match matched.spec.action {
        Action::Read => Right::Read,
        Action::Lease => Right::Lease,
        Action::Write => Right::Write,
    };
    let require_table = |database: &str, object: &str| {
        let table = object.split_once('$').map_or(object, |(table, _)| table);
        require(right, &[database, table])
    };
    let verdict = match matched.spec.scope {
        Scope::Nothing => Ok(()),
        Scope::Catalog => require(right, &[]),
        // Views and tables share their names, and so their scopes.
        Scope::Database if matched.spec.pattern.ends_with("/views/{item}") => {
            require_table(&matched.database, &matched.item)
        }
        Scope::Database => require(right, &[&matched.database]),
        Scope::Table => require_table(&matched.database, &matched.table),
        // No need to read the body of a caller that may write nothing.
        _ if !caller.has(|grants| grants.allow_some(right, Space::Paimon)) => require(right, &[]),
        Scope::BodyDatabase => {
            let NewDatabase { name } = peek(request, bodies).await?;
            require(right, &[&name])
        }
        Scope::BodyIdentifier => {
            let NewObject { identifier, path } = peek(request, bodies).await?;
            // Whoever takes in a directory can drop it, so the database that it lies in counts too.
            if let Some(path) =
                path.filter(|_| !upstream && matched.spec.pattern.ends_with("/register"))
            {
                let folder = path
                    .trim_end_matches('/')
                    .rsplit('/')
                    .nth(1)
                    .unwrap_or_default();
                require(right, &[folder.strip_suffix(".db").unwrap_or(folder)])?;
            }
            require_table(&matched.database, &identifier.object)?;
            require_table(&identifier.database, &identifier.object)
        }
        Scope::BodyRename => {
            let rename: Rename = peek(request, bodies).await?;
            require_table(&rename.source.database, &rename.source.object)?;
            require_table(&rename.destination.database, &rename.destination.object)
        }
    };
    let reads = caller.has(|grants| grants.allow_some(Right::Read, Space::Paimon));
    match (Lookup::of(matched.spec), &caller.token) {
        (Some(lookup), Some(token)) if reads => {
            if is_narrowed(token, lookup, &matched, verdict)? {
                let visibility: Arc<dyn Visibility> = token.clone();
                request.extensions_mut().insert(visibility);
            }
            Ok(())
        }
        _ => verdict,
    }
}

/// Whether a look-up gets only the caller's part of the answer. Engines go on after a 404 and stop
/// at a 403, and Flink tries each part of a name as a database, a table, a view and a function.
fn is_narrowed(
    token: &Token,
    lookup: Lookup,
    matched: &Matched,
    verdict: Result<(), RestError>,
) -> Result<bool, RestError> {
    let database = matched.database.as_str();
    let grants = &token.entry.grants;
    // An engine that found it missing would fail to create it.
    let stands_in = database == DEFAULT_DATABASE
        && !grants.allow(Right::Write, Space::Paimon, &[DEFAULT_DATABASE]);
    let is_open = stands_in || database.is_empty() || token.sees_into(database);
    let Err(refusal) = verdict else {
        return Ok(stands_in && !matches!(lookup, Lookup::Object(_)));
    };
    let (kind, name) = match lookup {
        Lookup::Object(ResourceType::Table) | Lookup::List(_) if !is_open => return Err(refusal),
        Lookup::Object(kind) => (
            kind,
            format!("{database}.{}{}", matched.table, matched.item),
        ),
        Lookup::Database if !is_open => (ResourceType::Database, database.to_owned()),
        _ => return Ok(true),
    };
    let missing = RestError::not_found(kind, name);
    let message = format!("{missing}, or is hidden: {refusal}");
    Err(missing.with_message(message))
}

impl Visibility for Token {
    fn sees(&self, name: &[&str]) -> bool {
        self.entry.grants.allow(Right::Read, Space::Paimon, name)
    }

    fn sees_into(&self, database: &str) -> bool {
        self.entry.grants.read_some_in(Space::Paimon, &[database])
    }
}
