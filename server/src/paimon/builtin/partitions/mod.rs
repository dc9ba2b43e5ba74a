//! A table's partitions.

use super::{Builtin, Result};
use crate::paimon::{Call, Identifier, Reply, RestError};

#[derive(Default)]
pub struct Cache;

impl Builtin {
    pub(super) async fn list_partitions(&self, _: &Identifier, _: &Call) -> Result<Reply> {
        Err(RestError::unsupported(
            "the built-in catalog does not serve this call",
        ))
    }

    pub(super) async fn list_partitions_by_names(&self, _: &Identifier, _: &Call) -> Result<Reply> {
        Err(RestError::unsupported(
            "the built-in catalog does not serve this call",
        ))
    }

    pub(super) async fn list_partitions_by_filter(
        &self,
        _: &Identifier,
        _: &Call,
    ) -> Result<Reply> {
        Err(RestError::unsupported(
            "the built-in catalog does not serve this call",
        ))
    }

    pub(super) async fn create_partitions(&self, _: &Identifier, _: &Call) -> Result<Reply> {
        Err(RestError::unsupported(
            "the built-in catalog does not serve this call",
        ))
    }

    pub(super) async fn drop_partitions(&self, _: &Identifier, _: &Call) -> Result<Reply> {
        Err(RestError::unsupported(
            "the built-in catalog does not serve this call",
        ))
    }

    pub(super) async fn mark_partitions(&self, _: &Identifier, _: &Call) -> Result<Reply> {
        Err(RestError::unsupported(
            "the built-in catalog does not serve this call",
        ))
    }
}
