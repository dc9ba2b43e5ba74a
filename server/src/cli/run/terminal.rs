//! Job control. The command has its own process group, so it can use the terminal only if it is
//! lent to that group.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::process::Command;

use rustix::process::{self, Pid, Signal};
use rustix::termios::{tcgetpgrp, tcsetpgrp};

use super::group::Group;

/// Whether there is a controlling terminal.
pub fn exists() -> bool {
    File::open("/dev/tty").is_ok()
}

/// The controlling terminal, shared with the command.
pub struct Terminal {
    tty: File,
    group: Group,
    /// In a pipeline a neighbour may need the terminal, so the command gets it only on asking.
    wanted: bool,
}

impl Terminal {
    /// `None` if there is no controlling terminal.
    pub fn open(group: Group) -> Option<Self> {
        let tty = File::open("/dev/tty").ok()?;
        let wanted = io::stdin().is_terminal() && io::stdout().is_terminal();
        Some(Self { tty, group, wanted })
    }

    fn belongs_to(&self, group: Pid) -> bool {
        tcgetpgrp(&self.tty) == Ok(group)
    }

    /// Lends the terminal, if the command wants it and it is ours to lend.
    pub fn lend(&self) {
        if self.wanted && self.belongs_to(process::getpgrp()) {
            let _ = tcsetpgrp(&self.tty, self.group.0);
        }
    }

    /// Whether keys such as Ctrl-C go to the command alone.
    pub fn is_lent(&self) -> bool {
        self.belongs_to(self.group.0)
    }

    /// Takes the terminal back, for whatever started `run`.
    pub fn reclaim(&self) {
        if !self.is_lent() {
            return;
        }
        // From the background that needs SIGTTOU ignored, which safe Rust cannot ask for. A shell
        // can, and an ignored signal stays so across exec.
        let _ = std::env::current_exe().and_then(|program| {
            Command::new("/bin/sh")
                .args(["-c", r#"trap '' TTOU; exec "$0" run-helper foreground"#])
                .arg(program)
                .status()
        });
    }

    /// Answers a stop of the command as a shell's job would. Returns whether to continue it now;
    /// otherwise that is for when `run` is itself continued.
    pub fn stopped(&mut self, signal: i32) -> bool {
        let asks = [Signal::TTIN, Signal::TTOU]
            .map(Signal::as_raw)
            .contains(&signal);
        if asks {
            self.wanted = true;
            if self.belongs_to(process::getpgrp()) || self.belongs_to(self.group.0) {
                return true;
            }
        } else if signal != Signal::TSTP.as_raw() {
            return false;
        }
        self.reclaim();
        // SIGTSTP is caught, to be forwarded. SIGSTOP would hang us where no shell can continue
        // us, whereas the kernel drops SIGTTIN there, and then Ctrl-Z does nothing.
        let _ = process::kill_current_process_group(Signal::TTIN);
        !asks
    }
}

/// The helper's side of [`Terminal::reclaim`]. It runs in `run`'s process group.
pub fn foreground() -> io::Result<()> {
    Ok(tcsetpgrp(File::open("/dev/tty")?, process::getpgrp())?)
}
