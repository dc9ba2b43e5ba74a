//! Pages of children and of versions.

use bytes::Bytes;
use futures::future::try_join_all;

use super::{
    Entity, Error, Location, Metadata, Path, Segment, keys,
    path::{MAX_NAME, validate_kind, validate_text},
    records::{Node, decode, id_in},
};
use crate::store::{KeyRange, KeyValue, Op};

const DEFAULT_PAGE: usize = 100;
const MAX_PAGE: usize = 1000;
/// Keeps a reply under gRPC's usual limit of 4 MiB.
const PAGE_BYTES: u64 = 2 << 20;
/// Keys read by one store transaction. It is even, so that no pair of them is parted.
const CHUNK: usize = 128;

/// Which children to list.
#[derive(Debug, Clone, Default)]
pub struct Query {
    pub kind: Option<String>,
    /// Needs `kind`.
    pub name_prefix: String,
    pub after: Option<Segment>,
    /// 100 if 0, and never more than 1,000.
    pub limit: usize,
    /// Whether to read the bodies. Otherwise they are empty.
    pub bodies: bool,
}

impl Query {
    fn range(&self, parent: &str) -> Result<KeyRange, Error> {
        if !self.name_prefix.is_empty() {
            validate_text("the name prefix", &self.name_prefix, MAX_NAME)?;
        }
        let range = match &self.kind {
            Some(kind) => {
                validate_kind(kind)?;
                KeyRange::prefix(keys::name(parent, &Segment::new(kind, &self.name_prefix)))
            }
            None if self.name_prefix.is_empty() => keys::children(parent),
            None => return Err(Error::Invalid("a name prefix needs a kind".into())),
        };
        Ok(match &self.after {
            Some(segment) => range.after(&keys::name(parent, segment)),
            None => range,
        })
    }
}

/// A page of children, grouped by kind and in order of name.
#[derive(Debug, Clone, Default)]
pub struct Listing {
    pub entities: Vec<Entity>,
    /// The [`Query::after`] of the next page, if there is one.
    pub next: Option<Segment>,
}

impl Metadata {
    /// A child that keeps its name throughout a listing appears in it exactly once.
    pub async fn list(&self, parent: &Path, query: &Query) -> Result<Listing, Error> {
        let limit = page_size(query.limit);
        let (parent, names) = self
            .read_below(parent, limit + 1, |id| query.range(id))
            .await?;
        let parent = parent.map_or_else(Location::root, |entity| entity.location);

        let listed = &names[..names.len().min(limit)];
        let ids = listed.iter().map(id_in).collect::<Result<Vec<_>, _>>()?;
        let nodes = self
            .get_all(ids.iter().map(|id| keys::node(id)).collect())
            .await?;
        let mut page = Page::default();
        let mut seen = 0;
        for ((name, id), node) in listed.iter().zip(ids).zip(nodes) {
            let segment = keys::segment_of(&parent.id, &name.key)?;
            let location = parent.child(segment, id, name.mod_revision);
            if let Some(entity) = still_at(location, &parent, node.as_ref())?
                && !page.add(entity, query.bodies)
            {
                break;
            }
            seen += 1;
        }
        if query.bodies {
            page.entities = self.with_current_bodies(page.entities).await?;
        }
        let next = (seen < names.len()).then(|| keys::segment_of(&parent.id, &names[seen - 1].key));
        Ok(Listing {
            entities: page.entities,
            next: next.transpose()?,
        })
    }

    /// As [`Self::list`], for the names alone, and whether more follow. It takes one read.
    pub async fn names(&self, parent: &Path, query: &Query) -> Result<(Vec<Segment>, bool), Error> {
        let limit = page_size(query.limit);
        let (parent, found) = (self.read_below(parent, limit + 1, |id| query.range(id))).await?;
        let parent = parent.map(|it| it.location.id).unwrap_or_default();
        let name = |entry: &KeyValue| {
            let segment = keys::segment_of(&parent, &entry.key)?;
            self.note_child(&parent, &segment, &id_in(entry)?);
            Ok(segment)
        };
        let names = found.iter().take(limit).map(name);
        Ok((names.collect::<Result<_, Error>>()?, found.len() > limit))
    }

    /// Reads keys side by side. Only those of one chunk are read at one revision.
    async fn get_all(&self, keys: Vec<Bytes>) -> Result<Vec<Option<KeyValue>>, Error> {
        let ops = Vec::from_iter(keys.into_iter().map(Op::Get));
        let chunks = try_join_all(ops.chunks(CHUNK).map(|ops| self.fetch(ops))).await?;
        let got = chunks.into_iter().flat_map(|(got, _)| got);
        Ok(got.map(|mut entries| entries.pop()).collect())
    }

    /// Gives the kept versions below `before`, newest first, and the `before` of the next page.
    pub async fn history(
        &self,
        path: &Path,
        before: Option<i64>,
        limit: usize,
    ) -> Result<(Vec<Entity>, Option<i64>), Error> {
        path.leaf()?;
        let limit = page_size(limit);
        let before = before.unwrap_or(i64::MAX).max(0);
        let range = |id: &str| Ok(keys::histories(id).after(&keys::history(id, before)));
        let (Some(current), rows) = self.read_below(path, limit + 1, range).await? else {
            return Ok((Vec::new(), None));
        };
        let id = current.id.clone();
        let mut versions = Vec::from_iter((current.version < before).then_some(current));
        for row in &rows {
            let node: Node = decode(row)?;
            let path = path.parent().child(&node.kind, &node.name);
            versions.push(Entity::recalled(id.clone(), path, node));
        }

        let found = versions.len();
        let mut page = Page::default();
        for version in versions.into_iter().take(limit) {
            if !page.add(version, true) {
                break;
            }
        }
        let next = page.entities.last().map(|last| last.version);
        let next = next.filter(|_| page.entities.len() < found);
        try_join_all((page.entities.chunks_mut(CHUNK)).map(|it| self.load_bodies(it))).await?;
        // The collector took these while the page was being read.
        page.entities.retain(|version| !version.lacks_body());
        Ok((page.entities, next))
    }

    /// Reads a range that depends on an entity's id, at a moment when `path` leads to that entity.
    async fn read_below(
        &self,
        path: &Path,
        limit: usize,
        range: impl Fn(&str) -> Result<KeyRange, Error>,
    ) -> Result<(Option<Entity>, Vec<KeyValue>), Error> {
        let ops = |id: &str| {
            let range = range(id)?;
            let op = (range.start < range.end).then_some(Op::GetRange(range, limit));
            Ok::<_, Error>(Vec::from_iter(op))
        };
        if path.is_empty() {
            let (mut got, _) = self.fetch(ops("")?).await?;
            return Ok((None, got.pop().unwrap_or_default()));
        }
        let mut id = self.guess_id(path);
        for _ in 0..16 {
            let extra = id.as_deref().map_or(Ok(Vec::new()), &ops)?;
            let mut view = self.resolve(std::slice::from_ref(path), &extra).await?;
            let entity = view.lookups[0].require(path)?.clone();
            if id.as_ref() == Some(&entity.id) {
                return Ok((Some(entity), view.extra.pop().unwrap_or_default()));
            }
            id = Some(entity.location.id);
        }
        Err(Error::contended())
    }

    /// Reads each body together with its node, since a reserved entity's body is overwritten in place.
    async fn with_current_bodies(&self, entities: Vec<Entity>) -> Result<Vec<Entity>, Error> {
        let reads = entities
            .iter()
            .flat_map(|it| [keys::node(&it.id), it.body_key()]);
        let got = self.get_all(reads.collect()).await?;
        let current = entities.into_iter().zip(got.chunks(2));
        let loaded = try_join_all(current.map(|(entity, got)| self.with_body(entity, got))).await?;
        Ok(loaded.into_iter().flatten().collect())
    }

    /// `got` has its node and its body.
    async fn with_body(
        &self,
        mut entity: Entity,
        got: &[Option<KeyValue>],
    ) -> Result<Option<Entity>, Error> {
        let unchanged = (got[0].as_ref()).is_some_and(|it| it.mod_revision == entity.node_revision);
        entity.body = got[1]
            .as_ref()
            .map(|it| it.value.clone())
            .unwrap_or_default();
        if (unchanged || !entity.path.is_reserved()) && !entity.lacks_body() {
            return Ok(Some(entity));
        }
        let mut view = self.read(&[entity.location.path], &[]).await?;
        Ok(view.lookups.remove(0).found())
    }
}

/// The entity, unless it has been renamed or collected since its name was read.
fn still_at(
    location: Location,
    parent: &Location,
    node: Option<&KeyValue>,
) -> Result<Option<Entity>, Error> {
    let Some(entry) = node else { return Ok(None) };
    let node: Node = decode(entry)?;
    let segment = Segment::new(&node.kind, &node.name);
    let stayed = node.parent == parent.id && location.path.last() == Some(&segment);
    Ok(stayed.then(|| Entity::new(location, node, entry.mod_revision, Bytes::new())))
}

fn page_size(asked: usize) -> usize {
    match asked {
        0 => DEFAULT_PAGE,
        _ => asked.min(MAX_PAGE),
    }
}

#[derive(Default)]
struct Page {
    entities: Vec<Entity>,
    bytes: u64,
}

impl Page {
    /// False if the entity does not fit. The first always does.
    fn add(&mut self, entity: Entity, with_body: bool) -> bool {
        let path = entity.path.iter().map(|s| s.kind.len() + s.name.len() + 8);
        self.bytes += path.sum::<usize>() as u64 + 160;
        if with_body {
            self.bytes += entity.node.body_size;
        }
        let fits = self.entities.is_empty() || self.bytes <= PAGE_BYTES;
        if fits {
            self.entities.push(entity);
        }
        fits
    }
}
