//! Nothing is put under a dropped entity, a plain drop never takes a child, and once the collector
//! has run no key is out of reach.

use std::collections::BTreeMap;

use leasegate::store::Event;

use super::{Evidence, Report};
use crate::history::Stamp;
use crate::plan::Role;

/// The id that each name key holds.
type Names = BTreeMap<String, String>;

pub(super) fn check(evidence: &Evidence, report: &mut Report) {
    let mut names = Names::new();
    let (mut plain_drops, mut collected) = (0, 0);
    for commit in &evidence.history.commits {
        let (mut placed, mut dropped) = (Vec::new(), None);
        for event in &commit.events {
            match event {
                Event::Put(entry) if is_name(&text(&entry.key)) => {
                    names.insert(text(&entry.key), text(&entry.value));
                    placed.push(text(&entry.value));
                }
                Event::Put(_) => {}
                Event::Delete { key, .. } => {
                    collected += usize::from(key.ends_with(b"/n"));
                    let id = names.remove(&text(key));
                    dropped = dropped.or(id.filter(|_| key.ends_with(b"/plain")));
                }
            }
        }
        for id in placed {
            let is_live = reachable(&names).contains(&id);
            report.require(is_live, commit.at, || {
                format!("{id} was put out of the root's reach")
            });
        }
        if let Some(id) = dropped {
            plain_drops += 1;
            let is_empty = children(&names, &id).is_empty();
            report.require(is_empty, commit.at, || {
                format!("{id} was dropped with a child")
            });
        }
    }
    report.count("plain drops", plain_drops);
    report.count("entities collected", collected);

    if evidence.plan.has(Role::Shaper) {
        let live = reachable(&names);
        let end = Stamp::end_of(evidence.history.end);
        for key in evidence.truth.keys.keys().map(|key| text(key)) {
            let is_live = live.iter().any(|id| key.split('/').nth(2) == Some(id));
            report.require(is_live, end, || format!("{key} is left behind"));
        }
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn is_name(key: &str) -> bool {
    key.starts_with("meta/under/") && key.split('/').nth(3) == Some("c")
}

fn children(names: &Names, id: &str) -> Vec<String> {
    let prefix = format!("meta/under/{id}/");
    let own = names.iter().filter(|(key, _)| key.starts_with(&prefix));
    own.map(|(_, id)| id.clone()).collect()
}

fn reachable(names: &Names) -> Vec<String> {
    let (mut found, mut pending) = (Vec::new(), vec!["root".to_owned()]);
    while let Some(id) = pending.pop() {
        if !found.contains(&id) {
            pending.extend(children(names, &id));
            found.push(id);
        }
    }
    found
}
