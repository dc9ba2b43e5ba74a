//! Reads the command line together with the variables that stand for its flags.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PathBufValueParser, TypedValueParser, ValueParser};
use clap::error::ContextKind;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command};

use super::output::note;
use crate::values;

/// Going without one of these changes what is safe, so an empty one is pointed out.
const WEIGHTY: [&str; 6] = [
    "LEASEGATE_AUTH_FILE",
    "LEASEGATE_ENTITY_VERSION",
    "LEASEGATE_ETCD",
    "LEASEGATE_TLS_CERT",
    "LEASEGATE_TLS_CLIENT_CA",
    "LEASEGATE_TOKEN",
];
/// An entity's body may be empty.
const MAY_BE_EMPTY: &str = "LEASEGATE_BODY";

/// Exits with the usage if the command line is wrong.
pub fn read(command: Command) -> ArgMatches {
    let command = for_each_flag(command, &by_kind);
    let typed = for_each_flag(command.clone(), &|flag| flag.env(None)).ignore_errors(true);
    let typed = typed.try_get_matches().unwrap_or_default();
    let unheeded = unheeded(&command, &typed);
    let mut command = for_each_flag(command, &|flag| match flag.get_env() {
        Some(name) if unheeded.contains(name) => flag.env(None),
        _ => flag,
    });
    let matches = command.try_get_matches_from_mut(std::env::args_os());
    let matches = matches.unwrap_or_else(|error| {
        name_variables(&command, &typed, &error);
        error.exit()
    });
    warn_of_months(&command, &matches);
    matches
}

fn for_each_flag(command: Command, change: &impl Fn(Arg) -> Arg) -> Command {
    (command.mut_args(change)).mut_subcommands(|it| for_each_flag(it, change))
}

fn is_switch(flag: &Arg) -> bool {
    matches!(flag.get_action(), ArgAction::SetTrue)
}

/// Switches and paths get their parsers here, so that no flag can lack its own.
fn by_kind(flag: Arg) -> Arg {
    if is_switch(&flag) {
        flag.value_parser(values::switch)
    } else if flag.get_value_parser().type_id() == ValueParser::path_buf().type_id() {
        flag.value_parser(PathBufValueParser::new().try_map(|it: PathBuf| values::path(it)))
    } else {
        flag
    }
}

/// The commands from the program down to the one that was named, each with its arguments.
fn levels<'a>(
    command: &'a Command,
    matches: &'a ArgMatches,
) -> impl Iterator<Item = (&'a Command, &'a ArgMatches)> {
    std::iter::successors(Some((command, matches)), |(command, matches)| {
        let (name, matches) = matches.subcommand()?;
        Some((command.find_subcommand(name)?, matches))
    })
}

fn is_typed(flag: &Arg, typed: &ArgMatches) -> bool {
    let id = flag.get_id().as_str();
    typed.try_contains_id(id).is_ok_and(|has| has)
        && typed.value_source(id) == Some(ValueSource::CommandLine)
}

/// An error names a flag, even if nobody typed it.
fn name_variables(command: &Command, typed: &ArgMatches, error: &clap::Error) {
    let blamed = [ContextKind::InvalidArg, ContextKind::PriorArg].map(|it| error.get(it));
    let blamed = Vec::from_iter(blamed.into_iter().flatten().map(ToString::to_string)).join(" ");
    let mut named = BTreeSet::new();
    for (command, typed) in levels(command, typed) {
        for flag in command.get_arguments().filter(|it| !is_typed(it, typed)) {
            if let (Some(long), Some(name)) = (flag.get_long(), flag.get_env())
                && std::env::var_os(name).is_some()
                && blamed
                    .split([' ', ',', '['])
                    .any(|it| it.strip_prefix("--") == Some(long))
                && named.insert(name)
            {
                note(&format!("--{long} is set by {}", name.display()));
            }
        }
    }
}

/// The variables that say nothing, and those that a rival flag overrules.
fn unheeded(command: &Command, typed: &ArgMatches) -> BTreeSet<OsString> {
    let mut command = command.clone();
    command.build();
    let mut names = BTreeSet::new();
    for (command, typed) in levels(&command, typed) {
        let is_typed = |flag: &&Arg| is_typed(flag, typed);
        let given = Vec::from_iter(command.get_arguments().filter(is_typed));
        let is_overruled = |flag: &&Arg| given.iter().any(|it| are_rivals(command, it, flag));
        let overruled = command.get_arguments().filter(is_overruled);
        // With --etcd goes all that is about it, such as --etcd-ca.
        let families = Vec::from_iter(overruled.map(|flag| format!("{}_", flag.get_id())));
        for flag in command.get_arguments() {
            let Some(name) = flag.get_env() else { continue };
            let Some(value) = std::env::var_os(name) else {
                continue;
            };
            let id = format!("{}_", flag.get_id());
            let is_empty = value.to_string_lossy().trim().is_empty() && name != MAY_BE_EMPTY;
            let is_off = is_switch(flag) && values::switch(&value.to_string_lossy()) == Ok(false);
            if !(is_empty || is_off || families.iter().any(|it| id.starts_with(it))) {
                continue;
            }
            let matters =
                WEIGHTY.map(OsStr::new).contains(&name) && !is_typed(&flag) && !is_overruled(&flag);
            if names.insert(name.to_owned()) && is_empty && matters {
                note(&format!(
                    "{} is empty, and counts as not set",
                    name.display()
                ));
            }
        }
    }
    names
}

fn are_rivals(command: &Command, one: &Arg, other: &Arg) -> bool {
    let excludes = |one, other| command.get_arg_conflicts_with(one).contains(&other);
    let holds_one_of_them = |group: &clap::ArgGroup| {
        let has = |flag: &Arg| group.get_args().any(|id| id == flag.get_id());
        !group.clone().is_multiple() && has(one) && has(other)
    };
    one != other
        && (excludes(one, other)
            || excludes(other, one)
            || command.get_groups().any(holds_one_of_them))
}

/// `5M` has always been five months here, so it stays that.
fn warn_of_months(command: &Command, matches: &ArgMatches) {
    let mut warned = BTreeSet::new();
    for (command, matches) in levels(command, matches) {
        for flag in command.get_arguments() {
            let id = flag.get_id().as_str();
            let Ok(Some(read)) = matches.try_get_one::<Duration>(id) else {
                continue;
            };
            let text = matches.get_raw(id).into_iter().flatten().next();
            let text = text.unwrap_or_default().to_string_lossy();
            if let Some(minutes) = values::minutes_for_months(&text)
                && values::duration(&minutes) != Ok(*read)
                && warned.insert(id)
            {
                let flag = flag.get_long().unwrap_or(id);
                note(&format!(
                    "--{flag} {text} is read as months; for minutes, write {minutes}"
                ));
            }
        }
    }
}
