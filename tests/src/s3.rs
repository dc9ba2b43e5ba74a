//! A real S3 server on loopback: SeaweedFS, with one bucket and static keys.

use std::process::Command;

use object_store::ObjectStoreExt;
use object_store::aws::AmazonS3Builder;
use serde_json::json;
use tempfile::TempDir;

use crate::process::{Port, Process, eventually};
use crate::sidecar::{Builder, Sidecar};

pub const BUCKET: &str = "lake";
const SERVERS: [&str; 4] = ["master", "volume", "filer", "s3"];
const ACCESS_KEY: &str = "test-access-key";
const SECRET_KEY: &str = "test-secret-key";

/// It is killed on drop.
pub struct S3 {
    pub process: Process,
    port: Port,
    /// The gRPC and HTTP ports of the master, the volume server and the filer, and the gRPC port of S3.
    others: Vec<Port>,
    _dir: TempDir,
}

impl S3 {
    pub async fn start() -> Self {
        let found = Command::new("weed").arg("version").output();
        assert!(
            found.is_ok(),
            "weed is missing: run `scripts/need seaweedfs`"
        );
        let dir = tempfile::tempdir().expect("a directory for S3");
        let identities = json!({"identities": [{
            "name": "tests",
            "credentials": [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}],
            "actions": ["Admin", "Read", "Write", "List"],
        }]});
        std::fs::write(dir.path().join("s3.json"), identities.to_string()).unwrap();

        let mut command = Command::new("weed");
        command
            .current_dir(dir.path())
            .env("TMPDIR", dir.path())
            .args([
                "-logtostderr",
                "server",
                "-dir=.",
                "-ip=127.0.0.1",
                "-ip.bind=127.0.0.1",
                "-master.telemetry=false",
                "-master.volumeSizeLimitMB=64",
                "-volume.max=32",
                "-volume.minFreeSpace=0",
                "-filer.localSocket=filer.sock",
                "-s3",
                "-s3.config=s3.json",
                "-s3.localSocket=s3.sock",
                "-s3.port.iceberg=0",
            ]);
        // It would make seven volumes for the bucket, and stall writes for 20 s after the first.
        command.env("WEED_MASTER_VOLUME_GROWTH_COPY_1", "1");
        let mut ports = Vec::new();
        for server in SERVERS {
            for flag in ["port.grpc", "port"] {
                let port = Port::reserve();
                command.arg(format!("-{server}.{flag}={}", port.number()));
                ports.push(port);
            }
        }
        let s3 = Self {
            process: Process::spawn("weed", command),
            port: ports.pop().expect("the S3 port"),
            others: ports,
            _dir: dir,
        };
        s3.create_bucket().await;
        s3
    }

    /// It listens some seconds before it can store a file, so this waits until it has.
    async fn create_bucket(&self) {
        // A bucket is a directory of the filer, whose own port takes unsigned requests.
        let bucket = format!("http://{}/buckets/{BUCKET}/", self.others[5].address());
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        let http = http.build().unwrap();
        eventually("the bucket", async || {
            assert!(self.process.status().is_none(), "{}", self.process.log());
            let answer = http.post(&bucket).send().await.ok()?;
            answer.status().is_success().then_some(())
        })
        .await;
        let mut builder = AmazonS3Builder::new().with_bucket_name(BUCKET);
        for (name, value) in self.env() {
            if let Ok(key) = name.to_lowercase().parse() {
                builder = builder.with_config(key, value);
            }
        }
        let (client, probe) = (builder.build().unwrap(), "probe".into());
        let put = async || client.put(&probe, "ready".into()).await.ok();
        for what in ["S3 to take a file", "S3 to finish making room"] {
            eventually(what, put).await;
        }
    }

    pub fn endpoint(&self) -> String {
        format!("http://{}", self.port.address())
    }

    /// A sidecar whose warehouse is under `prefix` in the bucket.
    pub fn sidecar(&self, prefix: &str) -> Builder {
        let builder = Sidecar::builder().args(["--warehouse", &format!("s3://{BUCKET}/{prefix}")]);
        let env = self.env().into_iter();
        env.fold(builder, |builder, (name, value)| builder.env(name, value))
    }

    /// The options with which Paimon for Java reaches it.
    pub fn paimon_options(&self) -> Vec<(&'static str, String)> {
        vec![
            ("s3.endpoint", self.endpoint()),
            ("s3.path.style.access", "true".into()),
            ("s3.access-key", ACCESS_KEY.into()),
            ("s3.secret-key", SECRET_KEY.into()),
        ]
    }

    /// What every client gets, so that none looks for credentials or an endpoint anywhere else.
    pub fn env(&self) -> Vec<(&'static str, String)> {
        vec![
            ("AWS_ACCESS_KEY_ID", ACCESS_KEY.into()),
            ("AWS_SECRET_ACCESS_KEY", SECRET_KEY.into()),
            ("AWS_ENDPOINT_URL", self.endpoint()),
            ("AWS_ENDPOINT_URL_S3", self.endpoint()),
            ("AWS_REGION", "us-east-1".into()),
            ("AWS_ALLOW_HTTP", "true".into()),
            ("AWS_EC2_METADATA_DISABLED", "true".into()),
            ("NO_PROXY", "127.0.0.1".into()),
        ]
    }
}

impl Drop for S3 {
    /// SeaweedFS puts a socket for each gRPC port in /tmp, whatever it is told.
    fn drop(&mut self) {
        for (server, port) in SERVERS.iter().zip(self.others.iter().step_by(2)) {
            let socket = format!("/tmp/seaweedfs-{server}-grpc-{}.sock", port.number());
            std::fs::remove_file(socket).ok();
        }
    }
}
