//! Iceberg for Java, through a sidecar on etcd and on Iceberg's own REST server directly.

use leasegate_tests::deployment::Deployment;
use leasegate_tests::iceberg::programs::{Upstream, java, races, uri_of};

use crate::testbed::{Testbed, deploy};

/// A subject, whether it goes through the sidecar, and its table's properties.
type Arm = (&'static str, bool, &'static str);

const QUICK_TURNS: Arm = (
    "turns, 1 ms backoff",
    true,
    ",leasegate.turns=true,commit.retry.min-wait-ms=1",
);
const TURNS: Arm = ("turns", true, ",leasegate.turns=true");
const NO_TURNS: Arm = ("through, without turns", true, "");
const DIRECT: Arm = ("directly", false, "");
const MANY_RETRIES: Arm = (
    "directly, 100 retries",
    false,
    ",commit.retry.num-retries=100,commit.retry.max-wait-ms=1000",
);

struct Track<'a> {
    testbed: &'a Testbed,
    upstream: Upstream,
    deployment: Deployment,
}

impl<'a> Track<'a> {
    async fn new(testbed: &'a Testbed) -> Self {
        let upstream = Upstream::start(&[]).await;
        let sidecar = testbed
            .sidecar()
            .args(["--iceberg-upstream", &upstream.uri()]);
        let deployment = deploy(sidecar).await;
        Self {
            testbed,
            upstream,
            deployment,
        }
    }

    /// Each race lasts `length` times --duration. The first of a JVM only warms it up.
    async fn race(&self, name: &str, length: u64, flags: &[&str], arms: &[Arm]) {
        for _ in 0..self.testbed.options.repeats {
            let mut command = java("java");
            let seconds = (length * self.testbed.options.duration.as_secs()).max(1);
            command
                .args(flags)
                .args([&format!("-Dseconds={seconds}"), "Race"]);
            for (_, is_through, properties) in [&arms[0]].into_iter().chain(arms) {
                let uri = match is_through {
                    true => uri_of(self.deployment.sidecar(0)),
                    false => self.upstream.uri(),
                };
                command.arg(format!("{uri},d.t{}{properties}", fastrand::u64(..)));
            }
            for (report, (subject, ..)) in races(command).await[1..].iter().zip(arms) {
                for (metric, pointer) in [
                    ("commits", "/fast/commits"),
                    ("failed", "/fast/failed"),
                    ("median ms", "/fast/median_ms"),
                    ("p99 ms", "/fast/p99_ms"),
                    ("slow commits", "/slow/commits"),
                    ("slow ones failed", "/slow/failed"),
                ] {
                    if !(flags.contains(&"-Dslow=none") && pointer.starts_with("/slow")) {
                        let value = report.pointer(pointer).and_then(|it| it.as_f64());
                        self.testbed
                            .record(&format!("{name}: {metric}"), subject, value.unwrap());
                    }
                }
            }
        }
    }
}

pub async fn writers(testbed: &Testbed) {
    let track = Track::new(testbed).await;
    let alone = ["-Dslow=none", "-Dappenders=1", "-Dattempt.ms=0"];
    track
        .race("one writer", 2, &alone, &[TURNS, NO_TURNS, DIRECT])
        .await;
    let arms = [QUICK_TURNS, TURNS, DIRECT, MANY_RETRIES];
    track.race("eight", 7, &["-Dslow=none"], &arms).await;
    track.race("eight and a slow one", 10, &[], &arms).await;
}

pub async fn conflicts(testbed: &Testbed) {
    let track = Track::new(testbed).await;
    let flags = ["-Dslow=overwrites"];
    track
        .race("eight and an overwrite", 10, &flags, &[QUICK_TURNS, DIRECT])
        .await;
}
