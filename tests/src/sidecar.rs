//! The real `leasegate` binary, as a sidecar and as a command. `LEASEGATE_TEST_BINARY` names another
//! one than this build's.

use std::ffi::{OsStr, OsString};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::{Arc, Mutex};

use leasegate_client::Client;
use tempfile::TempDir;

use crate::etcd::Etcd;
use crate::format_1;
use crate::process::{Port, Process, Signal};
use crate::rest::{Answer, Api, HTTP, Table};

/// The program under test.
pub fn binary() -> PathBuf {
    if let Some(path) = std::env::var_os("LEASEGATE_TEST_BINARY") {
        return path.into();
    }
    let own = std::env::current_exe().expect("the test program's path");
    let mut beside = own
        .ancestors()
        .skip(1)
        .take(2)
        .map(|dir| dir.join("leasegate"));
    beside
        .find(|path| path.is_file())
        .expect("the leasegate binary is missing: run `make build`")
}

/// `leasegate`, without the settings that the developer's environment may hold.
pub fn command() -> Command {
    command_of(&binary())
}

/// As [`command`], for another build.
pub fn command_of(binary: &Path) -> Command {
    let mut command = Command::new(binary);
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("LEASEGATE_") || text.starts_with("OTEL_") {
            command.env_remove(name);
        }
    }
    command
}

/// How to start a sidecar. By default it is on the embedded store, in a directory of its own.
#[derive(Clone, Default)]
pub struct Builder {
    binary: Option<PathBuf>,
    etcd: Option<String>,
    format_1: bool,
    listen: Option<String>,
    tokens: Option<String>,
    args: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
}

impl Builder {
    /// Uses etcd at these comma-separated URLs.
    pub fn etcd(mut self, endpoints: impl Into<String>) -> Self {
        self.etcd = Some(endpoints.into());
        self
    }

    /// Runs another build of `leasegate`.
    pub fn binary(mut self, path: impl Into<PathBuf>) -> Self {
        self.binary = Some(path.into());
        self
    }

    /// Has [`Builder::start`] give a new store format 1. On etcd, the prefix must be the default.
    pub fn format_1(mut self) -> Self {
        self.format_1 = true;
        self
    }

    /// Serves gRPC there, such as on `unix:PATH`, instead of on a port that is picked for it.
    pub fn listen(mut self, address: impl Into<String>) -> Self {
        self.listen = Some(address.into());
        self
    }

    /// Gives it a token file with this text.
    pub fn tokens(mut self, text: String) -> Self {
        self.tokens = Some(text);
        self.args(["--auth-file", "tokens"])
    }

    /// Adds flags to `serve`.
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args
            .extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.as_ref().into(), value.as_ref().into()));
        self
    }

    pub fn warehouse(self, path: impl AsRef<OsStr>) -> Self {
        self.env("LEASEGATE_WAREHOUSE", path)
    }

    /// Starts it, and waits until it serves.
    pub async fn start(self) -> Sidecar {
        let sidecar = self.unstarted();
        match (sidecar.settings.format_1, &sidecar.settings.etcd) {
            (true, Some(endpoints)) => format_1::on_etcd(endpoints).await,
            (true, None) => format_1::in_directory(&sidecar.data_dir()),
            (false, _) => {}
        }
        sidecar.restart().await;
        sidecar
    }

    /// Starts it without waiting, for a start that should fail or hang.
    pub fn spawn(self) -> Sidecar {
        let sidecar = self.unstarted();
        sidecar.respawn();
        sidecar
    }

    /// Checks that it does not start, and that it names the cause.
    pub async fn refuses(self, cause: &str) {
        let sidecar = self.spawn();
        sidecar.process().fails_saying(cause).await;
    }

    /// For a test that fills its directory first. [`Sidecar::restart`] starts it.
    pub fn unstarted(self) -> Sidecar {
        let dir = tempfile::tempdir().expect("a directory for the sidecar");
        if let Some(text) = &self.tokens {
            std::fs::write(dir.path().join("tokens"), text).expect("a token file");
        }
        Sidecar {
            runs: Mutex::default(),
            settings: self,
            grpc: Port::reserve(),
            http: Port::reserve(),
            dir,
        }
    }
}

/// A `leasegate serve` process. It is killed on drop.
pub struct Sidecar {
    /// The process, after those that it replaced.
    runs: Mutex<Vec<Arc<Process>>>,
    settings: Builder,
    grpc: Port,
    http: Port,
    dir: TempDir,
}

impl Sidecar {
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub async fn embedded() -> Self {
        Self::builder().start().await
    }

    pub async fn on(etcd: &Etcd) -> Self {
        Self::builder().etcd(etcd.endpoints()).start().await
    }

    /// The gRPC port.
    pub fn address(&self) -> SocketAddr {
        self.grpc.address()
    }

    /// The value for `--endpoint`.
    pub fn endpoint(&self) -> String {
        self.settings
            .listen
            .clone()
            .unwrap_or_else(|| self.address().to_string())
    }

    /// The gRPC port as a URL, for tonic.
    pub fn url(&self) -> String {
        format!("http://{}", self.address())
    }

    pub fn http_address(&self) -> SocketAddr {
        self.http.address()
    }

    /// The HTTP port as a URL, with no slash at its end.
    pub fn http(&self) -> String {
        format!("http://{}", self.http_address())
    }

    /// Its working directory, which lasts as long as this value.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Where the embedded store is.
    pub fn data_dir(&self) -> PathBuf {
        self.dir().join("data")
    }

    /// A new client of this sidecar alone.
    pub fn client(&self) -> Client {
        Client::builder(&self.endpoint()).lazy().expect("a client")
    }

    /// The status of a GET, such as of a probe.
    pub async fn status_of(&self, path: &str) -> u16 {
        Answer::to(HTTP.get(self.http() + path)).await.status
    }

    pub fn api(&self) -> Api {
        Api(self.http())
    }

    /// Creates the database `d`, and this table in it.
    pub async fn first_table(&self, name: &str, options: &[(&str, &str)]) -> Table {
        self.api().create_database("d").await;
        self.api().create_table(name, options).await
    }

    /// A client command that talks to this sidecar.
    pub fn command(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        let mut command = command();
        command
            .env("LEASEGATE_ENDPOINT", self.endpoint())
            .args(args);
        command
    }

    /// The process of its latest start.
    pub fn process(&self) -> Arc<Process> {
        self.runs
            .lock()
            .unwrap()
            .last()
            .expect("a started sidecar")
            .clone()
    }

    /// All that it has written, across restarts.
    pub fn log(&self) -> String {
        self.runs
            .lock()
            .unwrap()
            .iter()
            .map(|run| run.log())
            .collect()
    }

    /// As [`Process::wait_for_line`], for its latest start.
    pub async fn says(&self, text: &str) -> String {
        self.process().wait_for_line(text).await
    }

    /// kill -9. Its data stays.
    pub fn kill(&self) {
        self.process().kill();
    }

    pub fn freeze(&self) {
        self.process().freeze();
    }

    pub fn thaw(&self) {
        self.process().thaw();
    }

    /// Sends SIGTERM, and waits for it to end.
    pub async fn terminate(&self) -> ExitStatus {
        let process = self.process();
        process.signal(Signal::TERM);
        process.exited().await
    }

    /// Kills it if it runs, and starts it on the same ports and data.
    pub async fn restart(&self) {
        self.respawn();
        self.serving().await;
    }

    /// Runs `leasegate admin upgrade` on its store. On the embedded store that takes a restart.
    pub async fn upgrade(&self) {
        let is_embedded = self.settings.etcd.is_none();
        if is_embedded {
            self.terminate().await;
        }
        let mut upgrade = command();
        upgrade
            .args(["admin", "upgrade"])
            .args(self.store_flags())
            .envs(crate::etcd::login());
        crate::paimon_clients::output(upgrade).await;
        if is_embedded {
            self.restart().await;
        }
    }

    fn store_flags(&self) -> [OsString; 2] {
        match &self.settings.etcd {
            Some(endpoints) => ["--etcd".into(), endpoints.into()],
            None => ["--data-dir".into(), self.data_dir().into()],
        }
    }

    /// Waits until it says that it serves.
    pub async fn serving(&self) {
        self.process().wait_for_line("leasegate is serving").await;
    }

    /// As [`Sidecar::restart`], without the wait.
    pub fn respawn(&self) {
        let mut runs = self.runs.lock().unwrap();
        runs.iter().for_each(|run| run.kill());
        let mut command = command_of(&self.settings.binary.clone().unwrap_or_else(binary));
        command.current_dir(self.dir()).arg("serve");
        command.args([
            "--listen",
            &self.endpoint(),
            "--http",
            &self.http_address().to_string(),
        ]);
        command
            .args(self.store_flags())
            .args(&self.settings.args)
            .envs(crate::etcd::login())
            .envs(self.settings.env.iter().cloned());
        runs.push(Arc::new(Process::spawn(
            format!("sidecar {}", self.endpoint()),
            command,
        )));
    }
}
