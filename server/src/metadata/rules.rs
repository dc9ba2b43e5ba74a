//! Decides `MetadataService`'s writes from what was read. Every refusal is worked out here.

use bytes::Bytes;

use super::{
    Entity, Error, Location, Lookup, Path, Transaction, View, entity::lease_resource, keys,
    path::validate_text, read::missing_below, transaction::validate_body,
};
use crate::{
    lease::Fence,
    store::{Op, Revision},
};

/// The entity that a caller read, and its claim to change it.
#[derive(Debug, Clone)]
pub struct Target {
    pub path: Path,
    pub id: String,
    /// `None` accepts any.
    pub version: Option<i64>,
    pub token: i64,
}

#[derive(Debug, Clone)]
pub enum Write {
    Create {
        path: Path,
        body: Bytes,
        parents: bool,
    },
    Import {
        path: Path,
        body: Bytes,
        parents: bool,
    },
    Alter(Target, Bytes),
    Rename(Target, Path),
    Drop {
        target: Target,
        cascade: bool,
    },
}

/// What a write depends on, at one revision.
pub struct Facts<'a> {
    /// One for each of [`Write::paths`].
    pub lookups: &'a [Lookup],
    /// The token of the entity's lease, or 0.
    pub lease: Revision,
    pub has_children: bool,
}

impl<'a> Facts<'a> {
    /// `view` must start with the answers to [`Write::probes`].
    pub fn new(view: &'a View) -> Self {
        let probe = |index: usize| view.extra.get(index).and_then(|found| found.first());
        Self {
            lookups: &view.lookups,
            lease: Fence::token_in(probe(0)),
            has_children: probe(1).is_some(),
        }
    }
}

impl Write {
    /// An import that names its entity is an alter at any version. Only that kind takes a token,
    /// since the lease of whichever entity has the path by now may bear the same number.
    pub fn import(target: Target, body: Bytes, parents: bool) -> Result<Self, Error> {
        match (target.id.is_empty(), target.token) {
            (false, _) => Ok(Self::Alter(target, body)),
            (true, 0) => Ok(Self::Import {
                path: target.path,
                body,
                parents,
            }),
            (true, _) => Err(Error::Invalid(
                "an import with a token must give the id of the entity that was leased".into(),
            )),
        }
    }

    /// The entity's path, and for a rename its destination.
    pub fn paths(&self) -> Vec<Path> {
        match self {
            Self::Create { path, .. } | Self::Import { path, .. } => vec![path.clone()],
            Self::Alter(target, _) | Self::Drop { target, .. } => vec![target.path.clone()],
            Self::Rename(target, to) => vec![target.path.clone(), to.clone()],
        }
    }

    pub fn target(&self) -> Option<&Target> {
        match self {
            Self::Create { .. } | Self::Import { .. } => None,
            Self::Alter(target, _) | Self::Rename(target, _) | Self::Drop { target, .. } => {
                Some(target)
            }
        }
    }

    pub fn body(&self) -> Option<&Bytes> {
        match self {
            Self::Create { body, .. } | Self::Import { body, .. } | Self::Alter(_, body) => {
                Some(body)
            }
            Self::Rename(..) | Self::Drop { .. } => None,
        }
    }

    /// The reads behind [`Facts`], if the entity turns out to have this id.
    pub fn probes(&self, id: &str) -> Vec<Op> {
        let mut ops = vec![Fence::new(&lease_resource(id), 0).read()];
        if let Self::Drop { cascade: false, .. } = self {
            ops.push(Op::GetRange(keys::children(id), 1));
        }
        ops
    }

    /// Refuses what no state of the store could make right.
    pub fn validate(&self) -> Result<(), Error> {
        for path in self.paths() {
            path.leaf()?;
            if path.is_reserved() {
                return Err(Error::ReadOnly(path));
            }
        }
        self.body().map_or(Ok(()), |body| validate_body(body))?;
        if let Some(target) = self.target() {
            validate_text("the entity's id", &target.id, 64)?;
            if target.version.is_some_and(|version| version < 1) {
                return Err(Error::Invalid("the version must be at least 1".into()));
            }
            if target.token < 0 {
                return Err(Error::Invalid("the token must not be negative".into()));
            }
        }
        Ok(())
    }

    /// Adds the write to `txn`, with a compare for every fact that it relied on, or refuses it.
    pub fn decide(&self, facts: &Facts, txn: &mut Transaction) -> Result<Option<Entity>, Error> {
        let written = match (self, &facts.lookups[0]) {
            (Self::Create { path, .. }, Lookup::Found(_)) => {
                return Err(Error::AlreadyExists(path.clone()));
            }
            (Self::Import { body, .. }, Lookup::Found(entity)) => {
                fence(entity, 0, facts, txn)?;
                txn.alter(entity, body.clone())?
            }
            (
                Self::Create {
                    path,
                    body,
                    parents,
                }
                | Self::Import {
                    path,
                    body,
                    parents,
                },
                Lookup::Missing(ancestor),
            ) => {
                if !parents {
                    require_parent(ancestor, path)?;
                }
                create_below(ancestor, path, body.clone(), txn)?
            }
            (Self::Alter(target, body), _) => {
                let entity = admit(target, facts, txn)?;
                txn.alter(entity, body.clone())?
            }
            (Self::Rename(target, to), _) => {
                let entity = admit(target, facts, txn)?;
                let Lookup::Missing(parent) = &facts.lookups[1] else {
                    return Err(Error::AlreadyExists(to.clone()));
                };
                require_parent(parent, to)?;
                txn.rename(entity, parent, to.leaf()?.clone())?
            }
            (Self::Drop { target, cascade }, _) => {
                let entity = admit(target, facts, txn)?;
                if target.version.is_some() {
                    txn.unchanged(entity);
                }
                match (cascade, facts.has_children) {
                    (true, _) => txn.drop_tree(entity),
                    (false, false) => txn.drop_empty(entity),
                    (false, true) => return Err(Error::NotEmpty(target.path.clone())),
                }
                return Ok(None);
            }
        };
        Ok(Some(written))
    }
}

/// Tells a missing entity from a lost lease from a conflict, in that order.
fn admit<'a>(
    target: &Target,
    facts: &Facts<'a>,
    txn: &mut Transaction,
) -> Result<&'a Entity, Error> {
    let entity = facts.lookups[0].require(&target.path)?;
    if entity.id != target.id {
        return Err(Error::Replaced(target.path.clone()));
    }
    fence(entity, target.token, facts, txn)?;
    match target.version {
        Some(expected) if expected != entity.version => Err(Error::Conflict {
            path: target.path.clone(),
            expected,
            current: entity.version,
        }),
        _ => Ok(entity),
    }
}

/// Makes the write depend on the lease. The look at `facts` only picks the error; the compare is
/// what stops a holder whose lease ends in between.
fn fence(entity: &Entity, token: i64, facts: &Facts, txn: &mut Transaction) -> Result<(), Error> {
    let path = entity.path.clone();
    match token {
        _ if facts.lease == Fence::SHARED => return Err(Error::LeaseShared { path, token }),
        0 if facts.lease != 0 => return Err(Error::LeaseHeld { path }),
        _ if facts.lease != token => return Err(Error::LeaseLost { path, token }),
        _ => txn.when([Fence::new(&entity.lease_resource(), token).compare()]),
    }
    Ok(())
}

fn require_parent(ancestor: &Location, path: &Path) -> Result<(), Error> {
    if ancestor.path.len() + 1 == path.len() {
        return Ok(());
    }
    Err(missing_below(ancestor, path))
}

/// Creates `path`, and whatever lies between it and its deepest existing ancestor.
pub fn create_below(
    ancestor: &Location,
    path: &Path,
    body: Bytes,
    txn: &mut Transaction,
) -> Result<Entity, Error> {
    let mut parent = ancestor.clone();
    for segment in &path.parent()[ancestor.path.len()..] {
        parent = txn.create(&parent, segment.clone(), Bytes::new())?.location;
    }
    txn.create(&parent, path.leaf()?.clone(), body)
}
