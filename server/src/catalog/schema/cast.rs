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
        // Paimon has no reader from one precision of TIME to another.
        (Shape::Atom(Time, _), Shape::Atom(Time, _)) => from.size() == to.size(),
        (Shape::Atom(old, _), Shape::Atom(new, _)) => {
            widens(*old, *new) || (lossy && converts(*old, *new))
        }
        (Shape::Array(_) | Shape::Map(..) | Shape::Row(_), Shape::Atom(new, _)) => {
            lossy && new.is_text()
        }
        _ => false,
    }
}

fn widens(from: Atom, to: Atom) -> bool {
    match to {
        Char | Binary | Boolean | TinyInt => from == to,
        VarChar => from.is_text(),
        VarBinary => matches!(from, Binary | VarBinary),
        SmallInt => matches!(from, TinyInt | SmallInt),
        Int => matches!(from, TinyInt | SmallInt | Int),
        BigInt => from.is_integer(),
        Float => from.is_number() && from != Double,
        Decimal | Double => from.is_number(),
        Date | Time => from == to || from == Timestamp,
        Timestamp | LocalTimestamp => matches!(from, Timestamp | LocalTimestamp),
        Atom::Variant | Atom::Blob | Atom::Spatial => false,
    }
}

fn converts(from: Atom, to: Atom) -> bool {
    let opaque = |atom| matches!(atom, Atom::Variant | Atom::Blob | Atom::Spatial);
    match (from, to) {
        _ if opaque(from) || opaque(to) => false,
        _ if from.is_text() || to.is_text() => true,
        (VarBinary, Binary)
        | (LocalTimestamp, Date | Time)
        | (Date | Time | Int | BigInt, Timestamp | LocalTimestamp) => true,
        (Timestamp | LocalTimestamp, _) => matches!(to, Int | BigInt),
        (_, Boolean) => from.is_integer(),
        _ => (from.is_number() || from == Boolean) && to.is_number(),
    }
}
