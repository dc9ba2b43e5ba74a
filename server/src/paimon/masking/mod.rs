//! Keeps error messages readable in Paimon's Java client, which shows `******` for a whole message
//! if any part of it looks like the name of a secret.
//!
//! Our own words avoid the look, and a test holds them to that. The rest of a message is not ours to
//! choose: a table may be called `tokens`, and "orders as" spells `sas`.

#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use regex::Regex;

/// Java finds these in any case, and whatever stands between their letters but letters and digits.
const WORDS: [&str; 12] = [
    "password",
    "secret",
    "token",
    "credential",
    "accesskey",
    "accountkey",
    "encryptionkey",
    "authorization",
    "privatekey",
    "apikey",
    "signature",
    "sas",
];
/// And these as they stand.
const SPELLINGS: [&str; 3] = ["sig=", "\"sig\"", "'sig'"];

/// A message that needs stars is cut here, since it may quote a request of many megabytes.
const LONGEST: usize = 2048;

/// Each alternative's one group is its second letter.
static MARKER: LazyLock<Regex> = LazyLock::new(|| {
    let spread = |word: &str| {
        let letter = |(index, c)| match index {
            1 => format!("({c})"),
            _ => String::from(c),
        };
        let letters: Vec<_> = word.chars().enumerate().map(letter).collect();
        letters.join("[^a-z0-9]*")
    };
    let spellings = SPELLINGS.iter().map(|text| text.replace('i', "(i)"));
    let markers: Vec<_> = WORDS.map(spread).into_iter().chain(spellings).collect();
    Regex::new(&format!("(?i){}", markers.join("|"))).expect("a fixed pattern")
});

/// A name that goes on to its value, as in a signed URL, a header, JSON or XML.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    let names = WORDS.map(|word| word.replace("key", "[._-]?key")).join("|");
    let pattern = format!(r#"(?i)((?:{names}|\bsig\b)[\w.-]*(?:=|>|":|'=))|((?:{names}):)\S"#);
    Regex::new(&pattern).expect("a fixed pattern")
});

/// Whether Java would show nothing of this text.
pub fn is_masked(text: &str) -> bool {
    MARKER.is_match(text)
}

/// The message with one letter of each marker starred out, as in `t*kens`. It ends where a secret's
/// value may follow, which Java's masking would have kept out of its logs.
pub fn legible(message: &str) -> String {
    let mut text = reworded(message);
    if !is_masked(&text) {
        return text;
    }
    if text.len() > LONGEST {
        text.replace_range(text.floor_char_boundary(LONGEST).., "...");
    }
    if let Some(name) = ASSIGNMENT.captures(&text).and_then(only_group) {
        text.replace_range(name.end.., "...");
    }
    // Java reads across a star, so what is left of one marker may join into another.
    while MARKER.is_match(&text) {
        let letters = Vec::from_iter(MARKER.captures_iter(&text).filter_map(only_group));
        for letter in letters.into_iter().rev() {
            text.replace_range(letter, "*");
        }
    }
    text
}

/// Replaces words that gRPC's callers know, in the texts that they share with REST clients.
fn reworded(message: &str) -> String {
    let text = message.replace("bearer token", "bearer key");
    text.replace(" with token ", " with the fence ")
}

fn only_group(found: regex::Captures<'_>) -> Option<std::ops::Range<usize>> {
    Some(found.iter().skip(1).flatten().next()?.range())
}
