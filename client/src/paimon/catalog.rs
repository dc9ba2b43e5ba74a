//! The calls of Paimon's REST protocol that committing, pinning and mending need.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::http::{self, Config, Failure, Http};
use super::{Error, Head, TableName};
use crate::commit::Outcome;

/// A client of any Paimon REST catalog. Clones share their connections.
#[derive(Clone, Debug)]
pub struct Catalog {
    http: Http,
}

/// A table, or one branch of it, as the catalog described it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Table {
    /// Its name.
    pub name: TableName,
    /// Its id, which a table of the same name created later does not share.
    pub id: Option<String>,
    /// Where its files are.
    pub path: Option<String>,
    /// The id of its current schema.
    pub schema_id: Option<i64>,
    /// Its options.
    pub options: BTreeMap<String, String>,
}

/// A published snapshot.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Snapshot {
    /// What identifies it.
    pub head: Head,
    /// All of it, as its writer sent it.
    pub json: Value,
}

/// Servers may send null for a map, or for one of its values.
type Options = Option<BTreeMap<String, Option<String>>>;

fn present(options: Options) -> impl Iterator<Item = (String, String)> {
    options
        .into_iter()
        .flatten()
        .filter_map(|(key, value)| Some((key, value?)))
}

impl Catalog {
    /// Reads the catalog's configuration. Takes a URL or a [`Config`].
    pub async fn connect(config: impl Into<Config>) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Reply {
            defaults: Options,
            overrides: Options,
        }
        let config = config.into();
        let mut http = Http::new(&config)?;
        let path = match &config.warehouse {
            // Paimon's clients encode it twice, so servers decode it twice.
            Some(warehouse) => format!(
                "config?warehouse={}",
                http::encode(&http::encode(warehouse))
            ),
            None => "config".to_owned(),
        };
        let reply: Reply = http.get(&path).await?;

        // Overrides beat our own settings, which beat defaults.
        let mut prefix = None;
        let defaults = present(reply.defaults).map(|option| (option, false));
        for ((key, value), overrides) in
            defaults.chain(present(reply.overrides).map(|option| (option, true)))
        {
            match key.strip_prefix("header.") {
                Some(name) if overrides || !http.has_header(name) => {
                    http.set_header(name, &value)
                        .map_err(|error| Error::Protocol(error.to_string()))?;
                }
                None if key == "prefix" => prefix = Some(value),
                _ => {}
            }
        }
        let prefix =
            prefix.ok_or_else(|| Error::Protocol("its configuration has no prefix".into()))?;
        http.descend(&prefix);
        Ok(Self { http })
    }

    /// Loads a table, or one branch of it.
    pub async fn table(&self, name: &TableName) -> Result<Table, Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Reply {
            id: Option<String>,
            path: Option<String>,
            schema_id: Option<i64>,
            schema: Schema,
        }
        #[derive(Deserialize)]
        struct Schema {
            options: Options,
        }
        let Reply {
            id,
            path,
            schema_id,
            schema,
        } = self.http.get(&table_path(name)).await?;
        Ok(Table {
            name: name.clone(),
            id,
            path,
            schema_id,
            options: present(schema.options).collect(),
        })
    }

    /// Sets an option of a table, or of one branch of it. `None` removes the option.
    ///
    /// Unlike an engine's `ALTER TABLE`, this works on a table that Paimon cannot load.
    pub async fn set_option(
        &self,
        name: &TableName,
        key: &str,
        value: Option<&str>,
    ) -> Result<(), Error> {
        let change = match value {
            Some(value) => json!({"action": "setOption", "key": key, "value": value}),
            None => json!({"action": "removeOption", "key": key}),
        };
        let request = json!({"changes": [change]});
        self.http.post(&table_path(name), &request).await?;
        Ok(())
    }

    /// The branch's published head, or `None` if it is empty.
    pub async fn head(&self, name: &TableName) -> Result<Option<Snapshot>, Error> {
        #[derive(Deserialize)]
        struct Reply {
            snapshot: Option<WithStatistics>,
        }
        #[derive(Deserialize)]
        struct WithStatistics {
            snapshot: Value,
        }
        let json = match self
            .http
            .get(&format!("{}/snapshot", table_path(name)))
            .await
        {
            Ok(Reply {
                snapshot: Some(found),
            }) => found.snapshot,
            Ok(Reply { snapshot: None }) => return Ok(None),
            Err(failure) if failure.missing.as_deref() == Some("SNAPSHOT") => return Ok(None),
            Err(failure) => return Err(failure.error),
        };
        match Head::deserialize(&json) {
            Ok(head) if head.id >= 1 => Ok(Some(Snapshot { head, json })),
            _ => Err(Error::Protocol(format!(
                "the head of {name} has no valid id or uuid"
            ))),
        }
    }

    /// Publishes `snapshot` on top of `base`, once. The result is what the commit loop's
    /// [`publish`](crate::commit::Commit::publish) returns.
    ///
    /// `snapshot` and each of `statistics` are in Paimon's JSON form. Under a commit lease, the
    /// snapshot's `commitUser` must be the lease's.
    pub async fn commit(
        &self,
        table: &Table,
        base: Option<&Head>,
        snapshot: &Value,
        statistics: &[Value],
    ) -> Outcome<(), Error> {
        #[derive(Deserialize)]
        struct Reply {
            success: bool,
        }
        let request = json!({
            "tableId": table.id,
            "baseSnapshotUuid": base.and_then(|base| base.uuid.as_deref()),
            "snapshot": snapshot,
            "statistics": statistics,
        });
        let reply = self.post(&table.name, "commit", &request).await;
        match reply
            .and_then(|body| http::parse(&body))
            .map_err(Error::from)
        {
            Ok(Reply { success: true }) => Outcome::Published(()),
            Ok(Reply { success: false }) => Outcome::Conflict,
            Err(error @ (Error::Unknown(_) | Error::Protocol(_))) => Outcome::Unknown(error),
            Err(error) => Outcome::Failed(error),
        }
    }

    pub(super) async fn post(
        &self,
        name: &TableName,
        call: &str,
        body: &Value,
    ) -> Result<Vec<u8>, Failure> {
        self.http
            .post(&format!("{}/{call}", table_path(name)), body)
            .await
    }
}

impl Catalog {
    /// A call to a sidecar's own routes, for the `leasegate` command. It is a GET without a body.
    #[doc(hidden)]
    pub async fn call_leasegate(&self, call: &str, body: Option<&Value>) -> Result<Value, Error> {
        let path = format!("leasegate/{call}");
        Ok(match body {
            Some(body) => http::parse(&self.http.post(&path, body).await?)?,
            None => self.http.get(&path).await?,
        })
    }
}

fn table_path(name: &TableName) -> String {
    format!(
        "databases/{}/tables/{}",
        http::encode(name.database()),
        http::encode(&name.object())
    )
}
