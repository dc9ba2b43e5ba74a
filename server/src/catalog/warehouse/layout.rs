//! Where Paimon's clients look for each file.

use std::fmt::Display;

use crate::paimon::MAIN;

/// A file name may have 255 bytes, and a staged one gains a prefix and a suffix.
const MAX_NAME_BYTES: usize = 200;

/// The folder of the catalog's own files, in the warehouse and in each table.
pub const OURS: &str = "_leasegate";

/// A kind of file that has a folder of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Series {
    Snapshot,
    Schema,
    Changelog,
    Tag,
    Consumer,
}

impl Series {
    fn word(self) -> &'static str {
        match self {
            Self::Snapshot => "snapshot",
            Self::Schema => "schema",
            Self::Changelog => "changelog",
            Self::Tag => "tag",
            Self::Consumer => "consumer",
        }
    }

    pub fn name(self, id: impl Display) -> String {
        format!("{}-{id}", self.word())
    }

    /// The id or name in a file's name.
    pub(super) fn suffix(self, file: &str) -> Option<&str> {
        file.strip_prefix(self.word())?.strip_prefix('-')
    }
}

/// The directory of one branch's metadata. Main's is the table's.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BranchDir {
    key: String,
    /// For our own files. It lies outside the branch's directory, and so outlasts the branch.
    ours: String,
}

impl BranchDir {
    pub fn new(table_dir: &str, branch: &str) -> Self {
        let key = match branch {
            MAIN => table_dir.to_owned(),
            _ => format!("{table_dir}/branch/branch-{branch}"),
        };
        let ours = format!("{table_dir}/{OURS}/branch-{branch}");
        Self { key, ours }
    }

    pub fn key(&self) -> &str {
        &self.key
    }

    /// The branch that a folder in a table's `branch` is for.
    pub fn name_in(folder: &str) -> Option<&str> {
        folder.strip_prefix("branch-")
    }

    /// The folder that records which files the branch has discarded.
    pub fn discarded(&self) -> String {
        format!("{}/discarded", self.ours)
    }

    /// The folder of the files that are not part of the branch's history.
    pub fn set_aside(&self) -> String {
        format!("{}/set-aside", self.ours)
    }

    pub fn folder(&self, series: Series) -> String {
        format!("{}/{}", self.key, series.word())
    }

    pub fn file(&self, series: Series, id: impl Display) -> String {
        format!("{}/{}", self.folder(series), series.name(id))
    }

    /// A hint that saves readers a listing.
    pub fn latest(&self, series: Series) -> String {
        format!("{}/LATEST", self.folder(series))
    }

    pub fn earliest(&self, series: Series) -> String {
        format!("{}/EARLIEST", self.folder(series))
    }
}

pub fn database_dir(database: &str) -> String {
    format!("{}.db", plain(database))
}

/// The names are only a help to people. `unique` keeps a table apart from one that had its name.
pub fn table_dir(database: &str, table: &str, unique: u64) -> String {
    format!("{}/{}-{unique:016x}", database_dir(database), plain(table))
}

/// The table's name in a directory's, if that has the form that [`table_dir`] gives it.
pub fn made_for(dir: &str) -> Option<&str> {
    let (name, unique) = dir.rsplit('/').next()?.rsplit_once('-')?;
    (unique.len() == 16 && unique.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(name)
}

/// Whether every client finds this directory at the URI that the catalog gives it. pypaimon cuts a
/// path at `#` and `?`, and decodes `%XX` in it.
pub fn survives_as_uri(dir: &str) -> bool {
    let is_encoded = percent_encoding::percent_decode_str(dir).count() < dir.len();
    !is_encoded && !dir.contains(['#', '?'])
}

fn plain(name: &str) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
    name.chars().take(64).map(safe).collect()
}

/// Clients put the name of a branch or tag in a path as it is, so it cannot be escaped.
pub fn check_file_name(name: &str) -> Result<(), &'static str> {
    if name.trim().is_empty() {
        Err("it is blank")
    } else if name.len() > MAX_NAME_BYTES {
        Err("it is longer than 200 bytes")
    } else if name.contains(|c: char| c.is_control() || "/\\#?".contains(c)) {
        Err("it names a file, so it cannot hold `/`, `\\`, `#`, `?` or a control character")
    } else {
        Ok(())
    }
}
