//! A rolling update: the new instance of a service waits, and takes over when the old one stops.
//!
//! Start `leasegate serve`, then: `cargo run --example publisher`

use std::convert::Infallible;
use std::error::Error;
use std::sync::Mutex;
use std::time::Duration;

use futures::StreamExt;
use leasegate_client::commit::Outcome;
use leasegate_client::publisher::Publisher;
use leasegate_client::{Acquire, Client};

/// Stands for the store that is published to. It keeps the token of each batch.
#[derive(Default)]
struct Log(Mutex<Vec<i64>>);

impl Log {
    /// The fence and the write are one step, so a paused holder cannot follow its successor.
    fn append(&self, token: i64) -> Outcome<usize, Infallible> {
        let mut batches = self.0.lock().unwrap();
        if batches.last().is_some_and(|newest| token < *newest) {
            return Outcome::Fenced;
        }
        batches.push(token);
        Outcome::Published(batches.len())
    }
}

async fn instance(name: &str, publisher: Publisher, log: &Log) -> Result<(), Box<dyn Error>> {
    let report = publisher
        .states()
        .for_each(async |state| println!("{name} is {state}"));
    let work = async {
        let mut published = 0;
        while published < 3 {
            // This fails only if the publisher has given up for good.
            publisher.held().await?;
            match publisher
                .publish(async |permit| log.append(permit.token()))
                .await
            {
                Ok(batch) => {
                    println!("{name} published batch {batch}");
                    published += 1;
                }
                Err(error) => println!("{name}: {error}"),
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        publisher.stop().await;
        Ok(())
    };
    tokio::join!(report, work).1
}

/// Returns the token of each batch.
pub async fn run(client: Client) -> Result<Vec<i64>, Box<dyn Error>> {
    let start = |name| {
        Publisher::start(
            client.clone(),
            Acquire::new("examples/publisher").holder(name),
        )
    };
    let log = Log::default();
    let old = start("old");
    old.held().await?;
    tokio::try_join!(
        instance("old", old, &log),
        instance("new", start("new"), &log)
    )?;
    Ok(log.0.into_inner()?)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let endpoints = std::env::var("LEASEGATE_ENDPOINT").unwrap_or("127.0.0.1:7420".into());
    let tokens = run(Client::connect(&endpoints).await?).await?;
    println!("the batches have the tokens {tokens:?}");
    Ok(())
}
