//! Finds heads that held at one moment, with a protocol that reads one branch at a time.

use std::collections::BTreeMap;

use futures::future::try_join_all;

use super::{Branch, Catalog, Error, Layout, Snapshot, TableName, View};

const MAX_ROUNDS: usize = 50;

/// Each branch's head, by its name in the catalog. The whole snapshot, because ids are used again
/// after a rollback and older writers send no uuid.
type Heads = BTreeMap<String, Option<Snapshot>>;

impl Catalog {
    /// Pins every branch that a read of this table takes in to its own published head. It takes no
    /// lease and delays no writer. A branch that is asked for by name gives a plain view.
    pub async fn pin(&self, name: &TableName) -> Result<View, Error> {
        let mut structure = self.structure(name).await?;
        let mut busiest = 0;
        for _ in 0..MAX_ROUNDS {
            // One branch is read between two reads of all the others. If those agree, every head
            // held at the moment of that one read, however fast that one branch moves.
            let mut others = Vec::new();
            structure.1.map(|branch| others.push(branch.clone()));
            let all = others.clone();
            let middle = others.remove(busiest % all.len());
            let before = self.heads(&others).await?;
            let mut heads = self.heads(&[middle]).await?;
            heads.extend(self.heads(&others).await?);

            let moved = |branch: &TableName| {
                let key = branch.object();
                before
                    .get(&key)
                    .is_some_and(|head| heads.get(&key) != Some(head))
            };
            if let Some(index) = all.iter().position(moved) {
                busiest = index;
                continue;
            }
            // The table may have been altered, or replaced by another of its name.
            let earlier = std::mem::replace(&mut structure, self.structure(name).await?);
            if earlier != structure {
                continue;
            }
            // Some servers answer "no snapshot" for a branch that does not exist.
            let empty = all
                .iter()
                .filter(|branch| *branch != name && heads[&branch.object()].is_none());
            try_join_all(empty.map(|branch| self.table(branch))).await?;

            let (table_id, layout) = structure;
            let layout = layout.map(|branch| {
                let snapshot = heads[&branch.object()].as_ref();
                Branch::pinned(branch.clone(), snapshot.map(|it| it.head.clone()))
            });
            return Ok(View {
                table: name.without_branch(),
                table_id,
                layout,
            });
        }
        Err(Error::Unsettled(name.to_string()))
    }

    async fn structure(
        &self,
        name: &TableName,
    ) -> Result<(Option<String>, Layout<TableName>), Error> {
        let table = self.table(name).await?;
        Ok((table.id, Layout::of(name, &table.options)?))
    }

    async fn heads(&self, branches: &[TableName]) -> Result<Heads, Error> {
        let reads = branches
            .iter()
            .map(|branch| async { Ok::<_, Error>((branch.object(), self.head(branch).await?)) });
        Ok(try_join_all(reads).await?.into_iter().collect())
    }
}
