//! Runs programs with the real Paimon clients that `make paimon-clients` installs.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::process::Process;

/// The bearer token that the scripts send, and that Paimon's test server wants.
pub const TOKEN: &str = "test-token";

const PATIENCE: Duration = Duration::from_secs(400);

/// The class path follows.
pub const JAVA_FLAGS: [&str; 3] = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp"];

/// The repository's.
pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// Where `make` installs programs.
pub fn tools() -> PathBuf {
    std::env::var_os("LEASEGATE_TOOLS").map_or_else(|| root().join(".tools"), PathBuf::from)
}

fn installed(path: &str) -> PathBuf {
    installed_by("paimon-clients", path)
}

/// A path among the installed programs, which this target of `make` puts there.
pub fn installed_by(target: &str, path: &str) -> PathBuf {
    let path = tools().join(path);
    assert!(path.exists(), "{path:?} is missing: run `make {target}`");
    path
}

/// Runs `script`, a path from the repository's root, with pypaimon 2.1.0 or 1.4.2.
pub fn pypaimon(version: &str, script: &str) -> Command {
    let mut command = Command::new(installed(&format!("venvs/pypaimon-{version}/bin/python")));
    command
        .arg(root().join(script))
        .env("PYTHONPATH", root().join("tests/paimon/python"))
        .env("PYTHONPYCACHEPREFIX", tools().join("pycache"))
        .env_remove("PYTHONDONTWRITEBYTECODE")
        .env("NO_PROXY", "127.0.0.1,localhost");
    command
}

/// Runs a source file of `tests/paimon/java` with the `client` or the `server` jars.
pub fn java(jars: &str, source: &str) -> Command {
    let mut command = Command::new("java");
    command
        .args(JAVA_FLAGS)
        .arg(installed(&format!("paimon-java/{jars}")).join("*"))
        .arg(root().join("tests/paimon/java").join(source));
    command
}

/// Starts Paimon's own REST test server, and gives its URL.
pub async fn rest_server(warehouse: &Path) -> (Process, String) {
    let mut command = java("server", "Upstream.java");
    command.arg(warehouse);
    let server = Process::spawn("Paimon's REST server", command);
    let line = server.wait_for_line("serving http").await;
    (server, line.trim().trim_start_matches("serving ").into())
}

/// Compiles these files into `classes`, where the jars' own code finds them too, and runs the first.
pub async fn compiled_java(jars: &str, names: &[&str], classes: &Path) -> Command {
    let jars = installed(&format!("paimon-java/{jars}")).join("*");
    let path = std::env::join_paths([&jars, classes]).expect("a class path");
    let source = |name| root().join(format!("tests/paimon/java/{name}.java"));
    let mut javac = Command::new("javac");
    javac.args(["-proc:none", "-cp"]).arg(&path);
    javac.arg("-d").arg(classes).args(names.iter().map(source));
    output(javac).await;
    let mut command = Command::new("java");
    command.args(JAVA_FLAGS).arg(path).arg(names[0]);
    command
}

/// The program's standard output. Panics, with all that it wrote, unless it succeeds.
pub async fn output(command: Command) -> String {
    let shown = format!("{command:?}");
    let mut command = tokio::process::Command::from(command);
    let running = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let output = tokio::time::timeout(PATIENCE, running)
        .await
        .unwrap_or_else(|_| panic!("{shown} took over {PATIENCE:?}"))
        .unwrap_or_else(|error| panic!("cannot run {shown}: {error}"));
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success(),
        "{shown}: {}\n{stdout}\n{stderr}",
        output.status
    );
    stdout.into_owned()
}
