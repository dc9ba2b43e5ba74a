//! Assertions that show the whole value when they fail.

use serde_json::Value;

/// As the standard library's, which this version of Rust lacks.
#[macro_export]
macro_rules! assert_matches {
    ($value:expr, $pattern:pat $(if $guard:expr)? $(,)?) => {
        match $value {
            $pattern $(if $guard)? => {}
            ref other => panic!("{other:?} is not {}", stringify!($pattern $(if $guard)?)),
        }
    };
}

/// Checks that each field of `expected` has just that value in `actual`, which may have more.
#[track_caller]
pub fn assert_fields(actual: &Value, expected: Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&actual[name], value, "{name} in {actual}");
    }
}

/// Whether these may all hold one resource at once. Each is `None` if it is exclusive, and otherwise
/// its limit, with 0 for none.
pub fn may_coexist(holders: impl IntoIterator<Item = Option<u32>>) -> bool {
    let holders = Vec::from_iter(holders);
    holders.iter().all(|it| match *it {
        None => holders.len() == 1,
        Some(limit) => limit == 0 || holders.len() <= limit as usize,
    })
}
