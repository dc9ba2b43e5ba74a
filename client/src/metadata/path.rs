//! Paths of entities, and their text form.

use std::{fmt, str::FromStr};

use leasegate_proto::v1;

use crate::Error;

/// One step of a [`Path`].
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Segment {
    /// Any text of 1 to 128 bytes, such as `table`.
    pub kind: String,
    /// Any text of 1 to 1,024 bytes.
    pub name: String,
}

/// Where an entity is: up to 32 segments from the root.
///
/// As text it is `catalog:lake/table:orders`. A backslash makes the next character literal, which
/// `/`, `\` and a `:` in a kind need.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Path(Vec<Segment>);

impl Path {
    /// The parent of the top level. It is not an entity.
    pub fn root() -> Self {
        Self::default()
    }

    /// This path, one step further.
    #[must_use]
    pub fn child(&self, kind: impl Into<String>, name: impl Into<String>) -> Self {
        let (kind, name) = (kind.into(), name.into());
        Self([&self.0[..], &[Segment { kind, name }]].concat())
    }

    /// This path without its last step. The root is its own parent.
    #[must_use]
    pub fn parent(&self) -> Self {
        Self(self.0[..self.0.len().saturating_sub(1)].to_vec())
    }

    /// The steps from the root.
    pub fn segments(&self) -> &[Segment] {
        &self.0
    }

    /// The last step's name.
    pub fn name(&self) -> &str {
        self.0.last().map_or("", |segment| &segment.name)
    }

    pub(super) fn to_wire(&self) -> Vec<v1::Segment> {
        let to_wire = |Segment { kind, name }| v1::Segment { kind, name };
        self.0.iter().cloned().map(to_wire).collect()
    }

    pub(super) fn from_wire(path: Vec<v1::Segment>) -> Self {
        let from_wire = |v1::Segment { kind, name }| Segment { kind, name };
        Self(path.into_iter().map(from_wire).collect())
    }
}

impl fmt::Display for Path {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let escape = |text: &str| text.replace('\\', r"\\").replace('/', r"\/");
        let step = |step: &Segment| {
            let kind = escape(&step.kind).replace(':', r"\:");
            format!("{kind}:{}", escape(&step.name))
        };
        formatter.pad(&self.0.iter().map(step).collect::<Vec<_>>().join("/"))
    }
}

impl FromStr for Path {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let invalid = |cause| Error::Invalid(format!("path {text:?}: {cause}"));
        let mut segments = Vec::new();
        let (mut kind, mut part) = (None, String::new());
        let mut characters = text.chars();
        while !text.is_empty() {
            match characters.next() {
                Some('\\') => {
                    let literal = characters.next();
                    part.push(literal.ok_or_else(|| invalid("it ends in a backslash"))?);
                }
                Some(':') if kind.is_none() => kind = Some(std::mem::take(&mut part)),
                end @ (Some('/') | None) => {
                    let (kind, name) = (kind.take().unwrap_or_default(), std::mem::take(&mut part));
                    if kind.is_empty() || name.is_empty() {
                        return Err(invalid("each step is KIND:NAME, as in catalog:a/table:b"));
                    }
                    segments.push(Segment { kind, name });
                    if end.is_none() {
                        break;
                    }
                }
                Some(character) => part.push(character),
            }
        }
        Ok(Self(segments))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    const TEXT: &str = r"[a:/\\é ]{1,4}";

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_path_survives_its_text(steps in vec((TEXT, TEXT), 0..4)) {
            let path = steps.iter().fold(Path::root(), |path, (kind, name)| path.child(kind, name));
            prop_assert_eq!(path.to_string().parse(), Ok(path));
        }
    }

    #[test]
    fn text_that_is_no_path_is_named() {
        for text in ["orders", "table:", ":orders", "a:b/", "/a:b", r"a:b\"] {
            let error = text.parse::<Path>().unwrap_err().to_string();
            assert!(error.contains(&format!("{text:?}")), "{error}");
        }
    }
}
