//! How rights follow names: listings, entities' leases, renames and the upstream.

use std::process::Command;

use futures::StreamExt;
use leasegate_client::metadata::Entity;
use leasegate_client::{Acquire, Change, Client, Guard};
use leasegate_tests::assert_matches;
use leasegate_tests::cli::{assert_says, said_by};
use leasegate_tests::process::{PATIENCE, until};
use leasegate_tests::rest::{Answer, HTTP};
use leasegate_tests::sdk::{is_missing, path};
use leasegate_tests::sidecar::Sidecar;
use serde_json::json;

use leasegate_tests::fake_catalog::{FakeCatalog, ok};

use crate::support::{Guarded, SECRET_MARK, denied, is_denied, lasting, secret};

async fn until_denied(client: &Client, resource: &str) {
    let look = async || is_denied(&client.check(resource, 0).await);
    until("the rights to follow the rename", look).await;
}

/// Under its lease, renames the entity out of the team's scope, and then lets the lease go.
async fn move_away(admin: &Client, team: &Client, entity: &Entity, guard: Guard) {
    let fenced = admin.metadata().with_token(guard.token());
    fenced.rename(entity, &path("t:theirs")).await.unwrap();
    until_denied(team, &entity.lease_resource).await;
    guard.release().await.unwrap();
}

/// Checks the command's status and that it says this, and gives all that it wrote.
async fn assert_ends(command: Command, status: i32, text: &str) -> String {
    let (ended, said) = said_by(command).await;
    assert!(ended == status && said.contains(text), "{said}");
    said
}

#[tokio::test]
async fn a_listing_and_its_page_tokens_name_only_what_may_be_read() {
    let guarded = Guarded::start(&[("team", "read lease:b/* lease:d")]).await;
    let admin = guarded.client("admin");
    for name in [
        "a/1", "a/2", "a/3", "b/1", "b/2", "b/3", "c", "d", "dd", "e",
    ] {
        admin.grant(lasting(name)).await.unwrap();
    }
    let team = guarded.client("team");
    for size in [1, 2, 3, 100] {
        let (mut names, mut next) = (Vec::new(), None);
        loop {
            let page = team.list("", size, next.as_deref()).await.unwrap();
            assert!(page.resources.len() <= size);
            names.extend(page.resources.into_iter().map(|it| it.name));
            next = page.next;
            let Some(token) = &next else { break };
            assert_eq!(Some(token), names.last());
        }
        assert_eq!(names, ["b/1", "b/2", "b/3", "d"], "pages of {size}");
    }
}

#[tokio::test]
async fn a_watch_shows_only_what_may_be_read() {
    let guarded = Guarded::start(&[("team", "read lease:b/*")]).await;
    let admin = guarded.client("admin");
    admin.grant(lasting("a/before")).await.unwrap();
    let mut watch = guarded.client("team").watch("").await.unwrap();
    assert_eq!(watch.next().await, Some(Ok(Change::Synced)));
    admin.grant(lasting("a/after")).await.unwrap();
    admin.grant(lasting("b/1")).await.unwrap();
    let next = watch.next().await;
    assert_matches!(&next, Some(Ok(Change::Granted(it))) if it.resource == "b/1");
}

#[tokio::test]
async fn rights_over_an_entity_cover_its_lease_and_follow_a_rename() {
    let guarded = Guarded::start(&[("team", "write meta:c:lake/s:mine")]).await;
    let (admin, team) = (guarded.client("admin"), guarded.client("team"));
    let all = admin.metadata().with_parents();
    let theirs = all.create(&path("c:lake/s:theirs/t:x"), "").await.unwrap();
    let own = team.metadata().with_parents();
    let mine = own.create(&path("c:lake/s:mine/t:x"), "").await.unwrap();

    let grant = team.grant(lasting(&mine.lease_resource)).await.unwrap();
    let token = grant.lease.token;
    team.renew(&mine.lease_resource, token).await.unwrap();
    assert!(team.release(&mine.lease_resource, token).await.unwrap());
    denied(team.grant(lasting(&theirs.lease_resource)).await, "lease");
    denied(team.revoke(&mine.lease_resource, token).await, "revoke");
    assert_eq!(own.get_by_id(&mine.id).await.unwrap().id, mine.id);
    denied(own.get_by_id(&theirs.id).await, "that entity");

    // These two start out in one call.
    let (altered, refused) = tokio::join!(own.alter(&mine, "a"), own.alter(&theirs, "b"));
    denied(refused, "s:theirs/t:x");
    let mine = altered.unwrap();

    let away = path("c:lake/s:theirs/t:y");
    denied(own.rename(&mine, &away).await, "s:theirs/t:y");
    let home = path("c:lake/s:mine/t:y");
    denied(own.rename(&theirs, &home).await, "s:theirs/t:x");
    let gained = all.rename(&theirs, &home).await.unwrap();
    team.grant(lasting(&gained.lease_resource)).await.unwrap();
    all.rename(&mine, &away).await.unwrap();
    until_denied(&team, &mine.lease_resource).await;
}

#[tokio::test]
async fn a_waiter_is_not_granted_an_entity_that_has_left_its_scope() {
    let guarded = Guarded::start(&[("team", "write meta:t:mine")]).await;
    let (admin, team) = (guarded.client("admin"), guarded.client("team"));
    let entity = admin.metadata().create(&path("t:mine"), "").await.unwrap();
    let resource = &entity.lease_resource;
    let guard = admin.acquire(lasting(resource)).await.unwrap();
    let (waited, ()) = tokio::join!(team.grant(lasting(resource).wait(PATIENCE)), async {
        guarded.someone_queues(resource).await;
        move_away(&admin, &team, &entity, guard).await;
    });
    denied(waited, "lease");
    assert!(!admin.check(resource, 0).await.unwrap().held);
}

#[tokio::test]
async fn a_waiter_that_is_turned_away_does_not_end_the_lease_of_its_other_copy() {
    let guarded = Guarded::start(&[("team", "write meta:t:mine")]).await;
    let (admin, team) = (guarded.client("admin"), guarded.client("team"));
    let entity = admin.metadata().create(&path("t:mine"), "").await.unwrap();
    let resource = &entity.lease_resource;
    let guard = admin.acquire(lasting(resource)).await.unwrap();
    let copy = || lasting(resource).request_id("shared").wait(PATIENCE);
    let move_it_away = move_away(&admin, &team, &entity, guard);
    let (turned_away, grant) = tokio::join!(team.grant(copy()), async {
        guarded.someone_queues(resource).await;
        tokio::join!(admin.grant(copy()), move_it_away).0.unwrap()
    });
    denied(turned_away, "lease");
    assert!(admin.check(resource, grant.lease.token).await.unwrap().held);
}

#[tokio::test]
async fn creating_parents_creates_none_outside_the_scope() {
    let guarded = Guarded::start(&[("team", "write meta:c:lake/s:mine")]).await;
    let own = guarded.client("team").metadata().with_parents();
    denied(
        own.create(&path("c:lake/s:mine/t:x"), "").await,
        "meta:c:lake",
    );
    denied(own.import(&path("c:lake/s:mine"), "").await, "meta:c:lake");
    let admin = guarded.client("admin").metadata();
    assert!(is_missing(admin.get(&path("c:lake")).await));
}

#[tokio::test]
async fn a_team_sees_and_frees_its_own_stuck_table_and_the_log_says_who_asked() {
    let guarded = Guarded::start(&[("team", "revoke paimon:sales.orders")]).await;
    for table in ["orders", "orders_eu"] {
        let id = guarded.create_table("sales", table).await;
        let lock = format!("/v1/p/databases/sales/tables/{table}/commit-lock");
        let body = json!({"tableId": id, "commitUser": format!("writer of {table}.")});
        assert!(guarded.http("admin", "POST", &lock, body).await.acquired());
    }
    let team = guarded.client("team");
    let [own] = &team.list("", 100, None).await.unwrap().resources[..] else {
        panic!("not one resource");
    };
    let own = own.lease.as_ref().unwrap();
    assert_eq!(own.holder, "writer of orders.");
    let page = async |name| {
        guarded
            .http(name, "GET", "/ui/status", json!({}))
            .await
            .ok()
            .to_string()
    };
    until("both leases", async || {
        page("admin").await.contains("writer of orders_eu")
    })
    .await;
    let shown = page("team").await;
    assert!(
        shown.contains("writer of orders.") && !shown.contains("orders_eu"),
        "{shown}"
    );

    denied(team.revoke("elsewhere", 7).await, "revoke");
    assert!(
        team.revoke(&own.resource, own.token)
            .await
            .unwrap()
            .is_some()
    );
    let logged = guarded.sidecar.says("outcome=\"revoked\"").await;
    let token = format!("token={}", own.token);
    let parts = [
        own.resource.as_str(),
        "by=\"team\"",
        "from=\"127.0.0.1:",
        &token,
    ];
    assert_says(&logged, &parts);
    let refused = guarded.sidecar.says("resource=\"elsewhere\" token=7").await;
    assert!(refused.contains("lacks the right revoke"), "{refused}");
}

#[tokio::test]
async fn a_table_is_renamed_only_with_rights_at_both_ends() {
    let guarded = Guarded::start(&[("team", "write paimon:mine")]).await;
    guarded.create_table("mine", "t").await;
    guarded.create_table("theirs", "t").await;
    let rename = async |from: &str, to: &str| {
        let source = json!({"database": from, "object": "t"});
        let body = json!({"source": source, "destination": {"database": to, "object": "u"}});
        guarded
            .http("team", "POST", "/v1/p/tables/rename", body)
            .await
    };
    rename("mine", "theirs").await.fails(403, "paimon:theirs.u");
    rename("theirs", "mine").await.fails(403, "paimon:theirs.t");
    rename("mine", "mine").await.ok();
}

#[tokio::test]
async fn the_upstream_gets_its_own_credential_and_never_the_sidecars() {
    let upstream = FakeCatalog::bare(|_| ok(serde_json::json!({}))).await;
    let builder = Sidecar::builder().args(["--upstream", &upstream.url]);
    let guarded = Guarded::start_from(builder, &[("team", "write paimon:mine")]).await;
    let url = |tail: &str| format!("{}/v1/p/databases{tail}", guarded.sidecar.http());
    let send = async |tail: &str, body: &str| {
        let request = HTTP.post(url(tail)).bearer_auth("for-the-catalog");
        Answer::to(
            request
                .header("Leasegate-Auth", secret("team"))
                .body(body.to_owned()),
        )
        .await
    };

    // One is read by the gate first, and for the other the adapter makes a call of its own.
    let body = r#"{"identifier": {"database": "mine", "object": "t"}}"#;
    send("/mine/tables", body).await.ok();
    send(
        "/mine/tables/t/commit-lock",
        r#"{"tableId": "1", "commitUser": "w"}"#,
    )
    .await;
    let seen = upstream.take_calls();
    assert_eq!((seen.len(), &seen[0].bytes[..]), (2, body.as_bytes()));
    for headers in seen.iter().map(|call| &call.headers) {
        assert_eq!(headers["authorization"], "Bearer for-the-catalog");
        assert!(!format!("{headers:?}").contains(SECRET_MARK), "{headers:?}");
    }

    let misplaced = HTTP.get(url("/mine")).bearer_auth(secret("team"));
    Answer::to(misplaced).await.fails(401, "Leasegate-Auth");
    let elsewhere = body.replace("mine", "theirs");
    send("/mine/tables", &elsewhere).await.fails(403, "theirs");
    let twice = r#"{"name": "mine", "name": "theirs"}"#;
    send("", twice).await.fails(400, "duplicate");
    for name in ["a%2Fb", "a%252Fb", "a;b", "a%5Cb"] {
        let refused = send(&format!("/mine/tables/{name}"), "{}").await;
        refused.fails(403, "paimon:*");
    }
    assert!(upstream.take_calls().is_empty());

    let catalog = guarded.sidecar.http();
    let mut pin = guarded
        .sidecar
        .command(["pin", "mine.t", "--catalog", &catalog]);
    pin.env("LEASEGATE_SIDECAR_TOKEN", secret("team"));
    said_by(pin).await;
    assert!(!upstream.take_calls().is_empty());
}

#[tokio::test]
async fn commands_take_the_token_from_a_variable_or_a_file_and_never_show_it() {
    let guarded = Guarded::start(&[("team", "lease lease:mine")]).await;
    let file = guarded.sidecar.dir().join("token");
    std::fs::write(&file, secret("team") + "\r\n").unwrap();
    let acquire = |resource| guarded.sidecar.command(["acquire", resource]);

    assert_ends(acquire("mine"), 2, "needs a bearer token").await;
    let mut by_file = acquire("mine");
    by_file.arg("--auth-token-file").arg(&file);
    assert_eq!(said_by(by_file).await.0, 0);
    let mut by_variable = acquire("theirs");
    by_variable.env("LEASEGATE_AUTH_TOKEN", secret("team"));
    let lacks = "team lacks the right lease over lease:theirs";
    assert_ends(by_variable, 2, lacks).await;

    for command in [&["serve"][..], &["acquire"], &["pin"], &["admin", "move"]] {
        let mut help = guarded.sidecar.command(command);
        for name in [
            "AUTH_TOKEN",
            "SIDECAR_TOKEN",
            "CATALOG_TOKEN",
            "ETCD_PASSWORD",
        ] {
            help.env(format!("LEASEGATE_{name}"), secret("team"));
        }
        help.arg("--help");
        let (status, said) = said_by(help).await;
        assert!(status == 0 && !said.contains(SECRET_MARK), "{said}");
    }
    let mut check = guarded.sidecar.command(["admin", "check-tokens"]);
    check.arg(&guarded.file);
    let said = assert_ends(check, 0, "lease:mine").await;
    assert!(!said.contains(SECRET_MARK), "{said}");
}

#[tokio::test]
async fn several_leases_need_the_right_to_each() {
    let guarded = Guarded::start(&[("team", "lease lease:mine/*")]).await;
    let team = guarded.client("team");
    for wait in [std::time::Duration::ZERO, PATIENCE] {
        let both = Acquire::all(["mine/a", "theirs"]).wait(wait);
        assert!(is_denied(&team.grant(both).await));
    }
    team.grant(Acquire::all(["mine/a", "mine/b"]))
        .await
        .unwrap();
}
