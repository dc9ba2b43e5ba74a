//! Who may do what.
//!
//! Every request passes the [`Gate`] before it is routed. The gate decides who the [`Caller`] is,
//! and for HTTP whether it may. A gRPC call names things in its messages, so the services ask the
//! caller about each one.

mod caller;
mod file;
#[cfg(test)]
mod file_tests;
mod gate;
mod iceberg;
mod leases;
mod metadata;
mod owners;
mod paimon;
mod reload;
mod rest;
mod rights;
mod tls;
mod tokens;

pub use self::caller::{Caller, Peer};
pub use self::file::{Entry, read_token_file};
pub use self::gate::{CREDENTIAL_HEADER, Gate, PROBES, Policy};
pub use self::metadata::GuardedMetadata;
pub use self::reload::read_secret;
pub use self::tls::{Tls, TlsFiles, read_certificates, read_identity};
pub use self::tokens::Tokens;
