//! Snapshot and schema files that the catalog did not write.
