//! Drives a write: read, decide, commit, and start again if what was read has changed.

use std::time::Duration;

use bytes::Bytes;

use super::{
    Entity, Error, Lookup, MAX_DEPTH, Metadata, Path, Share, Transaction, keys,
    records::{Answer, decode, id_in},
    rules::{Facts, Write, create_below},
};
use crate::{
    error::Failure,
    store::{Op, StoreError},
};

/// A try fails only because a rival's succeeded, so this many failures mean a crowd.
const MAX_TRIES: u64 = 64;
/// How many descendants a move to a greater depth looks at.
const MAX_DEPTH_PROBES: usize = 4096;

/// Makes a write safe to repeat.
pub struct Receipt {
    pub request_id: String,
    pub fingerprint: Vec<u8>,
}

impl Metadata {
    /// Gets an entity, first creating it and its missing ancestors with empty bodies.
    pub async fn ensure(&self, path: &Path) -> Result<Entity, Error> {
        for _ in 0..MAX_TRIES {
            let mut view = self.read(std::slice::from_ref(path), &[]).await?;
            match view.lookups.remove(0) {
                Lookup::Found(entity) => return Ok(entity),
                Lookup::Missing(ancestor) => {
                    let mut txn = self.begin();
                    create_below(&ancestor, path, Bytes::new(), &mut txn)?;
                    self.commit(txn).await?;
                }
            }
        }
        Err(Error::contended())
    }

    /// Gives the entity that was written, or `None` for a drop.
    pub(super) async fn write(
        &self,
        write: &Write,
        receipt: Option<&Receipt>,
    ) -> Result<Option<Entity>, Error> {
        write.validate()?;
        if let Some(altered) = self.alter_unread(write, receipt).await? {
            return Ok(Some(altered));
        }
        let paths = write.paths();
        let request_key = receipt.map(|receipt| keys::request(&receipt.request_id));
        // An import that names no id learns one before it can read that entity's lease.
        let mut id = write.target().map(|t| t.id.clone()).unwrap_or_default();

        for tries in 0..MAX_TRIES {
            if tries > 2 {
                tokio::time::sleep(Duration::from_millis(fastrand::u64(..=tries))).await;
            }
            let mut extra = write.probes(&id);
            extra.extend(request_key.clone().map(Op::Get));
            let mut view = self.resolve(&paths, &extra).await?;
            if let Some(receipt) = receipt
                && let Some(entry) = view.extra.pop().unwrap_or_default().first()
            {
                return self.repeat(write, receipt, decode(entry)?).await;
            }
            if let Lookup::Found(entity) = &mut view.lookups[0] {
                if matches!(write, Write::Import { .. }) && entity.id != id {
                    id.clone_from(&entity.id);
                    continue;
                }
                // The answer to a rename carries the body.
                if matches!(write, Write::Rename(..))
                    && !self.load_bodies(std::slice::from_mut(entity)).await?
                {
                    continue;
                }
            }

            let mut txn = self.begin();
            let mut outcome = write.decide(&Facts::new(&view), &mut txn);
            if let (Write::Rename(target, to), Ok(_)) = (write, &outcome)
                && to.len() > target.path.len()
                && self.reaches(&target.id, MAX_DEPTH - to.len() + 1).await?
            {
                outcome = Err(Error::Invalid(format!(
                    "the move would put a descendant over the depth limit of {MAX_DEPTH}"
                )));
            }
            if let Err(refusal) = &outcome {
                if receipt.is_none() || is_final(refusal) {
                    return outcome;
                }
                txn = self.begin();
            }
            if self.settle(write, receipt, txn, &outcome).await? {
                return outcome;
            }
        }
        Err(Error::contended())
    }

    /// Commits a decision together with its receipt, and says whether its compares held.
    async fn settle(
        &self,
        write: &Write,
        receipt: Option<&Receipt>,
        mut txn: Transaction,
        outcome: &Result<Option<Entity>, Error>,
    ) -> Result<bool, Error> {
        if let Some(receipt) = receipt {
            let key = keys::request(&receipt.request_id);
            txn.record(key, &answer(receipt, outcome));
        }
        // A drop is how room is made, so nothing refuses one.
        let (mut admitted, mut reserved) = (None, None);
        if !matches!(outcome, Ok(None)) {
            if let Some(quotas) = &self.payer {
                reserved = Some(self.charges.reserve(&self.store, quotas, txn.cost).await?);
            }
            admitted = self.admit(txn.cost, Share::Metadata).await?;
        }
        let result = self.commit(txn).await?;
        drop(admitted);
        if let Some(reserved) = reserved.filter(|_| result.succeeded) {
            reserved.until_counted(result.revision).await;
        }
        if let (true, Write::Alter(..), Ok(Some(altered))) = (result.succeeded, write, outcome) {
            self.recent.keep(altered, result.revision);
        }
        Ok(result.succeeded)
    }

    /// Alters a recent entity without reading it: the compares stand in for the read. `None` means
    /// that nothing was written, and only a read can tell why.
    async fn alter_unread(
        &self,
        write: &Write,
        receipt: Option<&Receipt>,
    ) -> Result<Option<Entity>, Error> {
        let Write::Alter(target, _) = write else {
            return Ok(None);
        };
        let Some(entity) = self.recent.take(&target.id, &target.path) else {
            return Ok(None);
        };
        let presumed = Facts {
            lookups: &[Lookup::Found(entity)],
            lease: target.token,
            has_children: false,
        };
        let mut txn = self.begin();
        let outcome = write.decide(&presumed, &mut txn);
        if outcome.is_err() {
            return Ok(None);
        }
        match self.settle(write, receipt, txn, &outcome).await {
            Ok(true) => outcome,
            // A full store can still give a repeat its first answer.
            Ok(false) | Err(Error::Store(StoreError::Full(_)) | Error::OverQuota(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Answers as the first copy of the request was answered.
    async fn repeat(
        &self,
        write: &Write,
        receipt: &Receipt,
        answer: Answer,
    ) -> Result<Option<Entity>, Error> {
        if answer.fingerprint != receipt.fingerprint {
            return Err(Error::Invalid(
                "this request id was already used for a different request".into(),
            ));
        }
        if answer.code != 0 {
            return Err(Error::Repeated {
                code: answer.code,
                reason: answer.reason,
                message: answer.message,
            });
        }
        let Some((node, path)) = answer.node.zip(write.paths().pop()) else {
            return Ok(None);
        };
        let mut entity = Entity::recalled(answer.id, path, node);
        entity.body = write.body().cloned().unwrap_or_default();
        // The write was applied, so no failure from here on may say that nothing changed.
        match self.load_bodies(std::slice::from_mut(&mut entity)).await {
            Ok(true) => Ok(Some(entity)),
            _ => Err(StoreError::Unknown("its recorded answer cannot be read".into()).into()),
        }
    }

    /// Whether a descendant lies `levels` below the entity, as far as a bounded search can tell.
    async fn reaches(&self, id: &str, levels: usize) -> Result<bool, Error> {
        const WIDTH: usize = 64;
        let mut level = vec![id.to_owned()];
        let mut budget = MAX_DEPTH_PROBES;
        for _ in 0..levels {
            let share = (budget / level.len().max(1) / 2).max(1);
            let mut below = Vec::new();
            for parents in level.chunks(WIDTH) {
                let children = |id: &String| Op::GetRange(keys::children(id), share);
                let ops: Vec<_> = parents.iter().map(children).collect();
                for entry in self.fetch(ops).await?.0.iter().flatten() {
                    below.push(id_in(entry)?);
                }
            }
            budget = budget.saturating_sub(below.len());
            level = below;
        }
        Ok(!level.is_empty())
    }
}

/// Whether a copy of the request that is still on its way would be refused too, whenever it comes.
/// Any other refusal is recorded, or such a copy could succeed after the caller was told no.
fn is_final(refusal: &Error) -> bool {
    match refusal {
        Error::Conflict {
            expected, current, ..
        } => expected < current,
        Error::LeaseLost { .. } => true,
        _ => false,
    }
}

fn answer(receipt: &Receipt, outcome: &Result<Option<Entity>, Error>) -> Answer {
    let mut answer = Answer {
        fingerprint: receipt.fingerprint.clone(),
        ..Answer::default()
    };
    match outcome {
        Ok(None) => {}
        Ok(Some(entity)) => {
            answer.id.clone_from(&entity.id);
            answer.node = Some(entity.node.clone());
        }
        Err(refusal) => {
            let failure = Failure::from(refusal.clone());
            answer.code = failure.code.into();
            answer.reason = failure.reason.into();
            answer.message = failure.message;
        }
    }
    answer
}
