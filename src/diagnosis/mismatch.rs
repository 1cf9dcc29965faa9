//! What a cause says about versions: a floor that the build names, or something that was removed.
//!
//! It is read from the cause's own words, so that an inspection's objection and a stored diagnosis
//! give the same answer as a log.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::Missing;
use super::scanner::{Matcher, Scanner};

/// A dependency's version does not suit the source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mismatch {
    /// The build wants `thing` at `floor` or later. An interpreter or a build tool is a
    /// [`Missing::Tool`] with its Spack package's name, such as `cmake`, `r` or `rust`. Other
    /// software that a project names in its own words is a [`Missing::Library`].
    TooOld { thing: Missing, floor: String },
    /// The source uses `what`, which the Spack package `package` has lacked `since` a version.
    Removed {
        what: String,
        package: &'static str,
        since: &'static str,
    },
}

/// A message that names a least version.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Demand {
    /// Captures `floor` unless that is given, and the thing unless `tool` is.
    pattern: String,
    tool: Option<String>,
    floor: Option<String>,
}

/// A message that says that a name is not there. It captures `module`, `symbol`, or `owner` and
/// `attribute`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Absence {
    pattern: String,
}

/// What one release no longer has.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Removal {
    package: String,
    since: String,
    /// Python modules.
    #[serde(default)]
    modules: Vec<String>,
    /// Names in C.
    #[serde(default)]
    symbols: Vec<String>,
    /// Attributes of Python's modules and classes, each as `owner.name`.
    #[serde(default)]
    attributes: Vec<String>,
    /// Patterns of any other message, by what was removed.
    #[serde(default)]
    messages: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    floor: Vec<Demand>,
    absence: Vec<Absence>,
    removal: Vec<Removal>,
}

static FILE: LazyLock<File> = LazyLock::new(|| {
    let text = concat!(
        include_str!("patterns/versions.toml"),
        include_str!("patterns/removals.toml")
    );
    toml::from_str(text).expect("a built-in table is valid")
});

/// Searches for the floors, the absences and the removals' messages, in that order.
pub(super) static SCANNER: LazyLock<Scanner> = LazyLock::new(|| {
    let patterns = (FILE.floor.iter().map(|it| &it.pattern))
        .chain(FILE.absence.iter().map(|it| &it.pattern))
        .chain(messages().map(|(_, _, pattern)| pattern));
    let matchers = patterns.map(|pattern| Matcher::built_in(pattern, &[]));
    Scanner::new(matchers.collect()).expect("the built-in patterns are valid")
});

fn messages() -> impl Iterator<Item = (&'static Removal, &'static String, &'static String)> {
    let own = |removal: &'static Removal| {
        (removal.messages.iter()).map(move |(what, pattern)| (removal, what, pattern))
    };
    FILE.removal.iter().flat_map(own)
}

impl Mismatch {
    /// What a cause, or any one line, says about versions.
    pub fn of(cause: &str) -> Option<Self> {
        SCANNER.matching(cause).into_iter().find_map(|index| {
            let captures = SCANNER.matcher(index).captures(cause.trim());
            let captures: BTreeMap<_, _> = captures.into_iter().collect();
            if let Some(floor) = FILE.floor.get(index) {
                return floor.read(&captures);
            }
            let (removal, what) = match (index - FILE.floor.len()).checked_sub(FILE.absence.len()) {
                Some(message) => (messages().nth(message)).map(|it| (it.0, it.1.clone()))?,
                None => removal_of(&captures)?,
            };
            Some(Self::Removed {
                what,
                package: &removal.package,
                since: &removal.since,
            })
        })
    }

    /// Advice that holds whether or not the recipe has the dependency already.
    pub fn hint(&self) -> String {
        match self {
            Self::TooOld { thing, floor } => format!(
                "this version needs {} {floor} or later: its `depends_on`, new or not, must say `@{floor}:`",
                thing.name()
            ),
            Self::Removed {
                what,
                package,
                since,
            } => format!(
                "the source uses {what}, which {package} has only before {since}: \
                 give this version such a {package}, or patch the source"
            ),
        }
    }
}

impl Demand {
    fn read(&self, captures: &BTreeMap<&str, &str>) -> Option<Mismatch> {
        let named = |(kind, name): (&&str, &&str)| match *kind {
            "tool" => Some(Missing::Tool(name.to_lowercase())),
            "software" => software(name),
            _ => Missing::captured(kind, name),
        };
        let thing =
            (self.tool.clone().map(Missing::Tool)).or_else(|| captures.iter().find_map(named))?;
        let floor = self.floor.as_deref().or(captures.get("floor").copied())?;
        let floor = match &thing {
            Missing::Tool(name) if name == "perl" => dotted_perl(floor),
            _ => floor.to_owned(),
        };
        Some(Mismatch::TooOld { thing, floor })
    }
}

/// What a project means by the word before a least version, unless no dependency has that name.
fn software(word: &str) -> Option<Missing> {
    const TOOLS: &str = "cmake go meson ninja perl python r rust";
    const OTHERS: &str = "a an and api but c c++ capability clang compiler fortran g++ gcc gfortran \
                          glibc is kernel least library linux macos of or standard the version";
    let name = word.to_lowercase();
    let is_among = |words: &str| words.split(' ').any(|it| it == name);
    if is_among(TOOLS) {
        return Some(Missing::Tool(name));
    }
    (!is_among(OTHERS)).then(|| Missing::Library(word.to_owned()))
}

/// Perl's own version as Spack writes it: 5.10.1 for 5.010001, in which three decimals are one number.
pub fn dotted_perl(version: &str) -> String {
    let plain = version.replace('_', "");
    let decimal = plain.split_once('.').and_then(|(major, decimals)| {
        let numbers: u32 = format!("{decimals:0<6.6}").parse().ok()?;
        let is_decimal = decimals.len() >= 3 && !major.starts_with('v');
        is_decimal.then(|| format!("{major}.{}.{}", numbers / 1000, numbers % 1000))
    });
    decimal.unwrap_or(plain)
}

/// The last release that removed a name which a message misses, since a few have come back once.
fn removal_of(captures: &BTreeMap<&str, &str>) -> Option<(&'static Removal, String)> {
    let find = |names: fn(&Removal) -> &Vec<String>, is_it: &dyn Fn(&str) -> bool| {
        FILE.removal.iter().rev().find_map(|removal| {
            let name = names(removal).iter().find(|name| is_it(name))?;
            Some((removal, name.clone()))
        })
    };
    let get = |name| captures.get(name).copied();
    if let Some(symbol) = get("symbol") {
        return find(|it| &it.symbols, &|name| name == symbol);
    }
    if let Some(module) = get("module") {
        return find(|it| &it.modules, &|name| name == module);
    }
    let whole = format!("{}.{}", get("owner")?, get("attribute")?);
    // A message names a class without its module.
    let is_class = whole.starts_with(char::is_uppercase);
    let is_it = |name: &str| name == whole || is_class && name.ends_with(&format!(".{whole}"));
    find(|it| &it.attributes, &is_it).or_else(|| find(|it| &it.modules, &is_it))
}
