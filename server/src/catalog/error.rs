//! How the catalog's failures look to a REST client.

use std::fmt::Display;

use super::schema::SchemaError;
use crate::catalog::warehouse::WarehouseError;
use crate::metadata;
use crate::rest::{ResourceType, RestError};
use crate::store::StoreError;

impl From<metadata::Error> for RestError {
    fn from(error: metadata::Error) -> Self {
        match &error {
            metadata::Error::Store(StoreError::Unknown(_)) => Self::unknown(error),
            metadata::Error::Invalid(_) | metadata::Error::Store(StoreError::Rejected(_)) => {
                Self::invalid(error.to_string())
            }
            metadata::Error::Store(_) => Self::unavailable(error),
            _ => Self::internal(error.to_string()),
        }
    }
}

/// Once the store has taken a change, a failure of its file work is logged, not returned. So one
/// that is returned means that nothing changed.
impl From<WarehouseError> for RestError {
    fn from(error: WarehouseError) -> Self {
        Self::unavailable(error)
    }
}

impl From<SchemaError> for RestError {
    fn from(error: SchemaError) -> Self {
        let message = error.to_string();
        match error {
            SchemaError::Invalid(_) => Self::invalid(message),
            SchemaError::ColumnExists(name) => Self::exists(ResourceType::Column, name),
            SchemaError::NoColumn(name) => Self::not_found(ResourceType::Column, name),
        }
    }
}

pub fn corrupt(what: impl Display, cause: impl Display) -> RestError {
    RestError::internal(format!("{what} cannot be read: {cause}"))
}

/// For file work that follows a change which the store has already taken.
pub fn log_unfinished<T>(table: impl Display, work: Result<T, RestError>) {
    if let Err(error) = work {
        tracing::warn!(
            table = ?table.to_string(),
            %error,
            "the change is stored but its files are behind; the table's next use repairs them"
        );
    }
}
