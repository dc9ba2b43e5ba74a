//! Paimon's predicates, on partition values.
//!
//! A client filters the answer again, so what cannot be judged here is let through. No predicate
//! negates another, which makes that safe.

use std::cmp::Ordering;

use jiff::civil::DateTime;
use serde_json::Value as Json;

use super::keys::Keys;
use super::value::{Kind, Value};

pub enum Filter {
    All(Vec<Filter>),
    Any(Vec<Filter>),
    Leaf(Leaf),
}

pub struct Leaf {
    function: String,
    column: usize,
    kind: Kind,
    literals: Vec<Value>,
}

impl Filter {
    pub const EVERYTHING: Self = Self::All(Vec::new());

    pub fn parse(json: &Json, keys: &Keys) -> Self {
        let children = json["children"].as_array();
        let children = children.map(|all| all.iter().map(|it| Self::parse(it, keys)).collect());
        match (json["function"].as_str(), children) {
            (Some("AND"), Some(children)) => Self::All(children),
            (Some("OR"), Some(children)) => Self::Any(children),
            (Some("FALSE"), None) => Self::Any(Vec::new()),
            _ => Leaf::parse(json, keys).map_or(Self::EVERYTHING, Self::Leaf),
        }
    }

    pub fn may_match(&self, keys: &Keys, values: &[String]) -> bool {
        match self {
            Self::All(children) => children.iter().all(|it| it.may_match(keys, values)),
            Self::Any(children) => children.iter().any(|it| it.may_match(keys, values)),
            Self::Leaf(leaf) => leaf.judge(keys, &values[leaf.column]).unwrap_or(true),
        }
    }
}

impl Leaf {
    fn parse(json: &Json, keys: &Keys) -> Option<Self> {
        let transform = Some(&json["transform"]).filter(|it| it["name"] == "FIELD_REF")?;
        let (column, kind) = keys.column(transform["fieldRef"]["name"].as_str()?)?;
        let literals = json["literals"].as_array().into_iter().flatten();
        Some(Self {
            function: json["function"].as_str()?.to_owned(),
            column,
            kind,
            literals: literals
                .map(|it| literal(kind, it))
                .collect::<Option<_>>()?,
        })
    }

    fn judge(&self, keys: &Keys, text: &str) -> Option<bool> {
        let value = match keys.is_null(text) {
            true => None,
            false => Some(self.kind.parse(text)?),
        };
        let is = |literal, holds: fn(Ordering) -> bool| {
            (value.as_ref().and_then(|it| it.partial_cmp(literal))).is_some_and(holds)
        };
        let is_there = value.is_some();
        Some(match (self.function.as_str(), &self.literals[..]) {
            ("IS_NULL", _) => !is_there,
            ("IS_NOT_NULL", _) => is_there,
            ("EQUAL" | "IN", all) => all.iter().any(|it| is(it, Ordering::is_eq)),
            ("NOT_EQUAL" | "NOT_IN", all) => all.iter().all(|it| is(it, Ordering::is_ne)),
            ("LESS_THAN", [it]) => is(it, Ordering::is_lt),
            ("LESS_OR_EQUAL", [it]) => is(it, Ordering::is_le),
            ("GREATER_THAN", [it]) => is(it, Ordering::is_gt),
            ("GREATER_OR_EQUAL", [it]) => is(it, Ordering::is_ge),
            ("BETWEEN", [low, high]) => is(low, Ordering::is_ge) && is(high, Ordering::is_le),
            ("NOT_BETWEEN", [low, high]) => is(low, Ordering::is_lt) || is(high, Ordering::is_gt),
            ("STARTS_WITH", [Value::Text(it)]) => is_there && text.starts_with(it),
            ("ENDS_WITH", [Value::Text(it)]) => is_there && text.ends_with(it),
            ("CONTAINS", [Value::Text(it)]) => is_there && text.contains(it),
            _ => return None,
        })
    }
}

fn literal(kind: Kind, json: &Json) -> Option<Value> {
    match (kind, json) {
        // Paimon orders NaN and -0 in its own way, and the zone is the client's.
        (Kind::Float | Kind::Double | Kind::Timestamp { is_zoned: true, .. }, _) => None,
        (_, Json::String(text)) => kind.parse(text),
        // A number with more digits was rounded as the JSON was read.
        (Kind::Boolean | Kind::Integer(_) | Kind::Decimal { digits: ..=15, .. }, _) => {
            kind.parse(&json.to_string())
        }
        // Java writes these as their parts, largest first, and leaves out the zeros at the end.
        (Kind::Date | Kind::Time { .. } | Kind::Timestamp { .. }, Json::Array(parts)) => {
            let mut parts: Vec<_> = parts.iter().map(Json::as_i64).collect::<Option<_>>()?;
            if matches!(kind, Kind::Time { .. }) {
                parts.splice(..0, [1970, 1, 1]);
            }
            parts.resize(7, 0);
            let [year, month, day, hour, minute, second, nanos] = parts.try_into().ok()?;
            let text = format!(
                "{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}.{nanos:09}"
            );
            match kind {
                Kind::Date => kind.parse(&text.parse::<DateTime>().ok()?.date().to_string()),
                _ => kind.parse(&text),
            }
        }
        _ => None,
    }
}
