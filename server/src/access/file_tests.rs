use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::file::{fingerprint, parse};
use super::rights::Right::{Lease, Read, Revoke, Write};
use super::rights::{Grants, Space};

const SECRET: &str = "0123456789abcdefSECRET";
const SAMPLE: &str = "\
# The nightly jobs
token etl 0123456789abcdefSECRET
  read, lease  lease:jobs/*  # and their own tables
  write paimon:sales.orders meta:catalog:lake/table:é*

token scraper sha256:00112233445566778899aabbccddeeff00112233445566778899AABBCCDDEEFF
";

fn grants(line: &str) -> Grants {
    let entries = parse(format!("token t {SECRET}\n{line}").as_bytes());
    entries.unwrap().remove(0).grants
}

fn covers(scope: &str, space: Space, name: &[&str]) -> bool {
    grants(&format!("read {scope}")).allow(Read, space, name)
}

#[test]
fn a_scope_covers_its_name_and_what_lies_in_it() {
    use Space::{Lease, Meta, Paimon};
    let table: &[(&str, Space, &[&str], bool)] = &[
        ("*", Meta, &[], true),
        ("lease:*", Meta, &["a", "b"], false),
        ("lease:jobs/*", Lease, &["jobs/a"], true),
        ("lease:jobs/*", Lease, &["jobs"], false),
        ("lease:jobs", Lease, &["jobs/a"], false),
        (r"lease:a\ b\*", Lease, &["a b*"], true),
        (r"lease:a\ b\*", Lease, &["a bc"], false),
        ("paimon:sales", Paimon, &["sales", "orders"], true),
        ("paimon:sales", Paimon, &["sales_eu"], false),
        ("paimon:sales.*", Paimon, &["sales"], true),
        ("paimon:sales.*", Paimon, &["sales.eu", "t"], false),
        ("paimon:sales*", Paimon, &["sales_eu", "t"], true),
        ("paimon:sales.o*", Paimon, &["sales", "orders"], true),
        ("paimon:sales.o*", Paimon, &["sales_eu", "orders"], false),
        ("paimon:sales.o*", Paimon, &["sales"], false),
        (r"paimon:a\.b.c", Paimon, &["a.b", "c"], true),
        ("paimon:sales", Paimon, &[], false),
        ("meta:c:lake", Meta, &["c", "lake", "t", "x"], true),
        ("meta:c:lake", Meta, &["c", "lake/t:x"], false),
        ("meta:c:lake/*", Meta, &["c", "lake"], true),
        ("meta:c:lake/t:*", Meta, &["c", "lake"], false),
        ("meta:c:lake/t:*", Meta, &["c", "lake", "t", "x"], true),
        ("meta:c:a:b", Meta, &["c", "a:b"], true),
    ];
    for (scope, space, name, expected) in table {
        assert_eq!(covers(scope, *space, name), *expected, "{scope} {name:?}");
    }
}

#[test]
fn only_revoke_gives_revoke_and_only_write_gives_write() {
    let held = |line: &str| {
        [Read, Lease, Write, Revoke].map(|right| grants(line).allow(right, Space::Lease, &["a"]))
    };
    assert_eq!(held("read *"), [true, false, false, false]);
    assert_eq!(held("lease *"), [true, true, false, false]);
    assert_eq!(held("write *"), [true, true, true, false]);
    assert_eq!(held("revoke *"), [true, false, false, true]);
    assert_eq!(held(""), [false; 4]);
}

#[test]
fn a_listing_is_whole_only_under_a_prefix() {
    let grants = grants("read lease:jobs/* lease:one paimon:*");
    let under = |prefix| {
        (
            grants.read_all_under(prefix),
            grants.read_some_under(prefix),
        )
    };
    assert_eq!(under("jobs/a"), (true, true));
    assert_eq!(under("jo"), (false, true));
    assert_eq!(under("one"), (false, true));
    assert_eq!(under("ones"), (false, false));
}

#[test]
fn the_file_reads_alike_however_an_editor_saved_it() {
    let expected = parse(SAMPLE.as_bytes()).unwrap();
    assert_eq!(expected[0].fingerprint, fingerprint(SECRET.as_bytes()));
    assert_eq!(expected[0].grants().count(), 4);
    assert_eq!(expected[1].fingerprint[15..18], [0xff, 0, 0x11]);
    let marked = format!("\u{feff}{SAMPLE}");
    for saved in [
        SAMPLE.replace('\n', "\r\n").into_bytes(),
        SAMPLE.replace('\n', "\r").into_bytes(),
        SAMPLE.replace(' ', "\t").into_bytes(),
        SAMPLE.replace(' ', "\u{a0}").into_bytes(),
        SAMPLE.replace("token", "  Token").trim_end().into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        marked.into_bytes(),
    ] {
        assert!(parse(&saved).unwrap() == expected, "{saved:?}");
    }
}

#[test]
fn a_slip_is_refused_by_its_line_and_never_quoted() {
    let empty = "token b sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
    for (line, cause) in [
        ("token b", "token NAME SECRET"),
        ("token b short", "16 to"),
        ("token b ${SECRET_FROM_THE_VAULT}", "without quotes"),
        ("token b \"0123456789abcdef\"", "without quotes"),
        ("token b sha256:12", "64 hex"),
        (empty, "empty secret"),
        ("token a 0123456789abcdef", "same name"),
        (&format!("token b {SECRET}"), "line 1 has the same secret"),
        (&format!("tokn b {SECRET}"), "word 1"),
        (SECRET, "word 1"),
        ("\x1b[1mread *", "control character"),
        ("read", "rights and then scopes"),
        ("lease:jobs/*", "rights and then scopes"),
        ("read jobs/*", "starts with lease:"),
        ("read lease:jobs/", "end a prefix"),
        ("read paimon:sales.", "end a prefix"),
        ("read paimon:*.orders", "only come last"),
        ("read paimon:a, paimon:b", "comma"),
        ("read lease:\"a b\"", "quote"),
        ("read paimon:a.b.c", "a dot"),
        ("read paimon:a.b$branch_c", "branches"),
        ("read meta:lake", "KIND:NAME"),
        ("read * write *", "word 3"),
    ] {
        let error = parse(format!("token a {SECRET}\n{line}").as_bytes());
        let error = error.err().unwrap_or_else(|| panic!("{line} passed"));
        assert!(
            error.starts_with("line 2") && error.contains(cause),
            "{error}"
        );
        assert!(!error.contains(SECRET), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 4000,
        ..Default::default()
    })]

    #[test]
    fn a_damaged_file_never_panics_or_leaks(
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0..4_usize, "[ \n\\\\*:#,./é\u{feff}a]{0,2}", any::<Option<u8>>()), 1..4)
    ) {
        let mut bytes = SAMPLE.as_bytes().to_vec();
        for (at, cut, text, byte) in edits {
            let at = at.index(bytes.len());
            let noise = byte.filter(|byte| byte % 4 == 1);
            bytes.splice(at..bytes.len().min(at + cut), text.bytes().chain(noise));
        }
        if let Err(error) = parse(&bytes) {
            prop_assert!(!error.contains("6789") && !error.contains("fSEC"), "{error}");
        }
    }

    #[test]
    fn a_scope_that_is_shown_reads_back_the_same(word in r"(lease|meta|paimon):(a|é|:|/|\.|\*|\\[ .*:,$\\]){0,6}") {
        if let Ok(entries) = parse(format!("token t {SECRET}\nread {word}").as_bytes()) {
            let (_, shown) = entries[0].grants().next().unwrap();
            prop_assert_eq!(&grants(&format!("read {shown}")), &entries[0].grants, "{}", shown);
        }
    }
}

#[test]
fn quotas_are_read_however_they_are_spaced_and_a_doubtful_one_is_named() {
    let read = |lines: &str| {
        let entries = parse(format!("token t {SECRET}\n{lines}").as_bytes())?;
        Ok::<_, String>(Vec::from_iter(entries[0].quotas.limits().map(|it| it.1)))
    };
    for lines in [
        "quota leases=1000 metadata=64MiB writes=20/s",
        "Quotas Leases = 1_000, METADATA = 64 Mi, writes=20, # for now",
        "quota writes=20/s,leases=1000\r\nquota metadata=67108864",
    ] {
        assert_eq!(read(lines), Ok(vec![1000, 64 << 20, 20]), "{lines}");
    }
    for (lines, cause) in [
        ("quota", "NAME=LIMIT"),
        ("quota leases 5", "NAME=LIMIT"),
        ("quota lease=5", "NAME=LIMIT"),
        ("quota leases=1,000", "whole number"),
        ("quota leases=", "whole number"),
        ("quota writes=5/m", "in a second"),
        ("quota watches=1 watches=2", "already"),
    ] {
        let error = read(lines).unwrap_err();
        assert!(
            error.contains("line 2") && error.contains(cause),
            "{lines}: {error}"
        );
    }
}
