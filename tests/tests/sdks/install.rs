//! Each SDK is installed outside the checkout as its README says, and runs the examples as printed.
//! A git URL gives the last commit, not the working tree.

use std::path::Path;

use leasegate_tests::manual::{blocks, read};
use leasegate_tests::paimon_clients::{output, root};
use leasegate_tests::sdks::jar;
use leasegate_tests::sidecar::{Sidecar, command_of};

const PYTHON: &str = "sdks/python/README.md";
const JAVA: &str = "sdks/java/README.md";
const PRINTED: &str = "127.0.0.1:7420";

/// Runs a script in `dir`, with this checkout as the repository.
async fn shell(dir: &Path, script: &str) -> String {
    let url = format!("file://{}", root().canonicalize().unwrap().display());
    let mut bash = command_of(Path::new("bash"));
    bash.args(["-ec", &script.replace("URL_OF_THIS_REPOSITORY", &url)]);
    bash.current_dir(dir).env_remove("PYTHONPATH");
    bash.env("MAVEN_OPTS", "-XX:TieredStopAtLevel=1");
    output(bash).await
}

/// Saves an example, and gives what `command` prints with a new sidecar.
async fn run(dir: &Path, file: &str, example: &str, command: &str) -> String {
    let sidecar = Sidecar::embedded().await;
    assert!(example.contains(PRINTED));
    std::fs::write(
        dir.join(file),
        example.replace(PRINTED, &sidecar.endpoint()),
    )
    .unwrap();
    shell(dir, command).await
}

async fn run_python_examples(dir: &Path) {
    let ([first, with_asyncio, metadata], [_, short]) =
        (blocks(PYTHON, "python"), blocks("README.md", "python"));
    for (example, expected) in [
        (first, "publishing with token"),
        (short, "publishing with token"),
        (with_asyncio, "leading with token"),
        (metadata, "2 b'1'"),
    ] {
        let printed = run(
            dir,
            "example.py",
            &example,
            "venv/bin/python -W error::ResourceWarning example.py",
        )
        .await;
        assert!(printed.starts_with(expected), "{printed}");
    }
}

const VENV: &str = "python3 -m venv venv; . venv/bin/activate";

#[tokio::test]
async fn python_from_a_wheel_with_the_oldest_dependencies() {
    let dir = tempfile::tempdir().unwrap();
    let project = read("sdks/python/pyproject.toml");
    let floors = regex::Regex::new(r"(?:grpclib|protobuf|common-protos)>=[\d.]+").unwrap();
    let oldest = floors.find_iter(&project).map(|it| {
        it.as_str()
            .replace(">=", "==")
            .replace("common", "googleapis-common")
    });
    let (source, oldest) = (root().join("sdks/python"), Vec::from_iter(oldest));
    assert_eq!(oldest.len(), 3);
    let script = format!(
        "{VENV}; pip wheel --no-deps {source:?}; pip install leasegate-*.whl {}
        test -f venv/lib/*/site-packages/leasegate/py.typed",
        oldest.join(" ")
    );
    shell(dir.path(), &script).await;
    run_python_examples(dir.path()).await;
}

#[tokio::test]
async fn python_from_git_and_beside_the_lakehouse_clients() {
    let (dir, [install]) = (tempfile::tempdir().unwrap(), blocks(PYTHON, "sh"));
    shell(dir.path(), &format!("{VENV}\n{install}")).await;
    run_python_examples(dir.path()).await;
    let source = root().join("sdks/python");
    let others = "pypaimon==2.1.0 pyiceberg==0.12.0 'pyspark[connect]==4.0.3'";
    shell(
        dir.path(),
        &format!("venv/bin/pip install --dry-run {source:?} {others}"),
    )
    .await;
}

async fn run_java_example(dir: &Path, command: &str) {
    let ([example], [short]) = (blocks(JAVA, "java"), blocks("README.md", "java"));
    assert!(
        short.lines().all(|line| example.contains(line.trim())),
        "{short}"
    );
    let printed = run(dir, "Example.java", &example, command).await;
    assert!(printed.contains("publishing with token"), "{printed}");
}

#[tokio::test]
async fn java_from_the_jar_which_shares_no_name_with_another() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::copy(jar(), dir.path().join("sdk.jar")).unwrap();
    run_java_example(dir.path(), "java -cp sdk.jar Example.java").await;
    let entries = shell(dir.path(), "jar tf sdk.jar").await;
    for entry in entries.lines().filter(|it| !it.ends_with('/')) {
        let is_ours = entry.contains("leasegate") && !entry.starts_with("leasegate/v1");
        let is_inert = entry.starts_with("META-INF/")
            && !entry.contains("services/")
            && !entry.contains("native/");
        assert!(
            is_ours || is_inert || entry.ends_with("paimon.factories.Factory"),
            "{entry}"
        );
    }
}

#[tokio::test]
async fn java_from_git_as_a_maven_dependency() {
    let (dir, [install], [dependency]) = (
        tempfile::tempdir().unwrap(),
        blocks(JAVA, "sh"),
        blocks(JAVA, "xml"),
    );
    shell(dir.path(), &install).await;
    let pom = format!(
        "<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>b</artifactId>
        <version>1</version><dependencies>{dependency}</dependencies></project>"
    );
    std::fs::write(dir.path().join("pom.xml"), pom).unwrap();
    let fetch = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies";
    let command = format!("mvn --quiet {fetch}; java -cp 'target/dependency/*' Example.java");
    run_java_example(dir.path(), &command).await;
    assert_eq!(
        shell(dir.path(), "ls target/dependency")
            .await
            .lines()
            .count(),
        1
    );
}
