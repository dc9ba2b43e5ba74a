//! A Jaeger process, and traces as its query API gives them.

use std::process::Command;
use std::time::{Duration, Instant};

use leasegate_tests::process::{PATIENCE, Port, Process};
use leasegate_tests::sidecar::{Builder, Sidecar};
use serde_json::Value;

use crate::{get_json, repository};

pub struct Jaeger {
    _process: Process,
    otlp: Port,
    query: Port,
}

impl Jaeger {
    pub async fn start() -> Self {
        Self::start_with(&[]).await
    }

    /// Jaeger takes each of its flags as a variable too.
    pub async fn start_with(env: &[(&str, &str)]) -> Self {
        let (otlp, query) = (Port::reserve(), Port::reserve());
        let mut command = Command::new(repository("scripts/jaeger"));
        command
            .arg("run")
            .args([&otlp, &query].map(|port| port.address().to_string()));
        command.envs(env.iter().copied());
        let process = Process::spawn("jaeger", command);
        process.wait_for_line(r#""status":"ready""#).await;
        Self {
            _process: process,
            otlp,
            query,
        }
    }

    pub fn otlp(&self) -> String {
        format!("http://{}", self.otlp.address())
    }

    /// A sidecar that reports here under this name.
    pub fn sidecar(&self, service: &str) -> Builder {
        let builder = Sidecar::builder().args(["--otlp", &self.otlp()]);
        builder
            .env("OTEL_SERVICE_NAME", service)
            .env("OTEL_BSP_SCHEDULE_DELAY", "50")
    }

    pub async fn trace_with(&self, id: &str, paths: &[&str]) -> Trace {
        trace_with(&self.query, id, paths).await
    }
}

/// Waits until the trace has a span at each of these [paths](Span::path).
pub async fn trace_with(query: &Port, id: &str, paths: &[&str]) -> Trace {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let answer = get_json(&format!("http://{}/api/traces/{id}", query.address())).await;
        let trace = Trace::read(&answer.unwrap_or_default()["data"][0]);
        let Some(missing) = paths.iter().find(|path| trace.all(path).next().is_none()) else {
            return trace;
        };
        let found: Vec<_> = trace.0.iter().map(|span| &span.path).collect();
        assert!(Instant::now() < deadline, "no {missing:?} among {found:#?}");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

pub struct Trace(pub Vec<Span>);

pub struct Span {
    /// Its ancestors' names and its own, such as `lease > acquire > a: LeaseService/Acquire`. A
    /// service is named where it changes, and an ancestor that Jaeger lacks ends the path.
    pub path: String,
    json: Value,
}

impl Trace {
    fn read(trace: &Value) -> Self {
        let spans = trace["spans"].as_array().map_or(&[][..], Vec::as_slice);
        let service =
            |span: &Value| &trace["processes"][span["processID"].as_str().unwrap()]["serviceName"];
        let parent = |span: &Value| {
            let id = &references(span, "CHILD_OF").next()?["spanID"];
            spans.iter().find(|other| other["spanID"] == *id)
        };
        let read = |span: &Value| {
            let name = |span: &Value| {
                let name = span["operationName"].as_str().unwrap();
                match parent(span).is_some_and(|parent| service(parent) != service(span)) {
                    true => format!("{}: {name}", service(span).as_str().unwrap()),
                    false => name.to_owned(),
                }
            };
            let mut names: Vec<_> = std::iter::successors(Some(span), |span| parent(span))
                .map(name)
                .collect();
            names.reverse();
            Span {
                path: names.join(" > "),
                json: span.clone(),
            }
        };
        Self(spans.iter().map(read).collect())
    }

    /// The spans whose paths end so.
    pub fn all(&self, path: &str) -> impl Iterator<Item = &Span> {
        self.0.iter().filter(move |span| span.path.ends_with(path))
    }

    pub fn one(&self, path: &str) -> &Span {
        let found: Vec<_> = self.all(path).collect();
        assert_eq!(found.len(), 1, "spans at {path:?}");
        found[0]
    }
}

impl Span {
    pub fn tag(&self, key: &str) -> &Value {
        let mut tags = self.json["tags"].as_array().unwrap().iter();
        &tags
            .find(|tag| tag["key"] == key)
            .unwrap_or_else(|| panic!("no {key} in {}", self.json))["value"]
    }

    /// The ids of the traces that it links to.
    pub fn links(&self) -> Vec<&str> {
        references(&self.json, "FOLLOWS_FROM")
            .map(|link| link["traceID"].as_str().unwrap())
            .collect()
    }
}

fn references<'a>(span: &'a Value, kind: &'static str) -> impl Iterator<Item = &'a Value> {
    let all = span["references"].as_array().into_iter().flatten();
    all.filter(move |reference| reference["refType"] == kind)
}
