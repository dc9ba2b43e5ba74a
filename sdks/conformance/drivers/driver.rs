//! The Rust SDK's driver. See ../README.md.

use std::time::Duration;

use clap::Parser;
use futures::stream::{BoxStream, StreamExt};
use leasegate::cli::target::Target;
use leasegate_client::metadata::{self, Entity, UpdateError};
use leasegate_client::{
    Acquire, Change, Client, Ended, Error, Guard, Lease, Renewal, Renewals, Watch,
};
use tokio::io::{AsyncBufReadExt, BufReader, Lines, Stdin};
use tokio::sync::Mutex;

#[derive(Parser)]
struct Settings {
    #[command(flatten)]
    target: Target,
}

struct Driver {
    client: Client,
    input: Mutex<Lines<BufReader<Stdin>>>,
    guard: Option<Guard>,
    renewals: Option<Renewals>,
    watch: Option<Watch>,
    leaders: Option<BoxStream<'static, Result<Option<Lease>, Error>>>,
    entity: Option<Entity>,
}

type Answer = Result<Vec<String>, metadata::Error>;

fn number(word: &str) -> i64 {
    word.parse().unwrap()
}

fn millis(word: &str) -> Duration {
    Duration::from_millis(word.parse().unwrap())
}

fn one(value: impl ToString) -> Vec<String> {
    vec![value.to_string()]
}

/// From `NotFound("..")` to `not_found`.
fn kind(value: impl std::fmt::Debug) -> String {
    let name = format!("{value:?}");
    let letters = name.chars().take_while(char::is_ascii_alphabetic);
    let letters = letters.flat_map(|it| {
        it.is_uppercase()
            .then_some('_')
            .into_iter()
            .chain(it.to_lowercase())
    });
    letters.skip(1).collect()
}

impl Driver {
    async fn line(&self) -> Option<String> {
        self.input.lock().await.next_line().await.unwrap()
    }

    fn keep(&mut self, guard: Guard) -> Vec<String> {
        let token = guard.token();
        self.renewals = Some(guard.renewals());
        // As in the other languages, an earlier guard lives on.
        std::mem::forget(self.guard.replace(guard));
        one(token)
    }

    fn show(&mut self, entity: Entity) -> Vec<String> {
        let entity = self.entity.insert(entity);
        vec![
            entity.version.to_string(),
            String::from_utf8_lossy(&entity.body).into(),
        ]
    }

    async fn lease(&mut self, words: &[&str]) -> Answer {
        let (client, guard) = (self.client.clone(), self.guard.as_ref());
        Ok(match *words {
            ["acquire", holder, resources, ttl, wait, limit] => {
                let mut request = Acquire::all(resources.split(',')).holder(holder);
                if let Ok(limit) = limit.parse() {
                    request = request.limit(limit);
                }
                let granted = tokio::select! {
                    granted = client.acquire(request.ttl(millis(ttl)).wait(millis(wait))) => granted?,
                    _ = self.line() => return Ok(one("cancelled")),
                };
                self.keep(granted)
            }
            ["campaign", holder, resource] => self.keep(
                client
                    .election(Acquire::new(resource).holder(holder))
                    .campaign()
                    .await?,
            ),
            ["held"] => one(guard.is_some_and(Guard::is_held)),
            ["remaining"] => one(guard.unwrap().remaining().as_millis()),
            ["lost"] => one(self.ended().await.as_str()),
            ["renewal"] => one(
                match self.renewals.as_mut().unwrap().next().await.unwrap() {
                    Renewal::Ended(why) => why.as_str().into(),
                    other => kind(other),
                },
            ),
            ["protect"] => guard.unwrap().protect(std::future::pending()).await?,
            ["stop" | "release" | "abandon"] => {
                match (words[0], self.guard.take_if(|_| words[0] != "stop")) {
                    ("stop", _) => self.renewals.as_ref().unwrap().cancel(),
                    ("release", Some(guard)) => self.release(guard).await?,
                    (_, Some(guard)) => {
                        self.renewals = Some(guard.renewals());
                        guard.abandon();
                    }
                    (_, None) => {}
                }
                Vec::new()
            }
            _ => self.look(words).await?,
        })
    }

    /// A release uses the guard up, so a new stream is kept to tell how it ended.
    async fn release(&mut self, guard: Guard) -> Result<(), Error> {
        self.renewals = Some(guard.renewals());
        guard.release().await
    }

    async fn ended(&mut self) -> Ended {
        if let Some(guard) = &self.guard {
            return guard.lost().await;
        }
        match self.renewals.as_mut().unwrap().next().await {
            Some(Renewal::Ended(why)) => why,
            other => panic!("{other:?}"),
        }
    }

    async fn look(&mut self, words: &[&str]) -> Answer {
        let client = &self.client;
        Ok(match *words {
            ["check", resource, token] => one(client.check(resource, number(token)).await?.held),
            ["revoke", resource, token] => {
                one(client.revoke(resource, number(token)).await?.is_some())
            }
            ["list", prefix] => {
                let resources = client.list(prefix, 1000, None).await?.resources.into_iter();
                Vec::from_iter(resources.map(|it| {
                    let alone = it.lease.filter(|_| it.shared_count == 0);
                    let holders = Vec::from_iter(
                        it.shared_leases
                            .into_iter()
                            .chain(alone)
                            .map(|it| it.holder),
                    );
                    let waiters = Vec::from_iter(it.waiters.into_iter().map(|it| it.holder));
                    format!("{}:{}:{}", it.name, holders.join(","), waiters.join(","))
                }))
            }
            ["watch", prefix] => {
                self.watch = Some(client.watch(prefix).await?);
                Vec::new()
            }
            ["event"] => {
                let change = self.watch.as_mut().unwrap().next().await.unwrap()?;
                let resource = match &change {
                    Change::Held(it)
                    | Change::Granted(it)
                    | Change::Ended(it)
                    | Change::Revoked(it) => &it.resource,
                    Change::Queued(resource, _) | Change::Left(resource, _) => resource,
                    _ => "",
                };
                vec![kind(&change), resource.into()]
            }
            ["leaders", resource] => {
                self.leaders = Some(client.election(Acquire::new(resource)).leaders().boxed());
                Vec::new()
            }
            ["leader"] => {
                let leader = self.leaders.as_mut().unwrap().next().await.unwrap()?;
                one(leader.map_or("nobody".into(), |it| it.holder))
            }
            _ => self.entities(words).await?,
        })
    }

    async fn entities(&mut self, words: &[&str]) -> Answer {
        let (metadata, read) = (self.client.metadata(), || self.entity.as_ref().unwrap());
        let entity = match *words {
            ["create", path, body] => metadata.create(&path.parse()?, body.to_owned()).await?,
            ["get", path] => metadata.get(&path.parse()?).await?,
            ["alter", body, token] => {
                metadata
                    .with_token(number(token))
                    .alter(read(), body.to_owned())
                    .await?
            }
            ["rename", path] => metadata.rename(read(), &path.parse()?).await?,
            ["drop"] => return metadata.drop(read()).await.map(|()| Vec::new()),
            ["update", path] => {
                let change = async |entity: Entity| {
                    println!("change\t{}", String::from_utf8_lossy(&entity.body));
                    self.line().await.ok_or("no body")
                };
                match metadata.update(&path.parse()?, change).await {
                    Err(UpdateError::Metadata(error)) => return Err(error),
                    other => other.unwrap(),
                }
            }
            _ => panic!("{words:?}"),
        };
        Ok(self.show(entity))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let mut driver = Driver {
        client: Settings::parse().target.client().unwrap(),
        input: BufReader::new(tokio::io::stdin()).lines().into(),
        guard: None,
        renewals: None,
        watch: None,
        leaders: None,
        entity: None,
    };
    while let Some(line) = driver.line().await {
        if line == "cancel" {
            continue;
        }
        let words = match driver.lease(&Vec::from_iter(line.split('\t'))).await {
            Ok(values) if values == ["cancelled"] && line.starts_with("acquire") => values,
            Ok(values) => [one("ok"), values].concat(),
            Err(metadata::Error::Call(error)) => vec![kind(&error), error.to_string()],
            Err(error) => vec![kind(error.refusal().unwrap()), error.to_string()],
        };
        println!("{}", words.join("\t"));
    }
}
