//! Tags. They are only files, because clients create and delete them without telling the catalog.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::databases::bad_name;
use super::error::corrupt;
use super::history::no_snapshot;
use super::paging::{Paged, Pager};
use super::schema::or_default;
use super::state::Branch;
use super::{Builtin, Result};
use crate::catalog::warehouse::{Series, Tag, WarehouseError, WriterZone, check_file_name};
use crate::paimon::{Call, Identifier, Snapshot};
use crate::rest::{Reply, ResourceType, RestError};

/// Every Java commit adds a tag's retention to its time, and fails if the sum is no date. Python's
/// durations end here.
const LONGEST_RETENTION: Duration = Duration::from_secs(999_999_999 * 24 * 60 * 60);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CreateTag {
    tag_name: String,
    snapshot_id: Option<i64>,
    time_retained: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    ignore_if_exists: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Described<'a> {
    tag_name: &'a str,
    snapshot: Snapshot,
    tag_create_time: Option<i64>,
    tag_time_retained: Option<String>,
}

pub fn no_tag(name: &str) -> RestError {
    RestError::not_found(ResourceType::Tag, name)
}

fn tag_key(branch: &Branch, name: &str) -> Result<String> {
    check_file_name(name).map_err(|why| bad_name("tag", name, why))?;
    Ok(branch.dir().file(Series::Tag, name))
}

impl Builtin {
    /// Writes the times of tags for writers in this zone.
    pub fn with_writer_zone(mut self, zone: WriterZone) -> Self {
        self.writer_zone = zone;
        self
    }

    pub(super) async fn tag(&self, branch: &Branch, name: &str) -> Result<Option<Tag>> {
        let key = tag_key(branch, name)?;
        let file = self.warehouse.read(&key).await?;
        let parsed = file.map(|file| Tag::parse(&file)).transpose();
        parsed.map_err(|error| corrupt(self.warehouse.locate(&key), error))
    }

    /// The snapshot of a tag that is to become a head. Any client can write a tag, so it must agree
    /// with what is left of the branch's history.
    pub(super) async fn tagged(&self, branch: &Branch, name: &str) -> Result<Snapshot> {
        let tag = self.tag(branch, name).await?.ok_or_else(|| no_tag(name))?;
        let id = tag.snapshot.id;
        match self.snapshot(branch, id).await? {
            Some(published) if published.uuid == tag.snapshot.uuid => Ok(published),
            // A client that knows no uuids drops it when it writes a tag.
            Some(published) if tag.snapshot.uuid.is_none() => Ok(published),
            None if (1..branch.head_id()).contains(&id) => Ok(tag.snapshot),
            _ => Err(RestError::invalid(format!(
                "tag {name:?} is of snapshot {id}, which is not in the history of {}",
                branch.name
            ))),
        }
    }

    pub(super) async fn create_tag(&self, name: &Identifier, request: CreateTag) -> Result<()> {
        let retained = request
            .time_retained
            .as_deref()
            .map(retention)
            .transpose()?;
        // Or a rollback could miss the tag, and leave it on a snapshot that is gone.
        let lock = self.lock_to_change(name).await?;
        let (branch, _) = lock.branch(name).await?;
        let key = tag_key(&branch, &request.tag_name)?;
        let id = request.snapshot_id.unwrap_or(branch.head_id());
        let snapshot = self.snapshot(&branch, id).await?;
        let snapshot = snapshot.ok_or_else(|| no_snapshot(id))?;
        let file = Tag::file(&snapshot, retained, self.metadata.now(), &self.writer_zone);
        let file = file.map_err(|error| corrupt(name, error))?;
        let is_free = self.warehouse.read(&key).await?.is_none();
        lock.check()?;
        let create = async {
            // A write that was sent again, because its answer was lost, finds its own file.
            Ok::<_, WarehouseError>(
                self.warehouse.create(&key, file.clone()).await?
                    || self.warehouse.read(&key).await?.as_ref() == Some(&file),
            )
        };
        if (is_free && create.await.map_err(RestError::unknown)?) || request.ignore_if_exists {
            return Ok(());
        }
        Err(RestError::exists(ResourceType::Tag, request.tag_name))
    }

    pub(super) async fn get_tag(&self, name: &Identifier, tag_name: &str) -> Result<Reply> {
        let branch = self.settled(name).await?;
        let tag = self.tag(&branch, tag_name).await?;
        let tag = tag.ok_or_else(|| no_tag(tag_name))?;
        let written = self.warehouse.written(&tag_key(&branch, tag_name)?).await;
        let created = tag.created(written, &self.writer_zone);
        Reply::json(&Described {
            tag_name,
            snapshot: tag.snapshot,
            tag_create_time: created.map(jiff::Timestamp::as_millisecond),
            tag_time_retained: tag.retained.map(iso_8601),
        })
    }

    pub(super) async fn drop_tag(&self, name: &Identifier, tag_name: &str) -> Result<()> {
        let branch = self.load(name).await?;
        let key = tag_key(&branch, tag_name)?;
        let lock = self.lock(&branch).await?;
        if self.warehouse.read(&key).await?.is_none() {
            return Err(no_tag(tag_name));
        }
        lock.check()?;
        self.warehouse
            .delete(&key)
            .await
            .map_err(RestError::unknown)
    }

    pub(super) async fn list_tags(&self, name: &Identifier, call: &Call) -> Result<Reply> {
        let pager = Pager::of_names(call)?;
        // Some clients send a pattern here.
        let prefix = call.query("tagNamePrefix").unwrap_or_default();
        let prefix = prefix.trim_end_matches('%');
        let branch = self.settled(name).await?;
        let mut tags = self.warehouse.tags(&branch.dir()).await?;
        tags.retain(|tag| tag.starts_with(prefix) && Some(tag.as_str()) > pager.after(0));
        let (tags, next) = pager.cut(tags);
        Paged::reply("tags", tags, next)
    }
}

/// To Paimon a bare number is milliseconds, and `M` is minutes.
fn retention(text: &str) -> Result<Duration> {
    let plain = text.trim().to_ascii_lowercase();
    let parsed = plain.parse().map(Duration::from_millis);
    parsed
        .or_else(|_| humantime::parse_duration(&plain))
        .ok()
        .filter(|retention| *retention <= LONGEST_RETENTION)
        .ok_or_else(|| {
            RestError::invalid(format!(
                "timeRetained must be a duration such as 1d or 30m, not {text:?}"
            ))
        })
}

/// As Java prints a duration.
fn iso_8601(duration: Duration) -> String {
    let whole = duration.as_secs();
    let seconds = Duration::new(whole % 60, duration.subsec_nanos()).as_secs_f64();
    let mut text = String::from("PT");
    for (count, unit) in [(whole / 3600, 'H'), (whole / 60 % 60, 'M')] {
        if count > 0 {
            text += &format!("{count}{unit}");
        }
    }
    if seconds > 0.0 || duration.is_zero() {
        text += &format!("{seconds}S");
    }
    text
}
