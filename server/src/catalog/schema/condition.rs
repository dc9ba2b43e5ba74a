//! The conditions of the rule tables: their syntax, their truth for a table, and their wording.

use std::fmt;

use super::rulebook;
use super::validate::Table;
use super::value::double;

/// All of its clauses must hold.
#[derive(Default)]
pub struct Condition(pub Vec<Clause>);

/// One of its terms must be as its flag says.
pub struct Clause(Vec<(bool, Term)>);

enum Term {
    Keyed,
    Partitioned,
    /// The primary key lacks a partition key.
    CrossPartition,
    BlobFiles,
    /// A column is, or if `deep` holds, one of the types.
    Column {
        types: &'static str,
        deep: bool,
    },
    AtMostOne(Vec<&'static str>),
    Set(&'static str),
    /// Some value of the option is, or if not `among` is not, one of the values.
    Value {
        key: &'static str,
        values: &'static str,
        among: bool,
    },
    Above(&'static str, &'static str),
    AtMost(&'static str, &'static str),
}

impl Condition {
    pub fn parse(text: &'static str) -> Self {
        let term = |text: &'static str| match text.trim().strip_prefix('!') {
            Some(negated) => (false, Term::parse(negated)),
            None => (true, Term::parse(text.trim())),
        };
        let clauses = text.split('&').filter(|it| !it.trim().is_empty());
        let clauses = clauses.map(|it| Clause(it.split(" or ").map(term).collect()));
        Self(clauses.collect())
    }

    pub fn holds(&self, table: &Table) -> bool {
        self.0.iter().all(|clause| clause.holds(table))
    }

    /// The refusal of a table that meets this condition, but not `need`.
    pub fn refusal(&self, need: &Clause) -> String {
        let causes: Vec<_> = self.0.iter().map(Clause::to_string).collect();
        match causes.join(" and ") {
            causes if causes.is_empty() => format!("a table needs {need}"),
            causes => format!("a table with {causes} needs {need}"),
        }
    }
}

impl Clause {
    pub fn holds(&self, table: &Table) -> bool {
        let is_met = |(wanted, term): &(bool, Term)| term.holds(table) == *wanted;
        self.0.iter().any(is_met)
    }

    /// The options that it depends on.
    pub fn keys(&self) -> impl Iterator<Item = &'static str> {
        self.0.iter().flat_map(|(_, term)| match term {
            Term::AtMostOne(keys) => keys.clone(),
            Term::Set(key) | Term::Value { key, .. } | Term::Above(key, _) => vec![*key],
            Term::AtMost(low, high) => vec![*low, *high],
            _ => Vec::new(),
        })
    }
}

impl Term {
    fn parse(text: &'static str) -> Self {
        if let Some(fact) = text.strip_prefix('@') {
            return match fact.split_once(':').unwrap_or((fact, "")) {
                ("keyed", "") => Self::Keyed,
                ("partitioned", "") => Self::Partitioned,
                ("cross-partition", "") => Self::CrossPartition,
                ("blob-files", "") => Self::BlobFiles,
                ("column", types) => Self::Column { types, deep: false },
                ("has", types) => Self::Column { types, deep: true },
                ("one", keys) => Self::AtMostOne(keys.split(',').collect()),
                _ => panic!("unknown fact {text:?}"),
            };
        }
        if let Some((low, high)) = text.split_once("<=") {
            Self::AtMost(low, high)
        } else if let Some((key, bound)) = text.split_once('>') {
            Self::Above(key, bound)
        } else if let Some((key, values)) = text.split_once('=') {
            let (key, among) = key.strip_suffix('!').map_or((key, true), |it| (it, false));
            Self::Value { key, values, among }
        } else {
            Self::Set(text)
        }
    }

    fn holds(&self, table: &Table) -> bool {
        let definition = table.definition;
        let (primary, partition) = (&definition.primary_keys, &definition.partition_keys);
        let number = |operand| double(operand).or_else(|| double(table.values(operand).first()?));
        let compare = |low, high| number(low).zip(number(high));
        match self {
            Self::Keyed => !primary.is_empty(),
            Self::Partitioned => !partition.is_empty(),
            Self::CrossPartition => {
                !primary.is_empty() && !partition.iter().all(|key| table.is_key(key))
            }
            Self::BlobFiles => definition.fields.iter().any(|it| table.is_in_blob_file(it)),
            Self::Column { types, deep } => definition.fields.iter().any(|field| match deep {
                true => field.ty.any(&|part| part.is(types)),
                false => field.ty.is(types),
            }),
            Self::AtMostOne(keys) => keys.iter().filter(|key| table.is_set(key)).count() <= 1,
            Self::Set(key) => table.is_set(key),
            Self::Value { key, values, among } => table.values(key).iter().any(|value| {
                // Java reads "+2" and "02" as 2.
                let is_same = |it: &str| {
                    it.eq_ignore_ascii_case(value)
                        || it.parse::<i64>().is_ok_and(|it| value.parse() == Ok(it))
                };
                values.split('|').any(is_same) == *among
            }),
            Self::Above(key, bound) => compare(*key, *bound).is_some_and(|(a, b)| a > b),
            Self::AtMost(low, high) => compare(*low, *high).is_some_and(|(a, b)| a <= b),
        }
    }
}

impl fmt::Display for Clause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = self.0.iter().map(|(wanted, term)| match term.to_string() {
            text if *wanted => text,
            text => format!("no {}", text.strip_prefix("a ").unwrap_or(&text)),
        });
        f.write_str(&shown.collect::<Vec<_>>().join(", or "))
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let either = |list: &str| list.replace('|', " or ");
        let operand = |text: &str| match rulebook::find(text).map(|it| it.default) {
            Some(Some(default)) => format!("'{text}' ({default} unless set)"),
            Some(None) => format!("'{text}'"),
            None => text.to_owned(),
        };
        match self {
            Self::Keyed => f.write_str("a primary key"),
            Self::Partitioned => f.write_str("a partition key"),
            Self::CrossPartition => f.write_str("a partition key outside its primary key"),
            Self::BlobFiles => f.write_str("a column in blob files"),
            Self::Column { types, .. } => write!(f, "a column of type {}", either(types)),
            Self::AtMostOne(keys) => write!(f, "at most one of '{}'", keys.join("', '")),
            Self::Set(key) => write!(f, "'{key}'"),
            Self::Value { key, values, among } => {
                let relation = if *among { "set to" } else { "other than" };
                write!(f, "'{key}' {relation} {}", either(values))
            }
            Self::Above(key, bound) => write!(f, "'{key}' above {bound}"),
            Self::AtMost(low, high) => {
                write!(f, "{} to be at most {}", operand(low), operand(high))
            }
        }
    }
}
