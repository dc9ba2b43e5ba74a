//! `leasegate meta`, against a real sidecar.

use std::process::Output;

use leasegate_tests::deployment::Deployment;
use leasegate_tests::sdk::current;
use leasegate_tests::sidecar::Sidecar;
use serde_json::Value;

use crate::processes::on_both_stores;

on_both_stores!(an_entity_lives_and_dies_by_the_command_line);

fn run(sidecar: &Sidecar, line: &str) -> Output {
    let mut command = sidecar.command(line.split(' '));
    command.current_dir(sidecar.dir()).output().unwrap()
}

/// The exit status and the lines of `leasegate meta LINE --json`.
fn meta(sidecar: &Sidecar, line: &str) -> (i32, Vec<Value>) {
    let output = run(sidecar, &format!("meta {line} --json"));
    let lines = str::from_utf8(&output.stdout).unwrap().lines();
    let lines = lines.map(|line| serde_json::from_str(line).unwrap());
    (output.status.code().unwrap(), lines.collect())
}

async fn an_entity_lives_and_dies_by_the_command_line(deployment: Deployment) {
    let (a, b) = (deployment.sidecar(0), deployment.sidecar(1));
    let done = |line: &str| {
        let (status, lines) = meta(a, line);
        assert_eq!(status, 0, "{line}: {lines:?}");
        lines
    };
    let refused = |line: &str, why: &str| {
        let (status, lines) = meta(b, line);
        assert_eq!(
            (status, lines[0]["error"].as_str()),
            (1, Some(why)),
            "{line}"
        );
    };

    refused("create s:a/t:x", "not_found");
    let created = done("create s:a/t:x --parents --body one").remove(0);
    let id = created["id"].as_str().unwrap();
    refused("create s:a/t:x", "already_exists");
    let alter = format!("alter s:a/t:x --id {id} --version 1 --body two");
    for _ in 0..2 {
        assert_eq!(done(&format!("{alter} --request-id r"))[0]["version"], 2);
    }
    refused(&alter, "conflict");

    let acquire = format!(
        "acquire {} --ttl 5m --json",
        created["lease_resource"].as_str().unwrap()
    );
    assert!(run(a, &acquire).status.success());
    let lease = current(&a.client(), &format!("entity/{id}")).await;
    refused("import s:a/t:x --body three", "lease_held");
    refused(&format!("drop s:a/t:x --id {id} --token 1"), "lease_lost");
    let token = lease.token;
    let as_holder = |line: &str| done(&format!("{line} --id {id} --token {token}")).remove(0);
    assert_eq!(as_holder("import s:a/t:x --body three")["id"], id);
    assert_eq!(as_holder(r"rename s:a/t:x s:a/t:y\/z")["version"], 4);

    let bodies: Vec<_> = done(r"history s:a/t:y\/z")
        .iter()
        .map(|v| v["body"].clone())
        .collect();
    assert_eq!(bodies, ["three", "three", "two", "one"]);
    assert_eq!(
        done("list s:a --kind t --name-prefix y/")[0]["path"],
        r"s:a/t:y\/z"
    );
    refused("drop s:a", "not_empty");
    assert_eq!(done("drop s:a --cascade")[0]["dropped"], true);
    assert_eq!(done("list --kind s"), [Value::Null; 0]);
}

#[tokio::test]
async fn bodies_and_names_are_data_and_bad_input_is_a_usage_error() {
    let sidecar = Sidecar::embedded().await;
    std::fs::write(sidecar.dir().join("binary"), b"\xff\x00\n").unwrap();
    std::fs::write(sidecar.dir().join("huge"), vec![0; (1 << 20) + 1]).unwrap();
    let (_, created) = meta(&sidecar, "create t:\x1b[2J --body-file binary");
    assert_eq!(created[0]["body_base64"], "/wAK");
    assert_eq!(
        run(&sidecar, "meta get t:\x1b[2J --raw").stdout,
        b"\xff\x00\n"
    );
    for line in ["meta list", "meta get t:\x1b[2J", "meta history t:\x1b[2J"] {
        let text = String::from_utf8(run(&sidecar, line).stdout).unwrap();
        assert!(
            text.contains(r"t:\u{1b}[2J") && !text.contains('\x1b'),
            "{text}"
        );
    }

    let too_deep = format!("meta create {} --parents", ["s:x"; 33].join("/"));
    for (line, named) in [
        ("meta create t:x --body-file huge", "1 MiB"),
        ("meta create t:x --body-file absent", "cannot read absent"),
        ("meta get orders", "KIND:NAME"),
        ("meta alter t:x", "--body"),
        ("meta drop t:x --request-id r", "--version"),
        ("meta import t:x --token 7", "--id"),
        ("meta drop t:x --token 7", "--id"),
        (&too_deep, "limit of 32"),
    ] {
        let output = run(&sidecar, line);
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(2) && stderr.contains(named),
            "{line}: {stderr}"
        );
    }
    assert_eq!(meta(&sidecar, "list --kind t").1.len(), 1);
}
