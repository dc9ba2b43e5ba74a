//! pypaimon writers, as processes.

use std::process::Command;

use leasegate_tests::paimon_clients::{output, pypaimon};
use leasegate_tests::sidecar::Sidecar;
use serde_json::Value;

/// `writers.py`, spread over all the sidecars.
pub fn writers<'a>(sidecars: impl IntoIterator<Item = &'a Sidecar>, args: &[&str]) -> Command {
    let mut command = pypaimon("2.1.0", "tests/paimon/python/writers.py");
    for sidecar in sidecars {
        command.args(["--catalog", &sidecar.http()]);
    }
    command.args(args);
    command
}

/// The writers' figures, once they show that no commit failed and that each row was read back once.
pub async fn lossless(writers: Command) -> Value {
    let report: Value = serde_json::from_str(&output(writers).await).unwrap();
    println!("{report}");
    for count in [
        &report["fast"]["failed"],
        &report["missing_rows"],
        &report["extra_rows"],
    ] {
        assert_eq!(count, 0, "{report}");
    }
    report
}
