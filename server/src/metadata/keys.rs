//! Where metadata lives in the store.
//!
//! | Key below `meta/`                | Value |
//! |----------------------------------|-------|
//! | `under/{parent}/c/{kind}/{name}` | the child's id; only create, rename and drop write it |
//! | `under/{id}/d/{suffix}`          | an attachment |
//! | `entity/{id}/n`                  | the current version's `Node` |
//! | `entity/{id}/h/{version}`        | an earlier `Node`, newest first |
//! | `entity/{id}/b/{slot}`           | a body, shared by the versions that did not change it |
//! | `request/{request id}`           | an `Answer` |
//! | `charge/{id}/{version}/{bytes}/{token}` | empty; what a version costs a token with a quota |
//! | `due/{time}/{random}`            | `Garbage`, oldest first |

use bytes::Bytes;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::{Error, Segment};
use crate::store::KeyRange;

/// Stands for the root, whose id is empty.
const ROOT: &str = "root";

fn under_prefix(id: &str) -> String {
    format!("meta/under/{}/", if id.is_empty() { ROOT } else { id })
}

/// An entity's children and attachments.
pub fn under(id: &str) -> KeyRange {
    KeyRange::prefix(under_prefix(id))
}

pub fn children(parent: &str) -> KeyRange {
    KeyRange::prefix(under_prefix(parent) + "c/")
}

/// The name comes last and unescaped, so that key order is name order and a prefix is a range.
pub fn name(parent: &str, segment: &Segment) -> Bytes {
    format!("{}c/{}", under_prefix(parent), encode_segment(segment)).into()
}

pub fn encode_segment(segment: &Segment) -> String {
    let kind = utf8_percent_encode(&segment.kind, NON_ALPHANUMERIC);
    format!("{kind}/{}", segment.name)
}

pub fn decode_segment(text: &str) -> Option<Segment> {
    let (kind, name) = text.split_once('/')?;
    Some(Segment::new(
        percent_decode_str(kind).decode_utf8().ok()?,
        name,
    ))
}

/// The inverse of [`name`].
pub fn segment_of(parent: &str, key: &[u8]) -> Result<Segment, Error> {
    key.strip_prefix(&children(parent).start[..])
        .and_then(|rest| decode_segment(str::from_utf8(rest).ok()?))
        .ok_or_else(|| Error::Corrupt(format!("bad name key {}", key.escape_ascii())))
}

pub fn attachment(id: &str, suffix: &str) -> Bytes {
    format!("{}d/{suffix}", under_prefix(id)).into()
}

/// An entity's node, history and bodies.
pub fn entity(id: &str) -> KeyRange {
    KeyRange::prefix(format!("meta/entity/{id}/"))
}

pub fn node(id: &str) -> Bytes {
    format!("meta/entity/{id}/n").into()
}

pub fn histories(id: &str) -> KeyRange {
    KeyRange::prefix(format!("meta/entity/{id}/h/"))
}

pub fn history(id: &str, version: i64) -> Bytes {
    format!("meta/entity/{id}/h/{:016x}", i64::MAX - version).into()
}

pub fn body(id: &str, slot: i64) -> Bytes {
    format!("meta/entity/{id}/b/{slot}").into()
}

pub fn request(request_id: &str) -> Bytes {
    format!("meta/request/{request_id}").into()
}

/// `charge` is `{bytes}/{token}`. It stands in the key, since a watch shows no deleted value.
pub fn charge(id: &str, version: i64, charge: &str) -> Bytes {
    format!("meta/charge/{id}/{version}/{charge}").into()
}

/// One entity's charges, or with `None` all.
pub fn charges(id: Option<&str>) -> KeyRange {
    KeyRange::prefix(id.map_or("meta/charge/".into(), |id| format!("meta/charge/{id}/")))
}

/// The token and the bytes that a key of [`charge`] names.
pub fn charge_in(key: &[u8]) -> Option<(&str, u64)> {
    let mut parts = str::from_utf8(key).ok()?.splitn(6, '/').skip(4);
    let bytes = parts.next()?.parse().ok()?;
    Some((parts.next()?, bytes))
}

pub fn due(millis: u64) -> Bytes {
    format!("meta/due/{millis:016x}/{:016x}", fastrand::u64(..)).into()
}

pub fn due_before(millis: u64) -> KeyRange {
    KeyRange {
        start: "meta/due/".into(),
        end: format!("meta/due/{millis:016x}").into(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_segment_survives_its_key(kind in "[a/%:\\x00é.]{1,6}", text in "[a/%:\\x00é.]{1,6}") {
            let segment = Segment::new(kind, text);
            let key = name("p", &segment);
            prop_assert!(children("p").contains(&key));
            prop_assert_eq!(segment_of("p", &key).unwrap(), segment);
        }
    }
}
