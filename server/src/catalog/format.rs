//! What the catalog refuses while its store may be shared with sidecars that know only format 1.

use super::{Builtin, Result};
use crate::metadata;
use crate::rest::RestError;

impl Builtin {
    pub(super) async fn has_format_2(&self) -> Result<bool> {
        let format = self.metadata.store().format().await;
        Ok(format.map_err(metadata::Error::from)? >= 2)
    }

    /// The refusal is never a 501, on which Spark drops the table.
    pub(super) async fn need_format_2(&self, what: &str) -> Result<()> {
        if self.has_format_2().await? {
            return Ok(());
        }
        Err(RestError::invalid(format!(
            "{what} needs store format 2: update every sidecar, then run `leasegate admin upgrade`"
        )))
    }
}
