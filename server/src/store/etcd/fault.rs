//! What an error from etcd says about the request. Whatever is not known here is in doubt.

use std::error::Error;

use tonic::Code;

use crate::store::StoreError;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fault {
    /// It had no effect, and may work on another try.
    NotApplied(String),
    /// It may have been applied, or may yet be.
    InDoubt(String),
    /// etcd says this both before it applies a write and after it has applied one.
    NoSpace,
    /// It had no effect, because of who asked.
    Denied(String),
    /// It had no effect, and another try would end the same way.
    Final(StoreError),
}

pub const NO_SPACE: &str =
    "etcd has reached its space quota: compact and defragment it, then disarm its alarm";

impl From<etcd_client::Error> for Fault {
    fn from(error: etcd_client::Error) -> Self {
        let etcd_client::Error::GRpcStatus(status) = error else {
            return Self::InDoubt(error.to_string());
        };
        // Only an error made on this side has a source.
        if let Some(source) = status.source() {
            let mut chain = std::iter::successors(Some(source), |&error| error.source());
            let why = root_cause(source);
            return if chain.any(|error| error.is::<tonic::ConnectError>()) {
                Self::NotApplied(format!("cannot connect: {why}"))
            } else {
                Self::InDoubt(format!("the connection failed: {why}"))
            };
        }
        // etcd's codes are too coarse, and its own client also goes by these fixed texts.
        let why = status.message().to_owned();
        let says = |text: &str| why.contains(text);
        match status.code() {
            Code::Unavailable if why == "etcdserver: no leader" => Self::NotApplied(why),
            Code::ResourceExhausted if says("database space exceeded") => Self::NoSpace,
            Code::ResourceExhausted if says("too many requests") => {
                Self::Final(StoreError::Overloaded(why))
            }
            Code::ResourceExhausted if says("received message larger than max") => {
                Self::Final(StoreError::Rejected(why))
            }
            Code::OutOfRange if says("has been compacted") => Self::Final(StoreError::Compacted),
            Code::OutOfRange if says("future revision") => Self::Final(StoreError::Rejected(why)),
            _ if says("revision of auth store is old") => Self::NotApplied(why),
            _ if says("user name is empty") || says("etcdserver: authentication") => {
                Self::Denied(why)
            }
            Code::PermissionDenied => Self::Denied(why),
            Code::Unauthenticated => Self::NotApplied(why),
            Code::InvalidArgument => Self::Final(StoreError::Rejected(why)),
            _ => Self::InDoubt(why),
        }
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::NotApplied(why) | Self::InDoubt(why) | Self::Denied(why) => why.fmt(f),
            Self::NoSpace => NO_SPACE.fmt(f),
            Self::Final(error) => error.fmt(f),
        }
    }
}

pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.last().unwrap_or(error).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timeouts_and_strange_errors_leave_a_write_in_doubt() {
        for (code, text) in [
            (Code::Unavailable, "etcdserver: request timed out"),
            (Code::Unavailable, "etcdserver: leader changed"),
            (Code::Unknown, "etcdserver: server stopped"),
            (Code::DeadlineExceeded, "context deadline exceeded"),
            (
                Code::ResourceExhausted,
                "grpc: trying to send message larger than max",
            ),
            (Code::OutOfRange, "Error, decoded message length too large"),
        ] {
            let error = etcd_client::Error::from(tonic::Status::new(code, text));
            assert_eq!(Fault::from(error), Fault::InDoubt(text.into()));
        }
    }
}
