//! Keys, paths and table names, from text that is made of their own syntax.

use leasegate::lease::Record;
use leasegate::lease::keys::{self, LeaseKeys, Part, escape, unescape};
use leasegate::paimon::Identifier;
use leasegate::paimon::route::{Matched, ROUTES};
use leasegate_client::paimon::TableName;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const TEXT: &str = "([a/%$.+ é\\x00\\n]|%2[Ff]|%25|%ff|%c3|\\$branch_|main|MAIN|\\PC){0,6}";

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(crate::fuzz_requests::seed()),
        failure_persistence: None,
        ..Default::default()
    }
}

/// As Paimon's clients write a path segment.
pub fn encode(segment: &str) -> String {
    let byte = |byte: u8| match byte {
        b' ' => "+".into(),
        _ if byte.is_ascii_alphanumeric() || b"-_.*".contains(&byte) => {
            char::from(byte).to_string()
        }
        _ => format!("%{byte:02X}"),
    };
    segment.bytes().map(byte).collect()
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn escaping_can_be_undone_and_leaves_no_separator(name in TEXT) {
        let escaped = escape(&name);
        prop_assert!(!escaped.contains(|c: char| c == '/' || c.is_ascii_control()));
        prop_assert_eq!(unescape(&escaped), Some(name.as_str().into()));
    }

    /// Any etcd client can write under the prefix. Its key must not pass for one of ours, or a
    /// mirror would wait on a lease that no expiry can delete.
    #[test]
    fn a_key_is_ours_only_if_we_would_write_it_so(
        name in TEXT,
        part in "lease|beat|closed|w/[+]?[0-9a-fA-F]{0,3}|w/0{31}[aA]|s/(lease|beat|closed|w)/[+08]0{14}[aA]?|",
    ) {
        let key = format!("lease/{name}/{part}");
        if let Some((resource, part)) = keys::parse(key.as_bytes()) {
            let keys = LeaseKeys::new(&resource);
            let ours = match part {
                Part::Lease(slot) => keys.at(slot).lease(),
                Part::Beat(slot) => keys.at(slot).beat(),
                Part::Closed(slot) => keys.at(slot).closed(),
                Part::Waiter(id) => keys.waiter(id),
            };
            prop_assert_eq!(ours, key.clone());
        }
    }

    #[test]
    fn any_stored_value_reads_as_a_lease_that_expires(value in prop::collection::vec(0x08..0x35u8, 0..12)) {
        prop_assert!(!Record::read(&value).ttl().is_zero());
    }

    #[test]
    fn the_sidecar_reads_a_table_name_as_the_sdk_wrote_it(database in TEXT, table in TEXT, branch in TEXT) {
        let Ok(mut name) = TableName::new(&database, &table) else { return Ok(()) };
        name = name.on_branch(&branch).unwrap_or(name);
        let written = name.to_string();
        let read = Identifier::parse(&database, &written[database.len() + 1..]).unwrap();
        let branch = name.branch().filter(|branch| !branch.eq_ignore_ascii_case("main"));
        prop_assert_eq!((&*read.table, read.branch.as_deref()), (&*table, branch));
    }

    #[test]
    fn an_identifier_is_refused_or_survives_json(database in TEXT, object in TEXT) {
        if let Ok(name) = Identifier::parse(&database, &object) {
            prop_assert!(!name.table.is_empty() && !name.table.contains('$'));
            prop_assert_eq!(serde_json::from_value::<Identifier>(serde_json::json!(name)).unwrap(), name);
        }
    }

    #[test]
    fn no_name_can_move_a_request_to_another_route(route in 0..ROUTES.len(), names in [TEXT, TEXT, TEXT]) {
        let (spec, names) = (&ROUTES[route], names.map(|name| name + "x"));
        let mut path = spec.pattern.replace("{prefix}", "p");
        let slots = ["{database}", "{table}", "{item}"];
        for (slot, name) in slots.iter().zip(&names) {
            path = path.replace(slot, &encode(name));
        }
        let found = Matched::find(spec.method, &path).unwrap().unwrap();
        prop_assert_eq!(found.spec.pattern, spec.pattern);
        for ((slot, name), read) in slots.iter().zip(&names).zip([&found.database, &found.table, &found.item]) {
            prop_assert_eq!(read, if spec.pattern.contains(slot) { name } else { "" });
        }
    }

    #[test]
    fn a_path_that_no_client_would_write_is_the_callers_fault(database in TEXT, table in TEXT) {
        let found = Matched::find("GET", &format!("/v1/p/databases/{database}/tables/{table}"));
        if let Err(error) = found.and_then(|found| found.map(|found| found.route()).transpose()) {
            prop_assert_eq!(error.status, 400);
        }
    }
}
