//! A tag file: a snapshot's JSON, and perhaps when the tag was made and how long it is kept.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use serde_json::value::{RawValue, to_raw_value};

use crate::paimon::Snapshot;

const CREATED: &str = "tagCreateTime";
const RETAINED: &str = "tagTimeRetained";

/// Raw values, so that no number in the snapshot is rounded.
type Fields = BTreeMap<String, Box<RawValue>>;

#[derive(Debug, Clone)]
pub struct Tag {
    pub snapshot: Snapshot,
    /// The file names no time zone. The catalog reads and writes UTC.
    pub created: Option<SystemTime>,
    pub retained: Option<Duration>,
}

impl Tag {
    pub fn parse(file: &[u8]) -> Result<Self, serde_json::Error> {
        let mut fields: Fields = serde_json::from_slice(file)?;
        let created = fields.remove(CREATED).and_then(|time| read_time(&time));
        let retained = fields
            .remove(RETAINED)
            .and_then(|seconds| Duration::try_from_secs_f64(seconds.get().parse().ok()?).ok());
        Ok(Self {
            snapshot: Snapshot::parse(&serde_json::to_vec(&fields)?)?,
            created,
            retained,
        })
    }

    pub fn to_file(&self) -> Result<Bytes, serde_json::Error> {
        // Older readers know a tag only as a snapshot.
        let (Some(created), Some(retained)) = (self.created, self.retained) else {
            return Ok(self.snapshot.json().to_owned().into());
        };
        let mut fields: Fields = serde_json::from_str(self.snapshot.json())?;
        fields.insert(CREATED.into(), to_raw_value(&time_parts(created))?);
        fields.insert(RETAINED.into(), to_raw_value(&retained.as_secs_f64())?);
        Ok(serde_json::to_vec(&fields)?.into())
    }
}

/// Year, month, day, hour, minute, second and nanosecond.
fn time_parts(time: SystemTime) -> Vec<u32> {
    let text = humantime::format_rfc3339_nanos(time.max(UNIX_EPOCH)).to_string();
    let parts = text.split(|c: char| !c.is_ascii_digit());
    parts.filter_map(|part| part.parse().ok()).collect()
}

fn read_time(json: &RawValue) -> Option<SystemTime> {
    let mut parts: Vec<u32> = serde_json::from_str(json.get()).ok()?;
    // Java leaves out trailing zeros.
    parts.resize(7, 0);
    let [year, month, day, hour, minute, second, nanos] = parts.try_into().ok()?;
    let text =
        format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}.{nanos:09}Z");
    humantime::parse_rfc3339(&text).ok()
}
