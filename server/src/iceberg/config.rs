//! The settings that a catalog hands its clients.

use serde_json::{Map, Value};

use super::writer::CLIENT_HEADER;

/// Takes out the catalog's own address, which clients would use from then on, and gives the client
/// an id.
pub fn rewrite(config: &mut Map<String, Value>) {
    for part in ["defaults", "overrides"] {
        if let Some(Value::Object(settings)) = config.get_mut(part) {
            settings.shift_remove("uri");
        }
    }
    let defaults = config.entry("defaults").or_insert(Value::Null);
    if defaults.is_null() || defaults.is_object() {
        let id = uuid::Uuid::new_v4().as_u64_pair().1;
        defaults[format!("header.{CLIENT_HEADER}")] = format!("{id:016x}").into();
    }
}

pub fn is_nessies(config: &Map<String, Value>) -> bool {
    (config.get("overrides")).is_some_and(|it| it["nessie.is-nessie-catalog"] == "true")
}
