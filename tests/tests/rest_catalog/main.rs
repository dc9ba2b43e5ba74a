//! Paimon's own suite for REST catalogs, run against a sidecar.
