//! The token file changes under a running sidecar.

use std::time::Duration;

use futures::StreamExt;
use leasegate_client::{Acquire, Change};
use leasegate_proto::v1::{AcquireRequest, SessionRequest};
use leasegate_tests::assert_matches;
use leasegate_tests::process::PATIENCE;
use leasegate_tests::sidecar::Sidecar;
use leasegate_tests::wire::{acquire_request, unary};
use serde_json::json;
use tokio::time::timeout;
use tonic::Code;

use crate::support::{Guarded, denied, is_denied, lasting, secret, token_file};

const TEAM: (&str, &str) = ("team", "lease lease:*");
const RELOADED: &str = "reloaded the tokens";

fn as_team<T>(message: T) -> tonic::Request<T> {
    let mut request = tonic::Request::new(message);
    let value = format!("Bearer {}", secret("team")).parse().unwrap();
    request.metadata_mut().insert("authorization", value);
    request
}

#[tokio::test]
async fn a_removed_token_stops_working_on_streams_that_are_open() {
    let guarded = Guarded::start(&[TEAM]).await;
    let (admin, team) = (guarded.client("admin"), guarded.client("team"));
    let mut watch = team.watch("quiet").await.unwrap();
    let mut bystander = admin.watch("later").await.unwrap();
    assert_eq!(watch.next().await, Some(Ok(Change::Synced)));
    let guard = Acquire::new("held").ttl(Duration::from_secs(3));
    let guard = team.acquire(guard).await.unwrap();

    let mut service = unary(&guarded.sidecar).await;
    let idle = service
        .session(as_team(futures::stream::pending::<SessionRequest>()))
        .await;
    let mut idle = idle.unwrap().into_inner();
    let busy = admin.grant(lasting("busy")).await.unwrap().lease.token;
    let waiting = as_team(AcquireRequest {
        wait: Some(leasegate_proto::to_wire(10 * PATIENCE)),
        ..acquire_request("busy", "waiter", PATIENCE)
    });
    let waiting = tokio::spawn(async move { service.acquire(waiting).await });
    guarded.someone_queues("busy").await;

    guarded.rewrite(&token_file(&[]), RELOADED).await;
    let ends = async {
        denied(watch.next().await.unwrap(), "removed");
        assert_eq!(
            idle.message().await.unwrap_err().code(),
            Code::Unauthenticated
        );
        assert!(
            waiting
                .await
                .unwrap()
                .unwrap_err()
                .message()
                .contains("removed")
        );
        guard.lost().await;
    };
    timeout(PATIENCE, ends).await.unwrap();
    denied(team.check("held", 0).await, "not one of");
    assert!(admin.release("busy", busy).await.unwrap());

    admin.grant(lasting("later")).await.unwrap();
    assert_eq!(bystander.next().await, Some(Ok(Change::Synced)));
    assert_matches!(bystander.next().await, Some(Ok(Change::Granted(_))));
}

#[tokio::test]
async fn a_holder_outlives_a_change_of_its_rights_and_is_held_to_the_new_ones() {
    let guarded = Guarded::start(&[TEAM]).await;
    let team = guarded.client("team");
    let token = team.grant(lasting("a")).await.unwrap().lease.token;
    let narrower = [("team", "lease lease:a"), ("new", "read *")];
    guarded.rewrite(&token_file(&narrower), RELOADED).await;
    team.renew("a", token).await.unwrap();
    denied(team.check("b", 0).await, "lease:b");
    assert!(guarded.client("new").check("a", 0).await.unwrap().held);
}

#[tokio::test]
async fn a_broken_or_missing_file_keeps_the_old_tokens_and_says_so() {
    let guarded = Guarded::start(&[TEAM]).await;
    let works = async || !is_denied(&guarded.client("team").check("a", 0).await);
    let broken = format!("{}tokn team {}\n", token_file(&[]), secret("team"));
    guarded.rewrite(&broken, "the old ones stay").await;
    assert!(guarded.sidecar.log().contains("line 3: word 1"));
    assert!(works().await);

    std::fs::remove_file(&guarded.file).unwrap();
    guarded.sidecar.says("cannot read").await;
    assert!(works().await);

    guarded.rewrite("# nobody\n", RELOADED).await;
    assert!(!works().await);
}

#[tokio::test]
async fn a_queued_commit_is_not_published_once_its_token_is_removed() {
    let builder = Sidecar::builder().args(["--commit-wait", "60s"]);
    let guarded = Guarded::start_from(builder, &[("team", "write paimon:d")]).await;
    let (id, table) = (
        guarded.create_table("d", "t").await,
        "/v1/p/databases/d/tables/t",
    );
    let post = async |name, tail, body| {
        guarded
            .http(name, "POST", &format!("{table}/{tail}"), body)
            .await
    };
    let lock = json!({"tableId": id, "commitUser": "holder"});
    assert!(post("admin", "commit-lock", lock.clone()).await.acquired());

    let commit = json!({"tableId": id, "snapshot": {"id": 1, "commitUser": "late"}});
    let (answer, ()) = tokio::join!(post("team", "commit", commit), async {
        guarded.someone_queues("entity/").await;
        guarded.rewrite(&token_file(&[]), RELOADED).await;
        post("admin", "commit-lock/release", lock).await.ok();
    });
    assert!(!answer.success());
}
