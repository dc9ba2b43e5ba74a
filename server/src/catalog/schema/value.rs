//! The kinds of value that an option may have, read as Java reads them.

use std::collections::BTreeSet;

use super::rulebook::Family;
use super::validate::Table;
use super::{fits, literal, options};

#[derive(Default)]
pub enum Kind {
    #[default]
    Any,
    /// Its test, and what a refusal calls it.
    Plain(fn(&str) -> bool, &'static str),
    Choice {
        values: &'static str,
        exact_case: bool,
    },
    Format,
    /// `LEVEL:VALUE,...`
    Levels(Box<Kind>),
    /// With the types that they may have.
    Columns(List, &'static str),
    PartitionKey,
    LastPartitionKeys,
}

/// Paimon splits its lists of columns in several ways.
#[derive(Clone, Copy, PartialEq)]
pub enum List {
    One,
    Loose,
    Distinct,
    Untrimmed,
}

impl Kind {
    pub fn parse(text: &'static str) -> Self {
        let plain = Self::Plain;
        match text.split_once(':').unwrap_or((text, "any")) {
            ("any", _) => Self::Any,
            ("boolean", _) => plain(|it| fits!(it, "(?i)true|false"), "true or false"),
            ("int", _) => plain(|it| it.parse::<i32>().is_ok(), "a whole number below 2^31"),
            ("long", _) => plain(|it| it.parse::<i64>().is_ok(), "a whole number"),
            ("count", _) => plain(is_count, "a positive whole number"),
            ("number", _) => plain(|it| double(it).is_some(), "a number"),
            ("duration", _) => plain(is_duration, "a whole number and a unit, like 90 s or 2 h"),
            ("size", _) => plain(is_size, "a whole number and a unit, like 128 mb"),
            ("timestamp", _) => plain(literal::is_timestamp, "like 2024-01-31 23:00:00"),
            ("range", _) => plain(|it| fits!(it, "[^,]*,[^,]+,*"), "like START,END"),
            ("uri", _) => plain(|it| fits!(it, "|[^:/]+:.*"), "a URI, like file:///data"),
            ("json", _) => plain(
                |it| serde_json::from_str::<serde_json::Value>(it).is_ok(),
                "JSON",
            ),
            ("weights", _) => plain(
                |it| options::names(it).all(is_count),
                "a list of positive whole numbers",
            ),
            ("stats-mode", _) => plain(
                |it| fits!(it, r"(?i)none|counts|full|truncate\(0*[1-9][0-9]{0,8}\)"),
                "none, counts, full or truncate(LENGTH)",
            ),
            ("format", _) => Self::Format,
            ("levels", inner) => Self::Levels(Box::new(Self::parse(inner))),
            ("column", types) => Self::Columns(List::One, types),
            ("columns", types) => Self::Columns(List::Loose, types),
            ("distinct-columns", types) => Self::Columns(List::Distinct, types),
            ("exact-columns", types) => Self::Columns(List::Untrimmed, types),
            ("partition-key", _) => Self::PartitionKey,
            ("last-partition-keys", _) => Self::LastPartitionKeys,
            ("exactly", values) => Self::Choice {
                values,
                exact_case: true,
            },
            (values, _) if values.contains('|') => Self::Choice {
                values,
                exact_case: false,
            },
            _ => panic!("unknown kind of value {text:?}"),
        }
    }

    /// An error goes on from "the option 'KEY'".
    pub fn check(&self, value: &str, table: &Table) -> Result<(), String> {
        let must_be = |holds: bool, what: &str| match holds {
            true => Ok(()),
            false => Err(format!("must be {what}, not {value:?}")),
        };
        let partition = &table.definition.partition_keys;
        match self {
            Self::Any => Ok(()),
            Self::Plain(test, what) => must_be(test(value), what),
            Self::Choice { values, exact_case } => {
                let is_it = |it: &str| it == value || !exact_case && it.eq_ignore_ascii_case(value);
                let what = format!("one of {}", values.replace('|', ", "));
                must_be(values.split('|').any(is_it), &what)
            }
            Self::Format => match Family::Format.types(value, table.plugins) {
                Ok(_) => Ok(()),
                Err(known) => must_be(false, &known),
            },
            Self::Levels(kind) => match levels(value) {
                Some(values) => values.iter().try_for_each(|it| kind.check(it, table)),
                None => must_be(false, "like LEVEL:VALUE,LEVEL:VALUE, each level once"),
            },
            Self::Columns(list, types) => columns(value, *list, types, table),
            Self::PartitionKey => must_be(
                value.is_empty() || partition.iter().any(|key| key == value),
                "a partition key",
            ),
            Self::LastPartitionKeys => {
                let keys: Vec<_> = options::names(value).map(str::to_owned).collect();
                must_be(partition.ends_with(&keys), "the last partition keys")
            }
        }
    }
}

fn columns(value: &str, list: List, types: &str, table: &Table) -> Result<(), String> {
    let items = value.trim_end_matches(',').split(',');
    let names: Vec<_> = match list {
        List::One => vec![value],
        List::Loose => options::names(value).collect(),
        List::Distinct => items.map(str::trim).collect(),
        List::Untrimmed if value.trim().is_empty() => Vec::new(),
        List::Untrimmed => items.collect(),
    };
    let mut seen = BTreeSet::new();
    for name in names {
        let Some(field) = table.columns.get(name) else {
            return Err(format!("needs the column {name:?}"));
        };
        if !field.ty.is(types) {
            return Err(format!(
                "cannot name column {name:?}, of type {}",
                field.ty.outline()
            ));
        }
        if !seen.insert(name) && list == List::Distinct {
            return Err(format!("names {name:?} twice"));
        }
    }
    Ok(())
}

/// The values of a well-formed `LEVEL:VALUE,...`.
pub fn levels(text: &str) -> Option<Vec<&str>> {
    fn unquoted(text: &str) -> &str {
        let text = text.trim();
        let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
        inside('\'').or_else(|| inside('"')).unwrap_or(text)
    }
    let mut seen = BTreeSet::new();
    let entries = options::names(text).map(|entry| {
        let (level, value) = unquoted(entry).split_once(':')?;
        let is_new = seen.insert(level.trim().parse::<i32>().ok()?);
        (is_new && !value.contains(':') && !value.trim().is_empty()).then(|| unquoted(value))
    });
    entries.collect()
}

/// What `Double.parseDouble` reads, but for hexadecimal.
pub fn double(text: &str) -> Option<f64> {
    let text = text.trim();
    if fits!(text, "[+-]?(NaN|Infinity)") {
        return text.parse().ok();
    }
    let digits = text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text);
    digits.parse().ok().filter(|_| literal::is_decimal(digits))
}

fn is_count(text: &str) -> bool {
    text.parse::<i32>().is_ok_and(|count| count > 0)
}

/// A whole number, and its unit in lower case.
fn measure(text: &str) -> Option<(i64, String)> {
    let text = text.trim();
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let number = text[..text.len() - unit.len()].parse().ok()?;
    Some((number, unit.trim().to_lowercase()))
}

fn is_duration(text: &str) -> bool {
    measure(text).is_some_and(|(_, unit)| {
        fits!(
            &unit,
            "|d|h|m|min|s|ms|µs|ns|(day|hour|minute|sec|second|(milli|micro|nano)(second)?)s?"
        )
    })
}

fn is_size(text: &str) -> bool {
    measure(text).is_some_and(|(number, unit)| {
        let bits = match unit.as_str() {
            "" | "b" | "bytes" => 0,
            "k" | "kb" | "kibibytes" => 10,
            "m" | "mb" | "mebibytes" => 20,
            "g" | "gb" | "gibibytes" => 30,
            "t" | "tb" | "tebibytes" => 40,
            _ => return false,
        };
        number.checked_mul(1 << bits).is_some()
    })
}
