//! A table's partition columns, and the names of its partitions. Nothing here does I/O.

use std::collections::BTreeMap;

use super::value::{Kind, Value};
use crate::catalog::schema::Schema;

/// A partition as requests name it.
pub type Spec = BTreeMap<String, Option<String>>;

#[derive(Debug, Clone)]
pub struct Keys {
    /// With no kind if Paimon should not have allowed the column's type.
    columns: Vec<(String, Option<Kind>)>,
    /// Stands for null, and for a blank.
    default_name: String,
    is_legacy: bool,
}

impl Keys {
    pub fn of(schema: &Schema) -> Self {
        let (definition, options) = (&schema.definition, schema.options());
        let column = |key: &String| {
            let field = definition.fields.iter().find(|field| field.name == *key);
            (key.clone(), field.and_then(Kind::of))
        };
        let option = |key: &str, default| options.get(key).map_or(default, String::as_str);
        Self {
            columns: definition.partition_keys.iter().map(column).collect(),
            default_name: option("partition.default-name", "__DEFAULT_PARTITION__").to_owned(),
            is_legacy: !option("partition.legacy-name", "true").eq_ignore_ascii_case("false"),
        }
    }

    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.columns.iter().map(|(name, _)| name.as_str())
    }

    /// `a=1/b=2`, which is what a pattern is matched with.
    pub fn name(&self, values: &[String]) -> String {
        self.join(values.iter().cloned())
    }

    /// The name, made unambiguous where a value holds a `/`.
    pub fn id(&self, values: &[String]) -> String {
        let escape = |value: &String| value.replace('\\', r"\\").replace('/', r"\/");
        self.join(values.iter().map(escape))
    }

    fn join(&self, values: impl Iterator<Item = String>) -> String {
        let pairs = self.names().zip(values);
        let pairs = pairs.map(|(name, value)| format!("{name}={value}"));
        pairs.collect::<Vec<_>>().join("/")
    }

    /// The values in a manifest entry's partition.
    pub fn decode(&self, partition: &[u8]) -> Result<Vec<String>, String> {
        let count = self.columns.len();
        let row = partition.strip_prefix(&(count as u32).to_be_bytes());
        // One byte of header and a bit for each null, in whole words, and then a word a field.
        let fields = (count + 8).div_ceil(64) * 8;
        let row = row.filter(|row| count == 0 || row.len() >= fields + count * 8);
        let row = row.ok_or("a manifest has other partition columns than the table")?;
        let value = |(index, (name, kind)): (usize, &(String, Option<Kind>))| {
            if row[1 + index / 8] >> (index % 8) & 1 == 1 {
                return Ok(self.default_name.clone());
            }
            if matches!(kind, Some(Kind::Timestamp { is_zoned: true, .. })) && !self.is_legacy {
                return Err(format!("each client names {name:?} in its own time zone"));
            }
            let slot = row[fields + index * 8..].first_chunk();
            let spelled = (kind.zip(slot))
                .and_then(|(kind, slot)| self.spell(kind, &kind.decode(*slot, row)?));
            spelled.ok_or_else(|| format!("a value of {name:?} has no name"))
        };
        self.columns.iter().enumerate().map(value).collect()
    }

    fn spell(&self, kind: Kind, value: &Value) -> Option<String> {
        Some(self.or_default(&kind.spell(value, self.is_legacy)?))
    }

    fn or_default(&self, text: &str) -> String {
        // Java's white space has four separators more than Unicode's, and lacks four others.
        let is_space = |c: char| match c {
            '\u{1c}'..='\u{1f}' => true,
            '\u{85}' | '\u{a0}' | '\u{2007}' | '\u{202f}' => false,
            _ => c.is_whitespace(),
        };
        match text.chars().all(is_space) {
            true => self.default_name.clone(),
            false => text.to_owned(),
        }
    }

    /// The values that a request means. `2024-01-02` and `19724` are one date, unless they are
    /// `verbatim`: a format table's values are the names of its directories.
    pub fn values(&self, spec: &Spec, verbatim: bool) -> Result<Vec<String>, String> {
        if self.columns.is_empty() {
            return Err("the table is not partitioned".into());
        }
        if spec.len() != self.columns.len() || !self.names().all(|name| spec.contains_key(name)) {
            let (wanted, given) = (Vec::from_iter(self.names()), Vec::from_iter(spec.keys()));
            return Err(format!(
                "a partition needs the columns {wanted:?}, not {given:?}"
            ));
        }
        let value = |(name, kind): &(String, Option<Kind>)| {
            let text = self.or_default(spec[name].as_deref().unwrap_or_default());
            let Some(kind) = kind.filter(|_| !verbatim && text != self.default_name) else {
                return Ok(text);
            };
            let spelled = kind.parse(&text).and_then(|value| self.spell(kind, &value));
            spelled.ok_or_else(|| format!("the partition column {name:?} cannot hold {text:?}"))
        };
        self.columns.iter().map(value).collect()
    }

    /// How the ids start of the partitions within a spec that has only the first columns.
    pub fn prefix(&self, spec: &Spec) -> Option<String> {
        let columns = self.columns.get(..spec.len())?.to_vec();
        let leading = Self {
            columns,
            ..self.clone()
        };
        let values = leading.values(spec, false).ok()?;
        (values.len() < self.columns.len()).then(|| leading.id(&values) + "/")
    }

    pub fn spec(&self, values: &[String]) -> Spec {
        let names = self.names().map(str::to_owned);
        names.zip(values.iter().cloned().map(Some)).collect()
    }

    pub fn column(&self, name: &str) -> Option<(usize, Kind)> {
        let index = self.names().position(|column| column == name)?;
        Some((index, self.columns[index].1?))
    }

    pub fn is_null(&self, value: &str) -> bool {
        value == self.default_name
    }
}
