//! The written form of a [`View`]. Outside programs read it, so fields may be added but not changed.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Branch, Error, Head, Layout, TableName, View};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct WrittenView {
    version: u32,
    database: String,
    table: String,
    table_id: Option<String>,
    view: Layout<WrittenBranch>,
}

#[derive(Serialize, Deserialize)]
struct WrittenBranch {
    name: String,
    identifier: String,
    // Required though nullable: a missing head must not read as an empty branch.
    #[serde(deserialize_with = "Option::deserialize")]
    head: Option<Head>,
    snapshot_id: Option<i64>,
    options: Option<BTreeMap<String, String>>,
}

impl Serialize for View {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        WrittenView {
            version: VERSION,
            database: self.table.database().to_owned(),
            table: self.table.table().to_owned(),
            table_id: self.table_id.clone(),
            view: self.layout.map(|branch| WrittenBranch {
                name: branch.name().to_owned(),
                identifier: branch.identifier(),
                head: branch.head.clone(),
                snapshot_id: branch.snapshot_id(),
                options: branch.options().cloned(),
            }),
        }
        .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for View {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        WrittenView::deserialize(deserializer)?
            .read()
            .map_err(serde::de::Error::custom)
    }
}

impl WrittenView {
    fn read(self) -> Result<View, Error> {
        if self.version != VERSION {
            return Err(Error::Invalid(format!(
                "the view has version {}; this SDK reads {VERSION}",
                self.version
            )));
        }
        let table = TableName::new(self.database, self.table)?;
        let layout = self.view.try_map(|branch| branch.read(&table))?;
        Ok(View {
            table,
            table_id: self.table_id,
            layout,
        })
    }
}

impl WrittenBranch {
    /// Pins the branch again and reapplies its options, so a view that is read obeys the same rules
    /// as one that is made.
    fn read(&self, table: &TableName) -> Result<Branch, Error> {
        let mut branch = Branch::pinned(table.on_branch(&self.name)?, self.head.clone());
        for (key, value) in self.options.iter().flatten() {
            branch = branch.with_option(key, value)?;
        }
        let read = (branch.identifier(), branch.snapshot_id(), branch.options());
        if read
            != (
                self.identifier.clone(),
                self.snapshot_id,
                self.options.as_ref(),
            )
        {
            return Err(Error::Invalid(format!(
                "the fields of branch {:?} contradict each other",
                self.name
            )));
        }
        Ok(branch)
    }
}
