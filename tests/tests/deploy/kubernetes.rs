use std::collections::BTreeMap;
use std::process::Command;

use leasegate_client::{Acquire, Client};
use leasegate_tests::etcd::Etcd;
use leasegate_tests::iceberg;
use leasegate_tests::process::{Port, Process, eventually, until};
use leasegate_tests::proxy::Proxy;
use leasegate_tests::rest::{Answer, HTTP};
use serde_json::Value;
use tempfile::TempDir;

use crate::loopback::Loopback;
use crate::{output, strings};

const SECRET: &str = "a-secret-for-this-test";

/// Kubernetes' API server alone, with no node to run anything on.
struct ApiServer {
    _process: Process,
    _etcd: Etcd,
    port: Port,
    dir: TempDir,
}

impl ApiServer {
    async fn start() -> Self {
        let (etcd, port, dir) = (
            Etcd::start(1).await,
            Port::reserve(),
            tempfile::tempdir().unwrap(),
        );
        let write = |name, text: &str| std::fs::write(dir.path().join(name), text).unwrap();
        let key = rcgen::KeyPair::generate().unwrap();
        write("key", &key.serialize_pem());
        write("public-key", &key.public_key_pem());
        write("users", &format!("{SECRET},admin,1,system:masters\n"));
        write("kubeconfig", "");
        let mut command = Command::new("kube-apiserver");
        command.current_dir(&dir).args([
            &format!("--etcd-servers={}", etcd.endpoints()),
            &format!("--secure-port={}", port.number()),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--cert-dir=.",
            "--token-auth-file=users",
            "--service-account-issuer=test",
            "--service-account-key-file=public-key",
            "--service-account-signing-key-file=key",
            "--service-cluster-ip-range=10.0.0.0/24",
        ]);
        let server = Self {
            _process: Process::spawn("kube-apiserver", command),
            _etcd: etcd,
            port,
            dir,
        };
        let ready = async || server.kubectl(&["get", "--raw=/readyz"]).ok();
        eventually("the API server", ready).await;
        server
    }

    fn kubectl(&self, args: &[&str]) -> Result<String, String> {
        let mut kubectl = Command::new("kubectl");
        let dir = self.dir.path();
        kubectl
            .env("HOME", dir)
            .env("KUBECONFIG", dir.join("kubeconfig"));
        kubectl.arg(format!("--server=https://{}", self.port.address()));
        kubectl
            .arg("--certificate-authority")
            .arg(dir.join("apiserver.crt"));
        output(
            kubectl
                .args(["--token", SECRET, "--warnings-as-errors"])
                .args(args),
        )
    }

    /// Gives the objects as the server would store them.
    fn dry_run(&self, manifests: &str) -> Result<Value, String> {
        let file = self.dir.path().join("manifests.yaml");
        std::fs::write(&file, manifests).unwrap();
        let file = file.to_str().unwrap();
        let applied = self.kubectl(&[
            "apply",
            "--dry-run=server",
            "--validate=strict",
            "-ojson",
            "-f",
            file,
        ]);
        Ok(serde_json::from_str(&applied?).unwrap())
    }
}

fn pod_in<'a>(objects: &'a Value, kind: &str) -> &'a Value {
    let mut objects = objects["items"].as_array().unwrap().iter();
    &objects.find(|it| it["kind"] == kind).unwrap()["spec"]["template"]["spec"]
}

#[tokio::test]
async fn the_api_server_accepts_the_manifests_and_their_commands_work() {
    let build = |dir| output(Command::new("kustomize").args(["build", dir])).unwrap();
    let manifests = build("deploy/kubernetes");
    let server = ApiServer::start().await;
    server
        .kubectl(&["apply", "-f", "deploy/kubernetes/namespace.yaml"])
        .unwrap();
    let objects = server.dry_run(&manifests).unwrap();
    let for_iceberg = server.dry_run(&build("deploy/kubernetes-iceberg")).unwrap();
    for (right, wrong, cause) in [
        ("readinessProbe", "readynessProbe", "unknown field"),
        ("restartPolicy: Always", "workingDir: /", "init containers"),
        ("runAsNonRoot: true", "runAsNonRoot: false", "PodSecurity"),
    ] {
        let refusal = server
            .dry_run(&manifests.replace(right, wrong))
            .unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
    drop(server);

    let pod = |kind| pod_in(&objects, kind);
    let (mut net, no_env) = (Loopback::new(), BTreeMap::new());
    let etcd = strings(&pod("StatefulSet")["containers"][0]["command"]);
    assert!(
        etcd.iter()
            .any(|flag| flag.starts_with("--auto-compaction-retention="))
    );
    let _members = ["etcd-0", "etcd-1", "etcd-2"].map(|name| {
        let line: Vec<_> = etcd.iter().map(|it| it.replace("$(POD)", name)).collect();
        net.start(&format!("{name}.etcd"), name, &line, &no_env)
    });
    let container = &pod("Deployment")["initContainers"][0];
    let mount = container["volumeMounts"][0]["mountPath"].as_str().unwrap();
    let mount = net.dir().join(format!("catalog{mount}"));
    std::fs::create_dir_all(&mount).unwrap();
    let example = std::fs::read_to_string(crate::root().join("deploy/tokens.example")).unwrap();
    std::fs::write(
        mount.join("tokens"),
        format!("{example}token test {SECRET}\nwrite *"),
    )
    .unwrap();
    let _sidecar = net.start("catalog", "catalog", &strings(&container["args"]), &no_env);

    let member = &pod("StatefulSet")["containers"][0];
    for (host, container, probe) in [
        ("etcd-0.etcd", member, "readinessProbe"),
        ("catalog", container, "startupProbe"),
        ("catalog", container, "livenessProbe"),
        ("catalog", container, "readinessProbe"),
    ] {
        let get = &container[probe]["httpGet"];
        let mut ports = container["ports"].as_array().unwrap().iter();
        let port = &ports.find(|port| port["name"] == get["port"]).unwrap()["containerPort"];
        let address = net.address(host, &port.to_string());
        let url = format!("http://{address}{}", get["path"].as_str().unwrap());
        let passes = async || Answer::to(HTTP.get(&url)).await.status == 200;
        until(probe, passes).await;
    }
    let client = Client::builder(&net.address("catalog", "7420"));
    assert!(client.clone().connect().await.is_err());
    let client = client.auth_token(SECRET).connect().await.unwrap();
    client.grant(Acquire::new("orders")).await.unwrap();

    let (catalog, loaded) = iceberg::fake_catalog(&[iceberg::TURNS]).await;
    let args = strings(&pod_in(&for_iceberg, "Deployment")["initContainers"][0]["args"]);
    let _sidecar = net.start("iceberg", "catalog", &args, &no_env);
    let listener = tokio::net::TcpListener::bind(net.address("iceberg", "8181"))
        .await
        .unwrap();
    let _catalog = Proxy::on(
        listener,
        catalog.url.trim_start_matches("http://").parse().unwrap(),
    );
    let url = format!(
        "http://{}/iceberg{}",
        net.address("iceberg", "7421"),
        iceberg::table_path("t")
    );
    let commit = || {
        HTTP.post(&url)
            .header("leasegate-auth", SECRET)
            .json(&iceberg::append(&loaded, "main", 1, 1))
    };
    until("a commit", async || {
        Answer::to(commit()).await.status == 200
    })
    .await;
}
