//! `leasegate meta`: reads and writes the entity tree.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, Engine};
use leasegate_client::metadata::{Bytes, Entity, Error, List, Metadata, Page, Path, Refusal};
use serde_json::{Value, json};

use super::exit::{Exit, Failure, Outcome};
use super::output::{Output, escape, table};
use super::target::Target;
use crate::metadata::MAX_BODY;

/// Read and write versioned entities
///
/// A PATH is KIND:NAME/KIND:NAME, as in catalog:lake/table:orders. A backslash makes the next
/// character literal.
#[derive(clap::Args)]
pub struct Meta {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add an entity, unless its name is taken
    Create(New),
    /// Add an entity, or replace its body whatever its version
    Import {
        #[command(flatten)]
        new: New,
        /// Refuse unless the entity exists and has this id
        #[arg(long, env = "LEASEGATE_ENTITY_ID")]
        id: Option<String>,
        /// The token of the entity's lease; needs --id
        #[arg(long, env = "LEASEGATE_TOKEN", requires = "id", value_parser = crate::values::integer)]
        token: Option<i64>,
    },
    /// Show an entity
    Get {
        path: Path,
        /// Write only the body, byte for byte
        #[arg(long, env = "LEASEGATE_RAW")]
        raw: bool,
    },
    /// List an entity's children, or with no PATH the top level
    List {
        path: Option<Path>,
        /// Only children of this kind
        #[arg(long, env = "LEASEGATE_KIND")]
        kind: Option<String>,
        /// Only names that start with this
        #[arg(long, env = "LEASEGATE_NAME_PREFIX", requires = "kind")]
        name_prefix: Option<String>,
    },
    /// List the versions of an entity that are still kept, newest first
    History { path: Path },
    /// Replace an entity's body
    #[command(group = clap::ArgGroup::new("content").args(["body", "body_file"]).required(true))]
    Alter {
        #[command(flatten)]
        existing: Existing,
        #[command(flatten)]
        body: Body,
    },
    /// Rename or move an entity, with all below it
    Rename {
        #[command(flatten)]
        existing: Existing,
        /// The whole new path
        to: Path,
    },
    /// Remove an entity
    Drop {
        #[command(flatten)]
        existing: Existing,
        /// Remove all below it, too
        #[arg(long, env = "LEASEGATE_CASCADE")]
        cascade: bool,
    },
}

#[derive(clap::Args)]
struct New {
    path: Path,
    #[command(flatten)]
    body: Body,
    /// Add missing ancestors, with empty bodies
    #[arg(long, env = "LEASEGATE_PARENTS")]
    parents: bool,
    /// Names this write, so that running it again gets the first answer
    #[arg(long, env = "LEASEGATE_REQUEST_ID")]
    request_id: Option<String>,
}

#[derive(clap::Args)]
struct Existing {
    path: Path,
    /// Refuse unless the entity has this id [default: the one it has now]
    #[arg(long, env = "LEASEGATE_ENTITY_ID")]
    id: Option<String>,
    /// Refuse unless the entity is at this version [default: the one it has now]
    #[arg(long, env = "LEASEGATE_ENTITY_VERSION", value_parser = crate::values::integer)]
    version: Option<i64>,
    /// The token of the entity's lease; needs --id
    #[arg(long, env = "LEASEGATE_TOKEN", requires = "id", value_parser = crate::values::integer)]
    token: Option<i64>,
    /// Names this write, so that running it again gets the first answer
    #[arg(long, env = "LEASEGATE_REQUEST_ID", requires_all = ["id", "version"])]
    request_id: Option<String>,
}

#[derive(clap::Args)]
#[group(id = "body_source", multiple = false)]
struct Body {
    /// The body, as text
    #[arg(long, env = "LEASEGATE_BODY", hide_env_values = true)]
    body: Option<String>,
    /// Read the body from this file, or with - from standard input
    #[arg(long, env = "LEASEGATE_BODY_FILE", value_name = "FILE")]
    body_file: Option<PathBuf>,
}

impl Meta {
    pub async fn run(self, out: Output) -> Outcome {
        let tree = self.target.client()?.metadata();
        let entity = match self.action {
            Action::Create(new) => {
                new.writer(&tree)
                    .create(&new.path, new.body.read()?)
                    .await?
            }
            Action::Import { new, id, token } => {
                let writer = new.writer(&tree).with_token(token.unwrap_or(0));
                let read = Entity::reference(new.path, id.unwrap_or_default(), 0);
                match read.id.is_empty() {
                    true => writer.import(&read.path, new.body.read()?).await?,
                    false => writer.import_over(&read, new.body.read()?).await?,
                }
            }
            Action::Get { path, raw: false } => tree.get(&path).await?,
            Action::Get { path, raw: true } => return write_raw(&tree.get(&path).await?.body),
            Action::List {
                path,
                kind,
                name_prefix,
            } => {
                let list = List::new(&path.unwrap_or_default())
                    .kind(kind.unwrap_or_default())
                    .name_prefix(name_prefix.unwrap_or_default())
                    .page_size(1000);
                let list = if out.json {
                    list
                } else {
                    list.without_bodies()
                };
                let page = async |next: String| tree.list(&list.clone().page(next)).await;
                return print_pages(out, page).await;
            }
            Action::History { path } => {
                let page = async |next: String| tree.history(&path, Some(&next)).await;
                return print_pages(out, page).await;
            }
            Action::Alter { existing, body } => {
                let body = body.read()?;
                let (writer, read) = existing.prepare(&tree).await?;
                writer.alter(&read, body).await?
            }
            Action::Rename { existing, to } => {
                let (writer, read) = existing.prepare(&tree).await?;
                writer.rename(&read, &to).await?
            }
            Action::Drop { existing, cascade } => {
                let (writer, read) = existing.prepare(&tree).await?;
                match cascade {
                    true => writer.drop_cascade(&read).await?,
                    false => writer.drop(&read).await?,
                }
                let path = read.path.to_string();
                let json = json!({"dropped": true, "path": path, "id": read.id});
                out.print(&format!("dropped {}", escape(&path)), &json)?;
                return Ok(Exit::YES);
            }
        };
        out.print(&to_text(&entity), &to_json(&entity))?;
        Ok(Exit::YES)
    }
}

impl New {
    fn writer(&self, tree: &Metadata) -> Metadata {
        let writer = tree.with_request_id(self.request_id.clone().unwrap_or_default());
        if self.parents {
            writer.with_parents()
        } else {
            writer
        }
    }
}

impl Existing {
    async fn prepare(self, tree: &Metadata) -> Result<(Metadata, Entity), Error> {
        let (id, version) = match (self.id, self.version) {
            (Some(id), Some(version)) => (id, version),
            (id, version) => {
                let now = tree.get(&self.path).await?;
                (id.unwrap_or(now.id), version.unwrap_or(now.version))
            }
        };
        let writer = tree.with_token(self.token.unwrap_or(0));
        let writer = writer.with_request_id(self.request_id.unwrap_or_default());
        Ok((writer, Entity::reference(self.path, id, version)))
    }
}

impl Body {
    fn read(self) -> Result<Bytes, Failure> {
        let Some(file) = self.body_file else {
            return Ok(self.body.unwrap_or_default().into());
        };
        let name = file.display();
        let unreadable = |error| Failure::usage(format!("cannot read {name}: {error}"));
        let source: Box<dyn Read> = match file.to_str() {
            Some("-") => Box::new(io::stdin()),
            _ => Box::new(File::open(&file).map_err(unreadable)?),
        };
        let mut body = Vec::new();
        let mut source = source.take(MAX_BODY as u64 + 1);
        if source.read_to_end(&mut body).map_err(unreadable)? > MAX_BODY {
            return Err(Failure::usage(format!(
                "the body in {name} is over the limit of 1 MiB"
            )));
        }
        Ok(body.into())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let kind = match error {
            Error::Call(error) => return error.into(),
            Error::Refused(Refusal::Conflict, _) => "conflict",
            Error::Refused(Refusal::NotFound, _) => "not_found",
            Error::Refused(Refusal::AlreadyExists, _) => "already_exists",
            Error::Refused(Refusal::NotEmpty, _) => "not_empty",
            Error::Refused(Refusal::LeaseHeld, _) => "lease_held",
            Error::Refused(Refusal::LeaseLost, _) => "lease_lost",
            _ => "refused",
        };
        Self::new(Exit::NO, kind, error)
    }
}

fn write_raw(body: &[u8]) -> Outcome {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(body).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Failure::unavailable(
            format!("cannot write the body: {error}"),
        )),
        _ => Ok(Exit::YES),
    }
}

async fn print_pages(out: Output, fetch: impl AsyncFn(String) -> Result<Page, Error>) -> Outcome {
    let mut next = Some(String::new());
    let mut rows = Vec::new();
    while let Some(token) = next {
        let page = fetch(token).await?;
        for entity in page.entities {
            if !out.json {
                let (version, updated) = (entity.version.to_string(), time(entity.updated_at));
                rows.push([entity.path.to_string(), version, updated, entity.id]);
            } else if !out.print("", &to_json(&entity))? {
                return Ok(Exit::YES);
            }
        }
        next = page.next;
    }
    if !out.json {
        out.print(
            &table(["PATH", "VERSION", "UPDATED", "ID"], &rows),
            &Value::Null,
        )?;
    }
    Ok(Exit::YES)
}

fn to_text(entity: &Entity) -> String {
    let body = match str::from_utf8(&entity.body) {
        Ok(text) => escape(text),
        Err(_) => format!(
            "({} bytes that are not text; see get --raw)",
            entity.body.len()
        ),
    };
    format!(
        "path     {}\nid       {}\nversion  {}\nlease    {}\nupdated  {}\nbody     {body}",
        escape(&entity.path.to_string()),
        escape(&entity.id),
        entity.version,
        escape(&entity.lease_resource),
        time(entity.updated_at),
    )
}

fn to_json(entity: &Entity) -> Value {
    let mut json = json!({
        "path": entity.path.to_string(),
        "id": entity.id,
        "version": entity.version,
        "parent_id": entity.parent_id,
        "lease_resource": entity.lease_resource,
        "created_at": time(entity.created_at),
        "updated_at": time(entity.updated_at),
    });
    match str::from_utf8(&entity.body) {
        Ok(text) => json["body"] = text.into(),
        Err(_) => json["body_base64"] = BASE64_STANDARD.encode(&entity.body).into(),
    }
    json
}

fn time(time: Option<SystemTime>) -> String {
    let known = time.filter(|time| *time >= SystemTime::UNIX_EPOCH);
    known.map_or_else(String::new, |time| {
        humantime::format_rfc3339_millis(time).to_string()
    })
}
