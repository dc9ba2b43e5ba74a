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
