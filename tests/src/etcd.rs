//! A real etcd cluster on loopback. `LEASEGATE_TEST_ETCD` names another binary than `etcd`, and
//! `LEASEGATE_TEST_ETCD_AUTH` has every cluster ask for a password, as docs/security.md sets that up.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use etcd_client::Client;
use leasegate::store::{self, EtcdConfig, SharedStore};
use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::process::{Port, Process, eventually, until};
use crate::proxy::Proxy;

/// Of the root user and of the sidecars' user.
pub const PASSWORD: &str = "etcd-secret";
pub const USER: &str = "leasegate";

pub fn asks_for_passwords() -> bool {
    std::env::var_os("LEASEGATE_TEST_ETCD_AUTH").is_some()
}

/// The variables with which `leasegate` logs in, where it has to.
pub fn login() -> impl Iterator<Item = (&'static str, &'static str)> {
    let variables = [
        ("LEASEGATE_ETCD_USER", USER),
        ("LEASEGATE_ETCD_PASSWORD", PASSWORD),
    ];
    variables.into_iter().filter(|_| asks_for_passwords())
}

/// A plain client, which is root's where that matters. To log in it has to wait for a quorum.
pub async fn connect(urls: &[String]) -> Client {
    let mut client = Client::connect(urls, None).await.expect("an etcd client");
    if asks_for_passwords() {
        until("a login to etcd", async || {
            let login = client
                .update_user(Some(("root".into(), PASSWORD.into())))
                .await;
            login
                .err()
                .is_none_or(|it| it.to_string().contains("not enabled"))
        })
        .await;
    }
    client
}

struct Member {
    /// Whether it joins a cluster that is running, when it has no data.
    joins: AtomicBool,
    process: Mutex<Option<Process>>,
    client_port: Port,
    peer_port: Port,
    /// What its peers dial instead of `peer_port`.
    peer_proxy: Option<Proxy>,
}

pub struct Etcd {
    members: Vec<Member>,
    flags: Vec<String>,
    dir: TempDir,
}

impl Etcd {
    /// Starts a cluster, and waits until every member serves.
    pub async fn start(members: usize) -> Self {
        Self::start_with(members, &[]).await
    }

    /// As [`Etcd::start`], with further flags such as `--quota-backend-bytes=1000000`.
    /// With `--cert-file=...` the members speak TLS, and only their ports are waited for.
    pub async fn start_with(members: usize, flags: &[&str]) -> Self {
        Self::new(members, flags).run().await
    }

    /// As [`Etcd::start`], for a cluster that [`Etcd::isolate`] can partition.
    pub async fn start_behind_proxies(members: usize) -> Self {
        let mut etcd = Self::new(members, &[]);
        for member in &mut etcd.members {
            member.peer_proxy = Some(Proxy::to(member.peer_port.address()).await);
        }
        etcd.run().await
    }

    fn new(members: usize, flags: &[&str]) -> Self {
        let member = |_| Member {
            joins: AtomicBool::new(false),
            process: Mutex::new(None),
            client_port: Port::reserve(),
            peer_port: Port::reserve(),
            peer_proxy: None,
        };
        Self {
            members: (0..members).map(member).collect(),
            flags: flags.iter().map(|flag| flag.to_string()).collect(),
            dir: tempfile::tempdir().expect("a directory for etcd"),
        }
    }

    async fn run(self) -> Self {
        self.restart_all().await;
        if asks_for_passwords() {
            self.turn_authentication_on().await;
        }
        self
    }

    /// With the commands that the manual prints.
    pub async fn turn_authentication_on(&self) {
        let blocks = include_str!("../../docs/security.md").split("```");
        let mut recipes = blocks.filter_map(|block| block.strip_prefix("sh\n"));
        let recipe = recipes
            .find(|it| it.contains("auth enable"))
            .expect("the recipe");
        let mut bash = Command::new("bash");
        bash.args(["-ec", recipe])
            .env("ETCDCTL_ENDPOINTS", self.endpoints());
        bash.envs([("ROOT_PASSWORD", PASSWORD), ("PASSWORD", PASSWORD)]);
        crate::paimon_clients::output(bash).await;
    }

    /// Kills a member and deletes its data. Its next start joins the others, who must expect it.
    pub fn lose(&self, member: usize) {
        self.kill(member);
        std::fs::remove_dir_all(self.data_dir(member)).expect("the member's old data");
        self.members[member].joins.store(true, Ordering::Relaxed);
    }

    pub fn size(&self) -> usize {
        self.members.len()
    }

    pub fn address(&self, member: usize) -> SocketAddr {
        self.members[member].client_port.address()
    }

    pub fn url(&self, member: usize) -> String {
        let scheme = if self.uses_tls() { "https" } else { "http" };
        format!("{scheme}://{}", self.address(member))
    }

    pub fn urls(&self) -> Vec<String> {
        (0..self.size()).map(|member| self.url(member)).collect()
    }

    /// The value for `--etcd`.
    pub fn endpoints(&self) -> String {
        self.urls().join(",")
    }

    pub fn peer_url(&self, member: usize) -> String {
        let member = &self.members[member];
        let direct = || format!("http://{}", member.peer_port.address());
        member.peer_proxy.as_ref().map_or_else(direct, Proxy::url)
    }

    /// Cuts a member off from its peers, both ways. Its clients still reach it.
    pub fn isolate(&self, member: usize) {
        // Each request between peers names its sender.
        let sender = format!("x-peerurls: {}\r\n", self.peer_url(member));
        for other in 0..self.size() {
            self.peer_proxy(other).stall_those_saying(&sender);
        }
        self.peer_proxy(member).stall();
    }

    pub fn end_isolation(&self) {
        (0..self.size()).for_each(|member| self.peer_proxy(member).heal());
    }

    fn peer_proxy(&self, member: usize) -> &Proxy {
        let proxy = self.members[member].peer_proxy.as_ref();
        proxy.expect("a cluster started behind proxies")
    }

    /// The members are named `m0`, `m1` and so on.
    pub fn data_dir(&self, member: usize) -> PathBuf {
        self.dir.path().join(format!("m{member}"))
    }

    /// The value of `--initial-cluster`, which a restore needs too.
    pub fn initial_cluster(&self) -> String {
        let each = (0..self.size()).map(|member| format!("m{member}={}", self.peer_url(member)));
        each.collect::<Vec<_>>().join(",")
    }

    /// A plain client of one member.
    pub async fn client(&self, member: usize) -> Client {
        connect(&[self.url(member)]).await
    }

    /// A store over all members, under the default prefix.
    pub async fn store(&self) -> SharedStore {
        let mut config = EtcdConfig::new(self.urls());
        if asks_for_passwords() {
            config.user = Some((USER.into(), Arc::new(|| Ok(PASSWORD.into()))));
        }
        let store = store::open_etcd(config).await;
        store.expect("the etcd store")
    }

    /// Waits for a member that says it leads, and that a quorum follows.
    pub async fn leader(&self) -> usize {
        eventually("etcd to elect a leader", async || {
            let asked = (0..self.size()).map(|member| Box::pin(self.leads(member)));
            Some(futures::future::select_ok(asked).await.ok()?.0)
        })
        .await
    }

    async fn leads(&self, member: usize) -> Result<usize, ()> {
        let ask = timeout(Duration::from_secs(1), async {
            let mut client = self.client(member).await;
            client.get("ready", None).await.ok()?;
            let status = client.status().await.ok()?;
            (status.header()?.member_id() == status.leader()).then_some(member)
        });
        ask.await.ok().flatten().ok_or(())
    }

    /// kill -9. Its data stays.
    pub fn kill(&self, member: usize) {
        self.with(member, Process::kill);
    }

    pub fn kill_all(&self) {
        (0..self.size()).for_each(|member| self.kill(member));
    }

    pub fn freeze(&self, member: usize) {
        self.with(member, Process::freeze);
    }

    pub fn thaw(&self, member: usize) {
        self.with(member, Process::thaw);
    }

    /// Kills the member if it runs, starts it, and waits until it serves. That takes a quorum.
    pub async fn restart(&self, member: usize) {
        self.spawn(member);
        self.wait_until_serving(member).await;
    }

    pub async fn restart_all(&self) {
        (0..self.size()).for_each(|member| self.spawn(member));
        for member in 0..self.size() {
            self.wait_until_serving(member).await;
        }
    }

    /// Replaces every member's data with a snapshot.
    pub async fn restore(&self, snapshot: &Path) {
        self.kill_all();
        for member in 0..self.size() {
            std::fs::remove_dir_all(self.data_dir(member)).expect("the member's old data");
            let mut command = Command::new("sh");
            command
                .args(["-c", r#""$(command -v etcdutl || echo etcdctl)" "$@""#, "-"])
                .args(["snapshot", "restore"])
                .arg(snapshot)
                .arg(format!("--name=m{member}"))
                .arg(format!("--data-dir={}", self.data_dir(member).display()))
                .arg(format!("--initial-cluster={}", self.initial_cluster()))
                .args(["--initial-advertise-peer-urls", &self.peer_url(member)]);
            crate::paimon_clients::output(command).await;
        }
        self.restart_all().await;
    }

    /// As [`Etcd::restart`], without the wait.
    pub fn spawn(&self, member: usize) {
        let mut process = self.process(member);
        *process = None;
        let program = std::env::var_os("LEASEGATE_TEST_ETCD").unwrap_or("etcd".into());
        let mut command = Command::new(program);
        let peer_address = self.members[member].peer_port.address();
        command
            .arg(format!("--name=m{member}"))
            .arg(format!("--data-dir={}", self.data_dir(member).display()))
            .arg(format!("--listen-client-urls={}", self.url(member)))
            .arg(format!("--advertise-client-urls={}", self.url(member)))
            .arg(format!("--listen-peer-urls=http://{peer_address}"))
            .arg(format!(
                "--initial-advertise-peer-urls={}",
                self.peer_url(member)
            ))
            .arg(format!("--initial-cluster={}", self.initial_cluster()))
            .args(["--logger=zap", "--log-level=warn", "--pre-vote=true"]);
        command.arg("--bcrypt-cost=4");
        if self.members[member].joins.load(Ordering::Relaxed) {
            command.arg("--initial-cluster-state=existing");
        }
        if self.size() == 1 {
            // A lone member has nobody to lose touch with, and so starts sooner.
            command.args(["--heartbeat-interval=20", "--election-timeout=200"]);
        }
        if cfg!(target_arch = "aarch64") {
            command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        command.args(&self.flags);
        *process = Some(Process::spawn(format!("etcd m{member}"), command));
    }

    pub async fn wait_until_serving(&self, member: usize) {
        eventually(&format!("etcd m{member} to serve"), async || {
            let status = self.process(member).as_ref().and_then(Process::status);
            assert_eq!(status, None, "etcd m{member} ended");
            let serves = timeout(Duration::from_secs(1), self.serves(member));
            (serves.await == Ok(true)).then_some(())
        })
        .await
    }

    async fn serves(&self, member: usize) -> bool {
        if self.uses_tls() {
            return TcpStream::connect(self.address(member)).await.is_ok();
        }
        match self.client(member).await.get("ready", None).await {
            Ok(_) => true,
            Err(error) => error.to_string().contains("user name is empty"),
        }
    }

    fn uses_tls(&self) -> bool {
        self.flags
            .iter()
            .any(|flag| flag.starts_with("--cert-file"))
    }

    fn with(&self, member: usize, act: impl FnOnce(&Process)) {
        act(self.process(member).as_ref().expect("a started member"));
    }

    fn process(&self, member: usize) -> MutexGuard<'_, Option<Process>> {
        self.members[member].process.lock().unwrap()
    }
}

impl Etcd {
    /// The sum of those of the first member's metrics whose lines pass a test.
    pub async fn metric(&self, is_wanted: impl Fn(&str) -> bool) -> f64 {
        let metrics = crate::rest::HTTP.get(format!("{}/metrics", self.url(0)));
        let metrics = crate::rest::text_of(metrics).await;
        let value = |line: &str| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap();
        metrics.lines().filter(|it| is_wanted(it)).map(value).sum()
    }

    /// The keys that have been put, by etcd's own count.
    pub async fn puts(&self) -> f64 {
        self.metric(|line| line.starts_with("etcd_mvcc_put_total"))
            .await
    }
}
