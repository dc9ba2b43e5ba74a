//! A table's read structure, with each branch pinned. No I/O.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::name::MAIN;
use super::{Error, TableName};

const SNAPSHOT_ID: &str = "scan.snapshot-id";
const VERSION: &str = "scan.version";
const CHAIN_ENABLED: &str = "chain-table.enabled";
const FALLBACK_BRANCH: &str = "scan.fallback-branch";
const PRIMARY_BRANCH: &str = "scan.primary-branch";
const SNAPSHOT_BRANCH: &str = "scan.fallback-snapshot-branch";
const DELTA_BRANCH: &str = "scan.fallback-delta-branch";

/// Reader options that would change which branches are read.
const STRUCTURAL: [&str; 6] = [
    "branch",
    CHAIN_ENABLED,
    FALLBACK_BRANCH,
    PRIMARY_BRANCH,
    SNAPSHOT_BRANCH,
    DELTA_BRANCH,
];

/// Reader options that name a snapshot. Paimon allows one at a time.
const SELECTORS: [&str; 6] = [
    SNAPSHOT_ID,
    "scan.tag-name",
    VERSION,
    "scan.timestamp",
    "scan.timestamp-millis",
    "scan.watermark",
];

/// Which branches a read of a table takes in, and in what roles.
///
/// It is exhaustive on purpose: a reader with a catch-all arm could skip a branch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
pub enum Layout<B> {
    /// One branch has all the data.
    Single {
        /// That branch.
        branch: B,
    },
    /// A partition is read from `preferred` if it is there, and else from `fallback`.
    Fallback {
        /// Main, or the branch that `scan.primary-branch` names.
        preferred: B,
        /// The branch that `scan.fallback-branch` names, or main.
        fallback: B,
    },
    /// A partition is read from `main` if it is there, and else from the group.
    Chain {
        /// The main branch.
        main: B,
        /// The two branches that are read together.
        group: ChainGroup<B>,
    },
}

/// A partition is read from `snapshot`, or else is its latest earlier partition merged with the
/// `delta` partitions since. This is not a fallback pair, and no pair can hold it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ChainGroup<B> {
    /// The branch of full partitions.
    pub snapshot: B,
    /// The branch of changes.
    pub delta: B,
}

impl<B> Layout<B> {
    /// Turns each branch into something else and keeps its role. This is the one traversal: every
    /// change to a view goes through it, so none can drop a branch or reshape the chain group.
    pub fn try_map<'a, C, E>(
        &'a self,
        mut f: impl FnMut(&'a B) -> Result<C, E>,
    ) -> Result<Layout<C>, E> {
        Ok(match self {
            Self::Single { branch } => Layout::Single { branch: f(branch)? },
            Self::Fallback {
                preferred,
                fallback,
            } => Layout::Fallback {
                preferred: f(preferred)?,
                fallback: f(fallback)?,
            },
            Self::Chain { main, group } => Layout::Chain {
                main: f(main)?,
                group: ChainGroup {
                    snapshot: f(&group.snapshot)?,
                    delta: f(&group.delta)?,
                },
            },
        })
    }

    /// [`try_map`](Self::try_map), for a function that cannot fail.
    pub fn map<'a, C>(&'a self, mut f: impl FnMut(&'a B) -> C) -> Layout<C> {
        let Ok(layout) = self.try_map(|branch| Ok::<_, std::convert::Infallible>(f(branch)));
        layout
    }
}

impl Layout<TableName> {
    /// The layout that a Paimon reader derives from a table's options.
    pub(super) fn of(name: &TableName, options: &BTreeMap<String, String>) -> Result<Self, Error> {
        if name.branch().is_some() {
            return Ok(Self::Single {
                branch: name.clone(),
            });
        }
        let branch = |key: &str| {
            let value = options.get(key).filter(|value| !value.trim().is_empty());
            value.map(|value| name.on_branch(value)).transpose()
        };
        let main = name.clone();
        if options
            .get(CHAIN_ENABLED)
            .is_some_and(|on| on.eq_ignore_ascii_case("true"))
        {
            return match (branch(SNAPSHOT_BRANCH)?, branch(DELTA_BRANCH)?) {
                (Some(snapshot), Some(delta)) => Ok(Self::Chain {
                    main,
                    group: ChainGroup { snapshot, delta },
                }),
                // Paimon would read main alone, which may be a part of the data.
                _ => Err(Error::Misconfigured(format!(
                    "{name} has {CHAIN_ENABLED} but not both {SNAPSHOT_BRANCH} and {DELTA_BRANCH}; \
                     set them, or ask for a branch by name"
                ))),
            };
        }
        Ok(match (branch(FALLBACK_BRANCH)?, branch(PRIMARY_BRANCH)?) {
            (Some(fallback), _) => Self::Fallback {
                preferred: main,
                fallback,
            },
            (None, Some(preferred)) => Self::Fallback {
                preferred,
                fallback: main,
            },
            (None, None) => Self::Single { branch: main },
        })
    }
}

/// A branch's published head.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Head {
    /// The snapshot's id. Ids are used again after a rollback.
    pub id: i64,
    /// The snapshot's uuid, which older writers leave out.
    pub uuid: Option<String>,
}

/// One branch of a view, and how to read it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Branch {
    pub(super) name: TableName,
    pub(super) head: Option<Head>,
    /// Has exactly one of `SELECTORS` if the branch has a head, and is empty if not.
    options: BTreeMap<String, String>,
}

impl Branch {
    pub(super) fn pinned(name: TableName, head: Option<Head>) -> Self {
        // Main has one spelling, so that equal views compare equal.
        let name = if name.object() == name.table() {
            name.without_branch()
        } else {
            name
        };
        let options = head
            .iter()
            .map(|head| (SNAPSHOT_ID.to_owned(), head.id.to_string()))
            .collect();
        Self {
            name,
            head,
            options,
        }
    }

    /// The branch's name.
    pub fn name(&self) -> &str {
        self.name.branch().unwrap_or(MAIN)
    }

    /// What to load from the catalog: `d.t` or `d.t$branch_b`.
    pub fn identifier(&self) -> String {
        self.name.to_string()
    }

    /// The head that was published when the view was pinned; `None` if the branch was empty.
    pub fn head(&self) -> Option<&Head> {
        self.head.as_ref()
    }

    /// The snapshot to read: the head, or one that the reader named by id. `None` if the branch
    /// is empty, or if the reader named a snapshot by tag or time.
    pub fn snapshot_id(&self) -> Option<i64> {
        self.options.get(SNAPSHOT_ID)?.parse().ok()
    }

    /// The options to read this branch with. `None` means that it is empty and must not be read:
    /// Paimon has no option for "nothing", and without one it would read whatever is newest.
    pub fn options(&self) -> Option<&BTreeMap<String, String>> {
        self.head.as_ref().map(|_| &self.options)
    }

    pub(super) fn with_option(&self, key: &str, value: &str) -> Result<Self, Error> {
        if STRUCTURAL.contains(&key) {
            return Err(Error::Invalid(format!(
                "the reader option {key} would change which branches are read"
            )));
        }
        let mut branch = self.clone();
        if SELECTORS.contains(&key) {
            self.check_published(key, value)?;
            branch
                .options
                .retain(|key, _| !SELECTORS.contains(&key.as_str()));
        }
        if self.head.is_some() {
            branch.options.insert(key.to_owned(), value.to_owned());
        }
        Ok(branch)
    }

    /// Readers find a named snapshot in storage, where a file past the head may never have been published.
    fn check_published(&self, key: &str, value: &str) -> Result<(), Error> {
        let Some(head) = &self.head else {
            return Err(Error::NotFound(format!(
                "{} is empty, so {key}={value} names nothing",
                self.name
            )));
        };
        let id = value.parse::<i64>();
        // A version that is a number is taken as a snapshot id. `scan.tag-name` can name any tag.
        if key != SNAPSHOT_ID && (key != VERSION || id.is_err()) {
            return Ok(());
        }
        match id {
            Ok(id) if id > head.id => Err(Error::NotFound(format!(
                "{} has not published snapshot {id}: its head is {}",
                self.name, head.id
            ))),
            Ok(1..) => Ok(()),
            _ => Err(Error::Invalid(format!(
                "{key} must be 1 or more, not {value:?}"
            ))),
        }
    }
}

/// A table's read structure, with each branch pinned to what it had published at one moment.
///
/// Get one from [`Catalog::pin`](super::Catalog::pin). It serialises to the JSON that
/// `leasegate pin --json` prints, and reads back from it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct View {
    pub(super) table: TableName,
    pub(super) table_id: Option<String>,
    pub(super) layout: Layout<Branch>,
}

impl View {
    /// The table, without any branch.
    pub fn table(&self) -> &TableName {
        &self.table
    }

    /// The table's id, if the catalog gives one.
    pub fn table_id(&self) -> Option<&str> {
        self.table_id.as_deref()
    }

    /// The branches in their roles.
    pub fn layout(&self) -> &Layout<Branch> {
        &self.layout
    }

    /// The one branch, for a reader that can scan only one. It fails rather than give part of the data.
    pub fn single(&self) -> Result<&Branch, Error> {
        let option = match &self.layout {
            Layout::Single { branch } => return Ok(branch),
            Layout::Fallback { preferred, .. } if preferred.name() == MAIN => FALLBACK_BRANCH,
            Layout::Fallback { .. } => PRIMARY_BRANCH,
            Layout::Chain { .. } => CHAIN_ENABLED,
        };
        Err(Error::NotSingleBranch {
            table: self.table.to_string(),
            option,
        })
    }

    /// Adds a reader option to every branch. One that names a snapshot, such as `scan.snapshot-id`
    /// or `scan.tag-name`, outranks the pin of the table's own branch and leaves the others pinned:
    /// ids and tags mean nothing on another branch.
    pub fn with_option(&self, key: &str, value: &str) -> Result<Self, Error> {
        if SELECTORS.contains(&key) {
            let own = self.single().map_or(MAIN, Branch::name);
            return self.with_branch_option(own, key, value);
        }
        self.try_map(|branch| branch.with_option(key, value))
    }

    /// Adds several reader options, of which at most one may name a snapshot.
    pub fn with_options(
        &self,
        options: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<Self, Error> {
        let mut selector = None;
        options
            .into_iter()
            .try_fold(self.clone(), |view, (key, value)| {
                let key = key.as_ref();
                if SELECTORS.contains(&key)
                    && let Some(earlier) = selector.replace(key.to_owned())
                {
                    return Err(Error::Invalid(format!(
                        "{earlier} and {key} both name a snapshot; give one"
                    )));
                }
                view.with_option(key, value.as_ref())
            })
    }

    /// Adds a reader option to one branch. One that names a snapshot outranks that branch's pin.
    pub fn with_branch_option(&self, name: &str, key: &str, value: &str) -> Result<Self, Error> {
        let mut found = false;
        let view = self.try_map(|branch| {
            if branch.name() != name {
                return Ok(branch.clone());
            }
            found = true;
            branch.with_option(key, value)
        })?;
        if !found {
            return Err(Error::NotFound(format!(
                "the view of {} has no branch {name:?}",
                self.table
            )));
        }
        Ok(view)
    }

    /// Reads the table's own branch at this snapshot instead of its head.
    pub fn at_snapshot(&self, id: i64) -> Result<Self, Error> {
        self.with_option(SNAPSHOT_ID, &id.to_string())
    }

    /// Reads one branch at this snapshot instead of its head.
    pub fn at_branch_snapshot(&self, branch: &str, id: i64) -> Result<Self, Error> {
        self.with_branch_option(branch, SNAPSHOT_ID, &id.to_string())
    }

    fn try_map(&self, f: impl FnMut(&Branch) -> Result<Branch, Error>) -> Result<Self, Error> {
        Ok(Self {
            table: self.table.clone(),
            table_id: self.table_id.clone(),
            layout: self.layout.try_map(f)?,
        })
    }
}
