//! The hidden commands through which `run` starts its own program again.

use std::ffi::OsString;

use super::family::Origin;
use super::group;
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
        #[command(flatten)]
        origin: Origin,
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
            Self::Watchdog { origin, schedule } => match Schedule::decode(&schedule) {
                Some(schedule) => watchdog::watch(origin, schedule),
                None => Err(Failure::usage("the watchdog needs a schedule")),
            },
            Self::Foreground => Ok(Exit::answer(terminal::foreground().is_ok())),
        }
    }
}
