//! What the format key holds.

use std::fmt;

use crate::store::FORMATS;

/// Under the prefix, the key that holds the [`Stamp`].
pub const FORMAT_KEY: &str = "format";
const UNFINISHED: &str = "unfinished ";
const OF_FORMAT: &str = " of format ";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    pub format: i64,
    /// No sidecar serves the store while this is set.
    pub unfinished: Option<Work>,
}

/// An admin command that has the store to itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Work {
    Restore,
    Move,
}

impl Stamp {
    pub fn serving(format: i64) -> Self {
        let unfinished = None;
        Self { format, unfinished }
    }

    /// The error is what was found instead, fit to be shown.
    pub fn parse(value: &[u8]) -> Result<Self, String> {
        let works = [None, Some(Work::Restore), Some(Work::Move)];
        FORMATS
            .flat_map(|format| works.map(|unfinished| Self { format, unfinished }))
            .find(|stamp| stamp.to_string().as_bytes() == value)
            .ok_or_else(|| value[..value.len().min(32)].escape_ascii().to_string())
    }
}

/// A Leasegate that knows only format 1 finishes the work that names no format, and refuses the rest.
impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.unfinished, self.format) {
            (None, format) => write!(f, "{format}"),
            (Some(work), 1) => write!(f, "{UNFINISHED}{work}"),
            (Some(work), format) => write!(f, "{UNFINISHED}{work}{OF_FORMAT}{format}"),
        }
    }
}

impl fmt::Display for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Restore => "restore",
            Self::Move => "move",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_exact_texts_of_known_formats_are_read() {
        for (text, format, unfinished) in [
            ("1", 1, None),
            ("2", 2, None),
            ("unfinished restore", 1, Some(Work::Restore)),
            ("unfinished move of format 2", 2, Some(Work::Move)),
        ] {
            let stamp = Stamp { format, unfinished };
            assert_eq!(Stamp::parse(text.as_bytes()), Ok(stamp));
        }
        for text in ["", "0", "3", "02", "unfinished move of format 3"] {
            assert_eq!(Stamp::parse(text.as_bytes()), Err(text.into()));
        }
    }
}
