//! Rights over Paimon's routes.

use axum::extract::Request;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Caller;
use super::rights::{Right, Space};
use crate::paimon::route::{Action, Matched, Scope};
use crate::paimon::{Budget, RestError};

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
}

#[derive(Deserialize)]
struct Rename {
    source: Object,
    destination: Object,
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
    match matched.spec.scope {
        Scope::Nothing => Ok(()),
        Scope::Catalog => require(right, &[]),
        Scope::Database => require(right, &[&matched.database]),
        Scope::Table => require_table(&matched.database, &matched.table),
        // No need to read the body of a caller that may write nothing.
        _ if !caller.has(|grants| grants.allow_some(right, Space::Paimon)) => require(right, &[]),
        Scope::BodyDatabase => {
            let NewDatabase { name } = peek(request, bodies).await?;
            require(right, &[&name])
        }
        Scope::BodyIdentifier => {
            let NewObject { identifier } = peek(request, bodies).await?;
            require_table(&matched.database, &identifier.object)?;
            require_table(&identifier.database, &identifier.object)
        }
        Scope::BodyRename => {
            let rename: Rename = peek(request, bodies).await?;
            require_table(&rename.source.database, &rename.source.object)?;
            require_table(&rename.destination.database, &rename.destination.object)
        }
    }
}

/// Whether an upstream that decodes first, decodes twice or drops `;parameters` could take a
/// segment for other names than the ones that were checked.
fn may_be_read_otherwise(segment: &str) -> bool {
    let text = percent_decode_str(segment).decode_utf8_lossy();
    text.contains(['/', '\\', '%', ';', '?', '#']) || text.contains(char::is_control)
}

/// A field that is given twice is an error, so no reader can pick another value than this one.
async fn peek<T: DeserializeOwned>(request: &mut Request, bodies: &Budget) -> Result<T, RestError> {
    let (body, _share) = bodies.read(std::mem::take(request.body_mut())).await?;
    let parsed = serde_json::from_slice(&body);
    *request.body_mut() = body.into();
    parsed.map_err(|error| RestError::invalid(format!("bad request body: {error}")))
}
