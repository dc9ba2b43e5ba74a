//! Snapshots, which stay opaque, and the request that commits one.

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, value::RawValue};

use crate::rest::{RestError, parse_json};

/// A snapshot's JSON, byte for byte, with the few fields that the commit rules read.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub id: i64,
    /// Older clients write none.
    pub uuid: Option<String>,
    /// Empty if it is null or missing.
    pub commit_user: String,
    raw: Box<RawValue>,
}

impl Snapshot {
    pub fn parse(json: &[u8]) -> Result<Self, serde_json::Error> {
        serde_json::from_slice(json)
    }

    pub fn json(&self) -> &str {
        self.raw.get()
    }

    /// Whether both are one commit. A catalog may reorder fields and drop those that it does not know.
    pub fn same_as(&self, other: &Self) -> bool {
        if self.id != other.id || self.commit_user != other.commit_user {
            return false;
        }
        let (Some(own), Some(other)) = (self.fields(), other.fields()) else {
            return self.json() == other.json();
        };
        // Writers make each of these afresh for every attempt.
        let identified = ["uuid", "deltaManifestList"]
            .iter()
            .any(|name| own.contains_key(*name) && other.contains_key(*name));
        let agree = |(name, value)| other.get::<String>(name).is_none_or(|other| other == value);
        own == other || (identified && own.iter().all(agree))
    }

    pub(super) fn delta_manifest_list(&self) -> Option<String> {
        Some(self.fields()?.get("deltaManifestList")?.as_str()?.into())
    }

    /// The fields that are not null.
    fn fields(&self) -> Option<serde_json::Map<String, Value>> {
        let mut fields: serde_json::Map<String, Value> = serde_json::from_str(self.json()).ok()?;
        fields.retain(|_, value| !value.is_null());
        Some(fields)
    }
}

impl Serialize for Snapshot {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.raw.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Snapshot {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        use serde::de::Error;

        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Fields {
            id: i64,
            uuid: Option<String>,
            commit_user: Option<String>,
        }

        let raw = Box::<RawValue>::deserialize(deserializer)?;
        // serde would also fill the struct from an array.
        if !raw.get().starts_with('{') {
            return Err(D::Error::custom("a snapshot must be a JSON object"));
        }
        let Fields {
            id,
            uuid,
            commit_user,
        } = serde_json::from_str(raw.get())
            .map_err(|error| D::Error::custom(format_args!("in the snapshot, {error}")))?;
        Ok(Self {
            id,
            uuid,
            commit_user: commit_user.unwrap_or_default(),
            raw,
        })
    }
}

/// The head that a writer built its commit on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Base {
    /// An older client, which does not say.
    #[default]
    Unstated,
    /// The head's uuid: `None` for an empty branch, or a head that has none.
    Uuid(Option<String>),
}

impl<'de> Deserialize<'de> for Base {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Option::deserialize(deserializer).map(Self::Uuid)
    }
}

/// The body of `POST .../commit`.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Commit {
    /// Clients may leave it null; they then commit to whichever table has the name.
    pub table_id: Option<String>,
    #[serde(default, rename = "baseSnapshotUuid")]
    pub base: Base,
    pub snapshot: Snapshot,
    /// Signed changes to each partition's counts.
    pub statistics: Option<Vec<Value>>,
    /// The request as it came, for an upstream.
    #[serde(skip)]
    pub body: Bytes,
}

impl Commit {
    pub fn parse(body: Bytes) -> Result<Self, RestError> {
        let commit: Self = parse_json(&body)?;
        if commit.snapshot.id < 1 {
            let id = commit.snapshot.id;
            return Err(RestError::invalid(format!(
                "snapshot ids start at 1, not {id}"
            )));
        }
        Ok(Self { body, ..commit })
    }

    /// Whether this commit was built on `head`, and so may be published next.
    pub fn follows(&self, head: Option<&Snapshot>) -> bool {
        let same_base = match &self.base {
            Base::Unstated => true,
            Base::Uuid(uuid) => uuid.as_ref() == head.and_then(|head| head.uuid.as_ref()),
        };
        same_base && head.map_or(0, |head| head.id).checked_add(1) == Some(self.snapshot.id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn snapshot(json: &str) -> Snapshot {
        Snapshot::parse(json.as_bytes()).unwrap()
    }

    fn commit(base: &str, id: i64) -> Commit {
        let body = format!(r#"{{{base}"snapshot":{{"id":{id},"commitUser":"w"}}}}"#);
        Commit::parse(body.into()).unwrap()
    }

    #[test]
    fn a_commit_follows_only_the_head_that_it_names() {
        let head = snapshot(r#"{"id":4,"uuid":"u","commitUser":"x"}"#);
        assert!(commit(r#""baseSnapshotUuid":"u","#, 5).follows(Some(&head)));
        assert!(!commit(r#""baseSnapshotUuid":"u","#, 6).follows(Some(&head)));
        assert!(!commit(r#""baseSnapshotUuid":"v","#, 5).follows(Some(&head)));
        assert!(!commit(r#""baseSnapshotUuid":null,"#, 5).follows(Some(&head)));
        assert!(commit(r#""baseSnapshotUuid":null,"#, 1).follows(None));
    }

    #[test]
    fn an_older_client_is_judged_by_its_snapshot_id() {
        let head = snapshot(r#"{"id":4,"uuid":"u","commitUser":"x"}"#);
        assert!(commit("", 5).follows(Some(&head)));
        assert!(!commit("", 4).follows(Some(&head)));
    }

    #[test]
    fn a_dropped_field_is_overlooked_only_if_another_identifies_the_commit() {
        let sent = snapshot(r#"{"id":1,"commitUser":"w","uuid":"u","deltaManifestList":"a"}"#);
        assert!(sent.same_as(&snapshot(
            r#"{"id":1,"commitUser":"w","deltaManifestList":"a"}"#
        )));
        assert!(!sent.same_as(&snapshot(r#"{"id":1,"commitUser":"w"}"#)));
    }

    #[test]
    fn field_order_and_nulls_do_not_make_another_snapshot() {
        let one = snapshot(r#"{"id":1,"commitUser":"w","deltaManifestList":"a","watermark":null}"#);
        assert!(one.same_as(&snapshot(
            r#"{"deltaManifestList":"a","commitUser":"w","id":1}"#
        )));
        assert!(!one.same_as(&snapshot(
            r#"{"deltaManifestList":"b","commitUser":"w","id":1}"#
        )));
    }
}
