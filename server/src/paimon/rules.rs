//! The rules of turns, free of I/O.

use std::collections::BTreeMap;
use std::time::Duration;

use leasegate_client::drift_margin;
use sha2::{Digest, Sha256};

use super::{Identifier, RestError, Snapshot};

/// The table option that makes its writers take turns. Paimon defines it.
pub const LOCK_OPTION: &str = "rest.commit.lock-enabled";
/// The table option that sets the length of its leases and turns.
pub const LEASE_OPTION: &str = "leasegate.commit-lease";

const SHORTEST_LEASE: Duration = Duration::from_millis(100);
const LONGEST_LEASE: Duration = Duration::from_secs(60 * 60);
const LONGEST_COMMIT_USER: usize = 255;
/// The lease service's limit on holders and labels.
const LONGEST_TEXT: usize = 1024;
/// The shortest text that can hold a UUID.
const UUID: usize = 32;
const LABEL: &str = "Paimon table ";

/// A sidecar's own say in turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    /// Whether writers take turns on tables that do not ask for it.
    pub every_table: bool,
    /// The length of a lease or turn, where the table does not set it.
    pub lease: Duration,
    /// How long after its grant a lease is still extended.
    pub max_hold: Duration,
    /// How long a queued commit's reply is held back.
    pub wait: Duration,
    /// How long a call waits for a store that is out of reach.
    pub outage_wait: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            every_table: false,
            lease: Duration::from_secs(5),
            max_hold: Duration::from_secs(10 * 60),
            wait: Duration::from_secs(5),
            outage_wait: Duration::from_secs(15),
        }
    }
}

impl Settings {
    /// The length of a turn on a table with these options, or `None` if it has no turns.
    pub fn turn(&self, options: &BTreeMap<String, String>) -> Result<Option<Duration>, RestError> {
        let asked = options
            .get(LOCK_OPTION)
            .is_some_and(|on| on.trim().eq_ignore_ascii_case("true"));
        if !asked && !self.every_table {
            return Ok(None);
        }
        Ok(Some(lease_option(options)?.unwrap_or(self.lease)))
    }

    /// Whether a lease that was granted this long ago may be extended.
    pub fn may_extend(&self, age: Duration) -> bool {
        age < self.max_hold
    }
}

/// Refuses values of the turn options that would not mean what their author meant.
pub fn check_options(options: &BTreeMap<String, String>) -> Result<(), RestError> {
    let boolean = |value: &str| {
        ["true", "false"]
            .iter()
            .any(|b| value.trim().eq_ignore_ascii_case(b))
    };
    if let Some(value) = options.get(LOCK_OPTION).filter(|value| !boolean(value)) {
        let message =
            format!("the table option {LOCK_OPTION} must be true or false, not {value:?}");
        return Err(RestError::invalid(message));
    }
    lease_option(options).map(drop)
}

fn lease_option(options: &BTreeMap<String, String>) -> Result<Option<Duration>, RestError> {
    let length = options
        .get(LEASE_OPTION)
        .map(|text| parse_lease(text))
        .transpose();
    length.map_err(|why| RestError::invalid(format!("the table option {LEASE_OPTION}: {why}")))
}

/// Reads a lease's length. As in Paimon's own options, a bare number is milliseconds.
pub fn parse_lease(text: &str) -> Result<Duration, String> {
    let length = match text.trim().parse() {
        Ok(millis) => Duration::from_millis(millis),
        Err(_) => humantime::parse_duration(&text.to_ascii_lowercase().replace(' ', ""))
            .map_err(|error| format!("{text:?} is not a duration such as 30s: {error}"))?,
    };
    if !(SHORTEST_LEASE..=LONGEST_LEASE).contains(&length) {
        return Err(format!("{text:?} is not between 100ms and 1h"));
    }
    Ok(Duration::from_millis(length.as_millis() as u64))
}

/// Paimon's clients use the whole of `leaseMillis`, so the margin goes on top of it.
pub fn stored_ttl(lease: Duration) -> Duration {
    lease + drift_margin(lease)
}

/// The `leaseMillis` behind a stored TTL. It must not follow the table's option during a lease.
pub fn lease_millis(ttl: Duration) -> u64 {
    let (mut fits, mut too_long) = (0, ttl.as_millis() as u64 + 1);
    while too_long - fits > 1 {
        let middle = fits.midpoint(too_long);
        if stored_ttl(Duration::from_millis(middle)) <= ttl {
            fits = middle;
        } else {
            too_long = middle;
        }
    }
    fits
}

/// Whose turn a commit takes: its `commitUser`, unless that is empty, as it is for all who expire
/// partitions. Java names its manifest lists `manifest-list-UUID-COUNT`, with one UUID for all the
/// attempts of one writer, so that tells such writers apart and lets each keep its turn for a retry.
pub fn writer(snapshot: &Snapshot) -> String {
    if !snapshot.commit_user.is_empty() {
        return snapshot.commit_user.clone();
    }
    let list = snapshot.delta_manifest_list();
    let mark = match list.as_deref().map(|list| (list, list.rsplit_once('-'))) {
        Some((_, Some((stem, count)))) if stem.len() >= UUID && count.parse::<u32>().is_ok() => {
            stem
        }
        Some((list, _)) => list,
        None => snapshot.json(),
    };
    let digest = Sha256::digest(mark);
    let hex = digest[..8].iter().map(|byte| format!("{byte:02x}"));
    format!("unnamed-{}", hex.collect::<String>())
}

pub fn check_commit_user(user: &str) -> Result<(), RestError> {
    match user.chars().count() {
        1..=LONGEST_COMMIT_USER => Ok(()),
        length => Err(RestError::invalid(format!(
            "commitUser must have 1 to {LONGEST_COMMIT_USER} characters, not {length}"
        ))),
    }
}

/// What operators see beside a commit lease, whose resource is only an id.
pub fn label(table: &Identifier) -> String {
    let mut label = format!("{LABEL}{table}");
    label.truncate(label.floor_char_boundary(LONGEST_TEXT));
    label
}

/// The table's name, if this is the label of a commit lease.
pub fn labelled_table(label: &str) -> Option<&str> {
    label.strip_prefix(LABEL)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
        pairs
            .iter()
            .map(|(key, value)| ((*key).into(), (*value).into()))
            .collect()
    }

    #[test]
    fn turns_need_the_table_option_or_the_flag() {
        let settings = Settings::default();
        let every_table = Settings {
            every_table: true,
            ..settings
        };
        assert_eq!(settings.turn(&options(&[])), Ok(None));
        assert_eq!(
            settings.turn(&options(&[(LOCK_OPTION, "TRUE")])),
            Ok(Some(settings.lease))
        );
        assert_eq!(
            every_table.turn(&options(&[(LOCK_OPTION, "false")])),
            Ok(Some(settings.lease))
        );
    }

    #[test]
    fn lengths_are_read_as_paimon_writes_them() {
        for (text, millis) in [
            ("30s", 30_000),
            ("2 min", 120_000),
            ("1500", 1500),
            ("1 H", 3_600_000),
        ] {
            assert_eq!(parse_lease(text), Ok(Duration::from_millis(millis)));
        }
        for text in ["", "soon", "-1", "99ms", "2h", "99999999999999999999999s"] {
            let error = check_options(&options(&[(LEASE_OPTION, text)])).unwrap_err();
            assert!(error.message.contains(LEASE_OPTION), "{error}");
        }
        assert!(check_options(&options(&[(LOCK_OPTION, "yes")])).is_err());
    }

    #[test]
    fn the_length_is_recovered_from_the_stored_ttl() {
        for millis in (100..3_600_000).step_by(997) {
            assert_eq!(
                lease_millis(stored_ttl(Duration::from_millis(millis))),
                millis
            );
        }
    }

    #[test]
    fn a_long_name_is_cut_to_a_label_between_characters() {
        let label = label(&Identifier::parse(&"é".repeat(600), "t").unwrap());
        assert_eq!(label.len(), 1023);
    }
}
