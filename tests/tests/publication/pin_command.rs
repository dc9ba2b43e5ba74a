//! `leasegate pin`, as a user runs it.

use leasegate_client::paimon::View;
use leasegate_tests::cli::said_by;
use leasegate_tests::process::Port;
use leasegate_tests::sidecar;
use serde_json::{Value, json};

use crate::pin_faults::{chain_options, reads};
use leasegate_tests::fake_catalog::{FakeCatalog, error, head, table};

/// The exit status and what was printed. The arguments have no spaces.
pub async fn pin(url: &str, args: &str) -> (i32, String) {
    let mut command = sidecar::command();
    command
        .args(["pin", "--catalog", url])
        .args(args.split(' '));
    said_by(command).await
}

async fn chain() -> FakeCatalog {
    FakeCatalog::start(|call| match &*call.path {
        "t/snapshot" => head(3),
        "t%24branch_snapshot/snapshot" => error(404, "SNAPSHOT"),
        "t%24branch_delta/snapshot" => head(2),
        "secret" => error(403, "TABLE"),
        path if path.starts_with('t') => table("id", chain_options()),
        _ => error(404, "TABLE"),
    })
    .await
}

#[tokio::test]
async fn the_text_shows_each_branch_in_its_role() {
    let text = "\
d.t is a chain table: main, then the group of snapshot and delta
ROLE      IDENTIFIER           HEAD  OPTIONS
main      d.t                  3     k=a=\\u{1b} scan.snapshot-id=1
snapshot  d.t$branch_snapshot  -     empty: do not read
delta     d.t$branch_delta     2     k=a=\\u{1b} scan.snapshot-id=2
";
    let printed = pin(&chain().await.url, "d.t --snapshot 1 --option k=a=\x1b").await;
    assert_eq!(printed, (0, text.into()));
}

#[tokio::test]
async fn the_json_reads_back_as_a_view() {
    let mock = chain().await;
    let (_, json) = pin(&mock.url, "d.t --json --catalog-token s3cret").await;
    assert_eq!(
        reads(&serde_json::from_str::<View>(&json).unwrap()),
        [Some(3), None, Some(2)]
    );
    assert!(
        mock.take_calls()
            .iter()
            .all(|call| call.headers["authorization"] == "Bearer s3cret")
    );

    let (_, json) = pin(&mock.url, "d.t --json --branch delta --single").await;
    let view = &serde_json::from_str::<Value>(&json).unwrap()["view"];
    assert_eq!(
        (&view["kind"], &view["branch"]["options"]),
        (&json!("single"), &json!({"scan.snapshot-id": "2"}))
    );
}

#[tokio::test]
async fn each_failure_has_its_status_and_names_its_cause() {
    let mock = chain().await;
    for (args, status, cause) in [
        (
            "d.t --single",
            1,
            "d.t is read from several branches because of chain-table.enabled",
        ),
        ("d.missing", 1, "not found"),
        ("d.t --snapshot 4", 1, "its head is 3"),
        ("t", 2, "DATABASE.TABLE"),
        ("d.t$snapshots", 2, "not a data table"),
        ("d.t$branch_a --branch b", 2, "twice"),
        ("d.t --option branch=delta", 2, "which branches"),
        ("d.t --snapshot 1 --option scan.tag-name=g", 2, "give one"),
        ("d.t --catalog-ca /dev/null", 2, "no PEM certificate"),
        ("d.secret", 2, "forbids"),
    ] {
        let (got, text) = pin(&mock.url, args).await;
        assert!(
            got == status && text.contains(cause) && !text.contains("ROLE"),
            "{args:?}: {got} {text}"
        );
    }
    let closed = Port::reserve();
    let (status, text) = pin(&format!("http://{}", closed.address()), "d.t").await;
    assert!(status == 3 && text.contains("refused"), "{status} {text}");
}

#[tokio::test]
async fn a_loopback_catalog_is_called_past_a_proxy_and_a_database_may_have_a_dot() {
    let catalog = FakeCatalog::start(|call| match call.path.ends_with("/snapshot") {
        true => head(1),
        false => table("id", json!({})),
    });
    let (catalog, proxy) = (catalog.await, FakeCatalog::bare(|_| error(502, "")).await);
    let mut command = sidecar::command();
    command.args([
        "pin",
        "`eu.sales`.t",
        "--catalog",
        &catalog.url["http://".len()..],
    ]);
    command.envs([
        ("http_proxy", &*proxy.url),
        ("ALL_PROXY", &proxy.url),
        ("no_proxy", ""),
        ("NO_PROXY", ""),
    ]);
    let (status, said) = said_by(command).await;
    assert_eq!((status, proxy.take_calls().len()), (0, 0), "{said}");
    assert!(
        catalog
            .take_paths()
            .contains(&"/v1/p/databases/eu.sales/tables/t".into())
    );
}
