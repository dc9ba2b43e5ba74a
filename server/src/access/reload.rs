//! Files that are read again when they change.
//!
//! Their contents are polled: that also sees a Kubernetes volume swap its symbolic links.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

const INTERVAL: Duration = Duration::from_millis(500);
const LARGEST_FILE: u64 = 1 << 20;

/// Reads a file of credentials, up to 1 MiB.
pub fn read_file(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
    match read {
        Ok(length) if length as u64 > LARGEST_FILE => {
            Err(format!("{} is over the limit of 1 MiB", path.display()))
        }
        Ok(_) => Ok(bytes),
        Err(error) => Err(format!("cannot read {}: {error}", path.display())),
    }
}

/// Reads a file that holds one secret, with or without a line ending.
pub fn read_secret(path: &Path) -> Result<String, String> {
    let text = String::from_utf8(read_file(path)?).unwrap_or_default();
    let secret = text.trim_start_matches('\u{feff}');
    let secret = secret.trim_end_matches(['\r', '\n']);
    if secret.is_empty() || secret.contains(char::is_control) {
        let path = path.display();
        return Err(format!(
            "{path} must hold the secret alone, as one line of UTF-8"
        ));
    }
    Ok(secret.into())
}

type Reading = Result<Vec<Vec<u8>>, String>;

pub fn read_files(paths: &[PathBuf]) -> Reading {
    paths.iter().map(|path| read_file(path)).collect()
}

/// Lets a reading through once it has been seen twice, so that a half-written file is not used.
struct Settling {
    reported: Reading,
    last: Reading,
}

impl Settling {
    fn see(&mut self, reading: Reading) -> Option<&Reading> {
        let settled = reading == self.last && reading != self.reported;
        self.last = reading;
        settled.then(|| {
            self.reported = self.last.clone();
            &self.reported
        })
    }
}

/// Calls `apply` with the files' contents each time that they have changed from `first`.
pub async fn follow(
    what: &'static str,
    paths: Vec<PathBuf>,
    first: Vec<Vec<u8>>,
    apply: impl Fn(&[Vec<u8>]) -> Result<(), String>,
) {
    let mut settling = Settling {
        reported: Ok(first.clone()),
        last: Ok(first),
    };
    loop {
        tokio::time::sleep(INTERVAL).await;
        let paths = paths.clone();
        let reading = tokio::task::spawn_blocking(move || read_files(&paths)).await;
        let Some(changed) = settling.see(reading.unwrap_or_else(|error| Err(error.to_string())))
        else {
            continue;
        };
        match changed.as_deref().map_err(String::clone).and_then(&apply) {
            Ok(()) => tracing::info!("reloaded the {what}"),
            Err(cause) => tracing::error!(cause, "cannot reload the {what}; the old ones stay"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_counts_once_and_only_when_it_has_settled() {
        let file = |text: &str| Ok(vec![text.as_bytes().to_vec()]);
        let (reported, last) = (file("old"), file("old"));
        let mut settling = Settling { reported, last };
        let seen = ["old", "", "ne", "new", "new", "new"];
        let passed = seen.map(|text| settling.see(file(text)).is_some());
        assert_eq!(passed, [false, false, false, false, true, false]);
    }

    #[test]
    fn an_endless_file_is_refused() {
        let error = read_file("/dev/zero".as_ref()).unwrap_err();
        assert!(error.contains("1 MiB"), "{error}");
    }
}
