//! Picks the resources that the page shows, among any number.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::time::SystemTime;

use leasegate_client::Moment;
use regex::bytes::{Regex, RegexBuilder};

use super::Visible;
use crate::lease::{Glance, Held, Hold, Leases, Record};

const ROWS: usize = 100;

/// What was typed, and what its typist may see.
pub struct Filter<'a> {
    typed: &'a str,
    /// `None` matches everything.
    pattern: Option<Regex>,
    visible: Option<&'a Visible>,
}

impl<'a> Filter<'a> {
    pub fn new(typed: &'a str, visible: Option<&'a Visible>) -> Self {
        let text = Some(typed.trim()).filter(|text| !text.is_empty());
        let pattern = |text| {
            RegexBuilder::new(&regex::escape(text))
                .case_insensitive(true)
                .build()
        };
        let pattern = text.and_then(|text| pattern(text).ok());
        Self {
            typed,
            pattern,
            visible,
        }
    }

    pub fn may_see(&self, resource: &str) -> bool {
        self.visible.is_none_or(|visible| visible.0(resource))
    }

    fn is_in(&self, text: &[u8]) -> bool {
        self.pattern.as_ref().is_some_and(|it| it.is_match(text))
    }

    fn names(&self, record: &Record) -> bool {
        self.is_in(record.holder.as_bytes()) || self.is_in(record.label.as_bytes())
    }

    /// The waiters that it names, each with the number of those ahead.
    pub fn waiters(&self, glance: &Glance<'_>) -> Vec<(usize, Record)> {
        let waiters = glance.waiters_where(|encoded| self.is_in(encoded));
        waiters
            .filter(|(_, it)| self.names(it))
            .take(super::status::SHOWN)
            .collect()
    }

    /// The leases that it names.
    pub fn leases<'g>(&'g self, glance: &'g Glance<'_>) -> impl Iterator<Item = (Held, Moment)> {
        let leases = glance.leases_where(|encoded| self.is_in(encoded));
        leases.filter(|(it, _)| self.names(&it.record))
    }

    /// Whether it is the whole of a name, or of a label's last word, which is a table's name.
    pub fn is_exactly(&self, name: &str, label: &str) -> bool {
        let is_typed =
            |text: &str| text == self.typed || text.eq_ignore_ascii_case(self.typed.trim());
        self.pattern.is_some()
            && (is_typed(name) || is_typed(label) || label.rsplit(' ').next().is_some_and(is_typed))
    }

    fn matches(&self, name: &str, glance: Option<Glance<'_>>, holds: &[&Hold]) -> bool {
        let in_the_present = |glance: Glance<'_>| {
            self.leases(&glance).next().is_some()
                || glance.closed().is_some_and(|it| self.names(&it))
                || !self.waiters(&glance).is_empty()
        };
        self.pattern.is_none()
            || self.is_in(name.as_bytes())
            || glance.is_some_and(in_the_present)
            || holds
                .iter()
                .any(|it| self.is_in(it.encoded()) && self.names(&it.record()))
    }
}

/// The record whose label is the row's: the holder's, or while there is none, the next or the last one's.
pub fn title(glance: Option<Glance<'_>>, holds: &[&Hold]) -> Record {
    let present = |glance: Glance<'_>| {
        let lease = glance.held().map(|held| held.record);
        lease
            .or_else(|| glance.closed())
            .or_else(|| glance.waiters().next())
    };
    let last = || holds.last().map(|hold| hold.record());
    glance.and_then(present).or_else(last).unwrap_or_default()
}

/// The least come first: the longest waits, the oldest leases, the latest to be lost or freed.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Exact,
    Awaited(u64),
    Held(u64),
    Closed,
    Lost(Reverse<SystemTime>),
    Freed(Reverse<SystemTime>),
}

#[derive(Default)]
pub struct Found {
    /// These three count all that matches, shown or not.
    pub resources: usize,
    pub held: usize,
    pub waiting: usize,
    best: BinaryHeap<(Rank, Arc<str>)>,
}

impl Found {
    fn offer(
        &mut self,
        filter: &Filter<'_>,
        name: &Arc<str>,
        glance: Option<Glance<'_>>,
        holds: &[&Hold],
    ) {
        if !filter.may_see(name) || !filter.matches(name, glance, holds) {
            return;
        }
        let title = title(glance, holds);
        let rank = match (
            glance,
            glance.and_then(|it| it.waiters().next()),
            holds.last(),
        ) {
            _ if filter.is_exactly(name, &title.label) => Rank::Exact,
            (_, Some(first), _) => Rank::Awaited(first.since_ms),
            (Some(glance), ..) if glance.is_held() => Rank::Held(title.since_ms),
            (Some(_), ..) => Rank::Closed,
            (None, _, Some(last)) if last.ending.is_loss() => Rank::Lost(Reverse(last.ended)),
            (None, _, Some(last)) => Rank::Freed(Reverse(last.ended)),
            (None, _, None) => return,
        };
        self.resources += 1;
        self.held += glance.map_or(0, |it| it.lease_count());
        self.waiting += glance.map_or(0, |it| it.waiter_count());
        self.best.push((rank, name.clone()));
        if self.best.len() > ROWS {
            self.best.pop();
        }
    }

    /// Best first.
    pub fn names(self) -> impl Iterator<Item = Arc<str>> {
        self.best.into_sorted_vec().into_iter().map(|it| it.1)
    }
}

pub async fn search(leases: &Leases, filter: &Filter<'_>) -> Found {
    let mut found = Found::default();
    // Those with a past are looked at once, with it.
    let with_past = std::collections::HashSet::<Arc<str>>::from_iter(leases.lately_held());
    let survey = leases.survey(|glance| {
        if !with_past.contains(glance.name) {
            found.offer(filter, glance.name, Some(glance), &[]);
        }
    });
    survey.await;
    for name in &with_past {
        leases.look_at(name, |glance, holds| {
            found.offer(filter, name, glance, &holds)
        });
        tokio::task::coop::consume_budget().await;
    }
    found
}
