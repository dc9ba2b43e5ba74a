//! The harness that the cross-crate tests share.

pub mod paimon_clients;
