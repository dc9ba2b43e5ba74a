//! The hidden commands through which `run` starts its own program again.

use std::ffi::OsString;

use rustix::process::Pid;

use super::group::{self, Group};
use super::schedule::Schedule;
use super::{terminal, watchdog};
use crate::cli::exit::{Exit, Failure, Outcome};

/// Not part of the interface: these change between releases.
#[derive(Debug, clap::Subcommand)]
pub enum Helper {
    Launch {
        parent: i32,
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
    Watchdog {
        // To signal group 1 is to signal every process.
        #[arg(value_parser = clap::value_parser!(i32).range(2..))]
        group: i32,
        schedule: String,
    },
    Foreground,
}

impl Helper {
    pub fn run(self) -> Outcome {
        match self {
            Self::Launch { parent, command } => {
                Err(group::launch(parent, &command[0], &command[1..]))
            }
            Self::Watchdog { group, schedule } => {
                match (Pid::from_raw(group), Schedule::decode(&schedule)) {
                    (Some(leader), Some(schedule)) => watchdog::watch(Group(leader), schedule),
                    _ => Err(Failure::usage("the watchdog needs a group and a schedule")),
                }
            }
            Self::Foreground => Ok(Exit::answer(terminal::foreground().is_ok())),
        }
    }
}
