//! Page tokens and name patterns.

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::Result;
use crate::paimon::Call;
use crate::rest::{Reply, RestError};

/// The page that a call asks for. A token names the last item sent, so no change to the list can
/// repeat or skip one that stays.
pub struct Pager {
    pub size: usize,
    /// The parts of the last item's name.
    after: Vec<String>,
    only_hex: bool,
}

impl Pager {
    pub fn of_names(call: &Call) -> Result<Self> {
        Self::new(call, 1000, 1)
    }

    /// For names with their database.
    pub fn of_full_names(call: &Call) -> Result<Self> {
        Self::new(call, 1000, 2)
    }

    /// For items that each cost a read.
    pub fn of_documents(call: &Call) -> Result<Self> {
        Self::new(call, 100, 1)
    }

    fn new(call: &Call, largest: usize, parts: usize) -> Result<Self> {
        let size = match call.query("maxResults").map(str::parse::<usize>) {
            None | Some(Ok(0)) => largest,
            Some(Ok(size)) => size.min(largest),
            Some(Err(_)) => return Err(RestError::invalid("maxResults must be a count")),
        };
        let after = call.query("pageToken").map(|token| read(token, parts));
        Ok(Self {
            size,
            after: after.unwrap_or_default(),
            only_hex: false,
        })
    }

    pub fn in_hex(self, only_hex: bool) -> Self {
        Self { only_hex, ..self }
    }

    pub fn after(&self, part: usize) -> Option<&str> {
        self.after.get(part).map(String::as_str)
    }

    /// A page of rising ids, turned round, and the next page's token.
    pub fn newest_first(&self, mut ids: Vec<i64>) -> Result<(Vec<i64>, Option<String>)> {
        if let Some(after) = self.after(0) {
            let after: i64 = after.parse().map_err(|_| bad_token())?;
            ids.retain(|id| *id < after);
        }
        ids.reverse();
        let more = ids.len() > self.size;
        ids.truncate(self.size);
        let last = ids.last().filter(|_| more);
        let next = last.map(|last| hex(&[&last.to_string()]));
        Ok((ids, next))
    }

    /// The start of what is left of a list, and the next page's token. As with Paimon's own
    /// server, a full page has one even if it is the last.
    pub fn cut<T: ToString>(&self, mut items: Vec<T>) -> (Vec<T>, Option<String>) {
        items.truncate(self.size);
        let last = items.get(self.size - 1);
        let next = last.map(|last| self.token(&[&last.to_string()]));
        (items, next)
    }

    pub fn token(&self, parts: &[&str]) -> String {
        if self.only_hex {
            hex(parts)
        } else {
            token(parts)
        }
    }
}

/// The name itself, unless it could be misread, or a client's URL encoding could change it.
pub fn token(parts: &[&str]) -> String {
    let name = parts.join(".");
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-.=/".contains(c);
    if name.chars().all(is_plain) && read(&name, parts.len()) == parts {
        return name;
    }
    hex(parts)
}

/// A token is taken for hex if that gives text, and otherwise for the name itself.
fn read(token: &str, parts: usize) -> Vec<String> {
    let split = || token.splitn(parts, '.');
    let decoded = split().map(unhex).collect::<Option<_>>();
    decoded.unwrap_or_else(|| split().map(str::to_owned).collect())
}

fn hex(parts: &[&str]) -> String {
    let hex = |part: &&str| part.bytes().map(|byte| format!("{byte:02x}")).collect();
    parts.iter().map(hex).collect::<Vec<String>>().join(".")
}

fn unhex(text: &str) -> Option<String> {
    let byte = |at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok();
    let bytes = (0..text.len()).step_by(2).map(byte);
    String::from_utf8(bytes.collect::<Option<_>>()?).ok()
}

fn bad_token() -> RestError {
    RestError::invalid("the page marker is not one that this list gave out")
}

pub struct Paged<'a, T> {
    key: &'a str,
    items: Vec<T>,
    next: Option<String>,
}

impl<'a, T: Serialize> Paged<'a, T> {
    pub fn reply(key: &'a str, items: Vec<T>, next: Option<String>) -> Result<Reply> {
        Reply::json(&Self { key, items, next })
    }
}

impl<T: Serialize> Serialize for Paged<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(2))?;
        map.serialize_entry(self.key, &self.items)?;
        // Python cannot read a list without this key, even on the last page.
        map.serialize_entry("nextPageToken", &self.next)?;
        map.end()
    }
}

/// The part of SQL's LIKE that Paimon uses: a name, or a prefix and `%`. `\` escapes, and `_` is
/// an ordinary character.
#[derive(Debug, PartialEq, Eq)]
pub struct Pattern {
    pub prefix: String,
    is_open: bool,
}

impl Pattern {
    /// No pattern matches every name.
    pub fn parse(pattern: Option<&str>) -> Result<Self> {
        let pattern = pattern.unwrap_or("%");
        let (mut prefix, mut is_open) = (String::new(), false);
        let mut chars = pattern.chars();
        while let Some(c) = chars.next() {
            match c {
                '%' => is_open = true,
                _ if is_open => {
                    return Err(RestError::invalid(format!(
                        "the pattern {pattern:?} is not a prefix: `%` may only come last"
                    )));
                }
                '\\' => prefix.push(chars.next().unwrap_or('\\')),
                _ => prefix.push(c),
            }
        }
        Ok(Self { prefix, is_open })
    }

    pub fn is_exact(&self) -> bool {
        !self.is_open
    }

    pub fn matches(&self, name: &str) -> bool {
        name == self.prefix || (self.is_open && name.starts_with(&self.prefix))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_a_name_or_a_prefix() {
        let matches = |pattern, name| Pattern::parse(Some(pattern)).unwrap().matches(name);
        assert!(matches("a%", "a") && matches("a%%", "ab") && !matches("a%", "ba"));
        assert!(matches("a", "a") && !matches("a", "ab"));
        assert!(matches("a_%", "a_b") && !matches("a_%", "axb"));
        assert!(matches(r"a\%", "a%") && !matches(r"a\%", "ab"));
        assert!(matches(r"a\_b%", "a_bc"));
        assert!(Pattern::parse(Some("%a")).is_err());
    }

    #[test]
    fn any_name_survives_a_token_and_no_token_panics() {
        let names = ["t", "a.b", "a.b/é %", "6162", "61.62", "20250101", "a\n"];
        for first in names {
            assert_eq!(read(&token(&[first]), 1), [first]);
            for second in names {
                assert_eq!(read(&token(&[first, second]), 2), [first, second]);
                assert_eq!(read(&hex(&[first, second]), 2), [first, second]);
            }
        }
        assert_eq!(token(&["d", "t.1"]), "d.t.1");
        for text in ["6", "zz", "é", "aé1", "ff"] {
            assert_eq!(unhex(text), None, "{text}");
        }
    }
}
