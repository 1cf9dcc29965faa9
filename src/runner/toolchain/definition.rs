//! What a toolchain's TOML file holds. The files in `containers/` explain each key.

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_with::{As, OneOrMany, Same};

const LONGEST_NAME: usize = 32;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Definition {
    #[serde(deserialize_with = "name")]
    pub name: String,
    #[serde(default)]
    pub default: bool,
    #[serde(default = "late")]
    pub order: u32,
    #[serde(default, with = "As::<OneOrMany<Same>>")]
    pub aliases: Vec<String>,
    #[serde(deserialize_with = "mark")]
    pub mark: String,
    pub package_mark: Option<String>,
    #[serde(default)]
    pub system: bool,
    pub compilers: Compilers,
    pub image: Image,
    /// It is one of `containers/`, and not the user's.
    #[serde(skip)]
    pub is_shipped: bool,
}

/// For each language, what may compile it, best first: a Spack package, or `package@versions`.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Compilers {
    #[serde(deserialize_with = "packages")]
    c: Vec<String>,
    #[serde(deserialize_with = "packages")]
    cxx: Vec<String>,
    #[serde(deserialize_with = "packages")]
    fortran: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Image {
    #[serde(deserialize_with = "file_name")]
    pub containerfile: String,
    pub parent: Option<String>,
    pub base_variable: Option<String>,
    /// What the Containerfile holds.
    #[serde(skip)]
    pub text: String,
}

impl Compilers {
    pub fn of(&self, language: &str) -> &[String] {
        match language {
            "fortran" => &self.fortran,
            "cxx" => &self.cxx,
            _ => &self.c,
        }
    }

    pub fn lists(&self) -> [&Vec<String>; 3] {
        [&self.c, &self.cxx, &self.fortran]
    }
}

/// Whether a Containerfile uses the argument `BASE`, and does not name its own image.
pub fn takes_base(containerfile: &str) -> bool {
    containerfile.contains("${BASE}") || containerfile.contains("$BASE")
}

/// The order of a toolchain that gives none: after the shipped ones.
fn late() -> u32 {
    100
}

/// Reads a toolchain's name, which becomes part of an image's tag, a volume's name and paths.
pub fn name<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    let rule = "a toolchain's name is up to 32 small letters, digits and hyphens, such as gcc-12";
    text_if(from, rule, |name| {
        name.len() <= LONGEST_NAME && is_word(name)
    })
}

/// An empty mark would be found in every binary.
fn mark<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    text_if(from, "the mark is empty", |mark| !mark.trim().is_empty())
}

fn file_name<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    let rule = "containerfile is the name of a file beside this one, with no directory";
    text_if(from, rule, |name| !name.is_empty() && !name.contains('/'))
}

fn packages<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let rule =
        "a compiler is a Spack package, perhaps with versions, such as \"llvm\" or \"gcc@12\"";
    let packages: Option<Vec<String>> = As::<OneOrMany<Same>>::deserialize(from).ok();
    let valid = packages.filter(|all| !all.is_empty() && all.iter().all(|it| is_compiler(it)));
    valid.ok_or_else(|| Error::custom(rule))
}

fn text_if<'de, D: Deserializer<'de>>(
    from: D,
    rule: &str,
    holds: fn(&str) -> bool,
) -> Result<String, D::Error> {
    let text = Some(String::deserialize(from)?).filter(|text| holds(text));
    text.ok_or_else(|| Error::custom(rule))
}

fn is_compiler(text: &str) -> bool {
    let (package, versions) = text.split_once('@').unwrap_or((text, ":"));
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || ".:,=_-".contains(c);
    is_word(package) && !versions.is_empty() && versions.chars().all(is_allowed)
}

fn is_word(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.starts_with(is_allowed) && text.chars().all(|c| is_allowed(c) || c == '-')
}
