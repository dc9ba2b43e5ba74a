//! The catalog's partition listings, beside those that Paimon's Java client makes from the files.

use leasegate_tests::paimon_clients::{java, output, pypaimon};
use leasegate_tests::sidecar::Sidecar;

/// Not UTC, since manifests have local times.
const ZONE: &str = "Asia/Kolkata";

#[tokio::test]
async fn listings_equal_javas_for_every_type_whoever_wrote_the_files() {
    let sidecar = Sidecar::builder()
        .args(["--writer-time-zone", ZONE])
        .start()
        .await;
    let python = pypaimon("2.1.0", "tests/paimon/python/partitions.py");
    for mut client in [python, java("client", "Partitions.java")] {
        client.arg(sidecar.http()).env("TZ", ZONE);
        assert_eq!(output(client).await, "ok\n");
    }
}
