use std::net::TcpStream;
use std::process::Command;

use leasegate_tests::process::{Port, Process, Signal, eventually};
use leasegate_tests::sidecar::binary;

use crate::jaeger::trace_with;
use crate::{get_json, repository};

/// The kill of a dropped [`Process`] would leave the script's children running.
struct Demo(Process);

impl Drop for Demo {
    fn drop(&mut self) {
        self.0.signal(Signal::TERM);
        let deadline = std::time::Instant::now() + leasegate_tests::process::PATIENCE;
        while self.0.status().is_none() && std::time::Instant::now() < deadline {
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
    }
}

#[tokio::test]
async fn the_demo_leads_from_a_bar_on_the_page_to_its_trace_and_leaves_nothing_running() {
    let ports = [(); 4].map(|()| Port::reserve());
    let mut command = Command::new(repository("scripts/demo"));
    let names = ["DEMO_GRPC", "DEMO_HTTP", "DEMO_OTLP", "DEMO_JAEGER"];
    command.arg(binary()).envs(
        names
            .iter()
            .zip(ports.iter().map(|port| port.address().to_string())),
    );
    let demo = Demo(Process::spawn("demo", command));
    demo.0.wait_for_line("Ctrl-C").await;

    let url = format!("http://{}/ui/status?filter=orders", ports[1].address());
    let finished = async || {
        let status = get_json(&url).await?;
        let mut holds = status["rows"][0]["holds"].as_array()?.iter();
        let released = holds.find(|hold| hold["ending"] == "released")?;
        Some(released["trace"].as_str()?.to_owned())
    };
    let id = eventually("a finished turn", finished).await;
    trace_with(
        &ports[3],
        &id,
        &["LeaseService/Acquire > LeaseService/Release > embedded txn"],
    )
    .await;

    demo.0.signal(Signal::TERM);
    assert!(demo.0.exited().await.success());
    for port in &ports {
        TcpStream::connect(port.address()).unwrap_err();
    }
}
