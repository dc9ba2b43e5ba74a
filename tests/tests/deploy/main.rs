//! The files in deploy/, read by the real tools. No container is started: the programs that they
//! name are run on loopback instead, with the files' own flags.

mod compose;
mod kubernetes;
mod loopback;

use std::process::Command;

use leasegate_tests::paimon_clients::root;

/// Its stdout, or its stderr if it fails.
fn output(command: &mut Command) -> Result<String, String> {
    let program = command.get_program().to_owned();
    let missing = |error| panic!("cannot run {program:?}: {error}; run `make interop-deploy`");
    let output = command.current_dir(root()).output().unwrap_or_else(missing);
    let text = |bytes| String::from_utf8(bytes).unwrap();
    match output.status.success() {
        true => Ok(text(output.stdout)),
        false => Err(text(output.stderr)),
    }
}

fn strings(list: &serde_json::Value) -> Vec<String> {
    serde_json::from_value(list.clone()).unwrap()
}

#[test]
fn the_image_is_built_from_the_whole_workspace_with_its_own_rust() {
    let read = |path| std::fs::read_to_string(root().join(path)).unwrap();
    let (dockerfile, ignore) = (
        read("deploy/Dockerfile"),
        read("deploy/Dockerfile.dockerignore"),
    );
    let copies = dockerfile
        .lines()
        .filter_map(|line| line.strip_prefix("COPY "));
    let copies = copies.filter(|copy| !copy.starts_with("--from"));
    let sources: Vec<_> = copies
        .flat_map(|copy| copy.split(' ').rev().skip(1))
        .collect();
    for source in &sources {
        assert!(root().join(source).exists(), "{source} is missing");
        assert!(
            ignore.contains(&format!("!{source}\n")),
            "{source} is ignored"
        );
    }
    let manifest = read("Cargo.toml");
    let quoted = |key: &str| {
        let line = manifest.lines().find(|line| line.starts_with(key)).unwrap();
        line.split('"').skip(1).step_by(2)
    };
    assert!(quoted("members").all(|member| sources.contains(&member)));
    let rust = quoted("rust-version").next().unwrap();
    assert!(dockerfile.contains(&format!("FROM rust:{rust}-")));
}
