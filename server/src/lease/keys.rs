//! Where a resource lives in the store: `lease/NAME/{lease, beat, closed, w/ID}`.

use std::borrow::Cow;

use bytes::Bytes;
use sha2::{Digest, Sha256};

use crate::store::{Compare, KeyRange, Op, Revision};

const ROOT: &str = "lease/";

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

/// Which of a resource's keys.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Lease,
    Beat,
    Closed,
    Waiter(WaiterId),
}

/// The resource and the part that a key names, or `None` if it is none of ours.
pub fn parse(key: &[u8]) -> Option<(Cow<'_, str>, Part)> {
    let (name, part) = str::from_utf8(key)
        .ok()?
        .strip_prefix(ROOT)?
        .split_once('/')?;
    let part = match part {
        "lease" => Part::Lease,
        "beat" => Part::Beat,
        "closed" => Part::Closed,
        other => {
            let is_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
            let id = other
                .strip_prefix("w/")
                .filter(|id| id.len() == 32 && id.bytes().all(is_digit))?;
            Part::Waiter(WaiterId(u128::from_str_radix(id, 16).ok()?))
        }
    };
    // Another spelling of a key would look like a lease to the mirror, and no expiry could delete it.
    let resource = unescape(name).filter(|resource| escape(resource) == name)?;
    Some((resource, part))
}

/// The keys of every resource whose name starts with `prefix`.
pub fn under(prefix: &str) -> KeyRange {
    KeyRange::prefix([ROOT, &escape(prefix)].concat())
}

/// The keys of one resource.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct LeaseKeys {
    prefix: String,
}

impl LeaseKeys {
    pub fn new(resource: &str) -> Self {
        Self {
            prefix: [ROOT, &escape(resource), "/"].concat(),
        }
    }

    fn key(&self, part: &str) -> Bytes {
        [&self.prefix, part].concat().into()
    }

    pub fn all(&self) -> KeyRange {
        KeyRange::prefix(self.prefix.clone())
    }

    /// Written at the grant only. Its mod revision is the token.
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

    /// Holds while `token` is the lease. A token below 1 never does: 0 would match an absent lease.
    pub fn fence(&self, token: Revision) -> Compare {
        Compare::ModRevision(self.lease(), if token < 1 { Revision::MAX } else { token })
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
            for (key, part) in [
                (keys.lease(), Part::Lease),
                (keys.beat(), Part::Beat),
                (keys.closed(), Part::Closed),
                (keys.waiter(id), Part::Waiter(id)),
            ] {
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
