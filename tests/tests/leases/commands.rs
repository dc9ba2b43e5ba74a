//! The commands as a user or a script meets them.

use leasegate_tests::asserts::assert_fields;
use leasegate_tests::cli::{assert_says, cli, exits, ran};
use leasegate_tests::process::{Port, Process, Signal};
use leasegate_tests::sdk::{ask, take};
use leasegate_tests::sidecar::{Sidecar, command};
use serde_json::{Value, json};

use crate::support::{queue, until_queued, waiters};

async fn json_of(sidecar: &Sidecar, status: i32, line: &str) -> Value {
    exits(sidecar, status, line).await.json()
}

#[tokio::test]
async fn a_lease_is_taken_renewed_checked_and_released() {
    let sidecar = &Sidecar::embedded().await;
    let prints = async |status, line: &str, parts: &[&str]| {
        assert_says(&exits(sidecar, status, line).await.stdout, parts);
    };
    prints(1, "check r", &["not held"]).await;
    let granted = json_of(sidecar, 0, "acquire r --holder alice --ttl 5m --json").await;
    assert_fields(&granted, json!({"granted": true, "ttl_ms": 300_000}));
    let token = &granted["token"];

    prints(1, "acquire r", &["busy", "alice", &token.to_string()]).await;
    let busy = json_of(sidecar, 1, "--json acquire r").await;
    assert_eq!(
        (&busy["granted"], &busy["current"]["token"]),
        (&false.into(), token)
    );
    prints(0, "check r", &["alice"]).await;
    prints(1, "check r --token 999", &["999", "alice"]).await;
    prints(0, &format!("renew r --token {token}"), &["renewed", "5m"]).await;

    let verbs = [
        ("check", "held"),
        ("renew", "renewed"),
        ("release", "released"),
    ];
    for (status, answer) in [(0, true), (1, false)] {
        for (verb, field) in verbs {
            let json = json_of(sidecar, status, &format!("{verb} r --token {token} --json")).await;
            assert_eq!(json[field], answer, "{json}");
        }
    }

    let repeatable = "acquire r --holder bob --request-id once --ttl 5m --json";
    let token = &json_of(sidecar, 0, repeatable).await["token"];
    assert_eq!(&json_of(sidecar, 0, repeatable).await["token"], token);
    exits(sidecar, 0, &format!("revoke r --token {token} --now")).await;
    exits(sidecar, 1, &format!("revoke r --token {token}")).await;
    let token = &json_of(sidecar, 0, "acquire r --ttl 5m --json").await["token"];
    prints(0, &format!("revoke r --token {token}"), &["closed for 5m"]).await;
    prints(0, "list", &["(closed)"]).await;
}

#[tokio::test]
async fn bad_usage_exits_2_and_no_answer_exits_3() {
    let sidecar = &Sidecar::embedded().await;
    for (line, cause) in [
        ("acquire r --ttl 1ms", "ttl"),
        ("acquire r --ttl soon", "--ttl"),
        ("acquire r --wait 500000000000years", "--wait"),
        ("renew r", "--token"),
        ("release r --token -1", "token"),
        ("check r --endpoint nowhere", "nowhere"),
        ("check r --ca missing.pem", "missing.pem"),
        ("run r --ttl 1ms -- true", "ttl"),
        ("run r --grace 1m -- true", "--grace"),
        ("bench --clients 0", "--clients"),
    ] {
        assert_says(&exits(sidecar, 2, line).await.stderr, &[cause]);
    }

    let closed = Port::reserve();
    let closed = closed.address().to_string();
    let flags = format!("--endpoint {closed} --timeout 0s --json");
    for verb in ["acquire r", "check r", "list", "watch", "bench"] {
        let failed = exits(sidecar, 3, &format!("{verb} {flags}")).await;
        assert_eq!(failed.json()["error"], "unavailable");
        assert_says(&failed.stderr, &[&closed, "refused"]);
    }
    exits(
        sidecar,
        0,
        &format!("acquire r --endpoint {closed},{}", sidecar.url()),
    )
    .await;
}

#[tokio::test]
async fn variables_stand_in_for_flags_and_flags_win() {
    let sidecar = Sidecar::embedded().await;
    let mut acquire = sidecar.command(["acquire", "r", "--ttl", "2m"]);
    acquire.envs([
        ("LEASEGATE_HOLDER", "env"),
        ("LEASEGATE_TTL", "1m"),
        ("LEASEGATE_JSON", "1"),
    ]);
    let granted = ran(acquire).await.exits(0).json();
    assert_fields(&granted, json!({"holder": "env", "ttl_ms": 120_000}));
}

#[tokio::test]
async fn help_has_examples_and_no_secrets() {
    for verb in [
        "acquire", "renew", "check", "release", "revoke", "list", "watch", "run", "bench",
    ] {
        let mut help = command();
        help.args([verb, "--help"])
            .env("LEASEGATE_AUTH_TOKEN", "hunter2");
        let help = ran(help).await.exits(0).stdout;
        assert_says(
            &help,
            &[
                "Example",
                &format!("  leasegate {verb}"),
                "LEASEGATE_ENDPOINT",
            ],
        );
        assert!(!help.contains("hunter2"));
    }
}

#[tokio::test]
async fn a_waiter_says_for_whom_and_ctrl_c_leaves_the_queue_at_once() {
    let sidecar = Sidecar::embedded().await;
    let client = sidecar.client();
    take(&client, ask("r", "alice")).await;
    for line in [
        "acquire r --holder bob --wait 1m",
        "run r --holder bob --wait 1m -- true",
    ] {
        let waiter = Process::spawn(line, sidecar.command(line.split(' ')));
        assert_says(&waiter.wait_for_line("waiting").await, &["alice"]);
        until_queued(&client, "r", "bob").await;
        waiter.signal(Signal::INT);
        assert_eq!(waiter.exited().await.code(), Some(130));
        assert_eq!(waiters(&client, "r").await, [""; 0]);
    }
    let gave_up = exits(&sidecar, 1, "acquire r --wait 500ms --json").await;
    assert_eq!(gave_up.json()["current"]["holder"], "alice");
}

#[tokio::test]
async fn list_shows_labels_and_waiters_and_keeps_hostile_names_as_text() {
    const HOSTILE: &str = "x\x1b[2J\nforged\u{202e}";
    let sidecar = Sidecar::embedded().await;
    let client = sidecar.client();
    assert_eq!(exits(&sidecar, 0, "list --json").await.stdout, "");
    take(&client, ask("id-17", "alice").label("sales.orders")).await;
    let _bob = queue(&client, "id-17", "bob").await;
    take(&client, ask(HOSTILE, HOSTILE).label(HOSTILE)).await;

    let table = exits(&sidecar, 0, "list").await.stdout;
    assert_eq!(table.lines().count(), 3, "{table}");
    assert_says(
        table.lines().nth(1).unwrap(),
        &["id-17", "sales.orders", "alice", "bob for "],
    );
    let json = exits(&sidecar, 0, "list x --json").await;
    assert_eq!(json.json()["lease"]["holder"], HOSTILE);
    assert!(cli(&sidecar, "list id --json").await.json()["waiters"][0]["queued_at"].is_string());

    let busy = ran(sidecar.command(["acquire", HOSTILE, "--wait", "500ms"]))
        .await
        .exits(1);
    for text in [table, json.stdout, busy.stdout, busy.stderr] {
        assert!(
            !text.contains(['\x1b', '\u{202e}']) && !text.contains("\nforged"),
            "{text:?}"
        );
    }
}

#[tokio::test]
async fn list_goes_past_the_first_page() {
    let sidecar = Sidecar::embedded().await;
    let client = sidecar.client();
    futures::future::join_all((0..1001).map(|index| take(&client, ask(&index.to_string(), "a"))))
        .await;
    assert_eq!(
        exits(&sidecar, 0, "list --json")
            .await
            .stdout
            .lines()
            .count(),
        1001
    );
}

#[tokio::test]
async fn watch_follows_changes_and_starts_again_after_a_restart() {
    let sidecar = Sidecar::embedded().await;
    let client = sidecar.client();
    let watch = |args: &[&str]| Process::spawn("watch", sidecar.command(args));
    let (text, json) = (
        watch(&["watch"]),
        watch(&["watch", "--json", "--timeout", "1m"]),
    );
    text.wait_for_line("synced").await;
    json.wait_for_line("synced").await;
    take(&client, ask("r", "alice")).await;
    assert_says(&text.wait_for_line("granted").await, &["\"r\"", "alice"]);
    json.wait_for_line(r#""change":"granted""#).await;

    sidecar.restart().await;
    json.wait_for_line(r#""change":"reset""#).await;
    let held: Value =
        serde_json::from_str(&json.wait_for_line(r#""change":"held""#).await).unwrap();
    assert_eq!(held["lease"]["holder"], "alice");
}

#[tokio::test]
async fn bench_counts_no_more_than_the_store_did_and_leaves_nothing_behind() {
    let sidecar = Sidecar::embedded().await;
    let client = sidecar.client();
    for (work, unit) in [
        ("cycle", "cycles"),
        ("handoff", "cycles"),
        ("renew", "renewals"),
        ("check", "checks"),
    ] {
        let before = take(&client, ask(&format!("before/{work}"), "probe")).await;
        let line = format!("bench --work {work} --clients 2 --duration 2s --warm-up 0s --json");
        let json = json_of(&sidecar, 0, &line).await;
        let confirmed = json["confirmed"].as_i64().unwrap();
        assert!(
            confirmed > 0 && json["latency_ms"]["p50"].as_f64() > Some(0.0),
            "{json}"
        );
        assert_eq!(
            json[format!("{unit}_per_second")].as_f64(),
            Some(confirmed as f64 / 2.0)
        );
        // A revision holds at most one write of each client.
        let revisions = take(&client, ask(&format!("after/{work}"), "probe")).await - before;
        assert!(
            work == "check" || confirmed <= 2 * revisions,
            "{json}, in {revisions} revisions"
        );
        assert_eq!(client.list("bench/", 1, None).await.unwrap().resources, []);
    }
}
