//! Reads a rehearsal's words as a build system would: as settings, of which the last one counts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;

use crate::spack::effects::{Call, Rehearsal};
use crate::text::built_in;

/// Options that only carry another one, and may be given many times.
static CARRIER: LazyLock<Regex> = LazyLock::new(|| {
    built_in(
        r"^(?:--(?:config-settings|install-option|global-option)=|(?:-C)?setup-args=|(?:cmake\.)?(?:args=|define\.))+",
    )
});
/// `--enable-x[=V]`, `--without-x`, `--no-x` and `-fno-x`.
static WORDED: LazyLock<Regex> = LazyLock::new(|| {
    built_in(r"^(?:--(enable|disable|without|with)-|(--|-f|-m|-W)no-)([^=\s]+)(?:=(.*))?$")
});
/// A definition in a file: CMake's cache, or a header.
static DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
    built_in(r#"^(?:set\(|#\s*define\s+)(\w+)(?:\s+"?([^"]*?)"?)?(?:\s+CACHE\b.*|\))?$"#)
});
/// `-DX[:TYPE]=V`, `--x=V`, and `X = V` as Make has it.
static ASSIGNMENT: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"(?s)^(?:-D\s*)?([\w.+:-]*?\w)(?::[A-Z]+)?\s*([:?+]?)=\s*(.*)$"));

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    On,
    Off,
    /// Left to the build to find out.
    Auto,
    Text(String),
    /// A word with no value, such as a target or `-fPIC`.
    Given,
}

/// The values that one key has in the calls that name it. They differ only if the calls disagree.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Setting(BTreeSet<Value>);

pub struct Settings {
    by_key: BTreeMap<String, Setting>,
    /// The last word that set each key.
    words: BTreeMap<String, String>,
}

impl Setting {
    pub fn is_absent(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_off(&self) -> bool {
        self.0.contains(&Value::Off)
    }

    pub fn is_bare(&self) -> bool {
        self.0.contains(&Value::Given)
    }

    pub fn is_on(&self) -> bool {
        self.0.contains(&Value::On)
    }

    /// Whether one call turns it off, and another asks for it.
    pub fn is_mixed(&self) -> bool {
        self.is_off() && self.asks()
    }

    /// Whether it asks for something: it is on, or names a thing.
    pub fn asks(&self) -> bool {
        (self.0.iter()).any(|it| !matches!(it, Value::Off | Value::Auto))
    }
}

impl Settings {
    pub fn of(rehearsal: &Rehearsal) -> Self {
        Self::of_calls(&rehearsal.calls)
    }

    pub fn of_calls<'a>(calls: impl IntoIterator<Item = &'a Call>) -> Self {
        let mut settings = Self {
            by_key: BTreeMap::new(),
            words: BTreeMap::new(),
        };
        for call in calls {
            let words = call.words.iter().flat_map(|word| word.lines());
            for (key, (value, word)) in last_of(words) {
                // A list of flags, such as `CFLAGS=-O2 -DX`, sets what each of them sets.
                let inner = match &value {
                    Value::Text(text) if text.starts_with('-') => last_of(text.split_whitespace()),
                    _ => BTreeMap::from([(key, (value, word))]),
                };
                for (key, (value, word)) in inner {
                    let setting = settings.by_key.entry(key.clone()).or_default();
                    setting.0.insert(value);
                    settings.words.insert(key, word);
                }
            }
        }
        settings
    }

    pub fn get(&self, key: &str) -> &Setting {
        static ABSENT: Setting = Setting(BTreeSet::new());
        self.by_key.get(key).unwrap_or(&ABSENT)
    }

    pub fn word(&self, key: &str) -> Option<&str> {
        self.words.get(key).map(String::as_str)
    }

    /// The keys for which `other` has other values, or none.
    pub fn differences<'a>(&'a self, other: &'a Self) -> BTreeSet<&'a str> {
        let keys = self.by_key.keys().chain(other.by_key.keys());
        let keys = keys.map(String::as_str);
        keys.filter(|key| self.get(key) != other.get(key)).collect()
    }
}

/// Each key's final value in one call, and the word that gave it.
fn last_of<'a>(words: impl Iterator<Item = &'a str>) -> BTreeMap<String, (Value, String)> {
    let mut last = BTreeMap::new();
    let mut words = words.map(str::trim).filter(|word| !word.is_empty());
    while let Some(word) = words.next() {
        let word = match word {
            "-D" | "-U" => format!("{word}{}", words.next().unwrap_or_default()),
            _ => word.to_owned(),
        };
        let (key, value) = parse(&CARRIER.replace(&word, ""));
        last.insert(key, (value, word));
    }
    last
}

fn parse(word: &str) -> (String, Value) {
    if let Some(found) = WORDED.captures(word) {
        let given = found.get(4).map_or(Value::On, |it| value(it.as_str()));
        let (head, value) = match found.get(1).map(|it| it.as_str()) {
            Some("enable") => ("--enable-", given),
            Some("disable") => ("--enable-", Value::Off),
            Some("with") => ("--with-", given),
            Some(_) => ("--with-", Value::Off),
            None => (&found[2], Value::Off),
        };
        // Autoconf makes no difference between the two.
        return (format!("{head}{}", found[3].replace('_', "-")), value);
    }
    if let Some(found) = DEFINITION.captures(word) {
        let given = found.get(2).map_or(Value::On, |it| value(it.as_str()));
        return (found[1].to_owned(), given);
    }
    match (ASSIGNMENT.captures(word), word.split_at_checked(2)) {
        // What is appended overrides nothing.
        (Some(found), _) if &found[2] == "+" => (word.to_owned(), value(&found[3])),
        (Some(found), _) => (found[1].to_owned(), value(&found[3])),
        (None, Some(("-D", name))) => (name.to_owned(), Value::On),
        (None, Some(("-U", name))) => (name.to_owned(), Value::Off),
        (None, _) => (word.to_owned(), Value::Given),
    }
}

fn value(text: &str) -> Value {
    let text = text.trim_matches(['"', '\'', ' ']);
    match text.to_lowercase().as_str() {
        "on" | "true" | "yes" | "y" | "1" | "enabled" => Value::On,
        "off" | "false" | "no" | "n" | "0" | "disabled" | "" | "ignore" | "notfound" => Value::Off,
        "auto" => Value::Auto,
        _ => Value::Text(text.to_owned()),
    }
}

/// The feature that a key is named after, and whether the key's being on turns that off.
pub fn feature(key: &str, package: &str) -> (String, bool) {
    const FILLERS: &str = "with enable use build have has want cmake find package libs support";
    const NEGATIONS: [&str; 4] = ["no", "disable", "without", "skip"];
    let (key, package) = (key.to_lowercase(), package.to_lowercase());
    let mut parts: Vec<_> = key.split(|c: char| !c.is_alphanumeric()).collect();
    let is_negated = parts.iter().any(|part| NEGATIONS.contains(part));
    parts.retain(|part| !NEGATIONS.contains(part) && FILLERS.split(' ').all(|it| it != *part));
    let (name, own) = (parts.concat(), package.replace('-', ""));
    let rest = name.strip_prefix(&own).filter(|rest| !rest.is_empty());
    (rest.unwrap_or(&name).to_owned(), is_negated)
}
