//! Which type changes Paimon's readers can apply to the files already written.

use super::types::Atom::{
    self, BigInt, Binary, Boolean, Char, Date, Decimal, Double, Float, Int, LocalTimestamp,
    SmallInt, Time, Timestamp, TinyInt, VarBinary, VarChar,
};
use super::types::{DataType, Shape};

/// Whether a column may go from one type to the other. `lossy` admits what SQL calls explicit casts.
pub fn can_cast(from: &DataType, to: &DataType, lossy: bool) -> bool {
    match (&from.shape, &to.shape) {
        (old, new) if old == new => true,
        (Shape::Atom(old, _), Shape::Atom(new, _)) => {
            widens(*old, *new) || (lossy && converts(*old, *new))
        }
        (Shape::Array(_) | Shape::Map(..) | Shape::Row(_), Shape::Atom(new, _)) => {
            lossy && is_text(*new)
        }
        _ => false,
    }
}

fn widens(from: Atom, to: Atom) -> bool {
    match to {
        Char | Binary | Boolean | TinyInt => from == to,
        VarChar => is_text(from),
        VarBinary => matches!(from, Binary | VarBinary),
        SmallInt => matches!(from, TinyInt | SmallInt),
        Int => matches!(from, TinyInt | SmallInt | Int),
        BigInt => is_integer(from),
        Float => is_number(from) && from != Double,
        Decimal | Double => is_number(from),
        Date | Time => from == to || from == Timestamp,
        Timestamp | LocalTimestamp => matches!(from, Timestamp | LocalTimestamp),
        Atom::Variant | Atom::Blob | Atom::Spatial => false,
    }
}

fn converts(from: Atom, to: Atom) -> bool {
    let opaque = |atom| matches!(atom, Atom::Variant | Atom::Blob | Atom::Spatial);
    match (from, to) {
        _ if opaque(from) || opaque(to) => false,
        _ if is_text(from) || is_text(to) => true,
        (VarBinary, Binary)
        | (LocalTimestamp, Date | Time)
        | (Date | Time | Int | BigInt, Timestamp | LocalTimestamp) => true,
        (Timestamp | LocalTimestamp, _) => is_number(to) && to != Decimal,
        (_, Boolean) => is_integer(from),
        _ => (is_number(from) || from == Boolean) && is_number(to),
    }
}

/// Whether writers can read `value` as a default for this type. Numbers, booleans and the start of
/// dates and times are checked; the rest of a literal's grammar is the engine's.
pub fn is_default_for(ty: &DataType, value: &str) -> bool {
    let unquoted = value
        .strip_prefix('\'')
        .and_then(|it| it.strip_suffix('\''));
    let text = unquoted.unwrap_or(value).trim();
    let whole = text.split_once('.').map_or(text, |(whole, _)| whole);
    let numeric = text.parse::<f64>().is_ok();
    let Some(atom) = ty.atom() else {
        return !matches!(ty.shape, Shape::Multiset(_) | Shape::Vector(..));
    };
    match atom {
        Char | VarChar | Binary | VarBinary => true,
        Boolean => ["true", "t", "yes", "y", "1", "false", "f", "no", "n", "0"]
            .contains(&text.to_ascii_lowercase().as_str()),
        TinyInt => numeric && whole.parse::<i8>().is_ok(),
        SmallInt => numeric && whole.parse::<i16>().is_ok(),
        Int => numeric && whole.parse::<i32>().is_ok(),
        BigInt => numeric && whole.parse::<i64>().is_ok(),
        Float | Double => numeric,
        Decimal => text.parse().is_ok_and(f64::is_finite),
        Date | Time | Timestamp | LocalTimestamp => text.starts_with(|c: char| c.is_ascii_digit()),
        Atom::Variant | Atom::Blob | Atom::Spatial => false,
    }
}

fn is_text(atom: Atom) -> bool {
    matches!(atom, Char | VarChar)
}

fn is_integer(atom: Atom) -> bool {
    matches!(atom, TinyInt | SmallInt | Int | BigInt)
}

fn is_number(atom: Atom) -> bool {
    is_integer(atom) || matches!(atom, Decimal | Float | Double)
}
