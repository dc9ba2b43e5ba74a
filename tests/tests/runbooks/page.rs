//! The runbooks' commands, and a shell to run them in.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::process::Command;

use leasegate_client::Client;
use leasegate_tests::etcd::{Etcd, PASSWORD, asks_for_passwords, login};
use leasegate_tests::process::{Port, Process};
use leasegate_tests::sdk::{lasting, token_of};
use leasegate_tests::sidecar::{self, Sidecar};

const PAGE: &str = include_str!("../../../docs/runbooks.md");

/// The shell blocks under each runbook's heading.
fn runbooks() -> BTreeMap<&'static str, Vec<&'static str>> {
    let sections = PAGE.split("\n## ").map(|section| {
        let blocks = section.split("```sh\n").skip(1);
        let blocks = blocks.map(|block| block.split_once("```").unwrap().0);
        (section.lines().next().unwrap(), Vec::from_iter(blocks))
    });
    sections.filter(|(_, blocks)| !blocks.is_empty()).collect()
}

/// All of a runbook's blocks: one that is added to the page fails the tests that do not know it.
pub fn commands<const N: usize>(heading: &str) -> [&'static str; N] {
    runbooks()[heading][..].try_into().unwrap()
}

#[test]
fn every_runbook_has_a_test() {
    let tested = [
        "A full quota",
        "A lost etcd member",
        "A lost store",
        "A rolling upgrade",
        "A stuck table",
        "Backup",
        "Compaction",
        "Moving to etcd",
        "Restore",
        "Upgrading the store",
    ];
    assert_eq!(Vec::from_iter(runbooks().into_keys()), tested);
}

/// An operator's shell, with its variables.
#[derive(Clone, Default)]
pub struct Shell(BTreeMap<&'static str, OsString>);

impl Shell {
    /// With `ETCD` set, and the sidecars' login.
    pub fn on(etcd: &Etcd) -> Self {
        let mut shell = Self::default().with("ETCD", etcd.endpoints());
        if asks_for_passwords() {
            let file = etcd.data_dir(0).with_file_name("root-password");
            std::fs::write(&file, PASSWORD).unwrap();
            shell = (shell.with("ROOT_PASSWORD_FILE", file))
                .with("ETCDCTL_USER", format!("root:{PASSWORD}"));
        }
        login().fold(shell, |shell, (name, value)| shell.with(name, value))
    }

    pub fn with(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.0.insert(name, value.as_ref().into());
        self
    }

    fn command(&self, script: &str) -> Command {
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let own = sidecar::binary().parent().map(Into::into);
        let path = own.into_iter().chain(std::env::split_paths(&inherited));
        let mut bash = Command::new("bash");
        bash.args(["-euo", "pipefail", "-c", script]).env_clear();
        bash.env("PATH", std::env::join_paths(path).unwrap())
            .envs(&self.0);
        bash
    }

    /// The exit status, stdout and stderr.
    pub async fn attempt(&self, script: &str) -> (i32, String, String) {
        let mut command = tokio::process::Command::from(self.command(script));
        let output = command.kill_on_drop(true).output().await.unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (
            output.status.code().unwrap(),
            text(output.stdout),
            text(output.stderr),
        )
    }

    pub async fn run(&self, script: &str) -> String {
        let (status, out, errors) = self.attempt(script).await;
        assert_eq!(status, 0, "{script}{out}{errors}");
        out.trim().into()
    }

    pub async fn refuses(&self, script: &str, cause: &str) {
        let (status, _, errors) = self.attempt(script).await;
        assert!(status == 1 && errors.contains(cause), "{status}: {errors}");
    }

    /// For a single command that goes on running.
    pub fn spawn(&self, script: &str) -> Process {
        Process::spawn(script, self.command(&format!("exec {script}")))
    }

    /// Runs a `leasegate serve` on ports of its own.
    pub async fn serve(&self, script: &str) -> Served {
        let ports = [Port::reserve(), Port::reserve()];
        let [grpc, http] = ports.each_ref().map(|port| port.address().to_string());
        let shell = self.clone().with("LEASEGATE_LISTEN", &grpc);
        let process = shell.with("LEASEGATE_HTTP", &http).spawn(script);
        process.wait_for_line("leasegate is serving").await;
        Served {
            client: Client::builder(&grpc).lazy().unwrap(),
            http: format!("http://{http}"),
            process,
            _ports: ports,
        }
    }
}

pub struct Served {
    pub client: Client,
    pub http: String,
    pub process: Process,
    _ports: [Port; 2],
}

/// Takes and releases the resource so many times, and gives the tokens.
pub async fn cycle(client: &Client, resource: &str, times: usize) -> Vec<i64> {
    let mut tokens = Vec::new();
    for _ in 0..times {
        let token = token_of(client, lasting(resource, 600)).await;
        client.release(resource, token).await.unwrap();
        tokens.push(token);
    }
    tokens
}

pub async fn refuses_to_start(sidecar: &Sidecar, cause: &str) {
    sidecar.respawn();
    sidecar.process().fails_saying(cause).await;
}
