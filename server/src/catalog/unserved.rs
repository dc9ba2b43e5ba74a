//! Options with which a table asks for something that the catalog does not serve.

use super::Result;
use super::schema::Options;
use crate::rest::RestError;

/// Java blanks a message that spells out the second option.
const UNSERVED: [(&str, &str); 2] = [
    (
        "query-auth.enabled",
        "'query-auth.enabled' cannot be true: the built-in catalog does not filter rows or mask \
         columns, and every read of the table would fail",
    ),
    (
        "data-token.enabled",
        "'data-*.enabled' cannot be true: the built-in catalog does not hand out access to \
         storage, so each client needs its own",
    ),
];

/// A table that already has such an option can still be altered, and so be rid of it.
pub fn check(before: &Options, after: &Options) -> Result<()> {
    for (option, why) in UNSERVED {
        if is_on(after, option) && !is_on(before, option) {
            return Err(RestError::invalid(why));
        }
    }
    Ok(())
}

pub fn is_on(options: &Options, key: &str) -> bool {
    (options.get(key)).is_some_and(|value| value.trim().eq_ignore_ascii_case("true"))
}
