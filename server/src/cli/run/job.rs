//! A running command: its process group, its watchdog and its terminal.

use std::ffi::OsString;
use std::io;
use std::time::Duration;

use rustix::process::{self, Signal, WaitOptions};

use super::group::Group;
use super::schedule::{Schedule, now};
use super::terminal::Terminal;
use super::watchdog::Watchdog;
use crate::cli::exit::Exit;

/// How long to wait for processes that SIGKILL has not ended, such as those stuck on a disk.
const UNKILLABLE: Duration = Duration::from_secs(5);

/// How a job ended.
pub struct End {
    /// The command's status, or `None` if it was cut short because of the lease.
    pub status: Option<Exit>,
    /// Whether the whole group is gone.
    pub clean: bool,
}

pub struct Job {
    group: Group,
    watchdog: Option<Watchdog>,
    terminal: Option<Terminal>,
    schedule: Schedule,
    /// Whether the schedule is final.
    ending: bool,
    /// When we first sent SIGKILL.
    killed: Option<Duration>,
    status: Option<Exit>,
}

impl Job {
    /// Starts a command that ends on `schedule`, unless that is extended.
    pub fn start(
        command: &[OsString],
        env: &[(&str, String)],
        schedule: Schedule,
    ) -> io::Result<Self> {
        let group = Group::prepare(command, env)?;
        let watchdog =
            Watchdog::start(group, schedule).inspect_err(|_| group.signal(Signal::KILL))?;
        let mut job = Self {
            group,
            watchdog: Some(watchdog),
            terminal: Terminal::open(group),
            schedule,
            ending: false,
            killed: None,
            status: None,
        };
        job.resume();
        Ok(job)
    }

    /// Moves the end later, unless it has begun.
    pub fn extend(&mut self, schedule: Schedule) {
        if self.ending {
            return;
        }
        // The watchdog may have acted on the old schedule unless the new one was there in time.
        if self.tell_watchdog(schedule) && now() < self.schedule.term {
            self.schedule = schedule;
        } else {
            self.end();
        }
    }

    /// Begins the end now: SIGTERM, then SIGKILL after the grace.
    pub fn end(&mut self) {
        if !std::mem::replace(&mut self.ending, true) {
            self.schedule = self.schedule.hastened(now());
            if !self.tell_watchdog(self.schedule) {
                self.group.terminate();
            }
        }
    }

    fn tell_watchdog(&mut self, schedule: Schedule) -> bool {
        self.watchdog
            .as_mut()
            .is_some_and(|watchdog| watchdog.feed(schedule).is_ok())
    }

    /// Passes on a signal that `run` got.
    pub fn forward(&mut self, signal: Signal) {
        match signal {
            Signal::CHILD => {}
            Signal::CONT => self.resume(),
            _ => self.group.signal(signal),
        }
    }

    fn resume(&mut self) {
        if now() < self.schedule.term {
            if let Some(terminal) = &self.terminal {
                terminal.lend();
            }
            self.group.signal(Signal::CONT);
        }
    }

    /// Acts on the clock and on what the children did. Call it at each tick and each SIGCHLD.
    pub fn poll(&mut self) -> Option<End> {
        if now() >= self.schedule.term {
            self.end();
        }
        self.reap();
        let clean = self.group.is_empty();
        if !clean && now() >= self.schedule.kill {
            self.group.signal(Signal::KILL);
            self.killed.get_or_insert_with(now);
        }
        let stuck = self
            .killed
            .is_some_and(|killed| now() >= killed + UNKILLABLE);
        if !(clean || stuck) {
            return None;
        }
        if let Some(watchdog) = self.watchdog.take() {
            watchdog.dismiss();
        }
        if let Some(terminal) = &self.terminal {
            terminal.reclaim();
        }
        Some(End {
            status: self.status,
            clean,
        })
    }

    fn reap(&mut self) {
        let options = WaitOptions::NOHANG | WaitOptions::UNTRACED;
        while let Ok(Some((pid, status))) = process::wait(options) {
            if self
                .watchdog
                .as_ref()
                .is_some_and(|watchdog| watchdog.pid == pid)
            {
                if status.stopped() {
                    let _ = process::kill_process(pid, Signal::CONT);
                } else {
                    self.watchdog = Watchdog::start(self.group, self.schedule).ok();
                }
            } else if pid != self.group.0 {
                // An orphan of the command's.
            } else if let Some(signal) = status.stopping_signal() {
                if self
                    .terminal
                    .as_mut()
                    .is_some_and(|terminal| terminal.stopped(signal))
                {
                    self.resume();
                }
            } else {
                if !self.ending && now() < self.schedule.term {
                    let code = status.exit_status().map(|code| Exit(code as u8));
                    self.status = code.or(status.terminating_signal().map(Exit::signal));
                }
                // What it left behind must not outlive the lease.
                self.end();
            }
        }
    }
}
