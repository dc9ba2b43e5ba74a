//! The token file.
//!
//! ```text
//! token etl 6f1c0b7a9d2e4f58a3b1
//!   write paimon:sales lease:jobs/etl/*
//!   quota leases=1000 metadata=64MiB
//! ```
//!
//! No message quotes the file: a secret may stand anywhere in one that is broken.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::reload::read_file;
use super::rights::{Grants, Right, Scope, Space, needs_escape};
use crate::quota::{Quota, Quotas};

const SECRET_LENGTH: std::ops::RangeInclusive<usize> = 16..=1024;
const LONGEST_NAME: usize = 64;

pub type Fingerprint = [u8; 32];

/// One token. It has no `Debug`: a weak secret can be found from its hash.
#[derive(Clone, PartialEq, Eq)]
pub struct Entry {
    pub name: String,
    pub(super) fingerprint: Fingerprint,
    pub(super) grants: Grants,
    pub quotas: Arc<Quotas>,
}

impl Entry {
    /// Each right with its scope.
    pub fn grants(&self) -> impl Iterator<Item = (&'static str, String)> {
        let spell = |(right, scope): &(Right, Scope)| (right.word(), scope.to_string());
        self.grants.0.iter().map(spell)
    }
}

pub fn fingerprint(secret: &[u8]) -> Fingerprint {
    Sha256::digest(secret).into()
}

pub fn read_token_file(path: &Path) -> Result<Vec<Entry>, String> {
    parse_first(path, &read_file(path)?)
}

/// An empty file is a mistake at the start. Later it is how the last token is taken away.
pub(super) fn parse_first(path: &Path, bytes: &[u8]) -> Result<Vec<Entry>, String> {
    match parse(bytes) {
        Ok(entries) if entries.is_empty() => Err(format!("{} holds no token", path.display())),
        parsed => parsed.map_err(|cause| format!("{}: {cause}", path.display())),
    }
}

pub(super) fn parse(bytes: &[u8]) -> Result<Vec<Entry>, String> {
    let text = decode(bytes)?.replace("\r\n", "\n");
    let mut entries: Vec<Entry> = Vec::new();
    let (mut names, mut secrets) = (BTreeSet::new(), BTreeMap::new());
    for (line, number) in text.split(['\n', '\r']).zip(1..) {
        let at = |cause: String| format!("line {number}: {cause}");
        if line.contains(|c: char| c.is_control() && !c.is_whitespace()) {
            return Err(at(
                "it holds a control character: save it as plain UTF-8".into()
            ));
        }
        match &words(line)[..] {
            [] => {}
            [keyword, rest @ ..] if keyword.eq_ignore_ascii_case("token") => {
                let entry = token(rest).map_err(|cause| at(cause.into()))?;
                if !names.insert(entry.name.clone()) {
                    return Err(at("an earlier token has the same name".into()));
                }
                if let Some(earlier) = secrets.insert(entry.fingerprint, number) {
                    return Err(at(format!("line {earlier} has the same secret")));
                }
                entries.push(entry);
            }
            words => {
                let orphan = || at("expected `token NAME SECRET`".into());
                let entry = entries.last_mut().ok_or_else(orphan)?;
                match &*words[0].to_lowercase() {
                    "quota" | "quotas" => {
                        add_quotas(Arc::make_mut(&mut entry.quotas), &words[1..]).map_err(at)?;
                    }
                    _ => entry.grants.0.extend(grants(words).map_err(at)?),
                }
            }
        }
    }
    Ok(entries)
}

/// UTF-8, or the UTF-16 that PowerShell writes.
fn decode(bytes: &[u8]) -> Result<String, String> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = rest.as_chunks();
        let text = char::decode_utf16(pairs.iter().copied().map(unit));
        let text = text.collect::<Result<String, _>>().ok();
        text.filter(|_| odd.is_empty())
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => str::from_utf8(rest).ok().map(Into::into),
    };
    text.ok_or_else(|| "it is not UTF-8 text: save it as UTF-8".into())
}

/// The words before any comment, with their backslashes.
fn words(line: &str) -> Vec<&str> {
    let mut escaped = false;
    let ends_word = |c: char| {
        let ends = c.is_whitespace() && !escaped;
        escaped = c == '\\' && !escaped;
        ends
    };
    let words = line.split(ends_word).filter(|word| !word.is_empty());
    words.take_while(|word| !word.starts_with('#')).collect()
}

fn token(words: &[&str]) -> Result<Entry, &'static str> {
    let [name, secret] = words else {
        return Err("expected `token NAME SECRET`, with the rights on the lines below");
    };
    let plain = |c: char| c.is_ascii_alphanumeric() || "._-@/".contains(c);
    if name.len() > LONGEST_NAME || !name.chars().all(plain) {
        return Err("a token's name has up to 64 ASCII letters, digits and . _ - @ /");
    }
    let hashed = secret.split_once(':');
    let fingerprint = match hashed.filter(|(kind, _)| kind.eq_ignore_ascii_case("sha256")) {
        Some((_, hex)) => unhex(hex).ok_or("`sha256:` must be followed by 64 hex digits")?,
        None if !SECRET_LENGTH.contains(&secret.len()) => {
            return Err("a secret has 16 to 1,024 characters: `openssl rand -hex 32` makes one");
        }
        None if secret.contains(|c: char| !c.is_ascii_graphic() || "\"'`\\$<>".contains(c)) => {
            return Err("a secret is ASCII, without quotes or any of \\ $ < >");
        }
        None => fingerprint(secret.as_bytes()),
    };
    // What `printf %s "$UNSET" | sha256sum` gives.
    if fingerprint == self::fingerprint(b"") {
        return Err("this is the hash of an empty secret");
    }
    Ok(Entry {
        name: (*name).into(),
        fingerprint,
        grants: Grants::default(),
        quotas: Quotas::of(name).into(),
    })
}

fn unhex(hex: &str) -> Option<Fingerprint> {
    let digits = hex.chars().map(|c| c.to_digit(16).map(|digit| digit as u8));
    let digits: [u8; 64] = digits.collect::<Option<Vec<_>>>()?.try_into().ok()?;
    Some(std::array::from_fn(|index| {
        digits[2 * index] << 4 | digits[2 * index + 1]
    }))
}

fn grants(words: &[&str]) -> Result<Vec<(Right, Scope)>, String> {
    let first_scope = words.iter().position(|word| word.contains([':', '*']));
    let (listed, scopes) = words.split_at(first_scope.unwrap_or(words.len()));
    let mut rights = Vec::new();
    for (word, number) in listed.iter().zip(1..) {
        for name in word.split(',').filter(|name| !name.is_empty()) {
            let mut known = Right::ALL.into_iter();
            let right = known.find(|right| right.word().eq_ignore_ascii_case(name));
            let right = right.ok_or_else(|| {
                format!(
                    "word {number} is neither a right (read, lease, write, revoke) nor a scope \
                     (*, lease:..., meta:..., paimon:..., iceberg:...)"
                )
            })?;
            if !rights.contains(&right) {
                rights.push(right);
            }
        }
    }
    if rights.is_empty() || scopes.is_empty() {
        return Err("expected rights and then scopes, as in `read,lease lease:jobs/*`".into());
    }
    let mut grants = Vec::new();
    for (word, number) in scopes.iter().zip(listed.len() + 1..) {
        let scope = scope(word).map_err(|cause| format!("word {number}: {cause}"))?;
        grants.extend(rights.iter().map(|right| (*right, scope.clone())));
    }
    Ok(grants)
}

/// Reads `leases=100 metadata=64MiB`, with or without commas between them and blanks around `=`.
fn add_quotas(quotas: &mut Quotas, words: &[&str]) -> Result<(), String> {
    const EXPECTED: &str = "expected quotas as NAME=LIMIT, where NAME is leases, waiters, \
                            watches, metadata or writes";
    let line = words.join(" ");
    let mut pieces = line.split('=').map(str::trim).peekable();
    let mut name = pieces
        .next()
        .filter(|_| pieces.peek().is_some())
        .ok_or(EXPECTED)?;
    while let Some(piece) = pieces.next() {
        // A piece between two signs is one quota's limit, and then the next one's name.
        let (limit, next) = match pieces.peek() {
            Some(_) => piece.rsplit_once([' ', ',']).ok_or(EXPECTED)?,
            None => (piece, ""),
        };
        let mut known = Quota::ALL.into_iter();
        let quota = known
            .find(|it| it.word().eq_ignore_ascii_case(name))
            .ok_or(EXPECTED)?;
        let limit = quota.parse(limit.trim_end_matches([' ', ',']));
        let limit = limit.map_err(|cause| format!("the quota {}: {cause}", quota.word()))?;
        if quotas.set(quota, limit).is_some() {
            return Err(format!("the token has the quota {} already", quota.word()));
        }
        name = next;
    }
    Ok(())
}

fn scope(word: &str) -> Result<Scope, &'static str> {
    if word == "*" {
        return Ok(Scope {
            space: None,
            parts: Vec::new(),
            open: false,
        });
    }
    let (kind, text) = word.split_once(':').unwrap_or_default();
    let mut known = Space::ALL.into_iter();
    let space = known.find(|space| space.word().eq_ignore_ascii_case(kind));
    let space = space.ok_or("a scope is `*`, or starts with lease:, meta:, paimon: or iceberg:")?;

    let (mut parts, mut part, mut open) = (Vec::new(), String::new(), false);
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match (c, space) {
            _ if open => return Err("`*` may only come last; scopes are separated by spaces"),
            ('*', _) => open = true,
            ('\\', _) => part.push(chars.next().ok_or("it ends in a backslash")?),
            _ if space.separator(parts.len()) == Some(c) => parts.push(std::mem::take(&mut part)),
            ('/', Space::Meta) => return Err("each step of a path is KIND:NAME"),
            ('.', Space::Paimon) => return Err("write DATABASE.TABLE, and a dot in a name as \\."),
            ('$', Space::Paimon) => return Err("name the table: its rights cover its branches"),
            _ if needs_escape(c) || c.is_control() => {
                return Err(
                    "it holds a quote, a comma, a semicolon or an invisible character: remove \
                     it, or put a backslash before one that is part of the name",
                );
            }
            _ => part.push(c),
        }
    }
    if parts.iter().any(String::is_empty) {
        return Err("a part of the name is empty");
    }
    if !open && (part.is_empty() || (text.ends_with('/') && !text.ends_with("\\/"))) {
        return Err("the name is unfinished: end a prefix with `*`");
    }
    if !open && space == Space::Meta && parts.len() % 2 == 0 {
        return Err("each step of a path is KIND:NAME");
    }
    // All that lies in a database or an entity takes in the thing itself.
    open &= !part.is_empty();
    parts.extend(Some(part).filter(|part| !part.is_empty()));
    let space = Some(space);
    Ok(Scope { space, parts, open })
}
