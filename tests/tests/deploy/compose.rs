use std::collections::BTreeMap;
use std::process::Command;

use leasegate_client::{Acquire, Client};
use leasegate_tests::process::eventually;
use leasegate_tests::rest::Api;
use leasegate_tests::sidecar;
use serde_json::Value;

use crate::loopback::Loopback;
use crate::{output, strings};

fn services() -> Value {
    let mut compose = Command::new("docker-compose");
    compose.args(["-f", "deploy/compose.yaml", "config", "--format", "json"]);
    let mut config: Value = serde_json::from_str(&output(&mut compose).unwrap()).unwrap();
    config["services"].take()
}

#[test]
fn compose_publishes_ports_on_loopback_only() {
    let services = services();
    let each = services.as_object().unwrap().values();
    let ports: Vec<_> = each
        .filter_map(|it| it["ports"].as_array())
        .flatten()
        .collect();
    assert!(!ports.is_empty() && ports.iter().all(|port| port["host_ip"] == "127.0.0.1"));
}

#[tokio::test]
async fn the_services_form_one_deployment_that_compacts_by_itself() {
    let (services, mut net, mut running) = (services(), Loopback::new(), Vec::new());
    let mut start = |net: &mut Loopback, name: &str| {
        let service = &services[name];
        let env = serde_json::from_value(service["environment"].clone());
        let mut env: BTreeMap<String, String> = env.unwrap_or_default();
        // Sooner, if it compacts at all.
        let retention = env.entry("ETCD_AUTO_COMPACTION_RETENTION".into());
        retention.and_modify(|retention| *retention = "2s".into());
        let volume = service["volumes"][0]["source"].as_str().unwrap();
        running.push(net.start(name, volume, &strings(&service["command"]), &env));
    };
    for name in ["etcd-0", "etcd-1", "etcd-2"] {
        start(&mut net, name);
    }
    let member = net.address("etcd-0", "2379");
    let check = |name: &str| strings(&services[name]["healthcheck"]["test"]);
    let mut etcdctl = Command::new(&check("etcd-0")[1]);
    etcdctl
        .args(&check("etcd-0")[2..])
        .env("ETCDCTL_ENDPOINTS", &member);
    eventually("etcd's health check", async || output(&mut etcdctl).ok()).await;
    let [first, second] = ["sidecar-0", "sidecar-1"].map(|name| net.address(name, "7420"));
    for (name, own) in [("sidecar-0", &first), ("sidecar-1", &second)] {
        start(&mut net, name);
        let mut probe = sidecar::command();
        probe.args(&check(name)[2..]).env("LEASEGATE_ENDPOINT", own);
        eventually("a sidecar's health check", async || output(&mut probe).ok()).await;
    }

    let first = Client::connect(&first).await.unwrap();
    let second = Client::connect(&second).await.unwrap();
    let guard = first.acquire(Acquire::new("orders")).await.unwrap();
    assert!(second.check("orders", guard.token()).await.unwrap().held);
    let mut api = |name| Api(format!("http://{}", net.address(name, "7421")));
    api("sidecar-0").create_database("d").await;
    let table = api("sidecar-0").create_table("t", &[]).await;
    assert!(table.through(api("sidecar-1")).commit("w").await.success());
    assert_eq!(table.committers().await, ["w"]);

    let mut etcd = etcd_client::Client::connect([&member], None).await.unwrap();
    let old = etcd_client::GetOptions::new().with_revision(guard.token());
    let compacted = async || {
        let error = etcd.get("any", Some(old.clone())).await.err()?;
        error.to_string().contains("compacted").then_some(())
    };
    eventually("etcd to compact", compacted).await;
}
