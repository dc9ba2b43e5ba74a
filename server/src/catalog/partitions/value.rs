//! A partition column's value: as Paimon's binary rows hold it, and as its Java client spells it.

use std::fmt::LowerExp;

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Time};

use crate::catalog::schema::{Atom, Field};

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
const DAY_MILLIS: i64 = 86_400_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Text,
    Boolean,
    /// Of so many bits.
    Integer(u32),
    Float,
    Double,
    Decimal {
        digits: u32,
        scale: u32,
    },
    Date,
    Time {
        digits: u32,
    },
    Timestamp {
        digits: u32,
        is_zoned: bool,
    },
}

/// Two values of one [`Kind`] compare as they do in Paimon, but for NaN and -0.
#[derive(Debug, Clone, PartialEq, PartialOrd)]
pub enum Value {
    Text(String),
    /// Also a boolean, a decimal without its point, a date's days and a time's milliseconds.
    Whole(i128),
    Real(f64),
    Moment(DateTime),
}

impl Kind {
    pub fn of(field: &Field) -> Option<Self> {
        let spelling = field.ty.to_string();
        let numbers = spelling.split(|c: char| !c.is_ascii_digit());
        let mut numbers = numbers.filter_map(|number| number.parse().ok());
        let mut next = |default| numbers.next().unwrap_or(default);
        Some(match field.ty.atom()? {
            // Java's legacy name for bytes is their address in memory, which nobody could use.
            Atom::Char | Atom::VarChar | Atom::Binary | Atom::VarBinary => Self::Text,
            Atom::Boolean => Self::Boolean,
            Atom::TinyInt => Self::Integer(8),
            Atom::SmallInt => Self::Integer(16),
            Atom::Int => Self::Integer(32),
            Atom::BigInt => Self::Integer(64),
            Atom::Float => Self::Float,
            Atom::Double => Self::Double,
            Atom::Decimal => Self::Decimal {
                digits: next(10),
                scale: next(0),
            },
            Atom::Date => Self::Date,
            Atom::Time => Self::Time { digits: next(0) },
            atom @ (Atom::Timestamp | Atom::LocalTimestamp) => Self::Timestamp {
                digits: next(6),
                is_zoned: atom == Atom::LocalTimestamp,
            },
            _ => return None,
        })
    }

    /// Reads a field's eight bytes. What does not fit there lies further on in `row`.
    pub fn decode(self, slot: [u8; 8], row: &[u8]) -> Option<Value> {
        let word = i64::from_le_bytes(slot);
        let low = |bits: u32| Value::Whole((word << (64 - bits) >> (64 - bits)).into());
        let (offset, length) = ((word >> 32) as u32 as usize, word as u32 as usize);
        let far = |length| row.get(offset..)?.get(..length);
        Some(match self {
            Self::Text => {
                let bytes = match slot[7].checked_sub(0x80) {
                    Some(length) => slot[..7].get(..length.into())?,
                    None => far(length)?,
                };
                Value::Text(String::from_utf8_lossy(bytes).into_owned())
            }
            Self::Boolean => Value::Whole((slot[0] != 0).into()),
            Self::Integer(bits) => low(bits),
            Self::Date | Self::Time { .. } => low(32),
            Self::Float => Value::Real(f32::from_bits(word as u32).into()),
            Self::Double => Value::Real(f64::from_le_bytes(slot)),
            Self::Decimal { digits: ..=18, .. } => low(64),
            Self::Decimal { .. } => {
                let (first, rest) = far(length).filter(|it| it.len() <= 16)?.split_first()?;
                let append = |number: i128, byte: &u8| number << 8 | i128::from(*byte);
                Value::Whole(rest.iter().fold((*first as i8).into(), append))
            }
            Self::Timestamp { digits: ..=3, .. } => Value::Moment(moment(word, 0)?),
            Self::Timestamp { .. } => {
                let millis = i64::from_le_bytes(far(8)?.try_into().ok()?);
                Value::Moment(moment(millis, word as u32)?)
            }
        })
    }

    /// A legacy name is Java's `toString` of the stored value; the other is SQL's cast to a string.
    pub fn spell(self, value: &Value, is_legacy: bool) -> Option<String> {
        Some(match (self, value) {
            (_, Value::Text(text)) => text.clone(),
            (Self::Boolean, Value::Whole(number)) => (*number != 0).to_string(),
            (Self::Decimal { scale, .. }, Value::Whole(number)) => decimal(*number, scale as usize),
            (Self::Date, Value::Whole(days)) if !is_legacy => {
                let date = moment(i64::try_from(*days).ok()? * DAY_MILLIS, 0)?.date();
                (date.year() >= 0).then(|| date.to_string())?
            }
            (Self::Time { digits }, Value::Whole(millis)) if !is_legacy => {
                let time = moment(i64::try_from(*millis).ok()?, 0)?.time();
                let shown = fraction(time, digits.min(1));
                let shown = &shown[..shown.len().min(digits as usize)];
                with_fraction(time.strftime("%H:%M:%S").to_string(), shown)
            }
            (_, Value::Whole(number)) => number.to_string(),
            (Self::Float, Value::Real(number)) => real(*number as f32),
            (_, Value::Real(number)) => real(*number),
            (_, Value::Moment(moment)) if moment.year() < 0 => return None,
            (Self::Timestamp { digits, .. }, Value::Moment(moment)) if !is_legacy => {
                let whole = moment.strftime("%Y-%m-%d %H:%M:%S").to_string();
                with_fraction(whole, &fraction(moment.time(), digits))
            }
            (_, Value::Moment(moment))
                if (moment.second(), moment.subsec_nanosecond()) == (0, 0) =>
            {
                moment.strftime("%Y-%m-%dT%H:%M").to_string()
            }
            (_, Value::Moment(moment)) => {
                let digits = fraction(moment.time(), 0).len().next_multiple_of(3);
                let whole = moment.strftime("%Y-%m-%dT%H:%M:%S").to_string();
                with_fraction(whole, &fraction(moment.time(), digits as u32))
            }
        })
    }

    /// Reads either spelling, and what a person would write in SQL.
    pub fn parse(self, text: &str) -> Option<Value> {
        let word = text.trim();
        let count = || word.parse::<i32>().ok().map(i128::from);
        Some(match self {
            Self::Text => Value::Text(text.to_owned()),
            Self::Boolean => Value::Whole(word.to_lowercase().parse::<bool>().ok()?.into()),
            Self::Integer(bits) => {
                let fits = |number: &i128| matches!(number >> (bits - 1), 0 | -1);
                Value::Whole(word.parse().ok().filter(fits)?)
            }
            Self::Float => Value::Real(word.parse::<f32>().ok()?.into()),
            Self::Double => Value::Real(word.parse().ok()?),
            Self::Decimal { digits, scale } => {
                let (whole, part) = word.split_once('.').unwrap_or((word, ""));
                let (part, width) = (part.trim_end_matches('0'), scale as usize);
                let is_number = word.contains(|c: char| c.is_ascii_digit()) && part.len() <= width;
                let number: i128 = format!("{whole}{part:0<width$}").parse().ok()?;
                let fits = number.unsigned_abs() < 10_u128.pow(digits);
                (is_number && fits).then_some(Value::Whole(number))?
            }
            Self::Date => Value::Whole(count().or_else(|| {
                let mut parts = word.splitn(3, '-').map(|part| part.parse::<i16>().ok());
                let (year, month, day) = (parts.next()??, parts.next()??, parts.next()??);
                let date = Date::new(year, month.try_into().ok()?, day.try_into().ok()?).ok()?;
                Some(date.duration_since(EPOCH.date()).as_millis() / i128::from(DAY_MILLIS))
            })?),
            Self::Time { .. } => Value::Whole(count().or_else(|| {
                let time: Time = word.parse().ok()?;
                Some(time.duration_since(Time::MIN).as_millis())
            })?),
            Self::Timestamp { .. } => Value::Moment(word.parse().ok()?),
        })
    }
}

pub fn moment(millis: i64, nanos: u32) -> Option<DateTime> {
    let since = SignedDuration::from_millis(millis) + SignedDuration::from_nanos(nanos.into());
    EPOCH.checked_add(since).ok()
}

/// The digits after the second, without the zeros at their end but at least `least`.
fn fraction(time: Time, least: u32) -> String {
    let (digits, least) = (format!("{:09}", time.subsec_nanosecond()), least as usize);
    format!("{:0<least$}", digits.trim_end_matches('0'))
}

fn with_fraction(whole: String, fraction: &str) -> String {
    match fraction {
        "" => whole,
        _ => format!("{whole}.{fraction}"),
    }
}

fn decimal(unscaled: i128, scale: usize) -> String {
    let digits = format!("{:0width$}", unscaled.unsigned_abs(), width = scale + 1);
    let (whole, part) = digits.split_at(digits.len() - scale);
    let sign = if unscaled < 0 { "-" } else { "" };
    with_fraction(format!("{sign}{whole}"), part)
}

/// As Java 19 and later print it: the fewest digits that read back the same, but at least two.
fn real<T: Copy + Into<f64> + LowerExp + std::fmt::Debug>(number: T) -> String {
    let size = number.into().abs();
    if !size.is_finite() || size == 0.0 || (1e-3..1e7).contains(&size) {
        return format!("{number:?}").replace("inf", "Infinity");
    }
    let shortest = format!("{number:e}");
    let digits = match shortest.contains('.') {
        true => shortest,
        false => format!("{number:.1e}"),
    };
    digits.to_uppercase()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    /// A type, what a person writes, and Java's two names for it.
    const SPELLINGS: &[[&str; 4]] = &[
        ["BOOLEAN", "TRUE", "true", "true"],
        ["TINYINT", " -007", "-7", "-7"],
        ["DECIMAL(5, 2)", "-.5", "-0.50", "-0.50"],
        ["DECIMAL", "12.0", "12", "12"],
        ["FLOAT", "0.1", "0.1", "0.1"],
        ["DOUBLE", "10000000", "1.0E7", "1.0E7"],
        ["DOUBLE", "5e-324", "4.9E-324", "4.9E-324"],
        ["DOUBLE", "-Infinity", "-Infinity", "-Infinity"],
        ["DATE", "2024-1-2", "19724", "2024-01-02"],
        ["DATE", "1969-12-31", "-1", "1969-12-31"],
        ["TIME", "01:02:03", "3723000", "01:02:03"],
        ["TIME(3)", "01:02:03", "3723000", "01:02:03.0"],
        ["TIME(2)", "01:02:03.456", "3723456", "01:02:03.45"],
        [
            "TIMESTAMP",
            "2024-01-02",
            "2024-01-02T00:00",
            "2024-01-02 00:00:00.000000",
        ],
        [
            "TIMESTAMP(0)",
            "2024-01-02 03:04:05",
            "2024-01-02T03:04:05",
            "2024-01-02 03:04:05",
        ],
        [
            "TIMESTAMP(4)",
            "2024-01-02 03:04:00.1234",
            "2024-01-02T03:04:00.123400",
            "2024-01-02 03:04:00.1234",
        ],
    ];

    fn kind(ty: &str) -> Kind {
        Kind::of(&serde_json::from_value(json!({"name": "c", "type": ty})).unwrap()).unwrap()
    }

    #[test]
    fn what_a_person_writes_gets_javas_name_and_reads_back() {
        for [ty, written, legacy, cast] in SPELLINGS {
            let (kind, value) = (kind(ty), kind(ty).parse(written).expect(written));
            assert_eq!(kind.spell(&value, true).unwrap(), *legacy);
            assert_eq!(kind.spell(&value, false).unwrap(), *cast);
            assert_eq!(kind.parse(legacy), Some(value));
        }
    }

    #[test]
    fn what_the_column_cannot_hold_is_no_value() {
        for (ty, text) in [
            ("TINYINT", "128"),
            ("INT", "1.5"),
            ("BOOLEAN", "maybe"),
            ("DECIMAL(3, 1)", "100"),
            ("DECIMAL(3, 1)", "1.25"),
            ("DECIMAL(3, 1)", "-"),
            ("DATE", "2023-02-29"),
            ("TIMESTAMP", "noon"),
        ] {
            assert_eq!(kind(ty).parse(text), None, "{ty} {text}");
        }
    }

    proptest! {
        #[test]
        fn no_bytes_panic(word: i64, offset in 0..40_i64, length in 0..40_i64, row: [u8; 32]) {
            let types = SPELLINGS.iter().map(|it| it[0]).chain(["STRING", "DECIMAL(38, 38)"]);
            for kind in types.map(kind) {
                for slot in [word, offset << 32 | length] {
                    if let Some(value) = kind.decode(slot.to_le_bytes(), &row) {
                        kind.spell(&value, true);
                        kind.spell(&value, false);
                    }
                }
            }
        }
    }
}
