//! Exit statuses, and the errors that end a command with one.

use std::fmt::Display;
use std::process::ExitCode;

use leasegate_client::Error;

/// How a command ended. Scripts depend on these numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exit(pub u8);

impl Exit {
    /// Done, or held.
    pub const YES: Self = Self(0);
    /// A definite refusal: busy, or not held.
    pub const NO: Self = Self(1);
    /// The command line or a value on it is wrong.
    pub const USAGE: Self = Self(2);
    /// No answer. The request may have taken effect.
    pub const UNAVAILABLE: Self = Self(3);
    /// `run` never got the lease, so its command did not start.
    pub const NOT_GRANTED: Self = Self(75);
    /// `run` lost the lease while its command ran.
    pub const LOST: Self = Self(76);
    /// `run` found its command but could not start it.
    pub const CANNOT_START: Self = Self(126);
    /// `run` did not find its command.
    pub const NOT_FOUND: Self = Self(127);
    /// SIGINT ended it.
    pub const INTERRUPTED: Self = Self(130);

    /// [`Exit::YES`] or [`Exit::NO`].
    pub fn answer(yes: bool) -> Self {
        if yes { Self::YES } else { Self::NO }
    }

    /// What a shell reports for a process that this signal ended.
    pub fn signal(number: i32) -> Self {
        Self(u8::try_from(128 + number).unwrap_or(u8::MAX))
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        exit.0.into()
    }
}

/// Why a command has no answer to print.
#[derive(Debug)]
pub struct Failure {
    /// The status to exit with.
    pub exit: Exit,
    /// One word for `--json` readers to branch on, such as `unavailable` or `unknown`.
    pub kind: &'static str,
    /// The cause, for people.
    pub message: String,
}

/// What every command returns.
pub type Outcome = Result<Exit, Failure>;

impl Failure {
    /// A failure of any kind.
    pub fn new(exit: Exit, kind: &'static str, message: impl Display) -> Self {
        let message = message.to_string();
        Self {
            exit,
            kind,
            message,
        }
    }

    /// Bad input.
    pub fn usage(message: impl Display) -> Self {
        Self::new(Exit::USAGE, "usage", message)
    }

    /// The request was not carried out, and may be tried again.
    pub fn unavailable(message: impl Display) -> Self {
        Self::new(Exit::UNAVAILABLE, "unavailable", message)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let (exit, kind) = match error {
            Error::Busy { .. } => (Exit::NO, "busy"),
            Error::Lost { .. } => (Exit::NO, "lost"),
            Error::Invalid(_) => (Exit::USAGE, "usage"),
            Error::Denied(_) => (Exit::USAGE, "denied"),
            Error::Unavailable(_) => (Exit::UNAVAILABLE, "unavailable"),
            _ => (Exit::UNAVAILABLE, "unknown"),
        };
        Self::new(exit, kind, error)
    }
}
