//! A tag file: a snapshot's JSON, and perhaps when the tag was made and how long it is kept.
//!
//! Its time names no zone. Each writer reads it as its own local time, and deletes the tag at a
//! commit once that time and the retention have passed.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use object_store::ObjectStoreExt;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};

use super::Warehouse;
use crate::paimon::Snapshot;

const CREATED: &str = "tagCreateTime";
const RETAINED: &str = "tagTimeRetained";
/// Our own field, which clients ignore: how many seconds `CREATED` is ahead of UTC.
const OFFSET: &str = "leasegateUtcOffset";

/// No clock on Earth is further ahead, or further behind.
const EASTMOST: Offset = Offset::constant(14);
const WESTMOST: Offset = Offset::constant(-12);
/// Every zone is a multiple of this many seconds from UTC.
const QUARTER: i64 = 15 * 60;
/// How many seconds a file's own time may be from the moment that its writer looked at its clock.
const SLACK: i64 = 60;

/// Raw values, so that no number in the snapshot is rounded.
type Fields = BTreeMap<String, Box<RawValue>>;

/// The time zone of the tables' writers, if the operator has named it.
#[derive(Debug, Clone, Default)]
pub struct WriterZone(Option<TimeZone>);

impl WriterZone {
    /// Reads a name such as `Asia/Shanghai`, or an offset such as `+08:00`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let zone = jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(text.trim());
        zone.map(|zone| Self(Some(zone)))
            .map_err(|error| format!("expected a zone like Asia/Shanghai, UTC or +08:00: {error}"))
    }

    /// The sidecar's own zone, unless the operator has named one.
    pub fn or_own(&self) -> TimeZone {
        self.0.clone().unwrap_or_else(TimeZone::system)
    }

    /// The offset to write a tag's time in, so that no writer finds the tag expired too soon.
    fn offset(&self, now: Timestamp, retained: Duration) -> Offset {
        let Some(zone) = &self.0 else {
            return EASTMOST;
        };
        // Clocks may be put forward before the end, or back just before it.
        let end = now.checked_add(retained).unwrap_or(now);
        let near_end = (end - SignedDuration::from_hours(2)).max(now);
        zone.to_offset(near_end).max(zone.to_offset(end))
    }
}

#[derive(Debug, Clone)]
pub struct Tag {
    pub snapshot: Snapshot,
    pub retained: Option<Duration>,
    created: Option<DateTime>,
    /// That of `created`, if the catalog wrote the file.
    offset: Option<Offset>,
}

impl Tag {
    /// The file of a tag that is made `now`.
    pub fn file(
        snapshot: &Snapshot,
        retained: Option<Duration>,
        now: SystemTime,
        zone: &WriterZone,
    ) -> Result<Bytes, serde_json::Error> {
        // Older readers know a tag only as a snapshot.
        let Some(retained) = retained else {
            return Ok(snapshot.json().to_owned().into());
        };
        let now = Timestamp::try_from(now).unwrap_or_default();
        let offset = zone.offset(now, retained);
        let at = offset.to_datetime(now);
        let (year, month, day) = (at.year(), at.month(), at.day());
        let nanos = at.subsec_nanosecond();
        let created = (year, month, day, at.hour(), at.minute(), at.second(), nanos);
        let mut fields: Fields = serde_json::from_str(snapshot.json())?;
        fields.insert(CREATED.into(), to_raw_value(&created)?);
        fields.insert(OFFSET.into(), to_raw_value(&offset.seconds())?);
        fields.insert(RETAINED.into(), to_raw_value(&retained.as_secs_f64())?);
        Ok(serde_json::to_vec(&fields)?.into())
    }

    pub fn parse(file: &[u8]) -> Result<Self, serde_json::Error> {
        let mut fields: Fields = serde_json::from_slice(file)?;
        let fields = &mut fields;
        Ok(Self {
            created: take(fields, CREATED).and_then(read_time),
            offset: take(fields, OFFSET).and_then(|seconds| Offset::from_seconds(seconds).ok()),
            retained: take(fields, RETAINED).and_then(|it| Duration::try_from_secs_f64(it).ok()),
            snapshot: Snapshot::parse(&serde_json::to_vec(fields)?)?,
        })
    }

    /// When it was made. A client's zone shows in how far its time is from that of the file, unless
    /// the file is a later copy.
    pub fn created(&self, written: Option<Timestamp>, zone: &WriterZone) -> Option<Timestamp> {
        let local = self.created?;
        let shown = || {
            let ahead = local.duration_since(Offset::UTC.to_datetime(written?));
            let rounded = (ahead.as_secs() + QUARTER / 2).div_euclid(QUARTER) * QUARTER;
            let offset = Offset::from_seconds(rounded.try_into().ok()?).ok()?;
            let fits = (ahead.as_secs() - rounded).abs() <= SLACK;
            (fits && (WESTMOST..=EASTMOST).contains(&offset)).then_some(offset)
        };
        let known = self.offset.or_else(shown).map(TimeZone::fixed);
        let zone = known.or_else(|| zone.0.clone());
        let zone = zone.unwrap_or_else(TimeZone::system);
        zone.to_timestamp(local).ok()
    }
}

impl Warehouse {
    /// When a file was last written, if that can be had.
    pub async fn written(&self, key: &str) -> Option<Timestamp> {
        let file = self.objects.head(&self.path(key).ok()?).await.ok()?;
        Timestamp::from_second(file.last_modified.timestamp()).ok()
    }
}

fn take<T: DeserializeOwned>(fields: &mut Fields, name: &str) -> Option<T> {
    serde_json::from_str(fields.remove(name)?.get()).ok()
}

fn read_time(mut parts: Vec<i32>) -> Option<DateTime> {
    // Java leaves out trailing zeros.
    parts.resize(7, 0);
    let small = |index: usize| i8::try_from(parts[index]).ok();
    let (year, month, day) = (parts[0].try_into().ok()?, small(1)?, small(2)?);
    DateTime::new(year, month, day, small(3)?, small(4)?, small(5)?, parts[6]).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);
    const SNAPSHOT: &str = r#"{"id":2,"commitUser":"w","commitIdentifier":9223372036854775807}"#;

    fn at(text: &str) -> Timestamp {
        text.parse().unwrap()
    }

    fn zone(name: &str) -> WriterZone {
        WriterZone::parse(name).unwrap()
    }

    fn made(now: Timestamp, retained: Duration, zone: &WriterZone) -> Tag {
        let snapshot = Snapshot::parse(SNAPSHOT.as_bytes()).unwrap();
        Tag::parse(&Tag::file(&snapshot, Some(retained), now.into(), zone).unwrap()).unwrap()
    }

    /// For how many whole quarters of an hour a writer in this zone keeps the tag.
    fn quarters(tag: &Tag, made: Timestamp, writer: &WriterZone) -> u32 {
        let end = tag.created.unwrap() + tag.retained.unwrap();
        let clock = |quarters| (writer.0.as_ref().unwrap()).to_datetime(made + HOUR / 4 * quarters);
        (1..).find(|quarters| clock(*quarters) > end).unwrap() - 1
    }

    #[test]
    fn a_tag_keeps_its_times_and_its_snapshot() {
        let (now, retained) = (at("2024-02-29T12:34:56.000000007Z"), HOUR / 2400);
        for written_for in [WriterZone::default(), zone("UTC"), zone("-03:30")] {
            let tag = made(now, retained, &written_for);
            assert_eq!(tag.created(None, &zone("+05:00")), Some(now));
            assert_eq!(tag.retained, Some(retained));
            let fields = |json| serde_json::from_str::<serde_json::Value>(json).unwrap();
            assert_eq!(fields(tag.snapshot.json()), fields(SNAPSHOT));
        }
    }

    #[test]
    fn no_writer_ends_a_tag_early_and_one_in_the_named_zone_ends_it_on_time() {
        let now = at("2026-01-10T12:00:00Z");
        for (name, late) in [("+14:00", 0), ("+08:00", 6), ("UTC", 14), ("-12:00", 26)] {
            let unnamed = made(now, 6 * HOUR, &WriterZone::default());
            assert_eq!(quarters(&unnamed, now, &zone(name)), 4 * (6 + late));
            let named = made(now, 6 * HOUR, &zone(name));
            assert_eq!(quarters(&named, now, &zone(name)), 4 * 6);
        }
    }

    #[test]
    fn a_change_of_the_clocks_does_not_end_a_tag_early() {
        let new_york = zone("EST5EDT,M3.2.0,M11.1.0");
        for now in [at("2026-03-08T02:00:00Z"), at("2026-11-01T02:00:00Z")] {
            for length in 1..40 {
                let tag = made(now, HOUR / 4 * length, &new_york);
                let kept = quarters(&tag, now, &new_york);
                assert!((length..=length + 4).contains(&kept), "{length} {kept}");
            }
        }
    }

    #[test]
    fn a_clients_zone_is_read_from_the_time_of_its_file() {
        let java = br#"{"id":2,"commitUser":"w","tagCreateTime":[2026,1,10,20,0]}"#;
        let tag = Tag::parse(java).unwrap();
        for (written, created) in [
            ("2026-01-10T12:00:02Z", "2026-01-10T12:00:00Z"),
            ("2026-01-10T14:14:59Z", "2026-01-10T14:15:00Z"),
            ("2026-01-11T01:00:00Z", "2026-01-11T01:00:00Z"),
            // Copies, for which the named zone counts.
            ("2026-01-10T12:05:00Z", "2026-01-10T19:00:00Z"),
            ("2026-02-10T12:00:00Z", "2026-01-10T19:00:00Z"),
        ] {
            let found = tag.created(Some(at(written)), &zone("+01:00"));
            assert_eq!(found, Some(at(created)), "{written}");
        }
    }
}
