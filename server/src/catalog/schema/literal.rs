//! Which texts Paimon's writers can read as a column's default.

use super::fits;
use super::types::{Atom, DataType, Shape};
use super::value::double;

pub fn is_default_for(ty: &DataType, value: &str) -> bool {
    let unquoted = value.strip_prefix('\'').map(|it| it.strip_suffix('\''));
    let has_none = |part: &DataType| part.is("multiset|vector|variant|blob|spatial");
    value != "'" && !ty.any(&has_none) && reads_as(ty, unquoted.flatten().unwrap_or(value))
}

fn reads_as(ty: &DataType, text: &str) -> bool {
    let item =
        |ty, text: &str| text == "null" || reads_as(ty, inside(text, "\"", "\"").unwrap_or(text));
    let trimmed = text.trim();
    match &ty.shape {
        Shape::Atom(atom, _) => is_atom(*atom, ty.size(), text),
        Shape::Array(element) => inside(trimmed, "[", "]")
            .or_else(|| call(trimmed, "ARRAY"))
            .is_some_and(|list| split(list, ",").iter().all(|it| item(element, it))),
        Shape::Row(fields) => inside(trimmed, "{", "}")
            .or_else(|| call(trimmed, "STRUCT"))
            .map(|list| split(list, ","))
            .is_some_and(|items| {
                (items.is_empty() || items.len() == fields.len())
                    && (fields.iter().zip(items)).all(|(field, it)| item(&field.ty, it))
            }),
        Shape::Map(key, value) => {
            let entry = |pair: &[&str]| matches!(pair, [k, v] if item(key, k) && item(value, v));
            match (inside(trimmed, "{", "}"), call(trimmed, "MAP")) {
                (Some(list), _) => split(list, ",").iter().all(|it| entry(&split(it, "->"))),
                (_, Some(list)) => split(list, ",").chunks(2).all(entry),
                _ => trimmed.eq_ignore_ascii_case("null"),
            }
        }
        Shape::Multiset(_) | Shape::Vector(..) => false,
    }
}

fn inside<'a>(text: &'a str, open: &str, close: &str) -> Option<&'a str> {
    text.strip_prefix(open)?.strip_suffix(close)
}

/// The arguments of `NAME(...)`.
fn call<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let (head, rest) = text.split_at_checked(name.len())?;
    inside(rest.trim_start(), "(", ")").filter(|_| head.eq_ignore_ascii_case(name))
}

/// Splits outside brackets and double quotes, and leaves out blank parts.
fn split<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    let (mut parts, mut start) = (Vec::new(), 0);
    let (mut depth, mut quoted, mut escaped) = (0_usize, false, false);
    for (at, c) in text.char_indices() {
        match c {
            _ if escaped => escaped = false,
            '\\' => escaped = true,
            '"' => quoted = !quoted,
            _ if quoted => {}
            '[' | '{' | '(' => depth += 1,
            ']' | '}' | ')' => depth = depth.saturating_sub(1),
            _ if depth == 0 && text[at..].starts_with(separator) => {
                parts.push(text[start..at].trim());
                start = at + separator.len();
            }
            _ => {}
        }
    }
    parts.push(text[start..].trim());
    parts.retain(|part| !part.is_empty());
    parts
}

fn is_atom(atom: Atom, precision: i32, text: &str) -> bool {
    let is_digits = fits!(text, "-?[0-9]+");
    match atom {
        Atom::Char | Atom::VarChar | Atom::Binary | Atom::VarBinary => true,
        Atom::Boolean => fits!(text, "(?i)true|t|yes|y|1|false|f|no|n|0"),
        Atom::TinyInt => is_whole::<i8>(text),
        Atom::SmallInt => is_whole::<i16>(text),
        Atom::Int => is_whole::<i32>(text),
        Atom::BigInt => is_whole::<i64>(text),
        Atom::Float | Atom::Double => {
            double(text).is_some()
                || fits!(
                    text,
                    r"(?i)[+-]?0x([0-9a-f]+\.?|[0-9a-f]*\.[0-9a-f]+)p[+-]?[0-9]+[df]?"
                )
        }
        Atom::Decimal => is_decimal(text),
        // Digits alone count from the epoch.
        Atom::Date | Atom::Time if is_digits => is_whole::<i32>(text),
        Atom::Timestamp if is_digits => precision % 3 == 0 && is_whole::<i64>(text),
        Atom::Date => is_date(text),
        Atom::Time => fits!(
            text,
            r" *[0-9]{1,9} *(: *[0-9]{1,9} *(: *[0-9]{1,9} *(\.[^+-]*)?)?)?([+-] *[0-9]{1,9} *(: *[0-9]{1,9} *)?)?"
        ),
        Atom::Timestamp | Atom::LocalTimestamp => is_timestamp(text),
        Atom::Variant | Atom::Blob | Atom::Spatial => false,
    }
}

/// A fraction is cut off.
fn is_whole<T: std::str::FromStr>(text: &str) -> bool {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    fits!(text, r"[+-]?\.[0-9]*") || whole.parse::<T>().is_ok() && fits!(fraction, "[0-9]*")
}

pub fn is_decimal(text: &str) -> bool {
    fits!(
        text,
        r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,9})?"
    )
}

/// The month and day may be left out, and what follows a space is ignored.
fn is_date(text: &str) -> bool {
    let date = match text.split_once(' ') {
        Some((date, _)) if !date.is_empty() => date,
        _ => text,
    };
    let mut parts = date.splitn(3, '-').map(str::trim);
    let mut next = || {
        let part = Some(parts.next().unwrap_or("1")).filter(|it| fits!(it, "[0-9]+"));
        part?.parse::<i16>().ok()
    };
    let mut small = || Some((next()?, next()?.try_into().ok()?, next()?.try_into().ok()?));
    small().is_some_and(|(year, month, day)| jiff::civil::Date::new(year, month, day).is_ok())
}

/// Java moves a day past the month's end back to it.
pub fn is_timestamp(text: &str) -> bool {
    let (date, time) = text.split_at(text.find([' ', 'T']).unwrap_or(text.len()));
    let is_date = fits!(date, "[0-9]{4}-(0?[1-9]|1[0-2])-(0?[1-9]|[12][0-9]|3[01])");
    let is_time = fits!(
        time,
        r"|[ T](([01]?[0-9]|2[0-3])(:[0-5]?[0-9]){2}(\.[0-9]{0,9})?|24:00:00)|T([01]?[0-9]|2[0-3]):[0-5]?[0-9]"
    );
    is_date && is_time && !date.starts_with("0000")
}
