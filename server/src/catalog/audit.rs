//! Who made an object and who last changed it, and the log of changes that discard something.
//!
//! The names lie beside the entity and not in its record, which a sidecar that knows only store
//! format 1 would write back without them.

use std::fmt::Display;

use prost::Message;
use serde::Serialize;

use super::error::corrupt;
use super::records::Author;
use super::schema::Options;
use super::state::{millis, sibling};
use super::{Builtin, Result};
use crate::metadata::{self, Entity, Transaction};
use crate::paimon::{Call, Route};
use crate::rest::RestError;
use crate::store::{Op, Txn};

/// Stands for a name that is not known. Java copies these fields into options, where null fails.
const NOBODY: &str = "anonymous";

const CREATOR: &str = "created-by";
const UPDATER: &str = "updated-by";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Audit {
    owner: String,
    created_at: i64,
    created_by: String,
    updated_at: i64,
    updated_by: String,
}

impl Audit {
    /// A branch has its table's creator, and a creation time of its own.
    pub fn of_branch(self, branch: &Entity) -> Self {
        let created_at = millis(branch.created);
        Self { created_at, ..self }
    }
}

/// Notes that the caller made `entity`, which `txn` creates.
pub fn created(txn: &mut Transaction, entity: &Entity, call: &Call) {
    created_by(txn, entity, call.user.as_deref());
}

pub fn created_by(txn: &mut Transaction, entity: &Entity, user: Option<&str>) {
    note(txn, entity, CREATOR, user);
    note(txn, entity, UPDATER, user);
}

/// Notes that the caller wrote `entity`, the version that `txn` stores.
pub fn updated(txn: &mut Transaction, entity: &Entity, call: &Call) {
    note(txn, entity, UPDATER, call.user.as_deref());
}

fn note(txn: &mut Transaction, entity: &Entity, role: &str, user: Option<&str>) {
    let author = user.map(|name| Author {
        name: name.to_owned(),
        version: entity.version,
    });
    txn.then(author.map(|it| Op::Put(entity.attachment(role), it.encode_to_vec().into())));
}

/// Writes a line to the audit log. `done` is a word such as "dropped".
pub fn log(call: &Call, done: &str, kind: &str, name: impl Display, detail: impl Display) {
    let (name, detail) = (name.to_string(), detail.to_string());
    let by = call.user.as_deref().unwrap_or(NOBODY);
    tracing::warn!(target: "leasegate::audit", kind, name, by, detail, "{done}");
}

/// Does the same for such a change that may have been stored.
pub fn log_doubt(call: &Call, error: &RestError) {
    let (done, kind, name) = match &call.route {
        _ if !error.is_unknown() => return,
        Route::DropDatabase(name) => ("dropped", "database", name.clone()),
        Route::DropTable(name) => ("dropped", "table", name.to_string()),
        Route::DropBranch(name, it) => ("dropped", "branch", sibling(name, it).to_string()),
        Route::DropView(database, name) => ("dropped", "view", format!("{database}.{name}")),
        Route::DropFunction(database, name) => {
            ("dropped", "function", format!("{database}.{name}"))
        }
        Route::Undrop => ("undropped", "table or database", String::new()),
        Route::ReplaceTable(name) => ("replaced", "table", name.to_string()),
        Route::Rollback(name) | Route::RollbackSchema(name) => {
            ("rolled back", "table", name.to_string())
        }
        Route::ForwardBranch(name, _) => ("fast-forwarded", "table", name.to_string()),
        _ => return,
    };
    log(call, &format!("perhaps {done}"), kind, name, error);
}

impl Builtin {
    pub(super) async fn creator(&self, entity: &Entity) -> Result<Option<String>> {
        let found = self.attached(entity.attachment(CREATOR)).await?;
        let author = found.map(|it| Author::decode(it.value)).transpose();
        Ok(author
            .map_err(|it| corrupt(&entity.path, it))?
            .map(|it| it.name))
    }

    /// `content` is the entity that an alter changes: a table's schema, or else the object itself.
    pub(super) async fn audit(
        &self,
        object: &Entity,
        content: &Entity,
        options: &Options,
    ) -> Result<Audit> {
        let keys = [object.attachment(CREATOR), content.attachment(UPDATER)];
        let read = self
            .metadata
            .store()
            .txn(Txn::default().then(keys.map(Op::Get)));
        let found = read.await.map_err(metadata::Error::from)?;
        let author = |index| {
            let author = found.got(index).map(|it| Author::decode(it.value.clone()));
            (author.transpose()).map_err(|error| corrupt(&object.path, error))
        };
        let creator = author(0)?.map(|it| it.name);
        // Whoever wrote a later version gave no name.
        let updater = author(1)?.filter(|it| it.version >= content.version);
        // Spark sends its own user's name as an option.
        let owner = creator.clone().or_else(|| options.get("owner").cloned());
        let or_nobody = |name: Option<String>| name.unwrap_or_else(|| NOBODY.to_owned());
        Ok(Audit {
            owner: or_nobody(owner),
            created_at: millis(object.created),
            created_by: or_nobody(creator),
            updated_at: millis(content.updated),
            updated_by: or_nobody(updater.map(|it| it.name)),
        })
    }
}
