//! Several signals as one stream.

use std::future::poll_fn;
use std::io::IsTerminal;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;

use rustix::process::Signal;
use tokio::signal::unix::{self, SignalKind};

use super::exit::Failure;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Caught signals. They stay caught for the life of the process, even once this is dropped.
pub struct Signals(Vec<(Signal, unix::Signal)>);

impl Signals {
    /// Catches the signals that ask a program to end.
    pub fn interrupts() -> Result<Self, Failure> {
        let mut signals = Self(Vec::new());
        signals.add(&[Signal::INT, Signal::TERM, Signal::QUIT])?;
        if !under_nohup() {
            signals.add(&[Signal::HUP])?;
        }
        Ok(signals)
    }

    /// Catches these too.
    pub fn add(&mut self, signals: &[Signal]) -> Result<(), Failure> {
        for &signal in signals {
            let stream = unix::signal(SignalKind::from_raw(signal.as_raw())).map_err(|error| {
                Failure::unavailable(format!("cannot catch {signal:?}: {error}"))
            })?;
            self.0.push((signal, stream));
        }
        Ok(())
    }

    /// The next signal. Cancelling loses none.
    pub async fn next(&mut self) -> Signal {
        poll_fn(|cx| {
            for (signal, stream) in &mut self.0 {
                if stream.poll_recv(cx).is_ready() {
                    INTERRUPTED.fetch_or(*signal == Signal::INT, Ordering::Relaxed);
                    return Poll::Ready(*signal);
                }
            }
            Poll::Pending
        })
        .await
    }
}

/// Ends this process as Ctrl-C would have, if it got one. bash goes on with a script unless its
/// child died of the signal, and reports 130 either way. Other callers keep the exit status 130.
pub fn end_as_interrupted() {
    let parent = rustix::process::getppid().map_or(0, |pid| pid.as_raw_pid());
    let parent = std::fs::read_link(format!("/proc/{parent}/exe")).unwrap_or_default();
    let by_a_person_or_a_shell = std::io::stdin().is_terminal()
        || std::io::stderr().is_terminal()
        || parent.to_string_lossy().ends_with("sh");
    if INTERRUPTED.load(Ordering::Relaxed) && by_a_person_or_a_shell {
        let _ = signal_hook::low_level::emulate_default_handler(Signal::INT.as_raw());
    }
}

/// Passes on a Ctrl-C that went to the command alone, since that had the terminal.
pub fn interrupt_own_group() {
    INTERRUPTED.store(true, Ordering::Relaxed);
    let _ = rustix::process::kill_current_process_group(Signal::INT);
}

/// Whether SIGHUP is ignored. Catching it would undo that, for our children too.
fn under_nohup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = ignored.and_then(|hex| u64::from_str_radix(hex.trim(), 16).ok());
    mask.is_some_and(|mask| mask & (1 << (Signal::HUP.as_raw() - 1)) != 0)
}
