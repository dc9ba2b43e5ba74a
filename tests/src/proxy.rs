//! A TCP proxy on loopback that can be made to misbehave.

use std::net::SocketAddr;
use std::sync::OnceLock;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Mode {
    Forward,
    Stall,
    StallReplies,
    DropAll,
    DropRequests,
    DropReplies,
    Refuse,
}

#[derive(Debug, Clone)]
struct Setting {
    mode: Mode,
    /// The mode is for connections whose first bytes hold this text, in lower case.
    only: String,
    /// Added to each read, both ways.
    delay: Duration,
    /// Where new connections go.
    target: SocketAddr,
    /// How often the open connections have been cut.
    cuts: u64,
    forgotten: u64,
}

/// A connection that has lost bytes stays open and silent, even after [`Proxy::heal`], as one
/// does whose entry a firewall has forgotten.
pub struct Proxy {
    address: SocketAddr,
    setting: watch::Sender<Setting>,
    _task: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn to(target: SocketAddr) -> Self {
        Self::on(
            TcpListener::bind("127.0.0.1:0").await.expect("a port"),
            target,
        )
    }

    pub fn on(listener: TcpListener, target: SocketAddr) -> Self {
        assert!(target.ip().is_loopback(), "tests stay on loopback");
        let (setting, settings) = watch::channel(Setting {
            mode: Mode::Forward,
            only: String::new(),
            delay: Duration::ZERO,
            target,
            cuts: 0,
            forgotten: 0,
        });
        Self {
            address: listener.local_addr().expect("an address"),
            setting,
            _task: AbortOnDropHandle::new(tokio::spawn(accept(listener, settings))),
        }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Swallows traffic both ways, and leaves TCP open.
    pub fn drop_silently(&self) {
        self.set(Mode::DropAll);
    }

    /// Lets requests through, and swallows what comes back.
    pub fn lose_replies(&self) {
        self.set(Mode::DropReplies);
    }

    /// Swallows requests, and lets through what comes back, such as replies that were held.
    pub fn lose_requests(&self) {
        self.set(Mode::DropRequests);
    }

    /// As [`Proxy::stall`], for what comes back.
    pub fn stall_replies(&self) {
        self.set(Mode::StallReplies);
    }

    /// Holds traffic back both ways. It arrives, late, on [`Proxy::heal`].
    pub fn stall(&self) {
        self.set(Mode::Stall);
    }

    /// As [`Proxy::stall`], for the connections whose first request holds `text`, in any case.
    pub fn stall_those_saying(&self, text: &str) {
        self.setting.send_modify(|setting| {
            (setting.mode, setting.only) = (Mode::Stall, text.to_lowercase());
        });
    }

    /// Closes every connection, and each new one until [`Proxy::heal`].
    pub fn cut(&self) {
        self.setting.send_modify(|setting| {
            setting.mode = Mode::Refuse;
            setting.cuts += 1;
        });
    }

    /// The connections that are open swallow everything from now on. New ones work.
    pub fn forget_open_connections(&self) {
        self.setting.send_modify(|setting| setting.forgotten += 1);
    }

    pub fn delay(&self, delay: Duration) {
        self.setting.send_modify(|setting| setting.delay = delay);
    }

    /// As a load balancer does: open connections stay where they are.
    pub fn send_new_connections_to(&self, target: SocketAddr) {
        assert!(target.ip().is_loopback(), "tests stay on loopback");
        self.setting.send_modify(|setting| setting.target = target);
    }

    pub fn heal(&self) {
        self.set(Mode::Forward);
    }

    fn set(&self, mode: Mode) {
        self.setting
            .send_modify(|setting| (setting.mode, setting.only) = (mode, String::new()));
    }
}

async fn accept(listener: TcpListener, settings: watch::Receiver<Setting>) {
    let mut connections = JoinSet::new();
    loop {
        let (near, _) = listener.accept().await.expect("a connection");
        while connections.try_join_next().is_some() {}
        let now = settings.borrow().clone();
        if now.mode != Mode::Refuse {
            connections.spawn(relay(near, now.target, settings.clone(), now.cuts));
        }
    }
}

async fn relay(
    mut near: TcpStream,
    target: SocketAddr,
    mut settings: watch::Receiver<Setting>,
    cuts: u64,
) -> std::io::Result<()> {
    let mut far = TcpStream::connect(target).await?;
    near.set_nodelay(true)?;
    far.set_nodelay(true)?;
    let ((from_near, to_near), (from_far, to_far)) = (near.split(), far.split());
    let greeting = OnceLock::new();
    let requests = pump(from_near, to_far, settings.clone(), &greeting, false);
    let replies = pump(from_far, to_near, settings.clone(), &greeting, true);
    tokio::select! {
        biased;
        _ = settings.wait_for(|now| now.cuts != cuts) => Ok(()),
        both = futures::future::try_join(requests, replies) => both.map(drop),
    }
}

async fn pump(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    mut settings: watch::Receiver<Setting>,
    greeting: &OnceLock<String>,
    replies: bool,
) -> std::io::Result<()> {
    let mut buffer = vec![0; 16 << 10];
    let (mut broken, forgotten) = (false, settings.borrow().forgotten);
    loop {
        // A reset is passed on like any other end, or swallowed like one.
        let count = from.read(&mut buffer).await.unwrap_or(0);
        if !replies {
            greeting.get_or_init(|| String::from_utf8_lossy(&buffer[..count]).to_lowercase());
        }
        let greeting = greeting.get().map_or("", String::as_str);
        let flowing = |now: &Setting| match now.mode {
            Mode::Stall => !greeting.contains(&now.only),
            Mode::StallReplies => !replies,
            _ => true,
        };
        let now = settings
            .wait_for(flowing)
            .await
            .map(|it| (it.mode, it.delay));
        let (mode, delay) = now.map_err(std::io::Error::other)?;
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        broken |= mode == Mode::DropAll || (replies && mode == Mode::DropReplies);
        broken |= !replies && mode == Mode::DropRequests;
        broken |= settings.borrow().forgotten != forgotten;
        match (count, broken) {
            (0, true) => return Ok(()),
            (0, false) => return to.shutdown().await,
            (_, true) => {}
            (_, false) => to.write_all(&buffer[..count]).await?,
        }
    }
}
