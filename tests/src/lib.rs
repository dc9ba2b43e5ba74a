//! The harness that the cross-crate tests share.

pub mod asserts;
pub mod cli;
pub mod deployment;
pub mod etcd;
pub mod fake_catalog;
pub mod fixture;
pub mod format_1;
pub mod iceberg;
pub mod in_process;
pub mod lake;
pub mod manual;
pub mod paimon_clients;
pub mod process;
pub mod proxy;
pub mod rest;
pub mod rig;
pub mod s3;
pub mod sdk;
pub mod sdks;
pub mod sidecar;
pub mod slow_store;
pub mod tls;
pub mod tripwire;
pub mod wire;
