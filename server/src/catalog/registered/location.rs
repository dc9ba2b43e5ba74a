//! Where a location that a user gave lies, compared with the warehouse. Nothing here does I/O.

use crate::catalog::Result;
use crate::catalog::schema::Options;
use crate::catalog::warehouse::made_for;
use crate::rest::RestError;

const MAX_BYTES: usize = 1024;

/// Options that send a table's files elsewhere. Each is a list.
const DATA_PATHS: [&str; 2] = ["data-file.external-paths", "global-index.external-path"];

#[derive(Debug, PartialEq, Eq)]
enum Area {
    Outside,
    /// In the warehouse, at this key, where the catalog deletes nothing.
    Free(String),
    /// In this directory of a table, which a drop deletes.
    Table(String),
    /// It holds the directories of tables, or the catalog's own files.
    Shared,
}

/// The file system or bucket, and then the names of the path, as Paimon's clients resolve them.
fn steps(uri: &str) -> Option<Vec<String>> {
    let (scheme, rest) = match uri.starts_with('/') {
        true => ("file", uri),
        false => uri.split_once(':')?,
    };
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "+-.".contains(c);
    if scheme.is_empty() || !scheme.chars().all(is_plain) || !rest.starts_with('/') {
        return None;
    }
    let (host, path) = match rest.strip_prefix("//") {
        Some(rest) => rest.split_once('/').unwrap_or((rest, "")),
        None => ("", rest),
    };
    let mut steps = vec![match scheme.to_ascii_lowercase().as_str() {
        "file" => "file".to_owned(),
        "s3a" | "s3n" => format!("s3://{host}"),
        "abfss" => format!("abfs://{host}"),
        scheme => format!("{scheme}://{host}"),
    }];
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => steps.truncate((steps.len() - 1).max(1)),
            _ => steps.push(name.to_owned()),
        }
    }
    Some(steps)
}

/// `None` unless the location is absolute.
fn area(warehouse: &str, location: &str) -> Option<Area> {
    let (warehouse, location) = (steps(warehouse)?, steps(location)?);
    if warehouse.starts_with(&location) {
        return Some(Area::Shared);
    }
    Some(match location.strip_prefix(&warehouse[..]) {
        None => Area::Outside,
        Some([first, ..]) if first.starts_with("_leasegate") => Area::Shared,
        Some([database]) if database.ends_with(".db") => Area::Shared,
        // By its form alone, so that it also holds for tables that are dropped or yet to be made.
        Some([database, table, ..]) if database.ends_with(".db") && made_for(table).is_some() => {
            Area::Table(format!("{database}/{table}"))
        }
        Some(names) => Area::Free(names.join("/")),
    })
}

/// Refuses a location at which this table and one that the catalog manages could harm each other.
pub fn check(warehouse: &str, location: &str) -> Result<()> {
    let why = match area(warehouse, location) {
        _ if location.len() > MAX_BYTES => "it is longer than 1,024 bytes",
        _ if location.contains(char::is_control) => "it holds a control character",
        None => "it is neither an absolute path nor a URI such as s3://bucket/table",
        Some(Area::Shared) => "the files of other tables, or of the catalog, lie below it",
        Some(Area::Table(_)) => {
            "it is in a directory of the kind that the catalog makes for its tables; \
             to copy a table's definition, leave out its 'path'"
        }
        Some(Area::Outside | Area::Free(_)) => return Ok(()),
    };
    let shown: String = location.chars().take(200).collect();
    Err(RestError::invalid(format!(
        "{shown:?} cannot be a table's 'path': {why}"
    )))
}

/// An external table's key, if it lies in the warehouse.
pub fn key(warehouse: &str, location: &str) -> Option<String> {
    match area(warehouse, location)? {
        Area::Free(key) => Some(key),
        _ => None,
    }
}

/// The directory of a database's table that a location is or lies in, and whether it is that one.
pub fn table_dir(warehouse: &str, location: &str) -> Option<(String, bool)> {
    match steps(location)?.strip_prefix(&steps(warehouse)?[..])? {
        [database, table, rest @ ..] if database.ends_with(".db") => {
            Some((format!("{database}/{table}"), rest.is_empty()))
        }
        _ => None,
    }
}

/// Each place to which `after` sends a table's files and `before` did not, with its option.
pub fn data_paths<'a>(before: &Options, after: &'a Options) -> Vec<(&'static str, &'a str)> {
    let paths = |option| {
        let changed = (after.get(option)).filter(|now| before.get(option) != Some(now));
        let paths = changed.into_iter().flat_map(|list| list.split(','));
        paths.map(move |path| (option, path.trim()))
    };
    DATA_PATHS.into_iter().flat_map(paths).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const TABLE: &str = "d.db/t-0123456789abcdef";

    #[test]
    fn every_spelling_of_a_place_is_that_place() {
        let on_disk = ["/w", "file:/w", "FILE:///w/", "file://localhost/x/../w/."];
        let on_s3 = ["s3://b/w", "s3a://b//w", "s3n://b/../w"];
        for (warehouse, spellings) in [("file:///w", &on_disk[..]), ("s3://b/w", &on_s3)] {
            for root in spellings {
                let at = |tail: &str| area(warehouse, &format!("{root}/{tail}")).unwrap();
                for shared in ["", "..", "d.db", "x/..", "_leasegate-warehouse"] {
                    assert_eq!(at(shared), Area::Shared, "{root}/{shared}");
                }
                assert_eq!(at(TABLE), Area::Table(TABLE.into()));
                assert_eq!(at(&format!("{TABLE}/a/b")), Area::Table(TABLE.into()));
                assert_eq!(at("d.db/t"), Area::Free("d.db/t".into()));
                assert_eq!(at("../w2"), Area::Outside);
            }
        }
        assert_eq!(area("s3://b/w", "s3://c/w"), Some(Area::Outside));
        assert_eq!(area("s3://b/w", "/w"), Some(Area::Outside));
    }

    #[test]
    fn a_relative_location_has_no_place() {
        for location in ["", "t", "./t", "file:t", " /t", "a/b:/c", "~/t"] {
            assert_eq!(area("file:///w", location), None, "{location}");
        }
    }
}
