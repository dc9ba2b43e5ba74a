//! What an export would do with each table, and what stands in its way.

use futures::future::try_join_all;
use serde::Serialize;
use serde_json::json;

use super::{home, target};
use crate::catalog::claims::CLAIMS;
use crate::catalog::databases::shown;
use crate::catalog::drops::is_doomed;
use crate::catalog::records::TableRecord;
use crate::catalog::registered::{data_paths, table_dir};
use crate::catalog::state::{decode, sibling, table_name};
use crate::catalog::warehouse::Size;
use crate::catalog::{Builtin, Result};
use crate::metadata::Entity;
use crate::paimon::Identifier;
use crate::rest::{Reply, RestError};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Item {
    id: String,
    name: String,
    path: String,
    is_dropped: bool,
    /// Where it must go, unless it is there.
    to: Option<String>,
    objects: u64,
    bytes: u64,
    /// Changes with every commit and alter.
    state: String,
    /// Why a filesystem catalog will not have it.
    left: Option<String>,
    obstacle: Option<String>,
}

impl Builtin {
    /// Without `measure` it only lists, and with it false it does not measure.
    pub(super) async fn plan(&self, after: Option<String>, measure: Option<bool>) -> Result<Reply> {
        if after.is_none() {
            self.backfill().await?;
        }
        let (claims, more) = self.root_page(CLAIMS, after.as_deref()).await?;
        let items = try_join_all(
            claims
                .iter()
                .map(|(dir, id)| self.plan_table(dir, id, measure)),
        )
        .await?;
        let next = claims.last().filter(|_| more).map(|(dir, _)| dir);
        Reply::json(&json!({"tables": Vec::from_iter(items.iter().flatten()), "next": next}))
    }

    /// `None` for a claim on some other place than a table's own directory.
    async fn plan_table(&self, dir: &str, id: &str, measure: Option<bool>) -> Result<Option<Item>> {
        let Some(table) = self.metadata.get_by_id(id).await? else {
            return Ok(None);
        };
        let record: TableRecord = decode(&table)?;
        if record.dir != dir {
            return Ok(None);
        }
        let card = self.card_of(&table).await?;
        let mut item = Item {
            id: card.id,
            name: shown(&card.database, &card.name),
            path: card.location.unwrap_or_else(|| self.warehouse.locate(dir)),
            is_dropped: table_name(&table.path).is_none(),
            ..Item::default()
        };
        if let Some(measure) = measure {
            match self.examine(&table, &record, measure, &mut item).await {
                Err(error) if error.status.is_client_error() => item.obstacle = Some(error.message),
                examined => examined?,
            }
        }
        Ok(Some(item))
    }

    async fn examine(
        &self,
        table: &Entity,
        record: &TableRecord,
        measure: bool,
        item: &mut Item,
    ) -> Result<()> {
        if is_doomed(&table.path) {
            self.dropped.notify_one();
            return Err(RestError::invalid(
                "its files are being deleted: wait for that",
            ));
        }
        let Some(to) = target(table, record)? else {
            item.left = (!item.is_dropped).then(|| "it is external, or not a Paimon table".into());
            return Ok(());
        };
        item.state = self.state_of(table, record).await?;
        if to == record.dir && record.moving_to.is_none() {
            return Ok(());
        }
        item.to = Some(self.warehouse.locate(&to));
        let rival = self
            .rival_at(&mut self.metadata.begin(), &to, &table.id)
            .await?;
        // One that is in the way is moved twice.
        let rival = rival
            .filter(|it| table_name(&it.path).is_some())
            .map(|_| &to);
        for dir in [Some(&record.dir), rival] {
            if let Some(dir) = dir.filter(|_| measure) {
                let Size { objects, bytes } = self.warehouse.cost_of_moving(dir).await?;
                (item.objects, item.bytes) = (item.objects + objects, item.bytes + bytes);
            }
        }
        Ok(())
    }

    /// Each branch's head and schema.
    pub(super) async fn state_of(&self, table: &Entity, record: &TableRecord) -> Result<String> {
        let Some(name) = table_name(&table.path) else {
            return Ok(String::new());
        };
        let mut state = Vec::new();
        for branch in record.branches.keys() {
            if record.moving_to.is_none() {
                self.make_ready(&sibling(&name, branch), &record.dir)
                    .await?;
            }
            let (head, schema) = self.newest_ids(table, branch).await?;
            state.push(format!("{head}:{schema}"));
        }
        Ok(state.join(" "))
    }

    /// Brings a branch's files up to date. Fails if a writer has its turn.
    async fn make_ready(&self, name: &Identifier, dir: &str) -> Result<()> {
        let (_, current) = self.settled_schema(name).await?;
        for (option, path) in data_paths(&Default::default(), current.schema.options()) {
            let is_within = table_dir(self.warehouse.uri(), path).is_some_and(|(it, _)| it == dir);
            if is_within && home(&name.database, &name.table)? != dir {
                let why = format!("'{option}' leads into its own directory, so it cannot move");
                return Err(RestError::invalid(why));
            }
        }
        let resource = self.settled(name).await?.entity.lease_resource();
        let lease = self.leases.check(&resource, 0).await;
        match lease.map_err(RestError::unavailable)?.current {
            Some(it) => Err(RestError::invalid(format!(
                "the writer {:?} has its turn: stop it",
                it.holder
            ))),
            None => Ok(()),
        }
    }
}
