//! Where a resource lives in the store: `lease/NAME/{lease, beat, closed, w/ID}`, and for each
//! shared lease `lease/NAME/s/{lease, beat, closed}/TOKEN`.

use std::borrow::Cow;

use bytes::Bytes;
use sha2::{Digest, Sha256};

use crate::store::{Compare, KeyRange, Op, Revision};

const ROOT: &str = "lease/";
/// No resource has an empty name. One watch shows these keys and the waiters in their true order.
const PRESENCES: &str = "lease//p/";

/// Writes `%`, `/` and ASCII control characters as `%XX`. A name's prefix stays its key's prefix.
pub fn escape(name: &str) -> Cow<'_, str> {
    let special = |c: char| matches!(c, '%' | '/') || c.is_ascii_control();
    if !name.contains(special) {
        return name.into();
    }
    const HEX: &[u8; 16] = b"0123456789ABCDEF";
    let mut escaped = String::with_capacity(name.len() + 8);
    for c in name.chars() {
        if special(c) {
            let byte = c as usize;
            escaped.extend(['%', HEX[byte >> 4].into(), HEX[byte & 15].into()]);
        } else {
            escaped.push(c);
        }
    }
    escaped.into()
}

/// The reverse of [`escape`].
pub fn unescape(escaped: &str) -> Option<Cow<'_, str>> {
    percent_encoding::percent_decode_str(escaped)
        .decode_utf8()
        .ok()
}

/// Names a request's place in a queue. A repeat of the request gets the same one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WaiterId(u128);

impl WaiterId {
    pub fn of(holder: &str, request_id: &str) -> Self {
        let digest = Sha256::new()
            .chain_update((holder.len() as u64).to_be_bytes())
            .chain_update(holder)
            .chain_update(request_id)
            .finalize();
        Self(u128::from_be_bytes(std::array::from_fn(|index| {
            digest[index]
        })))
    }
}

/// Names the key that beats for all the waiters of one sidecar process. 0 stands for none.
pub type PresenceId = u64;

pub fn presence(id: PresenceId) -> Bytes {
    format!("{PRESENCES}{id:016x}").into()
}

/// The reverse of [`presence`].
pub fn parse_presence(key: &[u8]) -> Option<PresenceId> {
    let id = str::from_utf8(key.strip_prefix(PRESENCES.as_bytes())?).ok()?;
    hex(id, 16)?.try_into().ok()
}

fn hex(text: &str, length: usize) -> Option<u128> {
    let is_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    let is_exact = text.len() == length && text.bytes().all(is_digit);
    u128::from_str_radix(text, 16).ok().filter(|_| is_exact)
}

/// Whose keys: those of the one exclusive lease, or of the shared lease with this token.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Slot {
    Sole,
    Shared(Revision),
}

impl Slot {
    /// The token of the lease that was granted in this slot at that revision.
    pub fn token(self, granted: Revision) -> Revision {
        match self {
            Self::Sole => granted,
            Self::Shared(token) => token,
        }
    }
}

/// Which of a resource's keys.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Lease(Slot),
    Beat(Slot),
    Closed(Slot),
    Waiter(WaiterId),
}

fn parse_part(part: &str) -> Option<Part> {
    if let Some(id) = part.strip_prefix("w/") {
        return Some(Part::Waiter(WaiterId(hex(id, 32)?)));
    }
    let (kind, slot) = match part.strip_prefix("s/") {
        Some(shared) => {
            let (kind, token) = shared.split_once('/')?;
            (kind, Slot::Shared(hex(token, 16)?.try_into().ok()?))
        }
        None => (part, Slot::Sole),
    };
    match kind {
        "lease" => Some(Part::Lease(slot)),
        "beat" => Some(Part::Beat(slot)),
        "closed" => Some(Part::Closed(slot)),
        _ => None,
    }
}

/// The resource and the part that a key names, or `None` if it is none of ours.
pub fn parse(key: &[u8]) -> Option<(Cow<'_, str>, Part)> {
    let (name, part) = str::from_utf8(key)
        .ok()?
        .strip_prefix(ROOT)?
        .split_once('/')?;
    let part = parse_part(part)?;
    // Another spelling of a key would look like a lease to the mirror, and no expiry could delete it.
    let resource = unescape(name).filter(|resource| escape(resource) == name)?;
    Some((resource, part))
}

/// The keys of every resource whose name starts with `prefix`.
pub fn under(prefix: &str) -> KeyRange {
    KeyRange::prefix([ROOT, &escape(prefix)].concat())
}

/// The keys of one resource, and of one of its slots.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct LeaseKeys {
    prefix: String,
    slot: Slot,
}

impl LeaseKeys {
    pub fn new(resource: &str) -> Self {
        Self {
            prefix: [ROOT, &escape(resource), "/"].concat(),
            slot: Slot::Sole,
        }
    }

    pub fn at(self, slot: Slot) -> Self {
        Self { slot, ..self }
    }

    fn join(&self, rest: &str) -> Bytes {
        [&self.prefix, rest].concat().into()
    }

    fn key(&self, kind: &str) -> Bytes {
        match self.slot {
            Slot::Sole => self.join(kind),
            Slot::Shared(token) => format!("{}s/{kind}/{token:016x}", self.prefix).into(),
        }
    }

    pub fn all(&self) -> KeyRange {
        KeyRange::prefix(self.prefix.clone())
    }

    /// Every key of every shared slot.
    pub fn slots(&self) -> KeyRange {
        KeyRange::prefix(self.join("s/"))
    }

    /// The shared leases, oldest first.
    pub fn shared_leases(&self) -> KeyRange {
        KeyRange::prefix(self.join("s/lease/"))
    }

    /// Written at the grant only. The mod revision of an exclusive lease is its token. While there
    /// are shared slots, the sole slot holds their marker here.
    pub fn lease(&self) -> Bytes {
        self.key("lease")
    }

    pub fn beat(&self) -> Bytes {
        self.key("beat")
    }

    pub fn closed(&self) -> Bytes {
        self.key("closed")
    }

    pub fn waiter(&self, id: WaiterId) -> Bytes {
        format!("{}w/{:032x}", self.prefix, id.0).into()
    }

    /// Holds while the slot has the lease that was granted at this revision. One below 1 never
    /// does: 0 would match an absent lease.
    pub fn fence(&self, granted: Revision) -> Compare {
        let granted = if granted < 1 { Revision::MAX } else { granted };
        Compare::ModRevision(self.lease(), granted)
    }

    /// Holds while there is no lease.
    pub fn vacant(&self) -> Compare {
        Compare::absent(self.lease())
    }

    /// Ends the lease. They belong behind [`fence`](Self::fence).
    pub fn release_ops(&self) -> [Op; 2] {
        [Op::Delete(self.lease()), Op::Delete(self.beat())]
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const NAME: &str = "(a|/|%|2F|lease|w|\\x00|\\n|é|\\PC){1,8}";

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn every_key_names_its_resource_and_no_other(name in NAME, other in NAME) {
            let keys = LeaseKeys::new(&name);
            let id = WaiterId::of(&name, &other);
            let of_slots = [Slot::Sole, Slot::Shared(26)].into_iter().flat_map(|slot| {
                let keys = keys.clone().at(slot);
                [
                    (keys.lease(), Part::Lease(slot)),
                    (keys.beat(), Part::Beat(slot)),
                    (keys.closed(), Part::Closed(slot)),
                ]
            });
            prop_assert!(!under(&name).contains(&presence(7)));
            for (key, part) in of_slots.chain([(keys.waiter(id), Part::Waiter(id))]) {
                prop_assert_eq!(parse_presence(&key), None);
                prop_assert_eq!(parse(&key), Some((name.as_str().into(), part)));
                prop_assert_eq!(LeaseKeys::new(&other).all().contains(&key), name == other);
                prop_assert_eq!(under(&other).contains(&key), name.starts_with(&other));
            }
        }
    }

    #[test]
    fn holder_and_request_id_do_not_run_together() {
        assert_ne!(WaiterId::of("ab", "c"), WaiterId::of("a", "bc"));
    }
}
