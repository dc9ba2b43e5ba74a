//! A warehouse in S3, configured by the usual `AWS_*` variables.

use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ClientConfigKey, ObjectStoreExt, RetryConfig};

use super::Warehouse;

/// `place` is `bucket` or `bucket/prefix`.
pub fn open(place: &str) -> Result<Warehouse, String> {
    let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
    let is_plain = |c: char| c.is_ascii_alphanumeric() || ".-_".contains(c);
    if bucket.is_empty() || !bucket.chars().all(is_plain) || prefix.contains(['#', '?']) {
        return Err("expected s3://bucket/prefix".into());
    }
    let prefix = Path::parse(prefix).map_err(|error| error.to_string())?;
    let uri = format!("s3://{bucket}/{prefix}");
    // The library would retry for minutes, and a writer is waiting.
    let retry = RetryConfig {
        max_retries: 3,
        retry_timeout: Duration::from_secs(10),
        ..RetryConfig::default()
    };
    let objects = AmazonS3Builder::from_env()
        .with_bucket_name(bucket)
        .with_retry(retry)
        .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), "10s")
        .build()
        .map_err(|error| error.to_string())?;
    let bucket = Some(Bucket {
        objects: objects.clone(),
        prefix: prefix.clone(),
    });
    let within = Arc::new(PrefixStore::new(objects, prefix));
    Ok(Warehouse {
        bucket,
        ..Warehouse::over(within, &uri)
    })
}

#[derive(Debug, Clone)]
pub struct Bucket {
    objects: AmazonS3,
    prefix: Path,
}

impl Bucket {
    /// Deletes the empty object by which Hadoop marks a directory. Its key ends with a slash, which
    /// a path keeps only if it is joined last.
    pub async fn delete_marker(&self, dir: &Path) -> object_store::Result<()> {
        let dir = Path::from_iter(self.prefix.parts().chain(dir.parts()));
        self.objects.delete(&dir.join("")).await
    }
}
