//! Every metric. Label values are `&'static str` or come from the token file, so no caller's text
//! can become one.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

pub type By<const LABELS: usize, M = Counter> = Family<[(&'static str, &'static str); LABELS], M>;
type ByToken<M> = Family<[(&'static str, String); 2], M>;
type Real = Gauge<f64, AtomicU64>;

pub struct Metrics {
    registry: Registry,
    pub ready: Gauge,
    pub lease_calls: By<2>,
    pub wait_granted: Histogram,
    pub wait_timed_out: Histogram,
    pub hold: Histogram,
    pub losses: By<1>,
    pub lapsed_waiters: Counter,
    pub leases: Gauge,
    pub shared_leases: Gauge,
    pub waiters: Gauge,
    pub deepest_queue: Gauge,
    pub longest_wait: Real,
    pub mirror_lag: Histogram,
    pub mirror_behind: Real,
    pub metadata_calls: By<2>,
    pub paimon_requests: By<3>,
    pub paimon_commits: By<1>,
    pub iceberg_requests: By<3>,
    pub iceberg_commits: By<1>,
    pub out_of_turn: By<1>,
    pub lapsed_turns: Counter,
    pub wasted_turns: Counter<f64, AtomicU64>,
    pub withheld_turns: Counter,
    pub foreign_files: By<1>,
    pub upstream_requests: By<1, Histogram>,
    pub batch_size: By<1, Histogram>,
    pub store_latency: By<1, Histogram>,
    pub store_errors: By<1>,
    pub store_revision: Gauge,
    pub store_size: Gauge,
    pub store_used: Gauge,
    pub store_quota: Gauge,
    pub store_alarms: Gauge,
    pub metadata_refused: Counter,
    pub quota_limit: ByToken<Gauge>,
    pub quota_used: ByToken<Gauge>,
    pub quota_refusals: ByToken<Counter>,
    pub spans: By<1>,
    pub dropped_log_lines: Counter,
}

fn spans_of_work() -> Histogram {
    Histogram::new([
        0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 1800.0, 7200.0,
    ])
}

fn round_trips() -> Histogram {
    Histogram::new([
        0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0,
    ])
}

fn sizes() -> Histogram {
    Histogram::new([1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0, 512.0, 2048.0])
}

fn histograms(buckets: fn() -> Histogram) -> By<1, Histogram> {
    Family::new_with_constructor(buckets)
}

/// Counters that start at zero, since `increase()` misses the first count of a new series.
fn counters(label: &'static str, values: &[&'static str]) -> By<1> {
    let family = By::<1>::default();
    for value in values {
        drop(family.get_or_create(&[(label, *value)]));
    }
    family
}

fn commits() -> By<1> {
    let outcomes = [
        "published",
        "replayed",
        "stale",
        "fenced",
        "failed",
        "unknown",
    ];
    counters("outcome", &outcomes)
}

struct Names(Registry);

impl Names {
    fn add<M: Metric + Clone>(&mut self, name: &str, help: &str, metric: M) -> M {
        self.0.register(name, help, metric.clone());
        metric
    }

    fn plain<M: Metric + Clone + Default>(&mut self, name: &str, help: &str) -> M {
        self.add(name, help, M::default())
    }
}

impl Metrics {
    fn new() -> Self {
        let mut names = Names(Registry::with_prefix("leasegate"));
        let build: By<1, Gauge> = names.plain("build_info", "The sidecar's version");
        build
            .get_or_create(&[("version", env!("CARGO_PKG_VERSION"))])
            .set(1);
        let waits = names.add("wait_seconds", "Time in a queue", histograms(spans_of_work));
        Self {
            ready: names.plain("ready", "Whether the sidecar can serve"),
            lease_calls: names.plain("lease_calls", "Answered LeaseService calls"),
            wait_granted: waits.get_or_create_owned(&[("outcome", "granted")]),
            wait_timed_out: waits.get_or_create_owned(&[("outcome", "timed_out")]),
            hold: names.add(
                "hold_seconds",
                "From grant to end, over all sidecars",
                spans_of_work(),
            ),
            losses: names.add(
                "lease_losses",
                "Leases that this sidecar took away",
                counters("reason", &["expired", "revoked", "revoked_now"]),
            ),
            lapsed_waiters: names.plain("lapsed_waiters", "Waiters that went silent"),
            leases: names.plain("leases", "Leases held, over all sidecars"),
            shared_leases: names.plain("shared_leases", "Those of them that are shared"),
            waiters: names.plain("waiters", "Waiters, over all sidecars"),
            deepest_queue: names.plain("deepest_queue", "Waiters in the longest queue"),
            longest_wait: names.plain("longest_wait_seconds", "Age of the oldest waiter"),
            mirror_lag: names.add(
                "mirror_lag_seconds",
                "From a write's answer to its arrival by watch",
                round_trips(),
            ),
            mirror_behind: names.plain(
                "mirror_behind_seconds",
                "Age of a write that the watch still owes",
            ),
            metadata_calls: names.plain("metadata_calls", "Answered MetadataService calls"),
            paimon_requests: names.plain("paimon_requests", "Answered REST requests"),
            paimon_commits: names.add("paimon_commits", "Commits to a known table", commits()),
            iceberg_requests: names.plain("iceberg_requests", "Answered REST requests"),
            iceberg_commits: names.add("iceberg_commits", "Commits that add a snapshot", commits()),
            out_of_turn: names.add(
                "iceberg_out_of_turn",
                "Commits that were sent on without their turn",
                counters("reason", &["no_turn", "no_lease", "no_load"]),
            ),
            wasted_turns: names.plain(
                "wasted_turn_seconds",
                "The lengths of commit leases that expired",
            ),
            withheld_turns: names.plain("withheld_turns", "Stale commits that kept no turn"),
            lapsed_turns: names.plain("lapsed_turns", "Commit leases that expired"),
            foreign_files: names.add(
                "paimon_foreign_files",
                "Snapshot and schema files that the store did not know",
                counters("outcome", &["taken_in", "set_aside"]),
            ),
            upstream_requests: names.add(
                "upstream_request_seconds",
                "Until the upstream catalog begins to answer",
                histograms(spans_of_work),
            ),
            batch_size: names.add(
                "store_batch_size",
                "Transactions in a batch",
                histograms(sizes),
            ),
            store_latency: names.add(
                "store_request_seconds",
                "A batch's round trip",
                histograms(round_trips),
            ),
            store_errors: names.add(
                "store_errors",
                "Batches that failed",
                counters("reason", &["unavailable", "unknown", "full", "rejected"]),
            ),
            store_revision: names.plain(
                "store_revision",
                "The store's revision, which no token exceeds",
            ),
            store_size: names.plain("store_size_bytes", "Size of the database"),
            store_used: names.plain("store_used_bytes", "What a defragmentation would keep"),
            store_quota: names.plain("store_quota_bytes", "etcd's quota; 0 on the embedded store"),
            store_alarms: names.plain("store_alarms", "Alarms that etcd has raised"),
            metadata_refused: names
                .plain("metadata_refused", "Writes refused to keep room for leases"),
            quota_limit: names.plain("quota_limit", "A bearer token's quota"),
            quota_used: names.plain("quota_used", "How much of it is in use"),
            quota_refusals: names.plain("quota_refusals", "Calls that it refused"),
            spans: names.add(
                "spans",
                "Spans offered to the collector",
                counters("outcome", &["sent", "failed"]),
            ),
            dropped_log_lines: names
                .plain("dropped_log_lines", "Lines that stderr had no room for"),
            registry: names.0,
        }
    }

    /// In the format that [`CONTENT_TYPE`] names.
    pub fn encode(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)?;
        // A restore starts from this value, so none is shown until the store has answered.
        Ok(text.replace("\nleasegate_store_revision 0\n", "\n"))
    }
}
