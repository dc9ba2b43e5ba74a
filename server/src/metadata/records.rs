//! The stored values. They are protobuf, so a tag keeps its meaning for ever.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use prost::Message;

use super::{Error, seal};
use crate::store::KeyValue;

/// One version of an entity, without its body.
#[derive(Clone, PartialEq, Eq, Message)]
pub struct Node {
    #[prost(string, tag = "1")]
    pub parent: String,
    #[prost(string, tag = "2")]
    pub kind: String,
    #[prost(string, tag = "3")]
    pub name: String,
    #[prost(int64, tag = "4")]
    pub version: i64,
    /// Which key holds the body: the version that wrote it, or always 1 where no history is kept.
    #[prost(int64, tag = "5")]
    pub body_slot: i64,
    #[prost(uint64, tag = "6")]
    pub body_size: u64,
    #[prost(uint64, tag = "7")]
    pub created_millis: u64,
    #[prost(uint64, tag = "8")]
    pub updated_millis: u64,
    /// The end of this version's charge key, if its writer had a quota.
    #[prost(string, tag = "9")]
    pub charge: String,
}

/// What a request id was answered with.
#[derive(Clone, PartialEq, Eq, Message)]
pub struct Answer {
    /// Tells a repeat from another request that reuses the id.
    #[prost(bytes = "vec", tag = "1")]
    pub fingerprint: Vec<u8>,
    /// The entity that was written. Unset for a drop or a refusal.
    #[prost(string, tag = "2")]
    pub id: String,
    #[prost(message, optional, tag = "3")]
    pub node: Option<Node>,
    /// The gRPC code of a refusal, or 0.
    #[prost(int32, tag = "4")]
    pub code: i32,
    #[prost(string, tag = "5")]
    pub reason: String,
    #[prost(string, tag = "6")]
    pub message: String,
}

/// What one transaction leaves for the collector.
#[derive(Clone, PartialEq, Eq, Message)]
pub struct Garbage {
    /// Request records, old versions and old bodies.
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub keys: Vec<bytes::Bytes>,
    /// The ids of dropped entities, with all that lies below them.
    #[prost(string, repeated, tag = "2")]
    pub trees: Vec<String>,
}

pub fn decode<M: Message + Default>(entry: &KeyValue) -> Result<M, Error> {
    M::decode(entry.value.slice_ref(seal::open(&entry.value)))
        .map_err(|error| Error::Corrupt(format!("{}: {error}", entry.key.escape_ascii())))
}

/// The id that a name key holds.
pub fn id_in(entry: &KeyValue) -> Result<String, Error> {
    match str::from_utf8(seal::open(&entry.value)) {
        Ok(id) if !id.is_empty() => Ok(id.to_owned()),
        _ => Err(Error::Corrupt(format!(
            "{} holds no id",
            entry.key.escape_ascii()
        ))),
    }
}

pub fn to_millis(time: SystemTime) -> u64 {
    let since_epoch = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    since_epoch.as_millis().try_into().unwrap_or(u64::MAX)
}

pub fn from_millis(millis: u64) -> SystemTime {
    let time = UNIX_EPOCH.checked_add(Duration::from_millis(millis));
    time.unwrap_or(UNIX_EPOCH)
}
