//! A member's version, size and quota.
//!
//! Its Status call has them, but no quota before version 3.6, and some versions answer it for the
//! root user alone. Its metrics are open to whoever can connect, and fill those gaps.

use std::time::Duration;

use etcd_client::{AlarmAction, AlarmType, ResponseHeader};
use http_body_util::{BodyExt, Limited};

use super::config::USUAL_QUOTA;
use super::fault::Fault;
use super::member::Connection;

const METRICS_TIMEOUT: Duration = Duration::from_millis(800);
const LARGEST_METRICS: usize = 16 << 20;
/// The first patch of each minor version without a known bug that could break a guarantee: stale
/// linearizable reads, a falling revision, lost watch events.
const SAFE_PATCHES: [(u64, u64); 3] = [(4, 42), (5, 28), (6, 9)];

#[derive(Default)]
pub(crate) struct Report {
    /// 0 if it is not known.
    pub id: u64,
    pub version: String,
    pub size_bytes: u64,
    pub used_bytes: u64,
    pub quota_bytes: Option<u64>,
    pub alarms: Vec<String>,
    pub is_learner: bool,
}

impl Connection {
    pub async fn report(&self) -> Result<Report, Fault> {
        let mut report = match self
            .client
            .maintenance_client()
            .status()
            .await
            .map_err(Fault::from)
        {
            Ok(status) => Report {
                id: status.header().map_or(0, ResponseHeader::member_id),
                version: status.version().into(),
                size_bytes: status.db_size().try_into().unwrap_or(0),
                used_bytes: status.raft_used_db_size().try_into().unwrap_or(0),
                quota_bytes: status.db_size_quota().try_into().ok().filter(|it| *it > 0),
                alarms: status.errors().iter().map(|it| it.trim().into()).collect(),
                is_learner: status.is_learner(),
            },
            Err(denied @ Fault::Denied(_)) => self.report_by_metrics().await.ok_or(denied)?,
            Err(fault) => return Err(fault),
        };
        if report.quota_bytes.is_none() {
            report.quota_bytes = self.quota(report.size_bytes).await;
        }
        Ok(report)
    }

    async fn quota(&self, size: u64) -> Option<u64> {
        if self.member.config.quota != USUAL_QUOTA {
            return Some(self.member.config.quota);
        }
        let measure = async || {
            let metrics = self.metrics().await.unwrap_or_default();
            value(&metrics, "etcd_server_quota_backend_bytes").ok_or(())
        };
        let measured = self.measured_quota.get_or_try_init(measure).await.ok();
        // One that has outgrown the default has been given more.
        let usual = || (size < USUAL_QUOTA).then_some(USUAL_QUOTA);
        measured.map_or_else(usual, |quota| Some(*quota).filter(|it| *it > 0))
    }

    async fn report_by_metrics(&self) -> Option<Report> {
        let metrics = self.metrics().await?;
        let version = metrics.split_once("\netcd_server_version{server_version=\"");
        let mut maintenance = self.client.maintenance_client();
        let alarms = maintenance
            .alarm(AlarmAction::Get, AlarmType::None, None)
            .await;
        let alarms = alarms.iter().flat_map(|it| it.alarms());
        Some(Report {
            version: version?.1.split('"').next()?.into(),
            size_bytes: value(&metrics, "etcd_mvcc_db_total_size_in_bytes")?,
            used_bytes: value(&metrics, "etcd_mvcc_db_total_size_in_use_in_bytes")?,
            alarms: alarms
                .map(|it| format!("alarm:{}", it.alarm().as_str_name()))
                .collect(),
            is_learner: value(&metrics, "etcd_server_is_learner") == Some(1),
            ..Report::default()
        })
    }

    async fn metrics(&self) -> Option<String> {
        let (url, tls) = (&self.member.url, self.member.config.tls.clone());
        let mut http = tls.unwrap_or_default().for_http(url).ok()?.http1_only();
        if let Some(address) = self.address {
            http = http.resolve(self.member.host(), address);
        }
        let request = http
            .timeout(METRICS_TIMEOUT)
            .build()
            .ok()?
            .get(format!("{url}/metrics"));
        let body = reqwest::Body::from(request.send().await.ok()?);
        let body = Limited::new(body, LARGEST_METRICS).collect().await.ok()?;
        String::from_utf8(body.to_bytes().into()).ok()
    }
}

fn value(metrics: &str, name: &str) -> Option<u64> {
    let text = metrics
        .lines()
        .find_map(|it| it.strip_prefix(name)?.strip_prefix(' '))?;
    text.parse::<f64>().ok().map(|number| number as u64)
}

/// Why this version of etcd should be replaced, if it should.
pub fn version_trouble(version: &str) -> Option<String> {
    let mut numbers = version.split(['.', '-']).map(|it| it.parse::<u64>().ok());
    let (3, minor, patch) = (numbers.next()??, numbers.next()??, numbers.next()??) else {
        return None;
    };
    let is_safe = minor > 6 || SAFE_PATCHES.iter().any(|it| minor == it.0 && patch >= it.1);
    match (is_safe, minor) {
        (true, 4) => Some(format!(
            "etcd {version} is past its end of life: move to a maintained version"
        )),
        (true, _) => None,
        (false, _) => Some(format!(
            "etcd {version} has known bugs that can break Leasegate's guarantees: upgrade it to at \
             least 3.4.42, 3.5.28, 3.6.9 or 3.7.0"
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_below_the_safe_patches_are_pointed_out() {
        for version in [
            "3.3.27",
            "3.4.23",
            "3.4.41",
            "3.5.2",
            "3.5.27",
            "3.6.0-rc.1",
            "3.6.8",
        ] {
            assert!(
                version_trouble(version).unwrap().contains("known bugs"),
                "{version}"
            );
        }
        assert!(version_trouble("3.4.42").unwrap().contains("end of life"));
        for version in ["3.5.28", "3.6.9", "3.7.0", "3.10.1", "4.0.0", ""] {
            assert_eq!(version_trouble(version), None, "{version}");
        }
    }
}
