//! The name of one branch of one table.

use std::fmt;
use std::str::FromStr;

use super::Error;

/// The branch that a bare table name means.
pub(super) const MAIN: &str = "main";
const BRANCH_MARK: &str = "$branch_";

/// A table, or a branch of it that was asked for by name. Written `d.t` or `d.t$branch_b`.
/// As in SQL, a part may stand in backticks, and then hold a dot.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TableName {
    database: String,
    table: String,
    branch: Option<String>,
}

impl TableName {
    /// Names a table.
    pub fn new(database: impl Into<String>, table: impl Into<String>) -> Result<Self, Error> {
        let name = Self {
            database: database.into(),
            table: table.into(),
            branch: None,
        };
        check_segment("database", &name.database)?;
        check_segment("table", &name.table)?;
        if name.table.contains('$') {
            return Err(Error::Invalid(format!(
                "{:?} is not a data table: its name has a '$'",
                name.table
            )));
        }
        Ok(name)
    }

    /// Names one branch of this table.
    pub fn on_branch(&self, branch: impl Into<String>) -> Result<Self, Error> {
        let branch = branch.into();
        if branch.trim().is_empty() || branch.contains('$') {
            return Err(Error::Invalid(format!(
                "{branch:?} is not a branch name: it is blank or has a '$'"
            )));
        }
        Ok(Self {
            branch: Some(branch),
            ..self.clone()
        })
    }

    /// The database.
    pub fn database(&self) -> &str {
        &self.database
    }

    /// The table, without any branch.
    pub fn table(&self) -> &str {
        &self.table
    }

    /// The branch, if one was asked for by name.
    pub fn branch(&self) -> Option<&str> {
        self.branch.as_deref()
    }

    pub(super) fn without_branch(&self) -> Self {
        Self {
            branch: None,
            ..self.clone()
        }
    }

    /// The name as the catalog takes it: the table's, with any branch but main appended.
    pub(super) fn object(&self) -> String {
        match self.branch() {
            Some(branch) if !branch.eq_ignore_ascii_case(MAIN) => {
                format!("{}{BRANCH_MARK}{branch}", self.table)
            }
            _ => self.table.clone(),
        }
    }
}

/// URLs give `.` and `..` a meaning of their own, escaped or not.
fn check_segment(what: &str, name: &str) -> Result<(), Error> {
    match name {
        "" | "." | ".." => Err(Error::Invalid(format!("{name:?} cannot name a {what}"))),
        _ => Ok(()),
    }
}

/// Splits `DATABASE` or `DATABASE.TABLE` at its first dot outside backticks. For the `leasegate` command.
#[doc(hidden)]
pub fn split_name(text: &str) -> Option<(String, Option<String>)> {
    /// What stands in backticks at the start, where two stand for one, and what follows it.
    fn quoted(text: &str) -> Option<(String, &str)> {
        let (mut name, mut rest) = (String::new(), text.strip_prefix('`')?);
        loop {
            let (part, after) = rest.split_once('`')?;
            name.push_str(part);
            let Some(more) = after.strip_prefix('`') else {
                return Some((name, after));
            };
            name.push('`');
            rest = more;
        }
    }
    let (database, table) = match (quoted(text), text.split_once('.')) {
        (Some((database, "")), _) => (database, None),
        (Some((database, rest)), _) => (database, Some(rest.strip_prefix('.')?)),
        (None, Some((database, table))) => (database.into(), Some(table)),
        (None, None) => (text.into(), None),
    };
    let table = table.map(|table| match quoted(table) {
        Some((name, rest)) if rest.is_empty() || rest.starts_with('$') => name + rest,
        _ => table.into(),
    });
    Some((database, table))
}

impl FromStr for TableName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let Some((database, Some(object))) = split_name(text) else {
            return Err(Error::Invalid(format!(
                "{text:?} is not of the form DATABASE.TABLE"
            )));
        };
        match object.split_once(BRANCH_MARK) {
            Some((table, branch)) => Self::new(database, table)?.on_branch(branch),
            None => Self::new(database, object),
        }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.object())
    }
}
