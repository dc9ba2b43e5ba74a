//! The name of a namespace, a table or a view.

use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Deserialize;

/// Stands between a namespace's levels in a path. A catalog may offer another, but must take this.
const SEPARATOR: char = '\u{1f}';
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

/// That of a namespace has an empty `name`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Identifier {
    pub namespace: Vec<String>,
    pub name: String,
}

impl Identifier {
    /// From two segments of a path, undecoded.
    pub fn in_path(namespace: &str, name: &str) -> Self {
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let namespace = decode(namespace);
        Self {
            namespace: namespace
                .split_terminator(SEPARATOR)
                .map(Into::into)
                .collect(),
            name: decode(name),
        }
    }

    /// A table's path, below that of its catalog.
    pub fn path(&self) -> String {
        let namespace = self.namespace.join(&SEPARATOR.to_string());
        let [namespace, name] = [&namespace, &self.name].map(|it| utf8_percent_encode(it, ESCAPED));
        format!("namespaces/{namespace}/tables/{name}")
    }

    /// As rights name it. Some catalogs part levels with a dot, so a dot in a namespace always does.
    pub fn parts(&self) -> Vec<&str> {
        let levels = self
            .namespace
            .iter()
            .flat_map(|it| it.split(['.', SEPARATOR]));
        levels
            .chain(Some(&*self.name).filter(|it| !it.is_empty()))
            .collect()
    }
}

impl fmt::Display for Identifier {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.parts().join("."))
    }
}
