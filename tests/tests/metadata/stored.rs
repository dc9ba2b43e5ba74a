//! Reads the store's keys directly, to check what the answers do not show.

use std::collections::BTreeMap;

use bytes::Bytes;
use leasegate::store::{KeyRange, SharedStore};
use prost::Message;

/// The part of a stored node that the tests look at.
#[derive(Message)]
struct Node {
    #[prost(string, tag = "1")]
    parent: String,
    #[prost(string, tag = "3")]
    name: String,
    #[prost(int64, tag = "4")]
    version: i64,
    #[prost(int64, tag = "5")]
    body_slot: i64,
}

pub type Keys = BTreeMap<String, Bytes>;

/// All metadata keys but those of the built-in Paimon catalog's root, which `serve` creates.
pub async fn keys(store: &SharedStore) -> Keys {
    let mut range = KeyRange::prefix("meta/");
    let mut keys = Keys::new();
    loop {
        let page = store.range(range.clone(), 5000, None).await.unwrap();
        for entry in page.entries {
            range = range.after(&entry.key);
            keys.insert(String::from_utf8(entry.key.into()).unwrap(), entry.value);
        }
        if !page.more {
            break;
        }
    }
    if let Some(id) = keys.remove("meta/under/root/c/leasegate%2Epaimon/default") {
        let id = id.escape_ascii();
        let own = [format!("meta/entity/{id}/"), format!("meta/under/{id}/d/")];
        keys.retain(|key, _| !own.iter().any(|own| key.starts_with(own)));
    }
    keys
}

/// Describes each entity that the root leads to, as `PATH vVERSION BODY`, and removes its keys.
/// What is left is history, garbage or an orphan.
pub fn take_live(keys: &mut Keys) -> Vec<String> {
    let mut lines = Vec::new();
    take_children(keys, "", "", &mut lines);
    lines
}

fn take_children(keys: &mut Keys, parent: &str, parent_path: &str, lines: &mut Vec<String>) {
    let owner = if parent.is_empty() { "root" } else { parent };
    let prefix = format!("meta/under/{owner}/c/");
    let range = prefix.clone()..format!("meta/under/{owner}/d");
    let names: Vec<_> = keys.extract_if(range, |_, _| true).collect();
    for (key, id) in names {
        let id = str::from_utf8(&id).unwrap();
        let (kind, name) = key[prefix.len()..].split_once('/').unwrap();
        let node = keys.remove(&format!("meta/entity/{id}/n"));
        let node = Node::decode(node.expect("a name without a node")).unwrap();
        assert_eq!((&*node.parent, &*node.name), (parent, name));
        let body = keys.remove(&format!("meta/entity/{id}/b/{}", node.body_slot));
        let body = String::from_utf8_lossy(&body.unwrap_or_default()).into_owned();
        let path = format!("{parent_path}{kind}:{name}");
        lines.push(format!("{path} v{} {body}", node.version).trim_end().into());
        take_children(keys, id, &format!("{path}/"), lines);
    }
}
