//! `make bench`: Leasegate and its peers, in turn, on this machine. See docs/performance.md.

mod adoption;
mod catalog;
mod chart;
mod distance;
mod flood;
mod iceberg;
mod paimon;
mod peers;
mod report;
mod scale;
mod sdks;
mod speed;
mod testbed;

use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};
use futures::FutureExt;
use humantime::parse_duration;

use report::Report;
use testbed::Testbed;

#[derive(Clone, Copy, ValueEnum)]
enum Workload {
    /// Clients acquire and release their own resources, against every peer
    Cycles,
    /// The time of that cycle for one client
    Latency,
    /// All clients contend for one resource; then --waiters do
    Handoffs,
    /// All clients share one resource; then three at a time do. Against Curator
    Shared,
    /// etcd's writes while --waiters wait, and whether a bystander keeps a short lease
    IdleWaiters,
    /// Linearizable Check, against etcd's get
    Check,
    /// --leases leases are renewed for --hold
    Hold,
    /// --leases leases are abandoned at once
    Abandon,
    /// Metadata alters, against one etcd transaction each
    Alters,
    /// Cycles on the embedded store, against Redis
    Embedded,
    /// A Paimon commit and a page of tables, with etcd 0, 2 and 10 ms away, and their round trips
    Commit,
    /// One writer's commits, alone and while another caller floods the sidecar
    Flood,
    /// An idle sidecar's memory, and its time to be ready
    Idle,
    /// Cycles on three etcd members
    ThreeMembers,
    /// Cycles through ten sidecars, against one
    TenSidecars,
    /// --leases leases, against a tenth as many
    ScaleLeases,
    /// --waiters waiters, against a tenth as many
    ScaleWaiters,
    /// --tables tables, against a tenth as many
    ScaleTables,
    /// Adopting ten times --tables tables, against a tenth as many, and against more data
    Adopt,
    /// How fast etcd's history grows
    History,
    /// Real pypaimon writers, with turns and without
    Writers,
    /// Stock Iceberg writers through a sidecar, against the same catalog directly
    Iceberg,
    /// What Iceberg writers that never come back cost the others
    IcebergConflicts,
    /// Cycles from Python and Java, against redis-py and Curator
    Sdks,
    /// A tenth of --leases guards in Python, and in Java, are renewed for --hold
    SdkGuards,
}

impl Workload {
    async fn run(self, testbed: &Testbed) {
        match self {
            Self::Cycles => speed::cycles(testbed).await,
            Self::Latency => speed::latency(testbed).await,
            Self::Handoffs => speed::handoffs(testbed).await,
            Self::Shared => speed::shared(testbed).await,
            Self::IdleWaiters => scale::idle_waiters(testbed).await,
            Self::Check => speed::check(testbed).await,
            Self::Hold => scale::hold(testbed).await,
            Self::Abandon => scale::abandon(testbed).await,
            Self::Alters => catalog::alters(testbed).await,
            Self::Embedded => speed::embedded(testbed).await,
            Self::Commit => distance::run(testbed).await,
            Self::Flood => flood::run(testbed).await,
            Self::Idle => scale::idle(testbed).await,
            Self::ThreeMembers => speed::three_members(testbed).await,
            Self::TenSidecars => scale::ten_sidecars(testbed).await,
            Self::ScaleLeases => scale::leases(testbed).await,
            Self::ScaleWaiters => scale::waiters(testbed).await,
            Self::ScaleTables => catalog::tables(testbed).await,
            Self::Adopt => adoption::run(testbed).await,
            Self::History => scale::history(testbed).await,
            Self::Writers => catalog::writers(testbed).await,
            Self::Iceberg => iceberg::writers(testbed).await,
            Self::IcebergConflicts => iceberg::conflicts(testbed).await,
            Self::Sdks => sdks::cycles(testbed).await,
            Self::SdkGuards => sdks::guards(testbed).await,
        }
    }
}

fn at_least(least: u64) -> clap::builder::RangedU64ValueParser<usize> {
    (least..).into()
}

/// Runs Leasegate and its peers in turn. LEASEGATE_TEST_BINARY picks the sidecar, and TMPDIR the disk
#[derive(Parser)]
struct Options {
    /// What to run [default: all]
    workloads: Vec<Workload>,
    /// How often each short measurement is made
    #[arg(long, default_value_t = 3, value_parser = at_least(1))]
    repeats: usize,
    /// How long each one counts
    #[arg(long, default_value = "2s", value_parser = parse_duration)]
    duration: Duration,
    /// How long each one works before it counts. Java and Python get ten times as long
    #[arg(long, default_value = "300ms", value_parser = parse_duration)]
    warm_up: Duration,
    #[arg(long, default_value_t = 256, value_parser = at_least(1))]
    clients: usize,
    /// The connections that the clients of etcd share. Each number is tried, and the best counts
    #[arg(long, default_value = "1,4", value_delimiter = ',', value_parser = at_least(1))]
    etcd_connections: Vec<usize>,
    #[arg(long, default_value_t = 100_000, value_parser = at_least(10))]
    leases: usize,
    /// The TTL of --leases
    #[arg(long, default_value = "10s", value_parser = parse_duration)]
    ttl: Duration,
    #[arg(long, default_value = "60s", value_parser = parse_duration)]
    hold: Duration,
    #[arg(long, default_value_t = 10_000, value_parser = at_least(10))]
    waiters: usize,
    #[arg(long, default_value_t = 1000, value_parser = at_least(10))]
    tables: usize,
    #[arg(long, default_value_t = 16, value_parser = at_least(1))]
    writers: usize,
    /// Leave the peers out, to tune Leasegate alone
    #[arg(long)]
    no_peers: bool,
    /// A further flag for every sidecar, such as --sidecar-arg=--otlp=127.0.0.1:4317
    #[arg(long)]
    sidecar_arg: Vec<String>,
    /// Where results.json, results.md and chart.svg go, from the repository's root
    #[arg(long, default_value = "target/bench")]
    out: PathBuf,
    /// Keep the other workloads' figures that are in --out. With no workload named, only draw them again
    #[arg(long)]
    update: bool,
    /// `cargo bench` passes it.
    #[arg(long, hide = true)]
    bench: bool,
}

fn save(report: &Report, out: &Path) -> std::io::Result<()> {
    std::fs::create_dir_all(out)?;
    std::fs::write(
        out.join("results.json"),
        serde_json::to_string_pretty(report)? + "\n",
    )?;
    std::fs::write(out.join("results.md"), report.table())?;
    std::fs::write(out.join("chart.svg"), chart::draw(report))
}

/// As in `leasegate bench`, and for every subject's clients alike.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::io::Result<ExitCode> {
    let runtime = leasegate::cli::busy_runtime().enable_all().build()?;
    runtime.block_on(run(Options::parse()))
}

async fn run(options: Options) -> std::io::Result<ExitCode> {
    let out = Path::new(env!("CARGO_MANIFEST_DIR"))
        .with_file_name("")
        .join(&options.out);
    let mut report = Report::default();
    if options.update {
        report = serde_json::from_slice(&std::fs::read(out.join("results.json"))?)?;
    }
    let workloads = match &options.workloads[..] {
        [] if !options.update => Workload::value_variants().to_vec(),
        named => named.to_vec(),
    };

    let mut testbed = Testbed::new(options, report);
    for workload in workloads {
        let (name, began) = (
            workload.to_possible_value().expect("a name"),
            Instant::now(),
        );
        testbed.begin(name.get_name());
        // The harness panics when a program fails. The other workloads are still worth their figures.
        if AssertUnwindSafe(workload.run(&testbed))
            .catch_unwind()
            .await
            .is_err()
        {
            testbed.fail("it did not finish");
        }
        eprintln!("{} took {:.0?}", name.get_name(), began.elapsed());
        save(&testbed.report(), &out)?;
    }
    let report = testbed.report();
    save(&report, &out)?;
    println!("\n{}\nSaved in {}", report.table(), out.display());
    for (workload, cause) in &report.failures {
        println!("FAILED {workload}: {cause}");
    }
    Ok(ExitCode::from(u8::from(!report.failures.is_empty())))
}
