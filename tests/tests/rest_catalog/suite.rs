//! Paimon's `RESTCatalogTest`, from its published jar, run against a sidecar.

use std::collections::BTreeSet;

use leasegate_tests::paimon_clients::{compiled_java, output};
use leasegate_tests::sidecar::Sidecar;

const LEFT_OUT: &[(&str, &[&str])] = &[
    (
        "The catalog hands out no storage credentials.",
        &[
            "testDataTokenExpired",
            "testDataTokenUnExistInServer",
            "testRefreshFileIO",
            "testRefreshFileIOWhenExpired",
            "testValidToken",
            "testValidTokenWithIOCacheEnabled",
        ],
    ),
    (
        "The catalog has no query auth, and refuses a table that asks for it.",
        &[
            "testColumnMaskingAndRowFilter",
            "testColumnMaskingApplyOnRead",
            "testRowFilter",
            "testRowFilterReadBuilderLimitAfterAuth",
            "testRowFilterReadLimitSkippedWithTopN",
            "testRowFilterWithLimitReadsPastUnauthorizedFiles",
            "testRowFilterWithTopNKeepsAuthorizedSplits",
            "testTableAuth",
        ],
    ),
    (
        "It expects a drop to delete directories outside the warehouse, where the sidecar touches \
         nothing.",
        &["testDropTableWithExternalPaths"],
    ),
    (
        "It expects a branch made without a tag to have main's rows, as only the test server's do. \
         In Paimon's filesystem catalog, and here, such a branch starts empty.",
        &["testBranchBatchRecordsWrite"],
    ),
    (
        "After a rollback to schema 0 it expects the table to have schema 1, which the test server \
         still remembers although its file is gone. `testRollbackSchema` runs.",
        &["testRollbackSchemaFromTable"],
    ),
    (
        "It writes snapshot 10086 into the test server's memory as an empty table's head. \
         No call can skip ids.",
        &["testSnapshotFromREST"],
    ),
    (
        "They expect the test server's constants as audit fields: the users `owner`, `created` \
         and `updated`, and the time 1. `Partitions.java` reads the same system tables.",
        &[
            "testAllTablesAndAllPartitionsTable",
            "testReadPartitionsTable",
        ],
    ),
];

/// All the others in Paimon 2.0.0, with each case of a test that has several.
const PASSING: usize = 86;

const INSIDER: &str = "a-token-with-every-right";
const OUTSIDER: &str = "a-token-for-leases-only";

#[tokio::test]
async fn paimons_suite_for_rest_catalogs_passes() {
    let rights = format!(
        "token insider {INSIDER}\nwrite paimon:*\ntoken outsider {OUTSIDER}\nlease lease:other\n"
    );
    let sidecar = Sidecar::builder().tokens(rights).start().await;

    let listed: BTreeSet<_> = LEFT_OUT.iter().flat_map(|it| it.1).copied().collect();
    let classes = tempfile::tempdir().unwrap();
    let mut suite = compiled_java("server", &["Suite", "PaimonAssertions"], classes.path()).await;
    suite
        .args([&sidecar.http(), INSIDER, OUTSIDER])
        .args(&listed);
    let report = output(suite).await;
    println!("{report}");

    let tests = |verdict| {
        report
            .lines()
            .filter_map(move |it| it.strip_prefix(verdict))
    };
    let failed = Vec::from_iter(tests("FAILED ").chain(tests("ABORTED ")));
    assert!(failed.is_empty(), "these failed: {failed:?}");
    let left_out = BTreeSet::from_iter(tests("LEFT_OUT "));
    assert_eq!(left_out, listed, "a listed test is no longer in the suite");
    let passed = tests("SUCCESSFUL ").count();
    assert!(passed >= PASSING, "only {passed} tests ran");
}
