//! Keeps commits from reaching an upstream by a path that the adapter does not take for one.
//!
//! Servers are lenient in different ways: they ignore case, methods, empty segments, `;parameters` or
//! `.json`, or they decode twice. So a path is read in the most lenient way, and refused if in doubt.

use percent_encoding::percent_decode;

use crate::rest::RestError;

/// More layers of percent-encoding than any chain of proxies removes.
const DECODINGS: usize = 8;

/// Refuses a request that is to be passed on, if some server might take it for a commit or a lease
/// call. `routed` says that it is another known route, which may well name something "commit".
pub fn check_not_a_commit(method: &str, path: &str, routed: bool) -> Result<(), RestError> {
    let segments: Vec<Vec<String>> = path.split('/').skip(1).map(readings).collect();
    let guarded = |piece: &String| piece == "commit" || piece == "commit-lock";
    let plain = routed
        && segments
            .iter()
            .all(|pieces| pieces.len() == 1 && !pieces[0].is_empty());
    let doubtful = if plain {
        // A server may take POST .../tables/commit for a commit whose table is named in the body.
        method == "POST"
            && path.contains("/tables/")
            && segments.last().is_some_and(|last| guarded(&last[0]))
    } else {
        segments.iter().flatten().any(guarded)
    };
    if doubtful {
        return Err(RestError::invalid(format!(
            "{method} {path} might be taken for a commit, which must be spelt \
             POST /v1/{{prefix}}/databases/{{database}}/tables/{{table}}/commit"
        )));
    }
    Ok(())
}

/// The segments that a lenient server might make of one, each without its decorations.
fn readings(segment: &str) -> Vec<String> {
    let mut bytes = segment.as_bytes().to_vec();
    for _ in 0..DECODINGS {
        bytes = percent_decode(&bytes).collect();
    }
    // Upper case first, as Java's equalsIgnoreCase does: it makes an `i` of a dotless one.
    let text = String::from_utf8_lossy(&bytes)
        .to_uppercase()
        .to_lowercase();
    let stem = |piece: &str| {
        let stem = piece
            .split([';', '.', '?', '#', '\0'])
            .next()
            .unwrap_or_default();
        stem.trim_matches(|c: char| c == '+' || c.is_whitespace() || c.is_control())
            .to_owned()
    };
    text.split(['/', '\\']).map(stem).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::paimon::route::Matched;
    use crate::rest::check_stable;

    fn passes(method: &str, tail: &str) -> bool {
        let path = format!("/v1/p/databases{tail}");
        let routed = Matched::find(method, &path).unwrap().is_some();
        check_stable(&path).is_ok() && check_not_a_commit(method, &path, routed).is_ok()
    }

    #[test]
    fn no_other_spelling_of_a_commit_passes() {
        for tail in [
            "/d/tables/t/commit/",
            "/d/tables/t//commit",
            "/d/tables/t/COMMIT",
            "/d/tables/t/comm%C4%B1t",
            "/d/tables/t/%63ommit",
            "/d/tables/t/%2563ommit",
            "/d/tables/t/commit;v=1",
            "/d/tables/t/commit.json",
            "/d/tables/t/commit%20",
            "/d/tables/t/commit%00",
            "/d/tables/t%2Fcommit",
            "/d/tables/t%5Ccommit",
            "/d/tables/t/x/../commit",
            "/d/tables/t/commit/x/%2E%2e",
            "/d/views/..%2Ftables%2Ft%2Fcommit",
            "/d/tables/t/branches/..;%2Fcommit%3F/forward",
            "/d/tables/commit",
            "Xd/tables/t/commit",
            "/d/tables/t/commit-lock/renew/",
        ] {
            assert!(!passes("POST", tail), "{tail}");
        }
        for method in ["GET", "PUT", "post"] {
            assert!(!passes(method, "/d/tables/t/commit"), "{method}");
        }
    }

    #[test]
    fn things_may_be_named_commit() {
        assert!(passes("POST", "/commit"));
        assert!(passes("POST", "/commit/tables/t"));
        assert!(passes("GET", "/d/tables/commit/snapshot"));
        assert!(passes("DELETE", "/d/tables/t/tags/commit"));
        assert!(passes("POST", "/d/tables/commits"));
        assert!(passes("POST", "/d/tables/a%2Fb/something-new"));
    }
}
