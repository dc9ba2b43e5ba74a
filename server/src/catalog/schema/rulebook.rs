//! Reads the three tables that say what Paimon accepts. They are compiled in, and a test reads
//! every line, so a mistake in one panics there and not in a server.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::Plugins;
use super::condition::Condition;
use super::value::Kind;

/// One line of `options.txt`.
#[derive(Default)]
pub struct Setting {
    /// The first is today's spelling. It may hold one `*`.
    pub keys: Vec<&'static str>,
    pub kind: Kind,
    /// A value, or the option whose value applies.
    pub default: Option<&'static str>,
    /// It decides how the existing files are laid out or merged.
    pub fixed: bool,
    pub stays_on: bool,
    /// It follows a column that is renamed.
    pub renamed: bool,
    /// Paimon reads the value only then.
    pub when: Condition,
}

/// One line of `rules.txt`.
pub struct Rule {
    pub when: Condition,
    pub needs: Condition,
    /// In place of the refusal that is made from the two.
    pub wording: Option<&'static str>,
}

/// The kinds of name that a plug-in can add to.
#[derive(Clone, Copy)]
pub enum Family {
    Format,
    Function,
    Index,
}

pub static SETTINGS: LazyLock<Vec<Setting>> =
    LazyLock::new(|| lines(include_str!("options.txt")).map(setting).collect());

pub static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    let rule = |line: &'static str| {
        let (line, wording) = line
            .split_once(" // ")
            .map_or((line, None), |it| (it.0, Some(it.1)));
        let (when, needs) = line.split_once("=>").expect("a rule has an arrow");
        Rule {
            when: Condition::parse(when),
            needs: Condition::parse(needs),
            wording,
        }
    };
    lines(include_str!("rules.txt")).map(rule).collect()
});

/// The types that each name of each family takes.
pub static NAMES: LazyLock<BTreeMap<&str, BTreeMap<&str, &str>>> = LazyLock::new(|| {
    let mut families = BTreeMap::<_, BTreeMap<_, _>>::new();
    for line in lines(include_str!("names.txt")) {
        let [family, name, types] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            panic!("{line:?} needs three words");
        };
        families.entry(family).or_default().insert(name, types);
    }
    families
});

fn lines(table: &'static str) -> impl Iterator<Item = &'static str> {
    let is_data = |line: &&str| !line.is_empty() && !line.starts_with('#');
    table.lines().filter(is_data)
}

fn setting(line: &'static str) -> Setting {
    let (words, when) = line.split_once(" if ").unwrap_or((line, ""));
    let mut words = words.split_whitespace();
    let mut next = || words.next().expect("an option has a key and a kind");
    let mut setting = Setting {
        keys: next().split(',').collect(),
        kind: Kind::parse(next()),
        when: Condition::parse(when),
        ..Setting::default()
    };
    for word in words {
        match word.split_once('=').unwrap_or((word, "")) {
            ("default", value) => setting.default = Some(value),
            ("fixed", "") => setting.fixed = true,
            ("stays-on", "") => setting.stays_on = true,
            ("renamed", "") => setting.renamed = true,
            _ => panic!("unknown word {word:?} in {line:?}"),
        }
    }
    setting
}

/// The first line about the option that is spelled so today.
pub fn find(key: &str) -> Option<&'static Setting> {
    static BY_KEY: LazyLock<BTreeMap<&str, &Setting>> =
        LazyLock::new(|| SETTINGS.iter().rev().map(|it| (it.keys[0], it)).collect());
    BY_KEY.get(key).copied()
}

impl Family {
    /// The types that `name` takes, or why it is not known.
    pub fn types(self, name: &str, plugins: &Plugins) -> Result<&'static str, String> {
        let (family, allowed) = match self {
            Self::Format => ("format", &plugins.allow_format),
            Self::Function => ("function", &plugins.allow_function),
            Self::Index => ("index", &plugins.allow_index),
        };
        // Java folds the case of formats only.
        let same = |known: &str| match self {
            Self::Format => known.eq_ignore_ascii_case(name),
            _ => known == name,
        };
        let known = &NAMES[family];
        match known.iter().find(|(it, _)| same(it)) {
            Some((_, types)) => Ok(types),
            None if allowed.iter().any(|it| same(it)) => Ok("any"),
            None => Err(format!(
                "one of {}, or a plug-in that `leasegate serve --allow-{family}` names",
                known.keys().copied().collect::<Vec<_>>().join(", ")
            )),
        }
    }
}
