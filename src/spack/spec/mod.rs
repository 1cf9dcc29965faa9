//! A spec as the user wrote it.
//!
//! Spack decides what it means. This only makes sure that it is one spec, and finds its name.

mod compiler;
pub mod naming;
mod version;

use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_with::{DeserializeFromStr, SerializeDisplay};

pub use compiler::OtherToolchain;
pub use version::{Version, VersionList, is_in};

const MAX_LENGTH: usize = 4096;
/// What a boolean variant starts with.
const SIGNS: [char; 3] = ['+', '~', '-'];
/// What a dependency starts with.
const EDGES: [char; 2] = ['^', '%'];

#[derive(Clone, Debug, PartialEq, Eq, Hash, SerializeDisplay, DeserializeFromStr)]
pub struct Spec {
    text: String,
    name: Range<usize>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
pub enum SpecError {
    #[error("the spec does not start with a package name")]
    #[diagnostic(help("put the name first, as in zlib-ng@2.2 +compat"))]
    Nameless,
    #[error("the spec starts with `-`, as an option would")]
    #[diagnostic(help("put the package name first, and turn a variant off with `~`"))]
    LeadingDash,
    #[error("the spec holds the control character {0:?}")]
    #[diagnostic(help("write it on one line, with spaces between its parts"))]
    Control(char),
    #[error("the spec is longer than {MAX_LENGTH} bytes")]
    #[diagnostic(help("move site-wide requirements into Spack's packages.yaml"))]
    TooLong,
    #[error("the spec names two packages, {first} and {second}")]
    #[diagnostic(help("give one; if {second} is a dependency, write ^{second}"))]
    TwoRoots { first: String, second: String },
    #[error("the spec gives one package two versions or two hashes")]
    #[diagnostic(help("keep one; a choice of versions is written @1.2,1.4, and a range @1.2:1.4"))]
    Repeated,
    #[error("the spec cannot be read from {0:?} on")]
    #[diagnostic(help(
        "the form is name@version +variant key=value %compiler ^dependency; \
         quote a value that has spaces, and close every quote and bracket"
    ))]
    Unreadable(String),
}

impl Spec {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The root package, without a namespace.
    pub fn name(&self) -> &str {
        &self.text[self.name.clone()]
    }

    /// The repository that the root must come from, if the spec says.
    pub fn namespace(&self) -> Option<&str> {
        self.text[..self.name.start].strip_suffix('.')
    }

    /// What is said of the root after its name, such as `@1.2`, `+mpi` and `cflags="-O2 -g"`.
    pub fn root_parts(&self) -> Vec<&str> {
        self.root_and_edges().0
    }

    /// All that follows the name, the dependencies and what is said of them included.
    pub(super) fn parts(&self) -> Vec<&str> {
        self.split_at(&[]).0
    }

    /// [`Self::root_parts`], and all that follows them, such as `%gcc ^zlib`.
    pub(super) fn root_and_edges(&self) -> (Vec<&str>, &str) {
        self.split_at(&EDGES)
    }

    /// What follows the root's `@`, such as `1.2`, `=1.2` or `2:`.
    pub fn versions(&self) -> Option<&str> {
        let mut parts = self.root_parts().into_iter();
        parts.find_map(|part| Some(part.strip_prefix('@')?.trim()))
    }

    /// The same, with these versions of the root in place of any that it names.
    pub fn with_versions(&self, versions: &str) -> Option<Self> {
        let (mut parts, rest) = self.split_at(&EDGES);
        parts.retain(|part| !part.starts_with('@'));
        parts.push(rest);
        let (name, parts) = (&self.text[..self.name.end], parts.join(" "));
        let spec: Self = format!("{name}@{versions} {parts}").parse().ok()?;
        (spec.versions() == Some(versions)).then_some(spec)
    }

    /// The on/off variants that it sets on the root.
    pub fn switches(&self) -> Vec<&str> {
        let parts = self.root_parts().into_iter();
        let switches = parts.filter(|part| part.starts_with(SIGNS));
        switches.map(key_of).collect()
    }

    /// The same, with a boolean variant of the root set. `None` if the spec sets it already.
    pub fn with_variant(&self, name: &str, is_on: bool) -> Option<Self> {
        let (parts, rest) = self.split_at(&EDGES);
        if parts.into_iter().any(|part| key_of(part) == name) {
            return None;
        }
        let root = self.text[..self.text.len() - rest.len()].trim_end();
        let sign = if is_on { '+' } else { '~' };
        format!("{root} {sign}{name} {rest}").parse().ok()
    }

    /// The parts after the name, up to the first that starts with one of `sigils`, and the rest.
    fn split_at(&self, sigils: &[char]) -> (Vec<&str>, &str) {
        let (mut parts, mut rest) = (Vec::new(), self.text[self.name.end..].trim_start());
        while let Some(part) = PART.captures(rest).filter(|_| !rest.starts_with(sigils)) {
            let (part, after) = rest.split_at(length(&part, rest));
            parts.push(part);
            rest = after.trim_start();
        }
        (parts, rest)
    }
}

/// The name of the variant or flag that a part sets.
pub(super) fn key_of(part: &str) -> &str {
    let setting = part.trim_start_matches(SIGNS).trim_start();
    setting.split([':', '=']).next().unwrap_or(setting)
}

/// How much of `text` its first part takes.
fn length(part: &Captures, text: &str) -> usize {
    let length = part[0].len();
    // In `@1.2:key=value`, the range is open and the word after it is a key.
    if part.name("version").is_some() && text[length..].starts_with('=') {
        return part[0].rfind(':').map_or(length, |colon| colon + 1);
    }
    length
}

/// One part of a spec. Earlier alternatives win: `key=value` also starts like a name.
static PART: LazyLock<Regex> = LazyLock::new(|| {
    let word = r"\w[\w-]*";
    let package = format!(r"{word}(?:\.{word})*");
    let key = r"\w[\w.-]*";
    let quoted = r#"'(?:\\'|[^'])*'|"(?:\\"|[^"])*""#;
    let number = r"=?\w[\w.-]*";
    let range = format!("(?:(?:{number})?:(?:{number})?|{number})");
    let edge = format!(r#"(?:\^|%%?)(?:\[(?:{quoted}|[^\]'"])*\])?"#);
    let parts = [
        format!(r"{edge} *{word}(?:,{word})*={package}"),
        format!(r"{edge} *(?:{package}|\*|/\w+)"),
        format!(r"@(?:git\.\w[\w./-]*|[0-9a-fA-F]{{40}}\b)(?:={number})?"),
        format!("(?<version>@ *{range}(?: *, *{range})*)"),
        format!(r"(?:\+\+?|~~?|--?) *{key}"),
        format!(r"{key}:?==?(?:[\w+*.,:=%^~/\\-]+|{quoted})"),
        format!("(?<package>{package})"),
        r"/\w+".to_owned(),
    ];
    // Spack's words are ASCII, though a quoted value need not be.
    let pattern = format!("^(?:{})", parts.join("|"))
        .replace(r"[\w", "[0-9A-Za-z_")
        .replace(r"\w", "[0-9A-Za-z_]");
    Regex::new(&pattern).expect("the spec pattern is valid")
});

impl FromStr for Spec {
    type Err = SpecError;

    fn from_str(text: &str) -> Result<Self, SpecError> {
        let text = text.trim();
        if text.len() > MAX_LENGTH {
            return Err(SpecError::TooLong);
        }
        if let Some(control) = text.chars().find(|c| c.is_control()) {
            return Err(SpecError::Control(control));
        }
        if text.starts_with('-') {
            return Err(SpecError::LeadingDash);
        }
        let root = PART
            .captures(text)
            .and_then(|part| part.name("package"))
            .ok_or(SpecError::Nameless)?;
        let mut rest = text[root.end()..].trim_start();
        let mut sigils = String::new();
        while !rest.is_empty() {
            let part = PART
                .captures(rest)
                .ok_or_else(|| SpecError::Unreadable(rest.to_owned()))?;
            if let Some(second) = part.name("package") {
                return Err(match &rest[second.end()..] {
                    after if after.trim_start().starts_with('=') => {
                        SpecError::Unreadable(rest.to_owned())
                    }
                    _ => SpecError::TwoRoots {
                        first: root.as_str().to_owned(),
                        second: second.as_str().to_owned(),
                    },
                });
            }
            match rest.chars().next() {
                Some('^' | '%') => sigils.clear(),
                Some(sigil @ ('@' | '/')) if sigils.contains(sigil) => {
                    return Err(SpecError::Repeated);
                }
                Some(sigil @ ('@' | '/')) => sigils.push(sigil),
                _ => {}
            }
            rest = rest[length(&part, rest)..].trim_start();
        }
        let start = root.as_str().rfind('.').map_or(0, |dot| dot + 1);
        Ok(Self {
            text: text.to_owned(),
            name: start..root.end(),
        })
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_is_kept_and_the_name_is_found() {
        for (text, name) in [
            ("foo~x", "foo"),
            ("foo%gcc", "foo"),
            ("foo ^bar", "foo"),
            ("foo@1 %gcc@14 ^bar@2", "foo"),
            ("foo ^ bar@2 +x % gcc@14", "foo"),
            ("builtin.foo@1", "foo"),
            ("my.site.7zip", "7zip"),
            (r#"py-foo@1.2: cflags="-O2 -g""#, "py-foo"),
            ("foo@1.2:cflags='-DA=\"é b\"'", "foo"),
            (
                "foo@=1.2, 2:3 -shared ++mpi cuda_arch:=80,90 cxxstd==17",
                "foo",
            ),
            ("foo@git.feature/x=1.2 dev_path=/a/b", "foo"),
            (
                "foo %c,cxx=llvm ^[virtuals=mpi when='+a ^b'] openmpi ^/abc123",
                "foo",
            ),
        ] {
            let spec: Spec = text.parse().unwrap();
            assert_eq!((spec.as_str(), spec.name()), (text, name));
        }
    }

    #[test]
    fn what_is_not_one_named_spec_is_refused() {
        let two = |second: &str| SpecError::TwoRoots {
            first: "foo".into(),
            second: second.into(),
        };
        let unreadable = |rest: &str| SpecError::Unreadable(rest.into());
        for (text, expected) in [
            (" ", SpecError::Nameless),
            ("@1.2", SpecError::Nameless),
            ("^foo", SpecError::Nameless),
            ("cflags=-O2", SpecError::Nameless),
            ("./spec.json", SpecError::Nameless),
            ("--fake foo", SpecError::LeadingDash),
            ("foo\nbar", SpecError::Control('\n')),
            ("foo\u{1b}[2J", SpecError::Control('\u{1b}')),
            ("foo bar", two("bar")),
            ("foo@1: ^bar baz@2", two("baz")),
            ("foo@1 +x @2", SpecError::Repeated),
            ("foo/abc /def", SpecError::Repeated),
            ("foo; true", unreadable("; true")),
            ("foo@", unreadable("@")),
            ("foo ^", unreadable("^")),
            ("foo cflags=\"-O2", unreadable("cflags=\"-O2")),
            ("foo cxxstd = 17", unreadable("cxxstd = 17")),
            (&"a".repeat(MAX_LENGTH + 1), SpecError::TooLong),
        ] {
            assert_eq!(text.parse::<Spec>(), Err(expected), "{text}");
        }
    }

    #[test]
    fn a_variant_is_set_on_the_root_unless_the_spec_has_set_it() {
        for (text, expected) in [
            ("foo@1", Some("foo@1 ~x")),
            (
                "foo+xy cflags='^ +x'^bar+x",
                Some("foo+xy cflags='^ +x' ~x ^bar+x"),
            ),
            ("foo %gcc", Some("foo ~x %gcc")),
            ("foo@1:cflags=-g", Some("foo@1:cflags=-g ~x")),
            ("foo@1++x", None),
            ("foo x=true", None),
        ] {
            let flipped = text.parse::<Spec>().unwrap().with_variant("x", false);
            assert_eq!(flipped.as_ref().map(Spec::as_str), expected);
        }
    }

    #[test]
    fn nothing_in_a_quoted_value_is_a_part_of_its_own() {
        let flags = r#"cflags="-O2 -g -Dx@9 -Dy=%d""#;
        let spec: Spec = format!("py-foo {flags} @1.2:~a -b ^c+d").parse().unwrap();
        assert_eq!(spec.root_parts(), [flags, "@1.2:", "~a", "-b"]);
        assert_eq!(spec.switches(), ["a", "b"]);
    }

    #[test]
    fn it_is_stored_as_a_checked_string() {
        let spec: Spec = serde_json::from_str("\" foo@1 \"").unwrap();
        assert_eq!(serde_json::to_string(&spec).unwrap(), "\"foo@1\"");
        assert!(serde_json::from_str::<Spec>("\"foo bar\"").is_err());
    }
}
