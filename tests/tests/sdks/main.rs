//! What is particular to the SDKs for Python and Java. `sdks/conformance` has what all SDKs share.

mod install;
mod plugins;

use leasegate_tests::paimon_clients::{output, root};
use leasegate_tests::sdks::{java, python};
use leasegate_tests::sidecar::Sidecar;

#[tokio::test]
async fn pythons_own_tests() {
    let (sidecar, mut pytest) = (Sidecar::embedded().await, python());
    pytest
        .args(["-m", "pytest", "-p", "no:cacheprovider"])
        .arg(root().join("sdks/python/tests"));
    pytest.env("LEASEGATE_ENDPOINT", sidecar.endpoint());
    output(pytest).await;
}

#[tokio::test]
async fn javas_own_idioms() {
    let (sidecar, mut program) = (Sidecar::embedded().await, java(&[], "-ea"));
    program.arg(root().join("tests/sdks/Idioms.java"));
    program.env("LEASEGATE_ENDPOINT", sidecar.endpoint());
    assert_eq!(output(program).await, "passed\n");
}
