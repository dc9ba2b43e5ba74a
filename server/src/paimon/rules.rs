//! What a table's options and a commit's snapshot say about turns. No I/O happens here.

use std::time::Duration;

use super::Snapshot;
use crate::rest::RestError;
use crate::turns::{self, Options, Settings};

/// The table option that makes its writers take turns. Paimon defines it.
pub const LOCK_OPTION: &str = "rest.commit.lock-enabled";
/// What the label of a commit lease starts with.
pub const TABLE_KIND: &str = "Paimon table";

const LONGEST_COMMIT_USER: usize = 255;
/// The shortest text that can hold a UUID.
const UUID: usize = 32;

/// The length of a turn on a table with these options, or `None` if it has no turns.
pub fn turn(settings: &Settings, options: &Options) -> Result<Option<Duration>, RestError> {
    settings
        .turn(LOCK_OPTION, options)
        .map_err(RestError::invalid)
}

/// Refuses values of the turn options that would not mean what their author meant.
pub fn check_options(options: &Options) -> Result<(), RestError> {
    turns::check_options(LOCK_OPTION, options).map_err(RestError::invalid)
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
    format!("unnamed-{}", turns::short_digest(mark))
}

pub fn check_commit_user(user: &str) -> Result<(), RestError> {
    match user.chars().count() {
        1..=LONGEST_COMMIT_USER => Ok(()),
        length => Err(RestError::invalid(format!(
            "commitUser must have 1 to {LONGEST_COMMIT_USER} characters, not {length}"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::turns::{LEASE_OPTION, parse_lease};

    fn options(pairs: &[(&str, &str)]) -> Options {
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
        assert_eq!(turn(&settings, &options(&[])), Ok(None));
        assert_eq!(
            turn(&settings, &options(&[(LOCK_OPTION, "TRUE")])),
            Ok(Some(settings.lease))
        );
        assert_eq!(
            turn(&every_table, &options(&[(LOCK_OPTION, "false")])),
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
}
