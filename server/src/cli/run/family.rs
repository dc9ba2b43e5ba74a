//! All the process groups of a command. `timeout`, `make` and shells with job control start their
//! own, and only a new session takes a process out of the family.

use std::collections::HashMap;

use rustix::process::{self, Pid, Signal};

use super::group::Group;

/// In the command's environment. It names its processes once `run` is gone and they have no parent.
pub const MARK: &str = "LEASEGATE_RUN_ID";

/// What `run` and its watchdog both know of a family.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Origin {
    /// `run`, which adopts the family's orphans.
    run: i32,
    /// `run`'s own group, which it may share with a script.
    run_group: i32,
    /// When `run` started the command, in the kernel's ticks.
    born: u64,
    // To signal group 1 is to signal every process.
    #[arg(value_parser = clap::value_parser!(i32).range(2..))]
    leader: i32,
}

impl Origin {
    /// In `run`, for the command that it has just prepared.
    pub fn of(leader: Group) -> Self {
        let leader = leader.0.as_raw_pid();
        Self {
            run: process::getpid().as_raw_pid(),
            run_group: process::getpgrp().as_raw_pid(),
            born: Process::read(leader).map_or(0, |it| it.born),
            leader,
        }
    }

    pub fn arguments(self) -> [String; 4] {
        let Self {
            run,
            run_group,
            born,
            leader,
        } = self;
        [
            run.to_string(),
            run_group.to_string(),
            born.to_string(),
            leader.to_string(),
        ]
    }

    /// The value of [`MARK`], given in the launcher before it becomes the command.
    pub fn own_mark() -> String {
        let leader = process::getpid().as_raw_pid();
        mark(leader, Process::read(leader).map_or(0, |it| it.born))
    }
}

fn mark(leader: i32, born: u64) -> String {
    format!("{leader}-{born}")
}

struct Process {
    parent: i32,
    group: i32,
    session: i32,
    born: u64,
}

impl Process {
    fn read(pid: i32) -> Option<Self> {
        let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The program's name comes before this, and may hold anything.
        let fields = stat.rsplit(|byte| *byte == b')').next()?;
        let fields = Vec::from_iter(str::from_utf8(fields).ok()?.split_whitespace());
        Some(Self {
            parent: fields.get(1)?.parse().ok()?,
            group: fields.get(2)?.parse().ok()?,
            session: fields.get(3)?.parse().ok()?,
            born: fields.get(19)?.parse().ok()?,
        })
    }
}

pub struct Family {
    origin: Origin,
    /// The groups that have been found, and still had members at the last look.
    groups: Vec<Group>,
    /// The watchdog's group.
    pub spared: Option<Pid>,
}

impl Family {
    pub fn new(origin: Origin) -> Self {
        let groups = Vec::from_iter(Pid::from_raw(origin.leader).map(Group));
        let spared = None;
        Self {
            origin,
            groups,
            spared,
        }
    }

    pub fn signal(&mut self, signal: Signal) {
        // The lease's last moments are too few to spend on a search first.
        if signal == Signal::KILL {
            self.prune();
            self.groups.iter().for_each(|group| group.signal(signal));
        }
        self.find();
        self.groups.iter().for_each(|group| group.signal(signal));
    }

    /// Asks every member to end, stopped ones too.
    pub fn terminate(&mut self) {
        self.signal(Signal::TERM);
        self.groups.iter().for_each(|it| it.signal(Signal::CONT));
    }

    /// Forgets the groups that have ended, before their ids can come to mean others.
    pub fn prune(&mut self) {
        self.groups.retain(|group| !group.is_empty());
    }

    pub fn is_empty(&mut self) -> bool {
        self.prune();
        // Twice, since a process may start another and end while the list is being read.
        for _ in 0..2 {
            if self.groups.is_empty() {
                self.find();
            }
        }
        self.groups.is_empty()
    }

    /// Without `/proc`, the leader's group is all that is known.
    fn find(&mut self) {
        self.prune();
        let Origin {
            run,
            run_group,
            born,
            leader,
        } = self.origin;
        let session = Process::read(process::getpid().as_raw_pid()).map(|own| own.session);
        let spared = [Some(run_group), self.spared.map(Pid::as_raw_pid)];
        let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let mut others: HashMap<i32, Process> = pids
            .filter_map(|pid| Some((pid, Process::read(pid)?)))
            .filter(|(_, it)| Some(it.session) == session && it.born >= born)
            .filter(|(_, it)| it.group > 1 && !spared.contains(&Some(it.group)))
            .collect();
        let mark = format!("{MARK}={}", mark(leader, born));
        let is_marked = |pid: i32| {
            let variables = std::fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
            (variables.split(|byte| *byte == 0)).any(|it| it == mark.as_bytes())
        };
        // Only then are orphans nobody's, and reading a stuck process's variables can block.
        let own = [Some(process::getpid()), process::getppid()];
        let run_is_gone = !own.contains(&Pid::from_raw(run));
        let mut parents = vec![run];
        loop {
            let belongs = |pid: &i32, it: &mut Process| {
                parents.contains(&it.parent)
                    || self
                        .groups
                        .iter()
                        .any(|group| group.0.as_raw_pid() == it.group)
                    || (run_is_gone && is_marked(*pid))
            };
            let found = Vec::from_iter(others.extract_if(belongs));
            if found.is_empty() {
                return;
            }
            for (pid, it) in found {
                parents.push(pid);
                let group = Pid::from_raw(it.group).map(Group);
                let new = group.filter(|group| !self.groups.contains(group));
                self.groups.extend(new);
            }
        }
    }
}
