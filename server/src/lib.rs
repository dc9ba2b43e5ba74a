//! The Leasegate sidecar: a lease service over etcd or an embedded store.
//!
//! This library is the inside of the `leasegate` binary, and is public only for the project's own
//! tests. It changes between releases; programs use `leasegate-client`.

pub mod access;
pub mod admin;
pub mod catalog;
pub mod cli;
pub mod error;
pub mod iceberg;
pub mod lease;
pub mod metadata;
pub mod paimon;
pub mod pems;
pub mod quota;
pub mod rest;
pub mod sidecar;
pub mod store;
pub mod telemetry;
pub mod turns;
pub mod ui;
pub mod values;
