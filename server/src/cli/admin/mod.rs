//! `leasegate admin`: the runbooks' commands. They go to the store itself, not to a sidecar.

#[cfg(feature = "etcd")]
mod etcd;

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::json;

use super::exit::{Exit, Failure, Outcome};
use super::output::{Output, note, table};
use super::store::StoreFlags;
use crate::access::read_token_file;
use crate::admin::{self, Directory};
use crate::lease::limits::{MAX_TTL, MIN_TTL};
use crate::store::FORMAT;
use crate::values;

/// Far beyond any real revision, and leaves room for as many again.
const HIGHEST_TOKEN: i64 = 1 << 62;

/// Look after the store: a full quota, a restore, the move to etcd, an upgrade
#[derive(clap::Args)]
pub struct Admin {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show the store's revision, which no token exceeds, its size and its format
    Status(StoreFlags),
    #[cfg(feature = "etcd")]
    Reclaim(etcd::Reclaim),
    Restore(Restore),
    #[cfg(feature = "etcd")]
    Move(etcd::Move),
    Upgrade(Upgrade),
    /// Read a token file as `serve --auth-file` would, and show its rights
    CheckTokens {
        /// The token file
        file: PathBuf,
    },
}

/// Make a store that came from a backup safe to serve. Stop every sidecar first
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  leasegate admin restore --etcd etcd-0:2379 --above 8200000 --longest-ttl 1m"
)]
struct Restore {
    /// A number that no token ever issued exceeds. Every new token will
    #[arg(long, env = "LEASEGATE_ABOVE", value_name = "N", value_parser = values::number(1..=HIGHEST_TOKEN - 1))]
    above: i64,
    /// The longest TTL that any holder uses. The command waits that long
    #[arg(long, env = "LEASEGATE_LONGEST_TTL", value_name = "DURATION", value_parser = values::duration_in(MIN_TTL..=MAX_TTL, "a TTL is from 100ms to 24h"))]
    longest_ttl: Duration,
    /// Compact etcd, for all its users, while its revision is raised
    #[arg(long, env = "LEASEGATE_COMPACT")]
    compact: bool,
    #[command(flatten)]
    store: StoreFlags,
}

/// Switch the store from format 1 to 2, keeping every lease. Update every sidecar first
#[derive(clap::Args)]
#[command(
    after_help = "There is no way back but a restore. On etcd the sidecars keep running; stop the \
                  sidecar of an embedded store.\n\nExamples:\n  leasegate admin upgrade --etcd \
                  etcd-0:2379\n  leasegate admin upgrade --data-dir leasegate-data"
)]
struct Upgrade {
    #[command(flatten)]
    store: StoreFlags,
}

impl From<admin::Error> for Failure {
    fn from(error: admin::Error) -> Self {
        match error {
            admin::Error::Refused(why) => Self::new(Exit::NO, "refused", why),
            admin::Error::Failed(why) => Self::new(Exit::UNAVAILABLE, "unknown", why),
        }
    }
}

impl Admin {
    pub async fn run(self, out: Output) -> Outcome {
        match self.command {
            Command::Status(store) => match store.named_data_dir().map_err(Failure::usage)? {
                Some(dir) => status(dir, out).await,
                #[cfg(feature = "etcd")]
                None => etcd::status(&store.etcd, out).await,
                #[cfg(not(feature = "etcd"))]
                None => Err(Failure::usage(super::store::NO_ETCD)),
            },
            #[cfg(feature = "etcd")]
            Command::Reclaim(command) => command.run(out).await,
            Command::Restore(command) => command.run(out).await,
            #[cfg(feature = "etcd")]
            Command::Move(command) => command.run(out).await,
            Command::Upgrade(command) => command.run(out).await,
            Command::CheckTokens { file } => check_tokens(&file, out),
        }
    }
}

async fn status(dir: &Path, out: Output) -> Outcome {
    let directory = Directory::open_existing(dir)?;
    let status = directory.status().await?;
    directory.bar().await?.as_deref().into_iter().for_each(note);
    let (revision, size) = (status.revision, status.size_bytes);
    let format = directory.format().await?;
    let json = json!({"revision": revision, "size_bytes": size, "format": format});
    let text = format!("revision {revision}\n{size} bytes\nformat {format}");
    out.print(&text, &json)?;
    Ok(Exit::YES)
}

impl Restore {
    async fn run(self, out: Output) -> Outcome {
        let restore = admin::Restore {
            above: self.above,
            longest_ttl: self.longest_ttl,
            compact: self.compact,
            progress: note,
        };
        let done = match self.store.named_data_dir().map_err(Failure::usage)? {
            Some(dir) => restore.embedded(dir).await?,
            #[cfg(feature = "etcd")]
            None => (restore.etcd(&etcd::connect(&self.store.etcd).await?)).await?,
            #[cfg(not(feature = "etcd"))]
            None => return Err(Failure::usage(super::store::NO_ETCD)),
        };
        let (revision, leases, format) = (done.revision, done.leases_cleared, done.format);
        let text = format!(
            "restored: {leases} leases cleared, and new tokens are above {revision}; start the sidecars, \
             on format {format}"
        );
        let json = json!({"revision": revision, "leases_cleared": leases, "format": format});
        out.print(&text, &json)?;
        Ok(Exit::YES)
    }
}

impl Upgrade {
    async fn run(self, out: Output) -> Outcome {
        let before = match self.store.named_data_dir().map_err(Failure::usage)? {
            Some(dir) => Directory::open_existing(dir)?.upgrade().await?,
            #[cfg(feature = "etcd")]
            None => etcd::connect(&self.store.etcd).await?.upgrade().await?,
            #[cfg(not(feature = "etcd"))]
            None => return Err(Failure::usage(super::store::NO_ETCD)),
        };
        let text = match before {
            FORMAT => format!("the store has format {FORMAT} already; nothing was changed"),
            _ => format!("upgraded the store from format {before} to {FORMAT}"),
        };
        let json = json!({"format": FORMAT, "upgraded": before < FORMAT});
        out.print(&text, &json)?;
        Ok(Exit::YES)
    }
}

fn check_tokens(file: &Path, out: Output) -> Outcome {
    let (mut rows, mut tokens) = (Vec::new(), Vec::new());
    for entry in read_token_file(file).map_err(Failure::usage)? {
        let grants: Vec<_> = entry.grants().collect();
        let none = grants.is_empty().then(|| ("-", "-".to_owned()));
        let each = grants.iter().cloned().chain(none);
        rows.extend(each.map(|(right, scope)| [entry.name.clone(), right.into(), scope]));
        let (limits, name) = (|| entry.quotas.limits(), &entry.name);
        rows.extend(limits().map(|(quota, limit)| {
            let shown = format!("{}={}", quota.word(), quota.show(limit));
            [name.clone(), "quota".into(), shown]
        }));
        let quotas = limits().map(|(quota, limit)| (quota.word().into(), limit.into()));
        let grants = (grants.iter()).map(|(right, scope)| json!({"right": right, "scope": scope}));
        let (grants, quotas) = (Vec::from_iter(grants), serde_json::Map::from_iter(quotas));
        tokens.push(json!({"name": name, "grants": grants, "quotas": quotas}));
    }
    let text = table(["TOKEN", "RIGHT", "SCOPE"], &rows);
    out.print(&text, &json!({ "tokens": tokens }))?;
    Ok(Exit::YES)
}
