//! Writers of entities, through the SDK: some optimistic, and some under a guard.

use std::time::Duration;

use leasegate_client::metadata::{Entity, Error, Metadata, Path, Refusal};
use leasegate_client::{Acquire, Client, Guard};

use super::Actor;
use crate::check::entity::{EntityOp, Value};
use crate::check::holds::{Belief, Holds, Write};
use crate::history::{Call, Time};
use crate::pause;

const TTL: Duration = Duration::from_millis(1000);

pub async fn create(client: &Client, name: &str) -> Entity {
    let path = Path::root().child("register", name);
    client.metadata().create(&path, "0").await.unwrap()
}

pub async fn alter_freely(mut actor: Actor, entity: Entity) {
    let metadata = actor.client().metadata();
    while actor.goes_on().await {
        if let Some(read) = read(&actor, &metadata, &entity).await {
            pause(&mut actor.rng, 0..40).await;
            if alter(&actor, &metadata, &read).await.is_ok() {
                actor.succeeded();
            }
        }
    }
}

/// Holds all of the entities together, and writes one. With `shares`, the write must be refused.
pub async fn hold_and_alter(mut actor: Actor, mut entities: Vec<Entity>, shares: bool) {
    let client = actor.client();
    while actor.goes_on().await {
        actor.rng.shuffle(&mut entities);
        let (entity, asked) = (entities[0].clone(), actor.recorder.now());
        let sharing = shares.then(|| [0, 0, 2][actor.rng.usize(..3)]);
        let acquire = Acquire::all(entities.iter().map(|it| &it.lease_resource)).ttl(TTL);
        let acquire = sharing.into_iter().fold(acquire, Acquire::limit);
        let Ok(guard) = client.acquire(acquire.wait(3 * TTL)).await else {
            continue;
        };
        if shares {
            actor.succeeded();
        }
        let (token, from) = (guard.token(), actor.recorder.now());
        let mut belief = Belief {
            token,
            sharing,
            asked,
            from,
            until: from,
        };
        let (length, stalls) = match actor.rng.u8(..12) {
            0 => (2 * TTL, false),
            1 | 2 => (TTL / 2, true),
            _ => (Duration::ZERO, false),
        };
        let metadata = client.metadata().with_token(token);
        let work = async {
            write_under(&actor, &metadata, &entity, token).await;
            tokio::time::sleep(length).await;
        };
        tokio::select! {
            biased;
            () = follow(&actor, &guard, &mut belief.until) => {}
            () = work => {}
        }
        if stalls {
            // As if the process were frozen: it keeps its last deadline, and writes when it wakes.
            guard.abandon();
            pause(&mut actor.rng, 500..2000).await;
            write_under(&actor, &metadata, &entity, token).await;
        } else {
            belief.until = belief.until.min(actor.recorder.now());
            let _ = guard.release().await;
        }
        for entity in entities.iter().filter(|_| belief.until > belief.from) {
            with_holds(&actor, entity, |holds| holds.beliefs.push(belief));
        }
    }
}

/// Keeps `until` at the latest deadline that the guard has given. It never returns, so that a
/// write in flight is recorded even if the lease is lost.
async fn follow(actor: &Actor, guard: &Guard, until: &mut Time) {
    let mut lost = false;
    loop {
        let (now, left) = (actor.recorder.now(), guard.remaining());
        assert!(!lost || left.is_zero(), "a lost guard came back");
        lost = left.is_zero();
        if !lost {
            *until = (now + left).max(*until);
        }
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

/// It reads first, so that only the token can stop the write.
async fn write_under(actor: &Actor, metadata: &Metadata, entity: &Entity, token: i64) {
    let Some(read) = read(actor, metadata, entity).await else {
        return;
    };
    let sent = actor.recorder.now();
    match alter(actor, metadata, &read).await {
        Ok(()) => {
            actor.succeeded();
            with_holds(actor, entity, |holds| {
                holds.writes.push(Write { token, sent })
            });
        }
        Err(Some(Refusal::LeaseLost)) => with_holds(actor, entity, |holds| holds.fenced_off += 1),
        Err(_) => {}
    }
}

async fn read(actor: &Actor, metadata: &Metadata, entity: &Entity) -> Option<Entity> {
    let sent = actor.recorder.now();
    match metadata.get(&entity.path).await {
        Ok(read) => {
            record(actor, entity, sent, true, EntityOp::Read(value(&read)));
            Some(read)
        }
        Err(Error::Call(leasegate_client::Error::Unavailable(_))) => None,
        Err(error) => panic!("no fault explains {error:?}"),
    }
}

async fn alter(actor: &Actor, metadata: &Metadata, read: &Entity) -> Result<(), Option<Refusal>> {
    let (version, body) = (read.version + 1, actor.unique());
    let (hoped, sent) = (Value { version, body }, actor.recorder.now());
    let outcome = metadata.alter(read, body.to_string()).await;
    match &outcome {
        Ok(written) => {
            assert_eq!(value(written), hoped);
            record(actor, read, sent, true, EntityOp::Wrote(hoped));
        }
        Err(error) if error.is_unknown() => {
            record(actor, read, sent, false, EntityOp::Wrote(hoped))
        }
        Err(Error::Refused(Refusal::Conflict, _)) => {
            record(actor, read, sent, true, EntityOp::Conflict(read.version))
        }
        Err(
            Error::Refused(Refusal::LeaseLost, _)
            | Error::Call(leasegate_client::Error::Unavailable(_)),
        ) => {}
        Err(error) => panic!("no fault explains {error:?}"),
    }
    outcome.map(drop).map_err(|error| error.refusal())
}

fn value(entity: &Entity) -> Value {
    Value {
        version: entity.version,
        body: str::from_utf8(&entity.body).unwrap().parse().unwrap(),
    }
}

fn record(actor: &Actor, entity: &Entity, sent: Time, known: bool, op: EntityOp) {
    let answered = known.then(|| actor.recorder.now());
    let (name, call) = (entity.path.name().into(), Call { sent, answered, op });
    actor
        .recorder
        .with(|history| history.entities.entry(name).or_default().push(call));
}

fn with_holds(actor: &Actor, entity: &Entity, act: impl FnOnce(&mut Holds)) {
    let name = format!("lease of {}", entity.path.name());
    actor
        .recorder
        .with(|history| act(history.holds.entry(name).or_default()));
}
