//! A running command: its processes, its watchdog and its terminal.

use std::ffi::OsString;
use std::io;
use std::time::Duration;

use rustix::process::{self, Signal, WaitOptions, WaitStatus};

use super::family::{Family, Origin};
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
    /// Whether all its processes are gone.
    pub clean: bool,
    /// Whether what it left running used up its time, and was ended.
    pub overstayed: bool,
    /// Whether a Ctrl-C that only it got has ended it.
    pub interrupted: bool,
}

pub struct Job {
    group: Group,
    origin: Origin,
    family: Family,
    watchdog: Option<Watchdog>,
    terminal: Option<Terminal>,
    schedule: Schedule,
    group_has_ended: bool,
    /// Whether the schedule is final.
    ending: bool,
    /// When we first sent SIGKILL.
    killed: Option<Duration>,
    status: Option<Exit>,
    /// How long what the command leaves running may go on.
    linger: Duration,
    /// Until when it may, once the command has exited.
    lingers_until: Option<Duration>,
    asked_to_end: bool,
    overstayed: bool,
    interrupted: bool,
}

impl Job {
    /// Starts a command that ends on `schedule`, unless that is extended.
    pub fn start(
        command: &[OsString],
        env: &[(&str, String)],
        schedule: Schedule,
        linger: Duration,
    ) -> io::Result<Self> {
        let group = Group::prepare(command, env)?;
        let origin = Origin::of(group);
        let mut job = Self {
            group,
            origin,
            family: Family::new(origin),
            watchdog: None,
            terminal: Terminal::open(group),
            schedule,
            group_has_ended: false,
            ending: false,
            killed: None,
            status: None,
            linger,
            lingers_until: None,
            asked_to_end: false,
            overstayed: false,
            interrupted: false,
        };
        job.start_watchdog()
            .inspect_err(|_| group.signal(Signal::KILL))?;
        job.resume();
        Ok(job)
    }

    fn start_watchdog(&mut self) -> io::Result<()> {
        self.watchdog = None;
        let watchdog = self
            .watchdog
            .insert(Watchdog::start(self.origin, self.schedule)?);
        self.family.spared = Some(watchdog.pid);
        Ok(())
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
        // Work that the command left running is cut short, so its status would claim too much.
        if self.lingers_until.take().is_some() {
            self.status = None;
        }
        if !std::mem::replace(&mut self.ending, true) {
            self.schedule = self.schedule.hastened(now());
            if !self.tell_watchdog(self.schedule) {
                self.family.terminate();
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
            Signal::TERM | Signal::INT | Signal::HUP | Signal::QUIT => {
                self.family.signal(signal);
                if self.lingers_until.take().is_some() {
                    self.status = Some(Exit::signal(signal.as_raw()));
                    self.end();
                }
                // Whoever sent it wants an end. After a SIGHUP, a command may well go on.
                self.asked_to_end |= signal != Signal::HUP;
            }
            // Its id may be another group's by now.
            _ if self.group_has_ended => {}
            _ => self.group.signal(signal),
        }
    }

    fn resume(&mut self) {
        if now() < self.schedule.term && !self.group_has_ended {
            if let Some(terminal) = &self.terminal {
                terminal.lend();
            }
            self.group.signal(Signal::CONT);
        }
    }

    /// Acts on the clock and on what the children did. Call it at each tick and each SIGCHLD.
    pub fn poll(&mut self) -> Option<End> {
        self.reap();
        self.group_has_ended = self.group_has_ended || self.group.is_empty();
        let clean = self.family.is_empty();
        if !clean && now() >= self.schedule.term {
            self.end();
        } else if !clean
            && self
                .lingers_until
                .take_if(|until| now() >= *until)
                .is_some()
        {
            self.overstayed = true;
            self.end();
        }
        if !clean && now() >= self.schedule.kill {
            self.family.signal(Signal::KILL);
            self.killed.get_or_insert_with(now);
        }
        let stuck = self
            .killed
            .is_some_and(|killed| now() >= killed + UNKILLABLE);
        if !(clean || stuck) {
            return None;
        }
        // The watchdog may have ended what was left, while this process was frozen.
        if self.lingers_until.is_some() && now() >= self.schedule.term {
            self.status = None;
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
            overstayed: self.overstayed,
            interrupted: self.interrupted,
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
                    let _ = self.start_watchdog();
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
                self.exited(status);
            }
        }
    }

    /// What the command leaves running must not outlive the lease, but may need to finish: a
    /// shell does not wait for the `gzip` in `> >(gzip > f)`.
    fn exited(&mut self, status: WaitStatus) {
        let signal = status.terminating_signal();
        if let Some(terminal) = &self.terminal {
            self.interrupted =
                terminal.is_lent() && signal == Some(Signal::INT.as_raw()) && !self.asked_to_end;
            terminal.reclaim();
        }
        if !self.ending && now() < self.schedule.term {
            let code = status.exit_status().map(|code| Exit(code as u8));
            self.status = code.or(signal.map(Exit::signal));
            if signal.is_none() && !self.asked_to_end {
                self.lingers_until = Some(now() + self.linger);
                return;
            }
        }
        self.end();
    }
}
