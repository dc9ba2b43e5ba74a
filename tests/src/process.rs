//! Child processes that never outlive their test, ports for them, and patience.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
use tempfile::NamedTempFile;

/// Long enough for a loaded machine. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);
const LOOKS: u32 = 3000;
const LOG_LINES_SHOWN: usize = 40;

/// Polls until `look` finds something, and panics naming `what` if it never does.
pub async fn eventually<T>(what: &str, look: impl AsyncFnMut() -> Option<T>) -> T {
    within(PATIENCE, what, look).await
}

/// As [`eventually`], for a condition.
pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    eventually(what, async || holds().await.then_some(())).await
}

/// As [`eventually`], for what takes longer. It looks less often, too.
pub async fn within<T>(limit: Duration, what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + limit;
    loop {
        if let Some(found) = look().await {
            return found;
        }
        assert!(Instant::now() < deadline, "waited in vain for {what}");
        tokio::time::sleep(limit / LOOKS).await;
    }
}

/// A loopback port that is ours until this is dropped, so a server can restart on it.
#[derive(Debug)]
pub struct Port {
    address: SocketAddr,
    /// Holding the UDP port of the same number tells other test programs to keep off.
    _claim: UdpSocket,
}

impl Port {
    pub fn reserve() -> Self {
        // Below the ports that the kernel gives to outgoing connections.
        let candidates = std::iter::repeat_with(|| fastrand::u16(10_000..32_000));
        let mut free = candidates.take(1000).filter_map(|number| {
            let address = SocketAddr::from((Ipv4Addr::LOCALHOST, number));
            let _claim = UdpSocket::bind(address).ok()?;
            TcpListener::bind(address).ok()?;
            Some(Self { address, _claim })
        });
        free.next().expect("no free port on loopback")
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn number(&self) -> u16 {
        self.address.port()
    }
}

/// Killed on drop. If the test is failing by then, the end of its output is shown.
pub struct Process {
    name: String,
    child: Mutex<Child>,
    log: NamedTempFile,
}

impl Process {
    /// Starts the command, with its stdout and stderr going to one log.
    pub fn spawn(name: impl Into<String>, mut command: Command) -> Self {
        let name = name.into();
        let log = NamedTempFile::new().expect("a log file");
        let output = || File::options().append(true).open(&log).expect("the log");
        command
            .stdin(Stdio::null())
            .stdout(output())
            .stderr(output());
        let child = command.spawn().unwrap_or_else(|error| {
            let program = command.get_program();
            panic!("cannot start {name} ({program:?}): {error}. `make test` and `make interop` install what their tests need")
        });
        let child = Mutex::new(child);
        Self { name, child, log }
    }

    pub fn pid(&self) -> u32 {
        self.child.lock().unwrap().id()
    }

    /// All that it has written so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// Waits for a whole line that contains `text`, and gives it.
    pub async fn wait_for_line(&self, text: &str) -> String {
        let name = &self.name;
        eventually(&format!("{name} to say {text:?}"), async || {
            let (status, log) = (self.status(), self.log());
            let mut lines = log.split_inclusive('\n');
            let line = lines.find(|line| line.ends_with('\n') && line.contains(text));
            assert!(
                line.is_some() || status.is_none(),
                "{name} ended without saying {text:?}"
            );
            Some(line?.trim_end().to_owned())
        })
        .await
    }

    /// How it ended, if it has.
    pub fn status(&self) -> Option<ExitStatus> {
        self.child.lock().unwrap().try_wait().expect("a status")
    }

    pub async fn exited(&self) -> ExitStatus {
        eventually(&format!("{} to exit", self.name), async || self.status()).await
    }

    /// Waits for it to end, and checks that it failed and named the cause.
    pub async fn fails_saying(&self, cause: &str) {
        assert!(!self.exited().await.success());
        assert!(self.log().contains(cause), "{}", self.log());
    }

    /// Does nothing once the process has ended, when its id may be another's.
    pub fn signal(&self, signal: Signal) {
        let mut child = self.child.lock().unwrap();
        if child.try_wait().expect("a status").is_none() {
            kill_process(Pid::from_child(&child), signal).expect("a signal to our own child");
        }
    }

    /// Returns once every thread of it has stopped.
    pub fn freeze(&self) {
        use rustix::process::{WaitId, WaitIdOptions, waitid};
        self.signal(Signal::STOP);
        let mut child = self.child.lock().unwrap();
        if child.try_wait().expect("a status").is_none() {
            let until = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            let stopped = || waitid(WaitId::Pid(Pid::from_child(&child)), until);
            rustix::io::retry_on_intr(stopped).expect("the child to stop");
        }
    }

    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    /// kill -9. Returns once it is gone.
    pub fn kill(&self) {
        let mut child = self.child.lock().unwrap_or_else(|e| e.into_inner());
        let _ = child.kill();
        let _ = child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n");
            eprintln!("---- the last output of {} ----\n{tail}", self.name);
        }
    }
}
