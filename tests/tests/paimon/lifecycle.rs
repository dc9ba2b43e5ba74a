//! Each client creates, writes, alters, reads and time-travels, on append and primary-key tables.

use std::process::Command;

use leasegate_tests::paimon_clients::{java, output, pypaimon};
use leasegate_tests::sidecar::Sidecar;

use leasegate_tests::rig::{Mode, Rig};

const PYTHON: &str = "tests/paimon/python/lifecycle.py";

async fn lives(mut client: Command, mode: Mode) {
    let rig = Rig::unstarted(mode, &[]).await;
    let sidecar = rig.builder.clone().start().await;
    client.arg(sidecar.http());
    assert_eq!(output(client).await, "ok\n");
}

#[tokio::test]
async fn pypaimon_2_on_the_built_in_catalog() {
    lives(pypaimon("2.1.0", PYTHON), Mode::BuiltIn).await;
}

#[tokio::test]
async fn pypaimon_1_on_the_built_in_catalog() {
    lives(pypaimon("1.4.2", PYTHON), Mode::BuiltIn).await;
}

#[tokio::test]
async fn a_table_that_pypaimon_wrote_can_be_replaced() {
    for version in ["2.1.0", "1.4.2"] {
        let script = "tests/paimon/python/replaced.py";
        lives(pypaimon(version, script), Mode::BuiltIn).await;
    }
}

#[tokio::test]
async fn pypaimon_may_choose_its_own_file_formats() {
    for version in ["2.1.0", "1.4.2"] {
        let script = "tests/paimon/python/formats.py";
        lives(pypaimon(version, script), Mode::BuiltIn).await;
    }
}

#[tokio::test]
async fn java_on_the_built_in_catalog() {
    lives(java("client", "Lifecycle.java"), Mode::BuiltIn).await;
}

#[tokio::test]
async fn pypaimon_2_through_a_sidecar_to_an_upstream() {
    lives(pypaimon("2.1.0", PYTHON), Mode::Paimon).await;
}

#[tokio::test]
async fn java_through_a_sidecar_to_an_upstream() {
    lives(java("client", "Lifecycle.java"), Mode::Paimon).await;
}

#[tokio::test]
async fn the_example_writer_runs_on_a_sidecar_with_no_flags() {
    let sidecar = Sidecar::embedded().await;
    for rows in [2, 4] {
        let mut writer = pypaimon("2.1.0", "examples/writer.py");
        writer.arg(sidecar.http());
        assert_eq!(
            output(writer).await,
            format!("demo.visits has {rows} rows\n")
        );
    }
}
