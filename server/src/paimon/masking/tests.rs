use std::path::{Path, PathBuf};

use proptest::prelude::*;

use super::*;

/// Where the text of an error that reaches a REST client can come from.
const SOURCES: &[&str] = &[
    "../../client/src/error.rs",
    "access/caller.rs",
    "access/gate.rs",
    "access/paimon.rs",
    "access/tokens.rs",
    "catalog",
    "cli/paimon_args.rs",
    "error.rs",
    "lease",
    "metadata",
    "paimon",
    "rest",
    "store",
    "turns",
];

/// The starts of texts in those files that only gRPC's callers or an operator's terminal get.
const NOT_FOR_REST: &[&str] = &[
    "(no token)",
    "an endpoint must not hold a user",
    "an import with a token",
    "page_token is not from a listing",
    "the page token is not one that this call gave",
    "the token must not be negative",
    "the URL must hold no credentials",
    "token is {token}",
    "token {token} does not hold",
    "{path} is leased",
];

/// The rule in the steps that Java takes, to hold the patterns against.
fn java_masks(text: &str) -> bool {
    let lower = text.to_lowercase();
    let bare = lower.replace(|c: char| !c.is_ascii_alphanumeric(), "");
    SPELLINGS.iter().any(|it| lower.contains(it)) || WORDS.iter().any(|it| bare.contains(it))
}

fn files(path: PathBuf) -> Vec<PathBuf> {
    let name = path.file_stem().unwrap().to_str().unwrap();
    if name.ends_with("tests") || name == "masking" {
        Vec::new()
    } else if path.is_dir() {
        let entries = path.read_dir().unwrap().map(|entry| entry.unwrap().path());
        entries.flat_map(files).collect()
    } else {
        vec![path]
    }
}

/// The string literals of more than one word, but for those of tests and log lines.
fn sentences(source: &str) -> Vec<String> {
    static LEXEME: LazyLock<Regex> = LazyLock::new(|| {
        let literal = r##"r#"((?s:.*?))"#|"((?s:\\.|[^"\\])*)""##;
        Regex::new(&format!(r"//.*|'(?:\\.|[^\\'])'|{literal}|tracing::|[;}}]")).unwrap()
    });
    let (mut found, mut in_log) = (Vec::new(), false);
    let source = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    for lexeme in LEXEME.captures_iter(source) {
        match (&lexeme[0], lexeme.get(1).or(lexeme.get(2))) {
            ("tracing::", _) => in_log = true,
            (";" | "}", _) => in_log = false,
            (_, Some(text)) if !in_log && text.as_str().contains(' ') => {
                found.push(text.as_str().to_owned());
            }
            _ => {}
        }
    }
    found
}

/// In a table of rules, a refusal's wording follows `//`.
fn wordings(table: &str) -> Vec<String> {
    let worded = table.lines().filter_map(|line| line.split_once(" // "));
    worded.map(|(_, text)| text.to_owned()).collect()
}

/// A format string's own words. Paimon's options, such as `data-token.enabled`, have no other name.
fn own_words(literal: &str) -> String {
    static OTHERS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\{[^{} ]*\}|[\w-]+(\.[\w-]+)+").unwrap());
    let text = literal.replace("\\\"", "\"").replace("\\n", " ");
    reworded(&OTHERS.replace_all(&text, "0"))
}

#[test]
fn no_message_in_the_source_would_be_masked() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut seen, mut masked) = (0, Vec::new());
    for file in SOURCES.iter().flat_map(|source| files(root.join(source))) {
        let source = std::fs::read_to_string(&file).unwrap();
        let is_rust = file.extension().is_some_and(|it| it == "rs");
        let texts = if is_rust { sentences } else { wordings };
        for text in texts(&source) {
            seen += 1;
            let exempt = NOT_FOR_REST.iter().any(|start| text.starts_with(start));
            if !exempt && java_masks(&own_words(&text)) {
                masked.push(format!("{}: {text}", file.display()));
            }
        }
    }
    assert!(seen > 200, "only {seen} texts were found");
    assert!(masked.is_empty(), "reword these:\n{}", masked.join("\n"));
}

#[test]
fn the_scan_finds_words_that_join_and_skips_what_no_client_sees() {
    let source = r#"
        // "a secret comment"
        tracing::warn!(quote = %'"', "a token in a log");
        invalid(format!("{token} has \
            a snapshot"));
        invalid(format!("{token} needs data-token.enabled"));
    "#;
    let found = sentences(source);
    let masked = found.iter().map(|text| java_masks(&own_words(text)));
    assert_eq!(Vec::from_iter(masked), [true, false], "{found:?}");
}

#[test]
fn a_users_name_loses_one_letter_and_a_secrets_value_is_cut() {
    for (message, shown) in [
        ("Table d.t does not exist", "Table d.t does not exist"),
        ("Table d.Tokens is gone", "Table d.T*kens is gone"),
        ("d.api_keys: it is gone", "d.a*i_keys: it is gone"),
        ("use orders as it is", "use orders *s it is"),
        ("no column \"sig\"", "no column \"s*g\""),
        ("the bearer token etl", "the bearer key etl"),
        ("GET /f?X-Signature=12ab: 403", "GET /f?X-S*gnature=..."),
        ("GET /f?sig=12ab: 403", "GET /f?s*g=..."),
        ("s3.access-key=12ab is bad", "s3.a*cess-key=..."),
        ("x-security-token:12ab", "x-security-t*ken:..."),
        ("<AWSAccessKeyId>12ab<", "<AWSA*cessKeyId>..."),
        (r#"{"password": "12ab"}"#, r#"{"p*ssword":..."#),
    ] {
        assert_eq!(legible(message), shown);
    }
    assert!(legible(&"sa".repeat(1 << 20)).len() < 2 * LONGEST);
}

proptest! {
    #[test]
    fn nothing_that_is_sent_is_masked(
        text in "(s|a|S|sas|to|ken|\u{212a}en|sig|api|key|secre|t|[ ='\"._é1]){0,16}"
    ) {
        prop_assert_eq!(is_masked(&text), java_masks(&text));
        prop_assert!(!java_masks(&legible(&text)), "{}", legible(&text));
    }
}
