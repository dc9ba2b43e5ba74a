//! Nine writers add to one counter. Each takes the entity's lease only after it has been overtaken.
//!
//! Start `leasegate serve`, then: `cargo run --example metadata`

use std::cell::Cell;
use std::env;
use std::error::Error;
use std::time::Duration;

use futures::future::try_join_all;
use leasegate_client::Client;
use leasegate_client::metadata::{Entity, Metadata, Path, Refusal};

/// Returns the number of attempts that it took.
async fn add_one(tree: &Metadata, counter: &Path, work: Duration) -> Result<u32, Box<dyn Error>> {
    let attempts = Cell::new(0);
    let change = |read: Entity| {
        attempts.set(attempts.get() + 1);
        async move {
            tokio::time::sleep(work).await;
            let count = String::from_utf8_lossy(&read.body).parse::<u64>();
            count.map(|count| (count + 1).to_string())
        }
    };
    tree.update(counter, change).await?;
    Ok(attempts.get())
}

/// Returns the counter's last value.
pub async fn run(client: Client) -> Result<Entity, Box<dyn Error>> {
    let tree = client.metadata();

    let run = Path::root().child("example", client.fresh_id());
    let counter = run.child("counter", "orders");
    let first = tree.with_parents().create(&counter, "0").await?;

    let work = [300, 1, 1, 1, 1, 1, 1, 1, 1].map(Duration::from_millis);
    let attempts = try_join_all(work.map(|work| add_one(&tree, &counter, work))).await?;
    println!("the slow writer succeeded on attempt {}", attempts[0]);
    let now = tree.get(&counter).await?;
    println!(
        "the counter is {} at version {}",
        now.body.escape_ascii(),
        now.version
    );

    // A write that is based on an old version is refused.
    match tree.alter(&first, "100").await {
        Err(error) if error.refusal() == Some(Refusal::Conflict) => println!("refused: {error}"),
        other => return Err(format!("expected a conflict, got {other:?}").into()),
    }

    tree.drop_cascade(&tree.get(&run).await?).await?;
    Ok(now)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let endpoints = env::var("LEASEGATE_ENDPOINT").unwrap_or("127.0.0.1:7420".into());
    run(Client::connect(&endpoints).await?).await.map(drop)
}
