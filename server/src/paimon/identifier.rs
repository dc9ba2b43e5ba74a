//! The name of a table, or of one of its branches.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::rest::RestError;

/// The branch that a bare table name means.
pub const MAIN: &str = "main";

/// A table and one of its branches. The names are users' text: they may hold `/` or be `..`.
///
/// In JSON it is `{"database":"d","object":"t$branch_b"}`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "Wire", into = "Wire")]
pub struct Identifier {
    pub database: String,
    pub table: String,
    /// `None` for main, however it was spelt.
    pub branch: Option<String>,
}

impl Identifier {
    /// Reads an object name: `t` or `t$branch_b`. A system table such as `t$snapshots` is refused.
    pub fn parse(database: &str, object: &str) -> Result<Self, RestError> {
        let bad = |why| RestError::invalid(format!("bad table name {database}.{object}: {why}"));
        let (table, branch) = match object.split_once('$') {
            None => (object, None),
            Some((table, rest)) => match rest.strip_prefix("branch_") {
                Some(branch) if !branch.contains('$') => (table, Some(branch)),
                _ => return Err(bad("`$` may only introduce a branch, as in t$branch_b")),
            },
        };
        if database.is_empty() || table.is_empty() || branch == Some("") {
            return Err(bad("a part of it is empty"));
        }
        Ok(Self {
            database: database.to_owned(),
            table: table.to_owned(),
            // Paimon itself ignores the case of `main`.
            branch: branch
                .filter(|b| !b.eq_ignore_ascii_case(MAIN))
                .map(str::to_owned),
        })
    }

    pub fn branch_or_main(&self) -> &str {
        self.branch.as_deref().unwrap_or(MAIN)
    }

    /// `t`, or `t$branch_b`.
    pub fn object(&self) -> String {
        match &self.branch {
            None => self.table.clone(),
            Some(branch) => format!("{}$branch_{branch}", self.table),
        }
    }
}

impl fmt::Display for Identifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.object())
    }
}

#[derive(Serialize, Deserialize)]
struct Wire {
    database: String,
    object: String,
}

impl TryFrom<Wire> for Identifier {
    type Error = RestError;

    fn try_from(wire: Wire) -> Result<Self, RestError> {
        Self::parse(&wire.database, &wire.object)
    }
}

impl From<Identifier> for Wire {
    fn from(name: Identifier) -> Self {
        Self {
            object: name.object(),
            database: name.database,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_main_is_the_bare_table() {
        for object in ["t", "t$branch_main", "t$branch_MAIN"] {
            assert_eq!(Identifier::parse("d", object).unwrap().to_string(), "d.t");
        }
        assert_eq!(
            Identifier::parse("d", "t$branch_b")
                .unwrap()
                .branch_or_main(),
            "b"
        );
    }

    #[test]
    fn system_tables_and_empty_parts_are_refused() {
        for object in [
            "",
            "$branch_b",
            "t$",
            "t$branch_",
            "t$snapshots",
            "t$branch_b$files",
        ] {
            assert!(Identifier::parse("d", object).is_err(), "{object}");
        }
    }
}
