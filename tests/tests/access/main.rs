//! Credentials, rights and TLS, on the real binary.

mod iceberg;
mod listeners;
mod quotas;
mod rights;
mod rotation;
mod scoped;
mod support;
mod tls;
mod walk;
