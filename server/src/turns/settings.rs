//! How long turns are, and what they are called. No I/O happens here.

use std::collections::BTreeMap;
use std::time::Duration;

use leasegate_client::drift_margin;
use sha2::{Digest, Sha256};

use crate::lease::limits::MAX_TEXT_BYTES;

/// The table option that sets the length of its leases and turns.
pub const LEASE_OPTION: &str = "leasegate.commit-lease";

pub const SHORTEST_LEASE: Duration = Duration::from_millis(100);
const LONGEST_LEASE: Duration = Duration::from_secs(60 * 60);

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

/// A table's options, or as Iceberg calls them, its properties.
pub type Options = BTreeMap<String, String>;

impl Settings {
    /// The length of a turn on a table, or `None` if it has no turns. `switch` is the option that
    /// asks for them.
    pub fn turn(&self, switch: &str, options: &Options) -> Result<Option<Duration>, String> {
        if !options.get(switch).is_some_and(|on| says(on, "true")) && !self.every_table {
            return Ok(None);
        }
        Ok(Some(lease_option(options)?.unwrap_or(self.lease)))
    }
}

/// Refuses values of the turn options that would not mean what their author meant.
pub fn check_options(switch: &str, options: &Options) -> Result<(), String> {
    match options.get(switch) {
        Some(value) if !says(value, "true") && !says(value, "false") => Err(format!(
            "the table option {switch} must be true or false, not {value:?}"
        )),
        _ => lease_option(options).map(drop),
    }
}

fn says(value: &str, word: &str) -> bool {
    value.trim().eq_ignore_ascii_case(word)
}

fn lease_option(options: &Options) -> Result<Option<Duration>, String> {
    let length = options.get(LEASE_OPTION).map(|text| parse_lease(text));
    (length.transpose()).map_err(|why| format!("the table option {LEASE_OPTION}: {why}"))
}

/// Reads a lease's length. As in table formats' own options, a bare number is milliseconds, and
/// `M` is minutes.
pub fn parse_lease(text: &str) -> Result<Duration, String> {
    let length = match text.trim().parse() {
        Ok(millis) => Duration::from_millis(millis),
        Err(_) => crate::values::duration(&text.to_ascii_lowercase().replace(' ', ""))
            .map_err(|error| format!("{text:?} is not a duration such as 30s: {error}"))?,
    };
    if !(SHORTEST_LEASE..=LONGEST_LEASE).contains(&length) {
        return Err(format!(
            "{text:?} is not between 100ms and 1h; a bare number is milliseconds"
        ));
    }
    Ok(Duration::from_millis(length.as_millis() as u64))
}

/// Clients use the whole length that they are told, so the margin goes on top of it.
pub fn stored_ttl(lease: Duration) -> Duration {
    lease + drift_margin(lease)
}

/// The length behind a stored TTL. It must not follow the table's option during a lease.
pub fn length_of(ttl: Duration) -> Duration {
    let (mut fits, mut too_long) = (0, ttl.as_millis() as u64 + 1);
    while too_long - fits > 1 {
        let middle = fits.midpoint(too_long);
        if stored_ttl(Duration::from_millis(middle)) <= ttl {
            fits = middle;
        } else {
            too_long = middle;
        }
    }
    Duration::from_millis(fits)
}

/// Sixteen hex digits that stand for this in the name of a writer or a lease.
pub fn short_digest(data: impl AsRef<[u8]>) -> String {
    let digest = Sha256::digest(data);
    digest[..8]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// What operators see beside a commit lease.
pub fn label(kind: &str, table: &str) -> String {
    let mut label = format!("{kind} {table}");
    label.truncate(label.floor_char_boundary(MAX_TEXT_BYTES));
    label
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_is_cut_to_a_label_between_characters() {
        assert_eq!(label("Paimon table", &"é".repeat(600)).len(), 1023);
    }

    #[test]
    fn the_length_is_recovered_from_the_stored_ttl() {
        for length in (100..3_600_000).step_by(997).map(Duration::from_millis) {
            assert_eq!(length_of(stored_ttl(length)), length);
        }
    }
}
