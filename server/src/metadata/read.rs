//! Resolves paths to entities, at one revision.
//!
//! A name's key holds its parent's id, so a path cannot be read in one step without knowing the ids
//! on it. They are guessed from hints, and the same read shows whether the guesses were right.

use std::{
    collections::HashMap,
    sync::{MutexGuard, PoisonError},
};

use bytes::Bytes;

use super::{
    Entity, Error, Location, MAX_DEPTH, Metadata, Path, Segment, keys,
    records::{Node, decode, id_in},
};
use crate::store::{KeyValue, Op, OpResult, Revision, Txn};

/// A cold read learns one level at each try; the rest is room for rivals.
const MAX_TRIES: usize = MAX_DEPTH + 32;
const MAX_HINTS: usize = 16_384;

/// What a path leads to.
#[derive(Debug, Clone, PartialEq, Eq)]
#[allow(clippy::large_enum_variant)]
pub enum Lookup {
    Found(Entity),
    /// The deepest ancestor that exists.
    Missing(Location),
}

impl Lookup {
    pub fn found(self) -> Option<Entity> {
        match self {
            Self::Found(entity) => Some(entity),
            Self::Missing(_) => None,
        }
    }

    /// The entity, or the error that names the first missing part of `path`.
    pub(super) fn require(&self, path: &Path) -> Result<&Entity, Error> {
        match self {
            Self::Found(entity) => Ok(entity),
            Self::Missing(ancestor) => Err(missing_below(ancestor, path)),
        }
    }
}

pub(super) fn missing_below(ancestor: &Location, path: &Path) -> Error {
    Error::NotFound(path.first_segments(ancestor.path.len() + 1))
}

/// Several reads at one revision.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct View {
    /// One for each path.
    pub lookups: Vec<Lookup>,
    /// One for each extra op.
    pub extra: Vec<Vec<KeyValue>>,
    pub revision: Revision,
}

/// What was last seen. Hints save round trips and are never believed.
#[derive(Default)]
pub(super) struct Hints {
    ids_by_name_key: HashMap<Bytes, String>,
    parents_by_id: HashMap<String, (String, Segment)>,
}

impl Hints {
    fn guess(&self, path: &Path, ids: &mut Vec<String>) {
        for segment in &path[ids.len()..] {
            let key = keys::name(ids.last().map_or("", String::as_str), segment);
            match self.ids_by_name_key.get(&key) {
                Some(id) => ids.push(id.clone()),
                None => return,
            }
        }
    }

    fn learn(&mut self, parent: &str, segment: &Segment, id: &str) {
        if self.parents_by_id.len().max(self.ids_by_name_key.len()) >= MAX_HINTS {
            *self = Self::default();
        }
        self.ids_by_name_key
            .insert(keys::name(parent, segment), id.to_owned());
        self.parents_by_id
            .insert(id.to_owned(), (parent.to_owned(), segment.clone()));
    }

    fn path_of<'a>(&'a self, mut id: &'a str) -> Option<Path> {
        let mut segments = Vec::new();
        while !id.is_empty() {
            let (parent, segment) = self.parents_by_id.get(id)?;
            // Hints from different times can form a cycle.
            if segments.len() == MAX_DEPTH {
                return None;
            }
            segments.push(segment.clone());
            id = parent;
        }
        Some(segments.into_iter().rev().collect())
    }
}

/// The search for one path.
struct Walk<'a> {
    path: &'a Path,
    /// The presumed ids of its first segments.
    ids: Vec<String>,
}

impl Walk<'_> {
    fn ops(&self) -> Vec<Op> {
        let parents = [""].into_iter().chain(self.ids.iter().map(String::as_str));
        let mut ops: Vec<_> = parents
            .zip(self.path.iter())
            .map(|(parent, segment)| Op::Get(keys::name(parent, segment)))
            .collect();
        if let Some(id) = self.ids.get(self.path.len() - 1) {
            ops.push(Op::Get(keys::node(id)));
            if self.path.is_reserved() {
                ops.push(Op::Get(keys::body(id, 1)));
            }
        }
        ops
    }

    /// Judges the answers to [`Self::ops`]. After a wrong guess it makes a better one.
    fn judge<'a>(
        &mut self,
        mut got: impl Iterator<Item = Option<&'a KeyValue>>,
        hints: &mut Hints,
    ) -> Result<Option<Lookup>, Error> {
        let mut location = Location::root();
        for (depth, segment) in self.path.iter().enumerate() {
            let Some(entry) = got.next().flatten() else {
                return Ok(Some(Lookup::Missing(location)));
            };
            let id = id_in(entry)?;
            if self.ids.get(depth) != Some(&id) {
                hints.learn(&location.id, segment, &id);
                self.ids.truncate(depth);
                self.ids.push(id);
                hints.guess(self.path, &mut self.ids);
                return Ok(None);
            }
            location
                .guards
                .push((entry.key.clone(), entry.mod_revision));
            location.path = self.path.first_segments(depth + 1);
            location.id = id;
        }
        let Some(node) = got.next().flatten() else {
            return Err(Error::Corrupt(format!("{} has no node", self.path)));
        };
        let body = got.next().flatten().map(|entry| entry.value.clone());
        let body = body.unwrap_or_default();
        let entity = Entity::new(location, decode(node)?, node.mod_revision, body);
        Ok(Some(Lookup::Found(entity)))
    }
}

impl Metadata {
    pub async fn get(&self, path: &Path) -> Result<Entity, Error> {
        let view = self.read(std::slice::from_ref(path), &[]).await?;
        view.lookups[0].require(path).cloned()
    }

    /// Finds an entity wherever it is now. `None` if it or an ancestor was dropped.
    pub async fn get_by_id(&self, id: &str) -> Result<Option<Entity>, Error> {
        if id.is_empty() || id.len() > 64 || !id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return Ok(None);
        }
        let mut hinted = self.hints().path_of(id);
        for _ in 0..MAX_TRIES {
            let path = match hinted.take() {
                Some(path) => path,
                None => match self.climb(id).await? {
                    Some(path) => path,
                    None => return Ok(None),
                },
            };
            let mut view = self.read(&[path], &[]).await?;
            if let Some(entity) = view.lookups.pop().and_then(Lookup::found)
                && entity.id == id
            {
                return Ok(Some(entity));
            }
        }
        Err(Error::contended())
    }

    /// Where an entity was when it or an ancestor was dropped. `None` once it has been collected.
    pub async fn last_path(&self, id: &str) -> Result<Option<Path>, Error> {
        let (mut at, mut segments) = (id.to_owned(), Vec::new());
        while !at.is_empty() {
            let (got, _) = self.fetch([Op::Get(keys::node(&at))]).await?;
            let Some(entry) = got[0].first().filter(|_| segments.len() < MAX_DEPTH) else {
                return Ok(None);
            };
            let node: Node = decode(entry)?;
            segments.push(Segment::new(node.kind, node.name));
            at = node.parent;
        }
        Ok(Some(segments.into_iter().rev().collect()))
    }

    /// Reads entities, and runs `extra` (which must only read), all at one revision.
    pub async fn read(&self, paths: &[Path], extra: &[Op]) -> Result<View, Error> {
        'read: for _ in 0..MAX_TRIES {
            let mut view = self.resolve(paths, extra).await?;
            for lookup in &mut view.lookups {
                if let Lookup::Found(entity) = lookup
                    && !self.load_bodies(std::slice::from_mut(entity)).await?
                {
                    continue 'read;
                }
            }
            return Ok(view);
        }
        Err(Error::Corrupt("an entity's body is missing".into()))
    }

    /// Like [`Self::read`], but reads only the bodies that cost no round trip.
    pub(super) async fn resolve(&self, paths: &[Path], extra: &[Op]) -> Result<View, Error> {
        let mut walks = Vec::new();
        for path in paths {
            path.leaf()?;
            let mut ids = Vec::new();
            self.hints().guess(path, &mut ids);
            walks.push(Walk { path, ids });
        }
        for _ in 0..MAX_TRIES {
            let plans: Vec<_> = walks.iter().map(Walk::ops).collect();
            // Paths that start alike ask for the same names.
            let mut ops: Vec<Op> = Vec::new();
            let mut place = |op: Op| {
                ops.iter().position(|it| *it == op).unwrap_or_else(|| {
                    ops.push(op);
                    ops.len() - 1
                })
            };
            let places = |plan: Vec<Op>| Vec::from_iter(plan.into_iter().map(&mut place));
            let plans: Vec<_> = plans.into_iter().map(places).collect();
            let planned = ops.len();
            ops.extend_from_slice(extra);
            let (mut got, revision) = self.fetch(ops).await?;
            let mut lookups = Vec::new();
            for (walk, plan) in walks.iter_mut().zip(plans) {
                let own = plan.into_iter().map(|place| got[place].first());
                lookups.push(walk.judge(own, &mut self.hints())?);
            }
            if let Some(lookups) = lookups.into_iter().collect() {
                return Ok(View {
                    lookups,
                    extra: got.split_off(planned),
                    revision,
                });
            }
        }
        Err(Error::contended())
    }

    /// Fills in bodies. False if one is gone, because its version was replaced and collected.
    pub(super) async fn load_bodies(&self, entities: &mut [Entity]) -> Result<bool, Error> {
        let mut wanted: Vec<_> = entities.iter_mut().filter(|e| e.lacks_body()).collect();
        if wanted.is_empty() {
            return Ok(true);
        }
        let ops: Vec<_> = wanted.iter().map(|e| Op::Get(e.body_key())).collect();
        let (got, _) = self.fetch(ops).await?;
        for (entity, mut entries) in wanted.iter_mut().zip(got) {
            entity.body = entries.pop().map(|entry| entry.value).unwrap_or_default();
        }
        Ok(!entities.iter().any(Entity::lacks_body))
    }

    /// Follows parent links to the root. `None` only if the entity is gone for certain.
    async fn climb(&self, id: &str) -> Result<Option<Path>, Error> {
        let mut segments = Vec::new();
        let mut visited: Vec<(Bytes, Revision)> = Vec::new();
        let mut at = id.to_owned();
        for _ in 0..MAX_TRIES {
            let (got, _) = self.fetch([Op::Get(keys::node(&at))]).await?;
            let entry = got[0].first();
            visited.push((keys::node(&at), entry.map_or(0, |e| e.mod_revision)));
            if let Some(entry) = entry {
                let node: Node = decode(entry)?;
                let segment = Segment::new(node.kind, node.name);
                let name = Op::Get(keys::name(&node.parent, &segment));
                let (got, _) = self.fetch([name]).await?;
                if got[0].first().map(id_in).transpose()?.as_ref() == Some(&at) {
                    self.hints().learn(&node.parent, &segment, &at);
                    segments.push(segment);
                    if node.parent.is_empty() {
                        return Ok(Some(segments.into_iter().rev().collect()));
                    }
                    at = node.parent;
                    continue;
                }
            }
            // The chain is broken. That proves a drop only if no link moved while it was followed.
            let reread: Vec<_> = visited.iter().map(|(k, _)| Op::Get(k.clone())).collect();
            let (got, _) = self.fetch(reread).await?;
            let revisions = got.iter().map(|e| e.first().map_or(0, |e| e.mod_revision));
            if revisions.zip(&visited).all(|(now, (_, then))| now == *then) {
                return Ok(None);
            }
            (segments, visited, at) = (Vec::new(), Vec::new(), id.to_owned());
        }
        Err(Error::contended())
    }

    /// Runs reads at one revision.
    pub(super) async fn fetch(
        &self,
        ops: impl Into<Vec<Op>>,
    ) -> Result<(Vec<Vec<KeyValue>>, Revision), Error> {
        let txn = Txn::of(ops.into());
        let result = self.store.txn(txn).await?;
        let got = result.results.into_iter().map(|result| match result {
            OpResult::Got(entries) => entries,
            _ => Vec::new(),
        });
        Ok((got.collect(), result.revision))
    }

    /// The id that the path last led to.
    pub(super) fn guess_id(&self, path: &Path) -> Option<String> {
        let mut ids = Vec::new();
        self.hints().guess(path, &mut ids);
        (ids.len() == path.len()).then(|| ids.pop()).flatten()
    }

    /// Saves the next read of this child one round trip.
    pub(super) fn note_child(&self, parent: &str, segment: &Segment, id: &str) {
        self.hints().learn(parent, segment, id);
    }

    fn hints(&self) -> MutexGuard<'_, Hints> {
        self.hints.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
