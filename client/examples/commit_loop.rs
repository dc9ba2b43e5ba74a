//! A slow writer commits beside four fast ones, because its retry holds the lease.
//!
//! Start `leasegate serve`, then: `cargo run --example commit_loop`

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use futures::future::try_join_all;
use leasegate_client::commit::{Attempt, Commit, Committer, Leased, Outcome, Policy};
use leasegate_client::{Acquire, Client};

/// Appends a line to a table that is a directory of files named `snapshot-N`.
struct Append<'a> {
    table: &'a Path,
    writer: &'a str,
    work: Duration,
}

struct Draft {
    file: PathBuf,
    id: u64,
}

fn snapshot(table: &Path, id: u64) -> PathBuf {
    table.join(format!("snapshot-{id}"))
}

impl Commit for Append<'_> {
    type Head = (u64, String);
    type Prepared = Draft;
    type Output = u64;
    type Error = io::Error;

    async fn read_head(&mut self) -> io::Result<(u64, String)> {
        let mut id = 0;
        while snapshot(self.table, id + 1).try_exists()? {
            id += 1;
        }
        Ok((id, fs::read_to_string(snapshot(self.table, id))?))
    }

    async fn prepare(&mut self, (id, rows): (u64, String), _: &Attempt) -> io::Result<Draft> {
        tokio::time::sleep(self.work).await;
        let file = self.table.join(format!("draft-{}", self.writer));
        fs::write(&file, format!("{rows}{}\n", self.writer))?;
        Ok(Draft { file, id: id + 1 })
    }

    // A link is never made over an existing file, so a writer on an old head is refused.
    async fn publish(&mut self, draft: &Draft, _: &Attempt) -> Outcome<u64, io::Error> {
        match fs::hard_link(&draft.file, snapshot(self.table, draft.id)) {
            Ok(()) => {
                _ = fs::remove_file(&draft.file);
                Outcome::Published(draft.id)
            }
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Outcome::Conflict,
            Err(error) => Outcome::Unknown(error),
        }
    }

    async fn clean_up(&mut self, draft: Draft) {
        _ = fs::remove_file(draft.file);
    }
}

/// Returns the rows of the last snapshot.
pub async fn run(client: Client, table: &Path) -> Result<String, Box<dyn std::error::Error>> {
    fs::write(snapshot(table, 0), "")?;
    let write = async |writer: &str, policy, work, commits| {
        let request = Acquire::new("examples/commit-loop").holder(writer);
        let committer = Committer::new(Leased::new(client.clone(), request), policy);
        for _ in 0..commits {
            let done = committer
                .run(&mut Append {
                    table,
                    writer,
                    work,
                })
                .await?;
            println!(
                "{writer} published snapshot {} on attempt {}",
                done.output, done.attempts
            );
        }
        Ok::<_, Box<dyn std::error::Error>>(())
    };
    let fast =
        ["a", "b", "c", "d"].map(|name| write(name, Policy::Always, Duration::from_millis(20), 5));
    let slow = write("slow", Policy::OnRetry, Duration::from_millis(200), 1);
    tokio::try_join!(try_join_all(fast), slow)?;
    Ok(fs::read_to_string(snapshot(table, 21))?)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let endpoints = env::var("LEASEGATE_ENDPOINT").unwrap_or("127.0.0.1:7420".into());
    let client = Client::connect(&endpoints).await?;
    let table = env::temp_dir().join(format!("leasegate-example-{}", client.fresh_id()));
    fs::create_dir(&table)?;
    let rows = run(client, &table).await;
    fs::remove_dir_all(&table)?;
    println!("the table has {} rows", rows?.lines().count());
    Ok(())
}
