//! The public API of the Rust SDK, as rustdoc describes it. `scripts/describe-sdk` writes the files.

use std::collections::BTreeSet;
use std::path::Path;

use leasegate_tests::paimon_clients::tools;
use serde_json::Value;

/// Every public item with its signature, and the lists that a program may take for complete.
fn api(path: &Path) -> BTreeSet<String> {
    let items = public_api::Builder::from_rustdoc_json(path).omit_blanket_impls(true);
    let items = (items.build()).unwrap_or_else(|it| panic!("{path:?}: {it}: run `make released`"));
    let mut facts = BTreeSet::from_iter(items.items().map(ToString::to_string));

    let described: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let index = &described["index"];
    for (id, item) in index.as_object().unwrap() {
        let (kind, inner) = item["inner"].as_object().unwrap().iter().next().unwrap();
        let members = match kind.as_str() {
            "enum" => &inner["variants"],
            "struct" => &inner["kind"]["plain"]["fields"],
            "variant" => &inner["kind"]["struct"]["fields"],
            "trait" => &inner["items"],
            _ => continue,
        };
        let may_grow = item["attrs"].to_string().contains("non_exhaustive")
            || inner["kind"]["plain"]["has_stripped_fields"] == true;
        let members = members.as_array().into_iter().flatten();
        let members = members.map(|id| &index[id.to_string()]);
        let required = members.filter(|it| it["inner"]["function"]["has_body"] != true);
        let names = BTreeSet::from_iter(required.filter_map(|it| it["name"].as_str()));
        if !may_grow {
            let path = &described["paths"][id]["path"];
            facts.insert(format!("{kind} {path} has only {names:?}"));
        }
    }
    facts
}

#[test]
fn a_program_that_compiled_against_the_released_sdk_still_does() {
    let [old, new] = ["released/sdk.json", "sdk.json"].map(|it| api(&tools().join(it)));
    for sample in [
        "Guard::is_held(&self) -> bool",
        r#"has only {"release", "renew"}"#,
    ] {
        assert!(old.iter().any(|it| it.ends_with(sample)), "{sample}");
    }
    let gone = Vec::from_iter(old.difference(&new));
    assert!(gone.is_empty(), "today's SDK lacks {gone:#?}");
}
