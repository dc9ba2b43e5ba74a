//! The command's process group.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::io::{Errno, retry_on_intr};
use rustix::process::{self, Pid, Signal, WaitOptions};

use super::family::{MARK, Origin};
use crate::cli::exit::{Exit, Failure};

/// This program's own file, even if an upgrade has replaced it since it started.
fn own_program() -> io::Result<PathBuf> {
    let link = Path::new("/proc/self/exe");
    if link.exists() {
        Ok(link.into())
    } else {
        std::env::current_exe()
    }
}

/// One of the hidden commands, in a process group of its own.
pub fn helper(name: &str) -> io::Result<Command> {
    let mut command = Command::new(own_program()?);
    command
        .arg0("leasegate")
        .args(["run-helper", name])
        .process_group(0);
    Ok(command)
}

/// A process group, named by its leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Group(pub Pid);

impl Group {
    /// Makes a group whose leader is stopped, and becomes `command` when it is continued.
    ///
    /// So the command never runs before the watchdog knows its group, wherever `run` is killed.
    pub fn prepare(command: &[OsString], env: &[(&str, String)]) -> io::Result<Self> {
        // Orphans then come to us. Under an init that does not reap, their zombies would keep
        // the group from ever being empty.
        #[cfg(target_os = "linux")]
        let _ = process::set_child_subreaper(Some(process::getpid()));

        let child = helper("launch")?
            .arg(std::process::id().to_string())
            .arg("--")
            .args(command)
            .envs(env.iter().cloned())
            .spawn()?;
        let leader = Pid::from_child(&child);
        match retry_on_intr(|| process::waitpid(Some(leader), WaitOptions::UNTRACED))? {
            Some((_, status)) if status.stopped() => Ok(Self(leader)),
            _ => Err(io::Error::other("its launcher ended early")),
        }
    }

    /// Signals every member. It fails only if none is left that we may signal.
    pub fn signal(self, signal: Signal) {
        let _ = process::kill_process_group(self.0, signal);
    }

    /// Whether every member has ended and been reaped.
    pub fn is_empty(self) -> bool {
        process::test_kill_process_group(self.0) == Err(Errno::SRCH)
    }
}

/// The leader's side of [`Group::prepare`]. It returns only if the command did not start.
pub fn launch(parent: i32, program: &OsString, args: &[OsString]) -> Failure {
    let orphaned = || process::getppid() != Pid::from_raw(parent);
    if orphaned() || process::kill_process(process::getpid(), Signal::STOP).is_err() || orphaned() {
        return Failure::new(Exit::LOST, "lost", "run ended before its command started");
    }
    let error = (Command::new(program).args(args))
        .env(MARK, Origin::own_mark())
        .exec();
    let exit = match error.kind() {
        io::ErrorKind::NotFound => Exit::NOT_FOUND,
        _ => Exit::CANNOT_START,
    };
    Failure::new(
        exit,
        "command",
        format!("cannot run {}: {error}", program.display()),
    )
}
