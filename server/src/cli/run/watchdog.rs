//! A second process that ends the command on schedule, even if `run` is frozen or killed.
//!
//! `run` sends it a new [`Schedule`] after each renewal. Only the watchdog sends the scheduled
//! SIGTERM, so that the command gets it once; both send the SIGKILL.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::process::{ChildStdin, Stdio};
use std::thread::sleep;

use rustix::process::{self, Pid, Signal};

use super::family::{Family, Origin};
use super::group::helper;
use super::schedule::{Schedule, TICK, now};
use crate::cli::exit::{Exit, Failure, Outcome};
use crate::cli::signals::Signals;

/// `run`'s end of the watchdog. Dropping it without [`Watchdog::dismiss`] ends the command.
pub struct Watchdog {
    pub pid: Pid,
    pipe: ChildStdin,
}

impl Watchdog {
    /// Starts a watchdog for a command.
    pub fn start(origin: Origin, schedule: Schedule) -> io::Result<Self> {
        let mut child = helper("watchdog")?
            .args(origin.arguments())
            .arg(schedule.encode())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let pipe = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        // A stuck watchdog must not take `run` with it.
        rustix::io::ioctl_fionbio(&pipe, true)?;
        Ok(Self {
            pid: Pid::from_child(&child),
            pipe,
        })
    }

    /// Replaces the schedule. A line is short enough for the pipe to take it whole or not at all.
    pub fn feed(&mut self, schedule: Schedule) -> io::Result<()> {
        self.pipe.write_all(schedule.encode().as_bytes())
    }

    /// Stops the watchdog, before the group's id can come to mean another group.
    pub fn dismiss(self) {
        let _ = process::kill_process(self.pid, Signal::KILL);
        let _ = process::waitpid(Some(self.pid), process::WaitOptions::empty());
    }
}

/// The watchdog's end of the pipe.
struct Orders {
    pipe: BufReader<File>,
    /// Whether `run` is still there.
    open: bool,
}

impl Orders {
    /// The last schedule sent since the previous look.
    fn latest(&mut self) -> Option<Schedule> {
        let mut latest = None;
        while self.open {
            let mut line = String::new();
            match self.pipe.read_line(&mut line) {
                Ok(1..) => latest = Schedule::decode(&line).or(latest),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Ok(0) | Err(_) => self.open = false,
            }
        }
        latest
    }
}

/// The watchdog process. It stays until it is dismissed or `run` is gone.
pub fn watch(origin: Origin, mut schedule: Schedule) -> Outcome {
    // A service manager signals every process of a unit, and this one must outlast the others.
    let _caught = Signals::interrupts()?;
    let stdin = io::stdin()
        .as_fd()
        .try_clone_to_owned()
        .map_err(Failure::usage)?;
    rustix::io::ioctl_fionbio(&stdin, true).map_err(Failure::usage)?;
    let mut orders = Orders {
        pipe: BufReader::new(stdin.into()),
        open: true,
    };

    let mut family = Family::new(origin);
    family.spared = Some(process::getpgrp());

    loop {
        // The clock is read first, so a schedule that was sent in time always counts.
        let time = now();
        schedule = orders.latest().unwrap_or(schedule);
        if !orders.open {
            schedule = schedule.hastened(time);
        }
        if time >= schedule.term {
            break;
        }
        family.prune();
        sleep((schedule.term - time).min(TICK));
    }

    family.terminate();
    while !family.is_empty() {
        let left = schedule.kill.saturating_sub(now());
        if left.is_zero() {
            // Again, for a group that was started meanwhile.
            (0..2).for_each(|_| family.signal(Signal::KILL));
            break;
        }
        sleep(left.min(TICK));
    }
    while orders.open {
        sleep(TICK);
        orders.latest();
    }
    Ok(Exit::YES)
}
