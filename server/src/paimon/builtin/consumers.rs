//! The progress of streaming readers.

use super::{Builtin, Result};
use crate::paimon::{Call, Identifier, Reply, RestError};

impl Builtin {
    pub(super) async fn list_consumers(&self, _: &Identifier, _: &Call) -> Result<Reply> {
        Err(RestError::unsupported(
            "the built-in catalog does not serve this call",
        ))
    }

    pub(super) async fn reset_consumer(&self, _: &Identifier, _: &Call) -> Result<Reply> {
        Err(RestError::unsupported(
            "the built-in catalog does not serve this call",
        ))
    }
}
