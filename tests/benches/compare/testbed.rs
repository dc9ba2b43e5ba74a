//! What every workload uses: the options, the load loop, the report, and a look at a process.

use std::cell::{Ref, RefCell};
use std::process::Command;
use std::time::{Duration, SystemTime};

use leasegate::cli::bench::load::{Load, Tally, Worker};
use leasegate::cli::bench::workers::Cycle;
use leasegate_client::{Acquire, Client};
use leasegate_tests::deployment::Deployment;
use leasegate_tests::paimon_clients::output;
use leasegate_tests::process::PATIENCE;
use leasegate_tests::sidecar::{self, Builder, Sidecar};
use serde_json::json;

use crate::Options;
use crate::report::{Report, number};

pub const LEASEGATE: &str = "Leasegate";

pub struct Testbed {
    pub options: Options,
    workload: String,
    report: RefCell<Report>,
}

fn version(mut command: Command) -> Option<String> {
    let output = command.arg("--version").output().ok()?;
    Some(
        String::from_utf8_lossy(&output.stdout)
            .lines()
            .next()?
            .into(),
    )
}

/// The value of a `Name: value` line of a file under /proc.
fn proc_field(file: &str, name: &str) -> Option<String> {
    let text = std::fs::read_to_string(format!("/proc/{file}")).ok()?;
    let (_, value) = text
        .lines()
        .find(|line| line.starts_with(name))?
        .split_once(':')?;
    Some(value.trim().into())
}

impl Testbed {
    pub fn new(options: Options, report: Report) -> Self {
        Self {
            options,
            workload: String::new(),
            report: report.into(),
        }
    }

    /// Starts a workload, and forgets its earlier figures.
    pub fn begin(&mut self, workload: &str) {
        self.workload = workload.into();
        let (options, report) = (&self.options, self.report.get_mut());
        report.figures.retain(|figure| figure.workload != workload);
        report.failures.retain(|(failed, _)| failed != workload);
        let setting = json!({
            "at": humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            "cpu": proc_field("cpuinfo", "model name"),
            "cores": std::thread::available_parallelism().map(usize::from).ok(),
            "memory": proc_field("meminfo", "MemTotal"),
            "leasegate": version(sidecar::command()),
            "etcd": version(Command::new(std::env::var_os("LEASEGATE_TEST_ETCD").unwrap_or("etcd".into()))),
            "redis": version(Command::new("redis-server")),
            "optimised_driver": !cfg!(debug_assertions),
            "clients": options.clients,
            "seconds": options.duration.as_secs_f64(),
            "warm_up_seconds": options.warm_up.as_secs_f64(),
            "ttl_seconds": options.ttl.as_secs_f64(),
            "etcd_connections": options.etcd_connections,
            "sidecar_args": options.sidecar_arg,
        });
        report.settings.insert(workload.into(), setting);
    }

    pub fn report(&self) -> Ref<'_, Report> {
        self.report.borrow()
    }

    pub fn record(&self, metric: &str, subject: &str, value: f64) {
        eprintln!("{}: {subject}: {} {metric}", self.workload, number(value));
        self.report
            .borrow_mut()
            .record(&self.workload, metric, subject, value);
    }

    /// Records the highest peak of memory among the sidecars.
    pub fn record_peak(&self, subject: &str, deployment: &Deployment) {
        let peak = deployment.sidecars.iter().map(peak_mb).fold(0.0, f64::max);
        self.record("sidecar's peak MB", subject, peak);
    }

    pub fn fail(&self, cause: &str) {
        eprintln!("{}: FAILED: {cause}", self.workload);
        self.report
            .borrow_mut()
            .failures
            .push((self.workload.clone(), cause.into()));
    }

    pub fn peers(&self) -> bool {
        !self.options.no_peers
    }

    pub fn sidecar(&self) -> Builder {
        Sidecar::builder().args(&self.options.sidecar_arg)
    }

    /// One sidecar on a new etcd of one member.
    pub async fn deploy(&self) -> Deployment {
        deploy(self.sidecar()).await
    }

    /// Runs the workers. Any failure among them fails the benchmark.
    pub async fn load(&self, subject: &str, workers: Vec<impl Worker>, warm_up: Duration) -> Tally {
        let tally = Load::start(workers, warm_up, self.options.duration)
            .finish()
            .await;
        if let Some(cause) = &tally.first_failure {
            self.fail(&format!(
                "{subject}: {} operations failed, first with: {cause}",
                tally.failed
            ));
        }
        assert!(tally.confirmed() > 0, "{subject} confirmed nothing");
        tally
    }

    /// Records the workers' confirmed operations a second.
    pub async fn rate(&self, metric: &str, subject: &str, workers: Vec<impl Worker>) {
        let tally = self.load(subject, workers, self.options.warm_up).await;
        self.record(metric, subject, tally.rate());
    }
}

/// The figure that a load in another language prints. Its runtime gets ten times the warm-up.
pub async fn run_load(
    mut program: Command,
    address: &str,
    clients: usize,
    duration: Duration,
    recipe: &str,
    options: &Options,
) -> f64 {
    program.args([address, &clients.to_string()]);
    program.args([10 * options.warm_up, duration].map(|time| time.as_millis().to_string()));
    program.arg(recipe);
    output(program).await.trim().parse().expect("a figure")
}

/// One such sidecar on a new etcd of one member.
pub async fn deploy(sidecar: Builder) -> Deployment {
    Deployment::on_etcd_with(1, 1, sidecar).await
}

/// Workers that each have a resource of their own, spread over the clients.
pub fn cyclers(clients: &[Client], count: usize) -> Vec<Cycle> {
    let cycler = |(index, client): (usize, &Client)| Cycle {
        client: client.clone(),
        acquire: Acquire::new(format!("bench/{index}")),
    };
    (0..count).zip(clients.iter().cycle()).map(cycler).collect()
}

/// Workers that queue for one resource.
pub fn contenders(client: &Client, count: usize, kind: impl Fn(Acquire) -> Acquire) -> Vec<Cycle> {
    let acquire = kind(Acquire::new("bench/shared").wait(PATIENCE));
    (0..count)
        .map(|_| Cycle {
            client: client.clone(),
            acquire: acquire.clone(),
        })
        .collect()
}

fn megabytes(sidecar: &Sidecar, field: &str) -> f64 {
    let value = proc_field(&format!("{}/status", sidecar.process().pid()), field);
    let kib: f64 = value
        .and_then(|value| value.strip_suffix(" kB")?.parse().ok())
        .expect("memory figures in /proc");
    kib * 1024.0 / 1e6
}

pub fn resident_mb(sidecar: &Sidecar) -> f64 {
    megabytes(sidecar, "VmRSS")
}

fn peak_mb(sidecar: &Sidecar) -> f64 {
    megabytes(sidecar, "VmHWM")
}

/// The processor time that it has used, in seconds.
pub fn cpu_seconds(sidecar: &Sidecar) -> f64 {
    const TICKS_A_SECOND: f64 = 100.0;
    let stat =
        std::fs::read_to_string(format!("/proc/{}/stat", sidecar.process().pid())).expect("/proc");
    let user_and_system = stat
        .rsplit_once(") ")
        .unwrap()
        .1
        .split(' ')
        .skip(11)
        .take(2);
    user_and_system
        .map(|ticks| ticks.parse::<f64>().unwrap())
        .sum::<f64>()
        / TICKS_A_SECOND
}
