//! A warehouse in S3, Google Cloud Storage or Azure, configured by each one's usual variables.

use std::sync::Arc;
use std::time::Duration;

use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{
    ClientConfigKey, ObjectStore, ObjectStoreExt, RetryConfig, aws::AmazonS3ConfigKey,
};

use super::{Warehouse, aws};

pub const EXPECTED: &str = "expected a directory, file:///directory, s3://bucket/prefix, \
    s3a://bucket/prefix, gs://bucket/prefix or abfs://container@account.dfs.core.windows.net/prefix";
const REQUEST_TIMEOUT: &str = "10s";

/// `place` is `bucket` or `bucket/prefix`. Clients get the scheme as it was given, since it picks
/// their file system.
pub fn open(scheme: &str, place: &str) -> Result<Warehouse, String> {
    let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
    let is_plain = |name: &str| {
        !name.is_empty()
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c))
    };
    if !bucket.splitn(2, '@').all(is_plain) || prefix.contains(['#', '?']) {
        return Err(EXPECTED.into());
    }
    let prefix = Path::parse(prefix).map_err(|error| error.to_string())?;
    // The library would retry for minutes, and a writer is waiting. This leaves room to send a
    // request again after it has timed out once.
    let retry = RetryConfig {
        max_retries: 3,
        retry_timeout: Duration::from_secs(15),
        ..RetryConfig::default()
    };
    let (scheme, timeout) = (scheme.to_ascii_lowercase(), ClientConfigKey::Timeout);
    let objects = match (&*scheme, bucket.contains('@')) {
        ("s3" | "s3a", false) => shared(
            (aws::from_environment().with_bucket_name(bucket))
                .with_config(AmazonS3ConfigKey::Client(timeout), REQUEST_TIMEOUT)
                .with_retry(retry)
                .build(),
        ),
        ("gs", false) => shared(
            (GoogleCloudStorageBuilder::from_env().with_bucket_name(bucket))
                .with_config(GoogleConfigKey::Client(timeout), REQUEST_TIMEOUT)
                .with_retry(retry)
                .build(),
        ),
        // object_store would also take a container alone, which Hadoop does not.
        ("abfs" | "abfss", true) => shared(
            (MicrosoftAzureBuilder::from_env().with_url(format!("{scheme}://{bucket}")))
                .with_config(AzureConfigKey::Client(timeout), REQUEST_TIMEOUT)
                .with_retry(retry)
                .build(),
        ),
        ("oss", _) => Err("OSS's S3 API has no create-only write, which commits depend on".into()),
        _ => Err(EXPECTED.into()),
    }?;
    let uri = format!("{scheme}://{bucket}/{prefix}");
    let within = Arc::new(PrefixStore::new(objects.clone(), prefix.clone()));
    let marks_with_slash = !scheme.starts_with("abfs");
    Ok(Warehouse {
        bucket: Some(Bucket {
            objects,
            prefix,
            marks_with_slash,
        }),
        ..Warehouse::over(within, &uri)
    })
}

fn shared(built: object_store::Result<impl ObjectStore>) -> Result<Arc<dyn ObjectStore>, String> {
    Ok(Arc::new(built.map_err(|error| error.to_string())?))
}

#[derive(Debug, Clone)]
pub struct Bucket {
    objects: Arc<dyn ObjectStore>,
    prefix: Path,
    /// In Azure, a directory's marker has the directory's own name.
    marks_with_slash: bool,
}

impl Bucket {
    /// Deletes the empty object by which Hadoop marks a directory. A path keeps a slash at its end
    /// only if that is joined last.
    pub async fn delete_marker(&self, dir: &Path) -> object_store::Result<()> {
        let dir = Path::from_iter(self.prefix.parts().chain(dir.parts()));
        let marker = if self.marks_with_slash {
            dir.join("")
        } else {
            dir
        };
        match self.objects.delete(&marker).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            deleted => deleted,
        }
    }
}
