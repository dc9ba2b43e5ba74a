//! Shuts sidecars that know only store format 1 out of Leasegate's own entities.
//!
//! Such a sidecar stops once it reads a later format, but one that was paused serves for a moment
//! before it looks. The upgrade therefore puts a byte before the name key's value and the node of
//! each reserved root, with which neither parses for that sidecar. Every read by path starts at
//! the name key, and every write compares it. The node is sealed too, or a search by id would take
//! the unreadable name for a drop.

use bytes::Bytes;

use super::{Segment, keys, path::RESERVED};
use crate::store::KeyRange;

/// It starts neither UTF-8 nor a protobuf message.
const SEAL: u8 = 0xff;

/// The name keys of the reserved roots.
pub fn names() -> KeyRange {
    let name = keys::name("", &Segment::new(RESERVED, ""));
    // Without the slash that ends the kind.
    KeyRange::prefix(name.slice(..name.len() - 1))
}

/// The key of the node that a name key with this value leads to.
pub fn node_of(name_value: &[u8]) -> Bytes {
    keys::node(&String::from_utf8_lossy(open(name_value)))
}

pub fn close(value: &[u8]) -> Vec<u8> {
    [&[SEAL], open(value)].concat()
}

/// The value, whether it was sealed or not.
pub(super) fn open(value: &[u8]) -> &[u8] {
    value.strip_prefix(&[SEAL]).unwrap_or(value)
}
