//! Holds the server's imports to the table in docs/architecture.md.

use std::collections::BTreeSet;
use std::process::Command;

use regex::Regex;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// Each source file's path, its module, and its code without comments and tests.
fn sources() -> Vec<(String, String, String)> {
    let mut find = Command::new("find");
    let found = find
        .args([".", "-name", "*.rs"])
        .current_dir(format!("{ROOT}/server/src"));
    let paths = String::from_utf8(found.output().unwrap().stdout).unwrap();
    let skipped = Regex::new(r"//.*|(?s:#\[cfg\(test\)\]\nmod tests \{.*)").unwrap();
    let source = |path: &str| {
        let text = std::fs::read_to_string(format!("{ROOT}/server/src/{path}")).unwrap();
        let module = path.split(['/', '.']).nth(2).unwrap();
        (
            path.into(),
            module.into(),
            skipped.replace_all(&text, "").into(),
        )
    };
    let is_product =
        |path: &&str| !path.contains("tests") && !["./lib.rs", "./main.rs"].contains(path);
    paths.lines().filter(is_product).map(source).collect()
}

#[test]
fn each_module_imports_only_what_its_row_allows() {
    let row = Regex::new(r"(?m)^\| `(\w+)` \| [A-Z][^|]*\. \|([^|]*)\|$").unwrap();
    let rows = row.captures_iter(include_str!("../../docs/architecture.md"));
    // In `use crate::{a::B, c::D}` and its like, a module is followed by `::`, `,` or `}`.
    let mention = Regex::new(r"crate::(\w+|\{[^;]*;)|\bsuper::super::\w+").unwrap();
    let (sources, mut above) = (sources(), BTreeSet::new());
    let modules = BTreeSet::from_iter(sources.iter().map(|(_, module, _)| module.as_str()));
    for (_, [module, allowed]) in rows.map(|row| row.extract()) {
        let allowed = match allowed.contains("all of the above") {
            true => above.clone(),
            false => allowed.split('`').skip(1).step_by(2).collect(),
        };
        assert!(allowed.is_subset(&above), "{module} names a later row");
        for (path, _, code) in sources.iter().filter(|(_, own, _)| own == module) {
            let mentions = mention.find_iter(code).map(|it| it.as_str());
            let words =
                mentions.flat_map(|it| it.split(|c: char| !c.is_alphanumeric() && c != '_'));
            for used in words.filter(|word| modules.contains(word) && *word != module) {
                assert!(allowed.contains(used), "{path} imports {used}");
            }
        }
        above.insert(module);
    }
    assert_eq!(above, modules, "the table must name every module");
}

#[test]
fn only_the_lease_module_knows_a_leases_keys() {
    let inside = r#"lease::(\{[^;]*)?\b(keys|mirror|rules|waiter)\b|LeaseKeys|\bbeat\b|"lease/"#;
    let inside = Regex::new(inside).unwrap();
    for (path, module, code) in sources() {
        let found = inside.find(&code).filter(|_| module != "lease");
        assert_eq!(found, None, "in {path}");
    }
}
