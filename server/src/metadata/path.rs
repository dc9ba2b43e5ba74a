//! Paths of entities, and their limits.

use std::{fmt, ops::Deref};

use leasegate_proto::v1;

use super::{Error, MAX_DEPTH};

const MAX_KIND: usize = 128;
pub(super) const MAX_NAME: usize = 1024;
pub(super) const RESERVED: &str = "leasegate.";

/// One step of a [`Path`].
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Segment {
    pub kind: String,
    pub name: String,
}

impl Segment {
    pub fn new(kind: impl Into<String>, name: impl Into<String>) -> Self {
        Self {
            kind: kind.into(),
            name: name.into(),
        }
    }

    pub(super) fn validate(&self) -> Result<(), Error> {
        validate_kind(&self.kind)?;
        validate_text("a name", &self.name, MAX_NAME)
    }
}

pub(super) fn validate_kind(kind: &str) -> Result<(), Error> {
    validate_text("a kind", kind, MAX_KIND)
}

pub(super) fn validate_text(what: &str, text: &str, max: usize) -> Result<(), Error> {
    if (1..=max).contains(&text.len()) {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "{what} must have 1 to {max} bytes, but has {}",
        text.len()
    )))
}

/// Where an entity is. The empty path is the root, which is not an entity.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Path(Vec<Segment>);

impl Path {
    pub fn root() -> Self {
        Self::default()
    }

    pub fn child(&self, kind: impl Into<String>, name: impl Into<String>) -> Self {
        self.join(Segment::new(kind, name))
    }

    pub fn join(&self, segment: Segment) -> Self {
        self.iter().cloned().chain([segment]).collect()
    }

    /// The root is its own parent.
    pub fn parent(&self) -> Self {
        self.first_segments(self.len().saturating_sub(1))
    }

    /// The last segment's name.
    pub fn name(&self) -> &str {
        self.last().map_or("", |segment| &segment.name)
    }

    /// Whether the path belongs to Leasegate itself, so that `MetadataService` may only read it.
    pub fn is_reserved(&self) -> bool {
        self.first()
            .is_some_and(|segment| segment.kind.starts_with(RESERVED))
    }

    pub(super) fn first_segments(&self, count: usize) -> Self {
        self.iter().take(count).cloned().collect()
    }

    /// Checks the limits. The root passes.
    pub(super) fn validate(&self) -> Result<(), Error> {
        if self.len() > MAX_DEPTH {
            return Err(Error::Invalid(format!(
                "the path has a depth of {}, over the limit of {MAX_DEPTH}",
                self.len()
            )));
        }
        self.iter().try_for_each(Segment::validate)
    }

    /// Checks that an entity could be here, and gives its own segment.
    pub(super) fn leaf(&self) -> Result<&Segment, Error> {
        self.validate()?;
        self.last()
            .ok_or_else(|| Error::Invalid("the path is empty".into()))
    }
}

impl Deref for Path {
    type Target = [Segment];

    fn deref(&self) -> &[Segment] {
        &self.0
    }
}

impl FromIterator<Segment> for Path {
    fn from_iter<I: IntoIterator<Item = Segment>>(segments: I) -> Self {
        Self(segments.into_iter().collect())
    }
}

impl From<Vec<v1::Segment>> for Path {
    fn from(wire: Vec<v1::Segment>) -> Self {
        wire.into_iter()
            .map(|segment| Segment::new(segment.kind, segment.name))
            .collect()
    }
}

impl From<Path> for Vec<v1::Segment> {
    fn from(path: Path) -> Self {
        let to_wire = |Segment { kind, name }| v1::Segment { kind, name };
        path.0.into_iter().map(to_wire).collect()
    }
}

/// For messages. They travel in a gRPC trailer of a few KiB, so a long path loses its start.
impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 400;
        let steps: Vec<_> = self
            .iter()
            .map(|step| format!("{}:{}", step.kind.escape_debug(), step.name.escape_debug()))
            .collect();
        let text = steps.join("/");
        match text.ceil_char_boundary(text.len().saturating_sub(SHOWN)) {
            0 => f.write_str(&text),
            cut => write!(f, "...{}", &text[cut..]),
        }
    }
}
