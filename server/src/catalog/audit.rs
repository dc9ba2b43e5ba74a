//! Who made an object, and who last changed it.
//!
//! The names lie beside the entity and not in its record, which a sidecar that knows only store
//! format 1 would write back without them.

use prost::Message;
use serde::Serialize;

use super::error::corrupt;
use super::records::Author;
use super::schema::Options;
use super::state::millis;
use super::{Builtin, Result};
use crate::metadata::{self, Entity, Transaction};
use crate::paimon::Call;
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
    note(txn, entity, CREATOR, call);
    updated(txn, entity, call);
}

/// Notes that the caller wrote `entity`, the version that `txn` stores.
pub fn updated(txn: &mut Transaction, entity: &Entity, call: &Call) {
    note(txn, entity, UPDATER, call);
}

fn note(txn: &mut Transaction, entity: &Entity, role: &str, call: &Call) {
    let author = call.user.clone().map(|name| Author {
        name,
        version: entity.version,
    });
    txn.then(author.map(|it| Op::Put(entity.attachment(role), it.encode_to_vec().into())));
}

impl Builtin {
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
