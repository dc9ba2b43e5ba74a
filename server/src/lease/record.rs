//! The value of a lease, waiter or closed key.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use leasegate_proto::{to_wire, v1};
use prost::Message;

use super::keys::{LeaseKeys, Slot, WaiterId};
use super::limits::{MAX_SHARED, MAX_TTL};
use crate::store::{KeyValue, Revision};

/// A stored format: fields may be added, and never renumbered.
#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct Record {
    #[prost(string, tag = "1")]
    pub holder: String,
    #[prost(string, tag = "2")]
    pub request_id: String,
    #[prost(uint64, tag = "3")]
    pub ttl_ns: u64,
    /// When it was granted or queued, since the Unix epoch. For display only.
    #[prost(uint64, tag = "4")]
    pub since_ms: u64,
    #[prost(string, tag = "5")]
    pub label: String,
    #[prost(string, tag = "6")]
    pub traceparent: String,
    /// The name of the bearer token whose quotas it counts against, if that has any.
    #[prost(string, tag = "7")]
    pub owner: String,
    /// Whether its holder has let go, and it only keeps the resource taken until it expires.
    #[prost(bool, tag = "8")]
    pub resting: bool,
    #[prost(bool, tag = "9")]
    pub shared: bool,
    /// Of a shared lease; 0 is none.
    #[prost(uint32, tag = "10")]
    pub limit: u32,
    /// Of a waiter: the presence that beats for it, if one does.
    #[prost(fixed64, tag = "11")]
    pub presence: u64,
    /// Of a marker: the resource's latest token.
    #[prost(int64, tag = "12")]
    pub last_token: Revision,
    /// Of a shared waiter: whether it leaves at once if it does not fit.
    #[prost(bool, tag = "13")]
    pub hurried: bool,
}

impl Record {
    /// What stands in for the exclusive lease while there are shared slots. A sidecar that knows
    /// only format 1 takes it for a lease that never expires, and that no request can adopt.
    pub fn marker(last_token: Revision) -> Self {
        let lease = Self::default().held_by("(shared)", "");
        Self {
            last_token,
            ..lease.lasting(Duration::MAX)
        }
    }

    pub fn is_marker(&self) -> bool {
        self.last_token != 0
    }

    /// The most holders that it admits, itself among them; `None` if it is exclusive.
    pub fn cap(&self) -> Option<u16> {
        let limit = u16::try_from(self.limit).ok().filter(|it| *it > 0);
        (self.shared).then(|| limit.map_or(MAX_SHARED, |it| it.min(MAX_SHARED)))
    }

    /// A value that cannot be read gets the longest TTL: it must not expire under its holder.
    pub fn read(value: &[u8]) -> Self {
        let unreadable = || Self::default().held_by("(unreadable)", "").lasting(MAX_TTL);
        Self::decode(value)
            .ok()
            .filter(|record| record.ttl_ns > 0)
            .unwrap_or_else(unreadable)
    }

    pub fn to_bytes(&self) -> Bytes {
        self.encode_to_vec().into()
    }

    pub fn held_by(mut self, holder: impl Into<String>, request_id: impl Into<String>) -> Self {
        (self.holder, self.request_id) = (holder.into(), request_id.into());
        self
    }

    pub fn lasting(mut self, ttl: Duration) -> Self {
        self.ttl_ns = ttl.as_nanos().try_into().unwrap_or(u64::MAX);
        self
    }

    pub fn stamped(mut self, now: SystemTime) -> Self {
        let since = now
            .duration_since(SystemTime::UNIX_EPOCH)
            .unwrap_or_default();
        self.since_ms = since.as_millis().try_into().unwrap_or(u64::MAX);
        self
    }

    pub fn ttl(&self) -> Duration {
        Duration::from_nanos(self.ttl_ns)
    }

    pub fn since(&self) -> SystemTime {
        let since = SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(self.since_ms));
        since.unwrap_or(SystemTime::UNIX_EPOCH)
    }

    /// [`since`](Self::since) of an encoded record, without copying its texts.
    pub fn read_since(value: &[u8]) -> Option<SystemTime> {
        #[derive(Message)]
        struct Stamp {
            #[prost(uint64, tag = "4")]
            since_ms: u64,
        }
        let since_ms = Stamp::decode(value).ok()?.since_ms;
        Some(
            Self {
                since_ms,
                ..Self::default()
            }
            .since(),
        )
    }

    /// An encoded record, if it has an owner. Most have none, and are not copied.
    pub fn read_if_owned(value: &[u8]) -> Option<Self> {
        #[derive(Message)]
        struct Owned {
            #[prost(string, tag = "7")]
            owner: String,
        }
        (!Owned::decode(value).ok()?.owner.is_empty()).then(|| Self::read(value))
    }

    pub fn waiter_id(&self) -> WaiterId {
        WaiterId::of(&self.holder, &self.request_id)
    }

    /// Whether the two come from one request, or from repeats of it.
    pub fn same_request(&self, other: &Self) -> bool {
        self.holder == other.holder && self.request_id == other.request_id
    }

    /// Whether this request may take `lease` for its own. It never gets less than it asked for.
    pub fn may_adopt(&self, lease: &Self) -> bool {
        self.same_request(lease) && (self.shared || !lease.shared)
    }

    /// The request id stays out: whoever knows it can adopt the lease.
    pub fn into_lease(self, resource: &str, token: Revision) -> v1::Lease {
        v1::Lease {
            resource: resource.into(),
            token,
            ttl: Some(to_wire(self.ttl())),
            granted_at: Some(self.since().into()),
            holder: self.holder,
            label: self.label,
            traceparent: self.traceparent,
            shared: self.shared,
            limit: self.limit.try_into().unwrap_or(i32::MAX),
        }
    }

    pub fn into_waiter(self) -> v1::Waiter {
        v1::Waiter {
            queued_at: Some(self.since().into()),
            holder: self.holder,
            label: self.label,
            shared: self.shared,
        }
    }
}

/// A lease as the store had it at one moment.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Held {
    pub record: Record,
    pub token: Revision,
    /// The revision of its grant. That is the token, unless the lease is shared.
    pub granted: Revision,
    pub version: Version,
}

/// Rises with each renewal or adoption of a lease. The default is that of a new grant.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version(pub(super) Revision);

impl Held {
    pub fn new(record: Record, token: Revision) -> Self {
        Self {
            record,
            token,
            granted: token,
            version: Version::default(),
        }
    }

    /// The lease that a slot's key holds, unless that is a marker.
    pub fn read(slot: Slot, entry: &KeyValue) -> Option<Self> {
        let record = Some(Record::read(&entry.value)).filter(|it| !it.is_marker())?;
        Some(Self::in_slot(slot, record, entry.mod_revision))
    }

    pub fn in_slot(slot: Slot, mut record: Record, granted: Revision) -> Self {
        // The key decides, even if the value cannot be read.
        record.shared = slot != Slot::Sole;
        Self {
            granted,
            ..Self::new(record, slot.token(granted))
        }
    }

    pub fn slot(&self) -> Slot {
        match self.record.shared {
            true => Slot::Shared(self.token),
            false => Slot::Sole,
        }
    }

    /// Its own keys, among those of its resource.
    pub fn keys(&self, resource: &LeaseKeys) -> LeaseKeys {
        resource.clone().at(self.slot())
    }

    /// A lease that was asked for, once the store has granted it at this revision.
    pub fn landed(self, granted: Revision) -> Self {
        Self::in_slot(self.slot(), self.record, granted)
    }

    pub(super) fn renewed(self, beat: Revision) -> Self {
        let version = Version(beat);
        Self { version, ..self }
    }

    /// Whether it is as it was granted: neither renewed, nor adopted by a repeat of its request.
    pub fn is_new(&self) -> bool {
        self.version == Version::default()
    }

    pub fn into_lease(self, resource: &str) -> v1::Lease {
        self.record.into_lease(resource, self.token)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_format_stays_readable() {
        let stored = b"\x0a\x01h\x12\x01r\x18\x80\xc2\xd7\x2f\x20\x07\x2a\x01l\x32\x01t";
        let expected = Record {
            since_ms: 7,
            label: "l".into(),
            traceparent: "t".into(),
            ..Record::default()
                .held_by("h", "r")
                .lasting(Duration::from_millis(100))
        };
        assert_eq!(Record::read(stored), expected);
    }

    #[test]
    fn an_unreadable_lease_gets_the_longest_ttl() {
        assert_eq!(Record::read(b"\xff").ttl(), MAX_TTL);
        assert_eq!(Record::read(b"").ttl(), MAX_TTL);
    }
}
