//! Commands that are run to their end, and what they said.

use std::process::{Command, Stdio};

use serde_json::Value;

use crate::process::PATIENCE;
use crate::sidecar::Sidecar;

/// What a command left behind.
#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    /// Its output, once its status has proved to be this one.
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{self:#?}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

pub async fn ran(command: Command) -> Ran {
    let mut command = tokio::process::Command::from(command);
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let output = tokio::time::timeout(PATIENCE, output)
        .await
        .expect("the command to end")
        .unwrap();
    Ran {
        status: output.status.code().expect("an exit, not a signal"),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

/// Runs a command whose arguments have no spaces.
pub async fn cli(sidecar: &Sidecar, line: &str) -> Ran {
    ran(sidecar.command(line.split(' '))).await
}

#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in {text:?}");
    }
}

/// The exit status, and all that the command wrote.
pub async fn said_by(command: Command) -> (i32, String) {
    let output = tokio::process::Command::from(command).output().await;
    let output = output.unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), text)
}

/// As [`cli`], once its status has proved to be this one.
pub async fn exits(sidecar: &Sidecar, status: i32, line: &str) -> Ran {
    cli(sidecar, line).await.exits(status)
}
