//! Rights, and the names that they are held over.

use std::fmt;

/// The most characters of a name that a message shows. It must fit in a gRPC trailer.
const SHOWN: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Right {
    Read,
    Lease,
    Write,
    Revoke,
}

impl Right {
    pub const ALL: [Self; 4] = [Self::Read, Self::Lease, Self::Write, Self::Revoke];

    pub fn word(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Lease => "lease",
            Self::Write => "write",
            Self::Revoke => "revoke",
        }
    }

    /// Every answer shows what it is about, and a writer takes leases to get its turn.
    fn includes(self, other: Self) -> bool {
        self == other || other == Self::Read || (self, other) == (Self::Write, Self::Lease)
    }
}

/// The kinds of name. A prefix of one kind never reaches into another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// One part: the resource.
    Lease,
    /// A kind and a name for each step of the path.
    Meta,
    /// The database, then the table.
    Paimon,
    /// Each level of the namespace, then the table or view.
    Iceberg,
}

impl Space {
    pub const ALL: [Self; 4] = [Self::Lease, Self::Meta, Self::Paimon, Self::Iceberg];

    pub fn word(self) -> &'static str {
        match self {
            Self::Lease => "lease",
            Self::Meta => "meta",
            Self::Paimon => "paimon",
            Self::Iceberg => "iceberg",
        }
    }

    /// What stands between the part at `index` and the next.
    pub fn separator(self, index: usize) -> Option<char> {
        match self {
            Self::Lease => None,
            Self::Meta => Some([':', '/'][index % 2]),
            Self::Paimon => (index == 0).then_some('.'),
            Self::Iceberg => Some('.'),
        }
    }

    /// A name as a scope would spell it.
    fn spell(self, parts: &[impl AsRef<str>]) -> String {
        let mut text = format!("{}:", self.word());
        for (index, part) in parts.iter().enumerate() {
            text.extend(index.checked_sub(1).and_then(|index| self.separator(index)));
            for c in part.as_ref().chars() {
                let separates = match self {
                    Self::Lease => false,
                    Self::Meta => c == '/' || self.separator(index) == Some(c),
                    Self::Paimon => matches!(c, '.' | '$'),
                    Self::Iceberg => c == '.',
                };
                if separates || needs_escape(c) {
                    text.push('\\');
                }
                text.push(c);
            }
        }
        text
    }

    /// A name, or with no parts the whole space, for a message.
    pub fn show(self, parts: &[&str]) -> String {
        let text = self.spell(parts) + if parts.is_empty() { "*" } else { "" };
        let mut shown: String = text.chars().take(SHOWN).collect();
        if shown.len() < text.len() {
            shown.push_str("...");
        }
        shown.replace(char::is_control, "\u{fffd}")
    }
}

/// Whether a character is more likely a slip than part of a name, unless a backslash says so.
pub fn needs_escape(c: char) -> bool {
    let is_quote = matches!(c, '"' | '\'' | '`' | '\u{2018}'..='\u{201f}');
    let is_unseen = matches!(
        c,
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}'
    );
    is_quote || is_unseen || c.is_whitespace() || matches!(c, '\\' | '*' | ',' | ';')
}

/// A set of names: those that start with these parts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope {
    /// `None` is every space.
    pub space: Option<Space>,
    pub parts: Vec<String>,
    /// Whether the last part need only start the name's.
    pub open: bool,
}

impl Scope {
    fn is_in(&self, space: Space) -> bool {
        self.space.is_none_or(|own| own == space)
    }

    fn covers(&self, space: Space, name: &[&str]) -> bool {
        let fits = |(index, (part, given)): (usize, (&String, &&str))| {
            part == given || (self.open && index + 1 == self.parts.len() && given.starts_with(part))
        };
        self.is_in(space)
            && self.parts.len() <= name.len()
            && self.parts.iter().zip(name).enumerate().all(fits)
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(space) = self.space else {
            return formatter.write_str("*");
        };
        let count = self.parts.len();
        let tail = match space {
            _ if self.open || count == 0 => "*",
            Space::Meta if count % 2 == 1 => ":*",
            _ => "",
        };
        write!(formatter, "{}{tail}", space.spell(&self.parts))
    }
}

/// All that one token may do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Grants(pub Vec<(Right, Scope)>);

impl Grants {
    fn scopes(&self, right: Right) -> impl Iterator<Item = &Scope> {
        let held = self.0.iter().filter(move |(held, _)| held.includes(right));
        held.map(|(_, scope)| scope)
    }

    /// Whether the right is held over this name, and so over all that lies below it.
    pub fn allow(&self, right: Right, space: Space, name: &[&str]) -> bool {
        self.scopes(right).any(|scope| scope.covers(space, name))
    }

    /// Whether the right is held over any name in the space.
    pub fn allow_some(&self, right: Right, space: Space) -> bool {
        self.scopes(right).any(|scope| scope.is_in(space))
    }

    /// Whether this name, or any below it, may be read.
    pub fn read_some_in(&self, space: Space, name: &[&str]) -> bool {
        let below = |scope: &Scope| {
            let mut parts = scope.parts.iter().zip(name);
            scope.is_in(space) && parts.all(|(part, given)| part == given)
        };
        self.allow(Right::Read, space, name) || self.scopes(Right::Read).any(below)
    }

    pub fn read_everything(&self) -> bool {
        let whole = |space| self.allow(Right::Read, space, &[]);
        Space::ALL.into_iter().all(whole)
    }

    /// Whether every resource that starts with `prefix` may be read.
    pub fn read_all_under(&self, prefix: &str) -> bool {
        let is_prefix = |scope: &&Scope| scope.open || scope.parts.is_empty();
        let mut prefixes = self.scopes(Right::Read).filter(is_prefix);
        prefixes.any(|scope| scope.covers(Space::Lease, &[prefix]))
    }

    /// Whether a `lease:` scope names any resource that starts with `prefix`.
    pub fn read_some_under(&self, prefix: &str) -> bool {
        let inside = |scope: &Scope| {
            scope.is_in(Space::Lease) && scope.parts.iter().all(|part| part.starts_with(prefix))
        };
        self.read_all_under(prefix) || self.scopes(Right::Read).any(inside)
    }
}
