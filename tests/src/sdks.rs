//! Runs programs with the SDKs for Python and Java, which `make sdks` builds.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::paimon_clients::{JAVA_FLAGS, root, tools};
use crate::sidecar::command_of;

fn built(path: PathBuf) -> PathBuf {
    assert!(path.exists(), "{path:?} is missing: run `make sdks`");
    path
}

/// The Java SDK.
pub fn jar() -> PathBuf {
    built(root().join("sdks/java/target/leasegate-client-0.1.0.jar"))
}

/// The jars of a profile of `tests/sdks/pom.xml`.
pub fn jars(profile: &str) -> PathBuf {
    built(tools().join("sdk-jars").join(profile)).join("*")
}

/// The interpreter, which finds the SDK in the checkout.
pub fn python() -> Command {
    let mut command = command_of(&built(tools().join("venvs/sdk/bin/python")));
    command
        .env("PYTHONPATH", root().join("sdks/python/src"))
        .env("PYTHONPYCACHEPREFIX", tools().join("pycache"))
        .env_remove("PYTHONDONTWRITEBYTECODE")
        .env("NO_PROXY", "127.0.0.1");
    command
}

/// Runs a class or a source file, with the SDK after these entries of the class path.
pub fn java(before: &[PathBuf], main: impl AsRef<OsStr>) -> Command {
    let path = std::env::join_paths([before, &[jar()]].concat()).expect("a class path");
    let mut command = command_of(Path::new("java"));
    command.args(JAVA_FLAGS).arg(path).arg(main);
    command
}
