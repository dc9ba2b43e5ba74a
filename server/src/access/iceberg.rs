//! Rights over Iceberg's routes.

use std::sync::Arc;

use axum::extract::Request;
use http::StatusCode;
use serde::Deserialize;

use super::Caller;
use super::rest::{may_be_read_otherwise, peek, spend_one};
use super::rights::{Right, Space};
use crate::iceberg::route::{Kind, Matched};
use crate::iceberg::{Identifier, Shown};
use crate::rest::{Budget, RestError};

/// Every field by which a request's body may name what it changes.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Names {
    name: Option<String>,
    namespace: Option<Vec<String>>,
    identifier: Option<Identifier>,
    source: Option<Identifier>,
    destination: Option<Identifier>,
    table_changes: Option<Vec<TableChange>>,
}

#[derive(Deserialize)]
struct TableChange {
    identifier: Identifier,
}

/// Refuses the request unless the caller may make it, and its quota allows. A body that is read is
/// put back.
pub async fn check(
    caller: &Caller,
    request: &mut Request,
    bodies: &Budget,
) -> Result<(), RestError> {
    let matched = Matched::find(request.method(), request.uri().path());
    let writes = matched
        .as_ref()
        .map_or(!request.method().is_safe(), |it| it.kind.writes());
    if !caller.may(Right::Write, Space::Iceberg, &[]) {
        let is_load = request.method().is_safe()
            && (matched.as_ref())
                .is_some_and(|it| it.kind == Kind::LoadNamespace || it.pattern.ends_with("{name}"));
        let reads = caller.has(|grants| grants.allow_some(Right::Read, Space::Iceberg));
        let verdict = check_scope(caller, matched, request, bodies).await;
        verdict.map_err(|refusal| match is_load && reads {
            // Engines try a name as a table, a view and a file. They go on after a 404, and stop at a 403.
            true => RestError::new(
                StatusCode::NOT_FOUND,
                format!("it does not exist, or is hidden: {refusal}"),
            ),
            false => refusal,
        })?;
    }
    if writes { spend_one(caller) } else { Ok(()) }
}

async fn check_scope(
    caller: &Caller,
    matched: Option<Matched>,
    request: &mut Request,
    bodies: &Budget,
) -> Result<(), RestError> {
    let require = |right, name: &[&str]| {
        (caller.require(right, Space::Iceberg, name)).map_err(super::gate::rest_error)
    };
    // The separator of a namespace's levels is a control character.
    let path = request.uri().path().replace("%1F", "_").replace("%1f", "_");
    let Some(matched) = matched else {
        // Nobody knows what it would touch.
        return require(Right::Write, &[]);
    };
    if path.split('/').any(may_be_read_otherwise) {
        let why = "which a name with one of / \\ % ; ? # needs";
        return require(Right::Write, &[])
            .map_err(|it| RestError::new(it.status, format!("{it}, {why}")));
    }
    let (kind, named) = (matched.kind, &matched.name);
    match kind {
        Kind::Config | Kind::Login => Ok(()),
        Kind::Read => require(Right::Read, &named.parts()),
        Kind::Write => require(Right::Write, &named.parts()),
        _ if !kind.writes() && caller.may(Right::Read, Space::Iceberg, &named.parts()) => Ok(()),
        // Engines look at a namespace before they use a table in it.
        Kind::LoadNamespace | Kind::List => {
            let shown = caller.clone();
            let sees = move |name: &[&str]| shown.has(|it| it.read_some_in(Space::Iceberg, name));
            if !sees(&named.parts()) {
                return require(Right::Read, &named.parts());
            }
            request.extensions_mut().insert(Shown(Arc::new(sees)));
            Ok(())
        }
        // No need to read the body of a caller that may write nothing.
        _ if !caller.has(|grants| grants.allow_some(Right::Write, Space::Iceberg)) => {
            require(Right::Write, &named.parts())
        }
        Kind::Create | Kind::Commit | Kind::Transaction | Kind::WriteByBody => {
            let body: Names = peek(request, bodies).await?;
            let own = match kind {
                Kind::Create => Some(Identifier {
                    name: body.name.unwrap_or_default(),
                    ..named.clone()
                }),
                Kind::Commit => Some(named.clone()),
                _ => None,
            };
            let namespace = body.namespace.map(|namespace| Identifier {
                namespace,
                name: String::new(),
            });
            let changed = body
                .table_changes
                .into_iter()
                .flatten()
                .map(|it| it.identifier);
            let names = [
                own,
                namespace,
                body.identifier,
                body.source,
                body.destination,
            ];
            let names = Vec::from_iter(names.into_iter().flatten().chain(changed));
            if names.is_empty() {
                return require(Right::Write, &[]);
            }
            names
                .iter()
                .try_for_each(|name| require(Right::Write, &name.parts()))
        }
    }
}
