//! Makes an entity's card from what the store has.

use super::{Card, VERSION, kind_of};
use crate::catalog::drops::{is_doomed, is_dropped_itself};
use crate::catalog::error::corrupt;
use crate::catalog::records::{DatabaseRecord, Dropped, TableRecord};
use crate::catalog::state::{BRANCH, DATABASE, TABLE, decode, millis};
use crate::catalog::{Builtin, Result};
use crate::metadata::Entity;

impl Builtin {
    pub(in crate::catalog) async fn card_of(&self, entity: &Entity) -> Result<Card> {
        let json = |body: &[u8]| serde_json::from_slice(body).map_err(|e| corrupt(&entity.path, e));
        let mut card = Card {
            version: VERSION,
            kind: kind_of(entity).into(),
            id: entity.id.clone(),
            name: entity.path.name().into(),
            created_millis: millis(entity.created),
            created_by: self.creator(entity).await?,
            is_purged: is_doomed(&entity.path),
            ..Card::default()
        };
        if is_dropped_itself(&entity.path) {
            // A sidecar that knows only format 1 leaves no record of its drop.
            let dropped = self.last_drop(entity).await?;
            card.dropped = dropped.map(|it| Dropped {
                is_rebuilt: false,
                ..it
            });
            if let Some(dropped) = &card.dropped {
                card.name = (dropped.table.clone()).unwrap_or_else(|| dropped.database.clone());
                card.database = (dropped.table.iter().map(|_| &*dropped.database)).collect();
            }
        } else if card.kind != DATABASE {
            card.database_id = entity.parent_id().into();
            card.database = self.name_of_parent(entity).await?;
        }
        match kind_of(entity) {
            DATABASE => card.options = decode::<DatabaseRecord>(entity)?.options,
            TABLE => {
                let record: TableRecord = decode(entity)?;
                if let Some(registration) = record.registration {
                    card.definition = Some(json(&registration.schema)?);
                    card.location = registration.location;
                }
                (card.stamp, card.moving_to) = (record.stamp, record.moving_to);
                card.has_moved = record.has_moved;
                let mut branches = self.children(&entity.path, BRANCH);
                while let Some(branch) = branches.next().await? {
                    (card.branches).insert(branch.path.name().into(), branch.id.clone());
                }
            }
            _ => card.definition = Some(json(&entity.body)?),
        }
        Ok(card)
    }

    async fn name_of_parent(&self, entity: &Entity) -> Result<String> {
        let parent = entity.path.parent();
        if is_dropped_itself(&parent)
            && let Some(database) = self.metadata.get_by_id(entity.parent_id()).await?
            && let Some(dropped) = self.last_drop(&database).await?
        {
            return Ok(dropped.database);
        }
        Ok(parent.name().into())
    }
}
