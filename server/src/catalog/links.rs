//! The rules for options by which one branch reads another: no missing branch, and no loop.

use std::collections::{BTreeMap, BTreeSet};

use super::Result;
use super::records::Links;
use super::schema::Options;
use crate::rest::RestError;

const FALLBACK: &str = "scan.fallback-branch";
const PRIMARY: &str = "scan.primary-branch";
const CHAIN_SNAPSHOT: &str = "scan.fallback-snapshot-branch";
const CHAIN_DELTA: &str = "scan.fallback-delta-branch";

type Branches = BTreeMap<String, Links>;

impl Links {
    pub fn of(options: &Options) -> Self {
        let set = |key: &str| {
            let value = options.get(key).filter(|value| !value.trim().is_empty())?;
            Some((key.to_owned(), value.clone()))
        };
        let keys = [FALLBACK, PRIMARY, CHAIN_SNAPSHOT, CHAIN_DELTA];
        Self {
            options: keys.into_iter().filter_map(set).collect(),
        }
    }

    fn get(&self, option: &str) -> Option<&str> {
        self.options.get(option).map(String::as_str)
    }

    /// The branches that a read of `own` goes on to. Paimon sets a chain's options on the chain's
    /// own two branches as well, and there they are not followed.
    fn followed<'a>(&'a self, own: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let in_chain = [CHAIN_SNAPSHOT, CHAIN_DELTA].map(|option| self.get(option));
        let keys = [FALLBACK, PRIMARY, CHAIN_SNAPSHOT, CHAIN_DELTA];
        let count = if in_chain.contains(&Some(own)) { 2 } else { 4 };
        keys.into_iter().take(count).filter_map(|key| self.get(key))
    }
}

/// Gives `branch` these options, if the table's reads stay valid.
pub fn set(branches: &mut Branches, branch: &str, options: &Options) -> Result<()> {
    branches.insert(branch.to_owned(), Links::of(options));
    let links = &branches[branch];
    let refuse = |why: String| Err(RestError::invalid(why));
    for (option, target) in &links.options {
        if !branches.contains_key(target) {
            return refuse(format!(
                "'{option}' names the branch {target:?}, which does not exist"
            ));
        }
    }
    if links.get(FALLBACK).is_some() && links.get(PRIMARY).is_some() {
        return refuse(format!("'{FALLBACK}' and '{PRIMARY}' cannot both be set"));
    }
    let chain = [CHAIN_SNAPSHOT, CHAIN_DELTA].map(|option| links.get(option));
    if chain.contains(&Some(crate::paimon::MAIN)) || (chain[0].is_some() && chain[0] == chain[1]) {
        return refuse(format!(
            "'{CHAIN_SNAPSHOT}' and '{CHAIN_DELTA}' must name two branches other than main"
        ));
    }
    match find_loop(branches, branch) {
        Some(route) => refuse(format!(
            "the fallback options would form a loop: {}",
            route.join(" -> ")
        )),
        None => Ok(()),
    }
}

/// The others had no loop, so a new one passes through `start`.
fn find_loop<'a>(branches: &'a Branches, start: &'a str) -> Option<Vec<&'a str>> {
    let mut seen = BTreeSet::new();
    let mut routes = vec![vec![start]];
    while let Some(route) = routes.pop() {
        let last = *route.last()?;
        for next in branches
            .get(last)
            .into_iter()
            .flat_map(|it| it.followed(last))
        {
            let longer = [&route[..], &[next]].concat();
            if next == start {
                return Some(longer);
            }
            if seen.insert(next) {
                routes.push(longer);
            }
        }
    }
    None
}

/// Takes `branch` away, unless another one names it.
pub fn remove(branches: &mut Branches, branch: &str) -> Result<()> {
    branches.remove(branch);
    for (reader, links) in branches {
        if let Some((option, _)) = links.options.iter().find(|(_, target)| *target == branch) {
            return Err(RestError::invalid(format!(
                "branch {branch:?} cannot be dropped: branch {reader:?} needs it for '{option}'"
            )));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(names: &[&str]) -> Branches {
        let empty = |name: &&str| (name.to_string(), Links::default());
        names.iter().map(empty).collect()
    }

    fn link(table: &mut Branches, branch: &str, options: &[(&str, &str)]) -> Result<(), String> {
        let owned = |(key, value): &(&str, &str)| (key.to_string(), value.to_string());
        let mut changed = table.clone();
        set(&mut changed, branch, &options.iter().map(owned).collect()).map_err(|e| e.message)?;
        *table = changed;
        Ok(())
    }

    #[test]
    fn a_loop_of_any_length_is_named() {
        let mut table = table(&["main", "a", "b"]);
        let error = link(&mut table, "a", &[(FALLBACK, "a")]).unwrap_err();
        assert!(error.ends_with("loop: a -> a"), "{error}");
        link(&mut table, "main", &[(FALLBACK, "a")]).unwrap();
        link(&mut table, "a", &[(PRIMARY, "b")]).unwrap();
        let error = link(&mut table, "b", &[(FALLBACK, "main")]).unwrap_err();
        assert!(error.ends_with("loop: b -> main -> a -> b"), "{error}");
    }

    #[test]
    fn a_chain_is_set_on_its_own_branches_too_and_cannot_lead_back() {
        let mut table = table(&["main", "s", "d"]);
        let chain = [(CHAIN_SNAPSHOT, "s"), (CHAIN_DELTA, "d")];
        for branch in ["main", "s", "d"] {
            link(&mut table, branch, &chain).unwrap();
        }
        let back = [chain[0], chain[1], (FALLBACK, "main")];
        assert!(link(&mut table, "d", &back).unwrap_err().contains("loop"));
        for (snapshot, delta) in [("s", "s"), ("main", "d")] {
            let options = [(CHAIN_SNAPSHOT, snapshot), (CHAIN_DELTA, delta)];
            let error = link(&mut table, "main", &options).unwrap_err();
            assert!(error.contains("two branches"), "{error}");
        }
    }
}
