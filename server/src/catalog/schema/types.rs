//! Paimon's column types, in the JSON form that its clients read and write.

use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Ids from here up belong to Paimon's system columns.
pub const FIRST_SYSTEM_ID: i32 = i32::MAX / 2;
/// JSON readers stop at 128 levels, and a nested row takes three. A deeper type could be stored
/// and never read back.
pub const MAX_DEPTH: usize = 32;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Field {
    #[serde(default = "unassigned")]
    pub id: i32,
    pub name: String,
    #[serde(rename = "type")]
    pub ty: DataType,
    // Java reads a null here as the text "null".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_value: Option<String>,
}

fn unassigned() -> i32 {
    -1
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub struct DataType {
    pub shape: Shape,
    pub nullable: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Shape {
    /// The client's own spelling is kept: not every client reads every synonym.
    Atom(Atom, String),
    Array(Box<DataType>),
    Multiset(Box<DataType>),
    Vector(Box<DataType>, u32),
    Map(Box<DataType>, Box<DataType>),
    Row(Vec<Field>),
}

/// A type without parts. Its length or precision is in its spelling.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Atom {
    Char,
    VarChar,
    Boolean,
    Binary,
    VarBinary,
    Decimal,
    TinyInt,
    SmallInt,
    Int,
    BigInt,
    Float,
    Double,
    Date,
    Time,
    Timestamp,
    LocalTimestamp,
    Variant,
    Blob,
    Spatial,
}

impl Atom {
    pub fn is_text(self) -> bool {
        matches!(self, Self::Char | Self::VarChar)
    }

    pub fn is_integer(self) -> bool {
        matches!(
            self,
            Self::TinyInt | Self::SmallInt | Self::Int | Self::BigInt
        )
    }

    pub fn is_number(self) -> bool {
        self.is_integer() || matches!(self, Self::Decimal | Self::Float | Self::Double)
    }
}

impl DataType {
    pub fn atom(&self) -> Option<Atom> {
        match self.shape {
            Shape::Atom(atom, _) => Some(atom),
            _ => None,
        }
    }

    /// What an array holds, or a map's values. A column path names it `element` or `value`.
    pub fn content_mut(&mut self) -> Option<&mut DataType> {
        match &mut self.shape {
            Shape::Array(inner) | Shape::Map(_, inner) => Some(inner),
            _ => None,
        }
    }

    /// Whether its values go to blob files.
    pub fn is_blob(&self) -> bool {
        match &self.shape {
            Shape::Array(inner) | Shape::Map(_, inner) => inner.atom() == Some(Atom::Blob),
            _ => self.atom() == Some(Atom::Blob),
        }
    }

    /// The types directly inside this one.
    pub fn parts(&self) -> Vec<&DataType> {
        match &self.shape {
            Shape::Atom(..) => Vec::new(),
            Shape::Array(inner) | Shape::Multiset(inner) | Shape::Vector(inner, _) => vec![inner],
            Shape::Map(key, value) => vec![key, value],
            Shape::Row(fields) => fields.iter().map(|field| &field.ty).collect(),
        }
    }

    /// Whether this type, or one within it, passes the test.
    pub fn any(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.parts().into_iter().any(|part| part.any(test))
    }

    /// Its name without its parts, which may be very many.
    pub fn outline(&self) -> &str {
        match &self.shape {
            Shape::Atom(_, spelling) => spelling,
            Shape::Array(_) => "ARRAY",
            Shape::Multiset(_) => "MULTISET",
            Shape::Vector(..) => "VECTOR",
            Shape::Map(..) => "MAP",
            Shape::Row(_) => "ROW",
        }
    }

    /// Its length or precision.
    pub fn size(&self) -> i32 {
        let Shape::Atom(atom, spelling) = &self.shape else {
            return 0;
        };
        let given = spelling.split(['(', ',', ')']).nth(1);
        given
            .and_then(|it| it.trim().parse().ok())
            .unwrap_or(match atom {
                Atom::Timestamp | Atom::LocalTimestamp => 6,
                Atom::Decimal => 10,
                Atom::Time => 0,
                _ if matches!(spelling.as_str(), "STRING" | "BYTES") => i32::MAX,
                _ => 1,
            })
    }

    /// Whether it is among `types` as the rule tables write them: `number|array/row|!decimal>18`.
    pub fn is(&self, types: &str) -> bool {
        let (barred, named): (Vec<_>, Vec<_>) =
            types.split('|').partition(|it| it.starts_with('!'));
        (named.is_empty() || named.iter().any(|it| self.is_one(it)))
            && !barred.iter().any(|it| self.is_one(&it[1..]))
    }

    fn is_one(&self, name: &str) -> bool {
        if let Some((outer, inner)) = name.split_once('/') {
            return self.is_one(outer) && self.parts().last().is_some_and(|it| it.is_one(inner));
        }
        for (sign, order) in [('>', Ordering::Greater), ('<', Ordering::Less)] {
            if let Some((name, bound)) = name.split_once(sign) {
                let is_beyond = |bound: i32| self.size().cmp(&bound) == order;
                return self.is_one(name) && bound.parse().is_ok_and(is_beyond);
            }
        }
        match (name, self.atom()) {
            ("any", _) | ("timestamp", Some(Atom::LocalTimestamp)) => true,
            ("number", Some(atom)) => atom.is_number(),
            ("text", Some(atom)) => atom.is_text(),
            (_, Some(atom)) => format!("{atom:?}").eq_ignore_ascii_case(name),
            (_, None) => self.outline().eq_ignore_ascii_case(name),
        }
    }

    pub fn depth(&self) -> usize {
        1 + self.parts().into_iter().map(Self::depth).max().unwrap_or(0)
    }

    /// Every row within this type, outermost first.
    pub fn rows(&self) -> Vec<&[Field]> {
        let own = match &self.shape {
            Shape::Row(fields) => Some(fields.as_slice()),
            _ => None,
        };
        let inner = self.parts().into_iter().flat_map(Self::rows);
        own.into_iter().chain(inner).collect()
    }

    /// Gives every field within this type an id above `highest`.
    pub fn number(&mut self, highest: &mut i32) {
        match &mut self.shape {
            Shape::Atom(..) => {}
            Shape::Array(inner) | Shape::Multiset(inner) | Shape::Vector(inner, _) => {
                inner.number(highest);
            }
            Shape::Map(key, value) => {
                key.number(highest);
                value.number(highest);
            }
            Shape::Row(fields) => {
                for field in fields {
                    field.ty.number(highest);
                    *highest += 1;
                    field.id = *highest;
                }
            }
        }
    }
}

impl TryFrom<Value> for DataType {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let mut object = match value {
            Value::String(text) => return parse_atom(&text),
            Value::Object(object) => object,
            _ => return Err("a column type must be a string or an object".into()),
        };
        let Some(Value::String(name)) = object.remove("type") else {
            return Err("a nested column type needs its name in `type`".into());
        };
        // Python spells the parts into the name, `MAP<INT NOT NULL, INT>`, and says `nullable` apart.
        let nullable = object.get("nullable").and_then(Value::as_bool);
        let nullable = nullable.unwrap_or(true) && !name.ends_with("NOT NULL");
        let mut take = |key: &str| {
            let part = object.remove(key);
            part.ok_or_else(|| format!("the type {name} needs `{key}`"))
        };
        let mut part = |key: &str| Self::try_from(take(key)?).map(Box::new);
        let shape = match name.split([' ', '<']).next().unwrap_or_default() {
            "ARRAY" => Shape::Array(part("element")?),
            "MULTISET" => Shape::Multiset(part("element")?),
            "MAP" => Shape::Map(part("key")?, part("value")?),
            "VECTOR" => vector(part("element")?, take("length")?.as_i64().unwrap_or(0))?,
            "ROW" => Shape::Row(
                serde_json::from_value(take("fields")?).map_err(|error| error.to_string())?,
            ),
            _ => return Err(format!("unknown nested column type {name:?}")),
        };
        Ok(Self { shape, nullable })
    }
}

pub fn vector(element: Box<DataType>, length: i64) -> Result<Shape, String> {
    use Atom::{BigInt, Boolean, Double, Float, Int, SmallInt, TinyInt};
    if !matches!(
        element.atom(),
        Some(Boolean | TinyInt | SmallInt | Int | BigInt | Float | Double)
    ) {
        return Err(format!("a VECTOR cannot hold {element}"));
    }
    match i32::try_from(length) {
        Ok(length @ 1..) => Ok(Shape::Vector(element, length.unsigned_abs())),
        _ => Err("a VECTOR needs a positive length".into()),
    }
}

impl From<DataType> for Value {
    fn from(ty: DataType) -> Self {
        let name = |name: &str| format!("{name}{}", suffix(ty.nullable));
        match ty.shape {
            Shape::Atom(_, spelling) => name(&spelling).into(),
            Shape::Array(element) => json!({"type": name("ARRAY"), "element": element}),
            Shape::Multiset(element) => json!({"type": name("MULTISET"), "element": element}),
            Shape::Vector(element, length) => {
                json!({"type": name("VECTOR"), "element": element, "length": length})
            }
            Shape::Map(key, value) => json!({"type": name("MAP"), "key": key, "value": value}),
            Shape::Row(fields) => json!({"type": name("ROW"), "fields": fields}),
        }
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.shape {
            Shape::Atom(_, spelling) => f.write_str(spelling),
            Shape::Array(element) => write!(f, "ARRAY<{element}>"),
            Shape::Multiset(element) => write!(f, "MULTISET<{element}>"),
            Shape::Vector(element, length) => write!(f, "VECTOR<{element}, {length}>"),
            Shape::Map(key, value) => write!(f, "MAP<{key}, {value}>"),
            Shape::Row(fields) => {
                let fields = fields.iter().map(|it| format!("{} {}", it.name, it.ty));
                write!(f, "ROW<{}>", fields.collect::<Vec<_>>().join(", "))
            }
        }?;
        f.write_str(suffix(self.nullable))
    }
}

fn suffix(nullable: bool) -> &'static str {
    if nullable { "" } else { " NOT NULL" }
}

fn parse_atom(text: &str) -> Result<DataType, String> {
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let upper = words.to_ascii_uppercase();
    // Some Python versions repeat the suffix.
    let bare = upper.trim_end_matches(" NOT NULL");
    let nullable = bare.len() == upper.len();
    let bare = bare.strip_suffix(" NULL").unwrap_or(bare);
    let atom = classify(bare).ok_or_else(|| {
        format!("{text:?} is not a Paimon type, or its length or precision is out of range")
    })?;
    // A spatial type's arguments are names, and their case matters.
    let spelling = if atom == Atom::Spatial {
        &words[..bare.len()]
    } else {
        bare
    };
    let shape = Shape::Atom(atom, spelling.to_owned());
    Ok(DataType { shape, nullable })
}

fn classify(text: &str) -> Option<Atom> {
    let (name, arguments, tail) = match text.split_once('(') {
        Some((name, rest)) => {
            let (arguments, tail) = rest.split_once(')')?;
            (name.trim(), arguments.split(',').collect(), tail.trim())
        }
        None => {
            let (name, tail) = text.split_once(' ').unwrap_or((text, ""));
            (name, Vec::new(), tail)
        }
    };
    if let ("GEOMETRY", 0..=1, "") | ("GEOGRAPHY", 0..=2, "") = (name, arguments.len(), tail) {
        return Some(Atom::Spatial);
    }
    let number = |text: &&str| {
        let digits = Some(text.trim()).filter(|it| it.bytes().all(|b| b.is_ascii_digit()));
        digits?.parse().ok()
    };
    let numbers: Vec<i32> = arguments.iter().map(number).collect::<Option<_>>()?;
    Some(match (name, numbers.as_slice(), tail) {
        ("CHAR", [] | [1..=i32::MAX], "") => Atom::Char,
        ("VARCHAR", [] | [1..=i32::MAX], "") | ("STRING", [], "") => Atom::VarChar,
        ("BINARY", [] | [1..=i32::MAX], "") => Atom::Binary,
        ("VARBINARY", [] | [1..=i32::MAX], "") | ("BYTES", [], "") => Atom::VarBinary,
        ("DECIMAL" | "NUMERIC" | "DEC", [] | [1..=38], "") => Atom::Decimal,
        ("DECIMAL" | "NUMERIC" | "DEC", [digits @ 1..=38, scale], "") if scale <= digits => {
            Atom::Decimal
        }
        ("BOOLEAN", [], "") => Atom::Boolean,
        ("TINYINT", [], "") => Atom::TinyInt,
        ("SMALLINT", [], "") => Atom::SmallInt,
        ("INT" | "INTEGER", [], "") => Atom::Int,
        ("BIGINT", [], "") => Atom::BigInt,
        ("FLOAT", [], "") => Atom::Float,
        ("DOUBLE", [], "" | "PRECISION") => Atom::Double,
        ("DATE", [], "") => Atom::Date,
        ("TIME", [] | [0..=9], "" | "WITHOUT TIME ZONE") => Atom::Time,
        ("TIMESTAMP", [] | [0..=9], "" | "WITHOUT TIME ZONE") => Atom::Timestamp,
        ("TIMESTAMP", [] | [0..=9], "WITH LOCAL TIME ZONE")
        | ("TIMESTAMP_LTZ", [] | [0..=9], "") => Atom::LocalTimestamp,
        ("VARIANT", [], "") => Atom::Variant,
        ("BLOB", [], "") => Atom::Blob,
        _ => return None,
    })
}
