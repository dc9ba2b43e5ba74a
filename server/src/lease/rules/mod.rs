//! Every transaction of the lease protocol, and how to read its result. No I/O happens here.
//!
//! Safety rests on these compares alone. The mirror only chooses which to send and when. Where a
//! rule takes the keys of several resources, it does the same to all of them, or to none.

mod grant;
mod hold;
mod look;
mod queue;

pub use self::grant::*;
pub use self::hold::*;
pub use self::look::*;
pub use self::queue::*;

/// The first item, if there is one for each resource and they all have the same `key`.
pub fn agreed<T, K: PartialEq>(
    mut each: impl Iterator<Item = Option<T>>,
    key: impl Fn(&T) -> K,
) -> Option<T> {
    let first = each.next()??;
    let is_same = |it: Option<T>| it.is_some_and(|it| key(&it) == key(&first));
    each.all(is_same).then_some(first)
}
