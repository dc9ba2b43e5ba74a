//! Page tokens and name patterns.

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::Result;
use crate::paimon::{Call, Reply, RestError};

/// The page that a call asks for. A token names the last item sent, so no change to the list can
/// repeat or skip one that stays.
pub struct Pager {
    pub size: usize,
    /// The parts of the last item's name.
    after: Vec<String>,
}

impl Pager {
    pub fn of_names(call: &Call) -> Result<Self> {
        Self::new(call, 1000)
    }

    /// For items that each cost a read.
    pub fn of_documents(call: &Call) -> Result<Self> {
        Self::new(call, 100)
    }

    fn new(call: &Call, largest: usize) -> Result<Self> {
        let size = match call.query("maxResults").map(str::parse::<usize>) {
            None | Some(Ok(0)) => largest,
            Some(Ok(size)) => size.min(largest),
            Some(Err(_)) => return Err(RestError::invalid("maxResults must be a count")),
        };
        let parts = call.query("pageToken").into_iter();
        let after = parts.flat_map(|token| token.split('.')).map(unhex);
        let after = after.collect::<Option<_>>().ok_or_else(bad_token)?;
        Ok(Self { size, after })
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
        Ok(self.cut(ids))
    }

    /// The start of what is left of a list, and the next page's token.
    pub fn cut<T: ToString>(&self, mut items: Vec<T>) -> (Vec<T>, Option<String>) {
        let more = items.len() > self.size;
        items.truncate(self.size);
        let last = items.last().filter(|_| more);
        let next = last.map(|last| token(&[&last.to_string()]));
        (items, next)
    }
}

/// In hex, which survives however often a client encodes it.
pub fn token(parts: &[&str]) -> String {
    let hex = |part: &&str| part.bytes().map(|byte| format!("{byte:02x}")).collect();
    parts.iter().map(hex).collect::<Vec<String>>().join(".")
}

fn unhex(text: &str) -> Option<String> {
    let byte = |at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok();
    let bytes = (0..text.len()).step_by(2).map(byte);
    String::from_utf8(bytes.collect::<Option<_>>()?).ok()
}

fn bad_token() -> RestError {
    RestError::invalid("pageToken is not one that this list gave out")
}

pub struct Paged<T> {
    key: &'static str,
    items: Vec<T>,
    next: Option<String>,
}

impl<T: Serialize> Paged<T> {
    pub fn reply(key: &'static str, items: Vec<T>, next: Option<String>) -> Result<Reply> {
        Reply::json(&Self { key, items, next })
    }
}

impl<T: Serialize> Serialize for Paged<T> {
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
        assert_eq!(unhex(&token(&["a.b/é %"])).unwrap(), "a.b/é %");
        for text in ["6", "zz", "é", "aé1", "ff"] {
            assert_eq!(unhex(text), None, "{text}");
        }
    }
}
