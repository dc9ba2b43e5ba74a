//! What programs can rely on: flags, variables, exit codes, routes, JSON fields and metric names.
//! Both builds are asked the same, and today's must show all that the release does.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use leasegate_tests::rest::{Answer, HTTP};
use leasegate_tests::sidecar::{Sidecar, binary, command_of};
use regex::Regex;
use serde_json::Value;

/// Each flag of each command, with its variable, its default and its possible values.
fn flags(binary: &Path, command: &str, facts: &mut BTreeSet<String>) {
    let mut help = command_of(binary);
    let help = help.args(command.split_whitespace()).arg("-h").output();
    let help = String::from_utf8(help.unwrap().stdout).unwrap();
    let flag = Regex::new(r"(?m)^ {2,6}((?:-\w, )?--[\w-]+)").unwrap();
    let note = Regex::new(r"\[(env|default|possible values): ([^\]]*)\]").unwrap();
    for (name, text) in flag.captures_iter(&help).zip(flag.split(&help).skip(1)) {
        let text = Vec::from_iter(text.split_whitespace()).join(" ");
        for (_, [kind, values]) in note.captures_iter(&text).map(|it| it.extract()) {
            let values = values.split(", ");
            facts.extend(values.map(|it| format!("{command} {}: {kind} {it}", &name[1])));
        }
    }
    let commands = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    for line in commands.take_while(|line| !line.is_empty()) {
        let name = line[2..].split(' ').next();
        if let Some(name) = name.filter(|name| !["", "help"].contains(name)) {
            flags(binary, &format!("{command} {name}"), facts);
        }
    }
}

/// The path and the type of each value. A null may become anything.
fn fields(at: String, value: &Value, facts: &mut BTreeSet<String>) {
    match value {
        Value::Object(map) => {
            (map.iter()).for_each(|(key, it)| fields(format!("{at}.{key}"), it, facts));
        }
        Value::Array(items) => (items.iter()).for_each(|it| fields(format!("{at}[]"), it, facts)),
        Value::String(_) => _ = facts.insert(format!("{at}: text")),
        Value::Number(_) => _ = facts.insert(format!("{at}: number")),
        Value::Bool(value) => _ = facts.insert(format!("{at}: {value}")),
        Value::Null => {}
    }
    facts.insert(at);
}

async fn interface(binary: &Path) -> BTreeSet<String> {
    let (mut facts, mut known) = (BTreeSet::new(), BTreeMap::new());
    flags(binary, "", &mut facts);
    let sidecar = Sidecar::builder().binary(binary).start().await;
    known.insert("{catalog}".to_owned(), sidecar.http());
    let tour = include_str!("tour.txt").lines().enumerate();
    for (number, line) in tour.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
        let fill = |line: String, (name, value): (&String, &String)| line.replace(name, value);
        let step = known.iter().fold(line.to_owned(), fill);
        let (status, answers): (i32, Vec<Value>) = match Vec::from_iter(step.splitn(3, ' '))[..] {
            [method, path, ref body @ ..] if path.starts_with('/') => {
                let request = HTTP.request(method.parse().unwrap(), sidecar.http() + path);
                let answer = Answer::to(request.body(body.concat())).await;
                (answer.status.into(), vec![answer.body])
            }
            _ => {
                let mut command = command_of(binary);
                command.env("LEASEGATE_ENDPOINT", sidecar.endpoint());
                command.current_dir(sidecar.dir()).arg("--json");
                let output = command.args(step.split(' ')).output().unwrap();
                let lines = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
                (
                    output.status.code().unwrap(),
                    lines.map(Result::unwrap).collect(),
                )
            }
        };
        let at = format!("line {} ({line})", number + 1);
        facts.insert(format!("{at} ends with {status}"));
        for answer in &answers {
            fields(at.clone(), answer, &mut facts);
            for name in ["token", "id"]
                .into_iter()
                .filter(|it| !answer[it].is_null())
            {
                known.insert(
                    format!("{{{name}}}"),
                    answer[name].to_string().replace('"', ""),
                );
            }
        }
    }
    let metrics = HTTP.get(sidecar.http() + "/metrics").send().await.unwrap();
    let metrics = metrics.text().await.unwrap();
    let series = metrics.lines().filter(|line| !line.starts_with("# HELP"));
    facts.extend(series.map(|line| match line.split_once("{version=") {
        Some((name, _)) => name.into(),
        None if line.starts_with('#') => line.into(),
        None => line.rsplit_once(' ').unwrap().0.into(),
    }));
    facts
}

#[tokio::test]
async fn all_that_programs_could_rely_on_in_the_release_is_still_there() {
    let (old, new) = (
        interface(&crate::released()).await,
        interface(&binary()).await,
    );
    for sample in [
        " meta alter --id: env LEASEGATE_ENTITY_ID=",
        "ends with 75",
        ".leaseMillis: number",
        "# TYPE leasegate_leases gauge",
    ] {
        assert!(old.iter().any(|it| it.ends_with(sample)), "{sample}");
    }
    let gone = Vec::from_iter(old.difference(&new));
    assert!(gone.is_empty(), "today's build lacks {gone:#?}");
}
