//! Runs containers' commands as processes, each container on loopback ports of its own.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use leasegate_tests::process::{Port, Process};
use leasegate_tests::sidecar;
use tempfile::TempDir;

pub struct Loopback {
    /// By `host:port`.
    ports: BTreeMap<String, Port>,
    dir: TempDir,
}

impl Loopback {
    pub fn new() -> Self {
        let (ports, dir) = (BTreeMap::new(), tempfile::tempdir().unwrap());
        Self { ports, dir }
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn address(&mut self, host: &str, port: &str) -> String {
        let entry = self.ports.entry(format!("{host}:{port}"));
        entry.or_insert_with(Port::reserve).address().to_string()
    }

    /// Replaces every `host:port`, whatever the host, and moves every path into our directory.
    fn translate(&mut self, host: &str, volume: &str, text: &str) -> String {
        let pieces = text.split_inclusive(['=', ',', '/']).map(|piece| {
            let word = piece.trim_end_matches(['=', ',', '/']);
            match word.split_once(':').filter(|(_, port)| !port.is_empty()) {
                Some(("0.0.0.0" | "127.0.0.1", port)) => {
                    self.address(host, port) + &piece[word.len()..]
                }
                Some((other, port)) => self.address(other, port) + &piece[word.len()..],
                None => piece.into(),
            }
        });
        let text: String = pieces.collect();
        let volume = self.dir().join(volume);
        match text.strip_prefix('/') {
            Some(path) => format!("{}/{path}", volume.display()),
            None => text.replace("=/", &format!("={}/", volume.display())),
        }
    }

    /// Containers with the same `volume` see the same files.
    pub fn start(
        &mut self,
        host: &str,
        volume: &str,
        line: &[String],
        env: &BTreeMap<String, String>,
    ) -> Process {
        let (mut command, args) = match line[0].as_str() {
            "etcd" => (Command::new("etcd"), &line[1..]),
            _ => (sidecar::command(), line),
        };
        if cfg!(target_arch = "aarch64") {
            command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        command.args(args.iter().map(|arg| self.translate(host, volume, arg)));
        command.envs(
            env.iter()
                .map(|(name, value)| (name, self.translate(host, volume, value))),
        );
        command.current_dir(self.dir());
        Process::spawn(host, command)
    }
}
