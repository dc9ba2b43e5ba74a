//! Replaces a table, and takes its schema back.

use super::{Builtin, Result};
use crate::paimon::{Call, Identifier, Reply, RestError};

impl Builtin {
    pub(super) async fn replace_table(&self, _: &Identifier, _: &Call) -> Result<Reply> {
        Err(RestError::unsupported(
            "the built-in catalog does not serve this call",
        ))
    }

    pub(super) async fn rollback_schema(&self, _: &Identifier, _: &Call) -> Result<Reply> {
        Err(RestError::unsupported(
            "the built-in catalog does not serve this call",
        ))
    }
}
